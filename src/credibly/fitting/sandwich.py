"""Giving draws the sandwich covariance, where the likelihood is only a working one.

That is so under a survey's design (Williams and Savitsky, 2021), and in quantile regression (Yang,
Wang and He, 2016). With H the posterior's curvature, P the prior's part of it, and J the sampling
covariance of the total score, the draws get the covariance H⁻¹ (J + P) H⁻¹. Where the likelihood
is right, J + P is H, and nothing changes.

The work is done along axes on which the draws, z, are uncorrelated with variance 1.
"""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats, with_eigenvalues
from credibly.fitting import quantile_errors
from credibly.fitting.adjustable import draws_needed
from credibly.fitting.jackknife import jackknifed
from credibly.fitting.reweighing import NormalPriors
from credibly.fitting.row_derivatives import FreeParameters, RowDerivatives
from credibly.model import Model, Posterior
from credibly.model.posterior import Sandwich
from credibly.sampling import t_multipliers

# A likelihood is flat below the first curvature, and not above the second. The draws show 1.
_FLAT = 0.1, 0.3
# How far past its own draws a bounded parameter may be moved, on the log or logit scale.
_FURTHEST = 3.0


def adjusted(
    model: Model, posterior: Posterior, outcomes: Floats, rng: np.random.Generator
) -> Posterior:
    """Return the draws with the sandwich covariance, and the tails of its degrees of freedom.

    The `outcomes` are the rows' own, before a quantile's wild ones were winsorised.
    """
    at, sampling = RowDerivatives(model, posterior), model.rows.response.sampling
    scores, information, roots = at.of(model.rows)
    if model.family.quantile is not None:
        information *= quantile_errors.density_correction(at, roots[0])
    basis, triangle = np.linalg.qr((at.free - at.centre[:, None]).T)
    z, axes = basis.T * np.sqrt(posterior.size), triangle.T / np.sqrt(posterior.size)
    priors = NormalPriors(at, z)
    curvature, prior = _curvatures(at, axes, axes.T @ information @ axes, priors.precision)

    weights = model.rows.weights_or_ones
    scores = scores - np.average(scores, 0, weights)
    # A design's weights have a mean of 1, unless they were tempered.
    share, count = 1.0 if sampling is None else float(weights.mean()), weights.sum()
    at_random = np.sqrt(share * weights * count / max(count - share, share))[:, None] * scores
    linearised = at_random if sampling is None else sampling.contrasts(weights[:, None] * scores)
    inverse = np.linalg.inv(axes)
    contrasts, hidden = jackknifed(model, linearised, roots, inverse.T @ prior @ inverse)
    noise = axes.T @ (contrasts.T @ contrasts) @ axes
    gain, assumed, shift = priors.reweighed(curvature, prior, noise, min(share, 1))
    gain = gain @ axes.T
    influence, unseen = contrasts @ gain.T, gain @ hidden.T
    if model.groups:
        # The rows' information is that given the groups, which overstates what they can hide.
        unseen /= np.linalg.norm(unseen, axis=0).clip(1)
    # A census has no sampling error, but the centre of its draws still has Monte Carlo error.
    assumed += unseen @ unseen.T + np.eye(len(z)) / posterior.size
    sampled = influence.T @ influence
    df = float(sampling.df if sampling else np.inf)
    if model.family.quantile is not None:
        df = min(df, quantile_errors.degrees_of_freedom(model, roots[0]))
        assumed += gain @ quantile_errors.of_ties(at, roots[0]) @ gain.T
        sampled += quantile_errors.of_few_rows(
            at, outcomes, roots[0], axes, prior, sampled + assumed, df, rng
        )
    root = _root(sampled + assumed, at.parameters)
    moved = shift[:, None] + root @ _with_tails(z, root, sampled, df, rng)

    # The usual standard error has no jackknife, and no priors where they can be told apart.
    slopes = model.layout.reported(posterior) @ z.T / posterior.size
    stated = priors.precision * (not model.groups)
    pulls = slopes @ np.linalg.pinv(curvature - stated, 1e-12, hermitian=True)
    rest, pulls = np.vecdot(pulls @ (prior - stated), pulls).clip(0), pulls @ axes.T
    variances, if_random = (
        rest + np.vecdot(pulls @ (each.T @ each), pulls) for each in (linearised, at_random)
    )
    if model.groups:
        # Rows of a group are not independent even in the model, whose own variance is the measure.
        if_random = np.vecdot(slopes, slopes)
    is_free = np.isin(model.layout.names, at.parameters.scalars)
    sandwich = Sandwich(
        bread=share * axes @ np.linalg.solve(curvature, axes.T),
        covariance=axes @ (sampled + assumed) @ axes.T,
        influence=np.zeros((1, len(z))) if sampling is None else influence @ axes.T,
        se=np.where(is_free, np.sqrt(variances), np.nan),
        design_effects=np.where(is_free, variances / if_random.clip(1e-300), np.nan),
        df=df,
    )
    free = _within_reach(at.centre[:, None] + axes @ moved, at)
    result = at.parameters.put(free, _with_groups_moved(model, posterior, z, moved))
    return replace(result, scorer=None, sandwich=sandwich)


def _curvatures(
    at: RowDerivatives, axes: Floats, information: Floats, stated: Floats
) -> tuple[Floats, Floats]:
    """Return the posterior's curvature, and the part of it that priors and penalties give."""
    eye, size = np.eye(len(axes)), len(at.parameters.scalars)
    # A smooth's penalty, averaged over its sd, is what its draws show beyond the other sources.
    of_bases = np.linalg.inv(axes)[:, size:] @ axes[size:]
    beyond = with_eigenvalues(eye - information - stated, lambda each: each.clip(0))
    prior = stated + of_bases.T @ beyond @ of_bases
    # Only the draws show the curvature with the groups integrated out.
    curvature = eye if at.model.groups else information + prior
    # Under separation the likelihood is flat at the centre, and bounds the draws only further off.
    flat = with_eigenvalues(information, lambda each: np.interp(each, _FLAT, (1, 0)))
    lacking = flat @ with_eigenvalues(eye - curvature, lambda each: each.clip(0)) @ flat
    return curvature + lacking, prior + lacking


def _root(covariance: Floats, parameters: FreeParameters) -> Floats:
    """Return the root of a covariance that best keeps each parameter's own skew.

    It is triangular between blocks, so that a dispersion adds nothing to the coefficients, and
    symmetric within each, so that a direction whose variance is right stays as it is.
    """
    root = np.linalg.cholesky(with_eigenvalues(covariance, lambda e: e.clip(1e-12 * max(e[-1], 1))))
    for own in filter(None, parameters.coordinates.places.values()):
        left, _, right = np.linalg.svd(root[np.ix_(own, own)])
        root[:, own] = root[:, own] @ (left @ right).T
    return root


def _with_tails(
    z: Floats, root: Floats, sampled: Floats, df: float, rng: np.random.Generator
) -> Floats:
    """Return whitened draws with Student's tails, for the `sampled` share of their variance."""
    shares, turn = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, sampled).T))
    excess = shares.clip(0, 1)[:, None] * (t_multipliers(df, z.shape[1], rng) ** 2 - 1)
    return np.asarray(turn @ (np.sqrt(1 + excess) * (turn.T @ z)))


def widened_for_gaps(model: Model, posterior: Posterior) -> Posterior:
    """Return imputed tables' pooled draws, stretched wherever their sandwich exceeds them."""
    if (sandwich := posterior.sandwich) is None or posterior.size < draws_needed(model):
        return posterior
    parameters = FreeParameters(model)
    free = parameters.of(posterior)
    centre, axes = free.mean(axis=1, keepdims=True), np.linalg.cholesky(np.atleast_2d(np.cov(free)))
    tails = np.mean(t_multipliers(sandwich.df, posterior.size, np.random.default_rng(0)) ** 2)
    wanted = np.linalg.solve(axes, np.linalg.solve(axes, sandwich.covariance).T) * min(tails, 1.5)
    stretch = with_eigenvalues(wanted, lambda each: np.sqrt(each.clip(1)))
    result = parameters.put(
        centre + axes @ stretch @ np.linalg.solve(axes, free - centre), posterior
    )
    before, after = (model.layout.reported(each).std(axis=1) for each in (posterior, result))
    return replace(result, sandwich=replace(sandwich, se=sandwich.se * after / before))


def _within_reach(free: Floats, at: RowDerivatives) -> Floats:
    """Keep bounded parameters from overflowing, as a t with very few degrees would make them."""
    bounded = np.flatnonzero([np.isfinite(p.lower) for p in at.parameters.coordinates.priors])
    own = at.free[bounded]
    low, high = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
    free[bounded] = free[bounded].clip(low - _FURTHEST, high + _FURTHEST)
    return free


def _with_groups_moved(model: Model, posterior: Posterior, z: Floats, moved: Floats) -> Posterior:
    """Move the group effects along their regression on the parameters that were moved."""
    blocks = dict(posterior.blocks)
    for key in (block.key for block in model.groups):
        effects = blocks[key].effects
        effects = effects + (effects @ z.T / posterior.size) @ (moved - z)
        blocks[key] = replace(blocks[key], effects=effects)
    return replace(posterior, blocks=blocks)
