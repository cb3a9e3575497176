"""Draws whose axes have names, as in xarray and pandas, put in the order chain, draw, the rest."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError, listing, quoted
from credibly.stats.coordinates import Axis, axes_in

_CHAIN = re.compile(r"[._]*chains?_*", re.IGNORECASE)
# In order of preference: beside `draw`, a `sample` is something that was measured.
_DRAW = [re.compile(rf"[._]*{w}s?_*", re.IGNORECASE) for w in ("draw", "iteration", "sample")]
_UNNAMED = re.compile(r"dim_\d+")


@dataclass(frozen=True, eq=False)
class Draws:
    """An array of draws x anything, or if it has `chains`, of chains x draws x anything.

    `further` are the axes after the draws, or None if only their places say which is which.
    `ids` has each draw's chain and number, where they are known. The draws are in that order, and
    `moved` says that they came in another.
    """

    values: Any
    further: tuple[Axis, ...] | None = None
    chains: int | None = None
    ids: pd.MultiIndex | None = None
    moved: bool = False

    @property
    def pooled(self) -> Any:
        """`values`, with chain after chain on one axis."""
        return self.values.reshape(-1, *self.values.shape[2:]) if self.chains else self.values


def by_name(values: Any, name: str, rows: Axis | None = None) -> Draws:
    """Arrange `values` by the names of their axes. A Dask array stays lazy.

    `rows` is the axis that the observations are known to lie along.
    """
    values = _only_variable(values, name)
    axes = axes_in(values)
    chain = next((a for a in axes if _CHAIN.fullmatch(str(a.name))), None)
    draw = _draw_axis([axis for axis in axes if axis is not chain], chain, name, rows)
    if draw is None:
        return Draws(values)
    further = tuple(axis for axis in axes if axis not in (chain, draw))
    array = values.data if hasattr(values, "dims") else values.to_numpy()
    leading = [draw] if chain is None else [chain, draw]
    array = array.transpose([axes.index(axis) for axis in (*leading, *further)])
    draws = Draws(array, further, None if chain is None else len(array))
    ids = _ids(chain, draw)
    return draws if ids is None or not ids.is_unique else _in_order(draws, ids)


def by_row(values: Any, name: str, rows: Axis | None = None) -> tuple[Draws, Axis | None]:
    """Return the draws of `by_name` with one last axis of observations, and that axis."""
    draws = by_name(values, name, rows)
    if draws.further is None:
        axes = axes_in(draws.values)
        return draws, axes[-1] if len(axes) > 1 else None
    if len(draws.further) == 1:
        return draws, draws.further[0]
    leading = draws.values.shape[: draws.values.ndim - len(draws.further)]
    cells = None
    if draws.further and all(axis.labels is not None for axis in draws.further):
        labels = pd.MultiIndex.from_product([axis.index for axis in draws.further])
        cells = Axis(tuple(axis.name for axis in draws.further), len(labels), labels, True)
    return replace(draws, values=draws.values.reshape(*leading, -1)), cells


def of_one_parameter(values: Any, name: str) -> Any:
    """Return one parameter's draws as chains x draws, or as the draws of one chain."""
    draws = by_name(values, name)
    if draws.further:
        raise DataError(
            f"{name} has an axis {quoted(draws.further[0].name)} beside its chains and draws. "
            "Select one parameter along it."
        )
    if draws.chains is None and draws.ids is not None and len(draws.ids.unique(0)) > 1:
        raise DataError(
            f"The chains in {name} have different lengths, as in a random subset of the draws. "
            "Pass the whole chains."
        )
    return draws.values


def _only_variable(values: Any, name: str) -> Any:
    """Return the one array of a Dataset, such as `az.extract` gives; anything else as it is."""
    if not hasattr(values, "data_vars"):
        return values
    if len(values.data_vars) != 1:
        raise DataError(
            f"{name} is a Dataset with {listing(values.data_vars) or 'no variables'}. Select the "
            "one array that is meant."
        )
    return next(iter(values.data_vars.values()))


def _draw_axis(axes: list[Axis], chain: Axis | None, name: str, rows: Axis | None) -> Axis | None:
    """Return the axis that holds the draws, or None if the names do not say."""
    if stacked := [axis for axis in axes if _chain_and_draw(axis)]:
        return stacked[0]
    if rows is not None and _is_named(rows) and rows.name in [axis.name for axis in axes]:
        others = [axis for axis in axes if axis.name != rows.name]
        if len(others) == 1:
            return others[0]
    named = next((a for pattern in _DRAW for a in axes if pattern.fullmatch(str(a.name))), None)
    if named is None:
        if not any(axis.is_dimension and _is_named(axis) for axis in axes):
            return axes[0] if chain and axes else None
    # A frame's columns, where the observations belong, may well be samples of blood.
    elif named.is_dimension or named is axes[0] or not _DRAW[-1].fullmatch(str(named.name)):
        return named
    if chain is None and len(axes) == 1:
        return axes[0]
    names = [axis.name for axis in ([chain] if chain else []) + axes]
    raise DataError(
        f"{name} has the dimensions {listing(names)}, and their names do not say which holds the "
        "draws. Rename that one 'draw', and any of chains 'chain'."
    )


def _is_named(axis: Axis) -> bool:
    return axis.name is not None and not _UNNAMED.fullmatch(str(axis.name))


def _chain_and_draw(axis: Axis) -> list[Any]:
    """Return the two coordinates of an axis on which the chains were stacked, or none."""
    chains = [key for key in axis.coordinates if _CHAIN.fullmatch(str(key))]
    draws = [key for pattern in _DRAW for key in axis.coordinates if pattern.fullmatch(str(key))]
    return [axis.coordinates[key] for key in (chains[0], draws[0])] if chains and draws else []


def _ids(chain: Axis | None, draw: Axis) -> pd.MultiIndex | None:
    if chain is None:
        stacked = _chain_and_draw(draw)
        return pd.MultiIndex.from_arrays([np.asarray(c) for c in stacked]) if stacked else None
    if chain.labels is None and draw.labels is None:
        return None
    return pd.MultiIndex.from_product([chain.index, draw.index])


def _in_order(draws: Draws, ids: pd.MultiIndex) -> Draws:
    """Sort draws by chain and draw, and give them an axis of chains if those are equally long."""
    moved = not ids.is_monotonic_increasing
    if draws.chains and not moved:
        return replace(draws, ids=ids)
    order = ids.argsort()
    values = draws.pooled[order] if moved else draws.pooled
    lengths = np.unique(ids.codes[0], return_counts=True)[1]
    chains = len(lengths) if len(set(lengths)) == 1 else None
    if chains:
        values = values.reshape(chains, -1, *values.shape[1:])
    return Draws(values, draws.further, chains, ids[order], moved)
