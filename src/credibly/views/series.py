"""A fit's rows as series in time, and the rows that would continue them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, ModelError, did_you_mean, listing, quoted, whole_number
from credibly.formula.expressions import evaluate_numbers
from credibly.formula.nodes import Name
from credibly.predict.covariates import Covariate
from credibly.regression import Fit
from credibly.views.future_times import Clock

# By default a forecast is this share of the longest series, within these numbers of steps.
_SHARE_AHEAD, _FEWEST_STEPS, _MOST_STEPS = 0.2, 3, 2_000


@dataclass(frozen=True, eq=False)
class FittedSeries:
    """The fitted rows, placed by the column `time` and told apart by the column `by`.

    `time` is None for an ar() term that counts rows, or whose time is an expression.
    """

    fit: Fit
    time: str | None
    by: str | None

    @classmethod
    def of(cls, fit: Fit, time: str | None, by: str | None) -> "FittedSeries":
        """Take the columns that are not named from ar(), or else from the predictors."""
        if (spec := fit.design.formula.serial) is None:
            time = time or _default_time(fit)
            return cls(fit, time, by or _default_series(fit, time))
        own = spec.time.name if isinstance(spec.time, Name) else None
        return cls(fit, time or own, by or (spec.series.name if spec.series else None))

    @property
    def name(self) -> str:
        """The name of the time axis."""
        spec = self.fit.design.formula.serial
        return self.time or (str(spec.time) if spec and spec.time else "Row of the series")

    @property
    def has_dates(self) -> bool:
        return self.time is not None and self._clock.has_dates

    @cached_property
    def labels(self) -> Any:
        """Each row's series."""
        return labels_in(self.fit.frame.used_table, self.by)

    @cached_property
    def known(self) -> list[str]:
        """The series, in the order of their column's levels."""
        if self.by is None:
            return [""]
        column = Covariate.of(self.fit.frame.used_table, self.by, as_labels=True)
        return [column.describe(value) for value in column.distinct]

    @cached_property
    def places(self) -> Floats:
        """Each row's place on the time axis."""
        return self._places(None)

    def locate(self, table: pd.DataFrame) -> tuple[Any, Floats]:
        """Return each new row's series, and its place on the time axis."""
        return labels_in(table, self.by), self._places(table)

    @cached_property
    def varying(self) -> list[str]:
        """The columns besides the time that a prediction needs, and that change within a series."""
        needed = [name for name in self.fit.design.columns_needed(False) if name != self.time]
        counts = self.fit.frame.used_table[needed].groupby(self.labels).nunique().max()
        return [name for name in needed if counts[name] > 1]

    def continued(self, series: list[str], steps: int | None) -> pd.DataFrame:
        """Return rows for the next `steps` of some series, whose other columns stay as they are."""
        if self.varying:
            raise ModelError(
                f"A forecast needs the future values of {listing(self.varying)}. Pass data=, a "
                f"table with a row for each future time{' of each series' * bool(self.by)}."
            )
        for label in (label for label in series or [""] if label not in self.known):
            raise DataError(
                f"There is no series {quoted(label)}.{did_you_mean(label, self.known)} "
                + (f"{self.by} is {listing(self.known)}." if self.by else "Name its column in by=.")
            )
        if steps is None:
            longest = pd.Series(self.places).groupby(self.labels).nunique().max()
            steps = int(np.clip(round(_SHARE_AHEAD * longest), _FEWEST_STEPS, _MOST_STEPS))
        elif whole_number("steps", steps, 1) > _MOST_STEPS:
            raise ModelError(f"A picture holds {_MOST_STEPS:,} steps. For more, use predict.")
        table, parts = self.fit.frame.used_table, []
        kept = dict.fromkeys([*self.fit.design.columns_needed(False), *filter(None, [self.by])])
        for rows in (self.labels == label for label in series):
            part = table[list(kept)].iloc[np.full(steps, rows.argmax())]
            if self.time is not None:
                times = self._clock.after(self._clock.time.values[rows], steps)
                part = part.assign(**{self.time: np.asarray(times)})
            parts.append(part)
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def _clock(self) -> Clock:
        time, codes = self._times(self.fit.frame.used_table), pd.factorize(self.labels)[0]
        if pd.Series(time.values).groupby(codes).nunique().max() < 2:
            raise DataError(f"No series has more than one value of {self.time}. Check by=.")
        return Clock.of(time, codes)

    def _times(self, table: pd.DataFrame) -> Covariate:
        column = _complete(table, str(self.time), as_labels=False)
        if column.levels:
            raise DataError(
                f"The time must be numbers or dates, and {quoted(self.time)} holds labels such as "
                f"{quoted(column.levels[0])}. Convert it, or name another column in time=."
            )
        return column

    def _places(self, table: pd.DataFrame | None) -> Floats:
        design, frame = self.fit.design, self.fit.frame
        if self.time is not None:
            column = self._times(frame.used_table if table is None else table)
            if column.kind != self._clock.time.kind:
                raise DataError(f"data= must give {self.time} as a {self._clock.time.kind}.")
            return self._clock.places(column.values)
        frame = frame if table is None else design.apply(table)
        spec, times = design.formula.serial, frame.rows.times
        if spec and spec.time:
            places = evaluate_numbers(spec.time, frame.scope)
        else:
            assert times is not None
            places = times.steps + 1
        # An incomplete row is kept, to be refused by name.
        return places if table is None else np.nan_to_num(frame.aligned(places), nan=np.inf)


def labels_in(table: pd.DataFrame, by: str | None) -> Any:
    """Return each row's value of a column as text, or with no column an empty text."""
    if by is None:
        return np.full(len(table), "", object)
    column = _complete(table, by, as_labels=True)
    return np.array(column.levels, object)[column.values.astype(np.intp)]


def _complete(table: pd.DataFrame, name: str, as_labels: bool) -> Covariate:
    column = Covariate.of(table, name, as_labels)
    if (missing := ~np.isfinite(column.values)).any():
        raise DataError(
            f"Row {quoted(table.index[missing.argmax()])} has no {name}, so it has no place in a "
            "series. Fill it in, or leave the row out."
        )
    return column


def _default_time(fit: Fit) -> str:
    """Return the model's only column of dates, or else its only predictor of many numbers."""
    kinds = {name: fit.design.kinds[name] for name in fit.design.formula.predictor_columns}
    dates = [name for name, kind in kinds.items() if kind == "date"]
    numbers = [name for name, kind in kinds.items() if kind == "number"]
    found = dates or [
        n for n in numbers if not Covariate.of(fit.frame.used_table, n).has_few_values(2)
    ]
    if len(found) != 1:
        raise ModelError(
            "The model has no ar() term to say which column is the time. Name it, as in "
            f"time={(found or ['year'])[0]!r}."
        )
    return found[0]


def _default_series(fit: Fit, time: str) -> str | None:
    """Return the model's column of fewest values within which no time repeats, if times do."""
    table = fit.frame.used_table
    if not pd.Series(Covariate.of(table, time).values).duplicated().any():
        return None
    counts = table[fit.design.columns_needed(False)].nunique().sort_values(kind="stable")
    apart = (name for name in counts.index if not table.duplicated([name, time]).any())
    return next((name for name in apart if 2 * counts[name] <= len(table)), None)
