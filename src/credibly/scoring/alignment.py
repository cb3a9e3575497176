"""Putting several models' pointwise scores on the same rows and the same scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.errors import ModelError, counted, listing, quoted
from credibly.scoring.censored import require_same_censoring
from credibly.stats import Loo
from credibly.stats.coordinates import Axis, row_order
from credibly.stats.outcome import Outcome

_SAME_ROWS = "Fit all the models to the same rows: drop those with a gap in any model's columns."


@dataclass(frozen=True, eq=False)
class Aligned:
    """Several models' pointwise elpds, paired row by row.

    `elpd` is rows x models, for the outcome `scale`. The `transformed` needed a Jacobian.
    """

    elpd: Floats
    index: pd.Index
    weights: Floats | None
    scale: str | None
    transformed: list[str]


def align(results: Mapping[str, Loo]) -> Aligned:
    """Pair the models' pointwise scores by row, or raise if they cannot be compared."""
    outcomes = {name: r.outcome for name, r in results.items() if r.outcome is not None}
    if len(outcomes) < len(results):
        return _by_position(results, outcomes)
    (first_name, first), *_ = outcomes.items()
    orders = {name: _order(first_name, first, name, other) for name, other in outcomes.items()}
    for name, other in outcomes.items():
        _require_same_kind(first_name, first, name, other, orders[name])
    elpd = np.column_stack([result.row_elpd[orders[name]] for name, result in results.items()])

    differs = [n for n, other in outcomes.items() if not _equal(first.raw, other.raw[orders[n]])]
    unknown = [name for name, other in outcomes.items() if other.log_jacobian is None]
    if not differs and not unknown:
        for j, (name, other) in enumerate(outcomes.items()):
            assert other.log_jacobian is not None
            elpd[:, j] += other.log_jacobian[orders[name]]
        transformed = [name for name, other in outcomes.items() if other.label != other.column]
        return Aligned(elpd, first.index, first.weights, first.column, transformed)
    if all(_equal(first.values, other.values[orders[name]]) for name, other in outcomes.items()):
        return Aligned(elpd, first.index, first.weights, first.label, [])
    if differs:
        other = outcomes[differs[0]]
        raw = other.raw[orders[differs[0]]]
        row = int(np.argmax(np.abs(first.raw - raw)))
        raise ModelError(
            f"{quoted(first_name)} and {quoted(differs[0])} were fitted to different outcomes: in "
            f"row {quoted(first.index[row])}, {first.column} is {first.raw[row]:g} for one and "
            f"{other.column} is {raw[row]:g} for the other. Use the same rows, with the same "
            "index, and write any transform in the formula, as in log(y) ~ x."
        )
    odd = outcomes[unknown[0]]
    raise ModelError(
        f"{quoted(unknown[0])} models {odd.label}, which is not a smooth, one-to-one transform of "
        f"{odd.column} in every row, so its density cannot be put on the others' scale. Compare "
        "it only with models of the same outcome."
    )


def _by_position(results: Mapping[str, Loo], outcomes: Mapping[str, Outcome]) -> Aligned:
    """Align results that were made from arrays, and so know only their size and any coordinates."""
    sizes = {name: len(result.row_elpd) for name, result in results.items()}
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{quoted(name)} has {size:,}" for name, size in sizes.items())
        raise ModelError(f"The models were scored on different rows: {counts}. {_SAME_ROWS}")
    known = align({name: results[name] for name in outcomes}) if outcomes else None
    if known and (known.transformed or known.weights is not None):
        raise ModelError(
            "A result made from a bare array records no outcome, so it cannot be compared with a "
            "fit that has weights or a transformed outcome. Compare results of one kind."
        )
    columns = {name: result.row_elpd for name, result in results.items()}
    labels = {name: r.labels for name, r in results.items() if r.labels is not None}
    axes = {name: Axis(index.name, len(index), index, True) for name, index in labels.items()}
    first, rows = next(iter(axes.items()), ("", None))
    if known:
        columns |= dict(zip(outcomes, known.elpd.T, strict=True))
        first = next(iter(outcomes))
        rows = Axis(known.index.name, len(known.index), known.index, False)
    for name, axis in axes.items():
        if (order := row_order(axis, rows, quoted(name), quoted(first))) is not None:
            columns[name] = columns[name][order]
    elpd = np.column_stack(list(columns.values()))
    return Aligned(elpd, rows.index if rows else pd.RangeIndex(len(elpd)), None, None, [])


def _order(first_name: str, first: Outcome, name: str, other: Outcome) -> Ints | slice:
    """Return the place of each of the first model's rows among the other's."""
    if first.unit != other.unit:
        raise ModelError(
            f"{quoted(first_name)} scores each {first.unit}, and {quoted(name)} each {other.unit}. "
            "Give all the models the same cluster(id), and the same table."
        )
    if first.index.equals(other.index):
        return slice(None)
    mine, theirs = first.index.to_flat_index(), other.index.to_flat_index()
    extras = [
        f"only {quoted(owner)} has {'rows' if len(rows) > 1 else 'row'} {listing(rows, most=4)}"
        for owner, rows in [
            (first_name, mine[~mine.isin(theirs)]),
            (name, theirs[~theirs.isin(mine)]),
        ]
        if len(rows)
    ]
    if extras or len(mine) != len(theirs):
        raise ModelError(
            f"{quoted(first_name)} ({counted(len(mine), 'row')}) and {quoted(name)} "
            f"({counted(len(theirs), 'row')}) were fitted to different rows: "
            f"{', and '.join(extras) or 'some are repeated'}. {_SAME_ROWS}"
        )
    if not (mine.is_unique and theirs.is_unique):
        raise ModelError(
            f"{quoted(first_name)} and {quoted(name)} have their rows in different orders, and "
            "the index repeats labels, so the rows cannot be paired. Fit both to the same table."
        )
    return theirs.get_indexer(mine)


def _require_same_kind(
    first_name: str, first: Outcome, name: str, other: Outcome, order: Ints | slice
) -> None:
    pair = f"{quoted(first_name)} and {quoted(name)}"
    if first.quantile != other.quantile:
        aims = (
            f"the {o.quantile!r} quantile" if o.quantile else "the whole distribution"
            for o in (first, other)
        )
        raise ModelError(
            f"{pair} predict different things, {' and '.join(aims)}, so they cannot be ranked. "
            "Compare models of the same quantile."
        )
    if first.quantile and not _equal(first.values, other.values[order]):
        raise ModelError(
            f"The check losses of {pair} are of different values, {first.label} and {other.label}, "
            "so they cannot be ranked. Give both the same outcome, on the same scale."
        )
    if first.discrete != other.discrete:
        raise ModelError(
            f"Of {pair}, one gives probabilities of whole values and the other a density, and "
            "these cannot be ranked. Compare models of one kind, or look at their crps in score."
        )
    if _equal(first.raw, other.raw[order]) or _equal(first.values, other.values[order]):
        require_same_censoring(pair, first, other, order)
    if (unlike := first.has_mass != other.has_mass[order]).any():
        row, count = int(unlike.argmax()), int(unlike.sum())
        mass, density = (first_name, name) if first.has_mass[row] else (name, first_name)
        raise ModelError(
            f"In row {quoted(first.index[row])}, where {first.column} is {first.raw[row]:g}, "
            f"{quoted(mass)} gives a probability and {quoted(density)} a density"
            + (f" (they differ so in {count:,} rows)" if count > 1 else "")
            + ", and these cannot be ranked. Compare models that treat such rows alike, or look "
            "at their crps in score."
        )
    mine, theirs = first.weights_or_ones, other.weights_or_ones
    if not np.allclose(mine, theirs[order], rtol=1e-13, atol=0):
        raise ModelError(f"{pair} give the rows different weights. Use the same weights for all.")


def _equal(a: Floats, b: Floats) -> bool:
    """Return whether two outcomes agree to single precision, and far within their range."""
    return bool((np.abs(a - b) <= np.minimum(2e-7 * np.abs(a), 1e-5 * np.ptp(a))).all())
