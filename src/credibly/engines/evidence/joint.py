"""The normalised joint density of a model's outcome and parameters, on the real line."""

from itertools import pairwise

import numpy as np

from credibly.arrays import Floats
from credibly.engines.coordinates import Coordinates
from credibly.engines.prior import ordered_runs
from credibly.model import Model, Posterior
from credibly.priors import Prior

_QUANTILES = 20_000


class Scalars(Coordinates):
    """The coordinates of all parameters but the latent effects, with their normalised prior."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, model.layout.names)
        runs = ([model.priors[name] for name in run] for run in ordered_runs(model))
        self.constant = -sum(map(_log_chance_of_order, runs))

    def points(self, posterior: Posterior) -> Floats:
        """Return the coordinates of some draws."""
        values = self.values_in(posterior)
        for block in self.model.latent:
            root = posterior.blocks[block.key].root
            for name, (i, j) in zip(block.term.cor_names, block.term.pairs, strict=True):
                values[self.names.index(name)] = root[i, j] / np.linalg.norm(root[i, j:], axis=0)
        return self.unconstrained(values)

    def at(self, points: Floats) -> tuple[dict[str, Floats], Floats]:
        """Return the parameters by name, and the coordinates' log prior density."""
        values, jacobians, _ = self.constrained(points)
        total = np.log(jacobians).sum(axis=0) + self.constant
        total += sum(prior.log_density(x) for prior, x in zip(self.priors, values, strict=True))
        return dict(zip(self.names, values, strict=True)), total

    def unnormalised(self, points: Floats) -> tuple[dict[str, Floats], Floats]:
        """Return what `at` does, far sooner, but for a constant in the density."""
        values, total, _ = self.with_prior(points)
        total[(values >= self.upper[:, None]).any(axis=0)] = -np.inf
        return dict(zip(self.names, values, strict=True)), total


def _log_chance_of_order(priors: list[Prior]) -> float:
    """Return the log probability that independent draws from these priors ascend."""
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    grid = np.unique([each.frozen().ppf(shares) for each in set(priors)])
    cdfs = [np.r_[0, each.frozen().cdf(grid), 1] for each in priors]
    chance = cdfs[0]
    for _, cdf in pairwise(cdfs):
        chance = np.r_[0, np.cumsum((chance[1:] + chance[:-1]) / 2 * np.diff(cdf))]
    return float(np.log(chance[-1]))
