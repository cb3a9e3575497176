"""`Fit`: a fitted model, and the tables that it gives."""

import os
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints, row_blocks
from credibly.display import Block, Heading, Printable, Table, warning
from credibly.errors import ModelError
from credibly.families import Family
from credibly.fitting import FitRecord
from credibly.fitting.applying import predictions_for, predictions_to_score
from credibly.fitting.refits import Refitter
from credibly.fitting.updates import can_update, updated
from credibly.formula import Groups
from credibly.formula.nodes import Node
from credibly.predict import Predictions, RowDraws
from credibly.predict.category_draws import categories_of
from credibly.predict.layered_draws import LayeredDraws
from credibly.predict.point_model import PointModel
from credibly.predict.survival import incidence_draws, survival_draws
from credibly.predict.transforms import Transform, WrittenOutcome
from credibly.regression.printout import printout_of
from credibly.regression.smooths import degrees_of_freedom
from credibly.rows import MEAN
from credibly.saving import arviz_groups, writing
from credibly.summaries import (
    Printout,
    Widths,
    draws_table,
    summarise_groups,
    summarise_parameters,
)

if TYPE_CHECKING:
    import xarray


class Fit(FitRecord, Printable):
    """A fitted model, made by `credibly.fit`. It never changes; `update` makes another."""

    @classmethod
    def _of(cls, record: FitRecord) -> "Fit":
        return cls(**vars(record))

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A Fit cannot be changed. Use .update({name}=...) for a new one.")

    @property
    def formula(self) -> str:
        return str(self.design.formula)

    @property
    def family(self) -> str:
        return self.model.family.name

    @property
    def link(self) -> str:
        return self.model.link.name

    @property
    def n(self) -> int:
        """The number of rows used."""
        return len(self.frame.rows)

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the rows used, with all the table's columns. Imputed cells are missing."""
        table = self.imputations.with_gaps if self.imputations else self.frame.table
        return table[self.frame.used].copy()

    def imputed(self) -> list[pd.DataFrame]:
        """Return the completed tables of an imputed fit, each with the rows of `data`."""
        if self.imputations is None:
            raise ModelError("Nothing was imputed in this fit. Use impute=True on rows with gaps.")
        return [table[self.frame.used].copy() for table in self.imputations.tables()]

    @property
    def observed(self) -> pd.Series:
        """The outcome on the model's scale."""
        observed = self.frame.observed()
        if not self.model.family.has_categories:
            return observed
        return observed.astype(int).map(dict(enumerate(categories_of(self.frame))))

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords that make this fit again, less defaults. Arrays and matrices are `...`."""
        return self.request.non_defaults()

    @property
    def priors(self) -> dict[str, str]:
        """Every parameter's prior, as text that `priors=` takes."""
        return {name: str(prior) for name, prior in self.model.priors.items()}

    @property
    def engine(self) -> str:
        """The name of the engine that made the draws, such as `exact`, `hmc` or `nuts`."""
        return self.posterior.engine

    @property
    def divergences(self) -> int:
        return self.posterior.divergences

    @property
    def trouble(self) -> str | None:
        """The reason why the draws cannot be relied on, or None if they can."""
        return self.posterior.trouble

    @property
    def chains(self) -> int:
        return self.request.chains

    @property
    def seed(self) -> int:
        return self.request.seed

    @cached_property
    def _parameter_draws(self) -> Floats:
        return self.model.layout.reported(self.posterior)

    def summary(
        self, width: Widths = 0.95, interval: str = "quantile", by_chain: bool = False
    ) -> Table:
        """Return `mean sd median mad_sd lower upper rhat ess_bulk ess_tail` by parameter.

        `interval="shortest"` gives the shortest contiguous interval (the HDI). `by_chain` adds
        `.chain` to the index, and several widths add `width`. With smooths, `edf` has each one's
        effective degrees of freedom, in the row of its sd. A survey adds each design-based `se`,
        and the design effect, `deff`.
        """
        draws = self._parameter_draws.reshape(-1, self.chains, self.request.draws)
        edf = degrees_of_freedom(self)
        table = summarise_parameters(
            self.model.layout.names,
            draws,
            width,
            interval,
            by_chain,
            self.trouble,
            edf,
            self.posterior.tables,
        )
        if self.request.survey and (sandwich := self.posterior.sandwich):
            for column, values in [("se", sandwich.se), ("deff", sandwich.design_effects)]:
                table[column] = values.repeat(len(table) // len(values))
        return table

    def draws(self, long: bool = False) -> pd.DataFrame:
        """Return `.chain .iteration .draw` and the parameters, or `.variable .value` if long."""
        return draws_table(self.model.layout.names, self._parameter_draws, self.chains, long)

    def group_effects(self, width: Widths = 0.95, interval: str = "quantile") -> pd.DataFrame:
        """Return `mean sd median lower upper` of each random effect, a group's departure.

        The index is `group`, `level` and `effect`.
        """
        if not (blocks := self.model.groups):
            raise ModelError(f"{self.formula} has no group term. Add one, such as (1 | g).")
        effects = [block.reported_effects(self.posterior.blocks[block.key]) for block in blocks]
        return summarise_groups([block.term for block in blocks], effects, width, interval)

    def expected(
        self,
        data: Any = None,
        groups: Groups = True,
        seed: int | None = None,
        *,
        original: bool = False,
    ) -> RowDraws:
        """Return draws of each row's mean: the line's uncertainty, without the noise.

        A group that was fitted has its own effect, and a new one gets an effect drawn for it.
        `groups="new"` averages over the population of groups. `False` is a typical group, whose
        effects are 0, and a list of columns keeps those groups' alone. In a series, a time that was
        not observed follows its series only if `groups=True`.

        `original=True` gives the mean of the outcome's own column, where the formula takes a log, a
        root or another transform that can be undone. After a log that is above the median.

        For an outcome in categories, these are each one's probability: `.values` is draws x rows x
        categories, and the tables gain `category`.
        """
        rows = predictions_for(self, data, groups, seed)
        back = self._to_the_column(original)
        return rows.expected_column(back) if rows.categories is None else rows.probabilities

    def predict(
        self,
        data: Any = None,
        groups: Groups = True,
        seed: int | None = None,
        *,
        original: bool = False,
    ) -> RowDraws:
        """Return draws of a new observation for each row, noise included.

        `groups` and `original` are as in `expected`. With `groups="new"`, each row is in a new
        group of its own.
        """
        rows = predictions_for(self, data, groups, seed)
        back = self._to_the_column(original)
        if rows.categories is not None:
            return rows.predicted_categories
        return rows.predicted_column(back) if back.steps else rows.predictive

    def _to_the_column(self, original: bool) -> Transform:
        return WrittenOutcome.of(self.frame).to_the_column(self.frame) if original else Transform()

    def survival(
        self, times: Any, data: Any = None, groups: Groups = True, seed: int | None = None
    ) -> LayeredDraws:
        """Return draws of the probability that each row's outcome exceeds each of the `times`.

        They are on the scale of the model's outcome. `.values` is draws x rows x times, and the
        tables gain `time`. `groups` is as in `predict`. A row's predictors hold from the start, and
        with competing risks this is the probability of no event.
        """
        return survival_draws(predictions_for(self, data, groups, seed), times)

    def incidence(
        self, times: Any, data: Any = None, groups: Groups = True, seed: int | None = None
    ) -> LayeredDraws:
        """Return draws of each competing cause's cumulative incidence: its chance by each time.

        `.values` is draws x rows x times x causes, and the tables gain `time` and `category`. The
        arguments are those of `survival`.
        """
        return incidence_draws(predictions_for(self, data, groups, seed), times)

    def residuals(self) -> RowDraws:
        """Return draws of the outcome less its mean; for categories, of each one's 0 or 1.

        In each draw, a censored row's outcome is drawn from within its bounds.
        """
        rows = predictions_for(self, None, True, None)
        return rows.residuals if rows.categories is None else rows.category_residuals

    def log_lik(self, data: Any = None) -> RowDraws:
        """Return draws of each row's log density. With weights, it is that of one copy."""
        return predictions_for(self, data, True, None, outcome=True).log_lik

    def predictions(
        self, data: Any = None, seed: int | None = None, draws: int | None = None
    ) -> Predictions:
        """Return the outcome beside its draws, for scores and plots. `draws` thins them."""
        return predictions_to_score(self, data, seed, draws)

    def held_out(self, kept: Floats, scored: Ints) -> Predictions:
        """Predict the `scored` rows from a new fit to `kept` copies of each row."""
        return Refitter(self).held_out(kept, scored)

    def group_levels(self, name: str) -> pd.DataFrame | None:
        """Return the `mean` and `sd` of a grouping's centred intercepts, if they are unrelated."""
        for block in self.model.mean.groups:
            if block.term.name == name and block.basis.centring.intercept and block.is_exchangeable:
                draws = self.posterior.blocks[block.key].effects[:, 0]
                sds = [draws[levels].std(axis=1) for levels in row_blocks(*draws.shape)]
                summary = {"mean": draws.mean(axis=1), "sd": np.concatenate(sds)}
                return pd.DataFrame(summary, list(block.term.levels))
        return None

    def at_a_point(self, seed: int) -> PointModel:
        """Return the model at one value of its parameters, as `check` tests it."""
        return predictions_for(self, None, True, seed).at_a_point()

    def variables(self, parameter: str = MEAN) -> list[tuple[Node, str, Floats]]:
        """Return each variable of a parameter's terms, its first column and its values."""
        return self.frame.variables(parameter)

    def log_prior(self) -> Floats:
        """Return each draw's log prior density, less a constant and the latent effects'."""
        return self.model.log_prior(self.posterior)

    def accepts(self, formula: str | None = None, **changes: Any) -> bool:
        """Return whether `update` would take these arguments. Nothing is sampled."""
        return can_update(self, formula, changes)

    def keywords_for(self, family: Family) -> dict[str, Any]:
        """Return what `update` needs for a family: its name, and the link if that can stay."""
        own = self.model.family
        is_alike = own.support is family.support and own.has_units == family.has_units
        # A curve is written for one scale.
        keeps_link = (is_alike or self.design.formula.curve) and self.link in family.links[1:]
        return {"family": family.name} | ({"link": self.link} if keeps_link else {})

    def update(self, formula: str | None = None, **changes: Any) -> "Fit":
        """Fit again, with another formula or any other argument of `fit`, `data` included.

        A dot in `formula` is what stood on that side: `". ~ . + x"`. Default priors are computed
        anew. Your own are kept beneath any new `priors`. `priors=None` forgets them all, and
        `priors={name: None}` one. One whose parameter has gone is dropped, and the printout says
        so.
        """
        return Fit._of(updated(self, formula, changes))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NetCDF file for `credibly.load` or ArviZ.

        It holds the model's columns and the index of the rows used, the predictors of rows that
        lack only the outcome, and no more of the table.
        """
        writing.save(self, path)

    def to_arviz(self, log_lik: bool = True, predictive: bool = True) -> "xarray.DataTree":
        """Return the draws for ArviZ. A row with a weight is repeated that many times."""
        return arviz_groups.to_arviz(self, log_lik, predictive)

    def blocks(self) -> list[Block]:
        return [
            *warning(self.trouble),
            Heading(self.formula),
            *chain.from_iterable(self.printout()),
        ]

    def printout(self) -> Printout:
        """Return the parts of the fit's printout: its setting, estimates, priors and notes."""
        return printout_of(self, self.summary())
