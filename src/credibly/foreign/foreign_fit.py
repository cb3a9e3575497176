"""Draws from other samplers, in a form that the scores, checks, plots and report accept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, blocks_of, row_blocks
from credibly.display import Block, Heading, Printable, Table, Text, warning
from credibly.engines.diagnosis import MAX_RHAT
from credibly.errors import ModelError, counted, listing, quoted
from credibly.families import Streams
from credibly.predict.predictions import Predictions
from credibly.predict.row_draws import RowDraws
from credibly.seeds import generator, resolve_seed, streams_from
from credibly.stats.convergence import rhats
from credibly.stats.lazy import LazyDraws
from credibly.stats.outcome import Outcome
from credibly.summaries import Printout, Widths, draws_table, summarise_parameters, summary_blocks

_NEEDS = {
    "predictive": "draws of new observations: pass predictive=, which for from_arviz names the "
    "outcome's variable in the posterior_predictive group",
    "log_lik": "each row's log-likelihood: pass log_lik=, which for from_arviz names the "
    "outcome's variable in the log_likelihood group",
    "expected": "draws of each row's mean: pass expected=",
    "parameters": "draws of the parameters: pass parameters=, or a posterior group",
}
# Another tool's run cannot be made longer, so only a clear failure rules it out.
_RHAT_OF_FAILURE = 1.1


def lacking(part: str) -> ModelError:
    return ModelError(f"This needs {_NEEDS[part]}.")


def all_values(draws: Floats | LazyDraws, test: Callable[[Floats], Any]) -> bool:
    """Return whether every value passes. The first that fails ends the search."""
    return all(test(draws[block]).all() for block in row_blocks(*draws.shape))


@dataclass(frozen=True, eq=False)
class _Block:
    """A `RowDistribution` for rows that are known only through their draws."""

    fit: "ForeignFit"
    rows: slice
    streams: Streams

    def log_density(self, y: Floats) -> Floats:
        return self.fit.part("log_lik")[self.rows]

    def simulate(self) -> Floats:
        return self.fit.part("predictive")[self.rows]

    def mean(self) -> Floats:
        return (
            self.fit.arrays["expected"][self.rows]
            if "expected" in self.fit.arrays
            else self.simulate()
        )

    def variance(self) -> Floats:
        """Return each draw's squared noise, which stands in for its variance."""
        noise = self.simulate()
        has_means = "expected" in self.fit.arrays
        return (noise - (self.mean() if has_means else noise.mean(axis=1, keepdims=True))) ** 2

    def probabilities(self) -> Floats:
        raise NotImplementedError("Another sampler's outcome is never a category.")

    def cdf(self, y: Floats, rows: Bools) -> Floats:
        """Return each draw's share of P(Y <= y), kept half a draw away from 0 and from 1."""
        below = self.simulate()[rows] <= y[rows, None]
        return (below.shape[1] * below + 0.5) / (below.shape[1] + 1)

    def cdf_below(self, y: Floats, rows: Bools) -> Floats:
        return self.cdf(np.nextafter(y, -np.inf), rows)


class _ForeignPredictions(Predictions):
    def __init__(self, fit: "ForeignFit", seed: int, trouble: str | None, is_binary: bool) -> None:
        self.fit, self.fitted_by, self.seed, self.trouble = fit, fit, seed, trouble
        self.table, self.outcome, self.usable = fit.table, fit.outcome, np.ones(fit.n, dtype=bool)
        self.chains, self.draws = fit.chains, next(iter(fit.arrays.values())).shape[1]
        self.trials, self.exact_variance = np.ones(fit.n) if is_binary else None, False
        if (masses := fit.outcome.masses) is not None:
            self.piles = np.unique(fit.outcome.values[masses]).tolist()
        self.lacks = frozenset(_NEEDS.keys() - fit.arrays.keys() - {"parameters"})

    def distributions(self, span: slice) -> Iterator[tuple[slice, _Block]]:
        streams = streams_from(self.seed, span)
        return ((block, _Block(self.fit, block, streams)) for block in blocks_of(span, self.draws))

    @property
    def expected(self) -> RowDraws:
        """The expected outcome, if it was given. Predictive draws do not stand in for them."""
        blocks = partial(row_blocks, self.fit.n, self.draws)
        return self._row_draws(
            "Expected", lambda: ((b, self.fit.part("expected")[b]) for b in blocks())
        )


@dataclass(frozen=True, eq=False, repr=False)
class ForeignFit(Printable):
    """Another sampler's draws, made by `from_draws` or `from_arviz`. `arrays` are rows x draws."""

    outcome: Outcome
    table: pd.DataFrame
    arrays: dict[str, Floats | LazyDraws]
    parameters: dict[str, Floats]
    chains: int
    seed: int
    divergences: int = 0
    # The largest R-hat of each variable that is too long to be among the `parameters`.
    unlisted_rhats: dict[str, float] = field(default_factory=dict)
    _memo: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def n(self) -> int:
        return len(self.table)

    @property
    def formula(self) -> str:
        return f"{self.outcome.label}, from another sampler"

    @property
    def worst_rhat(self) -> tuple[float, str]:
        if "rhat" not in self._memo:
            listed = rhats(self._stacked()).tolist() if self.parameters else []
            found = dict(zip(self.parameters, listed, strict=True)) | self.unlisted_rhats
            known = ((rhat, name) for name, rhat in found.items() if rhat > 0)
            self._memo["rhat"] = max(known, default=(0.0, ""))
        return self._memo["rhat"]

    @property
    def trouble(self) -> str | None:
        rhat, name = self.worst_rhat
        if rhat <= _RHAT_OF_FAILURE:
            return None
        return (
            f"Do not rely on these draws: the chains disagree on {quoted(name)} (rhat {rhat:.2f}). "
            "Run the sampler longer."
        )

    @property
    def doubt(self) -> str | None:
        """Signs of a poor run that fall short of `trouble`."""
        rhat, name = self.worst_rhat
        signs = [f"rhat is {rhat:.3f} for {quoted(name)}"] * (rhat > MAX_RHAT)
        signs += [f"there were {counted(self.divergences, 'divergence')}"] * bool(self.divergences)
        return f"The sampler may not have converged: {', and '.join(signs)}." if signs else None

    @cached_property
    def _is_binary(self) -> bool:
        draws = self.arrays.get("predictive")
        if draws is None or not self.outcome.discrete:
            return False
        return all_values(draws, lambda values: (values == 0) | (values == 1))

    def part(self, name: str) -> Floats | LazyDraws:
        if name not in self.arrays:
            raise lacking(name)
        return self.arrays[name]

    def _stacked(self) -> Floats:
        if not self.parameters:
            raise lacking("parameters")
        return np.reshape(list(self.parameters.values()), (len(self.parameters), self.chains, -1))

    def summary(
        self, width: Widths = 0.95, interval: str = "quantile", by_chain: bool = False
    ) -> Table:
        """Return a table of the parameters, as `Fit.summary` does."""
        return summarise_parameters(
            list(self.parameters), self._stacked(), width, interval, by_chain, self.trouble
        )

    def draws(self, long: bool = False) -> pd.DataFrame:
        """Return the parameters' draws, as `Fit.draws` does."""
        values = self._stacked().reshape(len(self.parameters), -1)
        return draws_table(list(self.parameters), values, self.chains, long)

    def predictions(
        self, data: Any = None, seed: int | None = None, draws: int | None = None
    ) -> Predictions:
        if data is not None:
            raise ModelError(
                "Draws from another sampler cannot predict new rows. Predict them there, and pass "
                "those draws to from_draws."
            )
        seed, size = resolve_seed(seed, self.seed), next(iter(self.arrays.values())).shape[1]
        fit = self
        if draws is not None and draws < size:
            chosen = generator(seed, "thinning").permutation(size)[:draws]
            arrays = {
                name: v.of_draws(chosen) if isinstance(v, LazyDraws) else v[:, chosen]
                for name, v in self.arrays.items()
            }
            fit = replace(self, arrays=arrays, chains=1)
        return _ForeignPredictions(fit, seed, self.trouble, self._is_binary)

    def printout(self) -> Printout:
        size = next(iter(self.arrays.values())).shape[1] // self.chains
        setting = [
            Text(f"{self.n:,}", "Rows"),
            Text(
                f"{counted(self.chains, 'chain')} of {size:,}, with {listing(self.arrays)}", "Draws"
            ),
        ]
        estimates = (
            summary_blocks(self.summary(), [0.95], "quantile", ["mean", "sd", "lower", "upper"])
            if self.parameters
            else []
        )
        return Printout(setting, estimates, [], [])

    def blocks(self) -> list[Block]:
        return [
            *warning(self.trouble),
            Heading(self.formula),
            *chain.from_iterable(self.printout()),
        ]
