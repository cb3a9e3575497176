"""A model's scalar parameters as unconstrained coordinates."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from credibly.arrays import Floats
from credibly.engines.sampler.packing import prior_table
from credibly.engines.sampler.starts import Starts
from credibly.engines.transforms import constrained, unconstrained
from credibly.model import BlockDraws, Model, Posterior
from credibly.model.covariance import cholesky_root
from credibly.priors import Prior
from credibly.priors.kernels import log_kernel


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
        # For the same reason, so does a curve's positive coefficient that has effects beside it.
        beside = {n for each in model.mean.inner if each.latent for n in each.coefficients.names}
        for j in (j for j, name in enumerate(names) if name in beside):
            if np.isfinite(table.lower[j]) and table.upper[j] == np.inf:
                table.is_soft[j], table.unit[j] = 1, (values[0, j] - table.lower[j]) / 8
        transforms = table.lower, table.upper, table.origin, table.unit, table.is_soft
        gaps = values - follows * np.roll(values, 1, axis=1)
        self.guesses = unconstrained(gaps, *transforms)
        self.bounded = np.flatnonzero(np.isfinite(table.lower))
        self._bounded = [
            (j, [each[j].item() for each in transforms]) for j in self.bounded.tolist()
        ]
        self._following = np.flatnonzero(follows)[::-1].tolist()
        self._kernels = [
            (
                code,
                np.flatnonzero(table.codes == code),
                tuple(table.arguments[table.codes == code].T[..., None]),
            )
            for code in np.unique(table.codes).tolist()
        ]

    @property
    def precisions(self) -> Floats:
        """The precision of a normal that stands in for each unbounded prior, and otherwise 0."""
        return np.array([p.arguments[-1] ** -2.0 if p.lower == -np.inf else 0 for p in self.priors])

    @np.errstate(all="ignore")
    def expanded(self, q: Floats) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
        """Return the parameters, the coordinates' log prior density, and the chain rule.

        The chain rule takes a gradient in the parameters to one in the coordinates, and adds the
        prior's.
        """
        table, log_prior = self.table, np.zeros(q.shape[1])
        values, slopes = table.origin[:, None] + table.unit[:, None] * q, np.empty(q.shape)
        jacobians = []
        for j, transform in self._bounded:
            values[j], *own = constrained(q[j], *transform)
            log_prior += np.log(own[0])
            jacobians.append(own)
            if table.follows[j]:
                values[j] += values[j - 1]
        for code, which, arguments in self._kernels:
            terms, slopes[which] = log_kernel(code, values[which], *arguments)
            log_prior += terms.sum(axis=0)

        def pull_back(gradient: Floats) -> Floats:
            total = gradient + slopes
            for j in self._following:
                total[j - 1] += total[j]
            result = total * table.unit[:, None]
            for (j, _), (jacobian, d_log) in zip(self._bounded, jacobians, strict=True):
                result[j] = total[j] * jacobian + d_log
            return result

        return values, log_prior, pull_back


def posterior_of(
    model: Model, named: Mapping[str, Floats], free: Mapping[str, Floats]
) -> Posterior:
    """Return a posterior from the draws of its scalars, and of each latent term's coordinates.

    A correlation's draws are of its partial correlation.
    """
    blocks, size = {}, len(next(iter(named.values())))
    for block in model.latent:
        term = block.term
        effects, own = term.structure.constrained(free[block.key]), term.hyperparameters
        blocks[block.key] = block.draws_of(
            effects, cholesky_root(term, named), *(named[name] for name in own)
        )
    for each in (each for each in model.layout.blocks if each.key not in blocks):
        blocks[each.key] = BlockDraws.of(
            np.reshape([named[name] for name in each.names], (-1, size))
        )
    return Posterior(blocks)
