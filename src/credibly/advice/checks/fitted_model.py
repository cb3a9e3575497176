"""What every check works from: the model at one point, its residuals, and the table."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from credibly.advice.checks.algebra import centred, orthonormal
from credibly.advice.checks.finding import Finding
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats, Ints
from credibly.errors import CrediblyError
from credibly.families import Family
from credibly.foreign.drawn_counts import DrawnCounts
from credibly.formula import Formula
from credibly.formula.nodes import Name, Node, names_in
from credibly.predict import Predictions
from credibly.predict.covariates import Covariate
from credibly.predict.point_model import PointModel
from credibly.regression import Fit
from credibly.scoring.leave_one_out import left_out_scores
from credibly.scoring.row_scoring import scores_given_all
from credibly.scoring.scorable import Scorable, predictions_of, refittable
from credibly.seeds import Streams, generator
from credibly.stats.outcome import Outcome

_MOST_COPIES = 200_000
_MOST_CELLS = 20_000_000
_ROWS_TO_MATCH = 5_000
_FEWEST_SETS, _SETS_AT_ONCE = 20, 100
LEARNT_SHAPE = "the baseline hazard takes whatever shape the times have"
OVERFITTED = "the predictions may follow each row's own outcome, as with an effect for each row"


def as_fit(model: object) -> Fit | None:
    """A model that can be refitted is one of ours, with a formula, priors and updates."""
    return cast(Fit | None, refittable(model))


class DataSets(NamedTuple):
    """Rows x data sets: the outcome if it is discrete, its residuals, and those after refitting."""

    y: Floats | None
    raw: Floats
    residuals: Floats


class Test(NamedTuple):
    """A check that is ready to run on observed and simulated data.

    `statistic` gives candidates x data sets, large where one fits badly.

    For one candidate, `gain` is what mending it would add to the log-likelihood of all the rows,
    and `finding` words it. `harms` may tell that it spoils the intervals though its gain is small.
    """

    detail: str
    statistic: Callable[[DataSets], Floats]
    gain: Callable[[int], float]
    finding: Callable[[int], Finding]
    harms: Callable[[int], bool] | None = None


class Variable(NamedTuple):
    """A predictor as the formula has it, with its centred columns."""

    node: Node
    columns: Floats
    predictor: Covariate

    def of_rows(self, rows: Ints) -> "Variable":
        predictor = replace(self.predictor, values=self.predictor.values[rows])
        return Variable(self.node, centred(self.columns[rows]), predictor)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model at one point, with its residuals and its table.

    `positions` are the model's rows in `table`: a weighted row appears once for each copy.

    A sample of the rows knows its `source`, and its own places there. With a `unit`, the rows
    stand for the levels of that grouping.
    """

    model: Scorable
    point: PointModel
    outcome: Outcome
    table: pd.DataFrame
    positions: Ints
    mean: Floats
    order: str | None = None
    unit: str | None = None
    source: "tuple[FittedModel, Ints] | None" = None

    @classmethod
    def of(cls, model: Scorable, order: str | None, seed: int) -> "FittedModel":
        predictions = predictions_of(model)
        outcome, table = predictions.outcome, predictions.table
        positions = np.arange(len(table))
        if fit := as_fit(model):
            point = fit.at_a_point(seed)
            mean = point.mean
        else:
            mean = predictions.centre.per_row(lambda _, draws: draws.mean(axis=1))
            point = _from_draws(predictions, mean)
        fitted = cls(model, point, outcome, table, positions, mean, order)
        if outcome.weights is None:
            return fitted
        copies = outcome.weights.astype(np.int64)
        if copies.sum() > max(_MOST_COPIES, len(copies)):
            copies = generator(seed, "copies").binomial(
                copies, max(_MOST_COPIES, len(copies)) / copies.sum()
            )
        fitted = fitted.of_rows(positions.repeat(copies))
        # The copies of a censored row differ in their outcomes.
        return replace(fitted, point=fitted.point.completed())

    def of_rows(self, rows: Ints) -> "FittedModel":
        return replace(
            self,
            point=self.point.of_rows(rows),
            positions=self.positions[rows],
            mean=self.mean[rows],
        )

    def sample(self, size: int, seed: int) -> "FittedModel":
        """Random rows, and those of the highest leverage, such as the rows of a rare level.

        The choice ignores the outcome, so that simulated outcomes stay comparable with it.
        """
        if self.n <= size:
            return self
        keys = generator(seed, "rows").random(self.n)
        leverage = np.einsum("ij,ij->i", self.basis, self.basis)
        keys[np.argsort(-leverage)[: size // 20]] = -1
        rows = np.sort(np.argpartition(keys, size)[:size])
        return replace(self.of_rows(rows), source=(self, rows))

    def takes(self, check: str) -> bool:
        """Whether a check applies. A part of a model leaves some to the other parts."""
        return True

    @property
    def whole(self) -> "FittedModel":
        return self if self.source is None else self.source[0]

    @property
    def n(self) -> int:
        return len(self.positions)

    @property
    def label(self) -> str:
        return self.outcome.label

    @property
    def fit(self) -> Fit | None:
        """The model, unless its draws are another sampler's."""
        return as_fit(self.model)

    @property
    def formula(self) -> Formula | None:
        return self.fit.design.formula if self.fit else None

    @cached_property
    def basis(self) -> Floats:
        return orthonormal(self.point.direction(self.point.x))

    @property
    def df(self) -> int:
        return self.n - self.basis.shape[1]

    def projected(self, columns: Floats) -> Floats:
        """The columns, less what the model's own coefficients could take up."""
        return columns - self.basis @ (self.basis.T @ columns)

    def new_part(self, columns: Floats) -> Floats:
        """A basis of what `columns` could take from the residuals, if they were added to eta."""
        direction = self.point.direction(columns)
        return orthonormal(self.projected(direction), np.linalg.norm(direction, axis=0))

    def share_explained(self, columns: Floats) -> float:
        """Of the residuals' sum of squares, what `columns` would explain."""
        return min(
            float(np.sum((self.residuals @ self.new_part(columns)) ** 2)) / self.n, 1 - 1e-12
        )

    @cached_property
    def lacks_a_constant(self) -> bool:
        if self.formula is None or self.formula.mean.intercept:
            return False
        constant = self.point.direction(np.ones((self.n, 1)))
        return bool(np.linalg.norm(self.projected(constant)) > 1e-6 * np.linalg.norm(constant))

    @cached_property
    def may_be_overfitted(self) -> bool:
        """Whether another sampler's predictions of counts may follow each row's own outcome."""
        if self.formula or not self.outcome.discrete:
            return False
        predictions = predictions_of(self.model)
        if "expected" not in predictions.lacks:
            spread = predictions.expected.per_row(lambda _, draws: draws.var(axis=1))
            leverage = np.mean(spread[self.positions] / self.point.sd**2)
        elif "log_lik" not in predictions.lacks:
            # The median, because a poor fit makes the variance of a few rows huge.
            leverage = 2 * np.median(predictions.log_lik.per_row(lambda _, d: d.var(axis=1)))
        else:
            return True
        return bool(leverage * self.n > max(10, 0.05 * self.n))

    def _sets(self, y: Floats | None, raw: Floats) -> DataSets:
        return DataSets(y, raw, self.projected(raw))

    @cached_property
    def observed(self) -> DataSets:
        y = self.point.y[:, None]
        return self._sets(y, self.point.residuals(y))

    @cached_property
    def residuals(self) -> Floats:
        """The observed residuals, scaled to a mean square of 1."""
        values = self.observed.residuals[:, 0]
        return values / np.sqrt(np.mean(values**2) or 1)

    def sets_within_reach(self, wanted: int) -> tuple[int, int]:
        """How many data sets to simulate at most, and how many at once."""
        return (
            int(np.clip(_MOST_CELLS // self.n, _FEWEST_SETS, wanted)),
            int(np.clip(_MOST_CELLS // 20 // self.n, 1, _SETS_AT_ONCE)),
        )

    def simulate(self, count: int, streams: Streams) -> DataSets:
        if not self.point.discrete:
            return self._sets(None, streams("noise").standard_normal((self.n, count)))
        y = self.point.simulate(count, streams)
        return self._sets(y, self.point.residuals(y))

    def at_rows(self, values: Floats) -> Floats:
        """The model's rows of one value for each row of the table, uncopied if they are all."""
        is_plain = self.outcome.weights is None and not self.unit and self.n == len(self.table)
        return values if is_plain else values[self.positions]

    def column(self, name: str, as_labels: bool = False) -> Covariate:
        if (name, as_labels) not in self._columns:
            whole = Covariate.of(self.table, name, as_labels)
            self._columns[name, as_labels] = replace(whole, values=self.at_rows(whole.values))
        return self._columns[name, as_labels]

    @cached_property
    def _columns(self) -> dict[tuple[str, bool], Covariate]:
        return {}

    @cached_property
    def unused_columns(self) -> list[Covariate]:
        """The readable columns outside the model, less copies of its outcome and its weights."""
        formula, weights = self.formula, self.outcome.weights
        used = {*formula.columns, *formula.left_columns} if formula else {self.label}
        own = [self.at_rows(v) for v in (self.outcome.values, weights) if v is not None]
        columns = []
        for name in (name for name in self.table.columns if name not in used):
            for as_labels in (False, True):  # IDs may mix numbers and text, as 136 and 136A do.
                with suppress(CrediblyError):
                    columns.append(self.column(name, as_labels))
                    break
        return [
            column
            for column in columns
            if not np.isinf(column.values).any()
            if not any(np.array_equal(column.values, values) for values in own)
        ]

    @cached_property
    def variables(self) -> list[Variable]:
        """Each variable of the mean's terms; for foreign draws, the prediction."""
        if self.source is not None:
            whole, rows = self.source
            return [variable.of_rows(rows) for variable in whole.variables]
        if self.fit is None:
            mean = Covariate(f"the predicted {self.label}", "number", self.mean)
            return [Variable(Name(mean.name), centred(self.mean[:, None]), mean)]
        found, waiting = [], self.fit.variables()
        while waiting:  # Each is let go as soon as it is centred.
            node, name, columns = waiting.pop(0)
            found.append(Variable(node, centred(self.at_rows(columns)), self._predictor(name)))
        return found

    def places_of(self, variable: Variable) -> list[int]:
        """Where a variable's own columns stand in the design."""
        rows = np.unique(np.linspace(0, self.n - 1, _ROWS_TO_MATCH).astype(np.intp))
        x, own = centred(self.point.x[rows]), centred(variable.columns[rows])
        lengths = np.outer(np.linalg.norm(x, axis=0), np.linalg.norm(own, axis=0))
        return np.flatnonzero((x.T @ own > (1 - 1e-9) * lengths).any(axis=1)).tolist()

    def _predictor(self, name: str) -> Covariate:
        assert self.fit is not None
        return self.column(name, self.fit.design.kinds[name] == "label")

    def beside_the_terms(self, nodes: Iterable[Node]) -> list[Covariate]:
        """The columns of `nodes`, such as an offset, that the mean's terms do not read."""
        known = {variable.predictor.name for variable in self.variables}
        names = dict.fromkeys(name for node in nodes for name in names_in(node))
        return [self._predictor(name) for name in names if name not in known]

    def remedy(self, *options: Remedy) -> Remedy | None:
        """Return the first of `options` that makes a model which can be fitted."""
        if (fit := self.fit) is None:
            return None
        for option in options:
            with suppress(CrediblyError):
                if fit.accepts(**(remedy := option.for_fit(fit))):
                    return remedy
        return None

    def lacks(self, remedy: Remedy | None) -> bool:
        """Whether the usual advice cannot be followed. Another sampler may well have the model."""
        return remedy is None and self.formula is not None

    def to_family(self, family: Family) -> Remedy:
        """Return the change to another family, with the link if that still applies."""
        return Remedy().using(**self.fit.keywords_for(family)) if self.fit else Remedy()

    def other_family(self, *families: Family) -> Remedy | None:
        """Return a remedy that changes to the first of `families` which can be fitted."""
        return self.remedy(*map(self.to_family, families))


def _from_draws(predictions: Predictions, mean: Floats) -> PointModel:
    """Another sampler's model, with its prediction as the one predictor."""
    from scipy.special import ndtri

    x, y = np.column_stack([np.ones_like(mean), mean - mean.mean()]), predictions.outcome.values
    if predictions.outcome.discrete:
        return DrawnCounts.of(y, x, predictions.predictive)
    scores = (
        scores_given_all(predictions)
        if "log_lik" in predictions.lacks
        else left_out_scores(predictions)
    )
    return PointModel.standard(ndtri(np.clip(scores.pit, 1e-9, 1 - 1e-9)), x)
