"""A formula learnt from one table, which replays on any other."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats
from credibly.errors import DataError, FormulaError, counted, listing, quoted
from credibly.formula.expressions import evaluate, evaluate_numbers, log_derivative
from credibly.formula.matrix import INTERCEPT, build_matrix
from credibly.formula.model_formula import Formula
from credibly.formula.values import Labels, Scope, Truths, Value
from credibly.rows import Rows
from credibly.stats.outcome import Outcome
from credibly.tables import Column, as_table, get_column

_KINDS_IN_WORDS = {
    "number": "numbers",
    "boolean": "true or false",
    "label": "labels",
    "date": "dates",
}


class Gaps(NamedTuple):
    """The number of incomplete rows, and of missing values in each column that has any."""

    rows: int
    by_column: dict[str, int]


@dataclass(frozen=True, eq=False)
class Frame:
    """A table beside the arrays of its usable rows, which `used` marks."""

    formula: Formula
    table: pd.DataFrame
    used: Bools
    gaps: Gaps
    scope: Scope
    rows: Rows

    @property
    def index(self) -> pd.Index:
        return self.scope.index

    @cached_property
    def used_table(self) -> pd.DataFrame:
        return self.table if self.used.all() else self.table[self.used]

    def observed(self) -> pd.Series:
        return pd.Series(self.rows.observed, self.index, name=self.formula.outcome_label, copy=True)

    def aligned(self, values: Floats) -> Floats:
        """One value per row of the table, from one per used row: NaN for the others."""
        result = np.full(len(self.table), np.nan)
        result[self.used] = values
        return result

    @cached_property
    def outcome(self) -> Outcome:
        node = self.formula.outcome
        column = self.formula.outcome_columns[0]
        raw = self.scope.columns[column]
        return Outcome(
            index=self.index,
            label=self.formula.outcome_label,
            values=self.rows.observed,
            column=column,
            raw=raw if isinstance(raw, np.ndarray) else self.rows.observed,
            log_jacobian=log_derivative(node, column, self.scope),
            weights=self.rows.weights,
        )

    def describe_rows(self) -> str:
        """How many rows were used, and why the others were not."""
        parts = [f"{len(self.rows):,} used"]
        if self.gaps.rows:
            where = ", ".join(f"{name}: {n:,}" for name, n in self.gaps.by_column.items())
            parts.append(f"{self.gaps.rows:,} dropped for missing values ({where})")
        if weightless := len(self.used) - len(self.rows) - self.gaps.rows:
            parts.append(f"{weightless:,} dropped for a weight of 0")
        return "; ".join(parts)


@dataclass(frozen=True, eq=False)
class Design:
    """`kinds` holds each column's kind, and `learnt` the levels, centres and knots."""

    formula: Formula
    coefficients: tuple[str, ...]
    kinds: dict[str, str]
    learnt: dict[str, Any]

    @classmethod
    def learn(
        cls,
        formula: Formula,
        table: pd.DataFrame,
        weights: Floats | None = None,
        *,
        frequencies: bool = True,
        reserved: Collection[str] = (),
    ) -> tuple["Design", Frame]:
        """Coefficients are kept apart from the `reserved` names.

        Weights that are `frequencies` count when centres and knots are learnt.
        """
        names = [*formula.outcome_columns, *formula.predictor_columns]
        as_labels = formula.written.label_columns
        columns = [get_column(table, name, as_labels=name in as_labels) for name in names]
        used, gaps = _usable_rows(columns, weights, len(table))
        weights = None if weights is None else weights[used]
        index, values = _select(columns, table.index, used)
        scope = Scope(values, index, {}, weights if frequencies else None, learning=True)
        rows, coefficients = _rows(formula, scope, True, weights)
        if not coefficients:
            raise FormulaError(f"{formula} has no coefficient. Add a predictor, or remove the 0.")
        design = cls(
            formula,
            _distinct(coefficients, formula.mean.intercept, reserved),
            {column.name: column.kind for column in columns},
            scope.learnt,
        )
        return design, Frame(formula, table, used, gaps, scope, rows)

    def apply(self, data: object, outcome: bool = False) -> Frame:
        """The same design on new rows, which need the outcome only if it is asked for."""
        names = list(self.kinds) if outcome else self.formula.predictor_columns
        table = as_table(data, names, [name for name in names if self.kinds[name] == "label"])
        columns = [self._column_as_fitted(table, name) for name in names]
        used, gaps = _usable_rows(columns, None, len(table))
        index, values = _select(columns, table.index, used)
        scope = Scope(values, index, self.learnt)
        rows, _ = _rows(self.formula, scope, outcome, None)
        return Frame(self.formula, table, used, gaps, scope, rows)

    def outcome_where_known(self, table: pd.DataFrame) -> Floats:
        """The outcome for each row of `table`, and NaN for those that are incomplete."""
        gaps = [np.isnan(self._column_as_fitted(table, name).values) for name in self.kinds]
        if np.any(gaps, axis=0).all():
            return np.full(len(table), np.nan)
        frame = self.apply(table, outcome=True)
        return frame.aligned(frame.rows.observed)

    def _column_as_fitted(self, table: pd.DataFrame, name: str) -> Column:
        kind = self.kinds[name]
        column = get_column(table, name, as_labels=kind == "label")
        present = column.values[~np.isnan(column.values)]
        is_zero_or_one = column.kind in {"number", "boolean"} and np.isin(present, (0, 1)).all()
        if column.kind == kind:
            return column
        if not len(present) or (is_zero_or_one and kind in {"number", "boolean"}):
            return Column(name, kind, column.values, ())  # type: ignore[arg-type]
        raise DataError(
            f"Column {quoted(name)} held {_KINDS_IN_WORDS[kind]} when the model was fitted, but "
            f"holds {_KINDS_IN_WORDS[column.kind]} in the new rows. Convert it to match."
        )


def _usable_rows(
    columns: Iterable[Column], weights: Floats | None, rows: int
) -> tuple[Bools, Gaps]:
    if not rows:
        raise DataError("The table has no rows. Check the file, or the filter that made it.")
    complete = np.ones(rows, dtype=bool)
    by_column = {}
    named = [(column.name, column.values) for column in columns]
    for name, values in named if weights is None else [*named, ("weights", weights)]:
        missing = np.isnan(values)
        if count := int(np.count_nonzero(missing)):
            by_column[name] = count
            complete &= ~missing
    if not complete.any():
        where = ", ".join(f"{quoted(name)} is missing in {n:,}" for name, n in by_column.items())
        raise DataError(
            f"No usable rows are left of {counted(rows, 'row')}: {where}. "
            "Fill the gaps, or leave the emptiest column out of the model."
        )
    used = complete if weights is None else complete & (weights > 0)
    if not used.any():
        raise DataError("No usable rows are left: every complete row has a weight of 0.")
    return used, Gaps(rows - int(np.count_nonzero(complete)), by_column)


def _select(
    columns: Iterable[Column], index: pd.Index, used: Bools
) -> tuple[pd.Index, dict[str, Value]]:
    which = slice(None) if used.all() else used
    index = index[which]
    selected: dict[str, Value] = {}
    for column in columns:
        values = column.values[which]
        if column.kind == "label":
            selected[column.name] = Labels(values.astype(np.intp), column.levels)
        elif column.kind == "boolean":
            selected[column.name] = Truths(values)
        elif (infinite := np.isinf(values)).any():
            raise DataError(
                f"Column {quoted(column.name)} is infinite in row "
                f"{quoted(index[infinite.argmax()])}. Correct the value, or mark it as missing."
            )
        else:
            selected[column.name] = values
    return index, selected


def _rows(
    formula: Formula, scope: Scope, with_outcome: bool, weights: Floats | None
) -> tuple[Rows, list[str]]:
    y = _outcome(formula, scope) if with_outcome else None
    x, names = build_matrix(formula.mean, scope)
    offsets = [evaluate_numbers(node, scope) for node in formula.offsets]
    return Rows(x, np.sum(offsets, axis=0) if offsets else None, y, weights), names


def _outcome(formula: Formula, scope: Scope) -> Floats:
    value = evaluate(formula.outcome, scope)
    if isinstance(value, Labels):
        raise DataError(
            f"The outcome {formula.outcome} holds labels ({listing(value.levels, most=4)}), "
            "and this model needs numbers. Convert the column, or choose another outcome."
        )
    return evaluate_numbers(formula.outcome, scope)


def _distinct(names: list[str], intercept: bool, reserved: Collection[str]) -> tuple[str, ...]:
    """A column named like one of the model's own parameters keeps its backticks."""
    taken = {INTERCEPT, *reserved}
    names = names[:intercept] + [f"`{n}`" if n in taken else n for n in names[intercept:]]
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise FormulaError(
            f"Two coefficients would both be named {quoted(name)}. Rename one of their columns."
        )
    return tuple(names)
