"""How likely the outcome is under each candidate for a missing value: the model's part."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.families.censoring import log_lik
from credibly.formula import Design, Frame
from credibly.missing.covariates import Incomplete
from credibly.missing.noise import Noise
from credibly.missing.replay import Replay
from credibly.model import LatentBlock, Model, Posterior, Predictor
from credibly.rows import Rows

_ROWS_AT_ONCE = 2**11
# Blocks of random effects, each with the predictors in which it is to move.
Effects: TypeAlias = dict[LatentBlock, list[Predictor]]


@dataclass(frozen=True, eq=False)
class Batch:
    """Units of one column that can be drawn at once, since their outcomes are independent.

    Their `rows` are in order of the units. `owners` has each row's place among the `units`. Only
    the rows that `count` use their outcome.
    """

    units: Ints
    rows: Ints
    owners: Ints
    count: Bools
    design: Design
    frame: Frame
    _replays: dict[int, Replay] = field(default_factory=dict)

    def replay(self, candidates: int) -> Replay:
        """Return a copy of the rows for each candidate. A small one is kept for the next sweep."""
        if (replay := self._replays.get(candidates)) is None:
            replay = Replay.of(self.design, self.frame, np.tile(self.rows, candidates))
            if len(self.frame.rows) <= _ROWS_AT_ONCE:
                self._replays[candidates] = replay
        return replay

    def by_unit(self, values: Floats) -> Floats:
        """Sum candidates x rows x ... over each unit's rows."""
        return (
            values
            if len(self.rows) == len(self.units)
            else np.add.reduceat(values, self._starts, 1)
        )

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.owners, np.arange(len(self.units)))


def batches_of(
    column: Incomplete, design: Design, frame: Frame, kept: Bools, links: Any
) -> Iterator[Batch]:
    """Yield a column's unknown units, keeping apart those whose errors have sparse `links`."""
    colours = np.full(len(column.first), -1)
    colours[column.unknown] = 0
    if links is not None:
        from scipy.sparse import csr_array

        member = csr_array((np.ones(len(kept)), (column.units, np.arange(len(kept)))))
        near = csr_array(member @ abs(links) @ member.T)
        colours[:] = -1
        for unit in column.unknown:
            taken = set(colours[near.indices[near.indptr[unit] : near.indptr[unit + 1]]].tolist())
            colours[unit] = min(set(range(len(taken) + 1)) - taken)
    order, sizes = np.argsort(column.units, kind="stable"), np.bincount(column.units)
    for colour in range(colours.max() + 1):
        units = np.flatnonzero(colours == colour)
        rows = order[colours[column.units[order]] == colour]
        ends = np.cumsum(sizes[units])
        cuts = np.flatnonzero(np.diff(ends // _ROWS_AT_ONCE)) + 1
        for some, own in zip(np.split(units, cuts), np.split(rows, ends[cuts - 1]), strict=True):
            owners = np.searchsorted(some, column.units[own])
            yield Batch(some, own, owners, kept[own], design, frame)


def error_precision(model: Model, draw: Posterior, kept: Bools) -> tuple[Any, Floats] | None:
    """Return the sparse precision Q of correlated errors e in one draw, and Qe; or else None.

    The model's rows are the `kept` ones, and the others get zeros.
    """
    if (errors := model.errors(model.rows, draw, 0)) is None:
        return None
    from scipy.sparse import csr_array

    every, places = np.arange(len(model.rows)), np.flatnonzero(kept)
    law, residuals = errors.given_others(every), np.zeros(len(kept))
    parts = [(every, np.ones(1)), *((rows, -share) for rows, share in law.neighbours)]
    values = [np.broadcast_to(share / law.sd**2, (len(every), 1))[:, 0] for _, share in parts]
    at = np.tile(places, len(parts)), places[np.concatenate([rows for rows, _ in parts])]
    precision = csr_array((np.concatenate(values), at), shape=(len(kept), len(kept)))
    residuals[places] = errors.residuals(every)[:, 0]
    return precision, precision @ residuals


def log_likelihoods(
    model: Model,
    draw: Posterior,
    batch: Batch,
    rows: Rows,
    errors: tuple[Any, Floats] | None,
    noise: Noise | None,
) -> Floats:
    """Return candidates x rows of log-likelihoods, less a constant. The first are the present."""
    at, size = model.parameters_at(rows, draw, 0), len(batch.rows)
    if errors is None:
        y = rows.observed[:, None]
        each = noise.log_likelihoods(model, rows, draw) if noise else log_lik(model.family, y, at)
        each = each.reshape(-1, size)
        return each if batch.count.all() else np.where(batch.count, each, 0)
    precision, pull = errors
    change = at.eta.reshape(-1, size) - at.eta[:size, 0]
    return change * (pull[batch.rows] - (precision[batch.rows][:, batch.rows] @ change.T).T / 2)


def effects_of_units(model: Model, column: Incomplete, rows: Rows) -> Effects:
    """Return, for each predictor that has any, the random effects whose levels are the units."""

    def has_the_units(block: LatentBlock) -> bool:
        codes = rows.columns[block.key].levels
        is_constant = (codes[column.first][column.units] == codes).all()
        return bool(is_constant and len(np.unique(codes)) == len(column.first))

    found: Effects = {}
    for each in model.predictors if column.grouping else ():
        for block in [b for b in each.groups if b.is_exchangeable and has_the_units(b)][:1]:
            found.setdefault(block, []).append(each)
    return found


def compensated(
    block: LatentBlock, predictors: list[Predictor], draw: Posterior, batch: Batch, rows: Rows
) -> tuple[Rows, Floats, Floats]:
    """Move each group's effects so as to undo what each candidate does to its rows' predictors.

    A large group pins down the sum of its effect and its own predictor's part, so neither could
    move alone. Return the rows with that move as an offset, the new effects, and their log prior.
    """
    size, draws, offsets = len(batch.rows), draw.blocks[block.key], dict(rows.offsets)
    levels = np.empty(len(batch.units), np.intp)
    levels[batch.owners] = rows.columns[block.key].levels[:size]
    effects = np.tile(draws.effects[levels, :, 0], (len(rows) // size, 1, 1))
    for each in predictors:
        every = each.columns_of(block, rows).values.reshape(len(effects), size, -1)
        # A translation keeps volumes only if Z is the same for every candidate.
        if not (every == (z := every[0])).all():
            continue
        eta = each.linear(rows, draw, 0).reshape(-1, size)
        inverse = np.linalg.pinv(batch.by_unit((z[:, :, None] * z[:, None])[None])[0])
        move = np.einsum("uij,cuj->cui", inverse, batch.by_unit((eta[0] - eta)[..., None] * z))
        effects += move
        offset = (move[:, batch.owners] * z).sum(axis=2).ravel()
        offsets[each.parameter] = offset + offsets.get(each.parameter, 0)
    white = effects @ np.linalg.inv(draws.root[:, :, 0]).T
    return replace(rows, offsets=offsets), effects, -(white**2).sum(axis=2) / 2
