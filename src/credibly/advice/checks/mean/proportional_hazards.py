"""A hazard ratio that changes with time."""

from typing import NamedTuple

import numpy as np

from credibly.advice.checks.algebra import orthonormal
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.mean.added_terms import chi_square_test
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Bools, Floats, Ints
from credibly.errors import joined
from credibly.families import TIME_VARYING
from credibly.predict.point_model import PointModel
from credibly.seeds import generator
from credibly.stats.survival import Limits


class _Ordered(NamedTuple):
    """For each data set, its rows with the latest first, and whether each ends in an event."""

    rows: Ints
    is_event: Bools


@Check.of(Part.MEAN, is_sampled=True, precedes=("unequal_variance",))
def proportional_hazards(fitted: FittedModel) -> Verdict:
    """Apply the test of Grambsch and Therneau (1994) to each term with five events to a column."""
    from scipy.special import chdtrc

    point = fitted.point
    if not point.family.proportional_hazards:
        return "this is for the weibull and cox families"
    if any(values.ndim == 2 for values in point.parameters.others.values()):
        return "the model lets hazard ratios change"
    follow_up = _FollowUp(point)
    events = int(follow_up.is_event.sum())
    most = min(12, events // 5) * (events >= 15)
    every = ((v, orthonormal(v.columns)) for v in fitted.variables if v.columns.shape[1] <= most)
    usable = [(variable, basis) for variable, basis in every if basis.shape[1]]
    if not usable:
        return "there are too few events" if fitted.variables else "there is no predictor to test"
    df = np.array([[basis.shape[1]] for _, basis in usable])

    def chi_squares(sets: DataSets) -> Floats:
        ordered = follow_up.observed if sets.y is not None else follow_up.simulated(sets.raw)
        return np.array([np.vecdot(*follow_up.score(ordered, basis)[1:]) for _, basis in usable])

    p_values = chdtrc(df, chi_squares(fitted.observed))[:, 0]

    def finding(candidate: int) -> Finding:
        (variable, basis), ordered = usable[candidate], follow_up.observed
        is_single = variable.columns.shape[1] == 1
        residuals, _, (slopes,) = follow_up.score(ordered, variable.columns if is_single else basis)
        is_event = ordered.is_event[0]
        along = residuals[0, is_event] @ (np.ones(1) if is_single else slopes)
        change = ("rises" if slopes[0] > 0 else "falls") if is_single else "changes"
        # Once one term has failed, each other is tested at 5%, with Bonferroni's correction.
        fails = p_values < 0.05 / max(len(usable) - 1, 1)
        more = [usable[i][0] for i in np.argsort(p_values) if fails[i] and i != candidate]
        name, *others = names = [*dict.fromkeys(v.predictor.name for v in [variable, *more])]
        message = (
            f"The hazard ratio of {name} {change} with time, and the model holds it constant."
            + f" The ratio changes for {joined(others)} too." * bool(others)
            + " Such a coefficient is an average that depends on how long rows were followed, "
            "and survival curves are off early or late."
        )
        shape = str(TIME_VARYING.dispersion)
        remedy = Remedy().add(*(v.node for v in [variable, *more]), to=shape)
        if switch := f"use the {TIME_VARYING.name} family and " * point.family.has_baseline:
            remedy = remedy.then(fitted.to_family(TIME_VARYING))
        advice = f"To let the ratio change, {switch}let the {shape} vary with {joined(names)}."
        times = follow_up.times[ordered.rows[0, is_event]]
        label = f"Schoenfeld residual of {name}, in sds"
        picture = Pattern(f"{fitted.label} of the event", times, along / along.std(), label)
        return Finding(message, advice, fitted.remedy(remedy), picture)

    names = ", ".join(dict.fromkeys(variable.predictor.name for variable, _ in usable))
    test = chi_square_test(fitted, f"for {names}", chi_squares, df, finding)
    # With many events the chi-square distribution holds, and spares the simulation.
    return test if events < 500 else test._replace(statistic=p_values * len(usable))


class _FollowUp:
    """The times, on the scale of a typical row's cumulative hazard, and each row's relative `risk`.

    A row that is censored from the left, or to an interval, has its event where it was drawn.
    """

    def __init__(self, point: PointModel) -> None:
        at, self.rng = point.parameters, generator(point.seed, "follow-up")
        bounds = np.column_stack([point.y] * 2) if at.bounds is None else at.bounds
        self.is_event = np.isfinite(bounds[:, 1])
        self.times = np.where(self.is_event, point.y, bounds[:, 0])
        typical, middle = point.shifted(np.median(at.eta) - at.eta), np.median(self.times)
        own, usual = (point.family.log_tail(np.array([[middle]]), p, True) for p in (at, typical))
        self.risk = (own / usual)[:, 0]
        hazards = -point.family.log_tail(self.times[:, None], typical, True)[:, 0]
        self.limits = Limits(hazards, ~self.is_event)
        # Tied events come in a random order, since the table's may follow a predictor.
        rows = np.lexsort((self.rng.random(len(hazards)), self.is_event, -self.times))[None]
        self.observed = _Ordered(rows, self.is_event[rows])

    def simulated(self, normal_scores: Floats) -> _Ordered:
        """Return simulated times in order, censored as the data were."""
        from scipy.special import log_ndtr

        times = -log_ndtr(-normal_scores) / self.risk[:, None]
        limits = self.limits.draw(slice(None), times.shape[1], self.rng)
        rows = np.argsort(-np.minimum(times, limits).T)
        return _Ordered(rows, np.take_along_axis((times <= limits).T, rows, axis=1))

    def score(self, ordered: _Ordered, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the Schoenfeld residuals, their trend in the events' ranks, and its slope.

        The slope is the trend over its information, which allows for the constant effect.
        """
        x, risk, events = columns[ordered.rows], self.risk[ordered.rows], ordered.is_event
        total = risk.cumsum(axis=1)
        means = (risk[..., None] * x).cumsum(axis=1) / total[..., None]
        ranks = events * ((events.sum(axis=1, keepdims=True) + 1) / 2 - events.cumsum(axis=1))

        def information(weights: Floats) -> Floats:
            """Return the weighted sum, over the events, of the covariance in each risk set."""
            exposed = risk * (weights / total)[:, ::-1].cumsum(axis=1)[:, ::-1]
            return (x.mT * exposed[:, None]) @ x - (means.mT * weights[:, None]) @ means

        residuals, shared = events[..., None] * (x - means), information(ranks)
        fitted = shared @ np.linalg.pinv(information(1.0 * events), hermitian=True)
        trend = (ranks[:, None] @ residuals).mT - fitted @ residuals.sum(axis=1)[..., None]
        slope = np.linalg.pinv(information(ranks**2) - fitted @ shared, 1e-9, True) @ trend
        return residuals, trend[..., 0], slope[..., 0]
