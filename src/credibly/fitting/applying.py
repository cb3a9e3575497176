"""A fit applied to rows, its own or new ones."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from credibly.fitting.inputs import weights_of_new_rows
from credibly.fitting.record import FitRecord
from credibly.fitting.refits import Refitter
from credibly.formula import Frame, Groups
from credibly.missing.predictions import ImputedPredictions
from credibly.predict.condensing import thinned
from credibly.predict.model_predictions import ModelPredictions
from credibly.seeds import resolve_seed


def predictions_for(
    record: FitRecord, data: Any, groups: Groups, seed: int | None, outcome: bool = False
) -> ModelPredictions:
    """Return predictions for the complete rows of `data`, which needs an outcome only if asked."""
    groups = record.design.checked_groups(groups)
    if data is None:
        return _of_frame(record, record.frame.in_groups(groups), True, seed, is_scored=outcome)
    return _of_frame(record, record.design.apply(data, outcome, groups), False, seed)


def predictions_to_score(
    record: FitRecord, data: Any, seed: int | None, draws: int | None
) -> ModelPredictions:
    """Return predictions beside the outcome. New rows count by their weights, if they have any."""
    if data is None:
        return _of_frame(record, record.frame, True, seed, draws, is_scored=True)
    design = record.design
    table = design.read(data, design.columns_needed(outcome=True))
    sampling = record.request.survey.read_new(table) if record.request.survey else None
    weights = sampling.weights if sampling else weights_of_new_rows(record.request.weights, table)
    frame = design.apply(table, outcome=True, weights=weights, scored=True)
    if sampling:
        own = sampling[frame.used]
        response = replace(frame.rows.response, weights=own.relative_weights, sampling=own)
        frame = replace(frame, rows=replace(frame.rows, response=response))
    return _of_frame(record, frame, False, seed, draws)


def _of_frame(
    record: FitRecord,
    frame: Frame,
    is_fitted: bool,
    seed: int | None,
    draws: int | None = None,
    is_scored: bool = False,
) -> ModelPredictions:
    request, posterior = record.request, record.posterior
    seed = resolve_seed(seed, request.seed)
    is_thinned = draws is not None and draws < posterior.size
    kind: Callable[..., ModelPredictions] = ModelPredictions
    if is_fitted and record.imputations and not request.prior_only:
        kind = partial(ImputedPredictions, imputations=record.imputations, is_blind=is_scored)
    # No importance sampling can leave rows out of draws with a sandwich covariance.
    may_refit = is_fitted and (posterior.sandwich or not is_thinned)
    return kind(
        record.model,
        thinned(posterior, draws, seed) if draws and is_thinned else posterior,
        1 if is_thinned else request.chains,
        frame,
        seed,
        is_fitted=is_fitted,
        prior_only=request.prior_only,
        refits=Refitter(record) if may_refit else None,
    )
