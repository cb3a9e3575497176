"""Whether the rows that were dropped for missing values could matter."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.errors import joined
from credibly.formula import Design, Frame
from credibly.missing.cells import imputable
from credibly.tables import Column, get_column

_LARGE_SHARE = 0.1
# The chance that rows which are missing completely at random are said to differ.
_FALSE_ALARM = 0.01
# A difference counts only if dropping the rows moves a share by this many standard errors.
_LEAST_SHIFT = 0.25


def with_differences(design: Design, frame: Frame, weights: Floats | None) -> Frame:
    """Return the frame, knowing the columns in which its incomplete rows differ from the used.

    Each level of a label, and each quartile of a number, gets a likelihood-ratio test, with
    Bonferroni's correction. A subject's rows tend to go missing together, so groups get none.
    """
    if not frame.gaps.rows:
        return frame
    formula, kinds = design.formula, design.kinds
    columns = {n: get_column(frame.table, n, as_labels=kinds[n] == "label") for n in kinds}
    gaps = (np.isnan(c.values) for n, c in columns.items() if n not in formula.upper_columns)
    dropped = np.any(list(gaps), axis=0) | (False if weights is None else np.isnan(weights))
    dropped &= weights is None or weights != 0
    tested = dict.fromkeys([*formula.outcome_columns, *formula.predictor_columns])
    sizes = {name: _differences(columns[name], frame.used, dropped) for name in tested}
    limit = -NormalDist().inv_cdf(_FALSE_ALARM / 2 / max(sum(map(len, sizes.values())), 1))
    differing = tuple(name for name, z in sizes.items() if (z > limit).any())
    return replace(frame, gaps=frame.gaps._replace(differ_in=differing))


def _differences(column: Column, used: Bools, dropped: Bools) -> Floats:
    """Return the root of the G statistic for each way to split the column, or 0 if it is slight."""
    known = np.isfinite(column.values)
    kept, lost = column.values[used & known], column.values[dropped & known]
    if not (len(kept) and len(lost)):
        return np.zeros(0)
    if column.levels:
        size = len(column.levels)
        inside = np.array([np.bincount(x.astype(np.intp), minlength=size) for x in (kept, lost)])
    else:
        cuts = np.unique(np.quantile(kept, [0.25, 0.5, 0.75], method="lower"))
        cuts = np.where(cuts == kept.max(), np.nextafter(cuts, -np.inf), cuts)
        inside = np.array([(x[:, None] > cuts).sum(axis=0) for x in (kept, lost)])
    totals = np.array([[len(kept)], [len(lost)]])
    counts = np.array([inside, totals - inside])
    expected = counts.sum(axis=1, keepdims=True) * totals / totals.sum()
    g = 2 * (counts * np.log(np.maximum(counts, 1e-9) / np.maximum(expected, 1e-9))).sum((0, 1))
    z = np.sqrt(np.maximum(g, 0))
    return z * (z * np.sqrt(len(lost) / len(kept)) >= _LEAST_SHIFT)


def imputing_would_help(frame: Frame) -> bool:
    """Return whether some of the dropped rows seem to lack only predictors."""
    counts, drawn = frame.gaps.by_column, imputable(frame.formula)
    others = [count for name, count in counts.items() if name not in drawn]
    return len(others) < len(counts) and frame.gaps.rows > max(others, default=0)


def dropped_rows_caution(frame: Frame) -> str | None:
    """Return a caution if a tenth of the rows were dropped, or fewer that differ from the rest."""
    gaps, total = frame.gaps, len(frame.rows) + frame.gaps.rows
    if gaps.rows < _LARGE_SHARE * total and not gaps.differ_in:
        return None
    differ = f" They differ from the rest in {joined(gaps.differ_in)}." * bool(gaps.differ_in)
    return (
        f"{gaps.rows:,} of {total:,} rows ({100 * gaps.rows / total:.2g}%) "
        f"{'was' if gaps.rows == 1 else 'were'} dropped for missing values of "
        f"{joined(list(gaps.by_column))}.{differ} The estimates may be biased if whether a value "
        "is missing depends on the outcome."
    )
