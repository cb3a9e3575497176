"""Average derivatives of the expected outcome. Those of the design are central differences."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import DataError
from credibly.estimates.averages import Averages
from credibly.estimates.population import Population, Setting
from credibly.estimates.roles import Roles
from credibly.estimates.sums import in_blocks, runs
from credibly.rows import MEAN, Rows
from credibly.threads import one_blas_thread

# As a share of the column's spread. Rounding and curvature then both leave about ten digits.
NUDGE = 1e-5
# The chain rule keeps sums for each stratum and column, so past this size slopes are found singly.
_MOST_SUMS = 2**24


@one_blas_thread()
def slopes_of(
    averages: Averages, population: Population, setting: Setting, names: Sequence[str]
) -> dict[str, Floats]:
    """Return each column's average slope, as strata x layers x draws.

    One is left out if the formula has no slope at some row.
    """
    roles, expectation = averages.roles, averages.expectation
    names = [name for name in names if not roles.is_stepped(name)]
    elsewhere = replace(roles, parameters=[name for name in roles.parameters if name != MEAN])
    apart = {*roles.varying_by_group, *elsewhere.predictors, *elsewhere.in_offsets}
    if any(each.prefix for each in averages.fit.model.family.parameters(1)):
        apart |= set(names)  # Other parameters have the mean's formula too.
    columns = sum(rows.values.shape[1] for rows in averages.fit.model.rows.columns.values())
    sets = len(population.labels) * expectation.layers
    has_room = sets == 1 or sets * columns * expectation.posterior.size <= _MOST_SUMS
    shared = []
    if has_room and not expectation.is_linear:
        shared = [name for name in names if name not in apart]
    slopes = _together(averages, population, setting, shared) if shared else {}
    for name in (name for name in names if name not in shared):
        with suppress(DataError):
            slopes[name] = _alone(averages, population, setting, name)
    return slopes


def nudged(roles: Roles, setting: Setting, name: str, way: int) -> Setting:
    """Return the setting with a column a little up or down; inside a function, less near 0."""
    spread, is_bare = roles.covariates[name].spread, roles.is_bare(name)

    def moved(x: Floats) -> Floats:
        if name in setting:
            x = np.full(len(x), setting[name])
        if is_bare:
            return x + way * NUDGE * spread
        size = np.where(x == 0, 1e-2 * spread, np.abs(x)).clip(1e-6 * spread, spread)
        return x + way * NUDGE * size

    return {**setting, name: moved}


def _either_side(
    averages: Averages, part: Population, setting: Setting, name: str
) -> tuple[Rows, Rows, Floats]:
    """Return the rows nudged up and down, and the weights that make an average slope."""
    above, below = (nudged(averages.roles, setting, name, way) for way in (1, -1))
    weights = part.shares / (part.moved(name, above[name]) - part.moved(name, below[name]))
    return averages.rows(part, above), averages.rows(part, below), weights


def _alone(averages: Averages, population: Population, setting: Setting, name: str) -> Floats:
    expectation, total = averages.expectation, averages.zeros(population)
    for part in averages.parts(averages.for_a_difference(population, setting, name)):
        high, low, weights = _either_side(averages, part, setting, name)
        if expectation.is_linear:
            averages.add_eta(total[:, 0], _difference(high, low), part.strata, weights)
        else:
            averages.add_means(total, high, low, part.strata, weights)
    if not expectation.is_linear:
        return total
    at_0, at_1 = expectation.at({MEAN: np.repeat([[0.0], [1.0]], total.shape[-1], axis=1)})[0]
    return total * (at_1 - at_0)


def _together(
    averages: Averages, population: Population, setting: Setting, names: Sequence[str]
) -> dict[str, Floats]:
    """Return all the columns' slopes by the chain rule, in one pass over rows x draws."""
    posterior = averages.expectation.posterior
    each = {b.key: b.coefficients(posterior.blocks[b.key]) for b in averages.fit.model.mean.blocks}
    common = {key: values for key, values in each.items() if values is not None}
    # The offset is one more column, whose coefficient is 1.
    coefficients = np.vstack([*common.values(), np.ones(posterior.size)])
    slopes = {name: averages.zeros(population) for name in names}
    for part in averages.parts(population):
        moving, changes = {}, []
        for name in list(slopes):
            try:
                high, low, weights = _either_side(averages, part, setting, name)
            except DataError:
                del slopes[name]
                continue
            change = _difference(high, low)
            offset = change.offsets.get(MEAN, np.zeros(len(part)))
            columns = np.vstack([*(change.columns[k].values.T for k in common), offset])
            moving[name] = np.flatnonzero(columns.any(axis=1))
            changes.append(columns[moving[name]] * weights)
        if not slopes:
            break
        sums = _times_rates(averages, part, setting, np.vstack(changes))
        ends = np.cumsum([len(each) for each in changes])
        for (name, which), own in zip(moving.items(), np.split(sums, ends[:-1], 2), strict=True):
            slopes[name] += np.einsum("slkd,kd->sld", own, coefficients[which])
    return slopes


def _times_rates(averages: Averages, part: Population, setting: Setting, changes: Floats) -> Floats:
    """Sum `changes` times the rate in eta over rows: strata x layers x changes x draws."""
    expectation, rows = averages.expectation, averages.rows(part, setting)
    order = averages.order(rows, part.strata)
    sums = np.zeros(
        (len(part.labels), expectation.layers, len(changes), expectation.posterior.size)
    )

    def add(own: Floats, run: slice, places: Ints) -> None:
        for block, rates in expectation.rates(rows[order[run]]):
            weights = changes[:, order[run][block]]
            for place, alike in runs(places[block]):
                own[place] += weights[:, alike] @ rates[:, alike]

    in_blocks(sums, part.strata, add, expectation.rows_at_once(rows))
    return sums


def _difference(high: Rows, low: Rows) -> Rows:
    columns = {
        key: replace(each, values=each.values - low.columns[key].values)
        for key, each in high.columns.items()
    }
    offsets = {name: offset - low.offsets[name] for name, offset in high.offsets.items()}
    return replace(high, columns=columns, offsets=offsets)
