"""The search, repeated in each fold of a cross-validation and scored on the rows held out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from credibly.advice.selection.candidates import Candidates, formula_with
from credibly.advice.selection.projection import Reference
from credibly.advice.selection.result import Selection
from credibly.advice.selection.search import forward
from credibly.arrays import Floats, Ints, evenly_spaced
from credibly.errors import DataError, ModelError, counted, listing, whole_number
from credibly.families.censoring import log_lik
from credibly.fitting.refits import Refitter
from credibly.missing.imputations import Imputations
from credibly.missing.predictions import ImputedPredictions
from credibly.model import Model, Posterior
from credibly.predict.condensing import thinned
from credibly.regression import Fit
from credibly.rows import MEAN, Rows
from credibly.scoring.comparison import SMALL_DIFFERENCE
from credibly.scoring.cross_validation import Plan, row_folds
from credibly.seeds import resolve_seed
from credibly.stats import weighted
from credibly.stats.outcome import Outcome
from credibly.threads import one_blas_thread
from credibly.workers import Workers

FOLDS = 10
_DEFAULT_TERMS = 20
_SEARCH_DRAWS = 1000
# Least squares projects all draws at once. Otherwise each has its own weights, and costs more.
_LINEAR_DRAWS, _OTHER_DRAWS = 400, 100
_MOST_CELLS = 10_000_000
# Of an imputed fit: the tables that are projected, the most draws of each, and the fresh values
# that each gives a held-out row with a gap.
_TABLES, _DRAWS_PER_TABLE, _NODES = 10, 16, 64

_Table: TypeAlias = tuple[Model, Posterior]


class _Fold(NamedTuple):
    """The search in one fold. `elpd` is sizes x held-out rows, with the whole model's last.

    `new_groups` has, for each of those, the elpd that new groups lose and its variance.
    """

    order: list[int]
    elpd: Floats
    new_groups: Floats
    trouble: str | None


@dataclass(frozen=True, eq=False)
class _Scores:
    """The cross-validated `elpd` of each size of submodel by row, the whole model's last."""

    elpd: Floats
    outcome: Outcome
    group_loss: Floats
    group_variance: Floats

    @property
    def totals(self) -> Floats:
        return weighted.total(self.elpd.T, self.outcome.weights) - self.group_loss

    def se_between(self, one: int, other: int) -> float:
        """Return the standard error of the difference between two sizes' totals."""
        of_rows = self.outcome.se_of_total(self.elpd[one] - self.elpd[other])
        of_groups = abs(self.group_variance[one] - self.group_variance[other])
        return float(np.sqrt(of_rows**2 + of_groups))

    def smallest_enough(self, least: int) -> int | None:
        """Return the first size within 4 elpd or one standard error of the best.

        The best may be one of the sizes: a whole model that overfits is too easy to match.
        """
        totals = self.totals
        best = least + int(totals[least:].argmax())
        for size in range(least, len(totals) - 1):
            if totals[best] - totals[size] < max(SMALL_DIFFERENCE, self.se_between(best, size)):
                return size
        return None


@dataclass(frozen=True, eq=False)
class _Job:
    fit: Fit
    plan: Plan
    candidates: Candidates
    size: int
    seed: int

    def some_of(self, posterior: Posterior, draws: int) -> Posterior:
        return thinned(posterior, min(draws, max(_MOST_CELLS // self.fit.n, 50)), self.seed)

    def references(self, tables: Iterable[_Table]) -> list[Reference]:
        """Return the reference that the search projects, for each table."""
        return [
            Reference.fitted(model, self.some_of(posterior, _SEARCH_DRAWS), self.seed)
            for model, posterior in tables
        ]

    def fold(self, number: int) -> _Fold:
        held = self.plan.held(number)
        refit = Refitter(self.fit).held_out(self.plan.weights - held, np.flatnonzero(held))
        if isinstance(refit, ImputedPredictions):
            tables = _tables_of(refit.plain, refit.posterior, refit.imputations)
            counts, rows = refit.with_fresh_values(tables, _NODES)
            is_scored = ~refit.imputations.lacks_outcome[refit.places]
        else:
            tables, rows = _tables_of(refit.model, refit.posterior, None), [refit.rows]
            counts, is_scored = np.ones(len(refit.rows), np.intp), np.ones(len(refit.rows), bool)
        references = self.references(tables.values())
        order = forward(references, self.candidates, self.size)
        each = zip(tables.values(), references, rows, strict=True)
        elpd, new_groups = zip(*(self._scored(order, counts, *one) for one in each), strict=True)
        pooled = np.where(is_scored, np.logaddexp.reduce(elpd) - np.log(len(elpd)), 0)
        return _Fold(order, pooled, np.mean(new_groups, axis=0), refit.posterior.trouble)

    def _scored(
        self, order: list[int], counts: Ints, table: _Table, whole: Reference, held: Rows
    ) -> tuple[Floats, Floats]:
        """Return one table's part of a `_Fold`. Each row is `held` in so many copies."""
        from scipy.special import logsumexp

        (model, posterior), shares = table, whole.shares
        draws = _LINEAR_DRAWS if whole.is_linear else _OTHER_DRAWS
        few = self.some_of(posterior, _DRAWS_PER_TABLE if self.fit.imputations else draws)
        fitted, new = (
            Reference.of(model, few, rows, self.seed, shares) for rows in (model.rows, held)
        )
        coefficients, projections, new_groups = None, [], np.zeros((self.size + 2, 2))
        for size in range(self.size + 1):
            columns = self.candidates.columns_of(order[:size])
            coefficients = fitted.projected(columns, coefficients)
            projections.append(
                new.at(columns, coefficients, fitted.widening(columns, coefficients))
            )
            if shares:
                new_groups[size] = shares.loss(fitted.changes(columns, coefficients))
        elpd = []
        for at in (*projections, new.values):
            with np.errstate(all="ignore"):
                densities = log_lik(model.family, held.observed[:, None], at)
            # A draw whose mean has left the family's range gives the row no probability.
            densities[np.isnan(densities)] = -np.inf
            elpd.append(np.logaddexp.reduceat(logsumexp(densities, 1), counts.cumsum() - counts))
        return np.array(elpd) - np.log(counts * few.size), new_groups


def _tables_of(model: Model, posterior: Posterior, own: Imputations | None) -> dict[int, _Table]:
    """Return the model and the draws of some imputed tables by number, or else of the only one."""
    if own is None:
        return {0: (model, posterior)}
    parts = list(posterior.by_table())
    some = (parts[at] for at in np.arange(len(parts))[evenly_spaced(len(parts), _TABLES)])
    return {table: (own.model_of(table, model), draws) for table, _, draws in some}


def select(
    fit: Fit,
    max_terms: int | None = None,
    keep: Iterable[str] = (),
    *,
    seed: int | None = None,
    executor: Any = None,
) -> Selection:
    """Find the fewest terms that predict about as well as the whole fit, by projecting it on them.

    The fit and the search are repeated in each of ten folds, so every size is scored on rows that
    had no part in choosing its terms. With many terms, give the fit a horseshoe prior first.

    Args:
        fit: The model with every candidate term. Group terms, smooths and offsets are always kept.
        max_terms: Where the search stops; by default at 20 beyond those that are kept.
        keep: Terms that enter first, and are in any suggestion.
        seed: For the folds and the draws that are projected; by default the fit's own.
        executor: From `concurrent.futures`, or a Dask client. It takes the folds.
    """
    _require_projectable(fit)
    candidates, seed = Candidates.of(fit, keep), resolve_seed(seed, fit.seed)
    size = _last_size(candidates, max_terms)
    job = _Job(fit, row_folds(fit, FOLDS, seed), candidates, size, seed)
    plan, model = job.plan, fit.model
    if plan.k < FOLDS:
        raise DataError(f"select needs at least {FOLDS} rows, one for each of its folds.")
    folds = Workers(job, executor).map("Searching folds", _Job.fold, range(plan.k), threads=False)
    with one_blas_thread():
        whole = job.references(_tables_of(model, fit.posterior, fit.imputations).values())
        order = forward(whole, candidates, size)

    elpd = np.zeros((size + 2, fit.n))
    for number, fold in enumerate(folds):
        held = plan.held(number)
        elpd[:, held > 0] += fold.elpd * (held / plan.weights)[held > 0]
    scores = _Scores(
        elpd, fit.predictions().outcome, *np.mean([f.new_groups for f in folds], axis=0).T
    )
    totals = scores.totals
    shares = [np.mean([k in f.order[:n] for f in folds]) for n, k in enumerate(order, 1)]
    path = pd.DataFrame(
        {
            "term": ["Intercept", *(candidates.names[k] for k in order)],
            "elpd": totals[:-1],
            "elpd_diff": totals[:-1] - totals[-1],
            "se_diff": [scores.se_between(n, -1) for n in range(size + 1)],
            "share": [1.0, *shares],
        },
        pd.RangeIndex(size + 1, name="size"),
    )
    enough = scores.smallest_enough(len(candidates.kept))
    chosen = order[:enough]
    troubles = (f"In one refit: {fold.trouble}" for fold in folds if fold.trouble)
    return Selection(
        path,
        terms=[candidates.names[k] for k in chosen],
        formula=formula_with(fit, chosen),
        candidates=len(candidates.names),
        is_enough=enough is not None or size == len(candidates.names),
        has_groups=whole[0].shares is not None,
        has_shrinkage=model.shrinkage is not None,
        folds=plan.k,
        seed=seed,
        trouble=fit.trouble or next(troubles, None),
    )


def _last_size(candidates: Candidates, max_terms: int | None) -> int:
    kept, every = candidates.kept, len(candidates.names)
    if max_terms is None:
        return min(len(kept) + _DEFAULT_TERMS, every)
    if whole_number("max_terms", max_terms, 1) < len(kept):
        raise ModelError(
            f"max_terms is {max_terms}, but {counted(len(kept), 'term')} must be kept: "
            f"{listing(candidates.names[k] for k in kept)}. Raise it, or keep fewer."
        )
    return min(max_terms, every)


def _require_projectable(fit: Fit) -> None:
    if not isinstance(fit, Fit):
        raise ModelError("select refits the model, so it needs the result of credibly.fit.")
    model, terms = fit.model, fit.design.formula.mean
    instead = "Fit the models that you have in mind, and rank them with compare."
    if fit.request.prior_only:
        raise ModelError("select needs a posterior. Fit the model without prior_only.")
    for term in (each for each in fit.design.formula.nonlinear if each.parameter == MEAN):
        raise ModelError(f"select projects onto linear terms, and {term.call} is none. {instead}")
    if not model.family.models_mean or model.family.quantile is not None:
        raise ModelError(
            f"select projects each row's mean, which the {fit.family} family does not model. "
            + instead
        )
    if model.family.causes or model.has_late_entry:
        raise ModelError(f"select takes neither late entry nor competing risks. {instead}")
    if correlation := fit.design.formula.correlation:
        call = f"{correlation.function}()"
        raise ModelError(f"select leaves rows out one by one, which {call} rules out. {instead}")
    if not terms.intercept:
        raise ModelError("select starts from the intercept. Remove the 0 or -1 from the formula.")
    if not terms.terms:
        raise ModelError(f"{fit.formula} has no terms to choose among. Add the candidates.")
