"""Independent draws from the priors alone."""

import numpy as np

from credibly.arrays import Bools, Floats, row_blocks
from credibly.engines.base import Engine
from credibly.errors import PriorError, listing
from credibly.model import BlockDraws, Model, Posterior
from credibly.priors import Prior

_MOST_TRIES = 200


class FromPrior(Engine):
    name = "exact"
    independent = True

    def draw(self, model: Model, chains: int, draws: int, rng: np.random.Generator) -> Posterior:
        """Draw from the priors, less any values at which a curve is undefined or out of order."""
        size, parts = chains * draws, list[Posterior]()
        if model.mean.curve is None:
            return uncut_draws(model, size, rng)
        for _ in range(_MOST_TRIES // 4):
            drawn = uncut_draws(model, max(size, 1000), rng)
            parts.append(drawn.take(np.flatnonzero(is_defined(model, drawn))))
            if sum(part.size for part in parts) >= size:
                return Posterior.joined(parts).take(np.arange(size))
        raise PriorError(
            "Under these priors the curve is seldom defined in every row, with any rates in order. "
            "Give priors that keep to the values which make sense."
        )


def uncut_draws(model: Model, size: int, rng: np.random.Generator) -> Posterior:
    """Draw from the priors, whether or not the model is defined there."""
    blocks = model.layout.blocks
    drawn = {block.key: block.draw_prior(model.priors, size, rng) for block in blocks}
    for names in ordered_runs(model):
        values = _in_order({name: model.priors[name] for name in names}, size, rng)
        drawn |= {name: BlockDraws.of(row[None]) for name, row in zip(names, values, strict=True)}
    if model.shrinkage:
        model.shrinkage.draw_into(blocks, drawn, rng)
    return Posterior(drawn)


def is_defined(model: Model, drawn: Posterior, floor: float = -np.inf) -> Bools:
    """Return which draws have any rates in order, and every row's eta finite and above `floor`."""
    holds = model.is_in_order(drawn)
    for rows in row_blocks(len(model.rows), drawn.size):
        eta = model.mean.eta(model.rows[rows], drawn, 0)
        holds &= ((eta > floor) & (eta < np.inf)).all(axis=0)
    return holds


def ordered_runs(model: Model) -> list[list[str]]:
    """Return each run of constants that must be in increasing order, such as thresholds."""
    runs: list[list[str]] = [[]]
    for each in model.family.parameters(1):
        runs += [] if each.follows else [[]]
        runs[-1].append(each.name)
    return [run for run in runs if len(run) > 1]


def _in_order(priors: dict[str, Prior], size: int, rng: np.random.Generator) -> Floats:
    """Draw ordered constants, by sorting if they share a prior and otherwise by rejection."""
    kept = np.empty((len(priors), 0))
    for _ in range(_MOST_TRIES):
        values = np.array([prior.draw(rng, max(size, 1000)) for prior in priors.values()])
        if len(set(priors.values())) == 1:
            values.sort(axis=0)
        kept = np.hstack([kept, values[:, (np.diff(values, axis=0) > 0).all(axis=0)]])
        if kept.shape[1] >= size:
            return kept[:, :size]
    raise PriorError(
        f"Draws from the priors of {listing(priors)} are seldom in order. Give them all one prior, "
        "or priors that rise from each to the next."
    )
