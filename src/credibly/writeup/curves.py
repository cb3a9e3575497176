"""Smooths in words: their shape for the results, and their basis for the methods."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from credibly.display import fixed, matching
from credibly.errors import joined
from credibly.estimates import Estimand, Estimates
from credibly.estimates.shapes import Shape, shapes_along
from credibly.regression import Fit
from credibly.regression.smooths import degrees_of_freedom

_MOST_CURVES, _MOST_TURNS = 8, 6


def shapes_in_words(estimand: Estimand, fit: Fit, estimates: Estimates) -> list[str]:
    """For the columns whose average slope is among the `estimates`, since that hides a bend."""
    if fit.model.family.has_categories or fit.request.prior_only:
        return []
    names = dict.fromkeys(row.term for row in estimates.rows if row.unit)
    shapes = (shape for name in names for shape in shapes_along(estimand, fit, name))
    is_share = estimates.average == "probability"
    subject = "probability" if is_share else f"mean of {estimates.outcome}"
    if estimates.average == "geometric mean":
        subject = f"mean of {fit.design.formula.outcome_label}"
    return [_sentence(shape, subject, is_share) for shape in islice(shapes, _MOST_CURVES)]


def _sentence(shape: Shape, subject: str, is_share: bool) -> str:
    where = "".join(f" where {name} is {level}" for name, level in shape.where.items())
    opening = (
        f"Along {'one cycle of ' * shape.is_one_cycle}{shape.along.name}{where}, the {subject}"
    )
    if not len(shape.turns):
        return f"{opening} has no clear rise or fall."
    draws = shape.draws * (100 if is_share else 1)
    middle = np.median(draws, axis=1)
    heights = matching(middle.tolist(), 2 * float(draws.std(axis=1).min()))
    places = [
        f"{height}{'%' * is_share} at {shape.along.describe(turn)}"
        for height, turn in zip(heights, shape.turns, strict=True)
    ]
    if len(places) > _MOST_TURNS:
        low, high = places[middle.argmin()], places[middle.argmax()]
        return f"{opening} turns {len(places) - 2} times, between {low} and {high}."
    verbs = ["rises" if step > 0 else "falls" for step in np.diff(middle)]
    legs = [f"{verb} to {place}" for verb, place in zip(verbs, places[1:], strict=True)]
    return f"{opening} {verbs[0]} from {places[0]} to {', then '.join([places[1], *legs[1:]])}."


def smooths_in_words(fit: Fit) -> Iterator[str]:
    edf = degrees_of_freedom(fit)
    for parameter, spec in fit.design.formula.smooths:
        terms = [block.term for block in fit.model.smooths if block.term.spec == spec]
        kind = "thin plate" if len(spec.axes) > 1 else "cyclic cubic" if spec.period else "cubic"
        owner = f" for {parameter}" * (parameter in fit.design.formula.others)
        used = [fixed(edf[term.sd_names[0]], 1) for term in terms if term.sd_names[0] in edf]
        yield (
            f"The term {spec.call}{owner} was a penalised {kind} spline with a basis of "
            f"{terms[0].k} functions{f' for each level of {spec.by}' * bool(spec.by)}, whose "
            "smoothness was estimated"
            + f" (effective degrees of freedom: {joined(used)})" * bool(used)
            + "."
        )
