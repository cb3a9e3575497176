"""What a model with censored rows or known standard errors must be."""

import numpy as np

from credibly.errors import DataError, FormulaError, listing, quoted
from credibly.families import FAMILIES, Family
from credibly.formula import Formula, Frame
from credibly.formula.censored_column import censored_column


def require_room_for_additions(formula: Formula, family: Family) -> None:
    """Raise if the family, or the rest of the formula, does not go with cens() or se()."""
    if formula.censoring and family.quantile is not None:
        raise FormulaError(
            "Quantile regression cannot be censored: a censored row counts by the probability of "
            "a tail, and this model says nothing of the tails. Use a family that does, such as "
            "'lognormal' or 'student_t', whose predictions give any quantile."
        )
    if formula.censoring and not family.has_tails:
        offering = listing((name for name, other in FAMILIES.items() if other.has_tails), most=20)
        raise FormulaError(
            f"The {family.name} family cannot be censored, since its outcome is no plain amount "
            f"or count. For {formula.left}, use one of {offering}."
        )
    if formula.se and not family.takes_se:
        offering = listing(name for name, other in FAMILIES.items() if other.takes_se)
        raise FormulaError(
            f"se() stands in for the sigma of the families {offering}, and not of {family.name}. "
            "Give the estimates on a scale where they are about normal, such as log odds ratios."
        )
    if formula.se and family.dispersion in formula.others:
        raise FormulaError(
            "se() takes the place of sigma, which then has no formula. For variation beyond the "
            "standard errors, add a term such as (1 | study)."
        )


def require_events(frame: Frame, family: Family) -> None:
    """Raise unless the censored rows are possible, and the outcome is bounded from both sides."""
    formula, bounds = frame.formula, frame.rows.response.bounds
    if formula.censoring is None or bounds is None:
        return
    column, falls = censored_column(formula, frame.scope)
    if family.discrete and falls:
        raise FormulaError(
            f"{formula.outcome} falls as {column} rises, which leaves it "
            "unclear whether a censored count includes its limit. Make it a column of its own."
        )
    lower = np.where(np.isinf(bounds[:, 0]), 0, bounds[:, 0])
    # Intervals from a grid of rounded times are not the user's, and may start below 0.
    is_given = frame.rows.response.rounded is None
    if (outside := is_given & (lower != 0) & ~family.support.holds(lower)).any():
        raise DataError(
            f"The {family.name} family needs {family.support.words}, but the interval in row "
            f"{quoted(frame.index[outside.argmax()])} starts at {lower[outside.argmax()]:g}. "
            "Correct it, or code the row as left-censored at its upper end."
        )
    code = formula.censoring.code
    if np.isinf(bounds).all(axis=0).any():
        meaning = "1 for an event" if formula.censoring.is_event else "0 where it was observed"
        raise DataError(
            f"There are no events: by {code}, {formula.outcome_label} is censored on the same side "
            f"in every row, so nothing limits it on the other. Check that {code} is {meaning}."
        )
