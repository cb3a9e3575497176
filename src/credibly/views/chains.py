"""Draws of parameters and of per-draw metrics, arranged by chain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, ModelError, did_you_mean, listing, quoted
from credibly.summaries import DRAW_COLUMNS

RANK_BINS = 20


def draws_table(model: Any) -> pd.DataFrame:
    """Return a model's table of draws, or raise if it has none."""
    if not callable(getattr(model, "draws", None)):
        raise ModelError(
            f"This plot needs posterior draws, which a {type(model).__name__} lacks. Use the "
            "result of credibly.fit."
        )
    return model.draws()


def parameter_draws(
    model: Any, parameters: str | Sequence[str] | None, most: int
) -> tuple[dict[str, Floats], int]:
    """Return chains x iterations by name (`most`, unless named), and how many could be shown."""
    table = draws_table(model)
    known = [name for name in table.columns if name not in DRAW_COLUMNS]
    if parameters is None:
        names = known[:most]
    else:
        names = [parameters] if isinstance(parameters, str) else list(parameters)
    for name in names or [""]:
        if name not in known:
            raise ModelError(
                f"The model has no parameter {quoted(name)}.{did_you_mean(str(name), known)} "
                f"It has {listing(known, most=20)}."
            )
    chains = table[".chain"].iloc[-1]
    draws = {name: table[name].to_numpy().reshape(chains, -1) for name in names}
    return draws, len(known if parameters is None else draws)


def metric_draws(draws: Any, by_chain: bool) -> tuple[str, list[Floats]]:
    """Return the name of a per-draw Series and its values: all together, or chain by chain."""
    if np.ndim(draws) != 1 or len(draws) < 2:
        raise DataError(
            "plot.metric takes one value per draw, as r2(fit) and rmse(fit) give without collapse."
        )
    series = pd.to_numeric(pd.Series(draws), errors="coerce").astype(float)
    if not np.isfinite(series).all():
        raise DataError("plot.metric needs a finite number for every draw. Drop the others.")
    name = "Value" if series.name is None else str(series.name)
    if not by_chain:
        return name, [series.to_numpy()]
    if ".chain" not in series.index.names:
        raise DataError(
            "by_chain needs a Series indexed by .chain, as in "
            "fit.draws().set_index(['.chain', '.iteration'])['sigma']."
        )
    return name, [values.to_numpy() for _, values in series.groupby(level=".chain")]


def rank_shares(draws: Floats) -> Floats:
    """Return each chain's share of draws in each twentieth of all the draws, as chains x bins."""
    ranks = pd.Series(draws.ravel()).rank().to_numpy().reshape(draws.shape) - 0.5
    counts = [np.histogram(chain, RANK_BINS, (0, draws.size))[0] for chain in ranks]
    return np.array(counts) / draws.shape[1]
