"""Regressions of one incomplete column on the other predictors: its covariate model.

Each law holds one draw of its parameters, and `updated` takes a Gibbs step to the next.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from credibly.arrays import Floats, Ints

# A column has no normal law if one value holds this share of it.
_MOST_TIES = 0.15
_MOST_BINS = 20
# Draws from a normal law lie within about this many of its sds.
_REACH = 4.5
# Prior sds, with every column standardised.
_SLOPE_SD, _LEVEL_SD, _GROUP_SD = 2.5, 10.0, 0.3
_NEWTON_STEPS, _GROUP_STEPS = 50, 3


class Lattice(NamedTuple):
    """Evenly spaced candidates for a number: how many, and how many times narrower than its law."""

    size: int = 8
    zoom: int = 1

    def finer(self) -> "Lattice":
        return (
            Lattice(2 * self.size)
            if self.size < 32 and self.zoom == 1
            else Lattice(16, 8 * self.zoom)
        )


class Cases(NamedTuple):
    """Rows, or whole groups: their predictors `x`, a constant first, and their grouping codes."""

    x: Floats
    groups: tuple[Ints, ...]

    def of(self, which: Ints) -> "Cases":
        return Cases(self.x[which], tuple(codes[which] for codes in self.groups))


@dataclass(frozen=True, eq=False)
class Coding:
    """A column's standardised scores: one for a number, or one for each later level of a label."""

    levels: Floats | None
    is_logged: bool = False
    centre: Floats | float = 0.0
    sd: Floats | float = 1.0

    @classmethod
    def of(cls, seen: Floats, is_label: bool, is_logged: bool = False) -> "Coding":
        raw = cls(np.unique(seen) if is_label else None, is_logged)
        scores = raw.scores(seen)
        sd = scores.std(axis=0)
        return replace(raw, centre=scores.mean(axis=0), sd=np.where(sd > 0, sd, 1.0))

    def scores(self, values: Floats) -> Floats:
        """Return the scores of an array of values, along a new last axis."""
        values = values[..., None]
        if self.levels is not None:
            return ((values == self.levels[1:]) - self.centre) / self.sd
        return ((np.log(values) if self.is_logged else values) - self.centre) / self.sd

    def number(self, scores: Floats) -> Floats:
        """Return the numbers that have these scores."""
        values = self.centre + self.sd * scores
        return np.exp(values) if self.is_logged else values


def choose(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Draw a row for each column of `log_weights`, or take the first if none has any weight."""
    ends = np.cumsum(np.exp(log_weights - log_weights.max(axis=0)), axis=0)
    return (ends < rng.random(ends.shape[1]) * ends[-1]).sum(axis=0)


def _group_sd(effects: Floats, rng: np.random.Generator) -> float:
    """Draw the sd of random intercepts, under a scaled inverse chi-square prior with 1 df."""
    return float(np.sqrt((_GROUP_SD**2 + (effects**2).sum()) / rng.chisquare(1 + effects.size)))


@dataclass(frozen=True, eq=False)
class NormalLaw:
    """A normal linear regression of a number or its log, with a random intercept for each grouping.

    Its draws are rounded if the column `is_whole`, and are never below `lowest`.
    """

    coding: Coding
    is_whole: bool
    lowest: float
    effects: tuple[Floats, ...]
    slopes: Floats
    sd: float = 1.0

    @property
    def in_words(self) -> str:
        log, rounded = " of its logarithm" * self.coding.is_logged, ", rounded" * self.is_whole
        return f"a normal linear regression{log}{rounded}"

    def updated(
        self, cases: Cases, values: Floats, weights: Floats, rng: np.random.Generator
    ) -> Self:
        z, effects, x = self.coding.scores(values)[:, 0], list(self.effects), cases.x
        rest = z - sum(u[codes] for u, codes in zip(effects, cases.groups, strict=True))
        weighted = x.T * weights
        precision = weighted @ x / self.sd**2
        precision.flat[:: len(precision) + 1] += _SLOPE_SD**-2
        noise = np.linalg.cholesky(precision) @ rng.standard_normal(len(precision))
        slopes = np.linalg.solve(precision, weighted @ rest / self.sd**2 + noise)
        rest = rest - x @ slopes
        for at, codes in enumerate(cases.groups):
            rest, size = rest + effects[at][codes], len(effects[at])
            own = np.bincount(codes, weights, size) / self.sd**2 + _group_sd(effects[at], rng) ** -2
            pull = np.bincount(codes, weights * rest, size) / self.sd**2
            effects[at] = pull / own + rng.standard_normal(size) / np.sqrt(own)
            rest -= effects[at][codes]
        sd = np.sqrt((1e-4 + weights @ rest**2) / rng.chisquare(1 + weights.sum()))
        return replace(self, effects=tuple(effects), slopes=slopes, sd=sd)

    def candidates(
        self, cases: Cases, current: Floats, lattice: Lattice, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Return a lattice through each current value, which comes first, and its log densities.

        Any of its points would have given the same lattice with the same chance, so a choice among
        them in proportion to the posterior leaves that invariant.
        """
        (size, zoom), mean = lattice, self._mean(cases)
        width, place, jitter = rng.random((3, len(current)))
        unrounded = current + jitter - 0.5 if self.is_whole else current
        start = (self.coding.scores(unrounded)[:, 0] - mean) / self.sd
        width, steps = 2 * _REACH * (1 + width / 4) / zoom, np.arange(size)[:, None] / size
        # The widest lattice spans the whole law, and so every mode. A finer one lies at random.
        low = -width / 2 if zoom == 1 else start - width * place
        z = low + (start - low + width * steps) % width
        values, log_density = self._values(mean + self.sd * z), -(z**2) / 2
        is_allowed = values >= self.lowest
        is_allowed[0] = np.abs(z[0] - start) < 1e-6
        values[0] = current
        return np.where(is_allowed, values, current), np.where(is_allowed, log_density, -np.inf)

    def draw(self, cases: Cases, rng: np.random.Generator) -> Floats:
        z = self._mean(cases) + self.sd * rng.standard_normal(len(cases.x))
        return np.maximum(self._values(z), self.lowest)

    def _mean(self, cases: Cases) -> Floats:
        each = zip(self.effects, cases.groups, strict=True)
        return sum((u[codes] for u, codes in each), cases.x @ self.slopes)

    def _values(self, z: Floats) -> Floats:
        return np.round(self.coding.number(z)) if self.is_whole else self.coding.number(z)


@dataclass(frozen=True, eq=False)
class LogitLaw:
    """A logit model for which of some bins a value is in. Within a bin it is a random donor's.

    The log odds of bin k are a[k] + `scores`[k] · (B x + u). With a score for each level that is
    the multinomial logit. With one score it is the adjacent-category logit, which tilts any
    distribution exponentially, as a Poisson regression does. Its parameters are drawn from their
    Laplace approximation. The `donors` are sorted, and each bin `starts` at one of them.
    """

    coding: Coding
    donors: Floats
    starts: Ints
    scores: Floats
    effects: tuple[Floats, ...]
    mode: Floats
    parameters: Floats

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
        count, prior = len(scores), np.full(len(parameters), _SLOPE_SD**-2)
        prior[:count] = _LEVEL_SD**-2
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
        sd = _group_sd(old, rng)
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


Law: TypeAlias = NormalLaw | LogitLaw


def law_for(
    seen: Floats,
    x: Floats,
    is_label: bool,
    is_ordered: bool,
    sizes: list[int],
    rng: np.random.Generator,
) -> Law:
    """Choose a law for a column's `seen` values, given their predictors and the groupings' sizes.

    It is normal if the residuals of the column, or of its log, are roughly so. Only that law can
    draw beyond the range that was seen, as it must if the largest values tend to be missing.
    """
    donors = np.sort(seen)
    distinct, starts, ties = np.unique(donors, return_index=True, return_counts=True)
    coding = Coding.of(seen, is_label)
    if not is_label and len(distinct) > 2 and ties.max() <= max(3, _MOST_TIES * len(seen)):
        coding, residuals = _most_normal(seen, x)
        if _are_roughly_normal(residuals):
            is_whole, least = bool((seen % 1 == 0).all()), donors[0]
            # Draws from just above 0 would be wild under any log or ratio in the formula.
            lowest = -np.inf if least < 0 else least / (1e3 if coding.is_logged else 4)
            lowest = np.ceil(lowest) if is_whole else lowest
            effects = tuple(rng.normal(0, _GROUP_SD, size) for size in sizes)
            return NormalLaw(coding, is_whole, lowest, effects, np.zeros(x.shape[1]))
    if not is_label and len(distinct) > _MOST_BINS:
        # The bins are narrower in the tails, where a bin's values differ most.
        places = (1 - np.cos(np.linspace(0, np.pi, min(_MOST_BINS, 3 + len(seen) // 10) + 1))) / 2
        edges = np.searchsorted(starts, places[:-1] * len(seen))
        starts = np.unique(starts[edges.clip(max=len(starts) - 1)])
    own = (Coding.of(seen, False) if is_ordered else coding).scores(donors)
    scores = np.add.reduceat(own, starts) / (counts := np.diff(starts, append=len(seen)))[:, None]
    mode = np.r_[np.log(counts / counts.mean()), np.zeros(scores.shape[1] * (x.shape[1] - 1))]
    effects = tuple(rng.normal(0, _GROUP_SD, (scores.shape[1], size)) for size in sizes)
    return LogitLaw(coding, donors, starts, scores, effects, mode, mode)


def _most_normal(seen: Floats, x: Floats) -> tuple[Coding, Floats]:
    """Return the likelier coding for a normal regression, plain or logged, with its residuals."""
    codings = [
        Coding.of(seen, False, is_logged) for is_logged in [False, *[True] * bool(seen.min() > 0)]
    ]
    z = np.hstack([each.scores(seen) for each in codings])
    residuals = z - x @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]) / _SLOPE_SD**2, x.T @ z)
    spreads = np.log(residuals.std(axis=0) * np.ravel([each.sd for each in codings]))
    # The Jacobian puts the log's likelihood on the column's scale. It must win by a clear margin.
    spreads[1:] += np.log(seen).mean() + 3 / len(seen) if len(codings) > 1 else 0
    return codings[best := int(spreads.argmin())], residuals[:, best]


def _are_roughly_normal(residuals: Floats) -> bool:
    """Return whether skewness and kurtosis are those of a normal, or of one that lost a tail."""
    z, noise = (residuals - residuals.mean()) / residuals.std(), np.sqrt(6 / len(residuals))
    skewness, excess = np.mean(z**3), np.mean(z**4) - 3
    return bool(abs(skewness) < 1 + 2 * noise and -0.6 - 3 * noise < excess < 3 + 6 * noise)
