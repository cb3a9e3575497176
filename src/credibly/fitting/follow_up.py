"""What a model of follow-up must be, and its family with a hazard for each cause."""

from functools import partial

import numpy as np

from credibly.arrays import Ints
from credibly.errors import DataError, FormulaError, counted, listing, quoted
from credibly.families import FAMILIES, Family, Link
from credibly.families.baseline_knots import event_times
from credibly.families.competing import Competing, learn_knots, of_one_cause
from credibly.formula import Design, Formula, Frame
from credibly.formula.follow_up import CAUSES
from credibly.model import Model
from credibly.rows import OVER_TIME, Response

_MOST_CAUSES = 10
# The correction for small strata is of the first order, and fails with fewer events than this.
_EVENTS_PER_STRATUM = 4


def require_room_for_follow_up(formula: Formula, family: Family, link: Link) -> None:
    """Raise if the family, or the rest of the formula, does not go with its design of follow-up."""
    spec = formula.censoring
    if formula.subject and not (spec and spec.is_event):
        raise FormulaError(
            f"cluster({formula.subject}) names the subjects of a survival model, whose outcome is "
            f"Surv(...). For other rows that are alike, write (1 | {formula.subject}), or give "
            f"survey=Survey(clusters={str(formula.subject)!r})."
        )
    if formula.over_time and not family.takes_time_terms:
        offering = listing(name for name, other in FAMILIES.items() if other.takes_time_terms)
        own = f" Or give the predictor a place in a formula for {family.dispersion} too."
        raise FormulaError(
            f"strata() and tv() shape a baseline hazard, which the {family.name} family lacks. "
            f"Use family={offering}.{own * bool(family.dispersion and spec)}"
        )
    if not (spec and (spec.start or spec.censored is not None)):
        return
    if not _is_for_times(family):
        offering = listing(name for name, other in FAMILIES.items() if _is_for_times(other))
        raise FormulaError(f"{formula.left} needs a family for times: one of {offering}.")
    extras = {
        "an offset": formula.offsets,
        "a formula for another parameter": formula.others,
        "a non-linear term": formula.nonlinear,
        f"the {link.name} link": link.name != family.links[0],
    }
    for extra in (words for words, has in extras.items() if has and spec.censored is not None):
        raise FormulaError(
            f"Each competing cause has its own predictor, so such a model cannot have {extra}. "
            f"For one cause's hazard, write Surv({formula.outcome}, {spec.code} == ...)."
        )


def _is_for_times(family: Family) -> bool:
    is_positive = not family.support.spans(0) and family.support.spans(2)
    return family.has_tails and is_positive and not family.discrete


def has_linked_events(frame: Frame) -> bool:
    """Return whether a subject may have several events, whose likeness the model leaves out.

    Its likelihood is then a working one (Andersen and Gill, 1982; Lin and Wei, 1989).
    """
    response, formula = frame.rows.response, frame.formula
    if response.subjects is None or formula.subject_column in formula.grouping_columns:
        return False
    # Rows without starts are followed side by side, as two eyes are.
    counted_rows = event_times(response)[1] | (response.entry is None)
    return bool(np.bincount(response.subjects, counted_rows).max() > 1)


def adapted_family(family: Family, design: Design, frame: Frame) -> Family:
    """Return the family with what it learns from the fitted rows, for each competing cause."""
    response, remember = frame.rows.response, frame.scope.remember
    columns, strata = design.blocks.designs.get(OVER_TIME), _strata(frame)

    def adapted(own: Response, key: str) -> Family:
        found = family.adapted(own, design.outcome_levels, partial(remember, key))
        if columns is None:
            return found
        count = len(columns.names) - 1
        return found.over_time(own, count, strata, partial(remember, f"{key} over time"))

    if response.causes is None:
        return adapted(response, "family")
    causes, parts = design.learnt[CAUSES], []
    if len(causes) > _MOST_CAUSES:
        raise DataError(
            f"{frame.formula.left} has {len(causes):,} causes, and the limit is {_MOST_CAUSES}. "
            "Check the column, or merge the rare ones."
        )
    for code, cause in enumerate(causes):
        try:
            parts.append(adapted(of_one_cause(response, code), f"family of cause {code}"))
        except DataError as error:
            count = counted(int((response.causes == code).sum()), "row")
            raise DataError(
                f"The cause {quoted(cause)} has too few events ({count}) for a hazard of its own. "
                "Merge it with another cause."
            ) from error
    return Competing(causes, parts, remember("knots of causes", lambda: learn_knots(response)))


def strata_parameters(design: Design, model: Model) -> list[str]:
    """Return the parameters of the strata's baselines: their levels, and their shapes."""
    names, found = set(model.shape_names), []
    for call in design.formula.strata:
        for name in model.priors:
            before, marker, after = name.partition(f"{call}[T.")
            is_level = ":" not in before and after[:-1] in design.learnt[f"levels of {call}"]
            found += [name] * bool(marker and (is_level or name in names))
    return found


def baseline_parameters(design: Design, model: Model) -> list[str]:
    """Return all the parameters of the hazard's course in time, those of strata included."""
    return [*model.family.baseline_names, *model.shape_names, *strata_parameters(design, model)]


def _strata(frame: Frame) -> Ints | None:
    """Return each row's stratum, if there are any. Raise if they are too small for baselines."""
    if (strata := frame.rows.response.strata) is None:
        return None
    (call,), (times, has_event, weights) = frame.formula.strata, event_times(frame.rows.response)
    events, levels = float(weights @ has_event), int(strata.max()) + 1
    share_times = len(np.unique(strata + 1j * times)) == levels
    if events >= _EVENTS_PER_STRATUM * levels and not share_times:
        return strata
    factor = ":".join(str(node) for _, node in call.arguments)
    if share_times:
        raise DataError(
            f"The rows in each level of {call} share one time, as matched cases and controls do. "
            "For their conditional logistic regression, make the event the outcome, write "
            f"factor({factor}) in place of {call}, and give family='poisson'. Its effects "
            "on the ratio scale are then odds ratios."
        )
    raise DataError(
        f"{call} has {levels:,} levels for {counted(events, 'event')}. A baseline for each "
        f"needs {_EVENTS_PER_STRATUM} events on average. "
        f"Write (1 | {factor}) in its place. So that rows are still compared within their set, "
        "add each predictor's mean in the set, wherever that differs among the sets."
    )
