"""Errors with any correlation among a subject's visits.

By default each pair's partial correlation, given the visits before both, is uniform. An LKJ
prior pulls strong correlations down, and the sds with them: with ten
visits it can narrow the interval for a treatment's effect by a quarter.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from credibly.arrays import Floats
from credibly.columns import LatentTerm
from credibly.model.blocks import BlockDraws, Priors
from credibly.model.correlation import ResidualCorrelation
from credibly.model.covariance import cholesky_root, partial_priors
from credibly.priors import Parameter, Prior
from credibly.rows import Times
from credibly.structure import Independent


@dataclass(frozen=True, eq=False)
class Unstructured(ResidualCorrelation):
    """A correlation for each pair of visits. The values that are drawn are partial correlations.

    They are named and drawn as those of a `term` with an effect for each visit would be.
    """

    kind = "unstr"

    term: LatentTerm

    @classmethod
    def at(cls, times: Times) -> Self:
        term = LatentTerm(
            name=times.name,
            levels=(),
            structure=Independent(0),
            effects=times.visits,
            correlated=True,
        )
        prior, drawn = Prior("uniform", (-1.0, 1.0)), "partial correlation"
        parameters = (
            Parameter(name, prior, -1, 1, term=cls.kind, is_correlation=True, drawn_as=drawn)
            for name in term.cor_names
        )
        return cls(cls.kind, tuple(parameters), times, term)

    def pair_codes(self, first: Floats, second: Floats) -> Floats:
        """Count the pairs from 1, in the order of their names. A visit with itself is 0."""
        later, earlier = np.maximum(first, second), np.minimum(first, second)
        return (later * (later - 1) / 2 + earlier + 1) * (later > earlier)

    def covariances(self, values: Floats, codes: Floats) -> Floats:
        one = np.ones_like(values[0])
        named = dict(zip(self.names, values, strict=True)) | dict.fromkeys(self.term.sd_names, one)
        root, pairs = cholesky_root(self.term, named), [(0, 0), *self.term.pairs]
        return np.array(
            [(root[i] * root[j]).sum(axis=0) for i, j in (pairs[int(c)] for c in codes)]
        )

    def sampled_priors(self, priors: Priors) -> list[Prior]:
        if priors[self.names[0]].name != "lkj":
            return super().sampled_priors(priors)
        return list(partial_priors(self.term, priors).values())

    def reported(self, draws: BlockDraws) -> Floats:
        return self.covariances(draws.values, np.arange(1.0, len(self.names) + 1))
