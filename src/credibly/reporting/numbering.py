"""Numbers for the rows of a report, in place of an index that may hold names or IDs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from credibly.arrays import Ints
from credibly.regression import Fit
from credibly.scoring.alignment import align
from credibly.stats import Loo
from credibly.writeup.models import AnyFit


def row_numbers(fit: AnyFit) -> Ints | None:
    """Return each used row's place in the table, from 1, or None if the index is just that."""
    if isinstance(fit, Fit):
        index, used = fit.frame.table.index, np.flatnonzero(fit.frame.used)
    else:
        index, used = fit.table.index, np.arange(fit.n)
    return None if index.equals(pd.RangeIndex(len(index))) else used + 1


def without_labels(results: dict[str, Loo], numbers: Ints) -> dict[str, Loo]:
    """Return the results, with every model's rows indexed by the `numbers` of the first model's."""
    outcomes = {name: r.outcome for name, r in results.items() if r.outcome is not None}
    first = next(iter(outcomes.values())).index
    align(results)
    numbered = {}
    for name, outcome in outcomes.items():
        same = outcome.index.equals(first)
        own = numbers if same else numbers[first.get_indexer(outcome.index)]
        numbered[name] = replace(results[name], outcome=replace(outcome, index=pd.Index(own)))
    return numbered
