"""A posterior applied to rows: the family's parameters, one block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd

from credibly.arrays import Floats, row_blocks
from credibly.engines import Model, Posterior
from credibly.families import Draws, Streams
from credibly.fitting.predictions import Predictions
from credibly.fitting.row_draws import RowDraws
from credibly.fitting.seeds import generator
from credibly.formula import Frame
from credibly.rows import Rows
from credibly.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class RowModel:
    model: Model
    posterior: Posterior
    chains: int
    frame: Frame
    seed: int

    @property
    def is_fitted_rows(self) -> bool:
        return self.frame.rows is self.model.rows

    def thinned(self, draws: int | None) -> "RowModel":
        """The same from a random choice of the draws, as one chain."""
        if draws is None or draws >= self.posterior.size:
            return self
        chosen = generator(self.seed, "thinning").permutation(self.posterior.size)[:draws]
        return replace(self, posterior=self.posterior.take(chosen), chains=1)

    def expected(self) -> RowDraws:
        return self._draws("Expected", lambda _, draws, __: self.model.family.mean(draws))

    def predictive(self) -> RowDraws:
        family = self.model.family
        return self._draws("Predicted", lambda _, draws, streams: family.simulate(streams, draws))

    def residuals(self) -> RowDraws:
        mean = self.model.family.mean
        return self._draws("Residual", lambda rows, draws, _: rows.observed[:, None] - mean(draws))

    def log_lik(self) -> RowDraws:
        density = self.model.family.log_density
        return self._draws(
            "Log-likelihood of", lambda rows, draws, _: density(rows.observed[:, None], draws)
        )

    def variance(self) -> RowDraws:
        variance = self.model.family.variance
        return self._draws(
            "Variance of", lambda _, draws, __: np.broadcast_to(variance(draws), draws["mu"].shape)
        )

    def predictions(self, prior_only: bool) -> Predictions:
        scorer, own = self.posterior.scorer, self.is_fitted_rows
        return Predictions(
            self.frame.outcome,
            self.expected(),
            self.predictive(),
            self.log_lik(),
            self.variance(),
            exact=partial(scorer.given_all, None if own else self.frame.rows) if scorer else None,
            exact_left_out=scorer.left_out if scorer and own else None,
            independent_draws=self.posterior.engine == "exact",
            prior_only=prior_only,
        )

    @cached_property
    def _table(self) -> pd.DataFrame:
        """Fitted rows that were dropped are gone; new rows that are incomplete keep their place."""
        return self.frame.used_table if self.is_fitted_rows else self.frame.table

    def _draws(self, what: str, compute: Callable[[Rows, Draws, Streams], Floats]) -> RowDraws:
        size = self.posterior.size

        def source() -> Iterator[tuple[slice, Floats]]:
            streams = cache(partial(generator, self.seed))
            for block in row_blocks(len(self.frame.rows), size):
                rows = self.frame.rows[block]
                yield block, compute(rows, self._parameters(rows), streams)

        usable = np.ones(len(self._table), bool) if self.is_fitted_rows else self.frame.used
        label = f"{what} {self.frame.formula.outcome_label}"
        return RowDraws(label, self._table, usable, self.chains, size, source)

    @one_blas_thread()
    def _parameters(self, rows: Rows) -> Draws:
        predictor = (rows.x - self.model.scales.centres) @ self.posterior.coefficients
        if rows.offset is not None:
            predictor += rows.offset[:, None]
        return {"mu": predictor, **self.posterior.others}
