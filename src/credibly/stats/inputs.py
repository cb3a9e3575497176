"""Users' arrays as finite floats of a known shape."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from credibly.arrays import Floats
from credibly.errors import DataError, quoted

DRAWS_BY_OBSERVATION = ("draw", "observation"), ("chain", "draw", "observation")


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Return values as doubles, with NaN for what is missing. The result may share their memory."""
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
    """Return values as finite floats. Each layout names the axes of one shape that is allowed."""
    array = as_floats(values, name)
    axes = axes_of(array.shape, name, layouts)
    if (position := first_not_finite(array)) is not None:
        places = [f"{axis} {at}" for axis, at in zip(axes, position, strict=True)]
        if isinstance(values, pd.DataFrame):
            places[-1] += f" in column {quoted(values.columns[position[-1]])}"
        raise not_finite(name, array[position], places)
    return array


def first_not_finite(array: Floats) -> tuple[np.intp, ...] | None:
    if np.isfinite(array.min()) and np.isfinite(array.max()):
        return None
    return np.unravel_index(np.argmin(np.isfinite(array)), array.shape)


def axes_of(
    shape: tuple[int, ...], name: str, layouts: Sequence[tuple[str, ...]]
) -> tuple[str, ...]:
    """Return the names of an array's axes, or raise if its shape fits none of the `layouts`."""
    axes = next((layout for layout in layouts if len(layout) == len(shape)), None)
    if axes is None:
        shapes = (" x ".join(f"{axis}s" for axis in layout) or "one number" for layout in layouts)
        raise DataError(f"{name} has shape {shape}. Reshape it to {', or '.join(shapes)}.")
    if 0 in shape:
        raise DataError(f"{name} has no {axes[shape.index(0)]}s. Give it at least one.")
    return axes


def not_finite(name: str, value: float, places: list[str]) -> DataError:
    where = f" at {', '.join(places)} (counting from 0)" if places else ""
    return DataError(
        f"{name} is {'NaN' if np.isnan(value) else value}{where}. Every value must be finite: "
        "look for missing data or an overflow where it was computed."
    )
