"""What a table says of follow-up: each row's entry and cause, and which rows are one subject's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, RowError, counted, did_you_mean, listing, named_rows, quoted
from credibly.formula.expressions import evaluate, evaluate_numbers
from credibly.formula.matrix import variable_of
from credibly.formula.model_formula import Formula
from credibly.formula.values import Labels, Scope, Truths, as_labels, known_codes, levels_present
from credibly.rows import Response
from credibly.stats.distinct import joint_codes

CAUSES = "causes"
# Times that differ by less than this share of their size are the same time.
_TIED = 1e-9
_USUALLY_CENSORED = {"0", "alive", "censor", "censored", "false", "no", "no event", "none", "lost"}


def causes_of(formula: Formula, scope: Scope) -> Ints:
    """Return each row's cause as a code into those that are learnt, or -1 if it is censored."""
    spec = formula.censoring
    assert spec is not None
    assert spec.censored is not None
    labels = as_labels(evaluate(spec.code, scope), spec.code, scope)

    def learn() -> list[str]:
        assert spec.censored is not None
        # A table may have no censored row. But a label may also be mistyped, or the wrong one.
        is_likely = censored_label(labels.levels) is not None
        is_unlike = all(map(str.isdigit, labels.levels)) != spec.censored.isdigit()
        is_doubtful = is_likely or is_unlike or did_you_mean(spec.censored, labels.levels)
        if spec.censored not in labels.levels and is_doubtful:
            raise DataError(
                f"{spec.code} is never {quoted(spec.censored)}, which is to mark a censored row."
                f"{did_you_mean(spec.censored, labels.levels)} Its values are "
                f'{listing(labels.levels)}. If no row is censored, write censored = "".'
            )
        return [level for level in levels_present(labels) if level != spec.censored]

    causes = scope.remember(CAUSES, learn if spec.censored else lambda: levels_present(labels))
    return known_codes(labels, spec.code, [spec.censored, *causes], scope) - 1


def censored_label(labels: Sequence[str]) -> str | None:
    """Return the one of some labels that, by its name, marks the censored rows."""
    return next((label for label in labels if label.casefold() in _USUALLY_CENSORED), None)


def entry_of(formula: Formula, scope: Scope, stop: Floats) -> Floats | None:
    """Return each row's start, or None if the formula has none. Raise unless it precedes `stop`."""
    if formula.censoring is None or (node := formula.censoring.start) is None:
        return None
    start = evaluate_numbers(node, scope)
    faults = {
        f"{node} is below 0": (start < 0, "Measure both times from an origin before every entry."),
        f"{formula.outcome} is not after {node}": (
            stop <= start,
            "Correct the times. A row of no length says nothing, and can be left out; if it has "
            "an event, add half the smallest unit to its stop.",
        ),
    }
    for fault, (bad, remedy) in faults.items():
        if bad.any():
            which = "the first" if bad.sum() > 1 else "it"
            raise RowError(
                f"{fault} in {named_rows(scope.index[bad])}; {which} "
                f"runs from {start[bad.argmax()]:g} to {stop[bad.argmax()]:g}. {remedy}",
                dict.fromkeys(scope.index[bad], fault),
            )
    return start


def with_subjects(formula: Formula, scope: Scope, response: Response) -> Response:
    """Return the response with each row's stratum and subject, and how rows continue others."""
    if response.values is None:
        return response
    for call in formula.strata:
        response = replace(response, strata=variable_of(call, scope).values.astype(np.intp))
    if formula.subject:
        labels = as_labels(evaluate(formula.subject, scope), formula.subject, scope)
        response = replace(response, subjects=labels.codes)
        _require_one_history(formula, scope, response, labels)
    if response.entry is None:
        return response
    if ((before := earlier_rows(formula, scope, response)) >= 0).any():
        response = replace(response, continued=np.isin(np.arange(len(before)), before))
    if response.strata is None:
        return response
    units = first_rows(before) if response.subjects is None else response.subjects
    first = pd.Series(response.entry).groupby([units, response.strata]).transform("min")
    return replace(response, first_entry=first.to_numpy())


def units_of_strata(formula: Formula, scope: Scope, response: Response) -> dict[str, float]:
    """Return the unit of the default prior for each stratum's level, by its coefficient's name.

    A rare label's usual prior is very wide, and would call a stratum with no events immune. Strata
    with more events get wider priors, so that together they do not pull the first one's level.
    """
    if response.strata is None:
        return {}
    (call,), events = formula.strata, np.ones(len(response.strata))
    if response.bounds is not None:
        events *= np.isfinite(response.bounds[:, 1])
    levels = scope.learnt[f"levels of {call}"]
    weights = events if response.weights is None else events * response.weights
    counts = np.bincount(response.strata, weights, len(levels))
    return {f"{call}[T.{each}]": (1 + n) ** -0.5 for each, n in zip(levels, counts, strict=True)}


def first_rows(before: Ints) -> Ints:
    """Return the first row of each row's spell, given the row `before` it or -1."""
    first = np.where(before < 0, np.arange(len(before)), before)
    while (first != first[first]).any():
        first = first[first]
    return first


def earlier_rows(formula: Formula, scope: Scope, response: Response) -> Ints:
    """Return the row that each row continues, or -1 for one that begins a spell.

    A row continues one that stopped without an event at its start, if the model cannot tell them
    apart. So cutting a subject's time into rows makes no new spell. But without cluster(), rows
    that enter late may meet others by chance, and where they show signs of that none is joined.
    """
    assert response.values is not None
    assert response.bounds is not None
    start, count = entry_of(formula, scope, response.values), len(response.values)
    assert start is not None
    keys = [_keys(scope, name) for name in formula.columns if name in scope.columns]
    keys += [each for each in (response.subjects, response.weights) if each is not None]
    # The rows' stops come first, and then their starts.
    ends = [*(np.tile(key, 2) for key in keys), np.r_[response.values, start]]
    meeting = pd.Series(joint_codes(ends, 2 * count))
    is_open, starts = np.isinf(response.bounds[:, 1]), meeting[count:]
    stops = meeting[:count][is_open]
    enters_late = (~np.isin(start, response.values) & (start > start.min())).any()
    # Nothing continues an event, so rows that meet one show how easily they meet by chance.
    if response.subjects is None and enters_late and meeting[:count][~is_open].isin(starts).any():
        return np.full(count, -1)
    # Where several rows meet at one time, they are paired in the table's order.
    first, second = (each * count + each.groupby(each).cumcount() for each in (stops, starts))
    return np.append(stops.index, -1)[pd.Index(first).get_indexer(pd.Index(second))]


def _keys(scope: Scope, name: str) -> Any:
    """Return numbers that are equal where a column's values are."""
    x = scope.columns[name]
    return x.codes if isinstance(x, Labels) else x.values if isinstance(x, Truths) else x


def one_row_each(response: Response, last: bool = False) -> Bools:
    """Return the one row that stands for each subject, or without cluster() for each spell.

    A subject's is its first, with the predictors that it had on entry, or else its `last`.
    """
    assert response.values is not None
    chosen = np.ones(len(response.values), bool)
    if response.subjects is None or response.entry is None:
        return chosen if response.continued is None else ~response.continued
    order = np.lexsort((-response.values if last else response.values, response.subjects))
    chosen[order] = np.diff(response.subjects[order], prepend=-1) > 0
    return chosen


def events_repeat(response: Response) -> bool:
    """Return whether some subject has several events, one after another."""
    if response.subjects is None or response.entry is None or response.bounds is None:
        return False
    return bool(np.bincount(response.subjects, np.isfinite(response.bounds[:, 1])).max() > 1)


def has_only_rates(response: Response) -> bool:
    """Return whether events repeat, and the model leaves open how a subject's are related.

    It then gives their mean number (Lin, Wei, Yang and Ying, 2000), but no chance of having none.
    """
    return response.sampling is not None and events_repeat(response)


def changing_predictors(formula: Formula, scope: Scope, response: Response) -> list[str]:
    """Return the predictors that differ among the rows of some subject that cluster() names."""
    if response.entry is None or (subjects := response.subjects) is None:
        return []
    count, names = len(np.unique(subjects)), formula.predictor_columns
    kinds = (joint_codes([subjects, _keys(scope, n)], len(subjects)) for n in names)
    return [name for name, own in zip(names, kinds, strict=True) if own.max() >= count]


def has_unnamed_subjects(response: Response) -> bool:
    """Return whether there is no cluster(), though each late row starts as another row stops.

    Rows that only continue a spell do not count, since they are joined to it.
    """
    if response.subjects is not None or response.entry is None or response.bounds is None:
        return False
    lower, upper = response.bounds.T
    starts = pd.Series(response.entry[response.entry > response.entry.min()])
    stops = pd.Series(np.where(np.isinf(upper), lower, upper)).value_counts()
    is_paired = starts.value_counts().le(stops, fill_value=0).all()
    return bool(is_paired and len(starts) > np.count_nonzero(~one_row_each(response)))


class Counts(NamedTuple):
    """The numbers of events, in all and by cause, and of the `units` that were followed.

    Of those, some were `censored` at the end, and some entered `late`. Each is a `noun`. Where
    events repeat, the censored are those that had none, as their `remark` says. It is None where
    the units are only pieces of unnamed subjects, whose ends are no censoring.
    """

    events: int
    by_cause: dict[str, int]
    units: int
    censored: int
    late: int
    noun: str
    remark: str | None

    @classmethod
    def of(cls, response: Response, scope: Scope) -> "Counts":
        def count(rows: Any) -> int:
            weights = None if response.sampling else response.weights
            return round(rows.sum() if weights is None else rows @ weights)

        last, first = one_row_each(response, last=True), one_row_each(response)
        is_open = ~last if response.bounds is None else np.isinf(response.bounds[:, 1])
        causes = [] if response.causes is None else scope.learnt[CAUSES]
        by_cause = {
            "cause " * name.isdigit() + name: count(response.causes == code)
            for code, name in enumerate(causes)
        }
        noun, late, is_censored, remark = "observation", 0, last & is_open, ""
        if has_unnamed_subjects(response):
            return cls(count(~is_open), by_cause, count(last), count(is_censored), 0, "spell", None)
        if response.entry is not None:
            noun = noun if response.continued is None else "spell"
            noun = noun if response.subjects is None else "subject"
            # Without subjects, each row that is continued stands for one start that is no entry.
            joins = count(~first) if response.subjects is None else 0
            late = count((response.entry > 0) & (first | (response.subjects is None))) - joins
        if (subjects := response.subjects) is not None and events_repeat(response):
            is_censored &= ~np.isin(subjects, subjects[~is_open])
            remark = " without any"
        return cls(count(~is_open), by_cause, count(last), count(is_censored), late, noun, remark)

    @property
    def events_in_words(self) -> str:
        each = ", ".join(f"{name}: {count:,}" for name, count in self.by_cause.items())
        return counted(self.events, "event") + f" ({each})" * bool(each)

    def in_words(self) -> list[str]:
        parts = [self.events_in_words]
        parts += [f"{self.censored:,} censored{self.remark}"] * (self.remark is not None)
        if self.noun != "observation":
            parts.insert(0, counted(self.units, self.noun))
        return parts + [f"{self.late:,} with late entry"] * bool(self.late)


def _require_one_history(formula: Formula, scope: Scope, response: Response, ids: Labels) -> None:
    """Raise if a subject's rows overlap, or have different weights."""
    assert response.values is not None
    stop, weights = response.values, response.weights
    start = entry_of(formula, scope, stop)
    order = np.lexsort((stop if start is None else start, ids.codes))
    earlier, later = order[:-1], order[1:]
    is_same = ids.codes[earlier] == ids.codes[later]

    def refuse(bad: Bools, fault: str, remedy: str) -> None:
        if (bad := bad & is_same).any():
            rows, at = scope.index[np.union1d(earlier[bad], later[bad])], bad.argmax()
            pair = named_rows(scope.index[[earlier[at], later[at]]])
            raise RowError(
                f"{formula.subject} is {quoted(ids.levels[ids.codes[later[at]]])} in {pair}, which "
                f"{fault}" + f" (in all, {named_rows(rows)})" * (len(rows) > 2) + f". {remedy}",
                dict.fromkeys(rows, f"the rows of one {formula.subject} {fault}"),
            )

    if start is not None:
        refuse(
            start[later] < stop[earlier] * (1 - _TIED),
            "overlap in time",
            "A subject is in one row at a time: correct the times, or remove a repeated row. For "
            f"different units that share a group, write (1 | {formula.subject}).",
        )
    if weights is not None:
        refuse(
            weights[earlier] != weights[later],
            "differ in weight",
            "A weight counts whole subjects, so give all their rows the same one.",
        )
