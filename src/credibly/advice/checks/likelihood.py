"""Score and likelihood-ratio tests of more columns in the formula of any parameter."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from credibly.advice.checks.algebra import orthonormal, whitener
from credibly.arrays import Bools, Floats
from credibly.families.censoring import log_lik
from credibly.predict.point_model import PointModel
from credibly.rows import MEAN

ByParameter = dict[str, Floats]
_NUDGE = 1e-4


class Likelihood:
    """The likelihood near a point, in which a censored row counts by its probability.

    Each parameter in `designs` may move along its columns, on its link's scale. The last one is
    the parameter under test. Derivatives are finite differences, so any family will do. Only
    the `kept` rows count.
    """

    def __init__(self, point: PointModel, designs: ByParameter, kept: Bools | bool = True) -> None:
        self.point, self.designs, self.kept, self.tested = point, designs, kept, list(designs)[-1]
        self.links = {each.name: each.link for each in point.family.parameters(1)}
        self.nudges = dict.fromkeys(designs, _NUDGE)
        if point.parameters.link.has_units or point.family.has_units:
            self.nudges[MEAN] = _NUDGE / float(np.abs(point.information_root).max())

    def score_test(self, columns: Floats) -> tuple[float, int]:
        """Return Rao's chi-square, by the scores' outer product, and its degrees of freedom."""
        new = orthonormal(self._scores[self.tested][:, None] * columns, self._nuisance)
        return float(np.sum(new.sum(axis=0) ** 2)), new.shape[1]

    def gain(self, columns: Floats) -> tuple[float, ByParameter]:
        """Return what `columns` add to the greatest log-likelihood, and each parameter's shift."""
        wider = self.designs | {self.tested: np.hstack([self.designs[self.tested], columns])}
        value, shifts = self._maximum(wider)
        return value - self._null, shifts

    def inflation(self, shifts: ByParameter) -> float:
        """Return the variance of the tested score over the information, or 1 if that is less.

        Heavy tails inflate a likelihood ratio by this factor (Kent, 1982).
        """
        own = shifts[self.tested]
        low, mid, high = (self._by_row(shifts | {self.tested: own + h}) for h in (-0.01, 0, 0.01))
        information = float(np.sum(2 * mid - low - high))
        return max(float(np.sum((high - low) ** 2)) / 4 / information, 1) if information > 0 else 1

    @np.errstate(all="ignore")
    def _by_row(self, shifts: ByParameter) -> Floats:
        at = self.point.shifted(shifts.get(MEAN, 0.0))
        links = ((name, self.links[name]) for name in shifts if name != MEAN)
        others = {k: link.mean(link.forward(at[k]) + shifts[k][:, None]) for k, link in links}
        at = replace(at, others={**at.others, **others})
        values = log_lik(self.point.family, self.point.recorded[:, None], at)[:, 0]
        return np.where(np.isfinite(values), values, -1e4) * self.kept

    def _with_slopes(self, shifts: ByParameter) -> tuple[float, ByParameter]:
        here = self._by_row(shifts)
        there = {k: self._by_row(shifts | {k: shifts[k] + self.nudges[k]}) for k in shifts}
        return float(here.sum()), {k: (there[k] - here) / self.nudges[k] for k in shifts}

    @cached_property
    def _scores(self) -> ByParameter:
        return self._with_slopes(dict.fromkeys(self.designs, np.zeros(len(self.point.y))))[1]

    @cached_property
    def _nuisance(self) -> Floats:
        scores = [self._scores[name][:, None] * x for name, x in self.designs.items()]
        return orthonormal(np.hstack(scores))

    @cached_property
    def _null(self) -> float:
        return self._maximum(self.designs)[0]

    def _maximum(self, designs: ByParameter) -> tuple[float, ByParameter]:
        """Maximise by L-BFGS, in coordinates that have about unit information."""
        from scipy.optimize import minimize

        def whitened(name: str) -> Floats:
            # Rows of a pure level have tiny scores, which would send the first step far away.
            sizes = np.hypot(self._scores[name], self._scores[name].std() / 2)
            return designs[name] @ whitener(sizes[:, None] * designs[name])

        axes = {name: whitened(name) for name in designs}
        ends = np.cumsum([x.shape[1] for x in axes.values()])

        def shifts(q: Floats) -> ByParameter:
            parts = zip(axes, np.split(q, ends[:-1]), strict=True)
            return {name: axes[name] @ part for name, part in parts}

        def loss(q: Floats) -> tuple[float, Floats]:
            value, slopes = self._with_slopes(shifts(q))
            return -value, -np.concatenate([slopes[name] @ x for name, x in axes.items()])

        options = {"maxfun": 25, "gtol": 0.03, "ftol": 1e-7}
        best = minimize(loss, np.zeros(ends[-1]), jac=True, method="L-BFGS-B", options=options)
        return -float(best.fun), shifts(best.x)
