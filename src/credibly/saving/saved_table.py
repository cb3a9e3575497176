"""The part of a fit's table that is saved: the model's columns, in the rows that were used.

Rows that lack only the outcome keep their predictors, since means and effects average over them.
"""

from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Ints
from credibly.fitting.unobserved import lacking_only_the_outcome, table_weights
from credibly.formula import Design, Frame
from credibly.formula.nodes import Literal
from credibly.storage import Variable, decode, encode
from credibly.tables import get_column, number_label

_MICROSECONDS_IN_A_DAY = 86_400e6
_UNOBSERVED = "unobserved "
Variables = dict[str, Variable]


def pack_table(design: Design, frame: Frame, weights: Any) -> tuple[Variables, Variables, Any]:
    """Return the saved columns, the arrays that place their rows, and a description of both."""
    used, table = frame.used, frame.table
    names = {*design.kinds, *([weights] if isinstance(weights, str) else [])}
    unobserved = lacking_only_the_outcome(design, frame, table_weights(weights, frame))
    predictors = names - (set(design.kinds) - set(design.columns_needed(outcome=False)))
    columns, about_columns = {}, {}
    rows = {"position": Variable(("row",), np.flatnonzero(used))}

    def keep_unobserved(name: str, values: Any) -> None:
        if unobserved.any():
            rows[_UNOBSERVED + name] = Variable(("unobserved",), values)

    keep_unobserved("position", np.flatnonzero(unobserved))
    for name in (name for name in table.columns if name in names):
        kept = used | unobserved if name in predictors else used
        array, about_columns[name] = encode(_column(design, table, name, kept))
        columns[name] = Variable(("row",), array[used[kept]])
        if name in predictors:
            keep_unobserved(f"column {name}", array[~used[kept]])
    if isinstance(weights, np.ndarray):
        rows["weights"] = Variable(("row",), weights[used])
        keep_unobserved("weights", weights[unobserved])
    about: dict[str, Any] = {"length": len(table), "columns": about_columns, "index": []}
    correlation = design.formula.correlation
    if correlation and correlation.time is None and correlation.series and not used.all():
        about["series"] = name = correlation.series.name
        rows["series_of_dropped"] = Variable(("dropped",), _series_of_dropped(table, name, used))

    index = table.index
    if isinstance(index, pd.RangeIndex):
        about["range"] = [index.start, index.stop, index.step]
    for level, name in enumerate(index.names):
        labels = frame.index.get_level_values(level)
        if isinstance(labels, pd.CategoricalIndex):
            labels = labels.remove_unused_categories()
        array, described = encode(labels)
        rows[f"index_{level}"] = Variable(("row",), array)
        name = name if isinstance(name, int | None) else str(name)
        about["index"].append({"name": name, **described})
    return columns, rows, about


def unpack_table(
    columns: dict[str, Any], rows: dict[str, Any], about: Any
) -> tuple[pd.DataFrame, Any]:
    """Return the table, with an empty row for each that was dropped, and any array of weights.

    The empty rows keep the gaps that ar() sees in row order, in this fit or in an update.
    """
    source = np.full(about["length"], -1)
    source[rows["position"]] = np.arange(len(rows["position"]))
    table, unobserved = {}, rows.get(_UNOBSERVED + "position")
    for name, described in about["columns"].items():
        array, taken = columns[name], source.copy()
        if name == about.get("series"):
            taken[source < 0] = rows["series_of_dropped"]
        if (more := rows.get(f"{_UNOBSERVED}column {name}")) is not None:
            taken[unobserved] = len(array) + np.arange(len(more))
            array = np.concatenate([array, more])
        values = decode(array, described)
        has_no_nan = values.dtype.kind in "biu" and (taken < 0).any()
        array = pd.array(values.to_numpy()) if has_no_nan else values.array
        table[name] = array.take(taken, allow_fill=True)

    levels = [decode(rows[f"index_{at}"], level) for at, level in enumerate(about["index"])]
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    # An empty row's label was not saved, and is never shown. A neighbour's keeps the dtype.
    index = index[np.maximum.accumulate(source).clip(0)]
    if "range" in about:
        index = pd.RangeIndex(*about["range"])
    index = index.set_names([level["name"] for level in about["index"]])
    weights = np.append(rows["weights"], np.nan)[source] if "weights" in rows else None
    if weights is not None and unobserved is not None:
        weights[unobserved] = rows[_UNOBSERVED + "weights"]
    return pd.DataFrame(table, index), weights


def _column(design: Design, table: pd.DataFrame, name: str, used: Bools) -> pd.Index:
    """Return a column to save. Numbers that served as labels stay numbers, for later updates."""
    series = table[name]
    if name in design.formula.upper_columns and series.dtype.kind == "f":
        # Rows that are no intervals may have an infinite end, which the model never reads.
        series = series.replace([np.inf, -np.inf], np.nan)
        table = series.to_frame()
    if series.dtype.kind in "biuM" or str(series.dtype).lower() in {"float32", "float[pyarrow]"}:
        return pd.Index(series.array[used])
    is_label = design.kinds.get(name) == "label" and series.dtype.kind != "f"
    column = get_column(table, name, as_labels=is_label)
    values = column.values[used]
    if column.kind == "date":
        return pd.Index(np.round(values * _MICROSECONDS_IN_A_DAY).astype(np.int64).view("M8[us]"))
    if column.kind != "label":
        return pd.Index(values.astype(bool) if column.kind == "boolean" else values)
    labels = pd.Categorical.from_codes(
        values.astype(np.intp), pd.Index(column.levels, dtype=object), column.ordered
    )
    kept = {*labels.unique(), *_labels_in_the_model(design, name)}
    return pd.Index(labels.set_categories([level for level in column.levels if level in kept]))


def _labels_in_the_model(design: Design, name: str) -> list[str]:
    """Return the labels that the model names, though no row that was used may hold them."""
    formula = design.formula
    typed = [node.value for node in formula.parsed.nodes if isinstance(node, Literal)]
    labels = [value if isinstance(value, str) else number_label(value) for value in typed]
    return [*labels, *(design.outcome_levels if name in formula.outcome_columns else [])]


def _series_of_dropped(table: pd.DataFrame, name: str, used: Bools) -> Ints:
    """Return the first saved row of each dropped row's series, or -1 if it has none."""
    codes = get_column(table, name, as_labels=True).values
    known, first = np.unique(codes[used], return_index=True)
    return np.append(first, -1)[pd.Index(known).get_indexer(codes[~used])]
