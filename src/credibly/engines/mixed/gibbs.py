"""Chains of the collapsed Gibbs sampler: their starting values, warm-up and storage."""

import numpy as np

from credibly.arrays import Floats
from credibly.display.progress import Progress
from credibly.engines.driver import Budget, Sampler, Samplers
from credibly.engines.mixed.conditional import FullConditional
from credibly.engines.mixed.hamiltonian import Hamiltonian
from credibly.engines.mixed.nest import Stage
from credibly.engines.mixed.resampling import Resampler
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.engines.mixed.sweep import Move, State, updates_of
from credibly.engines.mixed.variances import VarianceComponents
from credibly.engines.newton import WithValues, newton
from credibly.model import Posterior

_SWEEPS_TO_THE_MODE = 4
_START_SPREAD = 1.5
# With more coordinates or more patterns, a few gradients cost less than many proposals.
_MOST_TO_RESAMPLE = 4
_MOST_CELLS_TO_RESAMPLE = 400
# Sweeps, with four chains. Each window but the last ends with a new mass matrix.
_WINDOWS = (25, 40, 80, 40)
# Draws are written this many at a time, since each level's lie side by side.
_BUFFER = 16
_CELLS_PER_SWEEP, _MOST_BRANCHES, _SWEEPS_TO_PART = 64_000, 8, 12


def samplers(sums: SumsOfProducts, chains: int, rng: np.random.Generator) -> Samplers:
    """Yield a sampler, unless the search for a start finds no finite density."""
    with Progress() as progress:
        sampler = _Chains(sums, chains, rng, progress)
        if sampler.can_start:
            yield sampler


class _Chains(Sampler):
    """Chains that start near the conditional modes, and sweep together."""

    budget = Budget(most_thinning=16)

    def __init__(
        self, sums: SumsOfProducts, chains: int, rng: np.random.Generator, progress: Progress
    ) -> None:
        self.sums, self.chains, self.rng, self.progress = sums, chains, rng, progress
        self.updates, self.state = updates_of(sums), State.start(sums)
        self.kernels: dict[Stage, Hamiltonian | Resampler] = {}
        self.can_start = True
        for _ in range(_SWEEPS_TO_THE_MODE):
            self._sweep(self._to_mode)
            self.can_start &= bool(np.isfinite(self.state.shared).all())
            if not self.can_start:
                return
        self.state = self.state.repeated(chains)
        self._sweep(self._overdispersed)

    def warm_up(self, label: str, target_rate: float, is_repeat: bool) -> None:
        stretch, done = -(-4 // len(self.state.shared)), 0
        for window, length in enumerate(_WINDOWS, 1):
            for _ in range(stretch * length):
                self.progress.show(label, done := done + 1, stretch * sum(_WINDOWS))
                self._sweep(self._by_kernels(target_rate))
            for kernel in self.kernels.values():
                kernel.end_window(adapts_mass=window < len(_WINDOWS))
                kernel.divergences = 0
        self.is_stuck = any(kernel.is_stuck for kernel in self.kernels.values())

    def sample(self, label: str, draws: int, thin: int) -> Posterior | None:
        """Return more draws, or None at the first divergence, after which none would be used."""
        if self.is_stuck:
            return None
        move = self._by_kernels(None)
        if len(self.state.shared) == self.chains:
            self._branch(move)
        length = -(-draws // self.branches)
        storage = _Storage(self.sums, len(self.state.shared), length)
        for done in range(length):
            self.progress.show(label, done, length)
            for _ in range(thin):
                self._sweep(move)
            self.divergences = sum(kernel.divergences for kernel in self.kernels.values())
            if self.divergences:
                return None
            storage.add(self.state)
        posterior = storage.posterior()
        if draws % self.branches:
            kept = np.arange(posterior.size).reshape(self.chains, -1)[:, :draws]
            posterior = posterior.take(kept.ravel())
        self.is_stuck = not self.sums.resolves(posterior.constant("sigma"))
        return None if self.is_stuck else posterior

    def _branch(self, move: Move) -> None:
        """Split each chain into several, if a sweep's time goes more to calls than to arithmetic.

        Those of one chain share its warm-up, so R-hat still finds a start that was not forgotten.
        """
        cells = sum(f.size * f.effects for f in self.sums.factors) + len(self.sums.weights) // 10
        self.branches = int(np.clip(_CELLS_PER_SWEEP / cells / self.chains, 1, _MOST_BRANCHES))
        self.state = self.state.repeated(self.branches)
        for _ in range(_SWEEPS_TO_PART * (self.branches > 1)):
            self._sweep(move)

    def _sweep(self, move: Move) -> None:
        for update in self.updates:
            update.run(self.state, move, self.rng)

    def _to_mode(self, stage: Stage, target: FullConditional, position: Floats) -> Floats:
        """Move a covariance to its conditional mode, and choose its kernel there."""
        density = WithValues(lambda points: target.log_density(points[..., None])[:, 0])
        mode = newton(density, position[:, 0], np.eye(len(position)) / 10)
        self.can_start &= bool(np.isfinite(mode.log_density))
        is_small = (
            len(position) <= _MOST_TO_RESAMPLE
            and target.rhs_squares.size <= _MOST_CELLS_TO_RESAMPLE
        )
        self.kernels[stage] = Resampler(mode) if is_small else Hamiltonian(mode.scale)
        return mode.centre[:, None]

    def _overdispersed(self, stage: Stage, _: FullConditional, position: Floats) -> Floats:
        """Return overdispersed starting values, so that R-hat can detect poor mixing."""
        noise = self.rng.uniform(-1, 1, position.shape) * np.sqrt(3)
        return position + _START_SPREAD * self.kernels[stage].axes @ noise

    def _by_kernels(self, target_rate: float | None) -> Move:
        return lambda stage, target, at: self.kernels[stage].move(target, at, target_rate, self.rng)


class _Storage:
    """Storage for draws. Each array ends in chains x draws, and none is ever copied whole."""

    def __init__(self, sums: SumsOfProducts, chains: int, draws: int) -> None:
        self.sums = sums
        self.variances = {f: VarianceComponents(sums, [f], False) for f in sums.factors}
        self.effects = sums.empty_effects(chains * draws)
        sizes = [1, len(sums.prior) - 1, *(each.size for each in self.variances.values())]
        self.scalars = [np.empty((size, chains * draws)) for size in sizes]
        self._arrays = [
            a.reshape(-1, chains, draws) for a in (*self.scalars, *self.effects.values())
        ]
        self._waiting: list[list[Floats]] = []
        self._written = 0

    def add(self, state: State) -> None:
        """Store the chains' state as their next draw."""
        effects = {
            block.key: values[own].transpose(2, 0, 1)
            for factor, values in state.effects.items()
            for block, own in factor.places
        }
        scalars = state.sigma_coordinate, -state.shared[:, :-1].T, *state.coordinates.values()
        self._waiting.append([*scalars, *(effects[key] for key in self.effects)])
        end = self._written + len(self._waiting)
        if len(self._waiting) == _BUFFER or end == self._arrays[0].shape[2]:
            for array, values in zip(self._arrays, zip(*self._waiting, strict=True), strict=True):
                place = array.reshape(*values[0].shape, -1)[..., self._written : end]
                place[:] = np.moveaxis(np.array(values), 0, -1)
            self._written, self._waiting = end, []

    def posterior(self) -> Posterior:
        sigma, coefficients, *rest = self.scalars
        each = zip(self.variances.items(), rest, strict=True)
        roots = {factor: own.at(points).roots[0] for (factor, own), points in each}
        sigma = VarianceComponents(self.sums, [], True).at(sigma).sds[0]
        return self.sums.posterior(coefficients, sigma, roots, self.effects)
