"""A sampling design as arrays, and the variance that it gives to a total over the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from credibly.arrays import Bools, Floats, Ints

# The largest multipliers of a t with very few degrees of freedom would overflow a log link.
_RAREST_MULTIPLIER = 0.005
NOTABLE_LEVERAGE = 0.03
# A cluster with more leverage shows too little of its own noise, and is not enlarged any further.
MOST_LEVERAGE = 0.5


@dataclass(frozen=True, eq=False)
class Stage:
    """One stage of sampling, in which units were drawn within strata.

    `units` has each row's unit, and `strata` each unit's stratum. A stratum's sum of squares is
    multiplied by its entry in `factors`. A unit stays when all its rows have gone, with a total
    of 0, which is what makes the variance right for a subset.
    """

    units: Ints
    strata: Ints
    factors: Floats

    @classmethod
    def of(cls, rows: int) -> "Stage":
        """Return the stage in which so many rows were drawn independently."""
        return cls(np.arange(rows), np.zeros(rows, np.intp), np.ones(1))

    def contrasts(self, values: Floats) -> Floats:
        """Return each unit's total of rows x columns, less its stratum's mean, and scaled.

        A stratum with one unit is centred at 0, which is the mean of all the units.
        """
        totals, sizes = _sums(self.units, values, len(self.strata)), np.bincount(self.strata)
        means = _sums(self.strata, totals, len(sizes)) * ((sizes > 1) / sizes)[:, None]
        return (totals - means[self.strata]) * np.sqrt(self.factors)[self.strata, None]

    def jackknife_factors(self, shares: Floats) -> Floats:
        """Return by how much the jackknife enlarges each unit's contrast, for a weighted mean."""
        own, sizes = np.bincount(self.units, shares, len(self.strata)), np.bincount(self.strata)
        added = ((sizes > 1) / (sizes - 1).clip(1))[self.strata]
        total = 1 + added * np.bincount(self.strata, own)[self.strata]
        return 1 / (total - np.minimum((1 + added) * own, MOST_LEVERAGE * total))

    def count(self) -> tuple[int, int]:
        """Return the numbers of units and of strata that still have rows."""
        present = np.flatnonzero(np.bincount(self.units))
        return len(present), int(np.count_nonzero(np.bincount(self.strata[present])))


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """How some rows were sampled: their `weights` as the table has them, and the `stages`.

    Rows that are `outside` the subset have a weight of 0. `lonely` names the strata that have a
    single cluster. `df` is the degrees of freedom of the rows that were fitted.
    """

    weights: Floats
    stages: tuple[Stage, ...]
    outside: Bools
    lonely: tuple[str, ...] = ()
    df: int = 0

    def __getitem__(self, which: slice | Ints | Bools) -> "SampleDesign":
        stages = tuple(replace(each, units=each.units[which]) for each in self.stages)
        return replace(
            self, weights=self.weights[which], stages=stages, outside=self.outside[which]
        )

    @property
    def clusters(self) -> Ints:
        """Each row's primary sampling unit, which without clusters is the row itself."""
        return self.stages[0].units

    @property
    def strata(self) -> Ints:
        """Each row's stratum."""
        return self.stages[0].strata[self.clusters]

    @property
    def relative_weights(self) -> Floats:
        """The weights, scaled to a mean of 1."""
        return self.weights / self.weights.mean()

    @property
    def has_clusters(self) -> bool:
        """Whether any two rows were sampled together."""
        return self.stages[0].count()[0] < len(self.weights)

    def holds(self, groups: Ints) -> bool:
        """Return whether each of some groups of the rows lies within one cluster."""
        return is_nested(groups, self.clusters)

    def fitted_to(self, used: Bools) -> "SampleDesign":
        """Return the design with the degrees of freedom of the `used` rows: units less strata.

        They are those of the first stage that was not a census.
        """
        stages = self[used].stages
        units, strata = next((each for each in stages if each.factors.any()), stages[0]).count()
        return replace(self, df=units - strata)

    def contrasts(self, values: Floats) -> Floats:
        """Return a matrix whose cross product is the covariance of the totals of rows x columns.

        The `values` are weighted already, and each column adds up to 0.
        """
        return np.vstack([stage.contrasts(values) for stage in self.stages])

    def se_of_total(self, values: Floats) -> float:
        """Return the standard error of the number of rows times the weighted mean of `values`."""
        weights = self.relative_weights
        centred = weights * (values - np.average(values, weights=weights))
        return float(np.linalg.norm(self.contrasts(centred[:, None])))


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Return whether rows that share an `inner` code always share the `outer` one."""
    home = np.empty(inner.max() + 1, np.intp)
    home[inner] = outer
    return bool((home[inner] == outer).all())


def leverage_of_clusters(
    basis: Floats, clusters: Ints
) -> Iterator[tuple[Ints, Floats, Floats, Floats]]:
    """Yield the rows of each cluster that has notable leverage in an orthonormal `basis`.

    With them come their left singular vectors, the leverages, and the right singular vectors.
    """
    order, sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
    totals, ends = np.bincount(clusters, np.vecdot(basis, basis)), np.cumsum(sizes)
    for cluster in np.flatnonzero(totals > NOTABLE_LEVERAGE):
        rows = order[ends[cluster] - sizes[cluster] : ends[cluster]]
        left, values, right = np.linalg.svd(basis[rows], full_matrices=False)
        yield rows, left, values**2, right


def t_multipliers(df: float, size: int, rng: np.random.Generator) -> Floats:
    """Return evenly spread factors, in random order, that turn normal draws into Student's t."""
    from scipy.special import chdtri

    tails = ((rng.permutation(size) + 0.5) / size).clip(max=1 - _RAREST_MULTIPLIER)
    return np.sqrt(df / chdtri(df, tails))


def _sums(codes: Ints, values: Floats, count: int) -> Floats:
    return np.column_stack([np.bincount(codes, column, count) for column in values.T])
