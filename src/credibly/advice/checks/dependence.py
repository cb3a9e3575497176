"""Data sets without misfit whose rows are as dependent as those of a survey.

The checks work on rows that were drawn again in proportion to their weights. Copies of a row, and
rows of a cluster, are then alike. Tests of the mean allow for that by the wild cluster bootstrap
(Cameron, Gelbach and Miller, 2008), and the others by a Gaussian copula.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.sampling import leverage_of_clusters

_MOST_LEVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Dependence:
    """Each row's cluster, the row of the table that it is a copy of, and its residual.

    The residuals are orthogonal to the `basis` of the model's columns.
    """

    clusters: Ints
    positions: Ints
    residuals: Floats
    basis: Floats

    @cached_property
    def _codes(self) -> Ints:
        return np.unique(self.clusters, return_inverse=True)[1]

    @cached_property
    def _originals(self) -> tuple[Ints, Ints]:
        """The first copy of each row, and for every copy the number of its row."""
        return np.unique(self.positions, return_index=True, return_inverse=True)[1:]

    @cached_property
    def _unshrunk(self) -> Floats:
        """The residuals, with the shrinkage undone that each cluster's own leverage causes."""
        residuals = self.residuals.copy()
        for rows, left, leverages, _ in leverage_of_clusters(self.basis, self._codes):
            growth = (1 - leverages.clip(max=_MOST_LEVERAGE)) ** -0.5 - 1
            residuals[rows] += left @ (growth * (residuals[rows] @ left))
        return residuals

    def flipped(self, count: int, rng: np.random.Generator) -> Floats:
        """Return the residuals in `count` data sets, with a random sign for each cluster."""
        signs = rng.choice([-1.0, 1.0], (self._codes.max() + 1, count))
        return self._unshrunk[:, None] * signs[self._codes]

    @cached_property
    def correlation(self) -> float:
        """The mean product of the standardised residuals of two rows in the same cluster."""
        first = self._originals[0]
        z, codes = self.residuals[first] - self.residuals[first].mean(), self._codes[first]
        sizes, squares = np.bincount(codes), z @ z
        products, pairs = np.sum(np.bincount(codes, z) ** 2) - squares, sizes @ (sizes - 1)
        return float(np.clip(products / pairs * len(z) / squares, 0, 1)) if pairs and squares else 0

    @property
    def inflation(self) -> float:
        """The factor by which the dependence raises the variance of a total over the rows."""
        copies, sizes = np.bincount(self._originals[1]), np.bincount(self._codes)
        shared = self.correlation * (sizes @ sizes) + (1 - self.correlation) * (copies @ copies)
        return float(shared / len(self.clusters))

    def normal(self, count: int, rng: np.random.Generator) -> Floats:
        """Return standard normal scores in `count` data sets, correlated as the residuals are."""
        first, rows = self._originals
        own = rng.standard_normal((len(first), count))[rows]
        shared = rng.standard_normal((self._codes.max() + 1, count))[self._codes]
        return np.sqrt(self.correlation) * shared + np.sqrt(1 - self.correlation) * own

    def rearranged(self, outcomes: Floats, rng: np.random.Generator) -> Floats:
        """Return independent outcomes, moved among the data sets to follow the `normal` scores."""
        first, rows = self._originals
        ranks = self.normal(outcomes.shape[1], rng).argsort(axis=1).argsort(axis=1)
        return np.take_along_axis(np.sort(outcomes[first], axis=1)[rows], ranks, axis=1)
