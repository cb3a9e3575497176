"""A hazard ratio that changes with time."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from credibly.advice.checks.algebra import orthonormal
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel, Variable
from credibly.advice.checks.mean.added_terms import chi_square_test
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Bools, Floats, Ints
from credibly.errors import joined
from credibly.families import FOR_OUTCOMES, ParameterValues
from credibly.predict.point_model import PointModel
from credibly.seeds import generator
from credibly.stats.survival import Limits


class _Ordered(NamedTuple):
    """The rows of each data set with the latest first, and whether each ends in an event.

    Each adds its `risk` to the risk set. A row comes again at any entry, to take that away.
    """

    rows: Ints
    is_event: Bools
    risk: Floats


@Check.of(Part.MEAN, on=("categories",), is_sampled=True, precedes=("unequal_variance",))
def proportional_hazards(fitted: FittedModel) -> Verdict:
    """Apply the test of Grambsch and Therneau (1994) to each term with five events to a column."""
    from scipy.special import chdtrc

    point = fitted.point
    if not point.family.proportional_hazards:
        return "this is for the weibull and cox families"
    changing = fitted.formula.over_time if fitted.formula else None
    held = [v for v in fitted.variables if not (changing and v.node in changing.variables)]
    if (changing and not held) or (fitted.formula and fitted.formula.others):
        return "the model lets hazard ratios change"
    follow_up = _FollowUp(point)
    events = int(follow_up.is_event.sum())
    most = min(12, events // 5) * (events >= 15)
    every = ((v, orthonormal(v.columns)) for v in held if v.columns.shape[1] <= most)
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
            f"The hazard ratio of {name}{fitted.of_cause} {change} with time, and the model "
            "holds it constant."
            + f" The ratio changes for {joined(others)} too."
            * bool(others)
            + " Such a coefficient is an average that depends on how long rows were followed, "
            "and survival curves are off early or late."
        )
        advice, remedy, unasked = _remedies(fitted, [variable, *more], joined(names))
        times = follow_up.times[ordered.rows[0, is_event]]
        label = f"Schoenfeld residual of {name}, in sds"
        picture = Pattern(f"{fitted.label} of the event", times, along / along.std(), label)
        return Finding(message, advice, remedy, picture, unasked=unasked)

    names = ", ".join(dict.fromkeys(variable.predictor.name for variable, _ in usable))
    test = chi_square_test(fitted, f"for {names}", chi_squares, df, finding)
    # With many events the chi-square distribution holds, and spares the simulation.
    is_simulated = events < 500 and follow_up.can_be_simulated
    return test if is_simulated else test._replace(statistic=p_values * len(usable))


def _remedies(
    fitted: FittedModel, failing: list[Variable], names: str
) -> tuple[str, Remedy | None, tuple[str, Remedy] | None]:
    """Return the advice, its remedy, and a label's remedy for when its effect is not wanted."""
    family, formula = fitted.point.family, fitted.formula
    if formula is None or not (family.takes_time_terms or formula.censoring):
        # Only the Weibull family has a mean of the whole time.
        shape = str(family.dispersion)
        advice = f"To let the ratio change, let the {shape} vary with {names}."
        return advice, fitted.remedy(Remedy().add(*(v.node for v in failing), to=shape)), None
    start, advice = Remedy(), "To let the ratio change, "
    if not family.takes_time_terms:
        start = fitted.to_family(times := FOR_OUTCOMES["times"])
        advice += f"use the {times.name} family and "
    terms = [call("tv", each.node) for each in failing]
    advice += f"add {joined(list(map(str, terms)))}."
    remedy = fitted.remedy(start.add(*terms))
    for each, own in zip(failing, terms, strict=True):
        is_alone = sum(each.node in term for term in formula.mean.terms) == 1
        stratum, rest = call("strata", each.node), (term for term in terms if term != own)
        is_label = each.predictor.has_few_values(2) and is_alone
        if is_label and (other := fitted.remedy(start.remove(each.node).add(stratum, *rest))):
            name = each.predictor.name
            advice += f" If {name} is only adjusted for, write {stratum} in its place."
            return advice, remedy, (name, other)
    return advice, remedy, None


class _FollowUp:
    """The rows' `times`, and the order in which they join and leave the risk sets.

    A row that is censored from the left, or to an interval, has its event where it was drawn.
    If all are followed from the start at a constant relative `risk`, the data can be simulated.
    """

    def __init__(self, point: PointModel) -> None:
        at, self.rng = point.parameters, generator(point.seed, "follow-up")
        bounds = np.column_stack([point.y] * 2) if at.bounds is None else at.bounds
        self.is_event = np.isfinite(bounds[:, 1])
        ends = point.y if at.entry is None else bounds[:, 1]
        self.times = times = np.where(self.is_event, ends, bounds[:, 0])

        def hazards(time: Floats | float, where: ParameterValues = at) -> Floats:
            return -point.family.log_tail(np.reshape(time, (-1, 1)), where, True)[:, 0]

        typical, middle = point.shifted(np.median(at.eta) - at.eta), np.median(times)
        self.risk = hazards(middle) / hazards(middle, typical)
        self.limits = Limits(hazards(times, typical), ~self.is_event)
        cuts, risks = np.array([-np.inf, np.inf]), [self.risk]
        if varies := any(values.ndim == 2 for values in at.others.values()):
            # With strata or tv(), relative risks are held constant for each tenth of the events.
            inner = np.quantile(times[self.is_event], np.arange(1, 11) / 10, method="lower")
            risks = list(np.diff([hazards(each) for each in np.unique(inner)], axis=0, prepend=0))
            cuts = np.r_[-np.inf, np.unique(inner)[:-1], np.inf]
        self.can_be_simulated = at.entry is None and not varies
        entry, parts = np.full(len(times), -np.inf) if at.entry is None else at.entry, []
        for (low, high), risk in zip(pairwise(cuts), risks, strict=True):
            start, stop = np.maximum(entry, low), np.minimum(times, high)
            rows = np.flatnonzero((start < stop) | (self.is_event & (times == stop) & (low < stop)))
            parts.append((rows, stop[rows], (self.is_event & (times <= high))[rows], risk[rows]))
            rows = rows[np.isfinite(start[rows])]
            parts.append((rows, start[rows], np.zeros(len(rows), bool), -risk[rows]))
        rows, when, is_event, risk = map(np.concatenate, zip(*parts, strict=True))
        # Tied events come in a random order, since the table's may follow a predictor.
        order = np.lexsort((self.rng.random(len(rows)), is_event, -when))[None]
        self.observed = _Ordered(rows[order], is_event[order], risk[order])

    def simulated(self, normal_scores: Floats) -> _Ordered:
        """Return simulated times in order, censored as the data were."""
        from scipy.special import log_ndtr

        times = -log_ndtr(-normal_scores) / self.risk[:, None]
        limits = self.limits.draw(slice(None), times.shape[1], self.rng)
        rows = np.argsort(-np.minimum(times, limits).T)
        return _Ordered(
            rows, np.take_along_axis((times <= limits).T, rows, axis=1), self.risk[rows]
        )

    def score(self, ordered: _Ordered, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the Schoenfeld residuals, their trend in the events' ranks, and its slope.

        The slope is the trend over its information, which allows for the constant effect.
        """
        x, risk, events = columns[ordered.rows], ordered.risk, ordered.is_event
        total = np.where(events, risk.cumsum(axis=1), 1)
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
