"""Draws of a model's parameters in which some have the values that a user supposes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

import numpy as np

from credibly.errors import ModelError, did_you_mean, listing, quoted
from credibly.model import BlockDraws, LatentBlock, Model, PlainBlock, Posterior
from credibly.priors import find_name


def checked_truth(model: Model, truth: object) -> dict[str, float]:
    """Return the values under the model's own names. Raise for one that it cannot have."""
    if not isinstance(truth, Mapping | None):
        raise ModelError(f"truth= takes {{parameter: value}}, not {quoted(truth)}.")
    known, found = {each.name: each for each in model.layout.parameters}, {}
    for given, value in (truth or {}).items():
        if (name := find_name(str(given), known)) is None or name not in known:
            raise ModelError(
                f"truth= names {quoted(given)}, which is no parameter."
                f"{did_you_mean(str(given), known)} The model has {listing(known, most=20)}."
            )
        own, number = known[name], float(value) if isinstance(value, Real) else math.nan
        # Groups may be supposed not to differ at all.
        if not (own.lower < number < own.upper or (own.term and number == 0)):
            raise ModelError(
                f"truth= gives {quoted(value)} for {quoted(name)}, which must be a number between "
                f"{own.lower:g} and {own.upper:g}."
            )
        found[name] = number
    return found


def with_truth(model: Model, posterior: Posterior, truth: Mapping[str, float]) -> Posterior:
    """Return the draws with these values, as a fit's summary names them.

    The other coefficients keep their draws at centred predictors, so the average level stays.
    """
    blocks, layout = dict(posterior.blocks), model.layout
    for block in layout.blocks:
        if not (own := [j for j, name in enumerate(block.names) if name in truth]):
            continue
        draws, wanted = blocks[block.key], np.array([[truth[block.names[j]]] for j in own])
        values = draws.values.copy()
        if isinstance(block, PlainBlock):
            basis = block.basis.named(np.eye(len(values)))[np.ix_(own, own)]
            values[own] += np.linalg.solve(basis, wanted - block.reported(draws)[own])
            blocks[block.key] = BlockDraws.of(values)
        elif isinstance(block, LatentBlock) and block.is_exchangeable:
            blocks[block.key] = _with_covariance(block, draws, truth)
        elif not isinstance(block, LatentBlock):
            shift = layout.coefficients.absorbed(blocks[layout.coefficients.key])
            values[own] = wanted - shift * block.parameters[0].is_threshold
            blocks[block.key] = BlockDraws.of(values)
    posterior = replace(posterior, blocks=blocks)
    reported = layout.reported(posterior)
    for j, each in enumerate(layout.parameters):
        is_set = each.name not in truth or np.allclose(reported[j], truth[each.name])
        if not is_set or (each.follows and (reported[j] <= reported[j - 1]).any()):
            raise ModelError(
                f"truth= cannot set {quoted(each.name)} so, since it is tied to other parameters "
                "or effects. Leave it to the pilot, or for thresholds give them all, in order."
            )
    return posterior


def _with_covariance(
    block: LatentBlock, draws: BlockDraws, truth: Mapping[str, float]
) -> BlockDraws:
    width, values = block.term.width, block.reported(draws)
    for j in (j for j, name in enumerate(block.names) if name in truth):
        values[j] = truth[block.names[j]]
    correlations = np.tile(np.eye(width), (values.shape[1], 1, 1))
    for (i, j), value in zip(block.term.pairs, values[width:], strict=True):
        correlations[:, i, j] = correlations[:, j, i] = value
    try:
        named = np.moveaxis(np.linalg.cholesky(correlations), 0, 2) * values[:width, None]
    except np.linalg.LinAlgError:
        raise ModelError(
            f"The correlations of {block.term.name} in truth= cannot hold together, or with the "
            "pilot's others. Give all of them, as a valid correlation matrix."
        ) from None
    root = np.tensordot(np.linalg.inv(block.basis.named(np.eye(width))), named, 1)
    return block.draws_of(draws.effects, root)
