"""Each row's score and curvature in a model's parameters, for any family and any predictor.

Both are finite differences of the row's log-likelihood in the family's parameters, carried to the
model's by the chain rule. A difference in the mean's predictor spans its posterior spread, so it
gives the posterior average of the derivative, even at a kink. The others are short, since long
steps in two inputs at once can make the curvature negative.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.engines.coordinates import Coordinates, names_outside_latent_terms
from credibly.errors import ModelError
from credibly.families import LINKS, Link, ParameterValues
from credibly.families.censoring import log_lik
from credibly.model import Model, Posterior
from credibly.rows import MEAN, Rows

# Steps, in posterior sds. A central difference this wide matches the mean over a normal.
_MEAN_STEP, _OTHER_STEP, _JACOBIAN_STEP = np.sqrt(3), 0.05, 1e-4
_DRAWS_FOR_SPREAD = 100
# On a log or logit scale a wide posterior is lopsided, and a longer step would go far outside it.
_LONGEST_STEP = np.sqrt(3)


class FreeParameters:
    """A model's coefficients, constants and smooths' coefficients, on the whole real line.

    The first are the `scalars`, which have priors of their own. Group effects, and the sds of
    latent terms, are not among them.
    """

    def __init__(self, model: Model) -> None:
        self.scalars = names_outside_latent_terms(model)
        self.coordinates = Coordinates(model, self.scalars)
        self.bases = [block for block in model.latent if block.term.is_basis]

    def of(self, posterior: Posterior) -> Floats:
        """Return a posterior's draws on the real line, as parameters x draws."""
        free = self.coordinates.unconstrained(self.coordinates.values_in(posterior))
        bases = (posterior.blocks[b.key].effects.reshape(-1, posterior.size) for b in self.bases)
        return np.vstack([free, *bases])

    def put(self, free: Floats, posterior: Posterior) -> Posterior:
        """Return a posterior with these values in place of its own."""
        free, rest = np.split(free, [len(self.scalars)])
        values = self.coordinates.constrained(free)[0]
        blocks = posterior.blocks | self.coordinates.posterior(values).blocks
        for block in self.bases:
            (own, rest), old = np.split(rest, [block.term.size]), blocks[block.key]
            blocks[block.key] = replace(old, effects=own.reshape(old.effects.shape))
        return replace(posterior, blocks=blocks)


class Derivatives(NamedTuple):
    """Some rows' `scores`, as rows x parameters, and their weighted total `information`.

    `roots` has, for each predictor, its gradient times the root of its weighted information in
    each row, and then that root alone.
    """

    scores: Floats
    information: Floats
    roots: list[Floats]


class RowDerivatives:
    """The derivatives of rows' log-likelihoods at a posterior's centre."""

    def __init__(self, model: Model, posterior: Posterior) -> None:
        self.model, self.parameters = model, FreeParameters(model)
        self.free = self.parameters.of(posterior)
        self.centre, self.nudges = self.free.mean(axis=1), _JACOBIAN_STEP * self.free.std(axis=1)
        moves = np.diag(self.nudges)
        points = self.centre[:, None] + np.hstack([0 * moves[:, :1], moves, -moves])
        averaged = posterior.averaged().take(np.zeros(points.shape[1], np.intp))
        self.points = self.parameters.put(points, averaged)
        spaced = np.linspace(0, posterior.size - 1, min(_DRAWS_FOR_SPREAD, posterior.size))
        self.some = posterior.take(spaced.astype(np.intp))
        self.links = {each.name: each.link for each in model.family.parameters(1)}

    def of(self, rows: Rows) -> Derivatives:
        """Return the derivatives of some of the model's rows."""
        scores, information, roots = zip(*self._in_blocks(rows), strict=True)
        joined = [np.vstack(each) for each in zip(*roots, strict=True)]
        return Derivatives(np.vstack(scores), np.sum(information, axis=0), joined)

    def in_predictor(self, rows: Rows, parameter: str) -> tuple[Floats, Floats]:
        """Return each row's slope and curvature in one parameter's predictor, with no weights."""
        at = self.model.parameters_at(rows, self.points.take(np.zeros(1, np.intp)), 0)
        spread = self._inputs(self.model.parameters_at(rows, self.some, 0))
        steps = {name: self._step(name, spread[name]) for name in (MEAN, parameter)}
        slopes, curvatures = self._differences(rows, at, steps)
        return slopes[-1], curvatures[-1, -1]

    def _inputs(self, at: ParameterValues) -> dict[str, Floats]:
        """Return the parameters that are drawn, on the scales of their links."""
        known = {each.parameter for each in self.model.predictors if each.is_known}
        others = (name for name in at.others if name not in known)
        return {MEAN: at.eta} | {name: self._link(name).forward(at[name]) for name in others}

    def _link(self, name: str) -> Link:
        return self.links.get(name, LINKS["identity"])

    def _in_blocks(self, rows: Rows) -> Iterator[Derivatives]:
        size, count = len(self.centre), len(self.links) + 1
        for block in row_blocks(len(rows), max(_DRAWS_FOR_SPREAD, count * count, 2 * size) // 4):
            own = rows[block]
            at = self.model.parameters_at(own, self.points, 0)
            inputs, spread = (
                self._inputs(each) for each in (at, self.model.parameters_at(own, self.some, 0))
            )
            steps = {name: self._step(name, values) for name, values in spread.items()}
            slopes, curvatures = self._differences(own, at, steps)
            if (width := self.model.family.bandwidth(self.model.rows.response)) != 1:
                wide = {**steps, MEAN: width * steps[MEAN]}
                curvatures = self._differences(own, at, wide)[1]
            curvatures *= 1 if own.weights is None else own.weights
            gradients = np.empty((len(inputs), len(own), size))
            for gradient, values in zip(gradients, inputs.values(), strict=True):
                up, down = np.split(values[..., 1:], 2, axis=-1)
                gradient[:] = (up - down) / (2 * self.nudges)
            pulled = np.einsum("klr,lrp->krp", curvatures, gradients, optimize=True)
            roots = [
                np.sqrt(curvatures[k, k].clip(0))[:, None] * np.c_[gradients[k], np.ones(len(own))]
                for k, values in enumerate(inputs.values())
                if values.ndim == 2
            ]
            information = gradients.reshape(-1, size).T @ pulled.reshape(-1, size)
            yield Derivatives(np.einsum("kr,krp->rp", slopes, gradients), information, roots)

    @np.errstate(all="ignore")
    def _differences(
        self, rows: Rows, at: ParameterValues, steps: dict[str, Floats]
    ) -> tuple[Floats, Floats]:
        """Return the slopes, as inputs x rows, and minus the Hessian, as inputs x inputs x rows."""
        count, inputs = len(steps), self._inputs(at)
        eye, pairs = np.eye(count), np.reshape([*combinations(range(count), 2)], (-1, 2))
        first, second = pairs.astype(np.intp).T
        half = np.hstack([eye, eye[:, first] + eye[:, second]])
        stencil = np.hstack([0 * eye[:, :1], half, -half])
        values, sizes = np.full((len(rows), stencil.shape[1]), np.nan), np.empty((count, len(rows)))
        # A step may leave the family's range, as when it takes one threshold past the next.
        for share in (1, 0.03, 0.001):
            if not (lacking := ~np.isfinite(values).all(axis=1)).any():
                break
            moved = {
                name: inputs[name][..., :1] + share * step[..., None] * moves
                for (name, step), moves in zip(steps.items(), stencil, strict=True)
            }
            others = {name: each[..., :1] for name, each in at.others.items()}
            others |= {n: self._link(n).mean(each) for n, each in moved.items() if n != MEAN}
            there = replace(at, eta=moved[MEAN], others=others)
            values[lacking] = log_lik(self.model.family, rows.observed[:, None], there)[lacking]
            for size, step in zip(sizes, steps.values(), strict=True):
                np.copyto(size, share * step, where=lacking)
        if not np.isfinite(values).all():
            raise ModelError(
                "The likelihood of some rows has no derivative at the estimates, so the draws "
                "cannot be given the sandwich covariance. Simplify the model, or change its link."
            )
        up, down = np.split((values[:, 1:] - values[:, :1]).T, 2)
        bends, hessian = up + down, np.empty((count, count, len(rows)))
        hessian[np.diag_indices(count)] = bends[:count]
        mixed = (bends[count:] - bends[first] - bends[second]) / 2
        hessian[first, second] = hessian[second, first] = mixed
        return (up - down)[:count] / (2 * sizes), -hessian / (sizes * sizes[:, None])

    def _step(self, name: str, draws: Floats) -> Floats:
        """Return the step for an input: one for each row of a predictor, or one for a constant."""
        sds = np.asarray(draws.std(axis=-1))
        sds = np.where(sds > 0, sds, sds.max() or 1.0)
        steps = np.asarray(sds * (_MEAN_STEP if name == MEAN else _OTHER_STEP))
        has_units = name == MEAN and self.model.link.is_identity
        return steps if has_units else np.minimum(steps, _LONGEST_STEP)
