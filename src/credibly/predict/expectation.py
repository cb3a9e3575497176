"""A quantity of rows' distributions, in their own groups or over the population of groups."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from credibly.arrays import BLOCK_CELLS, Floats, row_blocks
from credibly.errors import ModelError
from credibly.families import LINKS, ParameterValues
from credibly.model import Model, Posterior, Predictor
from credibly.predict.curve_groups import CurveAverage, blocks_in_curves, unplaced_in_curves
from credibly.predict.frailties import over_frailties
from credibly.predict.interpolation import (
    Function,
    Inputs,
    Interpolant,
    chebyshev,
    draws_of,
    row_count,
    rows_of,
    skeleton,
    varies,
)
from credibly.predict.normal_average import normal_average
from credibly.predict.parameters import (
    require_allowed,
    root_of_new_groups,
    with_stationary_sd,
    without_new_groups,
)
from credibly.predict.quantities import (
    LOGIT_WIDTH,
    EventCount,
    LogHazard,
    Mean,
    Probabilities,
    Quantity,
    TrueEffect,
)
from credibly.predict.softmax_normal import mean_softmax
from credibly.rows import MEAN, Rows

_STEP = 1e-5
# Rows x draws that share one interpolant.
_RUN_CELLS = 2**22
# Among the inputs, these mark the sd of new groups in a parameter, and rows to be subtracted.
_SD, _LESS = "sd of ", "less "
# The variance that new groups add to the mean's predictor, where a closed form takes it in.
_VARIANCE = "variance of new groups"
# What one predictor gains from the normal variable of another, with which it shares a group term.
_TIE = "{} with {}"
# Each predictor that is tied to others multiplies the nodes of quadrature by about 15.
_MOST_TIED = 4
# A quantity that grows faster than exp(this x eta) is taken to have no average.
_FASTEST_GROWTH = 20
Blocks = Iterator[tuple[slice, Floats]]
Method = Callable[[Function, Inputs], Interpolant | None]


class _Recording(dict[str, Floats]):
    """A dict that adds each parameter as it is read, to show which ones a quantity needs."""

    def __missing__(self, name: str) -> Floats:
        return self.setdefault(name, np.array([0.5]))


@dataclass(frozen=True, eq=False)
class Expectation:
    """A `quantity` under a posterior, for one trial of converted rows: layers x rows x draws.

    A group term whose columns have no codes is integrated out, so that no effect is drawn.
    """

    model: Model
    posterior: Posterior
    seed: int
    quantity: Quantity = field(default_factory=Mean)

    @property
    def layers(self) -> int:
        return self.quantity.layers(self.model.family)

    @cached_property
    def predictors(self) -> list[Predictor]:
        """The predictors of the parameters that move the quantity, the mean's first."""
        model, read = self.model, _Recording()
        if self.quantity.is_elementary:
            self.quantity.of(model.family, ParameterValues(np.ones((1, 1)), model.link, read))
        elif not isinstance(self.quantity, TrueEffect):
            return model.own_predictors
        return [model.predictor(name) for name in [MEAN, *read]]

    @cached_property
    def _probe(self) -> Floats:
        """The values of an elementary quantity where eta is 1, 2 and 3; of any other, NaN."""
        if not self.quantity.is_elementary or self.quantity.is_costly(self.model.family):
            return np.full(3, np.nan)
        # Where the search for a parameter starts, the family has a mean.
        own = {p.name: np.array([p.start]) for p in self.model.family.parameters(1) if p.start > 1}
        at = ParameterValues(np.arange(1.0, 4)[:, None], self.model.link, _Recording(own))
        return self.quantity.of(self.model.family, at)[0, :, 0]

    @cached_property
    def _is_straight(self) -> bool:
        first, second, third = self._probe
        return bool(np.isclose(third - second, second - first, rtol=1e-9, atol=0))

    @cached_property
    def is_linear(self) -> bool:
        """True if the average over rows is the value at the average of their columns."""
        is_curved = self.model.mean.curve or any(each.blocks for each in self.predictors[1:])
        return self._is_straight and not is_curved

    @cached_property
    def _link_followed(self) -> str | None:
        """The link whose inverse the quantity is a multiple of, if that gives closed forms."""
        for name in ("log", "logit", "probit"):
            ratios = self._probe / LINKS[name].mean(np.arange(1.0, 4))
            if np.allclose(ratios, ratios[0] if name == "log" else 1, rtol=1e-12, atol=0):
                return name
        return None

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
            if self.model.link.has_units and not self.model.family.has_units:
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

    def at(self, inputs: Inputs) -> Floats:
        """Return the values at some linear predictors. Constants are the posterior's by default."""
        inputs = {**self._constants, **inputs}
        spread = [each for each in self.predictors if _SD + each.parameter in inputs]
        if not spread:
            with np.errstate(over="ignore"):
                return self.quantity.of(self.model.family, self._parameters(inputs))
        if tied := [
            p for p in self.predictors if _TIE.format(p.parameter, spread[-1].parameter) in inputs
        ]:
            return self._integrated_together(inputs, spread[-1], tied)
        if self.model.family.causes and self._are_independent(inputs):
            means = (p.parameter for p in self.predictors if p.parameter.split()[0] == MEAN)
            family = over_frailties(self.model.family, [inputs.get(_SD + name) for name in means])
            with np.errstate(over="ignore"):
                return self.quantity.of(family, self._parameters(inputs))
        if isinstance(self.quantity, Probabilities) and self.model.family.kind == "unordered":
            etas, sds = (
                np.broadcast_arrays(
                    np.zeros((row_count(inputs), 1)),
                    *(inputs.get(mark + each.parameter, 0.0) for each in self.predictors),
                )
                for mark in ("", _SD)
            )
            return self.quantity.scored(mean_softmax(np.array(etas), np.array(sds)))
        return self._integrated(inputs, spread[-1])

    def _are_independent(self, inputs: Inputs) -> bool:
        """Return True if the quantity is of a first event, and no causes' frailties are tied."""
        pairs = permutations((each.parameter for each in self.predictors), 2)
        is_tied = any(_TIE.format(*pair) in inputs for pair in pairs)
        return not (is_tied or isinstance(self.quantity, EventCount | LogHazard))

    @cached_property
    def _constants(self) -> dict[str, Floats]:
        names = [each.parameter for each in self.predictors if each.is_constant]
        constants = {name: self.posterior.constant(name) for name in names}
        return with_stationary_sd(self.model, constants, self.posterior)

    def _inputs(self, rows: Rows) -> dict[str, Floats]:
        """Return the constants, the linear predictors, and the sds that have no closed form."""
        inputs = self._any_inputs(rows)
        require_allowed(self.model, ParameterValues(inputs[MEAN], self.model.link, {}))
        return inputs

    def _any_inputs(self, rows: Rows) -> dict[str, Floats]:
        placed, inputs = without_new_groups(self.model, rows), dict(self._constants)
        root = root_of_new_groups(self.predictors, rows, self.posterior)
        ties = {_TIE.format(*pair): x for pair, x in root.items() if pair[0] != pair[1]}
        if len({k for j, k in root if j != k}) >= _MOST_TIED:
            raise ModelError(
                f"New groups cannot be averaged over when more than {_MOST_TIED} parameters have "
                "correlated effects. Use groups=True for the fitted groups, or groups=False for a "
                "typical one."
            )
        inputs |= ties
        for each in (each for each in self.predictors if each.blocks):
            name = each.parameter
            if name != MEAN and _are_alike(each, placed):
                inputs[name] = each.eta(placed[:1], self.posterior, self.seed)
            else:
                inputs[name] = each.eta(placed, self.posterior, self.seed)
            if name == "sigma" and (linked := self.model.correlation):
                inputs[name] = inputs[name] + np.log(linked.marginal_sd(np.ones(1), self.posterior))
            if (sd := root.get((name, name))) is None:
                continue
            if name == MEAN and self._link_followed == "log":
                inputs[MEAN] += sd**2 / 2
            elif name == MEAN and (self._link_followed == "probit" or self._adds_to_the_noise):
                inputs[_VARIANCE] = sd**2
            elif each in self._to_integrate(rows):
                inputs[_SD + name] = sd
        return inputs

    @cached_property
    def _adds_to_the_noise(self) -> bool:
        """True if a new group's effect and a row's noise add up to one normal variable."""
        names = [each.parameter for each in self.predictors if not self._is_straight]
        return self.model.has_normal_noise and "sigma" in names

    def _to_integrate(self, rows: Rows) -> list[Predictor]:
        """Return the predictors whose average over these rows' new groups needs quadrature."""
        placed = without_new_groups(self.model, rows)
        return self._needing_quadrature(rows.columns.keys() - placed.columns.keys())

    def _needing_quadrature(self, new: Collection[str]) -> list[Predictor]:
        has_closed_form = (
            self._is_straight or self._adds_to_the_noise or self._link_followed in ("log", "probit")
        )
        return [
            each
            for each in self.predictors[has_closed_form:]
            if any(block.key in new for block in each.blocks)
        ]

    def diverges_over(self, new: Collection[str]) -> bool:
        """Return True if the average over new groups of the terms with these keys is not finite."""
        return any(self._growth(each) > _FASTEST_GROWTH for each in self._needing_quadrature(new))

    def _parameters(self, inputs: Inputs) -> ParameterValues:
        others = {
            each.parameter: each.link.mean(inputs[each.parameter])
            if each.blocks
            else inputs[each.parameter]
            for each in self.predictors[1:]
        }
        eta = inputs[MEAN]
        if _VARIANCE in inputs and self._adds_to_the_noise:
            others["sigma"] = np.sqrt(others["sigma"] ** 2 + inputs[_VARIANCE])
        elif _VARIANCE in inputs:
            eta = eta / np.sqrt(1 + inputs[_VARIANCE])
        eta = np.broadcast_to(eta, (row_count(inputs), eta.shape[1]))
        return ParameterValues(eta, self.model.link, others)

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
        if not any(name.startswith(_SD) for name in inputs):
            return self.at(inputs) - self.at({**inputs, **moved})
        high, low = np.split(self.at(_stacked(inputs, moved)), 2, axis=1)
        return high - low

    def _rate(self, inputs: Inputs) -> Floats:
        if self._link_followed == "log":
            return self.at(inputs)
        if self._link_followed == "logit" and _SD + MEAN not in inputs:
            p = self.at(inputs)
            return np.subtract(p, p * p, out=p)
        eta = inputs[MEAN]
        step = np.full(eta.shape, _STEP)
        if self.model.link.has_units:
            step *= np.abs(eta) + (inputs[MEAN].std() if self.model.family.has_units else 0)
        return self._difference({**inputs, MEAN: eta + step, _LESS + MEAN: eta - step}) / (2 * step)

    def _integrated(self, inputs: Inputs, predictor: Predictor) -> Floats:
        """Return the average over the normal term that new groups add to one predictor."""
        name, link, rest = predictor.parameter, predictor.link, dict(inputs)
        sd = rest.pop(_SD + name)
        width: Floats | float = LOGIT_WIDTH
        if name == MEAN:
            with np.errstate(all="ignore"):
                width = self.quantity.width(self.model.family, self._parameters(rest))
        elif link.is_to_probability:
            # Every expectation is linear in the weight of a mixture, so that is averaged by itself.
            (weight,) = normal_average(
                lambda own: link.mean(own[name])[None], {name: rest[name]}, name, sd, width, 0
            )
            return self.at({**rest, name: link.forward(weight.clip(1e-300, 1 - 1e-16))})
        return normal_average(self.at, rest, name, sd, width, self._finite_growth(predictor))

    def _integrated_together(
        self, inputs: Inputs, last: Predictor, tied: list[Predictor]
    ) -> Floats:
        """Return the average over the normal variable of one predictor, which moves others too."""
        keys = {p.parameter: _TIE.format(p.parameter, last.parameter) for p in tied}
        keys[last.parameter] = _SD + last.parameter
        # The nodes are spaced for the sum of the moves, each against the width of its own bends.
        sizes, growth = {name: inputs[key] for name, key in keys.items()}, 0.0
        for each in [*tied, last]:
            if each.parameter == MEAN and self._is_straight:
                del sizes[MEAN]
                continue
            growth += self._finite_growth(each)
            if each.parameter == MEAN and self._link_followed != "log":
                with np.errstate(all="ignore"):
                    width = self.quantity.width(self.model.family, self._parameters(inputs))
                sizes[MEAN] = np.nan_to_num(sizes[MEAN] * LOGIT_WIDTH / width)
        sd = sum(map(np.abs, sizes.values()), np.full((1, 1), 1e-300))

        def moved(own: Inputs) -> Floats:
            own = dict(own)
            z = own.pop("move") / own.pop("its sd")
            moves = {name: own[name] + own.pop(key) * z for name, key in keys.items()}
            return self.at(own | moves)

        rest = {**inputs, "move": np.zeros_like(sd), "its sd": sd}
        return normal_average(moved, rest, "move", sd, LOGIT_WIDTH, growth)

    def _finite_growth(self, predictor: Predictor) -> float:
        name, link = predictor.parameter, predictor.link
        if (growth := self._growth(predictor)) > _FASTEST_GROWTH:
            raise ModelError(
                f"With group terms for {'the mean' if name == MEAN else name} under the "
                f"{link.name} link, the average over the population of groups is not finite. Use "
                "groups=True for the fitted groups, or groups=False for a typical one."
            )
        return growth

    @np.errstate(all="ignore")
    def _growth(self, predictor: Predictor) -> float:
        """Return the exponential rate at which the quantity grows, far out in a predictor."""
        name, link, rate = predictor.parameter, predictor.link, 0.0
        if not np.isfinite(link.mean(np.zeros(1))).all():
            rate = np.inf
        elif link.is_log:
            zeros = {each.parameter: np.zeros((1, 1)) for each in self.predictors}
            inputs = {**zeros, **draws_of(self._constants, np.arange(1))}
            far = self.at({**inputs, name: np.array([[-9.0], [9.0], [-10.0], [10.0]])})
            sizes = np.log1p(np.nan_to_num(np.abs(far), posinf=np.inf).max(axis=0)[:, 0])
            rate = np.inf if np.isinf(sizes).any() else max(0.0, *(sizes[2:] - sizes[:2]))
        return rate


def _are_alike(predictor: Predictor, rows: Rows) -> bool:
    """Return True if a predictor is the same in all these rows."""
    own = [columns for _, columns in predictor.columns_in(rows)]
    arrays = [each.values for each in own] + [c.codes for c in own if c.codes is not None]
    arrays += [x for name, x in rows.offsets.items() if name == predictor.parameter]
    return not predictor.curve and all((x == x[:1]).all() for x in arrays)


def _stacked(inputs: Inputs, moved: Inputs) -> dict[str, Floats]:
    """Return the rows of some inputs, and below them the same rows with some inputs `moved`."""
    shape = row_count({**inputs, **moved}), inputs[MEAN].shape[1]
    return {
        name: np.vstack([np.broadcast_to(each, shape) for each in (x, moved.get(name, x))])
        if name in moved or name == MEAN or varies(x)
        else x
        for name, x in inputs.items()
    }
