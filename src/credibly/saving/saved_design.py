"""What a saved fit keeps of a survey: its design's columns in every row, and the sandwich.

The rows that were left out still count in the design, so their places in it are saved too.
"""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from credibly.fitting import FitRecord
from credibly.fitting.survey import Survey
from credibly.model.posterior import Sandwich
from credibly.storage import Variable
from credibly.tables import get_column


def pack_design(fit: FitRecord) -> tuple[dict[str, Variable], Any]:
    """Return the arrays of a fit's design and sandwich, and a description of its `survey=`."""
    survey, arrays, about = fit.request.survey, {}, {}
    for part, values in vars(fit.posterior.sandwich).items() if fit.posterior.sandwich else ():
        dims = tuple(f"sandwich {part} {axis}" for axis in range(np.ndim(values) or 1))
        arrays[f"sandwich {part}"] = Variable(dims, np.atleast_1d(values))
    if not survey:
        return arrays, survey
    for name in survey.columns:
        is_label = name in [*survey.named("strata"), *survey.named("clusters")]
        is_label = fit.design.kinds[name] == "label" if name in fit.design.kinds else is_label
        column = get_column(fit.frame.table, name, as_labels=is_label)
        arrays[f"design column {name}"] = Variable(("table row",), column.values)
        about[name] = {"kind": column.kind, "levels": column.levels, "ordered": column.ordered}
    return arrays, {"arguments": survey.given, "columns": about}


def unpack_survey(arrays: dict[str, Any], saved: Any, table: pd.DataFrame) -> Any:
    """Return a fit's `survey=`, after putting the design's columns into its table."""
    if not saved:
        return saved
    for name, about in saved["columns"].items():
        values = arrays[f"design column {name}"]
        if about["kind"] == "label":
            codes = np.nan_to_num(values, nan=-1).astype(np.intp)
            values = pd.Categorical.from_codes(codes, about["levels"], about["ordered"])
        elif about["kind"] == "date":
            values = pd.to_datetime(values, unit="D")
        table[name] = pd.array(values, "boolean") if about["kind"] == "boolean" else values
    return Survey(**saved["arguments"])


def unpack_sandwich(arrays: dict[str, Any]) -> Sandwich | None:
    """Return how a fit's draws were adjusted, if they were."""
    if "sandwich df" not in arrays:
        return None
    parts = {each.name: arrays[f"sandwich {each.name}"] for each in fields(Sandwich)}
    return Sandwich(**{**parts, "df": float(parts["df"][0])})
