"""Logarithms in place of predictors."""

import numpy as np

from credibly.advice.checks.algebra import unexplained
from credibly.advice.checks.column_roles import is_code
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats
from credibly.formula.nodes import Call, Name, Node
from credibly.predict.covariates import Covariate


def logarithm_of(predictor: Covariate) -> tuple[Node, Floats] | None:
    """Return a predictor's logarithm as a term and as values, adding 1 to a count from 0."""
    values, name = predictor.values, ((None, Name(predictor.name)),)
    if predictor.kind != "number" or is_code(predictor):
        return None
    if values.min() > 0:
        return Call("log", name), np.log(values)
    if values.min() == 0 and not (values % 1).any():
        return Call("log1p", name), np.log1p(values)
    return None


def replaceable(fitted: FittedModel) -> dict[str, int]:
    """Return the place of each predictor that has a logarithm and stands once, untransformed."""
    if (formula := fitted.formula) is None or fitted.unit:
        return {}
    found = {}
    for variable in fitted.variables:
        predictor, node = variable.predictor, variable.node
        terms = [term for term in formula.mean.terms if node in term]
        is_alone = terms == [(node,)] and formula.parsed.nodes.count(node) == 1
        if not (isinstance(node, Name) and is_alone and (log := logarithm_of(predictor))):
            continue
        # Over a narrower range, a logarithm is all but a straight line.
        can_bend = np.ptp(log[1]) > np.log(1.2) and not predictor.has_few_values(2)
        if can_bend and (places := fitted.places_of(variable)):
            found[predictor.name] = places[0]
    return found


def swap(fitted: FittedModel, names: list[str]) -> Remedy:
    """Return the remedy that puts each column's logarithm in its place."""
    remedy = Remedy()
    for name in names:
        if log := logarithm_of(fitted.column(name)):
            remedy = remedy.remove(Name(name)).add(log[0])
    return remedy


def loss_from_swap(fitted: FittedModel, name: str) -> float:
    """Return the log-likelihood lost by logging a predictor, or inf if it cannot be logged."""
    place, log = replaceable(fitted).get(name), logarithm_of(fitted.column(name))
    if place is None or not (log and fitted.fit) or name not in (draws := fitted.fit.draws()):
        return np.inf
    both = fitted.point.direction(np.column_stack([fitted.point.x, log[1]]))
    # The residuals, with the predictor's own part put back.
    working = fitted.observed.raw[:, 0] + draws[name].mean() * both[:, place]
    beside, instead = (unexplained(working, x) for x in (both, np.delete(both, place, axis=1)))
    return fitted.n / 2 * float(np.log(instead / beside))
