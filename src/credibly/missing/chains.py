"""Substantive-model-compatible imputation (Bartlett, Seaman, White and Carpenter, 2015).

A chain alternates two steps. Each incomplete column is drawn from its law given the other
predictors, times the model's own likelihood of the outcome. Then the model's parameters are drawn
given the completed table, by the engine that would fit that table, or by a warm start from it.
Where the engines must draw each imputation's parameters, Hamiltonian steps serve between those.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.engines.leapfrog import WarmHamiltonian
from credibly.engines.warm import WarmMetropolis
from credibly.missing import outcome
from credibly.missing.auxiliary import Auxiliary
from credibly.missing.cases import Cases, Lattice, choose
from credibly.missing.covariates import Covariates, Incomplete
from credibly.missing.laws import NormalLaw
from credibly.missing.noise import Noise
from credibly.missing.outcome import Batch, Effects
from credibly.missing.replay import Replay
from credibly.model import Model, Posterior

# If a tenth of the rows have a candidate with more than this share, their lattice is made finer.
_COARSE, _MOST_ZOOM = 0.75, 8**3
DRAWS_TO_START = 1000
# The quick sweeps before each run of the engines: for a linear normal model, whose runs are short,
# and for any other.
_FEW_QUICK_SWEEPS, _QUICK_SWEEPS = 4, 7

# It runs the engines on a model, for at least so many draws, with a seed.
Draw: TypeAlias = Callable[[Model, int, int], Posterior]


class Imputation(NamedTuple):
    """The values that were drawn for each column's gaps, and the posterior given them."""

    values: dict[str, Floats]
    posterior: Posterior


@dataclass(frozen=True, eq=False)
class Problem:
    """What all the chains share. Only the `kept` rows are `fitted`.

    `batches` and `effects` are by column. Unless it `may_warm`, the engines make every draw.
    """

    model: Model
    gaps: Mapping[str, Bools]
    kept: Bools
    weights: Floats
    fitted: Replay
    batches: Mapping[str, list[Batch]]
    effects: Mapping[str, Effects]
    draw: Draw
    may_warm: bool

    def model_at(self, values: Mapping[str, Floats]) -> Model:
        """Return the model with these values in the incomplete columns."""
        rows = self.fitted.at({name: values[name][self.kept] for name in self.gaps})
        return replace(self.model, rows=self.model.converted(rows))


@dataclass(eq=False)
class Chain:
    """One chain's state. `lattices` are those that each column's likelihood calls for.

    A quantile's values are drawn by the law of its `noise`.
    """

    covariates: Covariates
    auxiliary: Auxiliary | None
    draw: Posterior
    rng: np.random.Generator
    lattices: dict[str, list[Lattice]]
    noise: Noise | None
    warm: WarmMetropolis | None = None
    hamiltonian: WarmHamiltonian | None = None

    def branch(self, rng: np.random.Generator) -> "Chain":
        """Return a chain that goes on from the same state, with random numbers of its own."""
        return replace(self, covariates=self.covariates.copy(), draw=last_of(self.draw), rng=rng)

    def start_from(self, problem: Problem, model: Model, posterior: Posterior) -> None:
        """Go on from an engine's draws for the present table."""
        self.draw, self.noise = last_of(posterior), Noise.of(model, last_of(posterior))
        if problem.may_warm:
            self.warm = WarmMetropolis.after(model, posterior, self.rng)
        if problem.may_warm and not self.warm:
            self.hamiltonian = WarmHamiltonian.after(model, posterior, self.rng)

    @property
    def has_quick_sweeps(self) -> bool:
        """Whether the values are drawn several times for each run of the engines."""
        return not self.warm and bool(self.hamiltonian or self.noise)

    def sweep(self, problem: Problem, draws: int = 1, is_tuning: bool = False) -> Posterior:
        """Draw the missing values, and return that many draws of the parameters given them."""
        if self.has_quick_sweeps:
            is_linear = problem.model.has_linear_normal_mean
            for _ in range(_FEW_QUICK_SWEEPS if is_linear or self.noise else _QUICK_SWEEPS):
                self.draw_values(problem, is_tuning)
                if self.hamiltonian:
                    rows = problem.model_at(self.covariates.values).rows
                    self.draw = self.hamiltonian.step(rows, self.draw, self.rng)
        self.draw_values(problem, is_tuning)
        model = problem.model_at(self.covariates.values)
        if not (posterior := self.warm and self.warm.draw(model.rows, self.draw, draws, self.rng)):
            wanted = max(draws, DRAWS_TO_START) if self.warm else draws
            posterior = problem.draw(model, wanted, int(self.rng.integers(2**62)))
            if self.warm:
                self.start_from(problem, model, posterior)
            posterior = posterior.take(np.arange(draws) * posterior.size // draws)
        self.draw = last_of(posterior)
        return posterior

    def imputation(self, problem: Problem, draws: int, sweeps: int) -> Imputation:
        """Return the imputation that some more sweeps reach."""
        for _ in range(sweeps - 1):
            self.sweep(problem)
        posterior, values = self.sweep(problem, draws), self.covariates.values
        return Imputation({name: values[name][at] for name, at in problem.gaps.items()}, posterior)

    @np.errstate(all="ignore")
    def draw_values(self, problem: Problem, is_tuning: bool) -> None:
        """Update each incomplete column's law, and then its missing values."""
        covariates = self.covariates
        if self.noise:
            self.noise = self.noise.updated(
                problem.model_at(covariates.values), self.draw, self.rng
            )
        if self.auxiliary:
            self.auxiliary = self.auxiliary.updated(covariates.scores, problem.weights, self.rng)
        for column in covariates.incomplete:
            name, cases = column.name, covariates.update_law(column, self.rng)
            for lattice in self.lattices[name]:
                share = self._draw_column(problem, column, cases, lattice)
            is_tuned = is_tuning and isinstance(covariates.laws[name], NormalLaw)
            while is_tuned and share > _COARSE and lattice.zoom < _MOST_ZOOM:
                lattice = lattice.finer()
                kept = [each for each in self.lattices[name] if each.zoom < lattice.zoom]
                self.lattices[name] = [*kept, lattice]
                share = self._draw_column(problem, column, cases, lattice)

    def _draw_column(
        self, problem: Problem, column: Incomplete, cases: Cases, lattice: Lattice
    ) -> float:
        """Draw a column's missing values. Return the best candidate's share in a sharp row."""
        effects, batches = problem.effects[column.name], problem.batches[column.name]
        # A group's value moves once with its effects and once alone, to suit any size of group.
        shares = [
            np.concatenate(
                [[0], *(self._choose(problem, column, cases, b, lattice, own) for b in batches)]
            )
            for own in ([effects, {}] if effects else [effects])
        ]
        return min(float(np.sort(each)[len(each) * 9 // 10]) for each in shares)

    def _choose(
        self,
        problem: Problem,
        column: Incomplete,
        cases: Cases,
        batch: Batch,
        lattice: Lattice,
        effects: Effects,
    ) -> Floats:
        """Draw a batch's values from among candidates. Return the likeliest ones' shares."""
        covariates, model, name = self.covariates, problem.model, column.name
        current = covariates.values[name][column.first[batch.units]]
        law = covariates.laws[name]
        candidates, log_weights = law.candidates(cases.of(batch.units), current, lattice, self.rng)
        by_row, tiled = candidates[:, batch.owners], np.concatenate([batch.rows] * len(candidates))
        present = {other: covariates.values[other][tiled] for other in problem.gaps}
        rows, is_undefined = batch.replay(len(candidates)).where_defined(
            {**present, name: by_row.ravel()}, present
        )
        rows, moved, errors = model.converted(rows), {}, None
        for block, predictors in effects.items():
            rows, moved[block.key], prior = outcome.compensated(
                block, predictors, self.draw, batch, rows
            )
            log_weights += prior
        if model.correlation:
            now = problem.model_at(covariates.values)
            errors = outcome.error_precision(now, self.draw, problem.kept)
        gains = outcome.log_likelihoods(model, self.draw, batch, rows, errors, self.noise)
        if self.auxiliary:
            own = batch.rows, column.own, law.coding.scores(by_row)
            gains += batch.count * self.auxiliary.gain(covariates.scores, *own)
        gains[is_undefined.reshape(gains.shape) | np.isnan(gains)] = -np.inf
        log_weights += batch.by_unit(gains)
        chosen = choose(log_weights, self.rng)[batch.owners], batch.owners
        covariates.set(column, batch.rows, candidates[chosen])
        for key, values in moved.items():
            levels = rows.columns[key].levels[: len(batch.rows)]
            self.draw.blocks[key].effects[levels, :, 0] = values[chosen]
        return np.nan_to_num(1 / np.exp(log_weights - log_weights.max(axis=0)).sum(axis=0))


def last_of(posterior: Posterior) -> Posterior:
    """Return a copy of the last draw."""
    return posterior.take(np.array([-1]))
