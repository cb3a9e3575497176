"""y successes in some trials, whose probability in each row is beta(mu * phi, (1 - mu) * phi)."""

import math

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, Family, changes
from credibly.families.beta import beta_shapes
from credibly.families.binomial import Binomial
from credibly.families.links import log_expit, log_probabilities
from credibly.families.negative_binomial import log_rising
from credibly.families.parameters import FamilyParameter, ParameterValues, precision_parameter
from credibly.seeds import Streams

# With more terms than this on both sides of y, an integral is cheaper than their sum.
_MOST_TERMS = 300
_NODES = 16
# Below this, one minus the upper tail has lost too many digits to cancellation.
_LEAST_DIFFERENCE = 1e-6


class BetaBinomial(Family):
    name = "beta_binomial"
    title = "beta-binomial"
    links = Binomial.links
    support = Binomial.support
    unimodal = True

    def parameters(self, spread: float) -> list[FamilyParameter]:
        # The prior is narrower than the beta's, since data that look binomial set no upper limit.
        return [precision_parameter("phi", 3, 3, start=10.0)]

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        a, b = beta_shapes(at)
        return _log_ways(a, y) + _log_ways(b, at.trials - y) - _log_ways(at["phi"], at.trials)

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        if at["phi"].ndim == 2:
            return super().total_log_density(y, at, copies)
        (a, b), (trials, position) = beta_shapes(at), np.unique(at.trials, return_inverse=True)
        shared = np.bincount(position.ravel(), copies) @ _log_ways(at["phi"], trials[:, None])
        return copies @ (_log_ways(a, y[:, None]) + _log_ways(b, at.trials - y[:, None])) - shared

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        y, n, a, b = np.broadcast_arrays(y, at.trials, *beta_shapes(at))
        result, is_inside = 1.0 * (y >= n), (y >= 0) & (y < n)
        low = is_inside & (y <= _MOST_TERMS)
        high = is_inside & ~low & (n - y <= _MOST_TERMS)
        result[low] = _summed(y[low], n[low], a[low], b[low])
        result[high] = 1 - _summed((n - y - 1)[high], n[high], b[high], a[high])
        rest = is_inside & ~low & (result < _LEAST_DIFFERENCE)
        result[rest] = _integrated(y[rest], n[rest], a[rest], b[rest])
        return np.clip(result, 0, 1)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        chances = streams("mixing").beta(*beta_shapes(at))
        return streams("noise").binomial(np.asarray(at.trials, np.int64), chances).astype(float)

    def mean(self, at: ParameterValues) -> Floats:
        return at.trials * at.mu

    def variance(self, at: ParameterValues) -> Floats:
        return self.mean(at) * np.exp(at.log_rest) * (at["phi"] + at.trials) / (at["phi"] + 1)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        y, trials = batch.y, batch.trials
        phi = whole = d_whole = 0.0
        for i in range(len(y)):
            if changes(batch.eta[1], i) or changes(trials, i):
                phi = math.exp(batch.eta[1, i])
                whole, d_whole = log_rising(phi, trials[i], wants_gradient)
            log_p, log_q, d_log_p, d_log_q = log_probabilities(batch.link, batch.eta[0, i])
            a, b = phi * math.exp(log_p), phi * math.exp(log_q)
            successes, d_a = log_rising(a, y[i], wants_gradient)
            failures, d_b = log_rising(b, trials[i] - y[i], wants_gradient)
            batch.log_lik[i] = successes + failures - whole
            batch.d_eta[0, i] = a * d_a * d_log_p + b * d_b * d_log_q
            batch.d_eta[1, i] = a * d_a + b * d_b - phi * d_whole


def _log_ways(shape: Floats, count: Floats | float) -> Floats:
    """Return the log of the binomial coefficient (shape + count - 1) choose count."""
    from scipy.special import betaln

    return -betaln(shape, count + 1) - np.log(shape + count)


def _summed(y: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    """Return P(Y <= y) by summing the probabilities, each by recurrence from the one before."""
    order = np.argsort(-y, kind="stable")
    y, n, a, b = y[order], n[order], a[order], b[order]
    log_term = _log_ways(b, n) - _log_ways(a + b, n)
    total = np.exp(log_term)
    for k in range(int(y.max(initial=0))):
        going = slice(np.searchsorted(-y, -k))
        left = n[going] - k
        log_term[going] += np.log(left * (a[going] + k) / ((k + 1) * (b[going] + (left - 1))))
        total[going] += np.exp(log_term[going])
    total[order] = total.copy()
    return total


def _integrated(y: Floats, n: Floats, a: Floats, b: Floats) -> Floats:
    """Return P(Y <= y) as the probability that a beta(a, b) lies below a beta(y + 1, n - y).

    The narrower one's density times the other's smaller tail is integrated by Gauss-Hermite
    quadrature in the log odds, centred where the two meet.
    """
    from scipy.special import betainc, betaln, expit

    row, count = np.array([a, b]), np.array([y + 1, n - y])
    row_is_narrow, is_lower_tail = a + b > n + 1, (y + 1) * b < (n - y) * a
    narrow, wide = np.where(row_is_narrow, row, count), np.where(row_is_narrow, count, row)
    side = np.where(row_is_narrow == is_lower_tail, -1, 1)
    wide = np.where(side < 0, wide[::-1], wide)
    centre = np.log(a + y + 1) - np.log(b + n - y)
    sd = ((narrow.sum(axis=0) + 0.8 * wide.sum(axis=0)) * expit(centre) * expit(-centre)) ** -0.5
    constant, tail = np.log(sd) - betaln(*narrow), np.zeros(len(y))
    for node, weight in zip(*np.polynomial.hermite_e.hermegauss(_NODES), strict=True):
        z = centre + node * sd
        log_density = narrow[0] * log_expit(z) + narrow[1] * log_expit(-z) + constant
        tail += weight * np.exp(log_density + node**2 / 2) * betainc(*wide, expit(side * z))
    return np.where(is_lower_tail, tail, 1 - tail)


FAMILY = BetaBinomial()
