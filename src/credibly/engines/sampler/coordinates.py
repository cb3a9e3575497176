"""A model's scalar parameters as unconstrained coordinates."""

from collections.abc import Mapping, Sequence

import numpy as np

from credibly.arrays import Floats
from credibly.engines.sampler.packing import prior_table
from credibly.engines.sampler.starts import Starts
from credibly.engines.transforms import constrained, unconstrained
from credibly.model import Model
from credibly.priors import Prior


class Coordinates:
    """The coordinates of the parameters in `names`. Arrays are parameters x points.

    `table` has their priors and transforms, as compiled code reads them. Each row of `guesses` is
    a point from which to search for the mode.
    """

    def __init__(
        self, model: Model, names: Sequence[str], priors: Mapping[str, Prior], starts: Starts
    ) -> None:
        self.priors = [priors[name] for name in names]
        values = np.array([[guess[name] for name in names] for guess in starts.guesses])
        self.table = table = prior_table(self.priors, values[0], [starts.units[n] for n in names])
        ordered = {p.name for block in model.layout.blocks for p in block.parameters if p.follows}
        follows = np.array([name in ordered for name in names], bool)
        # The gap above an ordered parameter's predecessor grows in step with its coordinate. If it
        # grew exponentially, a sure value above an unsure one would lie along a curved ridge.
        table.follows[:] = table.is_soft[:] = follows
        table.lower[follows], table.unit[follows] = 0, 1
        self._transforms = table.lower, table.upper, table.origin, table.unit, table.is_soft
        gaps = values - follows * np.roll(values, 1, axis=1)
        self.guesses = unconstrained(gaps, *self._transforms)

    @np.errstate(all="ignore")
    def values(self, q: Floats) -> tuple[Floats, Floats]:
        """Return the parameters, and the log of each one's Jacobian in its own coordinate."""
        values, jacobians = np.empty((2, *q.shape))
        for j, transform in enumerate(zip(*self._transforms, strict=True)):
            values[j], jacobians[j], _ = constrained(q[j], *transform)
            if self.table.follows[j]:
                values[j] += values[j - 1]
        return values, np.log(jacobians)

    def log_priors(self, values: Floats, log_jacobians: Floats) -> Floats:
        """Return each coordinate's term in the log prior density."""
        each = zip(self.priors, values, strict=True)
        return log_jacobians + [prior.log_kernel(value) for prior, value in each]
