"""Average derivatives of the expected outcome. Those of the design are central differences."""

from collections.abc import Iterator, Sequence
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
    if averages.fit.model.mean.curve:
        apart |= set(names)  # The chain rule below is for a sum of columns.
    columns = sum(rows.values.shape[1] for rows in averages.fit.model.rows.columns.values())
    sets = len(population.labels) * expectation.layers
    has_room = sets == 1 or sets * columns * expectation.posterior.size <= _MOST_SUMS
    shared = []
    if has_room and not expectation.is_linear:
        shared = [name for name in names if name not in apart]
    slopes = _together(averages, population, setting, shared) if shared else {}
    for rows, own in _batches(averages, population, setting, [n for n in names if n not in shared]):
        with suppress(DataError):
            slopes |= _by_differences(averages, rows, setting, own)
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
    averages: Averages, part: Population, setting: Setting, names: Sequence[str], owners: Ints
) -> tuple[Rows, Rows, Floats]:
    """Return rows nudged up and down, and the weights that turn differences into an average slope.

    `owners` says which of the `names` is nudged in each row.
    """
    sides, places = [], np.empty((2, len(part)))
    for way, place in zip((1, -1), places, strict=True):
        moved = dict(setting)
        for at, name in enumerate(names):
            own = part.moved(name, nudged(averages.roles, setting, name, way)[name])
            moved[name] = np.where(owners == at, own, part.moved(name, setting.get(name)))
            np.copyto(place, own, where=owners == at)
        sides.append(averages.rows(part, moved))
    return sides[0], sides[1], part.shares / (places[0] - places[1])


def _batches(
    averages: Averages, population: Population, setting: Setting, names: Sequence[str]
) -> Iterator[tuple[Population, Sequence[str]]]:
    """Yield the columns whose slopes rest on the same few rows, with those rows."""
    alike: dict[frozenset[str] | str, list[str]] = {}
    for name in names:
        # Any other column may have no slope, which must not stop the rest.
        is_safe = averages.expectation.is_linear and averages.roles.is_bare(name)
        key = frozenset(averages.roles.partners(name)) if is_safe else name
        alike.setdefault(key, []).append(name)
    for own in alike.values():
        rows = averages.for_a_difference(population, setting, own[0])
        step = max(1, averages.rows_in_a_part // len(rows))
        yield from ((rows, own[start : start + step]) for start in range(0, len(own), step))


def _by_differences(
    averages: Averages, rows: Population, setting: Setting, names: Sequence[str]
) -> dict[str, Floats]:
    """Return slopes from one design, which has a copy of the rows for each column."""
    expectation, strata, copies = averages.expectation, len(rows.labels), rows.repeated(len(names))
    total = averages.zeros(copies)
    for part in averages.parts(copies):
        high, low, weights = _either_side(averages, part, setting, names, part.strata // strata)
        if expectation.is_linear:
            averages.add_eta(total[:, 0], _difference(high, low), part.strata, weights)
        else:
            averages.add_means(total, high, low, part.strata, weights)
    if expectation.is_linear:
        at_0, at_1 = expectation.at({MEAN: np.repeat([[0.0], [1.0]], total.shape[-1], axis=1)})[0]
        total *= at_1 - at_0
    return dict(zip(names, np.split(total, len(names)), strict=True))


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
        moving, changes, owners = {}, [], np.zeros(len(part), np.intp)
        for name in list(slopes):
            try:
                high, low, weights = _either_side(averages, part, setting, [name], owners)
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
