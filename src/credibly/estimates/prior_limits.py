"""Estimates whose intervals the prior sets, because the data leave some parameters wide open.

A level with only zeros says nothing of its counts past a hurdle, one with no event bounds its
hazard on one side only, and three groups say little of their sd. Each is an open direction among
the parameters, and an estimate gets a note if its interval shrinks once that direction is tamed.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.estimates.averages import Averages
from credibly.families.censoring import log_lik
from credibly.model import Predictor
from credibly.rows import MEAN
from credibly.threads import one_blas_thread

# A direction is open if it moves some row's predictor by this sd, on a scale that has no units,
# and the data give less than this share of its precision.
_WIDE, _LITTLE = 1.0, 0.2
_FEW_LEVELS = 5
# The share of an interval's width that may be left in the middle half of an open direction.
_MOST_LEFT = 0.7
_FEWEST_DRAWS, _SCORED_DRAWS, _STEP = 200, 16, 1e-4
_OPEN = (
    "The data leave part of this open, as when a level has only zeros or no events, so the prior "
    "sets a limit of its interval. Merge that level with another, or give a prior that you believe."
)


@one_blas_thread()
def prior_notes(averages: Averages, values: Floats) -> list[tuple[str, ...]]:
    """Return for each row of estimates x draws a note, or none, on what the prior sets."""
    notes: list[tuple[str, ...]] = [()] * len(values)
    if averages.fit.request.prior_only or values.shape[1] < _FEWEST_DRAWS:
        return notes
    for note, directions in _open_directions(averages):
        directions = directions - directions.mean(axis=1, keepdims=True)
        basis = np.linalg.qr(directions.T)[0]
        for at in (at for at in range(len(values)) if not notes[at]):
            ranks = np.argsort(np.argsort(values[at]))
            along = basis @ (ranks @ basis)
            low, high = np.quantile(along, [0.25, 0.75])
            tamed = values[at, (low <= along) & (along <= high)]
            notes[at] = (note,) * bool(_width(tamed) < _MOST_LEFT * _width(values[at]))
    return notes


def _width(draws: Floats) -> float:
    return float(np.ptp(np.quantile(draws, [0.025, 0.975])))


def _open_directions(averages: Averages) -> Iterator[tuple[str, Floats]]:
    """Yield each reason why the prior may decide, with the draws of its directions."""
    fit, predictors = averages.fit, averages.expectation.predictors
    has_units = fit.model.link.has_units and not fit.model.family.models_logs
    free = [each for each in predictors[has_units:] if each.blocks]
    if found := [row for each in free for row in _unseen_coefficients(averages, each)]:
        yield _OPEN, np.array(found)
    names = {group.name for group in averages.new_groups.values()}
    for block in fit.model.groups:
        if block.term.name in names and (count := len(block.term.levels)) <= _FEW_LEVELS:
            note = (
                f"With only {count} levels of {block.term.name}, the prior on their sd sets much "
                "of this interval. For these groups alone, use groups=True."
            )
            yield note, fit.posterior.blocks[block.key].values[: len(block.term.sd_names)]


def _unseen_coefficients(averages: Averages, predictor: Predictor) -> Floats:
    """Return the draws of the combinations of coefficients that are wide and barely informed."""
    fit, key = averages.fit, predictor.coefficients.key
    x, draws = fit.model.rows.columns[key].values, fit.posterior.blocks[key].values
    if not len(draws):
        return draws
    left, sizes, directions = np.linalg.svd(draws - draws.mean(axis=1)[:, None], False)
    root = left * sizes / np.sqrt(draws.shape[1])
    blocks = list(row_blocks(len(x), max(len(draws), _SCORED_DRAWS)))
    if max(((x[block] @ root) ** 2).sum(axis=1).max() for block in blocks) < _WIDE**2:
        return draws[:0]
    information = np.zeros((len(sizes) + 1, len(sizes) + 1))
    for block in blocks:
        columns = np.insert(x[block] @ root, 0, 1, axis=1)
        information += columns.T @ (columns * _squared_scores(averages, predictor, block)[:, None])
    level, information = information[0], information[1:, 1:]
    if predictor.parameter == MEAN and not fit.model.family.has_intercept and level[0] > 0:
        # Thresholds or a baseline can take up a shift of all the rows.
        information -= np.outer(level[1:], level[1:]) / level[0]
    shares, vectors = np.linalg.eigh(information)
    vectors = vectors[:, shares < _LITTLE]
    moves = np.max([np.abs(x[block] @ (root @ vectors)).max(axis=0) for block in blocks], axis=0)
    return vectors[:, moves > _WIDE].T @ directions


@np.errstate(all="ignore")
def _squared_scores(averages: Averages, predictor: Predictor, block: slice) -> Floats:
    """Return each row's information on a predictor: its log-likelihood's typical squared slope."""
    model, posterior, name = averages.fit.model, averages.fit.posterior, predictor.parameter
    few = posterior.take(np.arange(_SCORED_DRAWS) * posterior.size // _SCORED_DRAWS)
    rows, ends = model.rows[block], []
    for step in (_STEP, -_STEP):
        offsets = {**rows.offsets, name: rows.offsets.get(name, np.zeros(len(rows))) + step}
        at = model.parameters_at(replace(rows, offsets=offsets), few, averages.expectation.seed)
        ends.append(log_lik(model.family, rows.observed[:, None], at))
    squares = np.median(np.nan_to_num(((ends[0] - ends[1]) / (2 * _STEP)) ** 2, posinf=0), axis=1)
    return squares if rows.weights is None else squares * rows.weights
