"""A posterior applied to rows: the family's parameters, one block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from credibly.arrays import Floats, Ints, blocks_of, row_blocks
from credibly.errors import DataError, ModelError, counted, listing
from credibly.families import Family, ParameterValues, require_support
from credibly.families.censoring import completed
from credibly.formula import Frame
from credibly.model import Errors, ExactScorer, Model, Posterior
from credibly.predict import condensing
from credibly.predict.category_draws import CategoryDraws, categories_of
from credibly.predict.clusters import LARGE_TABLE
from credibly.predict.expectation import Expectation
from credibly.predict.layered_draws import LayeredDraws
from credibly.predict.own_groups import OwnGroups
from credibly.predict.parameters import parameters_of, without_new_groups
from credibly.predict.plug_in import plug_in
from credibly.predict.point_model import PointModel
from credibly.predict.predictions import FamilyDistribution, Predictions, Refits
from credibly.predict.quantities import Probabilities, mean_of
from credibly.predict.row_draws import BlockSource, RowDraws
from credibly.predict.transforms import Transform
from credibly.rows import Rows, is_censored
from credibly.seeds import Streams, generator, streams_from
from credibly.stats.outcome import Outcome
from credibly.stats.row_scores import RowScores

_GROUP_CAVEAT = (
    "A row is predicted from the rest of its group. To score new groups, use kfold(by=)."
)


@dataclass(frozen=True, eq=False)
class _ExactScores:
    """The exact scores of new `rows`, or if those are None, of the fitted ones."""

    scorer: ExactScorer
    rows: Rows | None

    def given_all(self, span: slice, full: bool) -> RowScores:
        return self.scorer.given_all(self.rows, span, full)

    def left_out(self, span: slice, full: bool) -> RowScores:
        assert self.rows is None
        return self.scorer.left_out(span, full)


class ModelPredictions(Predictions):
    """What a posterior says of the rows of a frame.

    Fitted rows that were dropped are gone; new rows that are incomplete keep their place.
    """

    def __init__(
        self,
        model: Model,
        posterior: Posterior,
        chains: int,
        frame: Frame,
        seed: int,
        *,
        is_fitted: bool,
        prior_only: bool = False,
        refits: Refits | None = None,
    ) -> None:
        self.model, self.posterior, self.frame = model, posterior, frame
        self.chains, self.draws, self.seed = chains, posterior.size, seed
        self.rows = rows = model.converted(frame.rows)
        self.table = frame.used_table if is_fitted else frame.table
        self.usable = np.ones(len(self.table), bool) if is_fitted else frame.used
        self.fitted_by = posterior if is_fitted else None
        self.trouble, self.independent_draws = posterior.trouble, posterior.independent
        spec = frame.formula.serial
        self.caveat = spec.caveat if spec else _GROUP_CAVEAT if model.groups else None
        self.trials = np.ones(len(rows)) if model.family.kind == "binary" else rows.response.trials
        self.piles = model.family.piles
        self.prior_only, self.refits = prior_only, refits
        if model.family.has_categories:
            self.categories, self.ordered = categories_of(frame), model.family.kind == "ordered"
        bounds = rows.response.bounds
        if posterior.scorer is not None and (bounds is None or not is_censored(bounds).any()):
            self.exact = _ExactScores(posterior.scorer, None if is_fitted else rows)
        # Beside correlated errors, effects have an integral only if they add to a normal mean.
        is_normal = model.family.normal and not any(p.latent for p in model.predictors[1:])
        if is_fitted and model.integrable and (is_normal or not model.correlation):
            self.own_groups = OwnGroups(model, posterior, seed)

    @property
    def label(self) -> str:
        return self.frame.formula.outcome_label

    @cached_property
    def outcome(self) -> Outcome:  # type: ignore[override]
        family, outcome = self.model.family, self.frame.outcome
        if self.fitted_by is None:
            trials = self.rows.response.trials
            require_support(family, outcome.values, trials, outcome.label, outcome.index)
        outcome = outcome.with_masses(family.has_mass(outcome.values) | outcome.inexact)
        if not family.discrete:
            return replace(outcome, quantile=family.quantile)
        if self.categories is not None:
            # What two models must agree on is each row's category, whatever its code.
            is_number = self.categories.dtype.kind == "i"
            codes = outcome.values.astype(np.intp)
            names = self.categories.to_numpy()[codes]
            raw = names if is_number else np.unique(names, return_inverse=True)[1]
            same = {"column": outcome.label, "raw": 1.0 * raw, "log_jacobian": 0.0 * codes}
            return replace(outcome, discrete=True, **same)  # type: ignore[arg-type]
        return replace(outcome, discrete=True)

    def distributions(self, span: slice) -> Iterator[tuple[slice, FamilyDistribution]]:
        streams = streams_from(self.seed, span)
        for block in blocks_of(span, self.draws):
            yield block, self._given_the_rest(block, streams)

    def of_rows(self, rows: Ints) -> FamilyDistribution:
        first = int(rows[0])
        return self._given_the_rest(
            rows, cache(lambda purpose: generator(self.seed, f"{purpose} of rows from {first}"))
        )

    def given_earlier(self, span: slice) -> FamilyDistribution:
        """Return the distribution of each row of a series, given only the rows before it."""
        assert self._errors is not None
        streams = streams_from(self.seed, span)
        values = self._errors.one_step(span, self._parameters(self.rows[span], streams))
        return FamilyDistribution(self.model.family, values, streams)

    def _given_the_rest(self, rows: slice | Ints, streams: Streams) -> FamilyDistribution:
        values = self._parameters(self.rows[rows], streams)
        if self._errors is not None:
            values = self._errors.left_out(rows, values)
        return FamilyDistribution(self.model.family, values, streams)

    @cached_property
    def condensed(self) -> "ModelPredictions | None":
        if self.fitted_by is None or len(self.rows) < LARGE_TABLE or self.prior_only:
            return None
        if self.trouble or (few := condensing.condensed(self.model, self.posterior)) is None:
            return None
        result = ModelPredictions(self.model, few, 1, self.frame, self.seed, is_fitted=True)
        result.is_condensed = result.independent_draws = True
        return result if condensing.is_faithful(self.model, result, self) else None

    @property
    def expected(self) -> RowDraws:
        if self._has_new_groups or self.model.family.horizon:
            draws = self._row_draws("Expected", partial(self._expected, self._expectation))
        else:
            draws = self._by_block("Expected", self._mean)
        if (horizon := self.model.family.horizon) is None:
            return draws
        return replace(draws, label=f"{draws.label} up to {horizon:.6g}")

    def expected_column(self, back: Transform) -> RowDraws:
        """Return each row's mean of the outcome's column, to which a transform leads `back`."""
        column = self.frame.formula.outcome_columns[0]
        if not back.steps:
            return self.expected
        horizon = self.model.family.horizon and float(back(np.array(self.model.family.horizon)))
        quantity = mean_of(self.model, back, horizon)

        def source() -> Iterator[tuple[slice, Floats]]:
            for block, values in self._expected(replace(self._expectation, quantity=quantity)):
                if self.fitted_by is None and self._errors is not None:
                    values = quantity.of(self.model.family, self._forecast(block, self._errors))[0]
                if not np.isfinite(values).all():
                    raise ModelError(
                        f"In some draws the mean of {column} is not finite: the tails are too "
                        "heavy. For its median and intervals, use predict(original=True)."
                    )
                yield block, values

        label = f"Expected {column}" + (f" up to {horizon:.6g}" if horizon else "")
        return replace(self._row_draws("Expected", source), label=label)

    def predicted_column(self, back: Transform) -> RowDraws:
        """Return new observations of the outcome's column, to which a transform leads `back`."""
        column, draws = self.frame.formula.outcome_columns[0], self.predictive
        return replace(
            draws,
            label=f"Predicted {column}",
            source=lambda: ((block, back(values)) for block, values in draws.source()),
        )

    def _forecast(self, block: slice, errors: Errors) -> ParameterValues:
        """Return each row's distribution given its series, unless its time was observed."""
        return errors.forecast(block, self._by_itself(block).parameters)

    def _expected(self, expectation: Expectation) -> Iterator[tuple[slice, Floats]]:
        for block, (values,) in expectation.in_order(self.rows):
            values = require_finite_means(self.model.family, values)
            yield block, values if self.trials is None else self.trials[block, None] * values

    @property
    def residuals(self) -> RowDraws:
        """The outcome less its mean.

        In each draw, a censored row's outcome is drawn from within its bounds.
        """

        def compute(block: slice) -> Floats:
            y, family = self.rows.observed[block, None], self.model.family
            if self.model.has_censoring:
                each = self._by_itself(block)
                y = completed(family, y, each.parameters, each.streams("censored"))
            return np.minimum(y, family.horizon or np.inf) - self._mean(block)

        return self._by_block("Residual", compute)

    @property
    def variance(self) -> RowDraws:
        return self._by_block("Variance of", lambda block: self._by_itself(block).variance())

    @property
    def predictive(self) -> RowDraws:
        if self.model.has_se and self.rows.response.se is None:
            raise DataError(
                "A new estimate needs its standard error, and the table lacks "
                f"{listing(self.frame.formula.se_columns)}. Add that, or for the true effect use "
                "expected (--expected)."
            )
        if (errors := self._errors) is None:
            return super().predictive

        def source() -> Iterator[tuple[Ints, Floats]]:
            for rows, noise in errors.simulate(generator(self.seed, "noise")):
                working = self._eta(self.rows[rows]) + noise
                yield rows, np.exp(working) if self.model.family.models_logs else working

        return self._row_draws("Predicted", source)

    @property
    def probabilities(self) -> LayeredDraws:
        """The draws of each category's probability."""
        if not self._has_new_groups:
            return self._by_category("Probability of", self._probabilities)
        each = replace(self._expectation, quantity=Probabilities(len(categories_of(self.frame))))
        draws = self._row_draws(
            "Probability of", lambda: ((b, p.swapaxes(0, 1)) for b, p in each.in_order(self.rows))
        )
        return LayeredDraws(**vars(draws), layers=self.categories)

    @property
    def category_residuals(self) -> LayeredDraws:
        """The draws of each category's 0 or 1, less its probability."""

        def compute(block: slice) -> Floats:
            shares = self._probabilities(block)
            return (np.arange(len(shares))[:, None] == self.rows.observed[block])[
                ..., None
            ] - shares

        return self._by_category("Residual", compute)

    @property
    def predicted_categories(self) -> CategoryDraws:
        return CategoryDraws(
            **vars(self.predictive), categories=self.categories, ordered=self.ordered
        )

    def _by_category(self, what: str, compute: Callable[[slice], Floats]) -> LayeredDraws:
        draws = self._by_block(what, lambda block: compute(block).swapaxes(0, 1))
        return LayeredDraws(**vars(draws), layers=self.categories)

    def _probabilities(self, block: slice) -> Floats:
        return self._by_itself(block).probabilities()

    def at_a_point(self) -> PointModel:
        """Return the model at one value of its parameters, as `check` tests it."""
        return plug_in(self.model, self.posterior, self.frame, self.rows, self.seed)

    def _by_block(self, what: str, compute: Callable[[slice], Floats]) -> RowDraws:
        return self._row_draws(
            what, lambda: ((b, compute(b)) for b in row_blocks(len(self.rows), self.draws))
        )

    def _row_draws(self, what: str, source: BlockSource) -> RowDraws:
        return replace(super()._row_draws(what, source), notes=self._new_groups)

    @cached_property
    def _new_groups(self) -> tuple[str, ...]:
        """A note for each latent term in which some rows have a level that was not fitted."""
        notes = []
        for block in self.model.latent:
            if (columns := self.rows.columns.get(block.key)) is not None and columns.new:
                count = int((columns.levels >= len(block.term.levels)).sum())
                rows = f"{counted(count, 'row')} of {len(self.rows):,}"
                notes.append(f"{rows} {'is' if count == 1 else 'are'} {block.term.new_level}.")
        return tuple(dict.fromkeys(notes))

    @cached_property
    def _errors(self) -> Errors | None:
        return self.model.errors(self.rows, self.posterior, self.seed)

    @property
    def _has_new_groups(self) -> bool:
        return len(without_new_groups(self.model, self.rows).columns) < len(self.rows.columns)

    @cached_property
    def _expectation(self) -> Expectation:
        expectation = Expectation(self.model, self.posterior, self.seed)
        if self.categories is None:
            return expectation
        codes = np.arange(len(self.categories), dtype=float)
        return replace(expectation, quantity=Probabilities(len(codes), codes[None]))

    def _by_itself(self, block: slice) -> FamilyDistribution:
        """Return each row's distribution, with no regard to the rest of a series."""
        streams = streams_from(self.seed, block)
        values = self._parameters(self.rows[block], streams)
        return FamilyDistribution(self.model.family, values, streams)

    def _mean(self, block: slice) -> Floats:
        each = self._by_itself(block)
        if self.fitted_by is None and self._errors is not None:
            each = replace(each, parameters=self._errors.forecast(block, each.parameters))
        return require_finite_means(self.model.family, each.mean())

    def _eta(self, rows: Rows) -> Floats:
        return self.model.mean.eta(rows, self.posterior, self.seed)

    def _parameters(self, rows: Rows, streams: Streams) -> ParameterValues:
        return parameters_of(self.model, rows, self.posterior, self.seed, streams)


def require_finite_means(family: Family, means: Floats) -> Floats:
    """Return the means, unless the family's tail is too heavy to have them."""
    if family.mean_needs and not np.isfinite(means).all():
        raise ModelError(
            f"The {family.name} family has a mean only if {family.mean_needs}, and in some "
            "draws it is not. Use predict for medians and intervals, survival for the chance "
            "of passing a time, or means(horizon=) for the mean up to one."
        )
    return means
