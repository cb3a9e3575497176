"""An outcome of a kind that the family cannot give, such as ratings under a normal model."""

import numpy as np

from credibly.advice.checks.algebra import poisson_means
from credibly.advice.checks.column_roles import is_rating, is_split_follow_up
from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats, Ints
from credibly.families import FOR_OUTCOMES
from credibly.formula.nodes import Binary, Brackets, Call, Literal, Name, Node, Sum, Unary, names_in
from credibly.formula.terms import product


@Check.of(Part.OUTCOME, explains=(Part.OUTCOME, Part.NOISE), is_decisive=True)
def outcome_type(fitted: FittedModel) -> Verdict:
    """Judge the outcome by its values alone, with no test."""
    formula, outcome = fitted.formula, fitted.outcome
    if outcome.censored.any() or (formula and (formula.se or formula.censoring)):
        return "the formula says how the outcome was recorded"
    if outcome.discrete:
        return _single_events(fitted)
    if fitted.curve and (fitted.mean == fitted.point.y)[fitted.point.y == 0].any():
        return "the curve itself is exactly 0 in some rows"
    if fitted.point.family.piles or fitted.point.family.has_baseline:
        return None
    if outcome.log_jacobian is None or (formula and len(set(names_in(formula.outcome))) > 1):
        y, is_plain = fitted.at_rows(outcome.values), True
        name = formula.outcome if formula else Name(outcome.label)
    else:
        y, is_plain = fitted.at_rows(outcome.raw), np.array_equal(outcome.raw, outcome.values)
        name = Name(outcome.column)
    if (found := _by_values(fitted, y, name, is_plain)) is None:
        return None
    if formula and found.remedy is None:
        return "no family for such an outcome takes the model's terms"
    return found


def _to_family(fitted: FittedModel, kind: str, outcome: Node | None = None) -> Remedy | None:
    """Return the change to the family for a `kind` of outcome, which is a key of `FOR_OUTCOMES`."""
    family, others = FOR_OUTCOMES[kind], fitted.formula.others if fitted.formula else ()
    remedy = Remedy(outcome=outcome, dropped=tuple(others)).then(fitted.to_family(family))
    # Otherwise the predictors could not change the chance of a zero, and so would miss the mean.
    if chance := family.chance_of_zero:
        remedy = remedy.add(*map(product, fitted.terms.terms), to=chance)
    return fitted.remedy(remedy)


def _single_events(fitted: FittedModel) -> Verdict:
    """Report a family for counts where seven rows should have had a second event, and none has."""
    point, formula = fitted.point, fitted.formula
    if formula is None or point.family.kind != "counts" or point.y.max() != 1:
        return None
    for sets in (each.predictor for each in fitted.variables if each.predictor.is_factor):
        # With a coefficient for each small set, bernoulli would inflate the odds ratios.
        if (np.bincount(sets.codes, point.y) == 1).all():
            return f"with one case in each {sets.name}, this is conditional logistic regression"
    expected = float(np.sum(1 - point.family.cdf(np.ones((fitted.n, 1)), point.parameters)))
    if expected < 7:
        return None
    message = (
        f"{fitted.label} is only ever 0 or 1, but the model takes it for a count, and expects "
        f"about {expected:,.0f} rows with 2 or more."
    )
    match fitted.offsets:
        case []:
            advice = f"Use the {FOR_OUTCOMES['two values'].name} family."
            return Finding(message, advice, _to_family(fitted, "two values"), "rootogram")
        case [Call("log", ((None, time),)) as offset] if _starts_at_zero(fitted, time):
            family = FOR_OUTCOMES["times"]
            survival = Remedy(outcome=call("Surv", time, formula.outcome))
            survival = survival.remove(call("offset", offset)).then(fitted.to_family(family))
            message += (
                f" If {time} ends at the event, these are survival data, and the model assumes "
                "that the risk never changes with time."
            )
            advice = (
                f"Use a survival family: the coefficients of {family.name} are log hazard ratios "
                f"too. Do not add {time} as a predictor, since it is part of the outcome."
            )
            remedy = fitted.remedy(survival)
            return Finding(message, advice, remedy, "rootogram", explains=(Part.MEAN,))
    return "the rows may be pieces of follow-up, for which this is the piecewise exponential model"


def _starts_at_zero(fitted: FittedModel, time: Node) -> bool:
    """Return whether each row is a subject's whole follow-up, so that `time` is a survival time."""
    assert fitted.formula is not None
    own, *more = names_in(time)
    columns = [*map(fitted.predictor, fitted.formula.columns), *fitted.other_columns]
    others = [column for column in columns if column.name != own]
    return not (more or is_split_follow_up(fitted.column(own).values, fitted.point.y, others))


def _by_values(fitted: FittedModel, y: Floats, name: Node, is_plain: bool) -> Finding | None:
    """Return the finding that the values `y` of the column `name` call for, if any."""

    def found(message: str, advice: str, kind: str, outcome: Node | None = None) -> Finding:
        remedy = _to_family(fitted, kind, outcome or (None if is_plain else name))
        return Finding(message, advice.replace("FAMILY", FOR_OUTCOMES[kind].name, 1), remedy, "qq")

    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2:
        return None
    low, high = float(values[0]), float(values[-1])
    if len(values) == 2:
        message = f"{name} is only ever {low:g} or {high:g}, but the model lets it take any value."
        event = None if (low, high) == (0, 1) else call("I", Binary("==", name, Literal(high)))
        advice = f"Use the FAMILY family, for the chance of {high:g}."
        return found(message, advice, "two values", event)
    if is_rating(values, counts):
        message = (
            f"{name} takes only {len(values)} values, from {low:g} to {high:g}, but the model lets "
            "it take any, and treats the steps between them as equal."
        )
        return found(message, "Use the FAMILY family, which needs only their order.", "ratings")
    floor, ceiling = _is_a_pile(counts), _is_a_pile(counts[::-1])
    starts_as_counts = low == 0 or (low == 1 and counts[0] >= 0.05 * len(y))
    # Whole numbers that are typically over 50 are amounts, such as dollars or hours.
    if starts_as_counts and not ((values % 1).any() or ceiling) and np.median(y[y > 0]) <= 50:
        # Counts that lie well above 0 do no harm to a continuous family.
        if not is_plain or (negative := _share_negative(fitted, y)) < 0.02:
            return None
        means = poisson_means(y, fitted.point.x)
        is_spread = np.sum((y - means) ** 2 / means) / fitted.df > 1 + 2 * np.sqrt(2 / fitted.df)
        message = (
            f"{name} holds whole numbers from {low:g} up, as counts do, but about {negative:.0%} "
            "of the model's predictions for new rows are negative."
        )
        kind = "spread counts" if is_spread else "counts"
        return found(message, "If it is a count, use the FAMILY family.", kind)
    ends = [(low, counts[0])] * floor + [(high, counts[-1])] * ceiling
    piles = " and ".join(f"{count / len(y):.0%} of {name} is exactly {v:g}" for v, count in ends)
    message = f"{piles}, but the model gives no single value a chance of its own."
    if low >= 0 and high <= 1 and any(value in (0, 1) for value, _ in ends):
        return found(message, "If it is a share, use the FAMILY family.", "shares with ends")
    if floor and low == 0 and not ceiling:
        advice = f"Use the FAMILY family, which models whether {name} is 0, and how large it is "
        return found(message, advice + "if not. Its effects combine the two.", "amounts with zeros")
    if not (ends and fitted.formula):
        return None
    above, below = Binary(">=", name, Literal(high)), Binary("<=", name, Literal(low))
    both = Sum((("+", Brackets(above)), ("-", Brackets(below))))
    code = both if floor and ceiling else above if ceiling else Unary("-", Brackets(below))
    advice = (
        "If the true values may lie beyond it, mark those rows as censored. The estimates are "
        "then of the outcome without the limit."
    )
    remedy = fitted.remedy(Remedy(censoring=code))
    return Finding(f"{message} Such a limit tends to flatten the slopes.", advice, remedy, "qq")


def _is_a_pile(counts: Ints) -> bool:
    """Return whether the first of some values is too common to be explained by rounding."""
    return bool(counts[0] >= max(5, 0.05 * counts.sum(), 3 * counts[1:6].max()))


def _share_negative(fitted: FittedModel, y: Floats) -> float:
    """Return the share of new rows that the model would predict to be negative."""
    from scipy.special import ndtr

    if not fitted.point.family.support.spans(-1):
        return 0.0
    return float(ndtr((-0.5 - fitted.mean) / (np.std(y - fitted.mean) or 1)).mean())
