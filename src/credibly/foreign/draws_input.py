"""Reading another sampler's draws from arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, counted, quoted, whole_number
from credibly.foreign.foreign_fit import ForeignFit, all_values
from credibly.foreign.pairing import common_rows, require_same_draws, table_for
from credibly.foreign.parameters import elements, is_listed, largest_rhat
from credibly.stats.coordinates import row_order, rows_of
from credibly.stats.dimensions import by_name, by_row
from credibly.stats.inputs import DRAWS_BY_OBSERVATION, checked
from credibly.stats.lazy import LazyDraws, dask_array
from credibly.stats.outcome import Outcome

_ROWS_SEARCHED = 5


def from_draws(
    y: Any,
    *,
    predictive: Any = None,
    log_lik: Any = None,
    expected: Any = None,
    parameters: Mapping[str, Any] | None = None,
    data: Any = None,
    discrete: bool | None = None,
    name: str | None = None,
    seed: int = 0,
) -> ForeignFit:
    """Wrap another sampler's draws. Each of the three kinds is optional.

    Axes that have names go by them, and rows that have labels are paired with y's. Dask arrays
    stay lazy, and are never loaded whole.

    Args:
        y: The observed outcome. A Series or DataArray lends its labels and name.
        predictive: Draws of new observations: draws x rows, or chains x draws x rows.
        log_lik: Each row's log-likelihood, shaped likewise.
        expected: Draws of each row's mean, shaped likewise.
        parameters: Names to draws, or to chains x draws. A DataArray may be a vector.
        data: The table, row for row, so that checks and plots can use its columns.
        discrete: Whether `log_lik` is of probabilities. By default, whether `predictive` (or
            without it, `y`) holds only whole numbers. Otherwise a 0 or a 1 has a probability
            if `predictive` gives exactly that value too, as a hurdle's does.
        name: The outcome's name.
        seed: For what the scores and plots randomise.
    """
    values = checked(y, "y", ("observation",)).copy()
    label, rows = str(name or getattr(y, "name", None) or "y"), rows_of(y)
    given = {"predictive": predictive, "log_lik": log_lik, "expected": expected}
    parts = {key: by_row(v, key, rows) for key, v in given.items() if v is not None}
    if not parts:
        raise DataError("from_draws needs at least one of predictive=, log_lik= and expected=.")
    if rows is None or rows.labels is None:
        rows = common_rows({key: axis for key, (_, axis) in parts.items()})
    arrays = {
        key: _rows_by_draws(draws.values, key, len(values), row_order(axis, rows, key, "y"))
        for key, (draws, axis) in parts.items()
    }
    table = table_for(data, values, rows, label)
    variables = {
        str(key): by_name(value, f"parameter {quoted(key)}")
        for key, value in ({} if parameters is None else parameters).items()
    }
    listed = {key: draws for key, draws in variables.items() if is_listed(draws)}
    named = {k: v for key, draws in listed.items() for k, v in elements(key, draws).items()}
    sizes = {key: v.shape[1] for key, v in arrays.items()} | {k: v.size for k, v in named.items()}
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{key} has {size:,}" for key, size in sizes.items())
        raise DataError(f"Every part must have the same draws, but {counts}.")
    require_same_draws({key: draws for key, (draws, _) in parts.items()})
    chained = [np.shape(draws.values)[:-1] for draws, _ in parts.values()]
    chained += [v.shape for v in named.values()]
    chains = max([1, *(shape[0] for shape in chained if len(shape) == 2)])
    if discrete is None:
        discrete = all_values(arrays.get("predictive", values[:, None]), lambda v: v % 1 == 0)
    outcome = Outcome(table.index, label, values, label, values, np.zeros_like(values), discrete)
    if not discrete and "predictive" in arrays:
        outcome = outcome.with_masses(np.isin(values, _piles(values, arrays["predictive"])))
    return ForeignFit(
        outcome,
        table,
        arrays,
        {key: value.flatten() for key, value in named.items()},
        chains,
        whole_number("seed", seed, 0),
        unlisted_rhats={k: largest_rhat(k, v) for k, v in variables.items() if k not in listed},
    )


def _piles(y: Floats, predictive: Floats | LazyDraws) -> list[float]:
    """Return which of 0 and 1 the draws repeat exactly, in the first rows that have them."""

    def repeats(value: float) -> int:
        rows = np.flatnonzero(y == value)[:_ROWS_SEARCHED]
        return sum(int(np.sum(predictive[row : row + 1] == value)) for row in rows)

    return [value for value in (0.0, 1.0) if repeats(value) > 1]


def _rows_by_draws(draws: Any, name: str, rows: int, order: Ints | None) -> Floats | LazyDraws:
    lazy = dask_array(draws)
    values = checked(draws, name, *DRAWS_BY_OBSERVATION) if lazy is None else lazy
    if values.shape[-1:] != (rows,):
        raise DataError(
            f"{name} has the shape {values.shape}, and y has {counted(rows, 'row')}. It must be "
            "draws x rows, or chains x draws x rows."
        )
    values = values if order is None else values[..., order]
    if lazy is None:
        return np.array(values.reshape(-1, rows).T, order="C")
    return LazyDraws(values, name)
