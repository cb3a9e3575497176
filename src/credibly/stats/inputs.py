"""Users' arrays as finite floats of a known shape."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from credibly.arrays import Floats
from credibly.errors import DataError, quoted


def as_floats(values: ArrayLike, name: str) -> Floats:
    """`values` in double precision, with NaN for what is missing. It may share their memory."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError):
        array = None
    if array is None or array.dtype.kind not in "biuf":
        raise DataError(
            f"{name} must be a rectangular array of real numbers. "
            "Leave out any text or dates, and give every row the same length."
        )
    array = array.astype(float, copy=False)
    return np.where(values.mask, np.nan, array) if isinstance(values, np.ma.MaskedArray) else array


def checked(values: ArrayLike, name: str, *layouts: tuple[str, ...]) -> Floats:
    """`values` as finite floats. Each layout names the axes of one shape that is allowed."""
    array = as_floats(values, name)
    axes = next((layout for layout in layouts if len(layout) == array.ndim), None)
    if axes is None:
        shapes = (" x ".join(f"{axis}s" for axis in layout) or "one number" for layout in layouts)
        raise DataError(f"{name} has shape {array.shape}. Reshape it to {', or '.join(shapes)}.")
    if array.size == 0:
        raise DataError(f"{name} has no {axes[array.shape.index(0)]}s. Give it at least one.")
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        position = np.unravel_index(np.argmin(np.isfinite(array)), array.shape)
        places = [f"{axis} {at}" for axis, at in zip(axes, position, strict=True)]
        if isinstance(values, pd.DataFrame):
            places[-1] += f" in column {quoted(values.columns[position[-1]])}"
        raise not_finite(name, array[position], places)
    return array


def checked_log_lik(log_lik: ArrayLike) -> Floats:
    return checked(log_lik, "log_lik", ("draw", "observation"), ("chain", "draw", "observation"))


def not_finite(name: str, value: float, places: list[str]) -> DataError:
    where = f" at {', '.join(places)} (counting from 0)" if places else ""
    return DataError(
        f"{name} is {'NaN' if np.isnan(value) else value}{where}. Every value must be finite: "
        "look for missing data or an overflow where it was computed."
    )
