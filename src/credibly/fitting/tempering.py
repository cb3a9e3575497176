"""Scaling a design's weights, where the likelihood misjudges the precision too far to be mended.

One that overstates it takes the clusters' noise for a smooth's detail. One that understates it, as
with a few heavy controls for each case, is too lopsided to be centred on the estimates. No
covariance mends either, so the weights are divided by the design effect.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from credibly.fitting.row_derivatives import RowDerivatives
from credibly.fitting.sandwich import adjusted
from credibly.model import Model, Posterior

# The rows count as at least this many for each parameter, so that the posterior stays near normal.
_ROWS_PER_PARAMETER = 6
# The model is drawn again only if the weights would change by this factor.
_WORTHWHILE = 1.2
# It is also drawn again if every design effect is under the first of these, as far as the second.
_SMALL_EFFECT, _LEAST_EFFECT = 0.5, 1e-3

Draw = Callable[[Model], tuple[Model, Posterior]]


def tempered_and_adjusted(model: Model, draw: Draw, rng: np.random.Generator) -> Posterior:
    """Return draws from weights of a suitable scale, with the sandwich covariance."""
    # Group terms take up the clusters' noise themselves.
    is_fixed = model.rows.response.sampling is None or bool(model.groups)
    drawn = draw(model) if is_fixed or not model.latent else _for_smooths(model, draw)
    posterior = adjusted(*drawn, model.rows.observed, rng)
    assert posterior.sandwich is not None
    effect = np.fmax.reduce(posterior.sandwich.design_effects, initial=_LEAST_EFFECT)
    if is_fixed or effect >= _SMALL_EFFECT:
        return posterior
    return adjusted(*draw(_tempered(model, 1 / effect)), model.rows.observed, rng)


def _tempered(model: Model, share: float) -> Model:
    response = replace(model.rows.response, weights=share * model.rows.weights_or_ones)
    return replace(model, rows=replace(model.rows, response=response))


def _for_smooths(model: Model, draw: Draw) -> tuple[Model, Posterior]:
    """Return the model whose weights suit its smooths, and its posterior."""
    sampling = model.rows.response.sampling
    assert sampling is not None
    # A curve that follows the clusters leaves no residuals to tell of it, so start from the least.
    least = _ROWS_PER_PARAMETER * len(model.priors) / len(model.rows)
    start = min(max(sampling.stages[0].count()[0] / len(model.rows), least), 1)
    first = draw(_tempered(model, start))
    share = min(max(start / _overstatement(*first), least), 1)
    return first if 1 / _WORTHWHILE < share / start < _WORTHWHILE else draw(_tempered(model, share))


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
