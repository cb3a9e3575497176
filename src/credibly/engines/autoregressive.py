"""Gaussian models with AR(1) errors, with the coefficients integrated out.

Given ar, subtracting from each row its prediction from the one before leaves independent errors,
and the algebra of the exact engine applies. That leaves ar and sigma. A fine grid over the two
proposes, and Metropolis removes the grid's error.
"""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Bools, Floats, qr_triangle, row_blocks
from credibly.engines import metropolis
from credibly.engines.base import Engine
from credibly.engines.diagnosis import Diagnosis
from credibly.engines.exact import perfect_fit
from credibly.engines.exact.grid import Density
from credibly.engines.exact.spectrum import is_graded
from credibly.model import BlockDraws, Model, Posterior
from credibly.model.ar_errors import AR, Ar1, transition
from credibly.rows import MEAN

_NODES = 96
_DROP = 30.0
_MOST_ZOOMS = 40
# Beyond this, 1 - |ar| is lost to rounding.
_AR_REACH = 34.0
_SIGMA_REACH = 45.0
# Each draw costs an SVD. With many columns or irregular times, NUTS is faster.
_MOST_WORK = 400_000


@dataclass(frozen=True, eq=False)
class _Whitened:
    """For each value of ar, the terms of `exact.spectrum`, and the log-Jacobian of whitening."""

    d: Floats
    v: Floats
    c: Floats
    rss: Floats
    log_jacobian: Floats


class _Series:
    """The rows beside their predecessors, reduced by QR among those with the same gap."""

    def __init__(self, model: Model) -> None:
        assert model.rows.times is not None
        order, gaps = model.rows.times.in_order()
        rows = model.linear_rows[order]
        self.means, self.sds = model.normal_priors()
        z = np.column_stack([rows.x * self.sds, rows.y_less_offset - rows.x @ self.means])
        pairs = np.hstack([z, np.roll(z, 1, axis=0)])
        self.gaps, self.counts = np.unique(gaps, return_counts=True)
        parts: list[Floats] = np.split(
            pairs[np.argsort(gaps, kind="stable")], np.cumsum(self.counts)[:-1]
        )
        parts = [p if len(p) <= p.shape[1] else qr_triangle(p, lambda _, b: b) for p in parts]
        self.kind = np.arange(len(parts)).repeat([len(part) for part in parts])
        self.now, self.before = np.hsplit(np.vstack(parts), 2)
        self.is_graded = is_graded(np.abs(z[:, :-1]).max(axis=0))

    def whitened(self, ar: Floats) -> _Whitened:
        parts = [self._block(ar[block, None]) for block in row_blocks(len(ar), self.now.size)]
        return _Whitened(*map(np.concatenate, zip(*parts, strict=True)))

    def _block(self, ar: Floats) -> tuple[Floats, ...]:
        carried, fresh = transition(ar, self.gaps)
        scale = np.sqrt((1 - ar) * (1 + ar) / fresh)
        z = (self.now - carried[:, self.kind, None] * self.before) * scale[:, self.kind, None]
        u, d, vt = np.linalg.svd(z[:, :, :-1], full_matrices=False)
        c = np.einsum("anj,an->aj", u, z[:, :, -1])
        rss = ((z[:, :, -1] - np.einsum("anj,aj->an", u, c)) ** 2).sum(axis=1)
        return d, vt, c, rss, np.log(scale) @ self.counts

    def log_likelihood(self, at: _Whitened, sigma: Floats) -> Floats:
        """`sigma` is one row of values for all values of ar, or one column with one for each."""
        result = at.log_jacobian[:, None] - at.rss[:, None] / (2 * sigma**2)
        result -= (self.counts.sum() - at.d.shape[1]) * np.log(sigma)
        for d, c in zip(at.d.T[:, :, None], at.c.T[:, :, None], strict=True):
            result -= (np.log(sigma**2 + d**2) + c**2 / (sigma**2 + d**2)) / 2
        return result

    def draw_coefficients(self, at: _Whitened, sigma: Floats, rng: np.random.Generator) -> Floats:
        total = sigma[:, None] ** 2 + at.d**2
        along = at.d * at.c / total + sigma[:, None] / np.sqrt(total) * rng.standard_normal(
            total.shape
        )
        return (self.means + self.sds * np.einsum("ajk,aj->ak", at.v, along)).T


class ArGrid(Engine):
    name = "metropolis"
    method = "an independence Metropolis sampler"

    def accepts(self, model: Model) -> bool:
        return model.is_linear_normal and isinstance(model.correlation, Ar1) and not model.latent

    def draw(
        self, model: Model, chains: int, draws: int, rng: np.random.Generator
    ) -> Posterior | None:
        return _draw(model, chains, draws, rng)


def _draw(model: Model, chains: int, draws: int, rng: np.random.Generator) -> Posterior | None:
    """None where the general sampler is the better choice, or these chains fail their checks."""
    series = _Series(model)
    rows, columns = model.linear_rows.x.shape
    if rows <= columns or series.is_graded or series.now.size * (columns + 10) > _MOST_WORK:
        return None
    size = float(np.abs(model.linear_rows.y_less_offset).max())
    ar_axis, sigma_axis = (Density(np.zeros_like, model.priors[n], size) for n in (AR, "sigma"))

    def log_density(u: Floats, t: Floats) -> tuple[Floats, _Whitened]:
        at = series.whitened(ar_axis.value(u))
        with np.errstate(all="ignore"):
            values = (
                series.log_likelihood(at, sigma_axis.value(t)) + ar_axis(u)[:, None] + sigma_axis(t)
            )
        return np.where(np.isfinite(values), values, -np.inf), at

    middle = np.log(size or 1)
    box = np.array([[-_AR_REACH, _AR_REACH], [middle - _SIGMA_REACH, middle + _SIGMA_REACH]])
    limits = box.copy()
    for _ in range(_MOST_ZOOMS):
        widths = np.diff(box)[:, 0] / _NODES
        u, t = box[:, :1] + widths[:, None] * (np.arange(_NODES) + 0.5)
        values = log_density(u, t[None])[0]
        fitted = _fitted_box(box, values > values.max() - _DROP, limits)
        if (
            (fitted[:, 0] >= box[:, 0]).all()
            and (fitted[:, 1] <= box[:, 1]).all()
            and (np.diff(fitted) > 0.7 * np.diff(box)).all()
        ):
            break
        box = fitted
    else:
        return None
    if sigma_axis.value(t[values.max(axis=0).argmax()]) < sigma_axis.rounding:
        raise perfect_fit()

    # A little even mass keeps the far tails from being starved.
    heights = np.exp(values - values.max()).ravel() + 1e-4 / values.size
    cells = rng.choice(
        values.size, chains * (draws + metropolis.WARM_UP), p=heights / heights.sum()
    )
    u, t = (
        nodes[place] + width * (rng.random(len(cells)) - 0.5)
        for nodes, place, width in zip((u, t), np.divmod(cells, _NODES), widths, strict=True)
    )
    values, at = log_density(u, t[:, None])
    kept = metropolis.accepted(values[:, 0] - np.log(heights[cells]), chains, 1, rng)
    if kept is None:
        return None
    sigma, ar = sigma_axis.value(t[kept]), ar_axis.value(u[kept])
    at = _Whitened(*(part[kept] for part in vars(at).values()))
    drawn = {MEAN: series.draw_coefficients(at, sigma, rng), "sigma": sigma[None], AR: ar[None]}
    posterior = Posterior({key: BlockDraws.of(values) for key, values in drawn.items()})
    return posterior if Diagnosis.of_posterior(model, posterior, chains).mixes else None


def _fitted_box(box: Floats, matters: Bools, limits: Floats) -> Floats:
    """The cells that matter with a margin; a side that they touch moves well out."""
    sides = []
    for (low, high), along in zip(box, (matters.any(axis=1), matters.any(axis=0)), strict=True):
        first, last = np.flatnonzero(along)[[0, -1]] if along.any() else (0, _NODES - 1)
        start = max(first - 2, 0) if first else -_NODES // 2
        stop = min(last + 3, _NODES) if last < _NODES - 1 else 3 * _NODES // 2
        sides.append(low + (high - low) / _NODES * np.array([start, stop]))
    return np.clip(sides, limits[:, :1], limits[:, 1:])
