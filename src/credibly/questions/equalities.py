"""The model in which an equality among coefficients holds, as "x = 0" or "a = b" says.

Its priors are the whole model's given the equality, so the ratio of the two marginal likelihoods
is the Savage-Dickey density ratio (Dickey, 1971), with no density to estimate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.errors import FormulaError, ModelError, listing
from credibly.estimates.hypotheses import parse_statement, value_of
from credibly.formula.nodes import Binary, Brackets, Node
from credibly.model import Model, Predictor
from credibly.priors import Prior

_TWO_FITS = "Fit the model in which it holds, and pass both fits."


def restricted(model: Model, statement: str) -> tuple[Model, list[str]]:
    """Return the model under a statement's equalities, and the parameters whose priors they test.

    A coefficient that an equality settles keeps its place, with a column of zeros.
    """
    rows, priors, tested = model.rows, dict(model.priors), list[str]()
    equations = [_linear(model, each) for each in _equalities(parse_statement(statement))]
    for predictor, equation in equations:
        key, names = predictor.coefficients.key, predictor.coefficients.names
        involved = np.flatnonzero(np.abs(equation[1:]) > 1e-12 * np.abs(equation[1:]).max())
        own = [names[j] for j in involved]
        if not own:
            raise FormulaError(f"One equality of {statement!r} repeats or contradicts the others.")
        if len(own) > 2 or (len(own) == 2 and {priors[n].name for n in own} != {"normal"}):
            raise ModelError(
                f"An equality may fix one coefficient, or tie two that have normal priors, and "
                f"{statement!r} ties {listing(own)}. {_TWO_FITS}"
            )
        j, tested = involved[-1], [*tested, *own]
        # Coefficient j is solved[0], plus the others times solved[1:].
        solved = -equation / equation[1 + j]
        for k in involved[:-1]:
            (mean, sd), (other, width) = priors[names[k]].arguments, priors[names[j]].arguments
            precision = sd**-2 + (solved[1 + k] / width) ** 2
            mean = (mean / sd**2 + solved[1 + k] * (other - solved[0]) / width**2) / precision
            priors[names[k]] = replace(priors[names[k]], arguments=(mean, precision**-0.5))
        x = rows.columns[key].values
        priors[names[j]] = Prior("normal", (0.0, 1 / float(np.abs(x[:, j]).max() or 1)))
        offset = rows.offsets.get(predictor.parameter, 0.0) + solved[0] * x[:, j]
        columns = replace(rows.columns[key], values=x + np.outer(x[:, j], solved[1:]))
        offsets = {**rows.offsets, predictor.parameter: offset} if solved[0] else rows.offsets
        rows = replace(rows, columns={**rows.columns, key: columns}, offsets=offsets)
        for later in (each for owner, each in equations if owner is predictor):
            later += later[1 + j] * solved
    return replace(model, rows=rows, priors=priors), list(dict.fromkeys(tested))


def _equalities(node: Node) -> Iterator[Binary]:
    match node:
        case Brackets(inner):
            yield from _equalities(inner)
        case Binary("&", left, right):
            yield from (*_equalities(left), *_equalities(right))
        case Binary("=="):
            yield node
        case _:
            raise FormulaError(
                f"{node} is no equality. Write one such as 'x = 0' or 'a = b', and join several "
                "with &. For the probability of an inequality, use credibly.hypothesis."
            )


def _linear(model: Model, equality: Binary) -> tuple[Predictor, Floats]:
    """Return a predictor and c, such that the equality is c[0] + c[1:] @ its drawn values = 0."""
    names = model.layout.names
    # The origin, a step along each parameter, and two points that show any bend.
    further = np.random.default_rng(0).uniform(-3, 3, (len(names), 2))
    probes = dict(zip(names, np.c_[np.zeros(len(names)), np.eye(len(names)), further], strict=True))
    with np.errstate(all="ignore"):
        gaps = value_of(equality.left, probes) - value_of(equality.right, probes)
        slopes = gaps[1:-2] - gaps[0]
        is_linear = np.allclose(gaps[0] + slopes @ further, gaps[-2:])
    involved = {name for name, slope in zip(names, slopes, strict=True) if slope}
    for each in model.own_predictors:
        if is_linear and each.blocks and involved and involved <= set(each.coefficients.names):
            block = each.coefficients
            own = slopes[[names.index(name) for name in block.names]]
            return each, np.r_[gaps[0], own @ block.basis.named(np.eye(len(own)))]
    raise ModelError(
        f"An equality must be linear in the coefficients of one formula, and {equality.left} = "
        f"{equality.right} is not. {_TWO_FITS}"
    )
