"""The normalised joint density of a model's outcome and parameters, on the real line."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from credibly.arrays import Floats
from credibly.engines.prior import ordered_runs
from credibly.engines.unbounded import Unbounded
from credibly.model import Model, Posterior
from credibly.model.covariance import partial_priors
from credibly.priors import Prior

_QUANTILES = 20_000


class Scalars:
    """The parameters other than latent effects, as coordinates x points on the real line.

    A correlation stands for its partial correlation, so that the priors are independent but for
    the order of any thresholds.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.names, priors = model, model.layout.names, dict(model.priors)
        for block in model.latent:
            priors |= partial_priors(block.term, priors)
        if linked := model.correlation:
            priors |= zip(linked.names, linked.sampled_priors(priors), strict=True)
        self.priors = [priors[name] for name in self.names]
        self.follows = np.flatnonzero([each.follows for each in model.layout.parameters])
        # An ordered parameter's coordinate is the log of its gap above the one before.
        ranges = [
            replace(p, lower=0) if j in self.follows else p for j, p in enumerate(self.priors)
        ]
        self.map = Unbounded(ranges)
        self.constant = sum(np.log(b - a) for _, a, b in self.map.bounds if b < np.inf)
        for run in ordered_runs(model):
            self.constant -= _log_chance_of_order([priors[name] for name in run])

    def points(self, posterior: Posterior) -> Floats:
        """Return the coordinates of some draws."""
        values = np.vstack([posterior.blocks[b.key].values for b in self.model.layout.blocks])
        for block in self.model.latent:
            root = posterior.blocks[block.key].root
            for name, (i, j) in zip(block.term.cor_names, block.term.pairs, strict=True):
                values[self.names.index(name)] = root[i, j] / np.linalg.norm(root[i, j:], axis=0)
        values[self.follows] -= values[self.follows - 1]
        return self.map.points(values)

    def at(self, points: Floats) -> tuple[dict[str, Floats], Floats]:
        """Return the parameters by name, and the coordinates' log prior density."""
        values, total = self._values(points)
        total += sum(prior.log_density(x) for prior, x in zip(self.priors, values, strict=True))
        return dict(zip(self.names, values, strict=True)), total + self.constant

    def unnormalised(self, points: Floats) -> tuple[dict[str, Floats], Floats]:
        """Return what `at` does, far sooner, but for a constant in the density."""
        values, total = self._values(points)
        for prior, x in zip(self.priors, values, strict=True):
            total += np.where(x < prior.upper, prior.log_kernel(x), -np.inf)
        return dict(zip(self.names, values, strict=True)), total

    def _values(self, points: Floats) -> tuple[Floats, Floats]:
        values, log_jacobian = self.map.values(points)
        for j in self.follows:
            values[j] += values[j - 1]
        return values, log_jacobian


def _log_chance_of_order(priors: list[Prior]) -> float:
    """Return the log probability that independent draws from these priors ascend."""
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    grid = np.unique([each.frozen().ppf(shares) for each in set(priors)])
    cdfs = [np.r_[0, each.frozen().cdf(grid), 1] for each in priors]
    chance = cdfs[0]
    for _, cdf in pairwise(cdfs):
        chance = np.r_[0, np.cumsum((chance[1:] + chance[:-1]) / 2 * np.diff(cdf))]
    return float(np.log(chance[-1]))
