"""Tables of draws: their index, their summaries and the limit on their size."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints, row_blocks
from credibly.columns import LatentTerm
from credibly.display import Block, Grid, Table, Text, fixed, matching, percent
from credibly.errors import CrediblyError, require_choice
from credibly.stats.convergence import diagnose
from credibly.stats.intervals import as_widths, sorted_interval, sorted_quantile

MAX_BYTES = 4 * 10**9
DRAW_COLUMNS = (".chain", ".iteration", ".draw")
INTERVALS = {"quantile": "equal-tailed", "shortest": "shortest contiguous"}
_MAD_TO_SD = 1.4826

Widths = float | Sequence[float]


class Printout(NamedTuple):
    """What printing a fit shows, in the parts that a report sets apart."""

    setting: Sequence[Block]
    estimates: Sequence[Block]
    priors: Sequence[Block]
    notes: Sequence[Block]


def require_room(what: str, cells: int, remedy: str) -> None:
    """Raise if an array of so many `cells` would pass the limit on memory."""
    if 8 * cells > MAX_BYTES:
        raise CrediblyError(
            f"{what} would take {8 * cells / 1e9:,.1f} GB, and the limit is "
            f"{MAX_BYTES / 1e9:g} GB. {remedy}"
        )


def draw_index(chains: int, draws: int) -> pd.MultiIndex:
    """Return the index of chain and iteration for `draws` in all, chain after chain."""
    counts = [np.arange(1, chains + 1), np.arange(1, draws // chains + 1)]
    return pd.MultiIndex.from_product(counts, names=DRAW_COLUMNS[:2])


def draw_columns(chains: int, draws: int, repeats: int = 1) -> dict[str, Floats]:
    number = np.tile(np.arange(draws), repeats)
    chain, iteration = np.divmod(number, draws // chains)
    return dict(zip(DRAW_COLUMNS, (chain + 1, iteration + 1, number + 1), strict=True))


def draws_table(names: list[str], values: Floats, chains: int, long: bool) -> pd.DataFrame:
    """Return parameters x draws as a table, with a column for each unless it is `long`."""
    size = values.shape[1]
    if not long:
        return pd.DataFrame(draw_columns(chains, size) | dict(zip(names, values, strict=True)))
    stacked = {".variable": pd.Index(names).repeat(size), ".value": values.ravel()}
    return pd.DataFrame(draw_columns(chains, size, len(names)) | stacked)


def describe(draws: Floats, widths: Sequence[float], interval: str) -> Floats:
    """Summarise series x draws as series x widths x (mean, sd, median, lower, upper)."""
    require_choice("interval", interval, INTERVALS)
    ordered = np.sort(draws, axis=1)
    result = np.empty((len(draws), len(widths), 5))
    result[:, :, 0] = draws.mean(axis=1)[:, None]
    result[:, :, 1] = draws.std(axis=1, ddof=1)[:, None] if draws.shape[1] > 1 else np.nan
    result[:, :, 2] = sorted_quantile(ordered, 0.5)[:, None]
    for position, width in enumerate(widths):
        result[:, position, 3], result[:, position, 4] = sorted_interval(ordered, width, interval)
    return result


def summary_frame(described: Floats, index: pd.Index, widths: Sequence[float]) -> pd.DataFrame:
    """Return what `describe` gave as a table. Several widths add a level `width` to its index."""
    if len(widths) > 1:
        index = crossed(index, widths, "width")
    return pd.DataFrame(described.reshape(-1, 5), index, ["mean", "sd", "median", "lower", "upper"])


def crossed(index: pd.Index, values: Sequence[Any], name: str) -> pd.MultiIndex:
    """Return an index of each label with each value, whose levels are in order of appearance."""
    parts = [index.get_level_values(level).repeat(len(values)) for level in range(index.nlevels)]
    coded = [part.factorize() for part in [*parts, pd.Index(np.tile(values, len(index)))]]
    codes, levels = zip(*coded, strict=True)
    return pd.MultiIndex(levels, codes, names=[*index.names, name])


def within_tables(draws: Floats, tables: Ints) -> Floats:
    """Return parameters x draws less their means in each draw's own imputed table."""
    sums = np.array([np.bincount(tables, each) for each in draws])
    return draws - (sums / np.maximum(np.bincount(tables), 1))[:, tables]


def summarise_parameters(
    names: Sequence[str],
    draws: Floats,
    width: Widths,
    interval: str,
    by_chain: bool,
    trouble: str | None,
    edf: Mapping[str, float] | None = None,
    tables: Ints | None = None,
) -> Table:
    """Summarise parameters x chains x iterations. `edf` is a further column, for some names.

    Draws for different imputed `tables` should differ, so R-hat and ESS are within those.
    """
    widths, flat = as_widths(width), draws.reshape(len(draws), -1)
    tested = draws if tables is None else within_tables(flat, tables)
    index = pd.Index(names, name="parameter")
    if by_chain:
        index = crossed(index, range(1, draws.shape[1] + 1), ".chain")
        draws = draws.reshape(-1, 1, draws.shape[2])
    pooled = draws.reshape(len(draws), -1)
    described = describe(pooled, widths, interval)
    frame = summary_frame(described, index, widths)
    mad = np.median(np.abs(pooled - described[:, :1, 2]), axis=1)
    frame.insert(3, "mad_sd", np.repeat(_MAD_TO_SD * mad, len(widths)))
    diagnostics = diagnose(tested.reshape(draws.shape))
    for name, values in zip(["rhat", "ess_bulk", "ess_tail"], diagnostics, strict=True):
        frame[name] = np.repeat(values, len(widths))
    if edf:
        frame["edf"] = [edf.get(name, np.nan) for name in frame.index.get_level_values(0)]
    return Table.of(frame, partial(summary_blocks, widths=widths, interval=interval), trouble)


def summarise_groups(
    terms: Sequence[LatentTerm], effects: Sequence[Floats], width: Widths, interval: str
) -> pd.DataFrame:
    """Summarise each group term's levels x effects x draws."""
    widths = as_widths(width)
    labels = [(t.name, level, e) for t in terms for level in t.levels for e in t.effects]
    flat = [draws.reshape(-1, draws.shape[-1]) for draws in effects]
    described = np.concatenate(
        [describe(d[b], widths, interval) for d in flat for b in row_blocks(*d.shape)]
    )
    codes, levels = zip(
        *(pd.Index(part).factorize() for part in zip(*labels, strict=True)), strict=True
    )
    order = np.lexsort(codes[::-1])
    index = pd.MultiIndex(levels, [c[order] for c in codes], names=["group", "level", "effect"])
    return summary_frame(described[order], index, widths)


def summary_blocks(
    frame: pd.DataFrame,
    widths: Sequence[float],
    interval: str,
    estimates: Sequence[str] = ("mean", "sd", "median", "mad_sd", "lower", "upper"),
    diagnostics: bool = True,
) -> list[Block]:
    levels = frame.index.nlevels
    decimals = {"rhat": 2, "ess_bulk": 0, "ess_tail": 0} if diagnostics else {}
    rows = [
        [
            *map(str, label if levels > 1 else [label]),
            # An sd can be huge where the tails are heavy, and would round the rest away.
            *matching([row[name] for name in estimates], min(row["sd"], 2 * row["mad_sd"])),
            *(fixed(row[name], places) for name, places in decimals.items()),
        ]
        for label, row in zip(frame.index, frame.to_dict("records"), strict=True)
    ]
    header = ["", *frame.index.names[1:], *estimates, *decimals]
    shares = " or ".join(map(percent, widths))
    return [
        Grid(header, rows, levels),
        Text(f"lower to upper: the {INTERVALS[interval]} {shares} interval."),
        *_edf_blocks(frame),
    ]


def _edf_blocks(frame: pd.DataFrame) -> list[Block]:
    """Return a line with the smooths' effective degrees of freedom, if there are any."""
    if "edf" not in frame:
        return []
    each = dict(zip(frame.index.get_level_values(0), frame["edf"], strict=True))
    parts = [f"{name[3:-1]} {fixed(edf, 1)}" for name, edf in each.items() if not np.isnan(edf)]
    return [Text(f"Effective degrees of freedom (edf): {'; '.join(parts)}.")] * bool(parts)
