"""Which cells of a table are imputed: those that are empty, or that differ among several tables."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import CrediblyError, DataError, counted, quoted
from credibly.formula import Formula
from credibly.formula.nodes import names_in
from credibly.predict.covariates import Covariate
from credibly.tables import Column, get_column

# `impute=` once it is checked: whether to impute, or the names of the auxiliary columns.
Impute = bool | tuple[str, ...]


class Cells(NamedTuple):
    """The imputed cells of one column: their rows in the table, and tables x cells of `values`.

    Values are as in a `Column`, so those of a label are codes into its `levels`.
    """

    rows: Ints
    values: Floats
    levels: tuple[str, ...] = ()


def checked(impute: Any) -> Impute:
    """Return the argument `impute` in its standard form."""
    if impute is None or isinstance(impute, bool | np.bool_):
        return bool(impute)
    names = [impute] if isinstance(impute, str) else impute
    if not isinstance(names, list | tuple | pd.Index) or not all(isinstance(n, str) for n in names):
        raise CrediblyError(
            f"impute= takes True, or a list of auxiliary columns, not {quoted(str(impute))}."
        )
    return tuple(dict.fromkeys(names)) or True


def imputable(formula: Formula) -> list[str]:
    """Return the predictors, less those that are part of the outcome or place a row in a term."""
    placing = [*formula.grouping_columns, *formula.left_columns]
    placing += [n for s in formula.curves if s.has_levels for v in s.variables for n in names_in(v)]
    placing += names_in(formula.subject) if formula.subject else []
    if spec := formula.correlation:
        placing += [n for node in (spec.time, spec.series) if node for n in names_in(node)]
    return [name for name in formula.predictor_columns if name not in placing]


def _columns(formula: Formula, table: pd.DataFrame) -> dict[str, Column]:
    names, labels = (
        dict.fromkeys([*formula.left_columns, *formula.columns]),
        formula.parsed.label_columns,
    )
    return {name: get_column(table, name, as_labels=name in labels) for name in names}


def empty_cells(formula: Formula, table: pd.DataFrame, weights: Floats | None) -> dict[str, Cells]:
    """Return the empty cells that can be imputed, with values to start from.

    Those are evenly spread quantiles of each column's own, so that what the design learns from the
    filled column, such as its knots and its sd, is nearly that of the observed values for any seed.
    """
    columns, names = _columns(formula, table), imputable(formula)
    usable = np.ones(len(table), bool) if weights is None else weights > 0
    for name in columns.keys() - {*names, *formula.upper_columns}:
        usable &= ~np.isnan(columns[name].values)
    cells, rng = {}, np.random.default_rng(0)
    for name in names:
        values = columns[name].values
        if not len(rows := np.flatnonzero(usable & np.isnan(values))):
            continue
        if len(np.unique(seen := np.sort(values[usable & np.isfinite(values)]))) < 2:
            fault = (
                "has one value wherever it is not missing"
                if len(seen)
                else "is missing in every row"
            )
            raise DataError(
                f"{quoted(name)} {fault}{' that has the outcome' * (not usable.all())}, so "
                "there is nothing to impute it from. Leave it out of the model."
            )
        places = (rng.permutation(len(rows)) + 0.5) * len(seen) / len(rows)
        cells[name] = Cells(rows, seen[None, places.astype(np.intp)], columns[name].levels)
    return cells


def differing_cells(formula: Formula, tables: Sequence[pd.DataFrame]) -> dict[str, Cells]:
    """Return the cells of the model's columns in which some completed tables differ."""
    columns = [_columns(formula, table) for table in tables]
    cells, may_differ = {}, {*imputable(formula), *formula.left_columns}
    for name, column in columns[0].items():
        values = np.array([_as_in(column, each[name], at) for at, each in enumerate(columns)])
        if (uneven := np.isnan(values).any(axis=0) & ~np.isnan(values).all(axis=0)).any():
            raise DataError(
                f"{quoted(name)} is missing in row {quoted(tables[0].index[uneven.argmax()])} of "
                "some tables but not of others. Give only the completed tables, not the original."
            )
        if not len(
            rows := np.flatnonzero((values != values[0]).any(axis=0) & ~np.isnan(values[0]))
        ):
            continue
        if name not in may_differ:
            raise DataError(
                f"The tables differ in {quoted(name)}, which places a row in its group or series, "
                f"as in row {quoted(tables[0].index[rows[0]])}. Give tables with the same rows in "
                "the same order."
            )
        cells[name] = Cells(rows, values[:, rows], column.levels)
    return cells


def _as_in(first: Column, column: Column, table: int) -> Floats:
    """Return a column's values, coded as the first table's are."""
    if column.kind != first.kind:
        raise DataError(
            f"{quoted(first.name)} holds {first.kind}s in the first table, and {column.kind}s in "
            f"table {table + 1}. Convert them to one type."
        )
    return recoded(column.values, column.levels, first.levels) if first.levels else column.values


def recoded(codes: Floats, levels: Sequence[str], wanted: Sequence[str]) -> Floats:
    """Return codes into some levels as codes into the `wanted` ones."""
    places = np.append(pd.Index(wanted).get_indexer(levels), np.nan)
    result = places[np.nan_to_num(codes, nan=-1).astype(np.intp)]
    if (result < 0).any():
        raise DataError(
            f"The level {quoted(levels[int(codes[result < 0][0])])} is in some of the tables, but "
            "not in the first. Put a table that has every level first."
        )
    return result


def in_one_order(tables: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """Return completed tables with their rows in the first one's order, where labels tell that."""
    index, result = tables[0].index, []
    for number, table in enumerate(tables, 1):
        if len(table) != len(index):
            raise DataError(
                f"A list of tables must hold imputations of one table, but the first has "
                f"{counted(len(index), 'row')} and table {number} has {len(table):,}. To fit them "
                "as one, use pandas.concat."
            )
        is_shuffled = index.is_unique and table.index.is_unique and table.index.isin(index).all()
        result.append(table.loc[index] if is_shuffled else table.set_axis(index))
    return result


def filled(table: pd.DataFrame, cells: Mapping[str, Cells], number: int) -> pd.DataFrame:
    """Return the table with the values of one imputation in its cells."""
    result = table.copy(deep=False)
    for name, (rows, values, levels) in cells.items():
        column = Covariate.of(table, name, as_labels=bool(levels))
        own = column.values.copy()
        own[rows] = values[number]
        if not column.is_factor:
            dates = column.kind == "date"
            result[name] = pd.to_datetime(own * 86_400, unit="s").as_unit("us") if dates else own
            continue
        # Each cell is copied from a row with the same label, which keeps the column's own type.
        known = np.flatnonzero(~np.isnan(column.values))
        sources, donors = np.arange(len(table)), np.zeros(len(column.levels), np.intp)
        donors[column.values[known].astype(np.intp)] = known
        sources[rows] = donors[own[rows].astype(np.intp)]
        result[name] = table[name].array.take(sources)
    return result


def emptied(table: pd.DataFrame, cells: Mapping[str, Cells]) -> pd.DataFrame:
    """Return the table with its imputed cells missing."""
    result = table.copy(deep=False)
    for name, own in cells.items():
        series = table[name].astype("boolean") if table[name].dtype == bool else table[name]
        result[name] = series.mask(mask_of(own, len(table))).array
    return result


def mask_of(cells: Cells, rows: int) -> Bools:
    mask = np.zeros(rows, bool)
    mask[cells.rows] = True
    return mask
