"""A table's columns as things to vary or to hold still: a plot's axes, a prediction's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.display import significant
from credibly.errors import DataError, ModelError, did_you_mean, listing, quoted
from credibly.formula.values import Labels, Truths, Value
from credibly.tables import as_table, get_column, number_label

_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Covariate:
    """A column of the table, as numbers to compute with.

    `values` are numbers, days, or codes into `levels`. A factor takes only those it has.
    """

    name: str
    kind: str
    values: Floats
    levels: tuple[str, ...] = ()
    is_factor: bool = False
    weights: Floats | None = None

    @classmethod
    def of(
        cls, table: pd.DataFrame, name: str, as_labels: bool = False, **details: Any
    ) -> "Covariate":
        column = get_column(table, name, as_labels=as_labels)
        levels = ("False", "True") if column.kind == "boolean" else column.levels
        details["is_factor"] = bool(levels) or details.get("is_factor", False)
        return cls(name, column.kind, column.values, levels, **details)

    @classmethod
    def of_value(cls, name: str, kind: str, value: Value, **details: Any) -> "Covariate":
        """Return the covariate for a column as a formula reads it."""
        levels = ("False", "True") if isinstance(value, Truths) else getattr(value, "levels", ())
        details["is_factor"] = bool(levels) or details.get("is_factor", False)
        return cls(name, kind, numbers_of(value), levels, **details)

    def as_value(self, values: Floats) -> Value:
        """Return encoded values as a column for a formula to read."""
        if self.kind == "label":
            return Labels(values.astype(np.intp), self.levels)
        return Truths(values) if self.kind == "boolean" else values

    def native(self, value: float) -> Any:
        """Return an encoded value as a cell of the user's table."""
        return pd.Series(self.decode(np.array([value]))).tolist()[0]

    @cached_property
    def distinct(self) -> Floats:
        return np.unique(self.values[~np.isnan(self.values)])

    @property
    def codes(self) -> Ints:
        """Each row's position among the `distinct` values."""
        return np.searchsorted(self.distinct, self.values)

    @cached_property
    def spread(self) -> float:
        """The sd, or 1 if there is none."""
        return float(np.nanstd(self.values)) or 1.0

    def has_few_values(self, most: int) -> bool:
        if self.is_factor:
            return True
        # The first rows usually settle it, with no need to sort them all.
        return len(np.unique(self.values[:1000])) <= most + 1 and len(self.distinct) <= most

    def describe(self, value: float) -> str:
        if self.levels:
            return self.levels[int(value)]
        if self.kind == "date":
            return str(self.decode(np.array([value]))[0].astype("datetime64[D]"))
        exact = number_label(float(value))
        if len(exact) <= 6 or self.is_factor:
            return exact
        # Enough digits to place the value within the column's range.
        extent = float(np.nanmax(self.values) - np.nanmin(self.values)) or abs(value)
        return significant(value, 3 + max(0, int(np.log10(1 + abs(value) / extent))))

    def describe_range(self, rows: Bools) -> str:
        """Return the least and greatest value of some rows as `1 to 5`, or once if they agree."""
        ends = self.values[rows].min(), self.values[rows].max()
        return " to ".join(dict.fromkeys(map(self.describe, ends)))

    def decode(self, values: Floats) -> Any:
        """Return encoded values as a column for a new table."""
        if self.kind == "label":
            return pd.Categorical.from_codes(values.astype(np.intp), self.levels)
        if self.kind == "date":
            return np.round(values * _SECONDS_PER_DAY * 1e6).astype("datetime64[us]")
        return values.astype(bool) if self.kind == "boolean" else values

    def encode(self, value: Any, argument: str = "at") -> float:
        """Return a value that the user gave in an `argument`, as one of `values`."""
        if np.ndim(value):
            raise DataError(f"at= takes one value for {quoted(self.name)}. For several, use by=.")
        if self.kind == "date" and isinstance(value, str):
            value = pd.to_datetime(value, format="ISO8601", errors="coerce")
        given = Covariate.of(as_table({self.name: [value]}), self.name, self.kind == "label")
        if self.kind == "label":
            present = [self.levels[int(code)] for code in self.distinct]
            if given.levels and given.levels[0] in present:
                return float(self.levels.index(given.levels[0]))
            raise DataError(f"{self.name} is never {quoted(value)}. It is {listing(present)}.")
        number = float(given.values[0])
        is_right_kind = given.kind != "label" and (given.kind == "date") == (self.kind == "date")
        if not is_right_kind or not np.isfinite(number) or (self.levels and number not in (0, 1)):
            raise DataError(
                f"{argument}= gives {quoted(value)} for {quoted(self.name)}, which holds values "
                f"such as {self.describe(self.distinct[0])}."
            )
        return number


def numbers_of(value: Value) -> Floats:
    """Return a column's numbers, or its codes."""
    if isinstance(value, Labels):
        return value.codes.astype(float)
    return value.values if isinstance(value, Truths) else np.asarray(value)


def covariate_named(name: str, predictors: Mapping[str, Covariate]) -> Covariate:
    if isinstance(name, str) and name in predictors:
        return predictors[name]
    raise ModelError(
        f"The model has no predictor {quoted(name)}.{did_you_mean(str(name), predictors)} "
        f"It has {listing(predictors, most=20) or 'none'}."
    )
