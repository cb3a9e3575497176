"""Whether a remedy is worth adopting, and what its reader must be told."""

import math
from typing import NamedTuple

from credibly.advice.checks import Checks, Finding, Part, Remedy
from credibly.advice.suggestion.answers import greatest_move, is_in_doubt
from credibly.advice.suggestion.candidates import FAILURES, Candidate
from credibly.advice.suggestion.gains import Gain, Scorer
from credibly.display import fixed
from credibly.errors import listing
from credibly.families import family_named
from credibly.formula.nodes import Name, columns_of, names_in
from credibly.scoring.comparison import SMALL_DIFFERENCE

# The rows times the columns that take some seconds to fit in another family.
MOST_CELLS = 500_000
# A normal model with a formula for sigma is so many times quicker.
_GAIN_IF_NORMAL = 10
_UNRANKED = Gain(math.nan, math.nan)


class Step(NamedTuple):
    """A model that improves on the one before it, by the remedy for the finding of that `name`."""

    name: str
    model: Candidate
    gain: Gain
    judged_by: str
    note: str = ""


def judged(old: Candidate, new: Candidate, scorer: Scorer) -> Step | str:
    """Return the step from `old` to `new`, or say why it does not predict well enough."""
    name = new.path[-1].name
    if old.fit.trouble:
        note = "The model before it has unreliable draws, and so no score to beat."
        return Step(name, new, _UNRANKED, "reliability", note)
    try:
        gain = scorer.gain(old, new)
    except FAILURES as error:
        return f"It cannot be scored against the model before it. {error}"
    if gain is None and name == "outcome_type":
        note = (
            "Adopted by kind: it suits the values that the outcome takes. elpd cannot rank it "
            "against the model before it."
        )
        return Step(name, new, _UNRANKED, "kind", note)
    if gain is None:
        return "It scores other rows or another kind of outcome, so the two cannot be ranked."
    if trouble := scorer.score(new).trouble:
        return trouble
    needed, note = SMALL_DIFFERENCE if new.complexity > old.complexity else 0.0, ""
    # A slight likeness within large groups, say, adds little to a prediction and much to an error.
    is_slight = gain.exceeds(0) and not gain.exceeds(needed)
    if is_slight and (move := greatest_move(old.estimates, new.estimates)):
        needed, note = 0.0, f"That is little, but it moves {move}."
    if not gain.elpd > needed:
        change = f"{'gains only' if gain.elpd > 0 else 'loses'} {fixed(abs(gain.elpd))}"
        return f"It {change} elpd (se {fixed(gain.se)})."
    if not gain.exceeds(needed):
        return (
            f"It seems to gain {fixed(gain.elpd)} elpd, but it leans on a few rows so heavily that "
            "this may be too high. compare refits without them, and can tell."
        )
    return Step(name, new, gain, scheme_of(new), note)


def scheme_of(model: Candidate) -> str:
    return "one-step prediction" if model.is_forecast else "leave-one-out"


def objection(old: Candidate, new: Candidate, checked: Checks) -> str | None:
    """Say why a family that discounts distant rows must be refused, if it gets an effect wrong."""
    if not (discounts_rows(new.path[-1]) and is_in_doubt(new, checked)):
        return None
    terms = [term for term in new.contradicted if term not in old.contradicted]
    return (
        f"It predicts better, but it discounts distant rows that are part of the effect of "
        f"{listing(terms)}: the data's own averages contradict its estimate."
        if terms
        else None
    )


def freeing(model: Candidate) -> Finding | None:
    """Return a finding whose remedy lets the zeros or the noise vary with the contradicted terms.

    A parameter that is held constant can tie the mean's effect to it, as sigma does in a lognormal.
    """
    family, formula = model.fit.model.family, model.formula
    if not (parameter := family.zero_parameter or family.dispersion):
        return None
    own = formula.others[parameter].variables if parameter in formula.others else ()
    terms = [term for term in model.contradicted if term not in columns_of(own)]
    # As the mean's formula has each, such as factor(dose) or log(x).
    written = {tuple(names_in(node)): node for node in reversed(formula.mean.variables)}
    remedy = Remedy().add(*(written.get((term,), Name(term)) for term in terms), to=parameter)
    message = f"The data's own averages contradict the effect of {listing(terms)}."
    advice = f"So {parameter} may now vary with {'it' if len(terms) == 1 else 'them'} too."
    return Finding(message, advice, remedy, name="question", part=Part.NOISE) if terms else None


def too_slow(model: Candidate, finding: Finding) -> str | None:
    """Say why a remedy for the noise of a large normal model is left to the user, if it is.

    A normal model is fitted from sums over its rows. Any other reads every row at each step.
    """
    inner, remedy = model.fit.model, finding.remedy
    is_of_noise = finding.part is Part.NOISE or discounts_rows(finding)
    cells = sum(columns.values.size for columns in inner.rows.columns.values())
    is_normal = inner.is_linear_normal or (inner.family.normal and bool(model.path))
    if remedy is None or not (is_of_noise and is_normal):
        return None
    if cells <= MOST_CELLS * (1 if remedy.family else _GAIN_IF_NORMAL):
        return None
    return (
        f"With {model.fit.n:,} rows it would be slow to fit. It would improve predictions, and the "
        "effects do not need it, since they are checked against the data's averages."
    )


def discounts_rows(finding: Finding) -> bool:
    """Return whether a finding's remedy is a family that weighs rows by how far out they lie."""
    if not (finding.remedy and finding.remedy.family):
        return False
    family = family_named(finding.remedy.family)
    return family.has_units and not family.positive_part.normal


def lost_priors(old: Candidate, new: Candidate) -> str:
    """Name the user's priors that `old` has and `new` lacks."""
    lost = [name for name in old.fit.request.priors if name not in new.fit.request.priors]
    return f"Your prior for {listing(lost)} no longer applies, and is dropped." if lost else ""


def sees_anew(old: Candidate, new: Candidate) -> bool:
    """Return whether `new` has another scale than `old`, or a column that `old` lacks."""
    return _scale(old) != _scale(new) or not set(new.formula.columns) <= set(old.formula.columns)


def new_question(old: Candidate, step: Step) -> str:
    """Say how the columns that a step adds change the effects, unless its own note does."""
    new = step.model
    if not old.formula.mean.terms:
        return ""
    known = {*old.formula.columns, *old.formula.left_columns}
    if added := [name for name in columns_of(new.formula.mean.variables) if name not in known]:
        names = listing(added)
        return (
            f"Adding {names} changes the question: the other effects now compare rows with the "
            f"same {names}. Leave it out if the outcome or another predictor causes it."
        )
    groups = new.formula.grouping_columns
    added = [name for name in groups if name not in known]
    if added and not step.note and (move := greatest_move(old.estimates, new.estimates)):
        return f"Allowing for {listing(added)} moves {move}."
    return ""


def _scale(model: Candidate) -> tuple[object, ...]:
    return model.formula.left, model.fit.link, model.fit.model.family.models_logs
