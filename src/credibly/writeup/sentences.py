"""One estimate as a sentence. It compares rows, and never says that one thing causes another."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from credibly.display import Labels, matching, percent, with_interval
from credibly.errors import capitalised, joined, quoted
from credibly.estimates import Estimate, Estimates
from credibly.estimates.contrasts import as_mapping
from credibly.writeup.models import event_in_words, without_i

Limits = Sequence[float]


class Voice(NamedTuple):
    """The words of one tense, and what an interval is called in it."""

    one: str
    several: str
    interval: str
    rise: str
    fall: str
    have: str
    give: str
    go: str


PRESENT = Voice("is", "are", "interval", "rises", "falls", "has", "gives", "goes")
PAST = Voice("was", "were", "credible interval", "rose", "fell", "had", "gave", "went")


@dataclass(frozen=True)
class Style:
    """How sentences are worded. `noun` names what is averaged, where the estimates cannot."""

    voice: Voice
    width: float
    words: Labels = field(default_factory=Labels)
    noun: str = ""

    def bracket(self, limits: str) -> str:
        return f"({percent(self.width)} {self.voice.interval}: {limits})"

    def number(self, values: Limits, column: str = "") -> str:
        """Return a median and its interval, in the unit of any `column`."""
        median, lower, upper = with_interval(values)
        return f"{self.words.amount(column, median)} {self.bracket(f'{lower} to {upper}')}"

    def equals(self, column: str, value: str) -> str:
        """Return words such as `age was 60 years`."""
        return f"{self.words.name(column)} {self.voice.one} {self.words.amount(column, value)}"


def time_in_words(column: str, value: float, words: Labels) -> str:
    """Return a time as `365 days`, or without a unit as `time 365`."""
    number = f"{value:.6g}"
    return words.amount(column, number) if words.unit(column) else f"time {number}"


def limits_of(estimates: Estimates, width: float) -> list[list[float]]:
    """Return each estimate's median, lower limit and upper limit."""
    return estimates.summary(width)[["median", "lower", "upper"]].to_numpy().tolist()


def sentence(
    estimates: Estimates,
    row: Estimate,
    values: Limits,
    style: Style,
    conditions: Sequence[str] = (),
    follows: bool = False,
    is_known: bool = False,
) -> str:
    """Return the sentence for a row, from its median and limits, under any further `conditions`.

    One that `follows` the estimate for another category or time does not repeat what it compares.
    If the sentence before has named the quantity, that `is_known`, and is not named again.
    """
    is_odds = estimates.scale == "odds_ratio"
    verb = style.voice.several if is_odds else style.voice.one
    if follows:
        subject = "they" if is_odds else "it"
        parts = [f"for {(cause_in_words if estimates.has_causes else quoted)(row.category)}"]
        parts *= row.category is not None
        which = capitalised(" ".join([*parts, *_when(estimates, row, style)]))
        return f"{which} {subject} {verb} {size(estimates, values, style)}."
    opening = [*where(estimates, row, style), *conditions]
    if estimates.average == "hazard":
        opening += _when(estimates, row, style)
        text = _hazard_ratio(estimates, row, values, style)
    else:
        between = _between(estimates, row, style) if row.term else ""
        what = "it" if is_known and not is_odds else quantity(estimates, row, style, is_odds)
        text = f"{what} {verb} {size(estimates, values, style, between)}"
    return capitalised(", ".join([*opening, text])) + "."


def cause_in_words(category: object) -> str:
    """Return a competing cause as `'relapse'`, or if it is a number as `cause 2`."""
    return quoted(category) if isinstance(category, str) else f"cause {category}"


def _when(estimates: Estimates, row: Estimate, style: Style) -> list[str]:
    """Return words such as `past 365 days`, if the estimate has a time."""
    if row.time is None:
        return []
    word = {"hazard": "at", "incidence": "by", "count": "by"}.get(estimates.average, "past")
    return [f"{word} {time_in_words(estimates.outcome, row.time, style.words)}"]


def quantity(estimates: Estimates, row: Estimate, style: Style, as_odds: bool = False) -> str:
    """Return what is averaged, such as `the mean of yield`."""
    outcome = style.words.name(estimates.outcome)
    if style.noun:
        return f"the {style.noun}"
    when, cause = _when(estimates, row, style), f"of {cause_in_words(row.category)}"
    if estimates.average == "hazard":
        return " ".join(["the hazard", *[cause] * estimates.has_causes, *when])
    if estimates.average == "count":
        return " ".join(["the mean number of events", *[cause] * estimates.has_causes, *when])
    if estimates.average == "incidence":
        return " ".join(["the odds" if as_odds else "the cumulative incidence", cause, *when])
    if when:
        return f"{'the odds of ' * as_odds}survival {when[0]}"
    if estimates.average == "ratio":
        return "the pooled ratio"
    if estimates.horizon:
        until = time_in_words(estimates.outcome, estimates.horizon, style.words)
        free = "event-free " * estimates.has_causes
        return f"the restricted mean {free}survival time (up to {until})"
    if estimates.average != "probability":
        return f"the {estimates.quantile or estimates.average} of {without_i(outcome)}"
    event = f"{outcome} per trial"
    if estimates.event:
        event = event_in_words(outcome, style.words.spelt(estimates.outcome, estimates.event))
    if row.category is not None:
        event = f"{outcome} = {quoted(row.category)}"
    return f"the {'odds' if as_odds else 'probability'} of {event}"


def where(estimates: Estimates, row: Estimate, style: Style) -> list[str]:
    """Return which rows `by` picked out, and to which values it set them."""
    by = as_mapping("by", estimates.estimand.by if estimates.estimand else None)
    split = [name for name in row.by if estimates.scale and by.get(name) is None]
    parts = {name: style.equals(name, value) for name, value in row.by_in_words.items()}
    own = joined([f"whose {parts[name]}" for name in split])
    rest = joined([text for name, text in parts.items() if name not in split])
    return [f"among the rows {own}"] * bool(own) + [f"where {rest}"] * bool(rest)


def size(estimates: Estimates, values: Limits, style: Style, between: str = "") -> str:
    """Return an estimate and its interval, around the words that say what it compares."""
    between, factor = f" {between}" * bool(between), 100 if _is_share(estimates) else 1
    if estimates.scale not in (None, "difference"):
        ratio, lower, upper = with_interval(values, is_ratio=True)
        doubt = ", so it may be lower or higher" * (values[1] < 1 < values[2])
        times = " times as high" * (estimates.average != "hazard")
        return f"{ratio}{times}{between} {style.bracket(f'{lower} to {upper}{doubt}')}"
    values = [factor * value for value in values]
    if estimates.scale is None:
        median, lower, upper = with_interval(values, estimates.average == "ratio")
        sign = "%" * _is_share(estimates)
        limits = " to ".join(_limit(estimates, text, style) + sign for text in (lower, upper))
        return f"{_amount(estimates, median, style)} {style.bracket(limits)}"
    median, lower, upper = (text.removeprefix("-") for text in with_interval(values))
    lower, upper = (_limit(estimates, text, style) for text in (lower, upper))
    if values[1] >= 0:
        limits = f"{lower} to {upper} higher"
    elif values[2] <= 0:
        limits = f"{upper} to {lower} lower"
    else:
        limits = f"{lower} lower to {upper} higher, so it may be either"
    amount = _amount(estimates, median, style)
    if amount.endswith("%"):
        amount = f"{median} percentage points"
    return f"{amount} {'lower' if values[0] < 0 else 'higher'}{between} {style.bracket(limits)}"


def heights(means: Estimates, limits: Sequence[Limits], style: Style) -> list[str]:
    """Return the medians of some means, rounded alike unless their precisions differ much."""
    factor = 100 if _is_share(means) else 1
    half = min(upper - lower for _, lower, upper in limits) / 2
    halves = [max(half, (upper - lower) / 6) for _, lower, upper in limits]
    numbers = (
        matching([factor * v[0]], factor * h)[0] for v, h in zip(limits, halves, strict=True)
    )
    return [_amount(means, number, style) for number in numbers]


def per(row: Estimate, words: Labels) -> str:
    """Return what a slope is per, as `unit`, `year` or `unit (cigarettes)`."""
    one, unit = words.amount(row.term, "1"), words.unit(row.term)
    if row.unit != "unit" or not unit:
        return row.unit
    if one == "1%":
        return "percentage point"
    is_plural = len(first := unit.split()[0]) > 3 and first.endswith("s") and first.isalpha()
    return f"unit ({unit})" if is_plural and one == f"1 {unit}" else one.removeprefix("1 ")


def _is_share(estimates: Estimates) -> bool:
    return estimates.average in ("probability", "survival", "incidence")


def _amount(estimates: Estimates, number: str, style: Style) -> str:
    if _is_share(estimates):
        return f"{number}%"
    has_no_unit = estimates.average in ("ratio", "count")
    return number if has_no_unit else style.words.amount(estimates.outcome, number)


def _limit(estimates: Estimates, number: str, style: Style) -> str:
    """Return an interval's limit. Of its unit it repeats only a currency's sign."""
    amount = _amount(estimates, number, style)
    return amount[: amount.index(digits := number.removeprefix("-")) + len(digits)]


def _between(estimates: Estimates, row: Estimate, style: Style) -> str:
    words, verb = style.words, style.voice.one
    name, high, low = (
        words.name(row.term),
        *(words.amount(row.term, v) for v in (row.high, row.low)),
    )
    if row.unit:
        of = f" of {name}" * (name.casefold() not in (words.unit(row.term).casefold(), row.unit))
        return f"{'per' if row.kind == 'slope' else 'for each further'} {per(row, words)}{of}"
    than = "than" if estimates.scale == "difference" else "as"
    if row.term in row.by:
        return f"with {name} set to {high} {than} with it set to {low}"
    return f"where {name} {verb} {high} {than} where it {verb} {low}"


def _hazard_ratio(estimates: Estimates, row: Estimate, values: Limits, style: Style) -> str:
    words, verb = style.words, style.voice.one
    name, high, low = (
        words.name(row.term),
        *(words.amount(row.term, v) for v in (row.high, row.low)),
    )
    number = size(estimates, values, style, f"per {per(row, words)}" * bool(row.unit))
    ratio = "the hazard ratio" + f" of {cause_in_words(row.category)}" * estimates.has_causes
    if row.unit:
        return f"{ratio} for {name} {verb} {number}"
    if row.kind == "levels":
        return f"{ratio} for {name}, {high} against {low}, {verb} {number}"
    return f"with {name} at {high} against {low}, {ratio} {verb} {number}"
