"""R², RMSE, CRPS and coverage, from draws, on the scale of the model's outcome."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.display import Block, Grid, Table, Text, fixed, percent
from credibly.errors import ModelError, counted, require_choice
from credibly.predict import Predictions, RowDraws
from credibly.scoring.categories import require_numbers
from credibly.scoring.censored import require_exact
from credibly.scoring.quantiles import require_distribution
from credibly.scoring.row_scoring import scores_given_all
from credibly.scoring.scorable import Scorable, predictions_of
from credibly.scoring.soundness import NO_CRPS, NO_MEAN, has_mean
from credibly.stats import weighted
from credibly.stats.crps import sorted_crps
from credibly.stats.intervals import as_widths, sorted_interval
from credibly.stats.tail_parts import beyond_tails, crps_tail, tail_decides
from credibly.summaries import INTERVALS, Widths, draw_index

# A right model's coverage falls in the reported range this often.
_RANGE = 0.95

_Blocks = Iterable[tuple[slice | Ints, Floats]]


@np.errstate(over="ignore", invalid="ignore")
def r2(
    fit: Scorable, kind: str = "model", collapse: bool = False, groups: Any = True
) -> pd.Series | float:
    """Return the Bayesian R², one value per draw, from the expected values mu.

    Args:
        fit: The model.
        kind: `"model"` is var(mu) / (var(mu) + the mean variance of y given mu), as in rstanarm;
            `"residual"` is var(mu) / (var(mu) + var(y - mu)), as in brms; `"classic"` is
            var(mu) / var(y), which can exceed 1.
        collapse: Give one value, from the posterior mean.
        groups: As in `Fit.expected`. With `False` or `"new"`, what the groups explain counts as
            unexplained, which gives the marginal R².
    """
    require_choice("kind", kind, ["model", "residual", "classic"])
    predictions = predictions_of(fit)
    require_numbers(predictions, "R²")
    require_distribution(predictions.outcome, "R²")
    require_exact(predictions.outcome, "R²")
    y, weights = predictions.outcome.values, predictions.outcome.weights
    if not weighted.variance(y, weights) > 0:
        raise ModelError("R² needs an outcome that varies between rows. Use rmse or crps instead.")
    expected, with_groups = predictions.expected, None
    if groups is not True:
        if not hasattr(fit, "design") or not hasattr(fit, "expected"):
            raise ModelError(
                "Another sampler's draws do not say what the groups add. Drop groups=."
            )
        expected, with_groups = fit.expected(groups=groups), iter(_source(expected, collapse))
    explained, residual = _Moments(weights), _Moments(weights)
    for block, mu in _source(expected, collapse):
        explained.add(block, mu)
        if kind == "residual":
            residual.add(block, y[block, None] - mu)
        elif kind == "model" and with_groups:
            residual.add(block, next(with_groups)[1] - mu)
    if kind == "classic":
        whole = weighted.variance(y, weights)
    elif kind == "residual":
        whole = explained.variance + residual.variance
    else:
        noise = _mean_over_rows(_source(predictions.variance, collapse), y, weights)
        if not np.isfinite(noise).all():
            raise ModelError(
                "This model's variance is infinite in some draws, so kind='model' is undefined. "
                "Use kind='residual'."
            )
        whole = explained.variance + noise + (residual.variance if with_groups else 0)
    return _per_draw(explained.variance / whole, predictions, f"R² ({kind})", None, collapse)


@np.errstate(over="ignore", invalid="ignore")
def rmse(fit: Scorable, data: Any = None, collapse: bool = False) -> pd.Series | float:
    """Return the root mean squared error of the expected values, per draw; lower is better.

    `data` scores new rows. `collapse` gives one value, that of the posterior mean.
    """
    predictions = predictions_of(fit, data)
    require_numbers(predictions, "RMSE")
    require_distribution(predictions.outcome, "RMSE")
    require_exact(predictions.outcome, "RMSE")
    y, weights = predictions.outcome.values, predictions.outcome.weights
    squares = ((b, (y[b, None] - mu) ** 2) for b, mu in _source(predictions.expected, collapse))
    values = np.sqrt(_mean_over_rows(squares, y, weights))
    return _per_draw(values, predictions, "RMSE", data, collapse)


@np.errstate(over="ignore", invalid="ignore")
def crps(
    fit: Scorable, data: Any = None, of: str = "predictive", seed: int | None = None
) -> pd.Series:
    """Return each row's continuous ranked probability score, in the outcome's units.

    Lower is better. `of="expected"` scores the draws of the mean, which are not meant to cover
    observations. With frequency weights the value is that of one copy; `score` gives the weighted
    mean. A row's is NaN if a few extreme draws would decide it, and the result's name says so.
    """
    predictions = predictions_of(fit, data, seed)
    draws, y = draws_of(predictions, of), predictions.outcome.values

    require_exact(predictions.outcome, "The CRPS")

    def of_block(block: slice | Ints, values: Floats) -> Floats:
        errors = np.sort(values - y[block, None], axis=1)
        tail, whole = crps_tail(errors), sorted_crps(errors)
        return np.where(tail_decides(tail, whole - tail), np.nan, whole)

    values, label = draws.per_row(of_block), _label("CRPS", predictions, data)
    if lacking := int(np.isnan(values[draws.usable]).sum()):
        label += f" (NaN for {counted(lacking, 'row')}: {NO_CRPS})"
    return pd.Series(values, draws.index, name=label)


def coverage(
    fit: Scorable,
    data: Any = None,
    width: Widths = (0.5, 0.9, 0.95),
    interval: str = "quantile",
    of: str = "predictive",
    seed: int | None = None,
) -> Table:
    """Return the share of observations inside their interval, for each `width`.

    A right model's `coverage` lies between `lower` and `upper` 95% of the time. An interval of
    whole values holds more than its width, and the range allows for that.
    `of="expected"` uses the intervals of the mean, which are not meant to cover observations.
    """
    require_choice("interval", interval, INTERVALS)
    widths = as_widths(width)
    predictions = predictions_of(fit, data, seed)
    draws, y = draws_of(predictions, of), predictions.outcome.values
    weights = predictions.outcome.weights
    attainable = np.array(widths)
    is_censored = predictions.outcome.inexact.any()
    if of == "predictive" and interval == "quantile" and (predictions.exact or is_censored):
        inside = 1.0 * (abs(scores_given_all(predictions).pit[:, None] - 0.5) <= attainable / 2)
    else:
        require_exact(predictions.outcome, "Coverage by these intervals")
        inside, held = _inside(draws, y, widths, interval)
        if predictions.has_ties and of == "predictive":
            attainable = weighted.mean(held, weights)
    n = round(min(predictions.outcome.effective_weights(each).sum() for each in inside.T))
    frame = pd.DataFrame(
        {
            "coverage": weighted.mean(inside, weights),
            "lower": [_binomial_quantile((1 - _RANGE) / 2, n, share) / n for share in attainable],
            "upper": [_binomial_quantile((1 + _RANGE) / 2, n, share) / n for share in attainable],
        },
        index=pd.Index(widths, name="width"),
    )
    title = f"{_label('Coverage', predictions, data)}, by {INTERVALS[interval]} {of} intervals"
    note = f"A right model's coverage lies from lower to upper {percent(_RANGE)} of the time."
    if of == "expected":
        note = "Intervals for the mean are not meant to cover observations, and fall far short."
    elif is_censored:
        note += " A censored row is put at random within its bounds."
    elif predictions.has_ties:
        shares = ", ".join(f"{share:.0%}" for share in attainable)
        kind = "of whole values" if predictions.outcome.discrete else "that end at a pile of values"
        note += f" Intervals {kind} hold more than their width: here {shares}."
    table = Table.of(frame, partial(_coverage_blocks, title=title, note=note), predictions.trouble)
    table.attrs["attainable"] = attainable.tolist()
    return table


def _inside(draws: RowDraws, y: Floats, widths: Sequence[float], interval: str) -> Floats:
    """Return whether each interval holds y, and its share of the draws, both as rows x widths."""

    def holds(block: slice | Ints, values: Floats) -> Floats:
        ordered = np.sort(values, axis=1)
        parts = []
        for share in widths:
            low, high = sorted_interval(ordered, share, interval)
            held = ((low[:, None] <= ordered) & (ordered <= high[:, None])).mean(axis=1)
            parts.append([(low <= y[block]) & (y[block] <= high), held])
        return np.transpose(parts)

    return draws.per_row(holds, (2, len(widths)))[draws.usable].transpose(1, 0, 2)


def draws_of(predictions: Predictions, of: str) -> RowDraws:
    require_choice("of", of, ["predictive", "expected"])
    require_numbers(predictions, "This score", order_will_do=of == "predictive")
    return predictions.predictive if of == "predictive" else predictions.expected


def _coverage_blocks(frame: pd.DataFrame, title: str, note: str) -> list[Block]:
    rows = [[percent(width), *(fixed(v, 3) for v in row)] for width, *row in frame.itertuples()]
    return [Text(title), Grid(["width", *frame.columns], rows), Text(note)]


def _binomial_quantile(probability: float, trials: int, share: float) -> int:
    from scipy.special import betainc

    def cdf(count: int) -> float:
        return float(betainc(trials - count, count + 1, 1 - share))

    return bisect_left(range(trials), probability, key=cdf)


class _Moments:
    """The variance over rows, per draw, merged block by block (Chan, Golub and LeVeque)."""

    def __init__(self, weights: Floats | None) -> None:
        self.weights = weights
        self.count = 0.0
        self.mean = self.squares = np.zeros(1)

    def add(self, block: slice | Ints, values: Floats) -> None:
        weights = None if self.weights is None else self.weights[block]
        count, mean = weighted.count(values, weights), weighted.mean(values, weights)
        shift, share = mean - self.mean, count / (self.count + count)
        within = weighted.total((values - mean) ** 2, weights)
        self.squares = self.squares + within + shift**2 * self.count * share
        self.mean = self.mean + shift * share
        self.count += count

    @property
    def variance(self) -> Floats:
        return self.squares / (self.count - 1)


def _source(draws: RowDraws, collapse: bool) -> _Blocks:
    for block, values in draws.source():
        yield block, values.mean(axis=1, keepdims=True) if collapse else values


def _mean_over_rows(blocks: _Blocks, y: Floats, weights: Floats | None) -> Floats:
    totals = (weighted.total(v, None if weights is None else weights[b]) for b, v in blocks)
    return np.asarray(sum(totals)) / weighted.count(y, weights)


def _label(metric: str, predictions: Predictions, data: Any) -> str:
    label = (
        f"{metric} of {predictions.outcome.label}, {'in-sample' if data is None else 'held-out'}"
    )
    return f"Unreliable fit: {label}" if predictions.trouble else label


def _per_draw(
    values: Floats, predictions: Predictions, metric: str, data: Any, collapse: bool
) -> pd.Series | float:
    if collapse:
        _require_mean(predictions)
        return float(values[0])
    label, overflows = _label(metric, predictions, data), ~np.isfinite(values)
    if overflows.any():
        label += f" (NaN for {counted(int(overflows.sum()), 'draw')} in which the mean overflows)"
    index = draw_index(predictions.expected.chains, len(values))
    return pd.Series(np.where(overflows, np.nan, values), index, name=label)


def _require_mean(predictions: Predictions) -> None:
    def mean_and_tail(_: slice | Ints, mu: Floats) -> Floats:
        return np.column_stack([mu.mean(axis=1), beyond_tails(mu).mean(axis=1)])

    mean, tail = predictions.expected.per_row(mean_and_tail, (2,))[predictions.usable].T
    if not has_mean(mean, tail, predictions.outcome):
        raise ModelError(
            f"collapse=True has no sound value here: {NO_MEAN}. Leave it out, and take the median "
            "over the draws."
        )
