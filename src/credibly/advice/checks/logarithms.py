"""Which predictors a logarithm could replace, and whether it would do."""

import numpy as np

from credibly.advice.checks.algebra import unexplained
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats
from credibly.formula.nodes import Call, Name, Node
from credibly.predict.covariates import Covariate

# Over a narrower range, a logarithm is all but a straight line.
_LEAST_RATIO = 1.2
_MOST_CODES = 7


def logarithm_of(predictor: Covariate) -> tuple[Node, Floats] | None:
    """A predictor's logarithm, as a term and as values. A count that starts at 0 has 1 added."""
    values, name = predictor.values, ((None, Name(predictor.name)),)
    if predictor.kind != "number" or _may_be_codes(predictor):
        return None
    if values.min() > 0:
        return Call("log", name), np.log(values)
    if values.min() == 0 and not (values % 1).any():
        return Call("log1p", name), np.log1p(values)
    return None


def _may_be_codes(predictor: Covariate) -> bool:
    """A few whole numbers in a row often stand for labels or ratings, which have no ratios."""
    if not predictor.has_few_values(_MOST_CODES):
        return False
    return bool((np.diff(predictor.distinct) == 1).all())


def replaceable(fitted: FittedModel) -> dict[str, int]:
    """The predictors that have a logarithm and are named once, as they are; with their places."""
    if (formula := fitted.formula) is None or fitted.unit:
        return {}
    found = {}
    for variable in fitted.variables:
        predictor, node = variable.predictor, variable.node
        terms = [term for term in formula.mean.terms if node in term]
        is_alone = terms == [(node,)] and formula.parsed.nodes.count(node) == 1
        if not (isinstance(node, Name) and is_alone and (log := logarithm_of(predictor))):
            continue
        can_bend = np.ptp(log[1]) > np.log(_LEAST_RATIO) and not predictor.has_few_values(2)
        if can_bend and (places := fitted.places_of(variable)):
            found[predictor.name] = places[0]
    return found


def logged(fitted: FittedModel, name: str) -> tuple[Node, Floats]:
    """The logarithm of a predictor that is `replaceable`."""
    found = logarithm_of(fitted.column(name))
    assert found is not None
    return found


def swap(fitted: FittedModel, names: list[str]) -> Remedy:
    """Return the remedy that puts each column's logarithm in its place."""
    remedy = Remedy()
    for name in names:
        remedy = remedy.remove(Name(name)).add(logged(fitted, name)[0])
    return remedy


def loss_from_swap(fitted: FittedModel, name: str) -> float:
    """The log-likelihood that a predictor adds beside its logarithm; inf if it cannot go."""
    place, point = replaceable(fitted).get(name), fitted.point
    if place is None or fitted.fit is None or name not in (draws := fitted.fit.draws()):
        return np.inf
    both = point.direction(np.column_stack([point.x, logged(fitted, name)[1]]))
    # The residuals, with the predictor's own part put back.
    working = fitted.observed.raw[:, 0] + draws[name].mean() * both[:, place]
    beside, instead = (unexplained(working, x) for x in (both, np.delete(both, place, axis=1)))
    return fitted.n / 2 * float(np.log(instead / beside))
