"""What the fitted rows of a series or subject say about its errors at any time.

The errors of a series are multivariate normal. With degrees of freedom `nu` they are multivariate
t: one such vector, divided by the root of a single chi-squared variable over `nu`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from credibly.arrays import BLOCK_CELLS, Bools, Floats, Ints, row_blocks
from credibly.families import ParameterValues
from credibly.model.correlation import ResidualCorrelation
from credibly.model.timetable import Timetable, side_by_side
from credibly.rows import Times

# A function that takes positions among some rows, and gives a value for each row x draws.
ByRow: TypeAlias = Callable[[Ints], Floats]
_REMEMBERED_CELLS = 64 * BLOCK_CELLS


class Conditional(NamedTuple):
    """The normal law of some rows' errors, given the errors of some fitted rows.

    Each of the `neighbours` is a fitted row's position for each row, and the coefficient of its
    error. The coefficients and `sd` are rows x draws.
    """

    neighbours: list[tuple[Ints, Floats]]
    sd: Floats

    def mean(self, residuals: ByRow) -> Floats:
        """Return each row's expected error, from the fitted rows' `residuals`."""
        total = np.zeros_like(self.sd)
        if self.neighbours:
            needed = np.unique([rows for rows, _ in self.neighbours])
            known = residuals(needed)
            for rows, share in self.neighbours:
                total += share * known[needed.searchsorted(rows)]
        return total


@dataclass(frozen=True, eq=False)
class Errors:
    """The errors of rows at some `times` in each draw, given the `residuals` of the fitted rows.

    `values` are the correlation's draws. `sigma` is of these rows, and `fitted_sigma` of those.
    """

    correlation: ResidualCorrelation
    values: Floats
    times: Times
    sigma: ByRow
    residuals: ByRow
    fitted_sigma: ByRow
    nu: Floats | None
    _whitenings: dict[bytes, Floats] = field(default_factory=dict, init=False)

    @cached_property
    def was_observed(self) -> Bools:
        """Whether each row has the subject and time of a fitted row."""
        return self._twins >= 0

    def given_others(self, rows: slice | Ints) -> Conditional:
        """Return the normal law of each row's error, given its subject's at all other times."""
        return self._given(rows, self._others[rows])

    def given_earlier(self, rows: slice | Ints) -> Conditional:
        """Return the normal law of each row's error, given its subject's earlier ones."""
        return self._given(rows, self._earlier[rows])

    def left_out(self, rows: slice | Ints, alone: ParameterValues) -> ParameterValues:
        """Return the family's parameters for each row, given its subject's at all other times."""
        law = self.given_others(rows)
        shift = law.mean(self.residuals)
        if self.nu is None:
            return replace(alone, eta=alone.eta + shift, others={"sigma": law.sd})
        twins, (counts, squares) = self._twins[rows], self._totals(self.times.series[rows])
        ratio = self.sigma(self._positions[rows]) / self.fitted_sigma(twins)
        own = ((self.residuals(twins) * ratio - shift) / law.sd) ** 2
        is_own = (twins >= 0)[:, None]
        return self._student(alone, shift, law.sd, counts - is_own, squares - is_own * own)

    def one_step(self, rows: slice | Ints, alone: ParameterValues) -> ParameterValues:
        """Return the family's parameters for each fitted row, given its subject's earlier ones."""
        law = self.given_earlier(rows)
        shift = law.mean(self.residuals)
        if self.nu is None:
            return replace(alone, eta=alone.eta + shift, others={"sigma": law.sd})
        counts, squares = self._so_far
        return self._student(alone, shift, law.sd, counts[rows], squares[rows])

    def forecast(self, rows: slice, alone: ParameterValues) -> ParameterValues:
        """Return the family's parameters for new rows. An observed time means a new subject."""
        given, is_repeat = self.left_out(rows, alone), self.was_observed[rows, None]
        others = {name: np.where(is_repeat, alone[name], x) for name, x in given.others.items()}
        return replace(alone, eta=np.where(is_repeat, alone.eta, given.eta), others=others)

    def simulate(self, rng: np.random.Generator) -> Iterator[tuple[Ints, Floats]]:
        """Yield blocks of rows with their errors, each drawn given those before it in time."""
        fitted, count, draws = self.correlation.times, len(self._fitted), self.values.shape[1]
        unused = max(fitted.series.max(), self.times.series.max()) + 1
        times = replace(self.times, series=self.times.series + unused * self.was_observed)
        order = np.lexsort((times.steps, times.series))
        times = times[order]
        starts = np.r_[True, np.diff(times.series) != 0]
        is_copy = ~starts & np.r_[False, np.diff(times.steps) == 0]
        # After the fitted rows come the new ones, which are known once they have been drawn.
        series, steps = (
            np.r_[old, new[~is_copy]]
            for old, new in ((fitted.series, times.series), (fitted.steps, times.steps))
        )
        known = Timetable(replace(times, series=series, steps=steps), self.correlation.memory)
        neighbours = side_by_side(known.before(times), self.correlation.timetable.after(times))
        places, drawn = count + np.cumsum(~is_copy) - 1, dict[int, Floats]()
        scales, stretch = rng.spawn(1)[0], np.ones(draws)
        for block in row_blocks(len(order), draws):
            near = neighbours[block]
            multiples = self._whitening(times.steps[block], steps, near)
            old = np.unique(near[(near >= 0) & (near < count)])
            at_hand = dict(zip(old.tolist(), self.standardised(old), strict=True)) | drawn
            z = rng.standard_normal((len(near), draws))
            for i, row in enumerate(range(block.start, block.stop)):
                if starts[row] and self.nu is not None:
                    counts, squares = (x[0] for x in self._totals(times.series[row : row + 1]))
                    stretch = np.sqrt((self.nu + squares) / scales.chisquare(self.nu + counts))
                if not is_copy[row]:
                    each = zip(multiples[i, 1:], near[i].tolist(), strict=True)
                    pull = sum(multiple * at_hand[j] for multiple, j in each if j >= 0)
                    at_hand[places[row]] = (stretch * z[i] - pull) / multiples[i, 0]
                z[i] = at_hand[places[row]]
            drawn = {
                j: x for j, x in at_hand.items() if j >= max(count, places[row] - near.shape[1])
            }
            yield order[block], z * self.sigma(order[block])

    @cached_property
    def _positions(self) -> Ints:
        return np.arange(len(self.times.steps))

    @cached_property
    def _fitted(self) -> Ints:
        return np.arange(len(self.correlation.times.steps))

    @cached_property
    def _twins(self) -> Ints:
        return self.correlation.timetable.at(self.times)

    @cached_property
    def _earlier(self) -> Ints:
        return self.correlation.timetable.before(self.times)

    @cached_property
    def _others(self) -> Ints:
        return side_by_side(self._earlier, self.correlation.timetable.after(self.times))

    def standardised(self, rows: Ints) -> Floats:
        """Return some fitted rows' residuals over their sigma."""
        return self.residuals(rows) / self.fitted_sigma(rows)

    def _given(self, rows: slice | Ints, neighbours: Ints) -> Conditional:
        neighbours = neighbours[:, (neighbours >= 0).any(axis=0)]
        multiples = self._whitening(
            self.times.steps[rows], self.correlation.times.steps, neighbours
        )
        sd = self.sigma(self._positions[rows]) / multiples[:, 0]
        # Where a row has fewer neighbours, the first fitted row stands in with a share of 0.
        each = enumerate(np.maximum(neighbours, 0).T, 1)
        return Conditional([(j, -multiples[:, a] * sd / self.fitted_sigma(j)) for a, j in each], sd)

    def _whitening(self, own: Floats, known: Floats, neighbours: Ints) -> Floats:
        """Return each row's `whitening`. Patterns recur from block to block, so they are kept."""
        patterns, codes = self.correlation.patterns(own, known, neighbours)
        keys, kept = [pattern.tobytes() for pattern in patterns], self._whitenings
        found = {key: x for key in keys if (x := kept.get(key)) is not None}
        if new := [place for place, key in enumerate(keys) if key not in found]:
            multiples = self.correlation.whitening(self.values, patterns[new])
            found |= zip((keys[place] for place in new), multiples, strict=True)
            if len(kept) * multiples[0].size < _REMEMBERED_CELLS:
                kept |= found
        return np.array([found[key] for key in keys])[codes]

    def _student(
        self, alone: ParameterValues, shift: Floats, sd: Floats, counts: Ints, squares: Floats
    ) -> ParameterValues:
        """Return a row's t law, given `counts` others whose whitened errors have `squares`."""
        assert self.nu is not None
        sigma = sd * np.sqrt((self.nu + np.maximum(squares, 0)) / (self.nu + counts))
        return replace(
            alone, eta=alone.eta + shift, others={"sigma": sigma, "nu": self.nu + counts}
        )

    def _squares(self) -> Iterator[tuple[Ints, Floats]]:
        """Yield blocks of the fitted rows in order, with the squares of their whitened errors."""
        fitted = replace(self, times=self.correlation.times, sigma=self.fitted_sigma)
        for block in row_blocks(len(self._fitted), self.values.shape[1]):
            law = fitted.given_earlier(rows := self.correlation.timetable.order[block])
            yield rows, ((self.residuals(rows) - law.mean(self.residuals)) / law.sd) ** 2

    def _totals(self, series: Ints) -> tuple[Ints, Floats]:
        """Return the fitted rows in each of some series, and the sum of their `_squares`."""
        counts, squares = self._by_series
        series = np.minimum(series, len(counts) - 1)
        return counts[series, None], squares[series]

    @cached_property
    def _by_series(self) -> tuple[Ints, Floats]:
        series = self.correlation.times.series
        counts = np.r_[np.bincount(series), 0]
        totals = np.zeros((len(counts), self.values.shape[1]))
        for rows, squares in self._squares():
            own, firsts = np.unique(series[rows], return_index=True)
            totals[own] += np.add.reduceat(squares, firsts)
        return counts, totals

    @cached_property
    def _so_far(self) -> tuple[Ints, Floats]:
        """The number of earlier rows in each fitted row's series, and the sum of their squares."""
        counts = np.zeros((len(self._fitted), 1), np.intp)
        sums, latest = np.zeros((len(counts), self.values.shape[1])), -1
        for rows, squares in self._squares():
            for row, series, own in zip(rows, self.times.series[rows], squares, strict=True):
                if series != latest:
                    latest, count, total = series, 0, np.zeros_like(own)
                counts[row], sums[row] = count, total
                count, total = count + 1, total + own
        return counts, sums
