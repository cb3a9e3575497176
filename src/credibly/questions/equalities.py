"""The model in which an equality among coefficients holds, as "x = 0" or "a = b" says.

Its priors are the whole model's given the equality, so the ratio of the two marginal likelihoods
is the Savage-Dickey density ratio (Dickey, 1971), with no density to estimate.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from credibly.arrays import Floats
from credibly.errors import FormulaError, ModelError, listing
from credibly.estimates.hypotheses import parse_statement, value_of
from credibly.formula.nodes import Binary, Brackets, Node
from credibly.model import Model, Predictor
from credibly.priors import Prior

_TWO_FITS = "Fit the model in which it holds, and pass both fits."
_ROUNDING = 1e-10


def restricted(model: Model, statement: str) -> tuple[Model, list[str]]:
    """Return the model under a statement's equalities, and the parameters whose priors they test.

    Those parameters keep their places, and become standard normal steps along the directions that
    the equalities leave free. The spare ones have columns of zeros.
    """
    rows, priors, tested = model.rows, dict(model.priors), list[str]()
    sides = _equalities(parse_statement(statement, model.layout.names))
    equations = [_linear(model, left, right) for left, right in sides]
    for predictor in dict.fromkeys(owner for owner, _ in equations):
        own = np.array([each for owner, each in equations if owner is predictor])
        own /= np.abs(own[:, 1:]).max(axis=1, keepdims=True)
        places = np.flatnonzero((np.abs(own[:, 1:]) > 1e-12).any(axis=0))
        names, key = [predictor.coefficients.names[j] for j in places], predictor.coefficients.key
        if np.linalg.matrix_rank(own[:, 1:], _ROUNDING) < len(own):
            raise FormulaError(f"One equality of {statement!r} repeats or contradicts the others.")
        point, directions = _given(own[:, 1 + places], -own[:, 0], {n: priors[n] for n in names})
        x = rows.columns[key].values.copy(order="K")
        offset = rows.offsets.get(predictor.parameter, 0.0) + x[:, places] @ point
        x[:, places] = x[:, places] @ directions
        columns = {**rows.columns, key: replace(rows.columns[key], values=x)}
        offsets = {**rows.offsets, predictor.parameter: offset} if point.any() else rows.offsets
        rows = replace(rows, columns=columns, offsets=offsets)
        priors |= dict.fromkeys(names, Prior("normal", (0.0, 1.0)))
        tested += names
    return replace(model, rows=rows, priors=priors), tested


def _given(matrix: Floats, values: Floats, priors: Mapping[str, Prior]) -> tuple[Floats, Floats]:
    """Return the prior mean of b given matrix @ b = values, and a root of its covariance."""
    count, size = matrix.shape
    is_free = np.linalg.norm(np.linalg.svd(matrix)[2][count:], axis=0) > _ROUNDING
    free = list(compress(priors, is_free))
    if any(priors[name].name != "normal" for name in free):
        raise ModelError(
            f"This ties {listing(free)} without fixing them, which needs normal priors. {_TWO_FITS}"
        )
    # The prior of a coefficient that is fixed makes no difference.
    means, sds = np.array([priors[n].arguments if n in free else (0, 1) for n in priors]).T
    axes, triangle = np.linalg.qr((matrix * sds).T, "complete")
    steps = axes[:, :count] @ np.linalg.solve(triangle[:count].T, values - matrix @ means)
    return means + sds * steps, sds[:, None] * axes * (np.arange(size) >= count)


def _equalities(node: Node) -> Iterator[tuple[Node, Node]]:
    """Yield the two sides of each equality in a statement."""
    match node:
        case Brackets(inner):
            yield from _equalities(inner)
        case Binary("&", left, right):
            yield from (*_equalities(left), *_equalities(right))
        case Binary("==", Binary("==", _, middle) as first, right):
            yield from (*_equalities(first), (middle, right))
        case Binary("==", left, right):
            yield left, right
        case _:
            raise FormulaError(
                f"{node} is no equality. Write one such as 'x = 0' or 'a = b', and join several "
                "with &. For the probability of an inequality, use credibly.hypothesis."
            )


def _linear(model: Model, left: Node, right: Node) -> tuple[Predictor, Floats]:
    """Return a predictor and c, such that the equality is c[0] + c[1:] @ its drawn values = 0."""
    names = model.layout.names
    # The origin, a step along each parameter, and two points that show any bend.
    further = np.random.default_rng(0).uniform(-3, 3, (len(names), 2))
    probes = dict(zip(names, np.c_[np.zeros(len(names)), np.eye(len(names)), further], strict=True))
    with np.errstate(all="ignore"):
        gaps = value_of(left, probes) - value_of(right, probes)
        slopes = gaps[1:-2] - gaps[0]
        is_linear = np.allclose(gaps[0] + slopes @ further, gaps[-2:])
    involved = {name for name, slope in zip(names, slopes, strict=True) if slope}
    for each in model.predictors:
        if is_linear and each.blocks and involved and involved <= set(each.coefficients.names):
            block = each.coefficients
            own = slopes[[names.index(name) for name in block.names]]
            return each, np.r_[gaps[0], own @ block.basis.named(np.eye(len(own)))]
    raise ModelError(
        f"An equality must be linear in the coefficients of one formula, and {left} = {right} is "
        f"not. {_TWO_FITS}"
    )
