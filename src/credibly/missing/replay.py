"""A design replayed on some of its fitted rows, with other values in their predictors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import RowError
from credibly.formula import Design, Frame
from credibly.formula.frame import NEW_GROUPS
from credibly.formula.values import Labels, Scope, Truths, Value, rows_of
from credibly.rows import Rows


def like(column: Value, numbers: Floats) -> Value:
    """Return numbers or codes as a column of the same kind, for a formula to read."""
    if isinstance(column, Labels):
        return replace(column, codes=numbers.astype(np.intp))
    return Truths(numbers) if isinstance(column, Truths) else numbers


@dataclass(frozen=True, eq=False)
class Replay:
    """Some fitted rows, which may repeat: their columns, and their arrays in the design."""

    design: Design
    scope: Scope
    fitted: Rows

    @classmethod
    def of(cls, design: Design, frame: Frame, rows: Ints) -> "Replay":
        columns = {name: rows_of(value, rows) for name, value in frame.scope.columns.items()}
        return cls(
            design, Scope(columns, pd.RangeIndex(len(rows)), design.learnt), frame.rows[rows]
        )

    def at(self, values: Mapping[str, Floats]) -> Rows:
        """Return the rows with other values in some columns. Each stays in its groups."""
        columns, fitted = self.scope.columns, self.fitted
        changed = {name: like(columns[name], numbers) for name, numbers in values.items()}
        scope = Scope({**columns, **changed}, self.scope.index, self.scope.learnt)
        new = self.design.blocks.rows(scope, fitted.response, None, NEW_GROUPS)
        blocks = {
            key: each
            if fitted.columns[key].codes is None
            else replace(fitted.columns[key], values=each.values)
            for key, each in new.columns.items()
        }
        return replace(fitted, columns=blocks, offsets=new.offsets)

    def where_defined(
        self, values: Mapping[str, Floats], safe: Mapping[str, Floats]
    ) -> tuple[Rows, Bools]:
        """Return the rows at `values`, but at `safe` ones where the formula is not defined there.

        The mask marks those rows.
        """
        is_undefined = np.zeros(len(self.fitted), bool)
        while True:
            try:
                return self.at(values), is_undefined
            except RowError as error:
                if is_undefined[rows := list(error.reasons)].all():
                    raise
                is_undefined[rows] = True
                values = {n: np.where(is_undefined, safe[n], own) for n, own in values.items()}
