"""A whole model: a family, a predictor for each of its parameters, priors, and the fitted rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from credibly.arrays import Bools, Floats, Ints, row_blocks
from credibly.families import Family, Link, ParameterValues
from credibly.families.censoring import log_lik
from credibly.model.blocks import Block, Form, LatentBlock, PlainBlock
from credibly.model.correlated_errors import Errors
from credibly.model.correlation import ResidualCorrelation
from credibly.model.posterior import Posterior
from credibly.model.predictor import Predictor
from credibly.model.scale import OutcomeScale
from credibly.model.shrinkage import ShrinkageBlock
from credibly.priors import Parameter, Prior
from credibly.rows import MEAN, OVER_TIME, LinearRows, Rows, is_censored
from credibly.stats import weighted
from credibly.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class ParameterLayout:
    """Every block of a model, in the order in which their parameters are reported.

    `coefficients` are the mean's, which move the thresholds when the predictors are put back at 0.
    """

    blocks: tuple[Block, ...]
    coefficients: PlainBlock

    @cached_property
    def parameters(self) -> list[Parameter]:
        return [parameter for block in self.blocks for parameter in block.parameters]

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @one_blas_thread()
    def reported(self, posterior: Posterior) -> Floats:
        """Return parameters x draws, as the formula names them."""
        values = np.vstack([block.reported(posterior.blocks[block.key]) for block in self.blocks])
        moves = [each.is_threshold for each in self.parameters]
        values[moves] += self.coefficients.absorbed(posterior.blocks[self.coefficients.key])
        for simplex in {each.simplex for each in self.parameters} - {None}:
            shares = [each.simplex == simplex for each in self.parameters]
            values[shares] /= values[shares].sum(axis=0)
        return values


@dataclass(frozen=True, eq=False)
class Model:
    """A family, its predictors and priors, and the rows that it is fitted to.

    `predictors` are the mean's and then those of `Family.parameters`, as a kernel takes them.
    After these come the parameters of any curves.

    The columns of `rows` are those that the blocks' draws multiply.
    """

    family: Family
    predictors: tuple[Predictor, ...]
    layout: ParameterLayout
    priors: dict[str, Prior]
    rows: Rows
    scale: OutcomeScale

    def predictor(self, parameter: str) -> Predictor:
        return next(each for each in self.predictors if each.parameter == parameter)

    @property
    def own_predictors(self) -> list[Predictor]:
        """The predictors of the family's parameters, without those of curves."""
        inner = [inner for each in self.predictors for inner in each.inner]
        return [each for each in self.predictors if each not in inner]

    @property
    def forms(self) -> set[Form | None]:
        """The forms that an engine must be able to draw."""
        curves = (Form.CURVE for each in self.predictors if each.curve)
        return {*(block.form for block in self.layout.blocks), *curves}

    def is_in_order(self, posterior: Posterior) -> Bools:
        """Return which draws have a curve's parameters that could swap in their stated order."""

        def average(each: Predictor) -> Floats:
            if each.is_constant:
                return posterior.constant(each.parameter)
            key, offset = each.coefficients.key, self.rows.offsets.get(each.parameter, 0.0)
            columns = self.rows.columns[key].values.mean(axis=0)
            return columns @ posterior.blocks[key].values + np.mean(offset)

        if not (self.mean.curve and self.mean.curve.order):
            return np.ones(posterior.size, bool)
        lesser, greater = (average(self.predictor(name)) for name in self.mean.curve.order)
        return lesser < greater

    @property
    def mean(self) -> Predictor:
        return self.predictor(MEAN)

    @property
    def link(self) -> Link:
        return self.mean.link

    @property
    def latent(self) -> list[LatentBlock]:
        return [block for block in self.layout.blocks if isinstance(block, LatentBlock)]

    @property
    def groups(self) -> list[LatentBlock]:
        """The random effects, which are the latent terms that `groups=` applies to."""
        return [block for block in self.latent if block.term.is_grouping]

    @property
    def exchangeable(self) -> list[LatentBlock]:
        """The latent terms that have a level for each row, and independent levels."""
        return [block for block in self.latent if block.is_exchangeable]

    @cached_property
    def integrable(self) -> list[LatentBlock]:
        """The latent terms whose levels can be integrated out one at a time, given the others."""
        in_curves = [block for each in self.mean.inner for block in each.latent]
        coded = (b for b in self.latent if not (b.term.is_basis or b in in_curves))
        return [b for b in coded if b.is_exchangeable or b.term.structure.has_conditionals]

    @property
    def shrinkage(self) -> ShrinkageBlock | None:
        return next((b for b in self.layout.blocks if isinstance(b, ShrinkageBlock)), None)

    @cached_property
    def correlation(self) -> ResidualCorrelation | None:
        """The correlation among the rows' errors, or None if they are independent."""
        block = next((b for b in self.layout.blocks if isinstance(b, ResidualCorrelation)), None)
        # A refit keeps the layout, but has fewer rows.
        return replace(block, times=self.rows.times) if block and self.rows.times else block

    def errors(self, rows: Rows, posterior: Posterior, seed: int) -> Errors | None:
        """Return the rows' correlated errors, or None if they are independent or in no series."""
        if self.correlation is None or rows.times is None:
            return None
        own, of_rows = self.correlation, (rows, self.rows)
        sigma, fitted_sigma = (partial(self._sigma, each, posterior, seed) for each in of_rows)
        residuals, values = partial(self._residuals, posterior, seed), posterior.blocks[own.key]
        nu = None if self.family.normal else posterior.constant("nu")
        return Errors(own, values.values, rows.times, sigma, residuals, fitted_sigma, nu)

    def _residuals(self, posterior: Posterior, seed: int, positions: Ints) -> Floats:
        rows = self.rows[positions]
        return self.family.working(rows.observed)[:, None] - self.mean.eta(rows, posterior, seed)

    def _sigma(self, rows: Rows, posterior: Posterior, seed: int, positions: Ints) -> Floats:
        if (sigma := self.predictor("sigma")).is_constant:
            return posterior.constant("sigma")
        return sigma.values(rows[positions], posterior, seed)

    @property
    def has_censoring(self) -> bool:
        """Whether the likelihood needs the rows' bounds, as it also does with entries or causes."""
        response = self.rows.response
        if response.entry is not None or response.causes is not None:
            return True
        return response.bounds is not None and bool(is_censored(response.bounds).any())

    @property
    def shape_names(self) -> list[str]:
        """The coefficients of tv() and strata() that shape a hazard ratio's course in time."""
        own = (each.name for each in self.family.parameters(1) if each.source == OVER_TIME)
        return [name for each in own for name in self.predictor(each).coefficients.names]

    @property
    def has_se(self) -> bool:
        return self.rows.response.se is not None

    @property
    def assumptions(self) -> list[str]:
        """The assumptions that the formula leaves unsaid, and a reader of its effects must know."""
        name = self.family.chance_of_zero
        if name is None or self.predictor(name).blocks or len(self.mean.coefficients.names) < 2:
            return []
        words = f"Since {name} has no formula, every row has the same chance of a zero"
        return [f"{words}, and comparisons leave out any change in it."] * bool(
            (self.rows.observed == 0).any()
        )

    @property
    def has_late_entry(self) -> bool:
        """Whether the rows say when each began to be followed."""
        return self.rows.response.entry is not None

    @property
    def is_nonlinear(self) -> bool:
        """Whether the mean has nl() or a named curve. Terms of mo() alone do not count."""
        return self.mean.curve is not None and self.mean.curve.has_level

    @property
    def has_additive_noise(self) -> bool:
        """Whether the working outcome is eta plus noise, so that least squares fits it roughly."""
        return self.family.has_additive_noise(self.link)

    @property
    def has_normal_noise(self) -> bool:
        """Whether the working outcome is eta plus normal noise."""
        return self.family.normal and self.link.is_identity

    @property
    def has_linear_normal_mean(self) -> bool:
        """Whether the mean's coefficients and effects are normal given the other parameters."""
        return (
            self.has_normal_noise
            and self.mean.curve is None
            and not self.has_censoring
            and all(self.priors[name].name == "normal" for name in self.mean.coefficients.names)
        )

    @property
    def is_linear_normal(self) -> bool:
        """Whether it `has_linear_normal_mean`, and one unknown sigma for all its rows."""
        return self.has_linear_normal_mean and self.predictor("sigma").is_constant

    def normal_priors(self) -> tuple[Floats, Floats]:
        """Return the coefficients' prior means and sds, where those priors are normal."""
        means, sds = np.array([self.priors[n].arguments for n in self.mean.coefficients.names]).T
        return means, sds

    @property
    def linear_rows(self) -> LinearRows:
        """The mean's coefficients' columns, with the outcome as the engines see it."""
        return self.rows.linear(self.family.working(self.rows.observed))

    def converted(self, rows: Rows) -> Rows:
        """Return a design's rows, with the columns that the draws multiply in place of its own."""
        found = {block.key: block.columns_in(rows) for block in self.layout.blocks}
        left_out = frozenset(b.key for b in self.latent if rows.left_out.issuperset(b.sources))
        return replace(
            rows, columns={k: each for k, each in found.items() if each}, left_out=left_out
        )

    def parameters_at(self, rows: Rows, posterior: Posterior, seed: int) -> ParameterValues:
        """Return the family's parameters for converted rows. `seed` draws any new levels."""
        others = {
            each.parameter: each.values(rows, posterior, seed)
            for each in self.own_predictors
            if each.parameter != MEAN
        }
        trials = 1.0 if rows.response.trials is None else rows.response.trials[:, None]
        eta = self.mean.eta(rows, posterior, seed)
        known = rows.response.bounds, rows.response.entry, rows.response.causes
        return ParameterValues(eta, self.link, others, trials, *known)

    def log_likelihood(self, rows: Rows, posterior: Posterior) -> Floats:
        """Return each draw's log-likelihood. A correlated error is taken given the earlier ones."""
        total, errors = np.zeros(posterior.size), self.errors(rows, posterior, 0)
        for block in row_blocks(len(rows), posterior.size):
            tile = rows if block.stop - block.start == len(rows) else rows[block]
            at = self.parameters_at(tile, posterior, 0)
            at = errors.one_step(block, at) if errors else at
            total += weighted.total(log_lik(self.family, tile.observed[:, None], at), tile.weights)
        return total

    def log_prior(self, posterior: Posterior) -> Floats:
        """Return each draw's log prior density, less a constant and less the latent effects'."""
        each = (b.log_prior(self.priors, posterior.blocks[b.key]) for b in self.layout.blocks)
        shared = self.shrinkage.log_hyperprior(posterior.blocks) if self.shrinkage else 0.0
        return np.sum(list(each), axis=0) + shared
