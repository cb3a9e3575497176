"""Linear models with AR(1) errors, with the coefficients integrated out.

Given ar, the Prais-Winsten transformation leaves independent errors, and the algebra of the exact
engine applies. That leaves ar and sigma. A fine grid over the two is the proposal of an
independence Metropolis sampler, which removes the grid's error.
"""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Bools, Floats, Ints, qr_triangle, row_blocks
from credibly.engines.driver import MarkovEngine, Samplers
from credibly.engines.exact import perfect_fit
from credibly.engines.exact.grid import Density
from credibly.engines.exact.spectrum import is_graded
from credibly.engines.metropolis import IndependenceSampler
from credibly.model import BlockDraws, Form, Model, Posterior
from credibly.model.ar_errors import AR, transition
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
    """The terms of `exact.spectrum` for each value of ar, and the log Jacobian of whitening."""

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
        """Return the SVD of the transformed rows, for each value of ar."""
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
        """Return the log marginal likelihood, with a row for each value of ar.

        `sigma` is one row of values for them all, or one column with a value for each.
        """
        result = at.log_jacobian[:, None] - at.rss[:, None] / (2 * sigma**2)
        result -= (self.counts.sum() - at.d.shape[1]) * np.log(sigma)
        for d, c in zip(at.d.T[:, :, None], at.c.T[:, :, None], strict=True):
            result -= (np.log(sigma**2 + d**2) + c**2 / (sigma**2 + d**2)) / 2
        return result

    def draw_coefficients(self, at: _Whitened, sigma: Floats, rng: np.random.Generator) -> Floats:
        """Return coefficients x draws, from their normal distribution given ar and sigma."""
        total = sigma[:, None] ** 2 + at.d**2
        along = at.d * at.c / total + sigma[:, None] / np.sqrt(total) * rng.standard_normal(
            total.shape
        )
        return (self.means + self.sds * np.einsum("ajk,aj->ak", at.v, along)).T


class ArGrid(MarkovEngine):
    name = "metropolis"
    method = "an independence Metropolis sampler"
    needs = frozenset({Form.AR1})
    forms = MarkovEngine.forms | needs
    needs_linear_normal = True

    def samplers(self, model: Model, chains: int, rng: np.random.Generator) -> Samplers:
        series, (rows, columns) = _Series(model), model.linear_rows.x.shape
        is_cheap = series.now.size * (columns + 10) <= _MOST_WORK
        if rows > columns and is_cheap and not series.is_graded:
            sampler = _GridSampler(model, series, chains, rng)
            if sampler.fit_proposal():
                yield sampler


@dataclass(frozen=True, eq=False)
class _Histogram:
    """A proposal that is uniform within each cell of a `box`, in proportion to its mass."""

    box: Floats
    masses: Floats

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        cells = rng.choice(self.masses.size, count, p=self.masses.ravel() / self.masses.sum())
        places = np.divmod(cells, _NODES) + rng.random((2, count))
        return self.box[:, :1] + np.diff(self.box) / _NODES * places

    def log_density(self, points: Floats) -> Floats:
        cells = ((points - self.box[:, :1]) / np.diff(self.box) * _NODES).astype(int)
        return np.log(self.masses[tuple(cells.clip(0, _NODES - 1))])


class _GridSampler(IndependenceSampler):
    """A point is the unconstrained coordinates of ar and of sigma."""

    def __init__(
        self, model: Model, series: _Series, chains: int, rng: np.random.Generator
    ) -> None:
        super().__init__(chains, rng)
        self.series, self.size = series, float(np.abs(model.linear_rows.y_less_offset).max())
        self.ar, self.sigma = (
            Density(np.zeros_like, model.priors[name], self.size) for name in (AR, "sigma")
        )

    def _table(self, u: Floats, t: Floats) -> Floats:
        """Return the log density with a row for each u. The SVDs are kept, to draw from."""
        self._whitened = self.series.whitened(self.ar.value(u))
        with np.errstate(all="ignore"):
            values = self.series.log_likelihood(self._whitened, self.sigma.value(t))
            values += self.ar(u)[:, None] + self.sigma(t)
        return np.where(np.isfinite(values), values, -np.inf)

    def log_density(self, points: Floats) -> Floats:
        return self._table(points[0], points[1, :, None])[:, 0]

    def posterior(self, points: Floats, kept: Ints) -> Posterior:
        ar, sigma = self.ar.value(points[0, kept]), self.sigma.value(points[1, kept])
        at = _Whitened(*(part[kept] for part in vars(self._whitened).values()))
        coefficients = self.series.draw_coefficients(at, sigma, self.rng)
        drawn = {MEAN: coefficients, "sigma": sigma[None], AR: ar[None]}
        return Posterior({key: BlockDraws.of(values) for key, values in drawn.items()})

    def fit_proposal(self) -> bool:
        """Zoom a grid in until the posterior fills it. Return False if it never settles."""
        middle = np.log(self.size or 1)
        box = np.array([[-_AR_REACH, _AR_REACH], [middle - _SIGMA_REACH, middle + _SIGMA_REACH]])
        limits = box.copy()
        for _ in range(_MOST_ZOOMS):
            u, t = box[:, :1] + np.diff(box) / _NODES * (np.arange(_NODES) + 0.5)
            values = self._table(u, t[None])
            fitted = _fitted_box(box, values > values.max() - _DROP, limits)
            is_inside = (fitted[:, 0] >= box[:, 0]).all() and (fitted[:, 1] <= box[:, 1]).all()
            if is_inside and (np.diff(fitted) > 0.7 * np.diff(box)).all():
                break
            box = fitted
        else:
            return False
        if self.sigma.value(t[values.max(axis=0).argmax()]) < self.sigma.rounding:
            raise perfect_fit()
        # A little even mass keeps the far tails from being starved.
        self.proposal = _Histogram(box, np.exp(values - values.max()) + 1e-4 / values.size)
        return True


def _fitted_box(box: Floats, matters: Bools, limits: Floats) -> Floats:
    """Return a box round the cells that matter. A side that they touch moves well out."""
    sides = []
    for (low, high), along in zip(box, (matters.any(axis=1), matters.any(axis=0)), strict=True):
        first, last = np.flatnonzero(along)[[0, -1]] if along.any() else (0, _NODES - 1)
        start = max(first - 2, 0) if first else -_NODES // 2
        stop = min(last + 3, _NODES) if last < _NODES - 1 else 3 * _NODES // 2
        sides.append(low + (high - low) / _NODES * np.array([start, stop]))
    return np.clip(sides, limits[:, :1], limits[:, 1:])
