"""ar() as a latent series: a stationary autoregression that is added to a predictor.

Each time of each series is a level, which any number of rows may share. The series has a variance
of 1, so the term's sd is that of its values, and not of what is new at each step.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, FormulaError
from credibly.formula.correlation import series_codes
from credibly.formula.groups import GroupSpec, GroupTerm
from credibly.formula.matrix import INTERCEPT
from credibly.formula.nodes import Call, Node
from credibly.formula.series import ArSpec
from credibly.formula.terms import Terms
from credibly.formula.values import Scope
from credibly.formula.visits import time_labels
from credibly.rows import Times, prefix_of
from credibly.stats.autoregression import (
    autocorrelations,
    coefficient_names,
    durbin_levinson,
    regression,
)
from credibly.structure import Hyperparameter, Label, Noise, Structure

# Above order 1 every step is a level, whether or not it has a row.
_MOST_STEPS_FOR_A_TIME = 20
# New times that are closer than this many steps are drawn independently, given their neighbours.
_FINEST = 1e-3


@dataclass(frozen=True)
class LatentSeriesSpec(GroupSpec):
    """An intercept for each time of each series, as the call `ar` describes them."""

    function = "ar"

    ar: ArSpec

    @classmethod
    def parse(cls, call: Node, parameter: str) -> list[Self]:
        assert isinstance(call, Call)
        ar = ArSpec.parse(call)
        factors = tuple(node for node in (ar.series, ar.time) if node)
        intercept = Terms(True, (), ())
        return [cls(call, parameter, factors, intercept, True, None, ar)]

    @property
    def is_sample(self) -> bool:
        return self.ar.series is not None

    @property
    def fitted_levels(self) -> str:
        return "groups" if self.is_sample else "times, with their fitted series"

    @property
    def serial(self) -> ArSpec:
        return self.ar

    @property
    def identity(self) -> object:
        return self.function, self.parameter

    @property
    def full_name(self) -> str:
        return str(self.call)

    @property
    def levels_key(self) -> str:
        return f"times{self._key}"

    @property
    def _key(self) -> str:
        return f" of {self.ar.rewritten(is_latent=False)}"

    def note(self, learnt: dict[str, Any]) -> str:
        prefix = prefix_of(self.parameter)
        return (
            f"{self.call} adds a latent series to the predictor of "
            f"{self.parameter if prefix else 'the mean'}, with one value for each {self.name}. "
            f"sd({prefix}ar) is the sd of those values. "
            + self.ar.meaning(learnt, "values", prefix, self._key)
        )

    def codes(self, scope: Scope) -> tuple[Ints, tuple[Label, ...]]:
        if self.ar.time is None:
            raise FormulaError(
                f"In this model {self.call} is a latent series, which needs a column of times. "
                f"Number the rows in a column t, and name it first, as in ar(t)."
            )
        series, names = series_codes(self.ar.series, scope, self._key)
        keys = series + 1j * replace(self.ar, is_latent=True).steps(scope, series, self._key)
        if self.levels_key not in scope.learnt:
            self._learn_levels(scope, keys, names)
        known = np.array([1, 1j]) @ scope.learnt[f"steps{self._key}"]
        codes = np.minimum(known.searchsorted(keys), len(known) - 1)
        new = np.unique(keys[is_new := known[codes] != keys])
        codes[is_new] = len(known) + new.searchsorted(keys[is_new])
        return codes, tuple((names[int(key.real)], repr(key.imag)) for key in new.tolist())

    def _learn_levels(self, scope: Scope, keys: Any, names: list[str]) -> None:
        """Learn the distinct times, and above order 1 the steps between them."""
        assert self.ar.time is not None
        distinct, first = np.unique(keys, return_index=True)
        series, steps = distinct.real.astype(np.intp), distinct.imag
        self.ar.require_length(series, steps)
        copies = np.ones(len(steps), np.intp)
        if (order := self.ar.order) > 1:
            is_last = np.r_[np.diff(series) != 0, True]
            copies = np.where(is_last, np.maximum(order - steps, 1), np.diff(steps, append=0))
            if copies.sum() > (_MOST_STEPS_FOR_A_TIME + order) * len(steps):
                raise DataError(
                    f"{self.call} needs a value at each of {copies.sum():,.0f} steps, and only "
                    f"{len(steps):,} have a row. Treat the stretches between long gaps as series "
                    "of their own, or use order 1."
                )
        owners = np.arange(len(steps)).repeat(copies.astype(np.intp))
        past = np.arange(len(owners)) - owners.searchsorted(owners)
        labels = time_labels(self.ar.time, scope)
        scope.learnt[f"steps{self._key}"] = [
            series[owners].tolist(),
            (steps[owners] + past).tolist(),
        ]
        scope.learnt[self.levels_key] = [
            [names[own]] * self.is_sample + [labels.levels[code] + f" + {more}" * bool(more)]
            for own, code, more in zip(
                series[owners], labels.codes[first][owners], past, strict=True
            )
        ]

    def learn(self, key: str, scope: Scope, observations: Floats | None) -> Iterator[GroupTerm]:
        for term in super().learn(key, scope, observations):
            series, steps = map(np.array, scope.learnt[f"steps{self._key}"])
            names = scope.learnt.get(f"series{self._key}", [""])
            structure = Autoregressive(names, series, steps, self.ar.order)
            yield LatentSeries(**{**vars(term), "structure": structure})


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentSeries(GroupTerm):
    """A latent series, whose parameters are named as those of correlated errors are."""

    # Near a random walk, or with one yes or no at each time, any large sd fits about as well.
    has_open_sd = True

    spec: LatentSeriesSpec
    structure: "Autoregressive"

    @property
    def times(self) -> Times:
        own = self.structure
        return Times(own.series, own.steps, self.spec.function, own.order)

    @property
    def in_words(self) -> str:
        return f"normally distributed, and followed {self.spec.ar.process}"

    @property
    def intercept_in_words(self) -> str:
        return "the latent series"

    @property
    def new_level(self) -> str:
        return f"at a new {self.name}, where the latent series is drawn given its fitted values"

    @property
    def label(self) -> str:
        return f"{self.effects[0].removesuffix(INTERCEPT)}ar"

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({self.label})"]

    @property
    def hyperparameters(self) -> dict[str, Hyperparameter]:
        prefix = self.label.removesuffix("ar")
        return {prefix + each.name: each for each in self.structure.hyperparameters}


class _Run(NamedTuple):
    """A series' `values` by time, at as many successive steps as its order, up to their `end`."""

    end: float
    values: dict[float, Floats]


@dataclass(frozen=True, eq=False)
class Autoregressive(Structure):
    """An autoregression among levels, which lie at some `steps` of each of the `series`.

    The hyperparameters are the partial autocorrelations. Above order 1, the steps have no gaps.
    """

    names: Sequence[str]
    series: Ints
    steps: Floats
    order: int

    @cached_property
    def hyperparameters(self) -> tuple[Hyperparameter, ...]:  # type: ignore[override]
        # A negative correlation has no meaning over a fraction of a step.
        lower = 0 if (self.steps % 1).any() else -1
        drawn = "partial autocorrelation" * (self.order > 1)
        return tuple(
            Hyperparameter(name, f"uniform({lower}, 1)", 0.5 * (not lag), lower, 1, drawn)
            for lag, name in enumerate(coefficient_names(self.order))
        )

    def reported(self, hyperparameters: Floats) -> Floats:
        return durbin_levinson(hyperparameters)[-1][0]

    @cached_property
    def _patterns(self) -> tuple[Floats, Ints]:
        """The distinct patterns and each level's: its gap at order 1, and else its predecessors."""
        places = np.arange(len(self.steps)) - self.series.searchsorted(self.series)
        if self.order > 1:
            return np.arange(self.order + 1.0), np.minimum(places, self.order)
        return np.unique(np.diff(self.steps, prepend=0) * (places > 0), return_inverse=True)

    def _laws(self, partials: Sequence[Any]) -> list[tuple[Any, Any]]:
        """Return each pattern's coefficients on the levels before, and the variance left."""
        if self.order > 1:
            return [(c, left if len(c) else 1.0) for c, left in durbin_levinson(np.array(partials))]
        carried = [partials[0] ** gap for gap in self._patterns[0][1:].tolist()]
        return [([], 1.0), *(([each], (1 - each) * (1 + each)) for each in carried)]

    def matrices(self) -> Sequence[Any]:
        from scipy import sparse

        (patterns, codes), matrices = self._patterns, []
        by_pattern = np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1])
        for pattern, levels in zip(patterns, by_pattern, strict=True):
            lags = int(pattern) if self.order > 1 else int(pattern > 0)
            for a, b in zip(*np.tril_indices(lags + 1), strict=True):
                ends = np.array([levels - a, levels - b])
                rows, columns = ends if a == b else np.hstack([ends, ends[::-1]])
                entries = np.ones(len(rows)), (rows, columns)
                matrices.append(sparse.coo_array(entries, (len(codes),) * 2))
        return matrices

    def weights(self, *hyperparameters: Any) -> Sequence[Any]:
        weights = []
        for coefficients, variance in self._laws(hyperparameters):
            filter_, precision = [1.0, *(-each for each in coefficients)], 1 / variance
            pairs = zip(*np.tril_indices(len(filter_)), strict=True)
            weights += [filter_[a] * filter_[b] * precision for a, b in pairs]
        weights[0] += 0 * hyperparameters[0]  # Every weight has the shape of the draws.
        return weights

    def log_determinant(self, *hyperparameters: Any) -> Any:
        each = zip(self._laws(hyperparameters), np.bincount(self._patterns[1]), strict=True)
        return -sum(np.log(variance) * float(count) for (_, variance), count in each)

    def _by_level(self, partials: Sequence[Any]) -> tuple[Floats, Floats]:
        """Return the coefficients, as lags x levels x 1 x draws, and the variances left."""
        laws, codes = self._laws(partials), self._patterns[1]
        table = np.zeros((1 + self.order, len(laws), 1, len(partials[0])))
        for pattern, (coefficients, variance) in enumerate(laws):
            for lag, value in enumerate([variance, *coefficients]):
                table[lag, pattern] = value
        return table[1:, codes], table[0, codes]

    def given_others(self, effects: Floats, *hyperparameters: Any) -> tuple[Floats, Floats]:
        (coefficients, variances), fresh = self._by_level(hyperparameters), effects.copy()
        for lag, own in enumerate(coefficients, 1):
            fresh[lag:] -= own[lag:] * effects[:-lag]
        fresh /= variances
        pull, precisions = fresh.copy(), 1 / variances
        for lag, own in enumerate(coefficients, 1):
            pull[:-lag] -= own[lag:] * fresh[lag:]
            precisions[:-lag] += own[lag:] ** 2 / variances[lag:]
        return effects - pull / precisions, 1 / precisions[:, 0]

    def correlate(self, noise: Floats, hyperparameters: Floats) -> Floats:
        coefficients, variances = self._by_level(list(hyperparameters))
        result = noise * np.sqrt(variances)
        for level in range(1, len(result)):
            for lag in range(1, min(level, self.order) + 1):
                result[level] += coefficients[lag - 1, level] * result[level - lag]
        return result

    def extend(self, label: Label, effects: Floats, noise: Noise, *hyperparameters: Any) -> Floats:
        """Draw the series at doubling distances past the time, and then halve the interval.

        That is Lévy's construction. Any two new times pass through the same draws until their
        intervals part, so they get their joint law, and each takes only a few draws.
        """
        name, step, order, partials = (
            label[0],
            float(label[1]),
            self.order,
            np.array(hyperparameters),
        )

        def drawn(end: float, *given: _Run) -> _Run:
            known = {time: value for run in given for time, value in run.values.items()}
            times = (end - np.arange(order)).tolist()
            for time in times:
                steps = np.array([*known, time])
                lags, places = np.unique(np.abs(steps[:, None] - steps), return_inverse=True)
                covariance = autocorrelations(partials, lags)[places.reshape(len(steps), -1)]
                slopes, variance = regression(covariance)
                mean = sum(b * value for b, value in zip(slopes, known.values(), strict=True))
                known[time] = mean + np.sqrt(variance.clip(0)) * noise((name, repr(time)))
            return _Run(end, {time: known[time] for time in times})

        low, high = self._runs_around(name, step, effects)
        nearest, reach = low or high or drawn(order - 1.0), order
        origin, side = nearest.end, -1 if high else 1
        while not (low and high):
            if step in nearest.values:
                return nearest.values[step]
            further = drawn(origin + side * reach, nearest)
            if side * (further.end - step) > 0:
                low, high = (nearest, further)[::side]
            nearest, reach = further, 2 * reach
        while step not in (values := low.values | high.values):
            if (apart := (high.end - low.end) / order) < _FINEST:
                return drawn(step, low, high).values[step]
            middle = drawn(low.end + order * (apart // 2 or apart / 2), low, high)
            low, high = (low, middle) if step <= middle.end else (middle, high)
        return values[step]

    def _runs_around(self, name: str, step: float, effects: Floats) -> list[_Run | None]:
        """Return the fitted values just before and just after a time, where there are any."""
        code = self._codes.get(name, len(self.names))
        start, stop = self.series.searchsorted([code, code + 1])
        at, runs = start + self.steps[start:stop].searchsorted(step), list[_Run | None]()
        for own in (slice(max(at - self.order, start), at), slice(at, min(at + self.order, stop))):
            values = dict(zip(self.steps[own].tolist(), effects[own], strict=True))
            runs.append(_Run(max(values), values) if values else None)
        return runs

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}
