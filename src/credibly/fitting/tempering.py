"""Weighing a smooth's penalty against what a design's clusters know, and not its rows.

A likelihood that overstates the precision takes the clusters' noise for detail, and no covariance
mends the curve that results. So the weights are divided by the smooth's design effect.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from credibly.fitting.row_derivatives import RowDerivatives
from credibly.model import Model, Posterior

# The rows count as at least this many for each parameter, so that the posterior stays near normal.
_ROWS_PER_PARAMETER = 6
# The model is drawn again only if the weights would change by this factor.
_WORTHWHILE = 1.2


def with_tempered_weights(
    model: Model, draw: Callable[[Model], tuple[Model, Posterior]]
) -> tuple[Model, Posterior]:
    """Return the model whose weights suit its smooths, and its posterior."""
    sampling = model.rows.response.sampling
    # Group terms take up the clusters' noise themselves.
    if sampling is None or model.groups or not model.latent:
        return draw(model)

    def tempered(share: float) -> Model:
        response = replace(model.rows.response, weights=share * model.rows.weights_or_ones)
        return replace(model, rows=replace(model.rows, response=response))

    # A curve that follows the clusters leaves no residuals to tell of it, so start from the least.
    least = _ROWS_PER_PARAMETER * len(model.priors) / len(model.rows)
    start = min(max(sampling.stages[0].count()[0] / len(model.rows), least), 1)
    first = draw(tempered(start))
    share = min(max(start / _overstatement(*first), least), 1)
    return first if 1 / _WORTHWHILE < share / start < _WORTHWHILE else draw(tempered(share))


def _overstatement(model: Model, posterior: Posterior) -> float:
    """Return the largest ratio of a smooth's sampling variance to that which the model claims."""
    at, rows = RowDerivatives(model, posterior), model.rows
    assert rows.response.sampling is not None
    scores, information, _ = at.of(rows)
    weights, covariance = rows.weights_or_ones, np.cov(at.free)
    scores = weights[:, None] * (scores - np.average(scores, 0, weights))
    contrasts = rows.response.sampling.contrasts(scores)
    ends = np.cumsum([len(at.parameters.scalars), *(block.term.size for block in model.latent)])
    ratios = [1e-9]
    for own in map(slice, ends[:-1], ends[1:]):
        metric = covariance[:, own] @ np.linalg.solve(covariance[own, own], covariance[own])
        ratios.append(np.sum(contrasts @ metric * contrasts) / np.sum(metric * information))
    return float(max(ratios))
