"""Whether a predictor's hazard ratio changes with time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credibly.advice.checks.algebra import as_z, orthonormal
from credibly.advice.checks.finding import Finding, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel, Test
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Bools, Floats, Ints
from credibly.families import TIME_VARYING
from credibly.predict.point_model import PointModel
from credibly.seeds import generator
from credibly.stats.survival import Limits

ALL_ROWS = False
_MOST_COLUMNS = 12
_FEWEST_EVENTS, _EVENTS_PER_COLUMN = 15, 5


class _Ordered(NamedTuple):
    """Rows x data sets, the latest first: which row it is, and whether it ends in an event."""

    rows: Ints
    is_event: Bools


def prepare(fitted: FittedModel) -> Test | str:
    point = fitted.point
    if not point.family.proportional_hazards:
        return "this is for the weibull and cox families"
    if any(values.ndim == 2 for values in point.parameters.others.values()):
        return "the model lets hazard ratios change"
    follow_up = _FollowUp(point)
    events = int(follow_up.is_event.sum())
    most = min(_MOST_COLUMNS, events // _EVENTS_PER_COLUMN) * (events >= _FEWEST_EVENTS)
    every = ((v, orthonormal(v.columns)) for v in fitted.variables if v.columns.shape[1] <= most)
    usable = [(variable, basis) for variable, basis in every if basis.shape[1]]
    if not usable:
        return "there are too few events" if fitted.variables else "there is no predictor to test"
    df = np.array([[basis.shape[1]] for _, basis in usable])

    def chi_squares(sets: DataSets) -> Floats:
        ordered = follow_up.observed if sets.y is not None else follow_up.simulated(sets.raw)
        each = follow_up.residuals(ordered, [basis for _, basis in usable])
        return np.array([np.vecdot(*_score(ordered, residuals)) for residuals in each])

    def gain(candidate: int) -> float:
        excess = chi_squares(fitted.observed)[candidate, 0] - df[candidate, 0]
        return float(excess * fitted.whole.n / fitted.n - df[candidate, 0]) / 2

    def finding(candidate: int) -> Finding:
        (variable, basis), ordered = usable[candidate], follow_up.observed
        name, is_single = variable.predictor.name, variable.columns.shape[1] == 1
        (residuals,) = follow_up.residuals(ordered, [variable.columns if is_single else basis])
        slopes, is_event = _score(ordered, residuals)[1][0], ordered.is_event[:, 0]
        along = residuals[is_event, 0] @ (np.ones(1) if is_single else slopes)
        change = ("rises" if slopes[0] > 0 else "falls") if is_single else "changes"
        remedy = Remedy().add(variable.node, to=str(TIME_VARYING.dispersion))
        if stay := f"use the {TIME_VARYING.name} family and " * point.family.has_baseline:
            remedy = remedy.then(fitted.to_family(TIME_VARYING))
        return Finding(
            "proportional_hazards",
            f"The hazard ratio of {name} {change} with time, and the model holds it constant. Its "
            "coefficient is an average that depends on how long rows were followed, and survival "
            "curves are off early or late.",
            f"To let the ratio change, {stay}let the {TIME_VARYING.dispersion} vary with {name}.",
            fitted.remedy(remedy),
            picture=Pattern(
                f"{fitted.label} of the event",
                follow_up.times[ordered.rows[is_event, 0]],
                along / along.std(),
                f"Schoenfeld residual of {name}, in sds",
            ),
        )

    names = ", ".join(dict.fromkeys(variable.predictor.name for variable, _ in usable))
    return Test(f"for {names}", lambda sets: as_z(chi_squares(sets) / df, df), gain, finding)


def _score(ordered: _Ordered, residuals: Floats) -> tuple[Floats, Floats]:
    """Data sets x columns: the residuals' trend in the events' ranks, and that over its variance.

    This is the test of Grambsch and Therneau (1994).
    """
    count = np.maximum(ordered.is_event.sum(axis=0), 1)
    ranks = ordered.is_event * ((count + 1) / 2 - ordered.is_event.cumsum(axis=0))
    trend = np.einsum("rs,rsk->sk", ranks, residuals)
    variance = np.einsum("rsi,rsj->sij", residuals, residuals)
    variance *= ((ranks**2).sum(axis=0) / count)[:, None, None]
    return trend, (np.linalg.pinv(variance, hermitian=True) @ trend[:, :, None])[:, :, 0]


class _FollowUp:
    """Times are measured by a typical row's cumulative hazard, of which each has its `risk` times.

    A row that is censored from the left, or to an interval, has its event where it was drawn.
    """

    def __init__(self, point: PointModel) -> None:
        at, self.rng = point.parameters, generator(point.seed, "follow-up")
        bounds = np.column_stack([point.y] * 2) if at.bounds is None else at.bounds
        self.is_event = np.isfinite(bounds[:, 1])
        self.times = np.where(self.is_event, point.y, bounds[:, 0])
        typical, middle = point.shifted(np.median(at.eta) - at.eta), np.median(self.times)
        own, usual = (
            point.family.log_tail(np.full((1, 1), middle), p, True) for p in (at, typical)
        )
        self.risk = (own / usual)[:, 0]
        hazards = -point.family.log_tail(self.times[:, None], typical, True)[:, 0]
        self.limits = Limits(hazards, ~self.is_event)
        # Tied events come in a random order, since the table's may follow a predictor.
        rows = np.lexsort((self.rng.random(len(hazards)), self.is_event, -self.times))[:, None]
        self.observed = _Ordered(rows, self.is_event[rows])

    def simulated(self, normal_scores: Floats) -> _Ordered:
        """Censored as the data were."""
        from scipy.special import log_ndtr

        times = -log_ndtr(-normal_scores) / self.risk[:, None]
        limits = self.limits.draw(slice(None), times.shape[1], self.rng)
        rows = np.argsort(-np.minimum(times, limits), axis=0)
        return _Ordered(rows, np.take_along_axis(times <= limits, rows, axis=0))

    def residuals(self, ordered: _Ordered, variables: list[Floats]) -> Iterator[Floats]:
        """Schoenfeld's: an event's columns, less their mean by risk among the rows still there."""
        risk = self.risk[ordered.rows][:, :, None]
        total = risk.cumsum(axis=0)
        for columns in variables:
            x = columns[ordered.rows]
            yield ordered.is_event[:, :, None] * (x - (risk * x).cumsum(axis=0) / total)
