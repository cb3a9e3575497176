"""A quantity in many rows: a block at a time, and by interpolation where it is costly."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from credibly.arrays import BLOCK_CELLS, Floats, row_blocks
from credibly.families import ParameterValues
from credibly.model import Posterior
from credibly.predict.curve_groups import CurveAverage, blocks_in_curves, unplaced_in_curves
from credibly.predict.interpolation import (
    Function,
    Inputs,
    Interpolant,
    chebyshev,
    row_count,
    rows_of,
    skeleton,
    varies,
)
from credibly.predict.marginal import SD, Marginal
from credibly.predict.parameters import require_allowed
from credibly.rows import MEAN, Rows

_STEP = 1e-5
# Rows x draws that share one interpolant.
_RUN_CELLS = 2**22
# Among the inputs, this marks those of the rows to be subtracted.
_LESS = "less "
Blocks = Iterator[tuple[slice, Floats]]
Method = Callable[[Function, Inputs], Interpolant | None]


class Expectation(Marginal):
    """A `quantity` under a posterior, for one trial of converted rows: layers x rows x draws."""

    def of(self, rows: Rows) -> Floats:
        return np.concatenate([values for _, values in self.in_order(rows)], axis=1)

    def in_order(self, rows: Rows) -> Blocks:
        """Yield the values of any number of rows, a block at a time.

        A skeleton of rows is accurate enough for their average, but is not used for single rows.
        """
        if unplaced_in_curves(self.model, rows):
            yield from self.blocks(rows)
            return
        step = self.rows_at_once(rows)
        for start in range(0, len(rows), step):
            run = rows[start : start + step]
            for block, values in self._evaluated(self.at, self._inputs(run), run, [chebyshev]):
                yield slice(start + block.start, start + block.stop), values

    def is_costly(self, rows: Rows) -> bool:
        """Return whether these rows' values cost so much that they are interpolated."""
        return self.quantity.is_costly(self.model.family) or bool(self._to_integrate(rows))

    def is_costly_over(self, new: Collection[str]) -> bool:
        """Return whether rows in new groups of the terms with these keys would be interpolated."""
        is_integrated = self._needing_quadrature(new) or blocks_in_curves(self.model, new)
        return self.quantity.is_costly(self.model.family) or bool(is_integrated)

    def rows_at_once(self, rows: Rows) -> int:
        """Return the most rows that `blocks` and `rates` should be given."""
        formulas = sum(bool(each.blocks) for each in self.predictors)
        cells = _RUN_CELLS // (1 + formulas // 5) if self.is_costly(rows) else BLOCK_CELLS
        return max(1, cells // self.posterior.size)

    def blocks(self, rows: Rows, less: Rows | None = None) -> Blocks:
        """Yield the values of a run of rows, `less` those of as many others, a block at a time."""
        if unplaced_in_curves(self.model, rows):
            return self._over_curves(rows, less)
        inputs = self._inputs(rows)
        if less is None:
            return self._evaluated(self.at, inputs, rows, [chebyshev, skeleton])
        moved = {n: x for n, x in self._inputs(less).items() if not np.array_equal(x, inputs[n])}
        both = {**inputs, **{_LESS + name: x for name, x in moved.items()}}

        def stacked(_: Function, __: Inputs) -> Interpolant | None:
            """Interpolate both sets of rows as one, so that the error cancels between them."""
            if any(varies(x) or name in moved for name, x in inputs.items() if name != MEAN):
                return None
            at, count = chebyshev(self._in_blocks(self.at), _stacked(inputs, moved)), len(rows)
            return at and (lambda b: at(b) - at(slice(count + b.start, count + b.stop)))

        return self._evaluated(self._difference, both, rows, [stacked, skeleton])

    def _over_curves(self, rows: Rows, less: Rows | None) -> Blocks:
        """Yield what `blocks` does, for rows that are in new groups of a curve's parameters."""
        for block in self._row_blocks(len(rows)):
            values = self._curve_average.of(rows[block])
            values = values if less is None else values - self._curve_average.of(less[block])
            if np.isnan(values).any():
                require_allowed(
                    self.model, ParameterValues(values[0] * np.nan, self.model.link, {})
                )
            yield block, values

    @cached_property
    def _curve_average(self) -> CurveAverage:
        def evaluate(posterior: Posterior, rows: Rows) -> Floats:
            own = self if posterior is self.posterior else replace(self, posterior=posterior)
            inputs = own._any_inputs(rows)
            is_allowed = np.isfinite(inputs[MEAN])
            if self.model.family.needs_positive_eta(self.model.link):
                is_allowed &= inputs[MEAN] > 0
            if is_allowed.all():
                return own.at(inputs)
            values = own.at({**inputs, MEAN: np.where(is_allowed, inputs[MEAN], 0.5)})
            return np.where(is_allowed, values, np.nan)

        is_straight = self._is_straight and not any(each.blocks for each in self.predictors[1:])
        return CurveAverage(self.model, self.posterior, evaluate, is_straight)

    def rates(self, rows: Rows) -> Blocks:
        """Yield the derivatives in the mean's linear predictor, as `blocks` yields the values."""
        return self._evaluated(self._rate, self._inputs(rows), rows, [chebyshev, skeleton])

    def _evaluated(
        self, function: Function, inputs: Inputs, rows: Rows, methods: list[Method]
    ) -> Blocks:
        """Yield a function's values by the first interpolation that succeeds, or else directly."""
        tried = (each(self._in_blocks(function), inputs) for each in methods * self.is_costly(rows))
        at = next(filter(None, tried), None)
        for block in self._row_blocks(len(rows)):
            yield block, at(block) if at else function(rows_of(inputs, block))

    def _row_blocks(self, rows: int, draws: int | None = None) -> Iterator[slice]:
        return row_blocks(rows, (draws or self.posterior.size) * self.layers)

    def _in_blocks(self, function: Function) -> Function:
        def blockwise(inputs: Inputs) -> Floats:
            blocks = self._row_blocks(row_count(inputs), inputs[MEAN].shape[1])
            return np.concatenate([function(rows_of(inputs, each)) for each in blocks], axis=1)

        return blockwise

    def _difference(self, both: Inputs) -> Floats:
        """Return one set of rows' values less another's, under the same quadrature rule."""
        inputs = {name: x for name, x in both.items() if not name.startswith(_LESS)}
        moved = {name.removeprefix(_LESS): x for name, x in both.items() if name not in inputs}
        if not any(name.startswith(SD) for name in inputs):
            return self.at(inputs) - self.at({**inputs, **moved})
        high, low = np.split(self.at(_stacked(inputs, moved)), 2, axis=1)
        return high - low

    def _rate(self, inputs: Inputs) -> Floats:
        if self._link_followed == "log":
            return self.at(inputs)
        if self._link_followed == "logit" and SD + MEAN not in inputs:
            p = self.at(inputs)
            return np.subtract(p, p * p, out=p)
        eta = inputs[MEAN]
        step = np.full(eta.shape, _STEP)
        if self.model.link.has_units:
            step *= np.abs(eta) + (inputs[MEAN].std() if self.model.family.has_units else 0)
        return self._difference({**inputs, MEAN: eta + step, _LESS + MEAN: eta - step}) / (2 * step)


def _stacked(inputs: Inputs, moved: Inputs) -> dict[str, Floats]:
    """Return the rows of some inputs, and below them the same rows with some inputs `moved`."""
    shape = row_count({**inputs, **moved}), inputs[MEAN].shape[1]
    return {
        name: np.vstack([np.broadcast_to(each, shape) for each in (x, moved.get(name, x))])
        if name in moved or name == MEAN or varies(x)
        else x
        for name, x in inputs.items()
    }
