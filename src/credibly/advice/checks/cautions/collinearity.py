"""Predictors that can nearly be computed from the others."""

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.arrays import row_blocks
from credibly.errors import listing
from credibly.formula.nodes import names_in


@Check.of(Part.CAUTION)
def collinearity(fitted: FittedModel) -> Verdict:
    """Caution if a variance inflation factor is over 10. Powers and products are not counted."""
    if fitted.curve:
        return "this is for a linear predictor"
    single = {
        v.predictor.name: v.columns[:, 0]
        for v in reversed(fitted.variables)
        if v.columns.shape[1] == 1 and len(set(names_in(v.node))) == 1 and v.columns.any()
    }
    if len(single) < 2:
        return "there are fewer than two numeric predictors"
    blocks = (np.array([x[b] for x in single.values()]) for b in row_blocks(fitted.n, len(single)))
    products = np.asarray(sum(block @ block.T for block in blocks))
    lengths = np.sqrt(products.diagonal())
    values, vectors = np.linalg.eigh(products / lengths / lengths[:, None])
    inflation = (vectors**2 / np.maximum(values, 1e-12)).sum(axis=1)
    if not (names := [name for name, vif in zip(single, inflation, strict=True) if vif > 10]):
        return None
    effect = f"their intervals are up to {np.sqrt(inflation.max()):.1f} times as wide for it"
    effect = "only the prior separates them" if inflation.max() > 1e8 else effect
    return Finding(
        f"{listing(names[::-1])} can nearly be computed from the other predictors, and {effect}.",
        "Predictions are not harmed. To read the coefficients, keep one of them or combine them.",
        picture="intervals",
    )
