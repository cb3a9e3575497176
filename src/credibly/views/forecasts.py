"""Series, and what a model predicts for them past their last times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, ModelError, listing, quoted
from credibly.predict import RowDraws
from credibly.predict.transforms import Transform, WrittenOutcome
from credibly.regression import Fit
from credibly.summaries import describe
from credibly.views.series import FittedSeries, labels_in

MOST_SERIES = 12


@dataclass(frozen=True, eq=False)
class Forecast:
    """One series: the outcome `y` at the fitted `times`, in order.

    At the `future` times, `ranges` is times x widths x (median, lower, upper) of a new
    observation, and `actual` is the outcome where the new rows have it, and else NaN.
    """

    label: str
    times: Floats
    y: Floats
    censored: Bools
    future: Floats
    ranges: Floats
    actual: Floats


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Some of a `total` of series, which the column `by` tells apart. Dates are in days.

    `given` are the predictors whose future values are taken as known.
    """

    outcome: str
    time: str
    has_dates: bool
    by: str | None
    series: list[Forecast]
    total: int
    given: list[str]


def forecasts(
    fit: Fit,
    time: str | None,
    by: str | None,
    series: Any,
    data: Any,
    steps: int | None,
    widths: Sequence[float],
    original: bool,
    seed: int | None,
) -> Forecasts:
    """Return each series with its forecast: for the later rows of `data`, or some `steps` on."""
    _require_a_series(fit)
    if data is not None and steps is not None:
        raise ModelError("data= gives the future times already. Leave out steps=.")
    past = FittedSeries.of(fit, time, by)
    wanted = past.known if series is None else _as_labels(series)
    if data is None:
        table = past.continued(wanted[:MOST_SERIES], steps)
    else:
        table = fit.design.read(data, [*fit.design.kinds])
    labels, places = past.locate(table)
    ends = pd.Series(past.places).groupby(past.labels).max()
    is_later = places > ends.reindex(labels).fillna(-np.inf).to_numpy()
    if data is not None and series is None:
        later = dict.fromkeys(labels[is_later])
        wanted = [label for label in dict.fromkeys([*wanted, *later]) if label in later]
    shown = wanted[:MOST_SERIES]
    for label in (label for label in shown or [""] if label not in labels[is_later]):
        raise DataError(
            f"data= has no row to forecast{f' for {quoted(label)}' * bool(label)}: none is later "
            f"in {past.name} than the fitted rows. For rows among those, use plot.observed."
        )
    kept = is_later & np.isin(labels, shown)
    table, labels, places = table[kept], labels[kept], places[kept]
    ranges = _ranges(fit, table, fit.predict(table, seed=seed, original=original), widths)
    back = WrittenOutcome.of(fit.frame).to_the_column(fit.frame) if original else Transform()
    has_outcome = set(fit.design.formula.left_columns) <= set(table.columns)
    actual = fit.design.outcome_where_known(table) if has_outcome else np.full(len(table), np.nan)

    outcome, drawn = fit.frame.outcome, []
    for label in shown:
        old, new = _in_order(past.places, past.labels == label), _in_order(places, labels == label)
        seen = past.places[old], back(outcome.values[old]), outcome.censored[old]
        drawn.append(Forecast(label, *seen, places[new], ranges[new], back(actual[new])))
    given = [name for name in past.varying if name in fit.design.formula.predictor_columns]
    name = outcome.column if original else outcome.label
    return Forecasts(name, past.name, past.has_dates, past.by, drawn, len(wanted), given)


def _require_a_series(fit: Fit) -> None:
    if not isinstance(fit, Fit):
        raise ModelError(
            f"A forecast needs the result of credibly.fit, not a {type(fit).__name__}."
        )
    if fit.model.family.has_categories:
        raise ModelError(
            "A forecast is drawn on an axis, and this outcome is in categories. For their "
            "probabilities at later times, use plot.means with by={time: values}."
        )


def _as_labels(series: Any) -> list[str]:
    given = pd.DataFrame({"series": list(series) if np.ndim(series) else [series]})
    return list(dict.fromkeys(labels_in(given, "series")))


def _ranges(fit: Fit, table: pd.DataFrame, predicted: RowDraws, widths: Sequence[float]) -> Floats:
    if not predicted.usable.all():
        row = table.iloc[predicted.usable.argmin()]
        lacking = [name for name in fit.design.columns_needed(False) if pd.isna(row[name])]
        raise DataError(
            f"Row {quoted(row.name)} of data= lacks {listing(lacking)}, so it has no forecast. "
            "Fill in the value, or leave the row out."
        )
    return predicted.per_row(
        lambda _, draws: describe(draws, widths, "quantile")[:, :, 2:], (len(widths), 3)
    )


def _in_order(places: Floats, rows: Bools) -> Ints:
    return np.flatnonzero(rows)[np.argsort(places[rows], kind="stable")]
