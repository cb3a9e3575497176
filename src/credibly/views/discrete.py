"""Counts and yes-or-no outcomes, which say little one row at a time, gathered into bins."""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.predict.covariates import Covariate
from credibly.scoring.categories import on_an_axis, require_numbers
from credibly.scoring.censored import require_exact
from credibly.scoring.leave_one_out import left_out_means
from credibly.scoring.scorable import Scorable, predictions_of
from credibly.stats.intervals import quantile_bins
from credibly.views.fitted import predictions_to_leave_out, thinned_predictions
from credibly.views.replicates import replicating

_REPLICATES = 400
_MOST_SINGLE_COUNTS = 30
_GROWING_BINS = 14


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The observed and expected counts in bins that run between `starts`. The last is open."""

    label: str
    starts: Floats
    observed: Floats
    expected: Floats
    lower: Floats
    upper: Floats
    from_prior: bool
    categories: list[str] | None = None

    @property
    def names(self) -> list[str]:
        if self.categories is not None:
            return self.categories
        ends = self.starts[1:] - 1
        closed = (
            f"{a:.0f}" if a == b else f"{a:.0f}-{b:.0f}"
            for a, b in zip(self.starts, ends, strict=False)
        )
        return [*closed, f"{self.starts[-1]:.0f}+"]


@dataclass(frozen=True, eq=False)
class Bins:
    """Per bin: its place on the axis, the observed and predicted mean, and 2 standard errors."""

    label: str
    along: Covariate
    places: Floats
    observed: Floats
    predicted: Floats
    margins: Floats


def count_frequencies(model: Scorable, seed: int | None) -> Frequencies:
    outcome = predictions_of(model).outcome
    if not outcome.discrete:
        raise ModelError("A rootogram is for counts. For this outcome use plot.replicates.")
    count = int(np.clip(2e7 // len(outcome.values), 50, _REPLICATES))
    predictions = replicating(model, count, seed)
    y, predictive = predictions.outcome.values, predictions.replicated
    low, high = y.min(), y.max()
    starts = np.arange(low, high + 2) if high - low <= _MOST_SINGLE_COUNTS else None
    if starts is None:
        starts = np.unique(np.round(np.geomspace(low + 1, high + 2, _GROWING_BINS))) - 1
    categories = None if predictions.categories is None else list(map(str, predictions.categories))
    starts = np.union1d(0, starts) if categories is None else np.arange(len(categories)) * 1.0
    observed = np.bincount(np.searchsorted(starts, y, "right") - 1, minlength=len(starts))
    simulated = np.zeros((predictive.draws, len(starts)))
    for _, block in predictive.source():
        cells = (
            np.searchsorted(starts, block, "right") - 1 + len(starts) * np.arange(len(simulated))
        )
        simulated += np.bincount(cells.ravel(), minlength=simulated.size).reshape(simulated.shape)
    lower, upper = np.quantile(simulated, [0.025, 0.975], axis=0)
    return Frequencies(
        outcome.label,
        starts,
        observed * 1.0,
        np.mean(simulated, axis=0),
        lower,
        upper,
        predictions.prior_only,
        categories,
    )


def binned(model: Scorable, x: str | None, bins: int | None, as_shares: bool) -> Bins:
    """Return equal bins of the rows, along their leave-one-out prediction or the column `x`."""
    predictions = thinned_predictions(model)
    require_numbers(predictions, "A mean residual", order_will_do=True)
    outcome, trials = predictions.outcome, predictions.trials
    require_exact(outcome, "A mean residual")
    if as_shares and trials is None:
        raise ModelError(
            "A calibration curve is for the bernoulli and binomial families. For this outcome use "
            "plot.binned_residuals or plot.pit."
        )
    mean = left_out_means(predictions_to_leave_out(model))
    variance = predictions.variance.per_row(lambda _, draws: draws.mean(axis=1))
    centre, spread = predictions.centre.per_row(
        lambda _, draws: np.column_stack([draws.mean(axis=1), draws.var(axis=1)]), (2,)
    ).T
    if "expected" not in predictions.lacks:
        variance += spread
    weights = outcome.effective_weights(outcome.values - mean)
    sizes = trials if as_shares and trials is not None else np.ones(len(mean))
    label, first = on_an_axis(predictions)
    with np.errstate(invalid="ignore"):
        along = Covariate(f"Predicted {label}", "number", first + mean / sizes)
    if x is not None:
        along = Covariate.of(predictions.expected.table, x)
    key = along.values
    if x is None and not predictions.rows_are_linked:
        # Among rows with the same predictors, those with a high outcome get the lower left-out
        # prediction. Binning on that would split them by outcome.
        with np.errstate(invalid="ignore"):
            key = centre / sizes
    known = ~np.isnan(along.values)
    count = bins or int(
        np.clip(np.sqrt(weights.sum()) / (3 if as_shares else 1.5), 4, 12 if as_shares else 40)
    )
    by_value = x is not None and along.has_few_values(count)
    codes = along.codes[known] if by_value else quantile_bins(key[known], count)

    def total(values: Floats) -> Floats:
        return np.bincount(codes, (weights * values)[known]).astype(float)

    size = total(sizes)
    return Bins(
        label,
        along,
        along.distinct if by_value else total(along.values * sizes) / size,
        total(outcome.values) / size,
        total(mean) / size,
        1.96 * np.sqrt(total(variance)) / size,
    )
