"""What is saved of an imputed fit beside its first table: the other tables' cells."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Ints
from credibly.fitting import FitRecord
from credibly.fitting.gaps import auxiliary_columns
from credibly.formula import Design, Frame
from credibly.missing.cells import Cells, filled, recoded
from credibly.missing.imputations import Imputations
from credibly.storage import Variable
from credibly.tables import get_column


def pack_imputations(fit: FitRecord) -> tuple[dict[str, Variable], dict[str, Any]]:
    """Return the arrays, and the entries of the document. Auxiliary columns are among them."""
    arrays, about, frame = {}, dict[str, Any](), fit.frame
    for at, name in enumerate(auxiliary_columns(frame.formula, fit.request)):
        column = get_column(frame.used_table, name)
        values, levels = _with_used_levels(column.values, column.levels)
        arrays[f"auxiliary {at}"] = Variable(("row",), values)
        about.setdefault("auxiliary", {})[name] = levels
    if (own := fit.imputations) is None:
        return arrays, about
    assert fit.posterior.tables is not None
    arrays["table of each draw"] = Variable(("sample",), fit.posterior.tables)
    about["imputations"] = {
        "effective": float(own.effective),
        "methods": dict(own.methods),
        "are_given": bool(own.given),
        "levels": {},
    }
    for at, name in enumerate(own.masks):
        rows, values, every = own.cells[name]
        values, levels = _with_used_levels(values[:, frame.used[rows]], every)
        arrays[f"imputed rows {at}"] = Variable((f"cell {at}",), rows[frame.used[rows]])
        arrays[f"imputed values {at}"] = Variable(("table", f"cell {at}"), values)
        about["imputations"]["levels"][name] = levels
    return arrays, about


def _with_used_levels(values: Any, levels: Any) -> tuple[Any, list[str]]:
    """Return codes into only the levels that they use, since a file holds no other labels."""
    used = [levels[int(code)] for code in np.unique(values[~np.isnan(values)])] if levels else []
    return recoded(values, levels, used) if used else values, used


def with_auxiliary(table: pd.DataFrame, arrays: dict[str, Any], saved: Any) -> pd.DataFrame:
    """Return a saved table with any auxiliary columns."""
    for at, (name, levels) in enumerate(saved.get("auxiliary", {}).items()):
        values = np.full(len(table), np.nan)
        values[arrays["position"]] = arrays[f"auxiliary {at}"]
        codes = np.nan_to_num(values, nan=-1).astype(np.intp) if levels else None
        table[name] = values if codes is None else pd.Categorical.from_codes(codes, levels)
    return table


def unpack_imputations(
    design: Design, frame: Frame, arrays: dict[str, Any], saved: Any
) -> tuple[Imputations, Ints]:
    """Return the imputations, and each draw's table."""
    cells = {}
    for at, (name, levels) in enumerate(saved["levels"].items()):
        values, own = arrays[f"imputed values {at}"], tuple[str, ...]()
        if levels:
            own = get_column(frame.table, name, as_labels=True).levels
            values = recoded(values, levels, own)
        cells[name] = Cells(arrays[f"imputed rows {at}"], values, own)
    result = Imputations(design, frame, cells, saved["effective"], saved["methods"])
    given = [filled(frame.table, cells, at) for at in range(result.count * saved["are_given"])]
    return replace(result, given=given), arrays["table of each draw"]
