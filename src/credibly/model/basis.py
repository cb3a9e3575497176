"""The quantities that a block's priors are for, which are what the engines draw.

A default prior is for a coefficient of the centred columns, and a user's for the coefficient that
the formula names. Either way it is that named coefficient plus multiples of those of higher degree.
So any mixture of the two kinds is a triangular change of variables, after which every prior is
independent of the others.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats
from credibly.columns import Centring


@dataclass(frozen=True, eq=False)
class Basis:
    """A triangular change of variables, from a block's drawn quantities to its coefficients.

    Drawn quantity j is named coefficient j, plus `additions[j]` times the named coefficients.
    """

    centring: Centring
    additions: Mapping[int, Floats]

    def named(self, drawn: Floats) -> Floats:
        """Return the named coefficients, from drawn quantities along the first axis."""
        values = drawn.copy() if self.additions else drawn
        for j in reversed(self.centring.order):
            if j in self.additions:
                higher = np.flatnonzero(self.additions[j])
                values[j] -= np.tensordot(self.additions[j][higher], values[higher], 1)
        return values

    def columns(self, centred: Floats) -> Floats:
        """Return the columns that the drawn quantities multiply, from the centred ones."""
        shares, none = self.centring.shares, np.zeros(centred.shape[1])
        result, is_moved = centred, none.astype(bool)
        for j in (j for j in self.centring.order if j in shares or j in self.additions):
            own, added = shares.get(j, none), self.additions.get(j, none)
            for k in np.flatnonzero((own != added) | (is_moved[j] & (added != 0))):
                result = centred.copy(order="F") if result is centred else result
                result[:, k] += (own[k] - added[k]) * centred[:, j]
                result[:, k] -= added[k] * (result[:, j] - centred[:, j])
                is_moved[k] = True
        return result
