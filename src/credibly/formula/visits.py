"""The term unstr(): its arguments, and each row's subject and visit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, FormulaError, listing, quoted
from credibly.formula.correlation import CorrelationSpec, arguments_of, series_codes
from credibly.formula.expressions import evaluate
from credibly.formula.nodes import Call, Name, Node, names_in
from credibly.formula.values import Labels, Scope, as_labels, known_codes, levels_present
from credibly.rows import Times
from credibly.tables import Column
from credibly.tables.labels import sorted_labels

MOST_VISITS = 30
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def in_time_order(levels: Sequence[str], is_ordered: bool) -> list[str] | None:
    """Return visits' labels from first to last, or None if they do not show their order.

    They do if the user gave it, or if they differ only in one number, as VISIT9 and VISIT10 do.
    A "baseline" may come before those.
    """
    if is_ordered or list(levels) not in (sorted_labels(levels), sorted(levels)):
        return list(levels)
    first = [level for level in levels if level.casefold() == "baseline"]
    parts = {level: _NUMBER.split(level) for level in levels if level not in first}
    if len({(*each[::2],) for each in parts.values()}) != 1:
        return None
    if len(next(iter(parts.values()))) != 3 or any(
        each[0].endswith(" -") for each in parts.values()
    ):
        return None
    return first + sorted(parts, key=lambda level: float(parts[level][1]))


def time_labels(time: Node, scope: Scope) -> Labels:
    """Return each row's time as a label. Those of numbers and dates are `ordered`."""
    if isinstance(value := evaluate(time, scope), Labels):
        return value
    labels = as_labels(value, time, scope)
    if not scope.remember(f"{time} holds dates", lambda: scope.is_date(time)):
        return replace(labels, ordered=True)
    dates = (np.datetime64(round(float(days) * 86400), "s") for days in labels.levels)
    return Labels(labels.codes, tuple(str(d).removesuffix("T00:00:00") for d in dates), True)


@dataclass(frozen=True)
class UnstrSpec(CorrelationSpec):
    """Errors with a correlation of their own for each pair of a subject's visits."""

    function = "unstr"
    caveat = (
        "A row is predicted from its subject's other visits. To score new subjects, use kfold(by=)."
    )

    @classmethod
    def parse(cls, call: Call) -> Self:
        """Read the arguments, with brms's keywords: unstr(time = visit, gr = id)."""
        given = arguments_of(call, "time", "gr")
        visit, subject = given.get("time"), given.get("gr")
        if len(given) != 2 or not (visit and names_in(visit) and isinstance(subject, Name)):
            raise FormulaError(
                f"{call} needs the column of visits and then that of subjects: unstr(visit, id)."
            )
        return cls(call, visit, subject)

    def times(self, scope: Scope, columns: dict[str, Column], used: Bools) -> Times:
        assert self.time is not None
        labels = time_labels(self.time, scope)
        present = levels_present(labels)
        visits = scope.remember("visits", lambda: in_time_order(present, labels.ordered) or present)
        steps = 1.0 * known_codes(labels, self.time, visits, scope)
        subjects, ids = series_codes(self.series, scope)
        if scope.learning:
            self._require_visits(visits, subjects)
            self._require_one_row_each(scope, subjects, steps, ids, visits)
        return Times(subjects, steps, self.function, name=str(self.time), visits=tuple(visits))

    def _require_visits(self, visits: list[str], subjects: Ints) -> None:
        if len(visits) > MOST_VISITS:
            raise DataError(
                f"{self.call} would give each pair of the {len(visits):,} values of {self.time} a "
                f"correlation; the limit is {MOST_VISITS} visits. The visits come first, and then "
                f"the subjects. For many times, use ar({self.time}, {self.series})."
            )
        if len(visits) < 2:
            raise DataError(
                f"{self.call} needs two visits or more, and {self.time} is {listing(visits)} in "
                "every row used. Remove the term."
            )
        if np.bincount(subjects).max() < 2:
            raise DataError(
                f"No {self.series} has more than one row, so {self.call} has nothing to correlate. "
                "Its second argument must name the subjects."
            )

    def _require_one_row_each(
        self, scope: Scope, subjects: Ints, steps: Floats, ids: list[str], visits: list[str]
    ) -> None:
        order = np.lexsort((steps, subjects))
        repeats = np.flatnonzero((np.diff(subjects[order]) == 0) & (np.diff(steps[order]) == 0))
        for first, second in (order[at : at + 2] for at in repeats[:1]):
            raise DataError(
                f"Rows {quoted(scope.index[first])} and {quoted(scope.index[second])} are both "
                f"{self.time} {quoted(visits[int(steps[first])])} of {self.series} "
                f"{quoted(ids[subjects[first]])}, and a subject has one row at each visit. Keep "
                "one. If an ID is used again at another site or in another arm, give each subject "
                "its own."
            )

    @property
    def in_words(self) -> str:
        return (
            f"The errors of each {self.series} had an unstructured correlation among the values "
            f"of {self.time}. We took any missed visits to be missing at random, given the "
            "predictors and the outcomes that were observed."
        )

    def note(self, learnt: dict[str, Any]) -> str:
        return f"cor({self.time}:a,b) is the correlation of one {self.series}'s errors at a and b."
