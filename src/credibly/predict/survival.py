"""The probability that each row's outcome exceeds some times."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats, row_blocks
from credibly.errors import CrediblyError, ModelError, quoted
from credibly.predict.layered_draws import LayeredDraws
from credibly.predict.model_predictions import ModelPredictions
from credibly.predict.parameters import parameters_of
from credibly.seeds import streams_from

# Times are worked through one by one, so a block need only leave room for their results.
_TIMES_AT_ONCE = 64


def survival_draws(predictions: ModelPredictions, times: Any) -> LayeredDraws:
    model, rows, seed = predictions.model, predictions.rows, predictions.seed
    if not model.family.has_tails or model.correlation or model.has_se:
        raise ModelError(
            f"Survival is for a time or another plain amount, with no ar() or se(), and this is "
            f"{predictions.frame.formula} with the {model.family.name} family. For any model, the "
            "share of predict()'s draws above a value estimates the same."
        )
    layers = as_times(times)

    def source() -> Iterator[tuple[slice, Floats]]:
        for block in row_blocks(len(rows), predictions.draws * (1 + len(layers) // _TIMES_AT_ONCE)):
            streams = streams_from(seed, block)
            at = parameters_of(model, rows[block], predictions.posterior, seed, streams)
            yield block, np.stack([model.family.survival(time, at) for time in layers], axis=1)

    draws = replace(predictions.predictive, label=f"Survival of {predictions.label}", source=source)
    if (horizon := model.family.horizon) and layers.max() > horizon * (1 + 1e-9):
        note = f"Follow-up ended at {horizon:.6g}, and the data say nothing of later times."
        draws = replace(draws, notes=(*draws.notes, note))
    return LayeredDraws(**vars(draws), layers=layers)


def as_times(times: Any) -> pd.Index:
    values = np.atleast_1d(np.asarray(times))
    is_numbers = values.dtype.kind in "iuf" and values.ndim == 1 and len(values)
    if not (is_numbers and np.isfinite(values).all()):
        raise CrediblyError(
            f"times must be one or more finite numbers, such as [30, 365], not {quoted(times)}."
        )
    return pd.Index(values, name="time")
