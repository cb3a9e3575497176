"""Which of a user's priors still say the same thing in a model of another family or scale."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from credibly.families import Family, Link
from credibly.fitting.record import FitRecord
from credibly.fitting.updates import prepared_after
from credibly.formula import Formula
from credibly.formula.nodes import Call
from credibly.priors import Prior
from credibly.priors.assignment import OTHERS, find_name


def prior_changes(
    record: FitRecord, formula: str | None, changes: Mapping[str, Any]
) -> dict[str, str | None]:
    """Return the `priors=` that keep each of the user's priors meaning what it did after an update.

    A prior in units that the new model lacks is forgotten. One for a coefficient that a new
    product would move to its partner's origin is kept at the centre of the data.
    """
    if not record.request.priors:
        return {}
    new = prepared_after(record, formula, changes)
    outline, old_family = new.outline, record.model.family
    same_scale = _scale(record.design.formula, old_family, record.model.link) == _scale(
        new.design.formula, outline.family, outline.predictors[0].link
    )
    before = {p.name: p for p in record.model.layout.parameters}
    after = {parameter.name: parameter for parameter in outline.parameters}
    owners = {
        name: predictor.parameter
        for predictor in record.model.predictors
        for block in predictor.blocks
        for name in block.names
    }
    unitless = [name for block in record.model.latent for name in block.term.hyperparameters]
    unitless += record.model.correlation.names if record.model.correlation else []

    def carried(name: str, prior: Prior) -> Prior | None:
        if prior.is_shared and not same_scale:
            return prior.without_units()
        owner = owners.get(name, name)
        if not (
            prior.name == "lkj"
            or name in unitless
            or _means_the_same(owner, old_family, outline.family, same_scale)
        ):
            return None
        moves = any(
            after[each].has_origin and not before[each].has_origin
            for each in before.keys() & after.keys()
            if each == name or (name == OTHERS and before[each].is_slope)
        )
        return replace(prior, centred=True) if moves and not prior.is_shared else prior

    found: dict[str, str | None] = {}
    for written, text in record.request.priors.items():
        prior = Prior.parse(text, written)
        if (kept := carried(find_name(written, before) or written, prior)) != prior:
            found[written] = None if kept is None else str(kept)
    return found


def _scale(formula: Formula, family: Family, link: Link) -> tuple[object, ...]:
    """Name what a coefficient is a difference in, so that equal names share their units."""
    match formula.outcome:
        case Call("log", ((None, inner),)) if link.is_identity:
            return "log", inner
    return family.scale_of_eta(link), formula.outcome


def _means_the_same(parameter: str, old: Family, new: Family, same_scale: bool) -> bool:
    """Return whether a prior for a parameter, or its formula, has one meaning in both families."""
    if parameter not in old.parameter_names:
        return same_scale
    # Families that share a parameter give it one default, which follows the outcome's sd only if
    # the parameter has units.
    own, other, rescaled = (
        {each.name: each.default for each in family.parameters(sd)}.get(parameter)
        for family, sd in [(old, 1), (new, 1), (old, 2)]
    )
    return own == other and (same_scale or own == rescaled)
