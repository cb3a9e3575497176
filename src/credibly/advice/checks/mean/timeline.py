"""The order of a model's rows in time, if they have one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from credibly.advice.checks.column_roles import is_index, is_time, runs, visit_ranks
from credibly.advice.checks.finding import Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.remedy import call
from credibly.arrays import Floats, Ints, qr_triangle
from credibly.formula.nodes import Name, Node, names_in
from credibly.predict.covariates import Covariate

# Latent AR(1) series, each as its correlation and its innovations' variance over the noise's.
_WANDERS = list(product((0.3, 0.5, 0.65, 0.8, 0.9, 0.96, 0.995), np.geomspace(0.003, 30, 9)))
_NO_WANDER = [(0.0, 0.0)]


class Timeline(NamedTuple):
    """Each row's time and series. `time` is None for row order, and `series` for one series."""

    time: str | None
    times: Floats
    series: Covariate | None = None


def timeline_of(fitted: FittedModel) -> Timeline | str:
    """Return the rows' order in time, or why they have none."""
    if fitted.outcome.weights is not None:
        return "weighted rows are not a series"
    formula, unused = fitted.formula, fitted.unused_columns
    predictors = [v.predictor for v in fitted.variables] if formula else []
    groups = [fitted.column(name, True) for name in formula.grouping_columns] if formula else []
    groups += [predictor for predictor in predictors if predictor.is_factor]
    if fitted.order is not None:
        time = fitted.column(fitted.order)
        return _within(time, [*groups, *unused]) or Timeline(time.name, time.values)
    if formula and (correlation := formula.serial):
        series = fitted.column(correlation.series.name, True) if correlation.series else None
        name = correlation.time_column
        times = fitted.column(name).values if name else np.arange(fitted.n) * 1.0
        if fitted.fit and (own := fitted.fit.model.rows.times):
            times = fitted.at_rows(own.steps)
        return Timeline(name, times, series)

    for time in chain(filter(is_time, [*predictors, *unused]), filter(is_index, predictors)):
        if timeline := _within(time, groups):
            return timeline
    subjects = groups[: len(formula.grouping_columns)] if formula else []
    for visit in [*predictors, *unused] if subjects else []:
        ranks = visit_ranks(visit)
        if ranks is not None and (timeline := _within(replace(visit, values=ranks), subjects)):
            return timeline
    return _row_order(fitted, [*groups, *unused])


def as_number(time: Covariate) -> Node:
    """Return a time as a term of a formula, with dates counted in days."""
    return call("as.numeric", Name(time.name)) if time.kind == "date" else Name(time.name)


def _within(time: Covariate, groups: list[Covariate]) -> Timeline | None:
    """Return a timeline if there is one row at each time, overall or in each level of a group."""
    if len(time.distinct) == len(time.values):
        return Timeline(time.name, time.values)
    for group in groups:
        if 2 * len(group.distinct) <= len(time.values) and not np.isnan(group.values).any():
            order = np.lexsort((time.values, group.values))
            if np.logical_or(np.diff(time.values[order]), np.diff(group.values[order])).all():
                return Timeline(time.name, time.values, group)
    return None


def _row_order(fitted: FittedModel, columns: list[Covariate]) -> Timeline | str:
    if any(map(_is_sorted, _outcome_and_rates(fitted))):
        return "the rows are sorted by the outcome"
    for column in columns:
        if 1 < len(column.distinct) <= fitted.n / 2 and runs(column.values) == len(column.distinct):
            return f"the rows are sorted by {column.name}"
    return Timeline(None, np.arange(fitted.n) * 1.0)


def _outcome_and_rates(fitted: FittedModel) -> Iterator[Floats]:
    """Yield what a league table may be sorted by: the outcome, or its rate."""
    yield (y := fitted.outcome.values)
    # Fewer than five rows of a kind may be all together by chance.
    if (censored := fitted.outcome.censored).sum() >= 5:
        yield fitted.outcome.raw
        yield from [1.0 * censored] * bool((~censored).sum() >= 5)
    sizes = [fitted.column(name).values for node in fitted.offsets for name in names_in(node)]
    if fitted.point.family.kind == "trials":
        sizes.append(np.ravel(fitted.point.parameters.trials))
    for size in sizes:
        yield y[size > 0] / size[size > 0]


def _is_sorted(values: Floats) -> bool:
    """Return whether values are sorted, at least within a few blocks."""
    steps = np.diff(values)
    ups, downs = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    # Counts take few values, so they make few steps in each block.
    share = 0.1 if ups + downs > len(steps) / 2 else 0.25
    return len(steps) > 1 and bool(min(ups, downs) <= max(1, share * (ups + downs)))


@dataclass(frozen=True, eq=False)
class Series:
    """One series, whose rows `order` sorts by `time`.

    Terms are weighed with AR(1) errors, since a slow wander would pass for a season or a step.
    """

    fitted: FittedModel
    time: Covariate
    order: Ints

    @classmethod
    def of(cls, fitted: FittedModel) -> "Series | str":
        """Return the model's rows as one series, or why they are not."""
        if fitted.formula is None or fitted.point.family.has_categories:
            return "this is for a formula with one predictor of the mean"
        if isinstance(timeline := timeline_of(fitted), str):
            return timeline
        if timeline.time is None:
            return "no column looks like time"
        time = fitted.column(timeline.time)
        if timeline.series is not None or time.levels or len(time.distinct) < fitted.n:
            return "this is for one series, with one row at each time"
        if fitted.df < 20:
            return "the series is too short"
        return cls(fitted, time, np.argsort(time.values))

    @property
    def picture(self) -> Pattern:
        places, residuals = np.arange(1.0, self.fitted.n + 1), self.fitted.residuals[self.order]
        return Pattern(f"Place in the order of {self.time.name}", places, residuals, joined=True)

    def gain(self, columns: Floats) -> float:
        """Return the log-likelihood that `columns` add, each side at its best correlation."""
        gain = self._log_lik(self.fitted.new_part(columns)) - self._as_it_is
        # Bartlett's correction, without which short series gain too much by chance.
        return gain * (1 - (2 + columns.shape[1] / 2) / self.fitted.df)

    def outdoes_a_wander(self, columns: Floats, least_gain: float) -> bool:
        """Return whether `columns` fit better than a latent series, or gain enough beside one.

        AR(1) errors understate a slow wander that is seen through noise, as it is in counts.
        """
        # This is Schwarz's penalty. A wander has two parameters, as has a step or one wave.
        penalty = max(columns.shape[1] - 2, 0) * float(np.log(self.fitted.n)) / 2
        return (
            self._latent_log_lik(columns, _NO_WANDER) - penalty >= self._as_a_wander
            or self._latent_log_lik(columns, _WANDERS) - least_gain >= self._as_a_wander
        )

    @cached_property
    def _as_a_wander(self) -> float:
        return self._latent_log_lik(np.empty((self.fitted.n, 0)), _WANDERS)

    def _latent_log_lik(self, columns: Floats, wanders: list[tuple[float, float]]) -> float:
        """Return the log-likelihood with `columns` added, under the best of some latent series.

        The series is in the linear predictor, so it moves each residual by that row's weight.
        """
        from scipy.linalg import lapack

        fitted = self.fitted
        weights = np.broadcast_to(fitted.point.information_root, fitted.n)[self.order]
        weights = weights / np.sqrt(np.mean(weights**2))
        both = np.column_stack([fitted.basis, fitted.new_part(columns), fitted.residuals])
        gram, weighted = both.T @ both, np.asfortranarray(weights[:, None] * both[self.order])

        def log_lik(rho: float, variance: float) -> float:
            diagonal = np.r_[1, np.full(fitted.n - 2, 1 + rho**2), 1] + variance * weights**2
            pivots, below, _ = lapack.dpttrf(diagonal, np.full(fitted.n - 1, -rho))
            # Woodbury's identity gives the products under the errors' precision.
            products = gram - weighted.T @ lapack.dpttrs(pivots, below, weighted)[0] * variance
            squares = max(1 / np.linalg.pinv(products)[-1, -1], 1e-12)
            log_determinant = np.log(pivots).sum() - np.log1p(-(rho**2))
            return -float(fitted.df * np.log(squares) + log_determinant) / 2

        return max(log_lik(*each) for each in wanders)

    @cached_property
    def _as_it_is(self) -> float:
        return self._log_lik(np.empty((self.fitted.n, 0)))

    def _log_lik(self, new: Floats) -> float:
        fitted = self.fitted
        both = np.column_stack([fitted.basis, new, fitted.residuals])[self.order]
        triangle = qr_triangle(both[1:], lambda rows, block: np.hstack([block, both[:-1][rows]]))
        now, before = np.hsplit(triangle, 2)
        # Added terms bias the correlation down, and a negative one would inflate their gain.
        rho = np.linspace(0, 1, 21)[:, None, None]
        # Prais and Winsten's first row keeps a level from being lost as rho nears 1.
        filtered = np.concatenate([now - rho * before, np.sqrt(1 - rho**2 + 1e-6) * both[:1]], 1)
        squares = np.asarray(np.linalg.qr(filtered, "r"))[:, -1, -1] ** 2
        return -fitted.df / 2 * float(np.log(max(squares.min(), 1e-12)))
