"""A column, or a level of an index, as one numeric array and a description in JSON."""

import datetime
from typing import Any

import numpy as np
import pandas as pd


def encode(values: pd.Index) -> tuple[Any, dict[str, Any]]:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        labels = [_to_json(label) for label in dtype.categories]
        return values.codes, {"type": "category", "labels": labels, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.PeriodDtype):
        return values.asi8, {"type": "period", "dtype": str(dtype)}
    if dtype.kind in "mM":
        times = (pd.TimedeltaIndex if dtype.kind == "m" else pd.DatetimeIndex)(values)
        kind = "duration" if dtype.kind == "m" else "time"
        return times.asi8, {"type": kind, "unit": times.unit, "zone": _zone(times)}
    if dtype.kind in "biuf" and not values.hasnans:
        array = values.to_numpy(getattr(dtype, "numpy_dtype", None))
        if dtype.kind == "b":
            return array.astype(np.int8), {"type": "boolean"}
        return array, {"type": "number"}
    codes, distinct = pd.factorize(values)
    return codes, {"type": "label", "labels": [_to_json(label) for label in distinct]}


def decode(array: Any, about: dict[str, Any]) -> pd.Index:
    match about["type"]:
        case "number":
            return pd.Index(array)
        case "boolean":
            return pd.Index(array.astype(bool))
        case "period":
            return pd.PeriodIndex.from_ordinals(array, freq=pd.PeriodDtype(about["dtype"]).freq)
        case "duration":
            return pd.Index(array.view(f"m8[{about['unit']}]"))
        case "time":
            times, zone = pd.Index(array.view(f"M8[{about['unit']}]")), about["zone"]
            return times if zone is None else times.tz_localize("UTC").tz_convert(zone)
    labels = [_from_json(label) for label in about["labels"]]
    if about["type"] == "category":
        categories = pd.Index(labels, tupleize_cols=False)
        return pd.Index(pd.Categorical.from_codes(array, categories, about.get("ordered", False)))
    labels.append(np.nan)
    return pd.Index([labels[code] for code in array.tolist()], tupleize_cols=False)


def _zone(times: pd.Index) -> str | None:
    """Return the name of a time zone, or UTC for one that has no standard name."""
    zone = getattr(times, "tz", None)
    return None if zone is None else getattr(zone, "key", None) or getattr(zone, "zone", "UTC")


def _to_json(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    if isinstance(label, tuple):
        return [_to_json(part) for part in label]
    if isinstance(label, datetime.date):
        return {"time" if isinstance(label, datetime.datetime) else "date": label.isoformat()}
    if isinstance(label, int) or (isinstance(label, float) and np.isfinite(label)):
        return label
    return str(label)


def _from_json(label: Any) -> Any:
    match label:
        case list():
            return tuple(map(_from_json, label))
        case {"time": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
    return label
