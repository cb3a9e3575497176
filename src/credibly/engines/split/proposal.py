"""Proposals for the hyperparameters: independent ones from an adapted mixture, and local steps."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.engines.metropolis import normalised
from credibly.engines.proposals import Mixture
from credibly.engines.split.hyperparameters import Hyperparameters, PriorPoints
from credibly.engines.split.reference import Reference

_LARGEST_LOG_WEIGHT = 2.0
# Importance samples for each hyperparameter.
_GUIDED = 200


@dataclass(frozen=True)
class Proposer:
    """Proposals for the hyperparameters, whose log densities have the `mixture`'s subtracted.

    The difference between two of those is then the prior's part of a Metropolis ratio.
    """

    prior: Hyperparameters
    mixture: Mixture | None

    def at(self, points: Floats) -> PriorPoints:
        """Return the prior at some points, with its density divided by the mixture's."""
        values = self.prior.at(points)
        if self.mixture:
            values.log_density[:] -= self.mixture.log_density(points)
        return values

    def independent(
        self, count: int, lanes: int, rng: np.random.Generator
    ) -> Iterator[PriorPoints]:
        """Yield `count` independent proposals for each lane, which are all evaluated at once."""
        assert self.mixture is not None
        drawn = self.at(self.mixture.draw(count * lanes, rng))
        for start in range(0, count * lanes, lanes):
            yield drawn.of(slice(start, start + lanes))

    def near(self, points: Floats, rng: np.random.Generator) -> tuple[PriorPoints, Floats]:
        """Return a random walk's step, and the term that cancels the mixture in its log ratio."""
        assert self.mixture is not None
        scale = self.mixture.components.scale[-1] / np.sqrt(len(points))
        moved = points + scale @ rng.standard_normal(points.shape)
        before, after = np.split(self.mixture.log_density(np.hstack([points, moved])), 2)
        values = self.prior.at(moved)
        values.log_density[:] -= after
        return values, after - before

    def refitted(
        self, moves: list[Floats], ratios: Floats, guide: Reference | None, rng: np.random.Generator
    ) -> "Proposer":
        """Fit the mixture to both ends of some independent moves, given their log ratios.

        A proposal's acceptance ratio is an unbiased importance weight for it, so a tail that the
        mixture lacks is found before any chain has stayed there. A reference that is near the
        posterior can `guide` it too, by importance sampling that needs no pass over the rows.
        """
        assert self.mixture is not None
        weights = np.r_[np.ones(len(ratios)), np.exp(np.minimum(ratios, _LARGEST_LOG_WEIGHT))]
        points = np.hstack(list(np.concatenate(moves, axis=2)))
        if guide:
            drawn = self.at(self.mixture.draw(_GUIDED * len(points), rng))
            blocks = row_blocks(len(drawn.log_density), len(guide.lower) // 4)
            logs = np.hstack([guide.log_marginal(drawn.of(block)) for block in blocks])
            logs = np.nan_to_num(logs, nan=-np.inf)
            # Rounding ruins the approximation where an sd is all but 0.
            own = normalised(np.minimum(logs, np.quantile(logs, 0.9) + _LARGEST_LOG_WEIGHT))
            points, weights = np.hstack([points, drawn.points]), np.r_[weights, 3 * own]
        try:
            return Proposer(self.prior, self.mixture.refitted(points, weights, rng))
        except np.linalg.LinAlgError:  # Chains that never move leave a component too few points.
            return self
