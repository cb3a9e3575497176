"""Keeping a few wild rows from setting the scale of a quantile's working likelihood.

That scale is the mean check loss, which one wild value can make as large as it likes. The posterior
is then so wide and lopsided that its mean is far from the quantile. But the quantile depends only
on the side on which each row lies, so such a row can be moved nearer without changing it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from credibly.model import Model, Posterior
from credibly.stats import weighted

# A row is kept this many typical residuals away, and this many sds of its fitted quantile.
_RESIDUALS, _SDS = 8, 6
# The model is drawn again only if that cuts the scale by this factor.
_WORTHWHILE, _MOST_ROUNDS = 0.7, 12
_DRAWS = 50


def with_wild_rows_drawn_in(
    model: Model, draw: Callable[[Model], Posterior]
) -> tuple[Model, Posterior]:
    """Return the model with a quantile's wild outcomes winsorised, and its posterior."""
    posterior, y, q = draw(model), model.rows.observed, model.family.quantile
    if q is None:
        return model, posterior
    for _ in range(_MOST_ROUNDS):
        rows, some = model.rows, np.linspace(0, posterior.size - 1, _DRAWS).astype(np.intp)
        fitted = model.mean.eta(rows, posterior.averaged(), 0)[:, 0]
        sds = model.mean.eta(rows, posterior.take(some), 0).std(axis=1)
        typical = weighted.quantiles(np.abs(y - fitted), rows.weights, np.array([0.75]))[0]
        reach = np.maximum(_RESIDUALS * typical, _SDS * sds)
        nearer = y.clip(fitted - reach, fitted + reach)
        before, after = (
            weighted.mean((each - fitted) * (q - (each < fitted)), rows.weights)
            for each in (rows.observed, nearer)
        )
        if not 0 < after < _WORTHWHILE * before:
            break
        model = replace(model, rows=replace(rows, response=replace(rows.response, values=nearer)))
        posterior = draw(model)
    return model, posterior
