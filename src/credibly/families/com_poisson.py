"""Counts with mean mu, whose probabilities are in proportion to rate^y / (y!)^shape.

This is the Conway-Maxwell-Poisson distribution, set by its mean (Huang, 2017). A shape of 1 is the
Poisson, and the variance is about mu / shape.
"""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.families.base import Family
from credibly.families.com_series import com_poisson_kernel, corrections, interpolant, window
from credibly.families.parameters import FamilyParameter, ParameterValues, precision_parameter
from credibly.families.support import COUNTS
from credibly.seeds import Streams

# A tail is summed over so many counts, and integrated beyond them with so many nodes.
_SUMMED, _NODES = 64, 48
_MOST_ROUNDS = 500


@dataclass(frozen=True)
class _Law:
    """The log of a probability as y x `log_rate` - `shape` x log y! + `constant`, cell by cell."""

    log_rate: Floats
    shape: Floats
    constant: Floats

    @classmethod
    def of(cls, at: ParameterValues) -> "_Law":
        if cls not in at.memo:
            # Simulation repeats one column of eta.
            eta, shape = at.eta if at.eta.strides[1] else at.eta[:, :1], at["shape"]
            tilt, level = corrections(eta, shape, slice(2))
            at.memo[cls] = cls(shape * eta + tilt, shape, level - shape * np.exp(eta))
        return at.memo[cls]

    def log_probability(self, y: Floats) -> Floats:
        from scipy.special import gammaln

        return y * self.log_rate - self.shape * gammaln(y + 1) + self.constant

    def flat(self, cells: tuple[int, ...]) -> "_Law":
        return _Law(*(np.broadcast_to(each, cells).ravel() for each in vars(self).values()))

    def __getitem__(self, cells: Ints) -> "_Law":
        return _Law(*(each[cells] for each in vars(self).values()))


class ComPoisson(Family):
    name = "com_poisson"
    title = "Conway-Maxwell-Poisson"
    links = ("log",)
    support = COUNTS
    unimodal = True
    remedies = MappingProxyType(
        {"overdispersion": ("negative_binomial",), "excess_zeros": ("hurdle_poisson",)}
    )

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [precision_parameter("shape", 0, 1.5, start=1.0)]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        return (
            np.broadcast_to(
                _Law.of(at).log_probability(y), np.broadcast_shapes(y.shape, at.eta.shape)
            )
            + 0
        )

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        from scipy.special import gammaln

        shape = at["shape"]
        found = interpolant(at.eta, shape) if shape.ndim == 1 else None
        if found is None and shape.ndim == 1 and 0 < 3 * shape.min() < shape.max() < np.inf:
            # Draws with like shapes may share a polynomial, where all of them cannot.
            total, is_low = (
                np.empty(len(shape)),
                shape < np.sqrt(shape.min()) * np.sqrt(shape.max()),
            )
            for own in (is_low, ~is_low):
                some = ParameterValues(at.eta[:, own], at.link, {"shape": shape[own]})
                total[own] = self.total_log_density(y, some, copies)
            return total
        if found is None:
            return super().total_log_density(y, at, copies)
        (x, coefficients), weights = found, np.array([copies * y, copies])
        total = shape * (weights[0] @ at.eta - copies @ at.mu - copies @ gammaln(y + 1))
        twice, before, here = 2 * x, x, np.ones(x.shape)
        for each in coefficients[:2].swapaxes(0, 1):
            total += (each * (weights @ here)).sum(axis=0)
            before, here = here, np.subtract(twice * here, before, out=before)
        return total

    @np.errstate(all="ignore")
    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        """Return P(Y <= y), by summing outwards from y over the tail that it cuts off."""
        cells = np.broadcast_shapes(y.shape, at.eta.shape)
        law, counts, mu = (
            _Law.of(at).flat(cells),
            *(np.broadcast_to(x, cells).ravel() for x in (y, at.mu)),
        )
        is_upper = counts > mu
        way, k = np.where(is_upper, 1.0, -1.0), counts + is_upper
        tail, left = np.zeros(len(k)), np.flatnonzero(k >= 0)
        term = np.exp(law[left].log_probability(k[left]))
        for _ in range(_SUMMED):
            tail[left] += term
            step, at_k = way[left], k[left]
            term *= np.exp(
                step * (law.log_rate[left] - law.shape[left] * np.log(at_k + (step > 0)))
            )
            k[left] = at_k + step
            matters = term > 1e-14 * tail[left]
            left, term = left[matters], term[matters]
        if len(left):
            tail[left] += _smooth_tail(law[left], k[left], way[left], mu[left])
        return np.where(is_upper, 1 - tail, tail).clip(0, 1).reshape(cells)

    @np.errstate(all="ignore")
    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        """Draw by rejection from the bound on any log-concave distribution (Devroye, 1987)."""
        law, keys = _Law.of(at), streams("noise").integers(2**64, size=at.eta.size, dtype=np.uint64)
        modes = np.floor(np.exp(law.log_rate / law.shape))
        peaks, cells = law.log_probability(modes), at.eta.shape
        law, modes, peaks = (
            law.flat(cells),
            *(np.broadcast_to(x, cells).ravel() for x in (modes, peaks)),
        )
        # Past the range of the series, the noise is lost beside the mean.
        result, left = np.round(at.mu).ravel(), np.flatnonzero(np.isfinite(peaks))
        for turn in range(_MOST_ROUNDS):
            if not len(left):
                break
            height, (place, test) = np.exp(peaks[left]), _uniforms(keys[left], turn)
            flat, signed = 1 + height / 2, 2 * place - 1
            area = np.abs(signed) * (flat + 1)
            beyond = -np.log(np.minimum(flat + 1 - area, 1))
            counts = modes[left] + np.sign(signed) * np.round(
                (np.minimum(area, flat) + beyond) / height
            )
            is_kept = np.log(test) - beyond < law[left].log_probability(counts) - peaks[left]
            result[left[is_kept]] = counts[is_kept]
            left = left[~is_kept]
        return result.reshape(cells)

    def variance(self, at: ParameterValues) -> Floats:
        return np.exp(corrections(at.eta, at["shape"], slice(2, 3))[0])

    kernel = staticmethod(com_poisson_kernel)


def _uniforms(keys: Any, turn: int) -> Floats:
    """Return two uniform numbers from each cell's own key, by SplitMix64 (Steele et al., 2014).

    So a cell's draw does not depend on how many turns the others in its block need.
    """
    mixed = (
        keys + np.arange(2 * turn + 1, 2 * turn + 3, dtype=np.uint64)[:, None] * 0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
    return ((mixed ^ (mixed >> 31)) >> 11) * 2.0**-53


def _smooth_tail(law: _Law, k: Floats, way: Floats, mu: Floats) -> Floats:
    """Return the probability of k and all beyond it, by the Euler-Maclaurin formula."""
    lower, upper = window(mu, law.shape)
    start, end = k - way / 2, np.where(way > 0, np.maximum(upper, k), np.minimum(lower, k) - 0.5)
    here, before = (np.exp(law.log_probability(each)) for each in (k, k - way))
    total = (here - before) / 24
    for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
        heights = np.exp(law.log_probability(start + (end - start) * (node + 1) / 2))
        total += weight / 2 * np.abs(end - start) * heights
    return total


FAMILY = ComPoisson()
