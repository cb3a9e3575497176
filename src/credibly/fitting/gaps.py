"""From a table with gaps, or a list of completed tables, to the first table that is fitted."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError
from credibly.fitting.request import Request
from credibly.formula import Design, Formula, Frame
from credibly.missing.cells import (
    Cells,
    differing_cells,
    empty_cells,
    filled,
    imputable,
    in_one_order,
)
from credibly.missing.imputations import Imputations
from credibly.tables import as_table, get_column


def several_tables(data: Any) -> list[Any]:
    """Return the tables of a list of them, or none if `data` is anything else."""
    is_list = isinstance(data, list | tuple) and all(
        isinstance(each, str | os.PathLike | Mapping) or hasattr(each, "shape") for each in data
    )
    return list(data) if is_list else []


def auxiliary_columns(formula: Formula, request: Request) -> list[str]:
    """Return the columns that `impute` names, less those that the model has."""
    named = () if isinstance(request.impute, bool) else request.impute
    return [name for name in named if name not in (*formula.columns, *formula.left_columns)]


class FirstTable(NamedTuple):
    """A `table` in which the `cells` to impute have some value, and any that were `given`."""

    table: pd.DataFrame
    cells: dict[str, Cells]
    given: list[pd.DataFrame]

    @classmethod
    def of(
        cls,
        formula: Formula,
        table: pd.DataFrame,
        data: Any,
        weights: Floats | None,
        request: Request,
    ) -> "FirstTable":
        """Find the cells, in a `table` that was read from `data` or from the first of its list."""
        parsed = formula.parsed
        if others := several_tables(data)[1:]:
            if request.impute:
                raise DataError(
                    "A list of tables is taken to be imputed already. Leave out impute=, or give "
                    "the one table that has the gaps."
                )
            read = (as_table(each, parsed.columns, parsed.label_columns) for each in others)
            given = in_one_order([table, *read])
            return cls(table, differing_cells(formula, given), given)
        for name in auxiliary_columns(formula, request):
            get_column(table, name)
        cells = empty_cells(formula, table, weights) if request.impute else {}
        return cls(filled(table, cells, 0) if cells else table, cells, [])

    def imputations(self, design: Design, frame: Frame) -> Imputations | None:
        """Return what imputing starts from, or None if no fitted row has anything to impute."""
        if not any(frame.used[each.rows].any() for each in self.cells.values()):
            return None
        result = Imputations(design, frame, self.cells, max(len(self.given), 1), given=self.given)
        if not self.given:
            result.require_support()
        return result


def with_true_gaps(frame: Frame, request: Request) -> Frame:
    """Return the frame, counting only the missing values for which its rows were dropped."""
    drawn = imputable(frame.formula) if request.impute else []
    counts = {name: count for name, count in frame.gaps.by_column.items() if name not in drawn}
    return replace(frame, gaps=frame.gaps._replace(by_column=counts))
