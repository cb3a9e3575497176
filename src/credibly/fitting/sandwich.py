"""Giving draws the sandwich covariance, where the likelihood is only a working one.

That is so under a survey's design (Williams and Savitsky, 2021), and in quantile regression (Yang,
Wang and He, 2016). With H the posterior's curvature, P the prior's part of it, and J the sampling
covariance of the total score, the draws get the covariance H⁻¹ (J + P) H⁻¹.
Where the likelihood is right, J + P is H, and nothing changes. Where it claims more than the rows
know, it has also outweighed the priors, and they get their due weight back.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats, Ints, with_eigenvalues
from credibly.errors import DataError, ModelError, quoted
from credibly.families import Family
from credibly.fitting.few_rows import missed_by_the_sandwich
from credibly.fitting.row_derivatives import FreeParameters, RowDerivatives
from credibly.model import Block, LatentBlock, Model, Posterior
from credibly.model.posterior import Sandwich
from credibly.rows import Rows
from credibly.sampling import leverage_of_clusters, t_multipliers

# The draws' own covariance is part of the adjustment, so it needs this many.
_FEWEST_DRAWS, _DRAWS_PER_PARAMETER = 400, 10
# Relative to what the draws show. Less means a direction in which the posterior is far from normal.
_LEAST_CURVATURE = 0.3
# With this leverage, a cluster's residuals say nothing of its own noise.
_SOLE_SOURCE = 0.9
# The expected shrinkage rests on the working model, so it is trusted only this far.
_MOST_GROWTH = 1.15
# For each effective row near a fitted quantile; the figure was set by simulation.
_DEGREES_PER_ROW, _FEWEST_DEGREES = 1.5, 3
# How far past its own draws a bounded parameter may be moved, on the log or logit scale.
_FURTHEST = 3.0
_MOST_ROUNDS, _SETTLED = 30, 1e-3


def needs_sandwich(family: Family, rows: Rows) -> bool:
    """Return whether the posterior's own covariance is not that of the estimates."""
    return rows.response.sampling is not None or family.quantile is not None


def require_adjustable(family: Family, blocks: Sequence[Block], rows: Rows) -> None:
    """Raise if a model needs the sandwich, and has a part for which that would not be sound."""
    if not needs_sandwich(family, rows):
        return
    sampling = rows.response.sampling
    subject = "a survey's design" if family.quantile is None else "quantile regression"
    if sampling is not None and sampling.df < 1:
        raise DataError(
            "The design leaves no degrees of freedom: no stratum has two clusters among the rows "
            "used, so sampling error cannot be estimated. Merge similar strata, or leave them out."
        )
    if (
        sampling
        and (subjects := rows.response.subjects) is not None
        and not sampling.holds(subjects)
    ):
        raise ModelError(
            "A subject's rows were sampled together, but lie in different clusters of the design. "
            "Name the subjects, or units that hold them whole, in Survey(clusters=)."
        )
    if rows.times is not None:
        raise ModelError(
            f"Correlated errors cannot be combined with {subject}. Drop the term: to name the "
            "subjects in Survey(clusters=) allows for any correlation within them."
        )
    for block in blocks:
        if isinstance(block, LatentBlock) and (reason := _objection(block, family, rows)):
            name = quoted(block.term.name)
            raise ModelError(f"The effects of {name} cannot be combined with {subject}: {reason}")


def _objection(block: LatentBlock, family: Family, rows: Rows) -> str | None:
    """Say why a term's levels cannot be allowed for, unless they lie within clusters."""
    sampling, columns = rows.response.sampling, rows.columns.get(block.source)
    if block.term.is_basis:
        return None
    instead = (
        "Drop the term. If its levels were sampled, name them in Survey(clusters=), which gives "
        "effects for the whole population; if they are few, make them an ordinary predictor."
    )
    if family.quantile is not None or sampling is None:
        return f"their spread would be judged by a likelihood that is not the noise's. {instead}"
    if not block.is_exchangeable:
        return f"they link rows that the design takes to be independent. {instead}"
    if not np.allclose(sampling.weights, sampling.weights[0], rtol=1e-6, atol=0):
        return (
            "with unequal weights, groups and the rows within them each need their own, and the "
            f"rows' weights alone would bias the estimates. {instead}"
        )
    assert columns is not None
    if not sampling.holds(columns.levels):
        return (
            "a group links rows of different clusters, which the design takes to be independent. "
            "Name clusters that hold whole groups, or make the groups an ordinary predictor."
        )
    return None


def draws_needed(model: Model) -> int:
    """Return the fewest draws from which the adjustment can be made, or raise if it cannot."""
    if model.shrinkage:
        raise ModelError(
            "A shrinkage prior cannot be combined with a survey's design, cluster-robust intervals "
            "or a quantile: it would choose what to shrink by a likelihood that misjudges the "
            "precision. Use normal priors."
        )
    bases = sum(block.term.size for block in model.latent if block.term.is_basis)
    return max(_FEWEST_DRAWS, _DRAWS_PER_PARAMETER * (len(model.priors) + bases))


def adjusted(
    model: Model, posterior: Posterior, outcomes: Floats, rng: np.random.Generator
) -> Posterior:
    """Return the draws with the sandwich covariance, and the tails of its degrees of freedom.

    The `outcomes` are the rows' own, before a quantile's wild ones were winsorised.
    """
    rows, at_centre = model.rows, RowDerivatives(model, posterior)
    scores, information, roots = at_centre.of(rows)
    # All that follows is in coordinates in which the draws, z, are uncorrelated with variance 1.
    deviations = at_centre.free - at_centre.centre[:, None]
    basis, triangle = np.linalg.qr(deviations.T)
    z, axes = basis.T * np.sqrt(posterior.size), triangle.T / np.sqrt(posterior.size)
    prior = (axes.T * _prior_shapes(at_centre, at_centre.centre, deviations.std(axis=1))[1]) @ axes
    curvature = axes.T @ information @ axes + prior
    stated = prior
    if model.latent:
        # The draws show the curvature with the latent terms' sds and the groups integrated out.
        prior = prior + with_eigenvalues(np.eye(len(z)) - curvature, lambda each: each.clip(0))
        curvature = np.eye(len(z))
    size = len(at_centre.parameters.scalars)
    of_bases = np.linalg.inv(axes)[:, size:] @ axes[size:]
    penalties = stated + of_bases.T @ (prior - stated) @ of_bases
    lacking = with_eigenvalues(curvature, lambda each: (_LEAST_CURVATURE - each).clip(0))
    curvature, prior = curvature + lacking, prior + lacking

    sampling = rows.response.sampling
    weights = rows.weights_or_ones
    scores, count = (scores - np.average(scores, 0, weights)) @ axes, weights.sum()
    # A design's weights have a mean of 1, unless they were tempered for a smooth.
    share = 1.0 if sampling is None else float(weights.mean())
    at_random = np.sqrt(share * weights * count / max(count - share, share))[:, None] * scores
    contrasts = at_random if sampling is None else sampling.contrasts(weights[:, None] * scores)
    factors, further, evenness = zip(
        *(_allowing_for_leverage(rows, r, axes) for r in roots), strict=True
    )
    enlarged = contrasts @ (np.eye(len(z)) + sum(factors))
    gain, assumed, shift = _reweighed(at_centre, axes, curvature, prior, enlarged.T @ enlarged)
    influence, unseen = enlarged @ gain.T, gain @ np.vstack(further).T
    sampled = influence.T @ influence
    if model.groups:
        unseen /= np.linalg.norm(unseen, axis=0).clip(1)
    assumed += (
        unseen @ unseen.T + gain @ axes.T @ _rounding_error(at_centre, roots[0]) @ axes @ gain.T
    )
    df = _degrees_of_freedom(model, roots[0], evenness[0])
    if model.family.quantile is not None:
        sampled += missed_by_the_sandwich(
            at_centre, outcomes, roots[0], axes, penalties, sampled + assumed, df, rng
        )
    covariance = with_eigenvalues(
        sampled + assumed, lambda each: each.clip(1e-12 * max(each[-1], 1))
    )

    # Only the part of a direction's variance that was estimated from the scores is uncertain.
    # A triangular root keeps the skew of a dispersion's draws out of the coefficients'.
    root = np.linalg.cholesky(covariance)
    shares, turn = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, sampled).T))
    stretch = np.sqrt(
        1 + shares.clip(0, 1)[:, None] * (t_multipliers(df, z.shape[1], rng) ** 2 - 1)
    )
    moved = shift[:, None] + root @ turn @ (stretch * (turn.T @ z))

    slopes = model.layout.reported(posterior) @ z.T / posterior.size
    variances, if_random = (
        np.vecdot(slopes @ (gain @ (each.T @ each) @ gain.T + assumed), slopes)
        for each in (contrasts, at_random)
    )
    if model.groups:
        # Rows of a group are not independent even in the model, whose own variance is the measure.
        if_random = np.vecdot(slopes, slopes)
    is_free = np.isin(model.layout.names, at_centre.parameters.scalars)
    sandwich = Sandwich(
        bread=share * axes @ np.linalg.solve(curvature, axes.T),
        covariance=axes @ covariance @ axes.T,
        influence=np.zeros((1, len(z))) if sampling is None else influence @ axes.T,
        se=np.where(is_free, np.sqrt(variances), np.nan),
        design_effects=np.where(is_free, variances / if_random.clip(1e-300), np.nan),
        df=df,
    )
    free = _within_reach(at_centre.centre[:, None] + axes @ moved, at_centre)
    result = at_centre.parameters.put(free, _with_groups_moved(model, posterior, z, moved))
    return replace(result, scorer=None, sandwich=sandwich)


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


def _prior_shapes(at: RowDerivatives, centre: Floats, sds: Floats) -> Floats:
    """Return each log prior's slope and precision over a normal range; 0 for a smooth's."""
    size, steps = len(at.parameters.scalars), np.sqrt(3) * sds
    low, middle, high = at.parameters.natural(centre[:, None] + np.outer(steps, [-1, 0, 1]))[1].T
    slopes, bends = np.nan_to_num([high - low, 2 * middle - low - high], posinf=0, neginf=0)
    shapes = [slopes / (2 * steps[:size]), bends.clip(0) / steps[:size] ** 2]
    return np.pad(shapes, [(0, 0), (0, len(steps) - size)])


def _reweighed(
    at: RowDerivatives, axes: Floats, curvature: Floats, prior: Floats, noise: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the estimates' gain on the scores, their covariance from the priors, and their shift.

    Where the scores' `noise` exceeds the likelihood's curvature L by E, the rows hold only the
    information L (L + E)⁻¹ L, and it is that which meets the priors. With no excess, or flat
    priors, this is the plain sandwich. A bounded parameter's prior keeps its weight, since on the
    real line its likelihood is too far from normal to be followed for long.
    """
    is_open, sds = at.parameters.is_unbounded(len(axes)), at.free.std(axis=1)
    slopes, bends = shapes = is_open * _prior_shapes(at, at.centre, sds)
    own, excess = (
        (axes.T * bends) @ axes,
        with_eigenvalues(noise + prior - curvature, lambda e: e.clip(0)),
    )
    held = with_eigenvalues(curvature - own, lambda each: each.clip(1e-9))
    kept = np.linalg.solve(held + excess, held).T
    before = np.vecdot(np.linalg.solve(held + own, axes.T).T, axes)
    # A prior that is not normal has another shape over the range to which the draws move.
    for _ in range(_MOST_ROUNDS):
        precision = (axes.T * shapes[1]) @ axes
        inverse = np.linalg.inv(precision + kept @ held)
        shift = inverse @ (axes.T @ shapes[0] - kept @ axes.T @ slopes)
        widths = sds * np.sqrt(np.vecdot(axes @ inverse, axes) / before)
        there = is_open * _prior_shapes(at, at.centre + axes @ shift, widths)
        there[0] += there[1] * (axes @ shift)
        if np.abs((there - shapes) * [widths, widths**2]).max() < _SETTLED:
            break
        shapes = (shapes + there) / 2
    gain = inverse @ kept
    return gain, gain @ (prior - own) @ gain.T + inverse @ precision @ inverse, shift


def _allowing_for_leverage(rows: Rows, root: Floats, axes: Floats) -> tuple[Floats, Floats, float]:
    """Return what one predictor's fit hides of the scores: a factor on them, and further ones.

    Estimates follow each cluster by its leverage, which shrinks its score. Like a jackknife, the
    factor undoes the expected shrinkage, beyond that of a plain mean. A level that occurs in a
    single cluster fits it exactly, and the sandwich alone would call its coefficient certain.
    There the further scores have the covariance that the model expects.

    Last comes the effective number of clusters for a coefficient, as a share of that for a mean.
    """
    sampling, basis = rows.response.sampling, _orthonormal(root)
    clusters = np.arange(len(rows)) if sampling is None else sampling.clusters
    shares = np.bincount(clusters, root[:, -1] ** 2) / max(float(root[:, -1] @ root[:, -1]), 1e-300)
    directions = basis.T @ root[:, :-1] @ axes
    lost, of_a_mean, unseen = np.zeros((basis.shape[1],) * 2), 0.0, [directions[:0]]
    for own, left, leverages, right in leverage_of_clusters(basis, clusters):
        is_sole = leverages > _SOLE_SOURCE
        lost += (right.T * (leverages * ~is_sole) ** 2) @ right
        of_a_mean += shares[clusters[own[0]]] ** 2
        weights = 1.0 if sampling is None or rows.weights is None else rows.weights[own] @ left**2
        unseen.append((np.sqrt(weights * leverages)[:, None] * right)[is_sole] @ directions)
    growth = with_eigenvalues(
        lost, lambda each: ((1 - of_a_mean) / (1 - each)).clip(1, _MOST_GROWTH) - 1
    )
    # A frequency weight's copies are each left out alone, and have little leverage.
    has_copies = sampling is None and rows.weights is not None
    factor = np.linalg.pinv(directions, 1e-6) @ growth @ directions * (not has_copies)
    unseen = unseen[:1] if has_copies else unseen
    excess = max(float(np.trace(lost) / max(len(lost), 1) - of_a_mean), 0)
    return factor, np.vstack(unseen), float(1 / (1 + excess / max(float(shares @ shares), 1e-300)))


def _rounding_error(at: RowDerivatives, root: Floats) -> Floats:
    """Return the covariance that the scores get from rows tied at a likelihood's rounded kink.

    Such rows hold the estimate at their value, less a shift of about the rounding's width. Their
    sampling error is far smaller, and alone would make that shift look like an effect.
    """
    model, size = at.model, root.shape[1] - 1
    if model.family.quantile is None:
        return np.zeros((size, size))
    centre = model.parameters_at(model.rows, at.points.take(np.zeros(1, np.intp)), 0)
    is_tied, sd = model.family.tied_at_the_kink(model.rows.response, centre)
    tied = root[is_tied]
    return sd**2 * (tied[:, -1] @ tied[:, -1]) * tied[:, :-1].T @ tied[:, :-1]


def _orthonormal(columns: Floats) -> Floats:
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    values, vectors = np.linalg.eigh(columns.T @ columns)
    return columns @ (vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))


def _degrees_of_freedom(model: Model, root: Floats, evenness: float) -> float:
    """Return those of the design, or for a quantile any fewer that its curvature has.

    A design's fall by the root of the coefficients' `evenness` over the clusters. That is midway to
    Satterthwaite's, which would count leverage a second time. A quantile's curvature rests on the
    few rows that lie near the fit, and is itself uncertain.
    """
    sampling, copies = model.rows.response.sampling, model.rows.weights
    df = sampling.df if sampling else np.inf
    if sampling and sampling.has_clusters:
        df = max(round(df * evenness**0.5), min(df, _FEWEST_DEGREES))
    if model.family.quantile is None:
        return float(df)
    basis = _orthonormal(root)
    squares = np.vecdot(basis, basis) ** 2 / (1 if sampling or copies is None else copies)
    return float(min(df, max(_DEGREES_PER_ROW * basis.shape[1] / squares.sum(), _FEWEST_DEGREES)))


def _within_reach(free: Floats, at: RowDerivatives) -> Floats:
    """Keep bounded parameters from overflowing, as a t with very few degrees would make them."""
    priors = (at.model.priors[name] for name in at.parameters.scalars)
    bounded: Ints = np.flatnonzero([np.isfinite(each.lower) for each in priors])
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
