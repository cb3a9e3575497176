"""Cross-validation by refitting, with nothing learnt from the rows that are scored."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, ModelError, counted, quoted, whole_number
from credibly.formula.visits import in_time_order
from credibly.predict import Predictions
from credibly.predict.subjects import SubjectPredictions, by_subject
from credibly.scoring.folds import units_left_out
from credibly.scoring.monte_carlo import mcse_of_held_out
from credibly.scoring.quantiles import check_losses, losses_as_elpd
from credibly.scoring.row_scoring import require_posterior, scores_given_all
from credibly.scoring.scorable import Refittable, refittable
from credibly.seeds import generator
from credibly.stats import Loo
from credibly.stats.loo_result import Scheme
from credibly.tables import get_column
from credibly.workers import Workers

MOST_ORIGINS = 100


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan of cross-validation, which has the fold of each row.

    If it `deals_copies`, a weighted row's copies go one by one to that fold and the next ones.
    """

    fit: Refittable
    weights: Floats
    folds: Ints
    k: int
    deals_copies: bool = False
    only_earlier: bool = False

    def held(self, fold: int) -> Floats:
        """Return the copies of each row that are scored in this fold."""
        if self.deals_copies:
            return self.weights // self.k + ((fold - self.folds) % self.k < self.weights % self.k)
        return self.weights * (self.folds == fold)

    def score(self, fold: int) -> tuple[Floats, float, str | None]:
        """Return the held-out rows' elpd, their total's Monte Carlo error, and any trouble."""
        held = self.held(fold)
        kept = self.weights * (self.folds < fold) if self.only_earlier else self.weights - held
        predictions = self.fit.held_out(kept, np.flatnonzero(held))
        scores = scores_given_all(predictions, full=False)
        if predictions.outcome.quantile is not None:
            # The losses of all the folds are put on one scale later.
            return check_losses(scores.mean, predictions.outcome), 0.0, predictions.trouble
        elpd = scores.elpd
        return elpd, mcse_of_held_out(predictions, elpd, held[held > 0]), predictions.trouble


def row_folds(fit: Refittable, k: int, seed: int) -> Plan:
    """Plan up to `k` folds of the observations, stratified by the outcome, or of whole clusters."""
    own = _fitted_rows(fit)
    outcome, rng = own.outcome, generator(whole_number("seed", seed, 0), "folds")
    weights = outcome.weights_or_ones
    if outcome.sampling is not None:
        clusters = np.unique(outcome.sampling.clusters, return_inverse=True)[1]
        k = min(whole_number("k", k, 2), int(clusters.max()) + 1)
        return Plan(
            fit, weights, _balanced(np.bincount(clusters, weights) * 1.0, k, rng)[clusters], k
        )
    k = min(whole_number("k", k, 2), int(weights.sum()))
    return Plan(fit, weights, _stratified(outcome.raw, weights, k, rng), k, deals_copies=True)


def kfold(
    fit: Refittable, k: int = 10, by: str | None = None, seed: int = 0, *, executor: Any = None
) -> Loo:
    """Score each of `k` folds from a fit to the others, transforms and default priors included.

    Folds are stratified by the outcome; with `by`, they hold whole groups, which scores
    predictions for new groups. They follow from the rows and `seed`, not from the fit's own seed,
    so that models of the same rows get the same folds. `executor`, from `concurrent.futures` or a
    Dask client, takes the refits.
    """
    fit = _by_subject(fit)
    plan = row_folds(fit, k, seed)
    k, folds, weights = plan.k, plan.folds, plan.weights
    if by is None:
        scheme = Scheme(
            "kfold", units_left_out(fit.predictions().outcome), f"{k}-fold cross-validation", folds
        )
    else:
        table, rng = fit.predictions().table, generator(seed, "folds")
        codes = np.unique(_complete_column(table, by, as_labels=True), return_inverse=True)[1]
        k = min(k, int(codes.max()) + 1)
        folds = _balanced(np.bincount(codes, weights) * 1.0, k, rng)[codes]
        scheme = Scheme("kfold", f"new values of {by}", f"{k}-fold cross-validation by {by}", folds)
    if k < 2:
        raise DataError("Cross-validation needs at least two rows, or with by=, two groups.")
    plan = Plan(fit, weights, folds, k, deals_copies=plan.deals_copies and by is None)
    return _cross_validate(plan, scheme, executor)


def leave_future_out(
    fit: Refittable, time: str | None = None, start: float = 1 / 3, *, executor: Any = None
) -> Loo:
    """Score the rows at each time from a fit to all earlier times: a forecast score.

    Args:
        fit: The model.
        time: A column of numbers, dates or numbered visits; by default the order of the rows.
        start: The share of the times that is only fitted, and never scored. If more than 100
            times are left, the model is refitted 100 times and forecasts several at once.
        executor: From `concurrent.futures`, or a Dask client. It takes the refits.
    """
    own = _fitted_rows(fit := _by_subject(fit))
    outcome, rows = own.outcome, len(own.table)
    if not isinstance(start, float) or not 0 < start < 1:
        raise DataError(f"start is a share of the times, between 0 and 1, not {quoted(start)}.")
    times = (
        np.arange(rows) * 1.0
        if time is None
        else _complete_column(own.table, time, as_labels=False)
    )
    distinct, ranks = np.unique(times, return_inverse=True)
    later = np.arange(max(1, round(start * len(distinct))), len(distinct))
    if not len(later):
        raise DataError(f"{time} has {counted(len(distinct), 'value')}, too few to leave any out.")
    origins = np.array([part[0] for part in np.array_split(later, min(len(later), MOST_ORIGINS))])
    folds = np.searchsorted(origins, ranks, side="right") - 1
    weights = outcome.weights_or_ones
    ahead = (
        "one step"
        if len(origins) == len(later)
        else f"up to {-(-len(later) // len(origins))} steps"
    )
    along = time or "the rows"
    scheme = Scheme(
        "future",
        f"the future along {along}",
        f"Forecasts {ahead} ahead along {along}",
        folds[folds >= 0],
    )
    plan = Plan(fit, weights, folds, len(origins), only_earlier=True)
    return _cross_validate(plan, scheme, executor)


@dataclass(frozen=True, eq=False)
class _Subjects:
    """A model whose units are its subjects. `codes` has each row's."""

    fit: Refittable
    codes: Ints

    def predictions(
        self, data: Any = None, seed: int | None = None, draws: int | None = None
    ) -> Predictions:
        return by_subject(self.fit.predictions(data, seed, draws))

    def held_out(self, kept: Floats, scored: Ints) -> Predictions:
        rows = np.flatnonzero(np.isin(self.codes, scored))
        return by_subject(self.fit.held_out(kept[self.codes], rows))


def _by_subject(fit: Refittable) -> Refittable:
    own = by_subject(_fitted_rows(fit))
    return _Subjects(fit, own.codes) if isinstance(own, SubjectPredictions) else fit


def _fitted_rows(fit: Refittable) -> Predictions:
    if refittable(fit) is None:
        raise ModelError("This refits the model, so it needs the result of credibly.fit.")
    predictions = fit.predictions()
    require_posterior(predictions)
    return predictions


def _complete_column(table: pd.DataFrame, name: str, as_labels: bool) -> Floats:
    column = get_column(table, name, as_labels=as_labels)
    if column.kind == "label" and not as_labels:
        if (order := in_time_order(column.levels, column.ordered)) is None:
            raise DataError(
                f"{quoted(name)} holds labels that do not show their order. Times must be numbers, "
                "dates, numbered visits or an ordered categorical."
            )
        ranks = np.array([*map(order.index, column.levels), np.nan])
        column = replace(column, values=ranks[np.nan_to_num(column.values, nan=-1).astype(int)])
    if (missing := np.isnan(column.values)).any():
        row = quoted(table.index[missing.argmax()])
        raise DataError(
            f"{quoted(name)} is missing in row {row}. Fill it in, or fit without that row."
        )
    return column.values


def _stratified(y: Floats, weights: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Deal the observations round in order of y, and give the fold of each row's first copy."""
    runs = np.argsort(np.lexsort((rng.random(len(y)), y))) // k
    order = np.lexsort((rng.random(len(y)), runs))
    first = np.empty(len(y), dtype=np.int64)
    first[order] = (np.cumsum(weights[order]) - weights[order]) % k
    return first


def _balanced(sizes: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Deal each group, the largest first, to the smallest fold so far."""
    folds, totals = np.empty(len(sizes), dtype=np.int64), np.zeros(k)
    for group in np.lexsort((rng.random(len(sizes)), -sizes)):
        folds[group] = totals.argmin()
        totals[folds[group]] += sizes[group]
    return folds


def _cross_validate(plan: Plan, scheme: Scheme, executor: Any) -> Loo:
    own = plan.fit.predictions()
    totals, counts, trouble = np.zeros(len(own.table)), np.zeros(len(own.table)), own.trouble
    results = Workers(plan, executor).map("Refitting", Plan.score, range(plan.k), threads=False)
    for fold, (fold_elpd, _, fold_trouble) in enumerate(results):
        held = plan.held(fold)
        totals[held > 0] += held[held > 0] * fold_elpd
        counts += held
        trouble = trouble or (fold_trouble and f"In one refit: {fold_trouble}")
    scored: Bools = counts > 0
    elpd: Floats = totals[scored] / counts[scored]
    outcome = own.outcome.of_rows(scored)
    if outcome.quantile is not None:
        elpd = losses_as_elpd(elpd, outcome.quantile, outcome.weights)
    return Loo(
        elpd,
        scores_given_all(own, full=False).elpd[scored] - elpd,
        outcome=outcome,
        caveat=own.caveat if scheme.predicts == Scheme().predicts else None,
        trouble=trouble,
        scheme=scheme,
        folds_mcse=float(np.linalg.norm([error for _, error, _ in results])),
    )
