"""Whether the outcome is of a kind that the family cannot give. Its values decide, not a test."""

from typing import NamedTuple

import numpy as np

from credibly.advice.checks.finding import Finding
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.log_linear import poisson_means
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats, Ints
from credibly.families import FOR_OUTCOMES
from credibly.formula.nodes import Binary, Brackets, Call, Literal, Name, Node, Sum, Unary, names_in
from credibly.formula.terms import product

# Checks that the wrong kind of family trips, and whose remedies would only hide that.
SYMPTOMS = (
    "outcome_scale",
    "outliers",
    "unequal_variance",
    "heavy_tails",
    "skew",
    "overdispersion",
    "underdispersion",
    "excess_zeros",
)
_PILE, _FEWEST_IN_A_PILE, _TIMES_ITS_NEIGHBOURS = 0.05, 5, 3
_MOST_RATINGS, _MOST_ON_A_FULL_SCALE, _ROWS_PER_RATING = 7, 11, 4
# The share of predictions that may be impossible before it matters.
_IMPOSSIBLE = 0.02
# Whole numbers that are typically larger are amounts, such as dollars or hours.
_LARGEST_TYPICAL_COUNT = 50
# If so many rows should have had a second event, it is no chance that none has.
_SECOND_EVENTS = 7


class _Kind(NamedTuple):
    """`key` is one of `FOR_OUTCOMES`, or None to keep the family. `change` is to the outcome."""

    key: str | None
    message: str
    advice: str
    change: Remedy | None = None


def find(fitted: FittedModel) -> Finding | str | None:
    formula, outcome = fitted.formula, fitted.outcome
    if outcome.censored.any() or (formula and (formula.se or formula.censoring)):
        return "the formula says how the outcome was recorded"
    if outcome.discrete:
        return _single_events(fitted)
    if fitted.point.family.piles or fitted.point.family.has_baseline:
        return None
    if outcome.log_jacobian is None or (formula and len(set(names_in(formula.outcome))) > 1):
        y, is_plain = fitted.at_rows(outcome.values), True
        name = formula.outcome if formula else Name(outcome.label)
    else:
        y, is_plain = fitted.at_rows(outcome.raw), np.array_equal(outcome.raw, outcome.values)
        name = Name(outcome.column)
    if (kind := _kind(fitted, y, name, is_plain)) is None:
        return None
    remedy = _remedy(fitted, kind, None if is_plain else name)
    if fitted.lacks(remedy):
        return "no family for such an outcome takes the model's terms"
    return Finding("outcome_type", kind.message, kind.advice, remedy, picture="qq")


def follow_up(fitted: FittedModel) -> Node | None:
    """The t of a lone offset(log(t))."""
    match fitted.formula.offsets if fitted.formula else []:
        case [Call("log", ((None, time),))]:
            return time
    return None


def _single_events(fitted: FittedModel) -> Finding | None:
    """A family for counts, where no row ever has a second event."""
    point, formula = fitted.point, fitted.formula
    if formula is None or point.is_yes_or_no or point.family.has_trials:
        return None
    if point.family.has_categories or point.y.max() != 1:
        return None
    expected = float(np.sum(1 - point.family.cdf(np.ones((fitted.n, 1)), point.parameters)))
    if expected < _SECOND_EVENTS:
        return None
    message = (
        f"{fitted.label} is only ever 0 or 1, but the model takes it for a count, and expects "
        f"about {expected:,.0f} rows with 2 or more."
    )
    if (time := follow_up(fitted)) is None:
        advice = f"Use the {FOR_OUTCOMES['two values'].name} family."
        remedy = _remedy(fitted, _Kind("two values", message, advice), None)
        return Finding("outcome_type", message, advice, remedy, picture="rootogram")
    survival = Remedy(outcome=call("Surv", time, formula.outcome))
    survival = survival.remove(call("offset", formula.offsets[0]))
    remedy = fitted.remedy(survival.then(fitted.to_family(FOR_OUTCOMES["times"])))
    return Finding(
        "outcome_type",
        f"{message} If {time} ends at the event, these are survival data, and the model assumes "
        "that the risk never changes with time.",
        f"Use a survival family: the coefficients of {FOR_OUTCOMES['times'].name} are log hazard "
        f"ratios too. Do not add {time} as a predictor, since it is part of the outcome.",
        remedy,
        picture="rootogram",
    )


def _kind(fitted: FittedModel, y: Floats, name: Node, is_plain: bool) -> _Kind | None:
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2:
        return None
    low, high, is_whole = float(values[0]), float(values[-1]), not (values % 1).any()
    if len(values) == 2:
        return _Kind(
            "two values",
            f"{name} is only ever {low:g} or {high:g}, but the model lets it take any value.",
            f"Use the {FOR_OUTCOMES['two values'].name} family, for the chance of {high:g}.",
            None
            if (low, high) == (0, 1)
            else Remedy(outcome=call("I", Binary("==", name, Literal(high)))),
        )
    if _are_ratings(values, counts):
        return _Kind(
            "ratings",
            f"{name} takes only {len(values)} values, from {low:g} to {high:g}, but the model lets "
            "it take any, and treats the steps between them as equal.",
            f"Use the {FOR_OUTCOMES['ratings'].name} family, which needs only their order.",
        )
    floor, ceiling = _is_a_pile(counts), _is_a_pile(counts[::-1])
    starts_as_counts = low == 0 or (low == 1 and counts[0] >= _PILE * len(y))
    are_counts = is_whole and starts_as_counts and not ceiling
    if are_counts and np.median(y[y > 0]) <= _LARGEST_TYPICAL_COUNT:
        return _counts(fitted, y, name) if is_plain else None
    ends = [(low, counts[0])] * floor + [(high, counts[-1])] * ceiling
    piles = " and ".join(f"{count / len(y):.0%} of {name} is exactly {v:g}" for v, count in ends)
    message = f"{piles}, but the model gives no single value a chance of its own."
    if low >= 0 and high <= 1 and any(value in (0, 1) for value, _ in ends):
        advice = f"If it is a share, use the {FOR_OUTCOMES['shares with ends'].name} family."
        return _Kind("shares with ends", message, advice)
    if floor and low == 0 and not ceiling:
        return _Kind(
            "amounts with zeros",
            message,
            f"Use the {FOR_OUTCOMES['amounts with zeros'].name} family, which models whether "
            f"{name} is 0, and how large it is if not. Its effects put the two together.",
        )
    if ends and fitted.formula:
        above, below = Binary(">=", name, Literal(high)), Binary("<=", name, Literal(low))
        both = Sum((("+", Brackets(above)), ("-", Brackets(below))))
        code = both if floor and ceiling else above if ceiling else Unary("-", Brackets(below))
        return _Kind(
            None,
            f"{message} Such a limit tends to flatten the slopes.",
            "If the true values may lie beyond it, mark those rows as censored. The estimates are "
            "then of the outcome without the limit.",
            Remedy(censoring=code),
        )
    return None


def _are_ratings(values: Floats, counts: Ints) -> bool:
    """A few even steps. Counts also start at 0, but thin out where a scale stops short."""
    steps, rows = np.diff(values), counts.sum()
    if rows < _ROWS_PER_RATING * len(values) or len(values) > _MOST_ON_A_FULL_SCALE:
        return False
    stops_short = counts[-1] >= max(_FEWEST_IN_A_PILE, counts[-2] / 2, _PILE * rows / 2)
    if len(values) > _MOST_RATINGS:
        return bool(stops_short and values[0] in (0, 1) and (steps == 1).all())
    return bool(stops_short or values[0] != 0 or (values % 1).any())


def _is_a_pile(counts: Ints) -> bool:
    """Whether the first value is far commoner than rounding makes the next few."""
    least = max(_FEWEST_IN_A_PILE, _PILE * counts.sum(), _TIMES_ITS_NEIGHBOURS * counts[1:6].max())
    return bool(counts[0] >= least)


def _counts(fitted: FittedModel, y: Floats, name: Node) -> _Kind | None:
    """Counts that lie well above 0 do no harm to a continuous family."""
    from scipy.special import ndtr

    if not fitted.point.family.has_units or fitted.point.family.models_logs:
        return None
    negative = float(ndtr((-0.5 - fitted.mean) / (np.std(y - fitted.mean) or 1)).mean())
    if negative < _IMPOSSIBLE:
        return None
    means = poisson_means(y, fitted.point.x)
    spread = np.sum((y - means) ** 2 / means) / fitted.df
    key = "spread counts" if spread > 1 + 2 * np.sqrt(2 / fitted.df) else "counts"
    return _Kind(
        key,
        f"{name} holds whole numbers from {y.min():g} up, as counts do, but about {negative:.0%} "
        "of the model's predictions for new rows are negative.",
        f"If it is a count, use the {FOR_OUTCOMES[key].name} family.",
    )


def _remedy(fitted: FittedModel, kind: _Kind, untransformed: Node | None) -> Remedy | None:
    if (formula := fitted.formula) is None:
        return None
    if kind.key is None:
        return None if kind.change is None else fitted.remedy(kind.change)
    family = FOR_OUTCOMES[kind.key]
    remedy = (Remedy(outcome=untransformed) if kind.change is None else kind.change).then(
        fitted.to_family(family)
    )
    remedy = remedy.then(Remedy(dropped=tuple(formula.others)))
    # Otherwise the predictors could not change the chance of a zero, and so would miss the mean.
    if chance := family.chance_of_zero:
        remedy = remedy.add(*map(product, formula.mean.terms), to=chance)
    return fitted.remedy(remedy)
