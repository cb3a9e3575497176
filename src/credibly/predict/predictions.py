"""What a model says about some rows: all that evaluation sees of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints, row_spans
from credibly.families import Family, ParameterValues, Streams
from credibly.families.censoring import cdf_at_bound, log_lik, simulated_after_entry
from credibly.predict.clusters import Clusters
from credibly.predict.recording import as_recorded
from credibly.predict.row_draws import BlockSource, RowDraws
from credibly.rows import is_censored
from credibly.stats.outcome import Outcome
from credibly.stats.row_scores import RowScores


class RowDistribution(Protocol):
    """The distribution of each row of a block in each draw, given the other rows' outcomes.

    Every result is rows x draws.
    """

    @property
    def streams(self) -> Streams: ...

    def log_density(self, y: Floats) -> Floats: ...

    def cdf(self, y: Floats, rows: Bools) -> Floats: ...

    def cdf_below(self, y: Floats, rows: Bools) -> Floats:
        """Return P(Y < y), which is less than `cdf` where y has a point mass."""

    def mean(self) -> Floats: ...

    def variance(self) -> Floats: ...

    def simulate(self) -> Floats: ...

    def probabilities(self) -> Floats:
        """Return each category's probability, as categories x rows x draws."""


@dataclass(frozen=True, eq=False)
class FamilyDistribution:
    """A `RowDistribution` from a family. A value beyond the computer's numbers is infinite.

    A censored row's density is the probability of its bounds, and its CDFs are those at them.
    """

    family: Family
    parameters: ParameterValues
    streams: Streams

    def log_density(self, y: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return log_lik(self.family, y[:, None], self.parameters)

    def cdf(self, y: Floats, rows: Bools) -> Floats:
        return self._at_bound(self.family.cdf, y, rows, 1)

    def cdf_below(self, y: Floats, rows: Bools) -> Floats:
        return self._at_bound(self.family.cdf_below, y, rows, 0)

    def _at_bound(
        self, cdf: Callable[[Floats, ParameterValues], Floats], y: Floats, rows: Bools, end: int
    ) -> Floats:
        at = self.parameters.of_rows(rows)
        result = cdf(y[rows, None], at)
        if at.entry is not None:
            return cdf_at_bound(self.family, at, end)
        if at.bounds is not None and (censored := is_censored(at.bounds)).any():
            result[censored] = cdf_at_bound(self.family, at.of_rows(censored), end)
        return result

    def mean(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.family.mean(self.parameters)

    def variance(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.broadcast_to(self.family.variance(self.parameters), self.parameters.eta.shape)

    def probabilities(self) -> Floats:
        return self.family.probabilities(self.parameters)

    def simulate(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.family.simulate(self.streams, self.parameters)


def _after_entry(each: RowDistribution) -> Floats:
    assert isinstance(each, FamilyDistribution)
    return simulated_after_entry(each.family, each.parameters, each.streams)


class ExactScores(Protocol):
    """Scores of a span of the rows with no Monte Carlo error. Unless `full`, only the elpd."""

    def given_all(self, span: slice, full: bool) -> RowScores:
        """Return the scores of a span of rows, given all the fitted rows."""

    def left_out(self, span: slice, full: bool) -> RowScores:
        """Return the scores of each fitted row, given the others."""


class GroupIntegrals(Protocol):
    """Fitted rows' distributions, with the effects of their own groups integrated out."""

    @property
    def in_small_group(self) -> Bools: ...

    def clusters(self, others: Ints) -> list[Clusters]:
        """Return the clusters that score every row in a small group, and `others` if they can."""

    def integrated(self, clusters: Clusters, effort: int = 1) -> RowDistribution:
        """Return the distribution of `clusters.rows`, with a density at their own values only.

        A quadrature uses `effort` times the usual number of nodes.
        """

    def has_closed_form(self, clusters: Clusters) -> bool:
        """Return whether the integrals are exact, and so need no nodes."""


class Refits(Protocol):
    """A fit's means of predicting its own rows from refits that leave them out."""

    @property
    def folds(self) -> Ints | None:
        """Each row's fold, if rows can be left out only by `without`, a fold at a time."""

    def without(self, positions: Ints) -> "Predictions":
        """Return predictions of some fitted rows, from a refit without one copy of each."""


class Predictions(ABC):
    """The outcome of some rows beside its distribution. Each part is computed when it is read.

    The draws' blocks line up with `outcome`. What not every model can offer is None.
    """

    # The table that the rows are in, and which of its rows they are.
    table: pd.DataFrame
    usable: Bools
    outcome: Outcome
    chains: int
    draws: int
    seed: int
    # For the very rows that were fitted, what the draws came from: scores are kept by it.
    fitted_by: object | None
    # Why the draws cannot be relied on, and what a reader of leave-one-out scores must know.
    trouble: str | None
    caveat: str | None = None
    # Set where the outcome counts successes.
    trials: Floats | None = None
    # The values at which an outcome that is not discrete has a probability.
    piles: Sequence[float] = ()
    # Set where it is a category. The outcome and the draws are then codes into these.
    categories: pd.Index | None = None
    ordered: bool = True
    independent_draws: bool = False
    prior_only: bool = False
    # The kinds of draws that another sampler did not supply. Its variance is only the squared
    # noise of each draw.
    lacks: frozenset[str] = frozenset()
    exact_variance: bool = True

    exact: ExactScores | None = None
    own_groups: GroupIntegrals | None = None
    refits: Refits | None = None
    # Whether each refit is itself dozens of fits, so that few can be afforded.
    has_slow_refits = False
    # Its draws are a few that stand for another's.
    is_condensed: bool = False

    @abstractmethod
    def distributions(self, span: slice) -> Iterator[tuple[slice, RowDistribution]]:
        """Yield the rows' distributions in one of the `spans`, a block at a time."""

    @cached_property
    def condensed(self) -> "Predictions | None":
        """The same rows from fewer draws with the same moments, if the fitted table is large."""
        return None

    def of_rows(self, rows: Ints) -> RowDistribution:
        """Return the distribution of any rows, by position. Condensed predictions need this."""
        raise NotImplementedError

    @property
    def spans(self) -> list[slice]:
        return row_spans(int(self.usable.sum()), self.draws)

    @property
    def label(self) -> str:
        return self.outcome.label

    def _all_distributions(self) -> Iterator[tuple[slice, RowDistribution]]:
        for span in self.spans:
            yield from self.distributions(span)

    def _row_draws(self, what: str, source: BlockSource) -> RowDraws:
        title = f"{what} {self.label}"
        return RowDraws(
            title, self.table, self.usable, self.chains, self.draws, source, self.trouble
        )

    @property
    def expected(self) -> RowDraws:
        return self._row_draws(
            "Expected", lambda: ((b, d.mean()) for b, d in self._all_distributions())
        )

    @property
    def variance(self) -> RowDraws:
        """The variance of each row's outcome, given a draw."""
        return self._row_draws(
            "Variance of", lambda: ((b, d.variance()) for b, d in self._all_distributions())
        )

    @property
    def predictive(self) -> RowDraws:
        return self._row_draws(
            "Predicted", lambda: ((b, d.simulate()) for b, d in self._all_distributions())
        )

    @property
    def replicated(self) -> RowDraws:
        """New observations, censored and rounded as the data were."""
        outcome = self.outcome
        if (bounds := outcome.bounds) is None:
            return self.predictive
        if outcome.rounded is not None:
            bounds = bounds.copy()
            bounds[outcome.censored, 0] = outcome.values[outcome.censored]
        draws = self.predictive
        if outcome.entry is not None:
            each = self._all_distributions
            draws = replace(draws, source=lambda: ((b, _after_entry(d)) for b, d in each()))
        return as_recorded(draws, bounds, self.seed)

    @property
    def log_lik(self) -> RowDraws:
        y = self.outcome.values
        return self._row_draws(
            "Log-likelihood of",
            lambda: ((b, d.log_density(y[b])) for b, d in self._all_distributions()),
        )

    @property
    def centre(self) -> RowDraws:
        """Draws whose average is each row's mean."""
        return self.predictive if "expected" in self.lacks else self.expected

    @property
    def is_binary(self) -> bool:
        """Whether each row's mean is known to be the probability of a 1, and all else is 0."""
        return self.exact_variance and self.has_single_trials

    @property
    def has_ties(self) -> bool:
        """Whether the model expects rows to share a value."""
        return self.outcome.discrete or bool(self.piles)

    @cached_property
    def has_single_trials(self) -> bool:
        """Whether each row is a yes or a no."""
        return self.trials is not None and bool((self.trials == 1).all())

    @property
    def rows_are_linked(self) -> bool:
        """Whether a row's group or series follows that very row closely."""
        return self.caveat is not None
