"""Independence Metropolis on sigma and the covariances, then exact draws of all else given them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from credibly.arrays import Floats, blocks_of, row_blocks, row_spans
from credibly.engines import metropolis
from credibly.engines.diagnosis import Diagnosis
from credibly.engines.mixed import matrices, nest
from credibly.engines.mixed.finest import MOST_ENTRIES
from credibly.engines.mixed.integral import Integral
from credibly.engines.mixed.peak import LogDensity, find_peak
from credibly.engines.mixed.proposal import Mixture
from credibly.engines.mixed.scales import Point
from credibly.engines.mixed.sums import Factor, Sums
from credibly.model import Posterior
from credibly.workers import in_threads

# With more sds and correlations than this, no proposal comes near enough.
_MOST_SCALES = 12
# Past this, a sweep of the Gibbs sampler costs less than the proposals for a draw.
_MOST_CROSSED_EFFECTS = 80
# A prior at odds with the data can give the sds a second peak, far above the first.
_STARTS = (1.0, 30.0)
_MOST_ROUNDS = 6
_PILOT_PER_SCALE = 300
_GOOD_EFFICIENCY = 0.8
_MOST_THINNING = 8


def draw(sums: Sums, chains: int, draws: int, rng: np.random.Generator) -> Posterior | None:
    """None where the Gibbs sampler is the better choice, or these chains fail their checks."""
    nested = max(map(sums.nest_from, sums.factors), key=lambda each: sum(f.size for f in each))
    if not _is_cheap(sums, nested):
        return None
    integral = Integral(sums, nested)
    log_density = partial(_log_density, integral)
    if (fitted := _proposal(integral, log_density, rng)) is None:
        return None
    proposal, efficiency = fitted
    thin = 1 if efficiency > 0.7 else 2 if efficiency > 0.5 else 4
    while thin <= _MOST_THINNING:
        points = proposal.draw(chains * thin * (draws + metropolis.WARM_UP), rng)
        log_weights = log_density(points) - proposal.log_density(points)
        if (kept := metropolis.accepted(log_weights, chains, thin, rng)) is not None:
            posterior = _completed(integral, points[:, kept], rng)
            if not sums.resolves(posterior.constant("sigma")):
                return None
            if Diagnosis.of_posterior(sums.model, posterior, chains).mixes:
                return posterior
            del posterior
        elif thin > 2 and metropolis.efficiency(log_weights) < metropolis.MIN_EFFICIENCY / 2:
            return None
        proposal, thin = proposal.refitted(points, _tempered(log_weights), rng), 2 * thin
    return None


def _is_cheap(sums: Sums, nested: list[Factor]) -> bool:
    crossed = sum(factor.size for factor in sums.factors if factor not in nested)
    scales = 1 + sum(len(block.names) for block in sums.model.latent)
    if scales > _MOST_SCALES or crossed > _MOST_CROSSED_EFFECTS:
        return False
    first, *rest = nested
    patterns = np.unique(sums.by_level(first, first.z.T).sum(axis=(0, 1))).size
    entries = patterns * first.effects**2 + sum(factor.size for factor in rest)
    return entries * (crossed + sums.columns.shape[1]) ** 2 <= MOST_ENTRIES


def _log_density(integral: Integral, points: Floats) -> Floats:
    def of_block(block: slice) -> Floats:
        with np.errstate(all="ignore"):
            return integral.log_density(points[:, block])

    blocks = list(row_blocks(points.shape[1], integral.cells))
    return np.concatenate(in_threads("Sampling", of_block, blocks))


def _proposal(
    integral: Integral, log_density: LogDensity, rng: np.random.Generator
) -> tuple[Mixture, float] | None:
    """With its efficiency when last tried; None if that stays too low."""
    found = (find_peak(log_density, integral.scales.start(multiple)) for multiple in _STARTS)
    peaks = sorted((p for p in found if np.isfinite(p.height)), key=lambda peak: -peak.height)
    if not peaks:
        return None
    best = peaks[0]
    others = [
        p for p in peaks if np.abs(np.linalg.solve(best.scale, p.centre - best.centre)).max() > 1
    ]
    proposal = Mixture.around([best, *(p for p in others if p.height > best.height - 30)])
    before = 0.0
    for _ in range(_MOST_ROUNDS):
        points = proposal.draw(_PILOT_PER_SCALE * integral.scales.size, rng)
        log_weights = log_density(points) - proposal.log_density(points)
        if not (efficiency := metropolis.efficiency(log_weights)):
            return None
        proposal = proposal.refitted(points, _tempered(log_weights), rng)
        if efficiency > _GOOD_EFFICIENCY or 0.5 < efficiency < before + 0.05:
            break
        before = efficiency
    return (proposal, efficiency) if max(efficiency, before) > metropolis.MIN_EFFICIENCY else None


def _tempered(log_weights: Floats) -> Floats:
    """Cut down, so that a few points cannot decide the next proposal (Ionides, 2008)."""
    return np.minimum(metropolis.normalised(log_weights), np.sqrt(len(log_weights)))


def _completed(integral: Integral, points: Floats, rng: np.random.Generator) -> Posterior:
    sums, count = integral.sums, points.shape[1]
    effects, shared = sums.empty_effects(count), np.empty((integral.shared_columns, count))

    def fill(block: slice, own_rng: np.random.Generator) -> None:
        own, drawn = integral.draw_coarser(integral.scales.at(points[:, block]), own_rng)
        shared[:, block] = own.T
        for factor, values in drawn.items():
            for term, place in factor.places:
                effects[term.key][:, :, block] = values[place].transpose(2, 0, 1)

    _each_with_a_generator(fill, list(row_blocks(count, integral.cells)), rng)
    point = integral.scales.at(points)
    _draw_finest(integral.stages[0], point, shared, effects, rng)
    roots = dict(zip(integral.factors, point.roots, strict=True))
    return sums.posterior(-shared[-len(sums.prior) : -1], point.sds[0], roots, effects)


def _draw_finest(
    stage: nest.Stage,
    point: Point,
    shared: Floats,
    effects: dict[str, Floats],
    rng: np.random.Generator,
) -> None:
    """These are most of the draws, so they are made as they are stored, with the points last."""
    factor, sigma, products = stage.factor, point.sds[0], stage.products[:, :, 0, :, None]
    prior = nest.precision_of(point.roots[0] / sigma)[:, :, None]

    def fill(span: slice, own_rng: np.random.Generator) -> None:
        for block in blocks_of(span, 4 * prior.size):
            own, start = products[:, :, block], factor.effects
            pull = own[:, -len(shared) :, :, 0].swapaxes(1, 2) @ shared
            for above, codes in stage.above:
                for term in above.blocks:
                    theirs = effects[term.key][codes[block]].swapaxes(0, 1)
                    pull -= matrices.applied(own[:, start : start + len(theirs)], theirs)
                    start += len(theirs)
            whitener = nest.whitener_of(own[:, : factor.effects] + prior)
            if np.isnan(whitener[-1, -1]).any():
                raise np.linalg.LinAlgError("A covariance is singular to within rounding.")
            drawn = nest.draw_effects(whitener, pull, sigma, own_rng)
            for term, place in factor.places:
                effects[term.key][block] = drawn[place].swapaxes(0, 1)

    _each_with_a_generator(fill, row_spans(factor.levels, factor.effects * len(sigma)), rng)


def _each_with_a_generator(
    task: Callable[[slice, np.random.Generator], None],
    pieces: list[slice],
    rng: np.random.Generator,
) -> None:
    """So that the draws do not depend on which thread took which piece."""
    jobs = list(zip(pieces, rng.spawn(len(pieces)), strict=True))
    in_threads("Drawing effects", np.errstate(all="ignore")(lambda job: task(*job)), jobs)
