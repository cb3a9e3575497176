"""What an expression in a formula evaluates to, and what it may read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.errors import FormulaError, RowError, counted, did_you_mean, listing, quoted
from credibly.formula.nodes import Name, Node, names_in
from credibly.tables import number_label
from credibly.tables.matrices import LabelledMatrix


@dataclass(frozen=True, eq=False)
class Labels:
    """A factor, as codes into `levels`. They are `ordered` if the user gave their order."""

    codes: Ints
    levels: tuple[str, ...]
    ordered: bool = False

    def starting_with(self, first: Iterable[str]) -> "Labels":
        """Return the same labels, coded so that these levels come before any others."""
        position = {level: i for i, level in enumerate(dict.fromkeys([*first, *self.levels]))}
        codes = np.array([position[level] for level in self.levels])[self.codes]
        return Labels(codes, tuple(position))


@dataclass(frozen=True, eq=False)
class Truths:
    """A logical value in each row: 0 or 1, or NaN for a comparison of something undefined."""

    values: Floats


@dataclass(frozen=True, eq=False)
class Basis:
    """The columns of a function such as poly() or ns(), as rows x columns."""

    columns: Floats


@dataclass(frozen=True)
class Several:
    """The values of a call of c(...), which are all constants."""

    values: tuple[float | str, ...]


# Numbers are arrays: one value per row, or 0-d for a constant.
Value: TypeAlias = Floats | Labels | Truths | Basis | Several | str


@dataclass(frozen=True, eq=False)
class Scope:
    """The complete rows of a table, and what was learnt from the rows that were fitted."""

    columns: dict[str, Value]
    index: pd.Index
    learnt: dict[str, Any]
    weights: Floats | None = None
    learning: bool = False
    # The user's matrices by name, while terms are learnt.
    matrices: Mapping[str, LabelledMatrix] = field(default_factory=dict)
    # The columns whose numbers count days since 1970, while terms are learnt.
    dates: frozenset[str] = frozenset()

    def is_date(self, node: Node) -> bool:
        """Return whether a node is a column of dates."""
        return isinstance(node, Name) and node.name in self.dates

    def remember(self, key: object, learn: Callable[[], Any]) -> Any:
        """Return a centre, knots or levels, which are learnt in fitting and looked up after."""
        if self.learning and str(key) not in self.learnt:
            self.learnt[str(key)] = learn()
        return self.learnt[str(key)]

    def finite(self, values: Floats, node: Node) -> Floats:
        """Return `values` with one for each row, or raise for a row where one is not finite."""
        if values.ndim == 0:
            values = np.full(len(self.index), values)
        is_finite = np.isfinite(values)
        if is_finite.all():
            return values
        bad = np.flatnonzero(~is_finite.reshape(len(values), -1).all(axis=1))
        cells = [
            f"{name} is {column[bad[0]]:g}"
            for name in dict.fromkeys(names_in(node))
            if isinstance(column := self.columns.get(name), np.ndarray)
        ]
        fault = "undefined" if np.isnan(values[bad[0]]).any() else "infinite"
        raise RowError(
            f"{node} is {fault} in row {quoted(self.index[bad[0]])}"
            + (f", where {' and '.join(cells)}" if cells else "")
            + (f" ({counted(len(bad), 'row')} in all)" if len(bad) > 1 else "")
            + ". Correct or remove such rows, or use a transform that is defined there.",
            dict.fromkeys(self.index[bad], f"{node} is undefined or infinite"),
        )


def as_numbers(value: Value, node: Node) -> Floats:
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Truths):
        return value.values
    if isinstance(value, Labels):
        raise FormulaError(
            f"{node} holds labels, such as {quoted(value.levels[0])}, where numbers are needed. "
            "Use it as a term by itself, or convert the column to numbers."
        )
    raise FormulaError(f"{node} does not give one number per row, which is needed here.")


def as_labels(value: Value, node: Node, scope: Scope) -> Labels:
    if isinstance(value, Labels):
        return value
    numbers = scope.finite(as_numbers(value, node), node)
    if isinstance(value, Truths):
        return Labels(numbers.astype(np.intp), ("False", "True"))
    distinct, codes = np.unique(numbers, return_inverse=True)
    return Labels(codes, tuple(map(number_label, distinct.tolist())))


def known_codes(labels: Labels, node: Node, levels: Sequence[str], scope: Scope) -> Ints:
    """Return each row's position in the fitted `levels`, or raise for a label that is new."""
    position = {level: code for code, level in enumerate(levels)}
    codes = np.array([position.get(level, -1) for level in labels.levels], dtype=np.intp)
    codes = codes[labels.codes]
    if (codes < 0).any():
        row = int(np.argmin(codes))
        unseen = labels.levels[labels.codes[row]]
        reasons = [f"{node} is {quoted(x)}, which the model has not seen" for x in labels.levels]
        raise RowError(
            f"{node} is {quoted(unseen)} in row {quoted(scope.index[row])}, a level that the model "
            f"has not seen.{did_you_mean(unseen, levels)} It knows {listing(levels)}. Correct "
            "or remove such rows, or fit the model to data that has this level.",
            {scope.index[at]: reasons[labels.codes[at]] for at in np.flatnonzero(codes < 0)},
        )
    return codes


def levels_present(labels: Labels) -> list[str]:
    used = np.bincount(labels.codes, minlength=len(labels.levels))
    return [level for level, count in zip(labels.levels, used, strict=True) if count]


def rows_of(column: Value, positions: Ints) -> Value:
    if isinstance(column, Labels):
        return replace(column, codes=column.codes[positions])
    return (
        Truths(column.values[positions])
        if isinstance(column, Truths)
        else np.asarray(column)[positions]
    )
