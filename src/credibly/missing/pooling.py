"""One posterior from those of several completed tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.engines.coordinates import Coordinates
from credibly.model import Form, Model, Posterior
from credibly.model.posterior import Sandwich

_MOST_MISSING_INFORMATION = 0.8


def _of_the_observed(parts: Sequence[Sandwich], weights: Floats | None) -> Floats:
    """Return the sandwich covariance of the observed data, from those of the completed tables.

    Values are imputed row by row, so they take up part of what a cluster's rows share, and Rubin's
    rules fall short. The observed data's scores are the mean of the tables', and their information
    is less by the scores' variance between the tables (Louis, 1982).
    """
    influence = np.mean([part.influence for part in parts], axis=0)
    squares = np.mean([part.influence.T @ part.influence for part in parts], axis=0)
    noise = (squares - influence.T @ influence) / (1 if weights is None else np.mean(weights**2))
    root = np.linalg.cholesky(np.mean([part.bread for part in parts], axis=0))
    missing, turn = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, noise).T))
    growth = root @ turn / (1 - missing.clip(0, _MOST_MISSING_INFORMATION))
    grown = growth @ turn.T @ np.linalg.solve(root, influence.T)
    return grown @ grown.T + np.mean([part.covariance for part in parts], axis=0) - squares


def pooled(
    model: Model, posteriors: Sequence[Posterior], chains: int, draws: int, effective: float
) -> Posterior:
    """Return a mixture of the posteriors, widened to the variance that Rubin's (1987) rules give.

    A plain mixture of m tables has the variance W + B (m - 1) / m, and understates. Moving each
    table's draws away from the common mean makes that W + B (m + 1) / m, where m is the `effective`
    number of tables. Every chain runs through all the tables in turn.
    """
    count, each = len(posteriors), posteriors[0].size
    steps = np.arange(chains * draws).reshape(draws, chains).T.ravel()
    tables = steps * count // len(steps)
    kept = np.empty(len(steps), np.intp)
    for table in range(count):
        at = np.flatnonzero(tables == table)
        kept[at] = table * each + np.arange(len(at)) * each // max(len(at), 1)
    growth = np.sqrt((effective + 1) / (effective - 1)) - 1

    def shifts(values: Floats) -> Floats:
        means = values.reshape(*values.shape[:-1], count, each).mean(axis=-1)
        return growth * (means - means.mean(axis=-1, keepdims=True))[..., tables]

    every = Posterior.joined(posteriors)
    blocks = every.take(kept).blocks
    for block in model.latent:
        own, whole, width = blocks[block.key], every.blocks[block.key], block.term.width
        factors = np.exp(shifts(np.log(whole.values[:width])))
        own.values[:width] *= factors
        own.root[:] *= factors[:, None]
        own.effects[:] += shifts(whole.effects)
    plain = (b for b in model.layout.blocks if b.form in (Form.COEFFICIENTS, Form.CONSTANT))
    scalars = Coordinates(model, [name for block in plain for name in block.names])
    points = scalars.unconstrained(scalars.values_in(every))
    blocks |= scalars.posterior(scalars.constrained(points[:, kept] + shifts(points))[0]).blocks
    if sandwich := posteriors[0].sandwich:
        sandwiches = [p.sandwich for p in posteriors if p.sandwich]
        means = [model.layout.reported(p).mean(axis=1) for p in posteriors]
        between = np.var(means, axis=0) * (1 + growth) ** 2
        sandwich = replace(
            sandwich,
            covariance=_of_the_observed(sandwiches, model.rows.weights),
            se=np.sqrt(np.mean([one.se**2 for one in sandwiches], axis=0) + between),
            design_effects=np.mean([one.design_effects for one in sandwiches], axis=0),
        )
    return replace(
        posteriors[0],
        sandwich=sandwich,
        blocks=blocks,
        scorer=None,
        engine=Counter(p.engine for p in posteriors).most_common(1)[0][0],
        independent=all(p.independent for p in posteriors),
        divergences=sum(p.divergences for p in posteriors),
        trouble=next((p.trouble for p in posteriors if p.trouble), None),
        tables=tables,
    )
