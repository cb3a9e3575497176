"""The covariate model of a column that is not normal: a logit model for the bin of its value."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.missing.cases import (
    LEVEL_SD,
    SLOPE_SD,
    Cases,
    Coding,
    Lattice,
    choose,
    draw_group_sd,
)

_NEWTON_STEPS, _GROUP_STEPS = 50, 3


@dataclass(frozen=True, eq=False)
class LogitLaw:
    """A logit model for which of some bins a value is in. Within a bin it is a random donor's.

    The log odds of bin k are a[k] + `scores`[k] · (B x + u). With a score for each level that is
    the multinomial logit. With one score it is the adjacent-category logit, which tilts any
    distribution exponentially, as a Poisson regression does. Its parameters are drawn from their
    Laplace approximation. The `donors` are sorted, and each bin `starts` at one of them. The
    log odds of a number grow as its residual variance falls, so its priors are `widened` by that.
    """

    coding: Coding
    donors: Floats
    starts: Ints
    scores: Floats
    effects: tuple[Floats, ...]
    mode: Floats
    parameters: Floats
    widened: float

    @property
    def in_words(self) -> str:
        if len(self.starts) <= 2:
            return "a logistic regression"
        if self.scores.shape[1] > 1:
            return "a multinomial logit model"
        return "an adjacent-category logit model of its observed values"

    def updated(
        self, cases: Cases, values: Floats, weights: Floats, rng: np.random.Generator
    ) -> "LogitLaw":
        bins, mode, best = self._bins(values), self.mode, -np.inf
        step = np.zeros_like(mode)
        for _ in range(_NEWTON_STEPS):
            value, gradient, precision = self._expansion(mode + step, cases, bins, weights)
            if not value >= best:
                step = step / 2
                continue
            mode, best, root = mode + step, value, np.linalg.cholesky(precision)
            step = np.linalg.solve(precision, gradient)
            # The last step is one of a few sds, over which the density is all but quadratic.
            if gradient @ step < 2 * len(mode) and np.abs(step).max() < 1:
                break
        mode = mode + step
        drawn = mode + np.linalg.solve(root.T, rng.standard_normal(len(mode)))
        law = replace(self, mode=mode, parameters=drawn)
        for at in [*range(len(cases.groups))] * _GROUP_STEPS:
            law = law._with_moved_effects(at, cases, bins, weights, rng)
        return law

    def candidates(
        self, cases: Cases, current: Floats, lattice: Lattice, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return the current values and one from each other bin, with their log probabilities."""
        count, every = len(self.starts), np.arange(len(current))
        bins = (np.arange(count)[:, None] + self._bins(current)) % count
        values = self._donated(bins, rng)
        values[0] = current
        return values, self._logits(self.parameters, cases)[bins, every]

    def draw(self, cases: Cases, rng: np.random.Generator) -> Floats:
        return self._donated(choose(self._logits(self.parameters, cases), rng), rng)

    def _bins(self, values: Floats) -> Ints:
        return np.searchsorted(self.donors[self.starts[1:]], values, side="right")

    def _donated(self, bins: Ints, rng: np.random.Generator) -> Floats:
        sizes = np.diff(self.starts, append=len(self.donors))
        return self.donors[
            self.starts[bins] + (rng.random(bins.shape) * sizes[bins]).astype(np.intp)
        ]

    def _logits(self, parameters: Floats, cases: Cases) -> Floats:
        """Return the log odds of each bin, as bins x cases."""
        count, width = self.scores.shape
        tilt = parameters[count:].reshape(width, -1) @ cases.x[:, 1:].T
        for u, codes in zip(self.effects, cases.groups, strict=True):
            tilt += u[:, codes]
        return parameters[:count, None] + self.scores @ tilt

    def _shares(self, parameters: Floats, cases: Cases, bins: Ints) -> tuple[Floats, Floats]:
        """Return the probabilities of all the bins, and the log of each case's own."""
        logits = self._logits(parameters, cases)
        logits -= logits.max(axis=0)
        totals = (shares := np.exp(logits)).sum(axis=0)
        return shares / totals, logits[bins, np.arange(len(bins))] - np.log(totals)

    def _expansion(
        self, parameters: Floats, cases: Cases, bins: Ints, weights: Floats
    ) -> tuple[float, Floats, Floats]:
        """Return the log posterior, its gradient and minus its Hessian."""
        (shares, own), x, scores = self._shares(parameters, cases, bins), cases.x.T, self.scores
        count, prior = len(scores), np.full(len(parameters), SLOPE_SD**-2)
        prior[:count] = LEVEL_SD**-2
        prior /= self.widened**2
        means, weighted = scores.T @ shares, shares * weights
        expected = np.vstack([shares, (means[:, None] * x[1:]).reshape(-1, len(bins))])
        seen = ((scores[bins].T * weights) @ x[1:].T).ravel()
        gradient = np.concatenate([np.bincount(bins, weights, count), seen]) - expected @ weights
        moments = np.array([(x * each) @ x.T for each in weighted])
        precision = (self._maps.swapaxes(1, 2) @ moments @ self._maps).sum(axis=0)
        precision += np.diag(prior) - (expected * weights) @ expected.T
        return weights @ own - prior @ parameters**2 / 2, gradient - prior * parameters, precision

    @cached_property
    def _maps(self) -> Floats:
        """The matrices that turn the parameters into each bin's coefficients of x."""
        count, width = self.scores.shape
        slopes = (len(self.mode) - count) // width
        maps = np.zeros((count, 1 + slopes, len(self.mode)))
        maps[:, 0, :count] = np.eye(count)
        each = self.scores[:, None, :, None] * np.eye(slopes)[:, None]
        maps[:, 1:, count:] = each.reshape(count, slopes, width * slopes)
        return maps

    def _with_moved_effects(
        self, at: int, cases: Cases, bins: Ints, weights: Floats, rng: np.random.Generator
    ) -> "LogitLaw":
        """Take a random-walk Metropolis step in every group of one grouping at once."""
        old, codes = self.effects[at], cases.groups[at]
        width, size = old.shape
        sd = draw_group_sd(old, rng)
        reach = 2 / np.sqrt(width * (sd**-2 + np.bincount(codes, weights, size) / 2))
        new = old + reach * rng.standard_normal(old.shape)

        def with_effects(effects: Floats) -> "LogitLaw":
            return replace(self, effects=(*self.effects[:at], effects, *self.effects[at + 1 :]))

        after, before = (
            with_effects(u)._shares(self.parameters, cases, bins)[1] for u in (new, old)
        )
        gain = np.bincount(codes, weights * (after - before), size)
        gain += (old**2 - new**2).sum(axis=0) / (2 * sd**2)
        return with_effects(np.where(gain > -rng.exponential(size=size), new, old))
