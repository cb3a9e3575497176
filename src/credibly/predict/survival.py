"""The probability that each row's outcome exceeds some times, or that a cause ends it by then."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats, row_blocks
from credibly.errors import CrediblyError, ModelError, joined, quoted
from credibly.families import Family, ParameterValues
from credibly.formula import Frame
from credibly.formula.follow_up import changing_predictors, has_only_rates, has_unnamed_subjects
from credibly.model import Model
from credibly.predict.category_draws import as_categories
from credibly.predict.layered_draws import LayeredDraws
from credibly.predict.model_predictions import ModelPredictions
from credibly.predict.parameters import parameters_of
from credibly.seeds import streams_from

# Times are worked through one by one, so a block need only leave room for their results.
_TIMES_AT_ONCE = 64
# Follow-up that begins within this share of its length begins, in effect, at 0.
_SOON = 0.02


def survival_draws(predictions: ModelPredictions, times: Any) -> LayeredDraws:
    model = predictions.model
    if not model.family.has_tails or model.correlation or model.has_se:
        raise ModelError(
            f"Survival is for a time or another plain amount, with no correlated errors or se(), "
            f"and this is {predictions.frame.formula} with the {model.family.name} family. For "
            "any model, the share of predict()'s draws above a value estimates the same."
        )
    layers = as_times(times)

    def survival(at: ParameterValues) -> Floats:
        return np.array([model.family.survival(time, at) for time in layers])

    return _layered(predictions, f"Survival of {predictions.label}", layers, survival)


def incidence_draws(predictions: ModelPredictions, times: Any) -> LayeredDraws:
    family, own = predictions.model.family, as_times(times)
    if not family.causes:
        raise ModelError(
            f"Incidence is for competing risks, and {predictions.frame.formula} has none. Write "
            'Surv(time, cause, censored = "alive"). With one cause, it is 1 less survival.'
        )

    def incidence(at: ParameterValues) -> Floats:
        return family.incidence(own.tolist(), at).swapaxes(0, 1).reshape(-1, *at.eta.shape)

    layers = pd.MultiIndex.from_product([own, causes_in(family)], names=["time", "category"])
    return _layered(predictions, f"Cumulative incidence by {predictions.label}", layers, incidence)


def causes_in(family: Family) -> list[Any]:
    """Return the competing causes: numbers if they all are, and otherwise text."""
    return as_categories(family.causes).tolist()


def follow_up_notes(model: Model, latest: float, longest: float | None) -> list[str]:
    """Return what a reader must know of times up to the `latest` at which no row was followed."""
    notes, entry = [], model.rows.response.entry
    if entry is not None and (first := float(entry.min())) > _SOON * model.rows.observed.max():
        notes.append(
            f"Follow-up began at {first:.6g}, so this is of those who reach that time."
            if model.family.origin
            else f"Follow-up began at {first:.6g}, so earlier times rest on the family's shape."
        )
    if longest is not None and latest > max(longest * (1 + 1e-5), 0):
        notes.append(f"Follow-up ended at {longest:.6g}, and the data say nothing of later times.")
    return notes


def held_notes(frame: Frame, is_count: bool) -> list[str]:
    """Return what a reader must know of an average over rows that are pieces of follow-up."""
    if has_unnamed_subjects(frame.rows.response):
        return [
            "Rows follow on from one another, but each counts here as a subject whose predictors "
            "are constant from the start. To average over the real subjects, add cluster(id)."
        ]
    if not (names := changing_predictors(frame.formula, frame.scope, frame.rows.response)):
        return []
    return [
        f"Here {joined(names)}, which changed during follow-up, {'are' if names[1:] else 'is'} "
        "constant from the start: at any value that is set, or else at the subject's first."
        + " If earlier events are what changes a predictor, real subjects have another number."
        * is_count
    ]


def _layered(
    predictions: ModelPredictions,
    label: str,
    layers: pd.Index,
    compute: Callable[[ParameterValues], Floats],
) -> LayeredDraws:
    model, rows, seed = predictions.model, predictions.rows, predictions.seed
    if has_only_rates(model.rows.response):
        raise ModelError(
            "Events repeat, and a cluster-robust fit gives only their rate. The chance of having "
            "none depends on how much subjects differ. Ask for their mean number, with means(fit, "
            f"times=); add (1 | {predictions.frame.formula.subject}); or fit the first events."
        )

    def source() -> Iterator[tuple[slice, Floats]]:
        for block in row_blocks(len(rows), predictions.draws * (1 + len(layers) // _TIMES_AT_ONCE)):
            streams = streams_from(seed, block)
            at = parameters_of(model, rows[block], predictions.posterior, seed, streams)
            yield block, compute(at).swapaxes(0, 1)

    draws = replace(predictions.predictive, label=label, source=source)
    notes = follow_up_notes(model, layers.get_level_values(0).max(), model.family.horizon)
    draws = replace(draws, notes=(*draws.notes, *notes))
    return LayeredDraws(**vars(draws), layers=layers)


def as_times(times: Any) -> pd.Index:
    values = np.atleast_1d(np.asarray(times))
    is_numbers = values.dtype.kind in "iuf" and values.ndim == 1 and len(values)
    if not (is_numbers and np.isfinite(values).all()):
        raise CrediblyError(
            f"times must be one or more finite numbers, such as [30, 365], not {quoted(times)}."
        )
    return pd.Index(values, name="time")
