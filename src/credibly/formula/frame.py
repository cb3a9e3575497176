"""A table's usable rows: which they are, their values, and their outcome."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.columns import term_key
from credibly.errors import DataError, RowError, counted, quoted
from credibly.formula.expressions import log_derivative
from credibly.formula.follow_up import Counts
from credibly.formula.groups import GroupSpec
from credibly.formula.matrix import build_matrix
from credibly.formula.model_formula import Formula
from credibly.formula.nodes import Name, Node, names_in
from credibly.formula.response import OUTCOME_LEVELS
from credibly.formula.terms import Terms
from credibly.formula.values import Labels, Scope, Truths, Value, rows_of
from credibly.rows import MEAN, Columns, Rows
from credibly.sampling import SampleDesign
from credibly.stats import weighted
from credibly.stats.outcome import Outcome
from credibly.tables import Column

# `groups=` keeps the fitted effects of all the groupings, of none, or of the named columns.
Groups = bool | Collection[str]
# This value of `groups=` asks instead for new groups, drawn from the population of groups.
NEW_GROUPS = "new"


class Gaps(NamedTuple):
    """The number of incomplete rows, and of missing values in each column that has any.

    `without_trials` counts the complete rows that were dropped for having no trials. `differ_in`
    names the columns in which a fit's incomplete rows are unlike those that it used.
    """

    rows: int
    by_column: dict[str, int]
    without_trials: int = 0
    differ_in: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Frame:
    """A table beside the arrays of its usable rows, which `used` marks."""

    formula: Formula
    table: pd.DataFrame
    used: Bools
    gaps: Gaps
    scope: Scope
    rows: Rows
    # A survey's design, for all the table's rows.
    sampling: SampleDesign | None = None

    @property
    def index(self) -> pd.Index:
        return self.scope.index

    @cached_property
    def used_table(self) -> pd.DataFrame:
        return self.table if self.used.all() else self.table[self.used]

    def in_groups(self, groups: Groups) -> "Frame":
        if groups is True:
            return self
        every, rows = chosen_groups(self.formula, True), self.rows
        if groups == NEW_GROUPS:
            unplaced = {key: Columns(rows.columns[key].values) for key in every}
            return replace(
                self, rows=replace(rows, columns={**rows.columns, **unplaced}, times=None)
            )
        return replace(self, rows=rows.without(every.keys() - chosen_groups(self.formula, groups)))

    def only(self, positions: Ints) -> "Frame":
        """Return the frame of some used rows, which are given in order, each once."""
        used = np.zeros_like(self.used)
        used[np.flatnonzero(self.used)[positions]] = True
        columns = {name: rows_of(value, positions) for name, value in self.scope.columns.items()}
        scope = Scope(
            columns, self.index[positions], self.scope.learnt, matrices=self.scope.matrices
        )
        return replace(self, used=used, scope=scope, rows=self.rows[positions].weighted(None))

    def variables(self, parameter: str = MEAN) -> list[tuple[Node, str, Floats]]:
        own = [
            n
            for t in self.formula.nonlinear
            if t.parameter == parameter
            for n in t.axes(self.scope)
        ]
        own += self.formula.predictors[parameter].variables
        nodes = (node for node in dict.fromkeys(own) if names_in(node))
        matrices = ((n, build_matrix(Terms(True, ((n,),), ()), self.scope).values) for n in nodes)
        return [(node, names_in(node)[0], x[:, 1:].copy()) for node, x in matrices]

    def observed(self) -> pd.Series:
        return pd.Series(self.rows.observed, self.index, name=self.formula.outcome_label, copy=True)

    def aligned(self, values: Floats) -> Floats:
        """Return one value per row of the table, from one per used row: NaN for the others."""
        result = np.full(len(self.table), np.nan)
        result[self.used] = values
        return result

    @cached_property
    def outcome(self) -> Outcome:
        node = self.formula.outcome
        column = self.formula.outcome_columns[0]
        raw = self.scope.columns[column]
        is_coded = OUTCOME_LEVELS in self.scope.learnt and not isinstance(node, Name)
        return Outcome(
            index=self.index,
            label=self.formula.outcome_label,
            values=self.rows.observed,
            column=column,
            raw=raw if isinstance(raw, np.ndarray) else self.rows.observed,
            log_jacobian=None if is_coded else log_derivative(node, column, self.scope),
            weights=self.rows.weights,
            bounds=self.rows.response.bounds,
            rounded=self.rows.response.rounded,
            entry=self.rows.response.entry,
            causes=self.rows.response.causes,
            subjects=self.rows.response.subjects,
            sampling=self.rows.response.sampling,
        )

    @property
    def weightless(self) -> int:
        """The number of rows that were dropped for a weight of 0."""
        others = self.gaps.rows + self.gaps.without_trials + self.outside
        return len(self.used) - len(self.rows) - others

    @property
    def outside(self) -> int:
        """The number of rows that are outside a survey's subset."""
        return 0 if self.sampling is None else int(self.sampling.outside.sum())

    def describe_rows(self) -> str:
        """Return how many rows were used, and why the others were not."""
        parts = [f"{len(self.rows):,} used"]
        if self.gaps.rows:
            where = ", ".join(f"{name}: {n:,}" for name, n in self.gaps.by_column.items())
            parts.append(f"{self.gaps.rows:,} dropped for missing values ({where})")
        if self.gaps.without_trials:
            parts.append(f"{self.gaps.without_trials:,} dropped for having no trials")
        if weightless := self.weightless:
            parts.append(f"{weightless:,} dropped for a weight of 0")
        if self.outside:
            parts.append(f"{self.outside:,} outside the subset")
        return "; ".join(parts)

    def describe_censoring(self) -> list[str]:
        """Return how many observations were seen, and how many censored in each way."""
        bounds, weights = self.rows.response.bounds, None if self.sampling else self.rows.weights
        if bounds is None or self.formula.censoring is None:
            return []
        (left, right), censored = np.isinf(bounds).T, self.outcome.censored
        kinds = ~censored, right, left, censored & ~left & ~right
        seen, *counts = (float(weighted.total(1.0 * rows, weights)) for rows in kinds)
        if self.formula.censoring.is_event:
            return Counts.of(self.rows.response, self.scope).in_words()
        each = zip(counts, ["right", "left", "interval"], strict=True)
        return [f"{seen:,.0f} observed", *(f"{n:,.0f} {kind}-censored" for n, kind in each if n)]


def chosen_groups(formula: Formula, groups: Groups) -> dict[str, GroupSpec]:
    """Return, by key, the group terms in which `groups` asks for each row's own level."""
    groups = groups != NEW_GROUPS and groups
    return {
        term_key(number): group
        for number, group in enumerate(formula.groups)
        if (groups if isinstance(groups, bool) else set(group.factor_columns) <= set(groups))
    }


def usable_rows(columns: Iterable[Column], weights: Floats | None, rows: int) -> tuple[Bools, Gaps]:
    """Return a mask of the complete rows of positive weight, and the counts of the gaps."""
    if not rows:
        raise DataError("The table has no rows. Check the file, or the filter that made it.")
    complete = np.ones(rows, dtype=bool)
    by_column = {}
    named = [(column.name, column.values) for column in columns]
    for name, values in named if weights is None else [*named, ("weights", weights)]:
        # A row of no weight is not wanted, whatever it lacks.
        missing = np.isnan(values) & (weights is None or weights != 0)
        if count := int(np.count_nonzero(missing)):
            by_column[name] = count
            complete &= ~missing
    if by_column and not (complete & (weights is None or weights != 0)).any():
        where = ", ".join(f"{quoted(name)} is missing in {n:,}" for name, n in by_column.items())
        raise DataError(
            f"No usable rows are left of {counted(rows, 'row')}: {where}. "
            "Fill the gaps, or leave the emptiest column out of the model."
        )
    used = complete if weights is None else complete & (weights > 0)
    if not used.any():
        raise DataError("No usable rows are left: every complete row has a weight of 0.")
    return used, Gaps(rows - int(np.count_nonzero(complete)), by_column)


def select(
    columns: Iterable[Column], index: pd.Index, used: Bools
) -> tuple[pd.Index, dict[str, Value]]:
    """Return the index of the `used` rows, and their columns as a formula reads them."""
    which = slice(None) if used.all() else used
    index = index[which]
    selected: dict[str, Value] = {}
    for column in columns:
        values = column.values[which]
        if column.kind == "label":
            selected[column.name] = Labels(values.astype(np.intp), column.levels, column.ordered)
        elif column.kind == "boolean":
            selected[column.name] = Truths(values)
        elif (infinite := np.isinf(values)).any():
            raise RowError(
                f"Column {quoted(column.name)} is infinite in row "
                f"{quoted(index[infinite.argmax()])}. Correct the value, or mark it as missing.",
                dict.fromkeys(index[infinite], f"{column.name} is infinite"),
            )
        else:
            selected[column.name] = values
    return index, selected
