"""A model's scalar parameters as coordinates that range over the real line.

Arrays are parameters x points. A correlation stands for its partial correlation, so that the priors
are independent. A parameter that must exceed the one before it has the coordinate of that gap.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.engines.transforms import constrained, unconstrained
from credibly.model import BlockDraws, LatentBlock, Model, Posterior
from credibly.model.covariance import cholesky_root, partial_priors
from credibly.priors import Prior
from credibly.priors.kernels import log_kernel


class IndependentPriors:
    """Some priors, as the `codes` and `arguments` that `priors.kernels` takes."""

    def __init__(self, priors: Sequence[Prior]) -> None:
        kernels = [prior.for_kernel() for prior in priors]
        self.codes = codes = np.array([code for code, _ in kernels], np.int64)
        self.arguments = np.array([arguments for _, arguments in kernels], float).reshape(-1, 3)
        self._by_code = [
            (code, np.flatnonzero(codes == code), tuple(self.arguments[codes == code].T[..., None]))
            for code in np.unique(codes).tolist()
        ]

    def log_kernels(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each value's log prior density less a constant, and its derivative."""
        terms, slopes = np.empty(values.shape), np.empty(values.shape)
        for code, which, arguments in self._by_code:
            terms[which], slopes[which] = log_kernel(code, values[which], *arguments)
        return terms, slopes


class Coordinates:
    """The map between the parameters in `names` and the real line.

    `origin`, `unit` and `is_soft` are as `transforms.constrained` takes them, for all parameters or
    for each. By default a coordinate is the parameter, its log above a bound, or its logit.
    """

    def __init__(
        self,
        model: Model,
        names: Sequence[str],
        origin: Any = 0.0,
        unit: Any = 1.0,
        is_soft: Any = False,
    ) -> None:
        self.model, self.names, priors = model, names, sampled_priors(model)
        self.priors = [priors[name] for name in names]
        self.kernels = IndependentPriors(self.priors)
        ordered = {each.name for each in model.layout.parameters if each.follows}
        self.follows = np.array([name in ordered for name in names], bool)
        self.lower = np.where(self.follows, 0.0, [prior.lower for prior in self.priors])
        self.upper = np.array([prior.upper for prior in self.priors], float)
        self.origin, self.unit = (np.full(len(names), each, float) for each in (origin, unit))
        # If a gap grew exponentially, a sure value above an unsure one would lie on a curved ridge.
        self.is_soft = self.follows | np.asarray(is_soft, bool)
        self.bounded = np.flatnonzero(np.isfinite(self.lower))
        self._transforms = self.lower, self.upper, self.origin, self.unit, self.is_soft
        self._bounded = {
            j: [each[j].item() for each in self._transforms] for j in self.bounded.tolist()
        }
        self._following = np.flatnonzero(self.follows).tolist()

    def unconstrained(self, values: Floats) -> Floats:
        """Return the coordinates of some values. One outside its range is first moved inside."""
        gaps = values - self.follows[:, None] * np.roll(values, 1, axis=0)
        return unconstrained(gaps.T, *self._transforms).T

    @np.errstate(all="ignore")
    def constrained(self, q: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the parameters, each one's Jacobian, and the derivative of its log."""
        values = self.origin[:, None] + self.unit[:, None] * q
        jacobians, d_logs = self.unit[:, None].repeat(q.shape[1], axis=1), np.zeros(q.shape)
        for j, transform in self._bounded.items():
            values[j], jacobians[j], d_logs[j] = constrained(q[j], *transform)
        for j in self._following:
            values[j] += values[j - 1]
        return values, jacobians, d_logs

    @np.errstate(all="ignore")
    def with_prior(self, q: Floats) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
        """Return the parameters, the coordinates' log prior density, and the chain rule.

        The density lacks a constant. The chain rule takes a log-likelihood's gradient in the
        parameters to the log posterior's in the coordinates.
        """
        values, jacobians, d_logs = self.constrained(q)
        terms, slopes = self.kernels.log_kernels(values)
        for j in self._bounded:
            terms[j] += np.log(jacobians[j])

        def pull_back(gradient: Floats) -> Floats:
            total = gradient + slopes
            for j in reversed(self._following):
                total[j - 1] += total[j]
            return total * jacobians + d_logs

        return values, terms.sum(axis=0), pull_back

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """The positions in `names` of each block's parameters, for blocks that have all there."""
        at = {name: j for j, name in enumerate(self.names)}
        blocks = (block for block in self.model.layout.blocks if at.keys() >= {*block.names})
        return {block.key: [at[name] for name in block.names] for block in blocks}

    @cached_property
    def simplexes(self) -> list[list[int]]:
        """The positions in `names` of the shares of each simplex."""
        owners = {each.name: each.simplex for each in self.model.layout.parameters}
        found: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            if owner := owners[name]:
                found.setdefault(owner, []).append(j)
        return list(found.values())

    def values_in(self, posterior: Posterior) -> Floats:
        """Return these parameters' draws from a posterior."""
        values = np.empty((len(self.names), posterior.size))
        for key, own in self.places.items():
            values[own] = posterior.blocks[key].values
        return values

    def posterior(self, values: Floats) -> Posterior:
        """Return these parameters' values as a posterior that has no latent effects."""
        return Posterior({key: BlockDraws.of(values[own]) for key, own in self.places.items()})


def names_outside_latent_terms(model: Model) -> list[str]:
    """Return the names of a model's parameters, without those of its latent terms."""
    blocks = (block for block in model.layout.blocks if not isinstance(block, LatentBlock))
    return [name for block in blocks for name in block.names]


def sampled_priors(model: Model) -> dict[str, Prior]:
    """Return a model's priors, with each correlation's replaced by its partial correlation's."""
    priors = dict(model.priors)
    for block in model.latent:
        priors |= partial_priors(block.term, model.priors)
    if model.correlation:
        priors |= zip(
            model.correlation.names, model.correlation.sampled_priors(priors), strict=True
        )
    return priors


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
