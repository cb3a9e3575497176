"""Regressions of one incomplete column on the other predictors: its covariate model.

Each law holds one draw of its parameters, and `updated` takes a Gibbs step to the next.
"""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.missing.cases import (
    GROUP_SD,
    SLOPE_SD,
    Cases,
    Coding,
    Lattice,
    draw_group_sd,
)
from credibly.missing.logit_law import LogitLaw

# A column has no normal law if one value holds this share of it.
_MOST_TIES = 0.15
_MOST_BINS = 20
# With less than this share of its variance left, a column follows the others too closely for bins.
_CLOSE, _LEAST_SHARE = 0.2, 0.04
# Draws from a normal law lie within about this many of its sds.
_REACH = 4.5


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
        precision.flat[:: len(precision) + 1] += SLOPE_SD**-2
        noise = np.linalg.cholesky(precision) @ rng.standard_normal(len(precision))
        slopes = np.linalg.solve(precision, weighted @ rest / self.sd**2 + noise)
        rest = rest - x @ slopes
        for at, codes in enumerate(cases.groups):
            rest, size = rest + effects[at][codes], len(effects[at])
            own = (
                np.bincount(codes, weights, size) / self.sd**2
                + draw_group_sd(effects[at], rng) ** -2
            )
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


Law: TypeAlias = NormalLaw | LogitLaw


def law_for(
    seen: Floats,
    x: Floats,
    is_clear: Bools,
    coding: Coding,
    is_ordered: bool,
    sizes: list[int],
    rng: np.random.Generator,
) -> Law:
    """Choose a law for a column's `seen` values, given their predictors and the groupings' sizes.

    It is normal if the residuals of the column, or of its log, are roughly so, or are small. Only
    that law can draw beyond the range that was seen, as it must if the largest values tend to be
    missing. The `coding` is the formula's own, and a case `is_clear` if its predictors are known.
    """
    donors, is_label, left = np.sort(seen), coding.levels is not None, 1.0
    distinct, starts, ties = np.unique(donors, return_index=True, return_counts=True)
    if not is_label and len(distinct) > 2:
        likelier, residuals = _most_normal(seen, x, is_clear)
        left, is_smooth = float(residuals.var()), ties.max() <= max(3, _MOST_TIES * len(seen))
        coding = likelier if is_smooth else coding
        if is_smooth and (left < _CLOSE or _are_roughly_normal(residuals)):
            is_whole, least = bool((seen % 1 == 0).all()), donors[0]
            # Draws from just above 0 would be wild under any log or ratio in the formula.
            lowest = -np.inf if least < 0 else least / (1e3 if coding.is_logged else 4)
            lowest = np.ceil(lowest) if is_whole else lowest
            effects = tuple(rng.normal(0, GROUP_SD, size) for size in sizes)
            return NormalLaw(coding, is_whole, lowest, effects, np.zeros(x.shape[1]))
    if not is_label and len(distinct) > _MOST_BINS:
        # The bins are narrower in the tails, where a bin's values differ most.
        places = (1 - np.cos(np.linspace(0, np.pi, min(_MOST_BINS, 3 + len(seen) // 10) + 1))) / 2
        edges = np.searchsorted(starts, places[:-1] * len(seen))
        starts = np.unique(starts[edges.clip(max=len(starts) - 1)])
    own = (Coding.of(seen, False) if is_ordered else coding).scores(donors)
    scores = np.add.reduceat(own, starts) / (counts := np.diff(starts, append=len(seen)))[:, None]
    mode = np.r_[np.log(counts / counts.mean()), np.zeros(scores.shape[1] * (x.shape[1] - 1))]
    effects = tuple(rng.normal(0, GROUP_SD, (scores.shape[1], size)) for size in sizes)
    return LogitLaw(
        coding, donors, starts, scores, effects, mode, mode, 1 / max(left, _LEAST_SHARE)
    )


def _most_normal(seen: Floats, x: Floats, is_clear: Bools) -> tuple[Coding, Floats]:
    """Return the likelier coding for a normal regression, plain or logged, with its residuals."""
    codings = [
        Coding.of(seen, False, is_logged) for is_logged in [False, *[True] * bool(seen.min() > 0)]
    ]
    seen, x = seen[is_clear], x[is_clear]
    z = np.hstack([each.scores(seen) for each in codings])
    residuals = z - x @ np.linalg.solve(x.T @ x + np.eye(x.shape[1]) / SLOPE_SD**2, x.T @ z)
    residuals *= np.sqrt(len(x) / max(len(x) - x.any(axis=0).sum(), 1))
    spreads = np.log((residuals.std(axis=0) + 1e-12) * np.ravel([each.sd for each in codings]))
    # The Jacobian puts the log's likelihood on the column's scale. It must win by a clear margin.
    spreads[1:] += np.log(seen).mean() + 3 / len(seen) if len(codings) > 1 else 0
    return codings[best := int(spreads.argmin())], residuals[:, best]


def _are_roughly_normal(residuals: Floats) -> bool:
    """Return whether skewness and kurtosis are those of a normal, or of one that lost a tail."""
    z, noise = (residuals - residuals.mean()) / residuals.std(), np.sqrt(6 / len(residuals))
    skewness, excess = np.mean(z**3), np.mean(z**4) - 3
    return bool(abs(skewness) < 1 + 2 * noise and -0.6 - 3 * noise < excess < 3 + 6 * noise)
