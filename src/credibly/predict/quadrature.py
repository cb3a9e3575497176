"""Integrals over a cluster's effects, for any family, by adaptive quadrature with random nodes.

In each draw, a row's density given the others is the ratio of two integrals: of the cluster's
likelihood with the row, and without it. A grid would grow exponentially with the effects. So nodes
are drawn from normal approximations to the integrands, and from the prior, and are weighted as
draws from the mixture of all these (Veach and Guibas, 1995). Only an influential row's integrand
gets nodes of its own, so the work grows in step with the rows.

The draw's own effects take the place of one node. That makes the ratio's reciprocal, which is the
importance weight, unbiased however poor the approximations are (Andrieu, Doucet and Holenstein,
2010). So its error averages out over the draws, and shows in Pareto k and the Monte Carlo error.

Arrays are laid out as in `normal_effects`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.predict.normal_effects import NormalEffects, along, squared_length

# The fewest nodes; and the fewest where some row has more than this leverage.
_FEWEST_NODES, _MORE_NODES, _HIGH_LEVERAGE = 4, 8, 0.5
# A row is influential if the posterior without it diverges by this much from that with it, or if
# it has this leverage, which is about the Pareto k of its weights under other rows' nodes.
_DIVERGENCE, _LEVERAGE = 0.5, 0.25
_DRAWS_JUDGED = 100
# As good as impossible, yet small enough to be taken off a sum again.
_LOWEST_LOG_DENSITY = -1e9

# Linear predictors, by the name of their parameter.
Etas: TypeAlias = Mapping[str, Floats]


@dataclass(frozen=True, eq=False)
class Varying:
    """A linear predictor: its `rest`, plus the `loadings` of standard normal effects.

    `drawn` is what the draw's own effects add.
    """

    rest: Floats
    loadings: Floats
    drawn: Floats


class _Approximation:
    """The normal posterior if each row's log density is hx - px² / 2 in the effects' shift x."""

    def __init__(self, of: Varying, h: Floats, p: Floats, copies: Floats) -> None:
        effects = NormalEffects(of.loadings, (copies * p)[:, :, None] * of.loadings, copies * h)
        self.of, self.h, self.p, self.copies = of, h, p, copies
        self.whitened, self.log_mass = effects.whitened(of.loadings), effects.log_mass
        self.mean = along(self.whitened, effects.mean)
        self.variance = squared_length(self.whitened)

    def influence(self) -> tuple[Floats, Floats]:
        """Return each row's leverage, and the Kullback-Leibler divergence of leaving it out."""
        h, p, mean, variance = (
            each[:, :, :: each.shape[2] // _DRAWS_JUDGED + 1]
            for each in (self.h, self.p, self.mean, self.variance)
        )
        kept = np.maximum(1 - p * variance, np.finfo(float).eps)
        twice = ((h - p * mean) / kept) ** 2 * variance + 1 / kept - 1 + np.log(kept)
        return 1 - kept.mean(axis=2), twice.mean(axis=2) / 2


class _Sources:
    """The nodes' proposals: the posterior without each `chosen` row, with all, and the prior."""

    def __init__(self, whole: _Approximation, chosen: Ints) -> None:
        self.whole, self.count = whole, chosen.shape[1]
        self.at = np.arange(len(chosen))[:, None], chosen
        self.half_p = whole.p / 2
        # Taking a row out moves and stretches the posterior along that row's loadings alone.
        h, p, mean, variance = (v[self.at] for v in (whole.h, whole.p, whole.mean, whole.variance))
        kept, slope = np.maximum(1 - p * variance, np.finfo(float).eps), h - p * mean
        self.own = whole.whitened[self.at]
        self.stretch, self.move = p / (np.sqrt(kept) + kept), -slope / kept
        self.log_predictive = (
            (h - p * mean / 2) * mean + np.log(kept) / 2 - slope**2 * variance / (2 * kept)
        )

    def draw(self, source: int, rng: np.random.Generator) -> Floats:
        """Draw the effects from one source, and return what they add to each row."""
        whole = self.whole
        noise = rng.standard_normal(whole.whitened[:, 0].shape)
        if source > self.count:
            return along(whole.of.loadings, noise)
        if source < self.count:
            own = self.own[:, source]
            step = self.stretch[:, source] * (own * noise).sum(axis=1) + self.move[:, source]
            noise += own * step[:, None]
        return whole.mean + along(whole.whitened, noise)

    def log_densities(self, added: Floats) -> Floats:
        """Return each source's log density, relative to the prior's."""
        each = (self.whole.h - self.half_p * added) * added
        with_all = (_total(self.whole.copies, each) - self.whole.log_mass)[:, None]
        without = with_all - each[self.at] + self.log_predictive
        return np.concatenate([without, with_all, np.zeros_like(with_all)], axis=1)


def integrate(
    log_density: Callable[[Etas], Floats],
    varying: Mapping[str, Varying],
    copies: Floats,
    scored: int,
    rng: np.random.Generator,
    effort: int,
) -> tuple[Floats, Etas]:
    """Return each scored row's log density given the others, and a draw of its predictors.

    It uses `effort` times the usual number of nodes.
    """
    fitted, chosen, fewest = _adapted(log_density, varying, copies, scored)
    sources = {name: _Sources(each, chosen) for name, each in fitted.items()}
    # Nodes to spare go first to the approximation with all the rows.
    count = chosen.shape[1]
    origins = np.resize(np.roll(np.arange(count + 2), 2), effort * max(count + 2, fewest))
    log_counts = np.log(np.bincount(origins))[:, None]

    def sources_at(added: Etas) -> Floats:
        return sum((sources[name].log_densities(x) for name, x in added.items()), log_counts)

    drawn = sources_at({name: each.drawn for name, each in varying.items()}) - log_counts
    replaced = _choice(_shares(drawn, axis=1)[0][:, origins], 1, rng)
    with_all, nodes = [], []
    without = np.empty((len(origins), len(copies), scored, drawn.shape[2]))
    for node, origin in enumerate(origins.tolist()):
        added = {
            name: np.where(replaced == node, varying[name].drawn, each.draw(origin, rng))
            for name, each in sources.items()
        }
        etas = {name: varying[name].rest + x for name, x in added.items()}
        each_row = np.maximum(log_density(etas), _LOWEST_LOG_DENSITY)
        total = _total(copies, each_row)[:, None] - _shares(sources_at(added), axis=1)[1]
        # NaN marks a mean that the family cannot have, where the model puts no probability.
        with_all.append(np.fmax(total, -np.inf))
        np.fmax(total - each_row[:, :scored], -np.inf, out=without[node])
        nodes.append({name: eta[:, :scored] for name, eta in etas.items()})
    shares, log_without = _shares(without, axis=0)
    picked = _choice(shares, 0, rng)
    return (_shares(np.array(with_all), axis=0)[1] - log_without)[0], {
        name: np.take_along_axis(np.array([node[name] for node in nodes]), picked, axis=0)[0]
        for name in varying
    }


def _adapted(
    log_density: Callable[[Etas], Floats],
    varying: Mapping[str, Varying],
    copies: Floats,
    scored: int,
) -> tuple[dict[str, _Approximation], Ints, int]:
    """Return the approximations, the most influential rows, and the fewest nodes to use.

    Each row's range starts as its range over all draws, since it must not follow a draw's own
    effects. Where leverage is high, a second round narrows it to that in each draw.
    """
    totals = {name: each.rest + each.drawn for name, each in varying.items()}
    means = {name: eta.mean(axis=2, keepdims=True) for name, eta in totals.items()}
    sds = {name: eta.std(axis=2, keepdims=True) for name, eta in totals.items()}
    centres = {name: np.broadcast_to(means[name], eta.shape) for name, eta in totals.items()}
    fitted = _parabolas(log_density, varying, copies, centres, sds)
    leverage, divergence = np.sum([each.influence() for each in fitted.values()], axis=0)[
        :, :, :scored
    ]
    influence = np.maximum(divergence / _DIVERGENCE, leverage / _LEVERAGE)
    count = (~(influence < 1)).sum(axis=1).max()
    chosen = np.argsort(-influence, axis=1, kind="stable")[:, :count]
    if leverage.max() < _HIGH_LEVERAGE:
        return fitted, chosen, _FEWEST_NODES
    widths = {}
    for name, found in fitted.items():
        reach = 4 * sds[name]
        centres[name] = (found.of.rest + found.mean).clip(means[name] - reach, means[name] + reach)
        widths[name] = np.sqrt(found.variance).clip(sds[name] / 100, sds[name])
    return _parabolas(log_density, varying, copies, centres, widths), chosen, _MORE_NODES


def _parabolas(
    log_density: Callable[[Etas], Floats],
    varying: Mapping[str, Varying],
    copies: Floats,
    centres: Etas,
    widths: Etas,
) -> dict[str, _Approximation]:
    """Fit a parabola to each row's log density, across the range that its predictor may have."""
    middle, fitted = log_density(centres), {}
    for name, each in varying.items():
        step = math.sqrt(3) * widths[name]
        below, above = (log_density({**centres, name: centres[name] + s * step}) for s in (-1, 1))
        p = np.maximum((2 * middle - below - above) / step**2, 0)
        h = (above - below) / (2 * step) + p * (centres[name] - each.rest)
        if not (is_finite := np.isfinite(h)).all():
            h, p = (np.where(is_finite, values, 0) for values in (h, p))
        fitted[name] = _Approximation(each, h, p, copies)
    return fitted


def _total(copies: Floats, values: Floats) -> Floats:
    """Return the weighted sum over each cluster's rows."""
    return np.einsum("cr,crs->cs", copies[:, :, 0], values)


def _shares(logs: Floats, axis: int) -> tuple[Floats, Floats]:
    """Return terms in proportion to exp(logs), and the log of the sum of exp(logs)."""
    top = logs.max(axis=axis, keepdims=True)
    # An exponential that underflows takes many times as long.
    terms = np.exp(np.maximum(logs - top, -300))
    return terms, top + np.log(terms.sum(axis=axis, keepdims=True))


def _choice(shares: Floats, axis: int, rng: np.random.Generator) -> Ints:
    """Return a position along the axis, with probability in proportion to its share."""
    total = shares.sum(axis=axis, keepdims=True)
    left, position = rng.random(total.shape) * total, np.zeros(total.shape, np.intp)
    for share in np.split(shares, shares.shape[axis], axis)[:-1]:
        left -= share
        position += left >= 0
    return position
