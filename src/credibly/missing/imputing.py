"""Multiple imputation from start to end: warm up, run chains until they pass, and pool."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.engines.diagnosis import MAX_RHAT, MIN_ESS
from credibly.errors import FormulaError, quoted
from credibly.missing import outcome
from credibly.missing.auxiliary import Auxiliary
from credibly.missing.cases import Lattice
from credibly.missing.chains import Chain, Draw, Imputation, Problem, last_of
from credibly.missing.covariates import Covariates
from credibly.missing.imputations import Imputations
from credibly.missing.mixing import Mixing
from credibly.missing.noise import Noise
from credibly.missing.pooling import pooled
from credibly.missing.replay import Replay
from credibly.model import Model, Outline, Posterior
from credibly.seeds import generator
from credibly.stats.convergence import diagnose
from credibly.tables import get_column
from credibly.workers import Workers

CHAINS, ROUNDS = 4, 10
# The most sweeps between one imputation and the next: with a warm start, by the engines alone, and
# by the engines with quick sweeps between.
_MOST_WARM_SWEEPS, _MOST_SWEEPS, _MOST_ROUNDS = 64, 16, 8
_DRAWS_TO_JUDGE = 2000
_ROWS_FOR_THREADS = 5000


@dataclass(frozen=True, eq=False)
class Fitter:
    """How a complete table is fitted. `fit` settles the priors, and `draw` keeps a model's own."""

    priors: Mapping[str, str]
    fit: Callable[[Outline], tuple[Model, Posterior]]
    draw: Draw
    may_warm: bool
    auxiliary: Sequence[str]
    chains: int
    draws: int
    seed: int
    executor: Any = None


def impute(
    start: Imputations, outline: Outline, fitter: Fitter
) -> tuple[Imputations, Model, Posterior]:
    """Return the completed tables, the model for the first, and the pooled posterior.

    The `outline` is for the rows that `start` keeps.
    """
    run = _given if start.given else _drawn
    result, model, posteriors, trouble = run(start, outline, fitter)
    posterior = pooled(model, posteriors, fitter.chains, fitter.draws, result.effective)
    model = replace(model, rows=model.converted(result.kept_rows(result.frame)))
    return result, model, replace(posterior, trouble=trouble or posterior.trouble)


_Run = tuple[Imputations, Model, list[Posterior], str | None]


def _given(start: Imputations, outline: Outline, fitter: Fitter) -> _Run:
    """Fit each of the tables that were imputed elsewhere, under the first one's priors."""
    model = fitter.fit(outline)[0]
    return start, model, _fit_each(start, model, fitter), None


def _fit_each(imputations: Imputations, model: Model, fitter: Fitter) -> list[Posterior]:
    workers = Workers((imputations, model, replace(fitter, executor=None)), fitter.executor)
    return workers.map("Fitting each table", _fit_table, range(imputations.count), threads=False)


def _fit_table(shared: tuple[Imputations, Model, Fitter], table: int) -> Posterior:
    imputations, model, fitter = shared
    seed = int(generator(fitter.seed, f"table {table}").integers(2**62))
    draws = _draws_for_each(fitter, imputations.count)
    return fitter.draw(imputations.model_of(table, model), draws, seed)


def _draws_for_each(fitter: Fitter, tables: int) -> int:
    return -(-max(fitter.chains * fitter.draws, _DRAWS_TO_JUDGE) // tables)


def _drawn(start: Imputations, outline: Outline, fitter: Fitter) -> _Run:
    """Run the chains, with twice as many sweeps between imputations until they mix."""
    problem, first = _warmed_up(start, outline, fitter)
    chains = [first.branch(generator(fitter.seed, f"imputation {at}")) for at in range(CHAINS)]
    workers, draws = Workers(problem, fitter.executor), _draws_for_each(fitter, CHAINS * ROUNDS)
    found: list[list[Imputation]] = [[] for _ in chains]
    threads, sweeps = bool(first.warm) and len(problem.kept) > _ROWS_FOR_THREADS, 1
    while True:
        jobs = [(chain, ROUNDS - len(found[0]), draws, sweeps) for chain in chains]
        results = workers.map("Imputing", _advance, jobs, threads)
        chains = [chain for chain, _ in results]
        found = [old + new for old, (_, new) in zip(found, results, strict=True)]
        mixing = Mixing.of(problem.model, first.covariates, found)
        most = _MOST_ROUNDS if chains[0].has_quick_sweeps else _MOST_SWEEPS
        if mixing.is_good or sweeps >= (_MOST_WARM_SWEEPS if chains[0].warm else most):
            break
        found, sweeps = [own[1::2] for own in found], 2 * sweeps
    # The last of a chain is the furthest from its start, and the first table stands for them all.
    every = [each for round_ in zip(*found, strict=True) for each in round_][::-1]
    posteriors = [each.posterior for each in every]
    result = start.with_values([each.values for each in every], first.covariates, mixing.effective)
    if first.warm and not _mixes_within_tables(problem.model, posteriors):
        posteriors = _fit_each(result, problem.model, fitter)
    return result, problem.model, posteriors, mixing.trouble


def _advance(problem: Problem, job: tuple[Chain, int, int, int]) -> tuple[Chain, list[Imputation]]:
    """Run a chain for some more imputations. A fresh one first parts from the others."""
    chain, count, draws, sweeps = job
    if count == ROUNDS:
        chain.sweep(problem)
    return chain, [chain.imputation(problem, draws, sweeps) for _ in range(count)]


def _warmed_up(start: Imputations, outline: Outline, fitter: Fitter) -> tuple[Problem, Chain]:
    """Return what the chains share, and a chain that has left its start behind."""
    design, frame, gaps, kept = start.design, start.frame, start.gaps, start.weights > 0
    model, rng = outline.with_priors(fitter.priors), generator(fitter.seed, "imputation")
    covariates = Covariates(design, frame, gaps, start.weights, fitter.seed)
    _require_fixed_errors(start, model)
    # The complete rows, if there are enough, start the parameters nearer than made-up values do.
    complete = ~np.any(list(gaps.values()), axis=0)[kept]
    rows = model.rows[complete] if complete.sum() > 10 + 3 * len(model.priors) else model.rows
    is_plain = not (model.latent or model.correlation) and fitter.may_warm
    draw = last_of(fitter.draw(replace(model, rows=rows) if is_plain else model, 1, fitter.seed))
    links = (outcome.error_precision(model, draw, kept) or [None])[0]
    every, columns = model.converted(frame.rows), covariates.incomplete
    batches = {c.name: [*outcome.batches_of(c, design, frame, kept, links)] for c in columns}
    effects = {c.name: outcome.effects_of_units(model, c, every) for c in columns}
    fitted = replace(Replay.of(design, frame, np.flatnonzero(kept)), fitted=outline.rows)
    problem = Problem(
        model, gaps, kept, start.weights, fitted, batches, effects, fitter.draw, fitter.may_warm
    )
    others = [get_column(frame.used_table, name) for name in fitter.auxiliary]
    auxiliary = Auxiliary.of(others, model.family, frame.rows.response)
    lattices = {name: [Lattice()] for name in gaps}
    chain = Chain(covariates, auxiliary, draw, rng, lattices, Noise.of(model, draw))
    for _ in range(2):
        chain.draw_values(problem, is_tuning=True)
    rows = fitted.at({name: covariates.values[name][kept] for name in gaps})
    model, posterior = fitter.fit(replace(outline, rows=rows))
    problem = replace(problem, model=model)
    chain.start_from(problem, model, posterior)
    # A start's bias counts for more sds in a larger table, and each sweep cuts it by some factor.
    for _ in range(int(np.log(len(kept))) - 2):
        chain.sweep(problem, is_tuning=True)
    return problem, chain


def _require_fixed_errors(start: Imputations, model: Model) -> None:
    formula = start.design.formula
    if model.correlation is None:
        return
    if not model.family.normal:
        raise FormulaError(
            f"Predictors cannot be imputed beside correlated {model.family.name} errors, since "
            "every row of a series then depends on every other. Use the gaussian family, or pass "
            "a list of tables that were imputed elsewhere."
        )
    for name in set(start.gaps) & start.columns_of(formula.others):
        raise FormulaError(
            f"{quoted(name)} cannot be imputed, since it sets the size of errors that are "
            "correlated. Take it out of the formula for sigma, or drop the rows that lack it."
        )


def _mixes_within_tables(model: Model, posteriors: Sequence[Posterior]) -> bool:
    """Test R-hat and ESS as for any fit, on each draw's departure from its own table's mean."""
    draws: Floats = np.stack([model.layout.reported(each) for each in posteriors], axis=1)
    draws -= draws.mean(axis=2, keepdims=True)
    rhat, bulk, tail = diagnose(draws.reshape(len(draws), CHAINS, -1))
    return bool(rhat.max() <= MAX_RHAT and np.minimum(bulk, tail).min() >= MIN_ESS)
