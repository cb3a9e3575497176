"""What a model's terms add at each place of a map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, row_blocks
from credibly.errors import DataError, ModelError, quoted
from credibly.formula.nodes import names_in
from credibly.model import LatentBlock
from credibly.predict.condensing import thinned
from credibly.regression import Fit
from credibly.tables import as_table, get_column

_POINTS, _MOST_DRAWS = 140, 400
# A place is drawn if a row is within this share of the map's extent, or as near as rows lie.
_NEAR = 0.05


@dataclass(frozen=True, eq=False)
class Field:
    """The posterior `mean` and `sd` of the sum of some `terms`, as `up` x `across`.

    They are NaN where none of the `places` is near.
    """

    terms: list[str]
    places: Floats
    across: Floats
    up: Floats
    mean: Floats
    sd: Floats


def spatial_terms(fit: Fit, x: str, y: str, table: pd.DataFrame) -> dict[LatentBlock, list[str]]:
    """Return the mean's terms that depend only on the place, each with the columns that it reads.

    They are surfaces over the coordinates, and intercepts of groups that share no place.
    """
    formula = fit.design.formula
    found: dict[LatentBlock, list[str]] = {}
    for block in fit.model.mean.latent:
        if not block.term.is_grouping:
            names = names_in(formula.curves[block.term.number].call)
            found |= {block: names} if set(names) <= {x, y} else {}
            continue
        group = formula.groups[block.term.number]
        names = group.factor_columns
        if not group.variables and set(names) <= set(table.columns):
            cells = table[list(dict.fromkeys([x, y, *names]))].dropna().drop_duplicates()
            found |= {} if cells.duplicated([x, y]).any() else {block: names}
    return found


def field_of(fit: Fit, x: str, y: str, data: Any, seed: int) -> Field:
    """Return the field on a grid. Each point of it is in the area of the nearest row."""
    from scipy.spatial import KDTree

    table = fit.frame.used_table if data is None else as_table(data)
    columns = [get_column(table, name) for name in (x, y)]
    for column in (column for column in columns if column.kind != "number"):
        raise DataError(f"{quoted(column.name)} does not hold numbers, so it is no coordinate.")
    if not (terms := spatial_terms(fit, x, y, table)):
        raise ModelError(
            f"No term of {fit.formula} depends only on {x} and {y}, or on areas that they locate. "
            f"Add gp({x}, {y}) or car(W, area), or pass each area's coordinates as data=."
        )
    read = list(dict.fromkeys(name for names in terms.values() for name in names))
    places = np.column_stack([column.values for column in columns])
    is_known = np.isfinite(places).all(axis=1) & table[read].notna().all(axis=1).to_numpy()
    places, firsts = np.unique(places[is_known], axis=0, return_index=True)
    if len(places) < 3 or not np.ptp(places, axis=0).all():
        raise DataError(f"A map needs 3 places or more that differ in both {x} and {y}.")
    tree, extent = KDTree(places), np.ptp(places, axis=0).max()
    reach = max(_NEAR * extent, float(np.quantile(tree.query(places, [2])[0], 0.9)))
    # A surface stays well within its boundary, and an area gets room around its centre.
    pad = 0.03 * extent if {x, y} & set(read) else 0.6 * reach
    ends = zip(places.min(axis=0) - pad, places.max(axis=0) + pad, strict=True)
    across, up = (np.linspace(low, high, _POINTS) for low, high in ends)
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    distances, nearest = tree.query(grid)
    is_near: Bools = distances <= reach

    rows = fit.frame.used_table.iloc[np.zeros(is_near.sum(), np.intp)].reset_index(drop=True)
    for name in read:
        own = table[name].array[np.flatnonzero(is_known)[firsts[nearest[is_near]]]]
        rows[name] = grid[is_near, [x, y].index(name)] if name in (x, y) else own
    summaries = np.full((2, len(grid)), np.nan)
    summaries[:, is_near] = _summaries(fit, list(terms), rows, seed)
    mean, sd = summaries.reshape(2, _POINTS, _POINTS)
    names = ["the effects of " * b.term.is_grouping + b.term.name for b in terms]
    return Field(names, places, across, up, mean, sd)


def _summaries(fit: Fit, blocks: list[LatentBlock], table: pd.DataFrame, seed: int) -> Floats:
    """Return the mean and the sd of what some blocks add to each row."""
    rows = fit.model.converted(fit.design.apply(table).rows)
    posterior, result = thinned(fit.posterior, _MOST_DRAWS, seed), np.empty((2, len(rows)))
    each = [(b, fit.model.mean.columns_of(b, rows), posterior.blocks[b.key]) for b in blocks]
    for part in row_blocks(len(rows), posterior.size):
        draws = np.sum([b.contribution(own[part], drawn, seed) for b, own, drawn in each], axis=0)
        result[:, part] = draws.mean(axis=1), draws.std(axis=1)
    return result
