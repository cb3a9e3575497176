"""Another sampler's parameters: the few that are listed, and the R-hat of all the rest."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.errors import quoted
from credibly.stats.columns import per_column
from credibly.stats.convergence import rhats
from credibly.stats.dimensions import Draws
from credibly.stats.inputs import as_floats, checked
from credibly.stats.lazy import dask_array, slab_width

# Longer vectors are per row or per group, and would swamp a summary.
_LONGEST_LISTED = 30


def is_listed(draws: Draws) -> bool:
    return bool(np.prod([axis.size for axis in draws.further or ()]) <= _LONGEST_LISTED)


def elements(name: str, draws: Draws) -> dict[str, Floats]:
    """Return the draws of each element, named as `beta[x]` is."""
    further, found = draws.further or (), {}
    values: Any = np.asarray(draws.values) if further else draws.values
    for cell in product(*(enumerate(axis.index) for axis in further)):
        key = f"{name}[{', '.join(str(label) for _, label in cell)}]" if cell else name
        own = values[..., *(at for at, _ in cell)] if cell else values
        found[key] = checked(own, f"parameter {quoted(key)}", ("draw",), ("chain", "draw"))
    return found


def largest_rhat(name: str, draws: Draws) -> float:
    """Return the largest R-hat of a parameter's elements, or 0. Dask arrays are read in slabs."""
    pooled, reduce = draws.pooled, partial(_rhats, draws.chains or 1)
    columns = pooled.reshape(len(pooled), -1)
    if dask_array(columns) is None:
        found = per_column("Checking the chains", reduce, as_floats(columns, name))
    else:
        slabs = columns.T.rechunk((slab_width(len(columns)), -1))
        found = slabs.map_blocks(partial(reduce, slice(None)), drop_axis=1, dtype=float).compute()
    return float(np.fmax.reduce(found, initial=0))


def _rhats(chains: int, _: slice, rows: Floats) -> Floats:
    return rhats(rows.astype(float, copy=False).reshape(len(rows), chains, -1))
