"""What a model needs of any correlation among the errors of a subject's rows.

A row's error is its sigma times a standardised error z. A subclass says what covariance two z have.
The likelihood, leave-one-out and forecasts all follow from that, by regressing a row's z on those
of its neighbours. Rows whose neighbours lie in the same pattern share that regression.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from credibly.arrays import Floats, Ints, row_blocks
from credibly.model.blocks import BlockDraws, ConstantBlock, Form, Priors
from credibly.model.posterior import Posterior
from credibly.model.timetable import Timetable
from credibly.priors import Prior
from credibly.rows import Times
from credibly.stats.autoregression import regression
from credibly.stats.distinct import distinct_rows


@dataclass(frozen=True, eq=False)
class ResidualCorrelation(ConstantBlock, ABC):
    """The parameters of a correlation among the errors of the fitted rows, at their `times`.

    A subclass is the block for `Times` of its `kind`. Its draws are `values` with independent
    priors, such as partial correlations, which the samplers start at 0.
    """

    kind: ClassVar[str]
    # Whether the covariance of two errors depends on their times only through the lag.
    is_stationary: ClassVar[bool] = False
    form = Form.CORRELATION

    times: Times

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            CORRELATIONS[cls.kind] = cls

    @classmethod
    @abstractmethod
    def at(cls, times: Times) -> Self:
        """Return the block, with its default priors, for the fitted rows' `times`."""

    @property
    def memory(self) -> int | None:
        """How many successive steps screen off all earlier ones, or None if no number does."""
        return None

    @abstractmethod
    def pair_codes(self, first: Floats, second: Floats) -> Floats:
        """Return a number for each pair of times, which pairs of equal covariance may share."""

    @abstractmethod
    def covariances(self, values: Floats, codes: Floats) -> Floats:
        """Return the covariance of z for each of some ascending `pair_codes`, as codes x draws.

        The `values`, parameters x draws, may be symbols, under the rules of a `Structure`.
        """

    def sampled_priors(self, priors: Priors) -> list[Prior]:
        """Return the independent priors of the values that are drawn."""
        return [priors[name] for name in self.names]

    def draws_of(self, values: Floats) -> BlockDraws:
        """Return the block's draws, from the sampled values x draws."""
        return BlockDraws.of(values)

    def draw_prior(self, priors: Priors, size: int, rng: np.random.Generator) -> BlockDraws:
        return super().draw_prior(self._by_name(priors), size, rng)

    def log_prior(self, priors: Priors, draws: BlockDraws) -> Floats:
        return super().log_prior(self._by_name(priors), draws)

    def _by_name(self, priors: Priors) -> Priors:
        return dict(zip(self.names, self.sampled_priors(priors), strict=True))

    def marginal_sd(self, sigma: Floats, posterior: Posterior) -> Floats:
        """Return the scale of an error about which nothing else is known."""
        own = self.pair_codes(np.zeros(1), np.zeros(1))
        return sigma * np.sqrt(self.covariances(posterior.blocks[self.key].values, own)[0])

    def between(self, posterior: Posterior, first: Floats, second: Floats) -> Floats:
        """Return the correlation of the errors at each pair of times, with draws on a last axis."""
        pairs = self.pair_codes(first, second)
        codes, places = np.unique(pairs, return_inverse=True)
        covariances = self.covariances(posterior.blocks[self.key].values, codes)
        return (
            covariances[places.reshape(pairs.shape)] / self.marginal_sd(np.ones(1), posterior) ** 2
        )

    @cached_property
    def timetable(self) -> Timetable:
        """The fitted rows, among which any row finds its neighbours."""
        return Timetable(self.times, self.memory)

    @cached_property
    def lags(self) -> tuple[Ints, Ints]:
        """Each fitted row's earlier neighbours, padded with -1, and the code of their pattern."""
        return self._earlier[0], self._earlier[2]

    @property
    def fitted_patterns(self) -> Floats:
        """The patterns that the codes of `lags` stand for."""
        return self._earlier[1]

    @cached_property
    def _earlier(self) -> tuple[Ints, Floats, Ints]:
        earlier = self.timetable.before(self.times)
        return earlier, *self.patterns(self.times.steps, self.times.steps, earlier)

    def patterns(self, own: Floats, known: Floats, neighbours: Ints) -> tuple[Floats, Ints]:
        """Return the distinct patterns of rows at their `own` times, and each row's code.

        A pattern is a row's time and then those of its `neighbours` among the `known`, or NaN.
        """
        table = np.column_stack([own, np.r_[known, np.nan][neighbours]])
        return distinct_rows(table - own[:, None] * self.is_stationary)

    def pairs_in(self, patterns: Floats) -> tuple[Floats, list[tuple[Ints, Ints]]]:
        """Return the `pair_codes` that patterns use, and the patterns of each size.

        With those come the places of their codes, as size x size x patterns, the row itself last.
        """
        sizes, found = np.isfinite(patterns).sum(axis=1), []
        for size in np.unique(sizes):
            times = np.roll(patterns[sizes == size, :size], -1, axis=1).T
            found.append((np.flatnonzero(sizes == size), self.pair_codes(times[:, None], times)))
        codes = np.unique(np.concatenate([pairs.ravel() for _, pairs in found]))
        return codes, [(which, codes.searchsorted(pairs)) for which, pairs in found]

    @cached_property
    def _fitted_pairs(self) -> tuple[Floats, list[tuple[Ints, Ints]]]:
        return self.pairs_in(self.fitted_patterns)

    @np.errstate(all="ignore")
    def whitening(self, values: Floats, patterns: Floats | None = None) -> Floats:
        """Return the multiples of a row's z and its neighbours' that sum to a standard normal.

        They are patterns x (1 + neighbours) x draws, by default for the `fitted_patterns`.
        """
        codes, by_size = self._fitted_pairs if patterns is None else self.pairs_in(patterns)
        shape = (self.fitted_patterns if patterns is None else patterns).shape
        covariances, result = self.covariances(values, codes), np.zeros((*shape, values.shape[1]))
        for which, places in by_size:
            for block in row_blocks(len(which), len(places) ** 2 * values.shape[1]):
                coefficients, variance = regression(covariances[places[:, :, block]])
                result[which[block], 0] = scale = 1 / np.sqrt(variance)
                result[which[block], 1 : len(places)] = -(coefficients * scale).swapaxes(0, 1)
        return result


CORRELATIONS: dict[str, type[ResidualCorrelation]] = {}
