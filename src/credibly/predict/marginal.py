"""A quantity as a function of the linear predictors, with new groups integrated out."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.families import LINKS, ParameterValues
from credibly.model import Model, Posterior, Predictor
from credibly.predict.frailties import over_frailties
from credibly.predict.interpolation import Inputs, draws_of, row_count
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

# Among the inputs, this marks the sd of new groups in a parameter.
SD = "sd of "
# The variance that new groups add to the mean's predictor, where a closed form takes it in.
_VARIANCE = "variance of new groups"
# What one predictor gains from the normal variable of another, with which it shares a group term.
_TIE = "{} with {}"
# Each predictor that is tied to others multiplies the nodes of quadrature by about 15.
_MOST_TIED = 4
# A quantity that grows faster than exp(this x eta) is taken to have no average.
_FASTEST_GROWTH = 20


class _Recording(dict[str, Floats]):
    """A dict that adds each parameter as it is read, to show which ones a quantity needs."""

    def __missing__(self, name: str) -> Floats:
        return self.setdefault(name, np.array([0.5]))


@dataclass(frozen=True, eq=False)
class Marginal:
    """A `quantity` under a posterior, for one trial at some `Inputs`: layers x rows x draws.

    A group term whose columns have no codes is integrated out, so that no effect is drawn. Where
    that has no closed form, the inputs hold the sd of its effects beside the linear predictors.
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

    def at(self, inputs: Inputs) -> Floats:
        """Return the values at some linear predictors. Constants are the posterior's by default."""
        inputs = {**self._constants, **inputs}
        spread = [each for each in self.predictors if SD + each.parameter in inputs]
        if not spread:
            with np.errstate(over="ignore"):
                return self.quantity.of(self.model.family, self._parameters(inputs))
        if tied := [
            p for p in self.predictors if _TIE.format(p.parameter, spread[-1].parameter) in inputs
        ]:
            return self._integrated_together(inputs, spread[-1], tied)
        if self.model.family.causes and self._are_independent(inputs):
            means = (p.parameter for p in self.predictors if p.parameter.split()[0] == MEAN)
            family = over_frailties(self.model.family, [inputs.get(SD + name) for name in means])
            with np.errstate(over="ignore"):
                return self.quantity.of(family, self._parameters(inputs))
        if isinstance(self.quantity, Probabilities) and self.model.family.kind == "unordered":
            etas, sds = (
                np.broadcast_arrays(
                    np.zeros((row_count(inputs), 1)),
                    *(inputs.get(mark + each.parameter, 0.0) for each in self.predictors),
                )
                for mark in ("", SD)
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
                inputs[SD + name] = sd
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

    def _integrated(self, inputs: Inputs, predictor: Predictor) -> Floats:
        """Return the average over the normal term that new groups add to one predictor."""
        name, link, rest = predictor.parameter, predictor.link, dict(inputs)
        sd = rest.pop(SD + name)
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
        keys[last.parameter] = SD + last.parameter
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
