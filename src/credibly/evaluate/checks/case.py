"""What every check works from: the model at one point, its residuals, and the table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.errors import CrediblyError
from credibly.evaluate.checks.finding import Finding
from credibly.evaluate.leave_one_out import left_out_scores
from credibly.evaluate.row_scoring import scores_given_all
from credibly.evaluate.scorable import Scorable, predictions_of
from credibly.evaluate.views.predictors import Predictor
from credibly.fitting import Fit, Predictions
from credibly.fitting.drawn_counts import DrawnCounts
from credibly.fitting.point_model import PointModel
from credibly.fitting.seeds import Streams, generator
from credibly.formula import Formula
from credibly.formula.nodes import Name, Node
from credibly.stats.outcome import Outcome

_MOST_COPIES = 200_000


class Sets(NamedTuple):
    """Rows x data sets: the outcome if it is discrete, its residuals, and those after refitting."""

    y: Floats | None
    raw: Floats
    residuals: Floats


class Test(NamedTuple):
    """`statistic` gives candidates x data sets, large where one fits badly; `finding` reads one."""

    detail: str
    statistic: Callable[[Sets], Floats]
    finding: Callable[[int], Finding]


class Variable(NamedTuple):
    """A predictor as the formula has it, with its centred columns."""

    node: Node
    columns: Floats
    predictor: Predictor


@dataclass(frozen=True, eq=False)
class Case:
    """`positions` are the model's rows in `table`: a weighted row appears once for each copy."""

    model: Scorable
    point: PointModel
    outcome: Outcome
    table: pd.DataFrame
    positions: Ints
    mean: Floats
    order: str | None = None

    @classmethod
    def of(cls, model: Scorable, order: str | None, seed: int) -> "Case":
        predictions = predictions_of(model)
        outcome, table = predictions.outcome, predictions.expected.table
        positions = np.arange(len(table))
        if isinstance(model, Fit):
            point = model.at_a_point(seed)
            mean = point.mean
        else:
            mean = predictions.centre.per_row(lambda _, draws: draws.mean(axis=1))
            point = _from_draws(predictions, mean)
        case = cls(model, point, outcome, table, positions, mean, order)
        if outcome.weights is None:
            return case
        copies = outcome.weights.astype(np.int64)
        if copies.sum() > max(_MOST_COPIES, len(copies)):
            copies = generator(seed, "copies").binomial(
                copies, max(_MOST_COPIES, len(copies)) / copies.sum()
            )
        return case.of_rows(positions.repeat(copies))

    def of_rows(self, rows: Ints) -> "Case":
        return replace(
            self,
            point=self.point.of_rows(rows),
            positions=self.positions[rows],
            mean=self.mean[rows],
        )

    @property
    def n(self) -> int:
        return len(self.positions)

    @property
    def label(self) -> str:
        return self.outcome.label

    @property
    def formula(self) -> Formula | None:
        return self.model.design.formula if isinstance(self.model, Fit) else None

    @cached_property
    def basis(self) -> Floats:
        return orthonormal(self.point.direction(self.point.x))

    @property
    def df(self) -> int:
        return self.n - self.basis.shape[1]

    def projected(self, columns: Floats) -> Floats:
        """Less what the model's own coefficients could take up."""
        return columns - self.basis @ (self.basis.T @ columns)

    def _sets(self, y: Floats | None, raw: Floats) -> Sets:
        return Sets(y, raw, self.projected(raw))

    @cached_property
    def observed(self) -> Sets:
        y = self.point.y[:, None]
        return self._sets(y, self.point.residuals(y))

    @cached_property
    def residuals(self) -> Floats:
        """The observed ones, scaled to a mean square of 1."""
        values = self.observed.residuals[:, 0]
        return values / np.sqrt(np.mean(values**2) or 1)

    def simulate(self, count: int, streams: Streams) -> Sets:
        if not self.point.discrete:
            return self._sets(None, streams("noise").standard_normal((self.n, count)))
        y = self.point.simulate(count, streams)
        return self._sets(y, self.point.residuals(y))

    def column(self, name: str, as_labels: bool = False) -> Predictor:
        whole = Predictor.of(self.table, name, as_labels)
        return replace(whole, values=whole.values[self.positions])

    def unused_columns(self) -> Iterator[Predictor]:
        """The table's columns outside the model, but for those that cannot be read."""
        formula = self.formula
        used = (
            {*formula.columns, *formula.outcome_columns, *formula.trials_columns}
            if formula
            else {self.label}
        )
        for name in self.table.columns:
            try:
                if name not in used and not np.isinf((column := self.column(name)).values).any():
                    yield column
            except CrediblyError:
                continue

    @cached_property
    def variables(self) -> list[Variable]:
        """Each variable of the mean's terms; for foreign draws, the prediction."""
        if not isinstance(self.model, Fit):
            mean = Predictor(f"the predicted {self.label}", "number", self.mean)
            return [Variable(Name(mean.name), (self.mean - self.mean.mean())[:, None], mean)]
        found = []
        for node, name, columns in self.model.variables():
            as_labels = self.model.design.kinds[name] == "label"
            columns = columns[self.positions]
            found.append(
                Variable(node, columns - columns.mean(axis=0), self.column(name, as_labels))
            )
        return found

    def remedy(self, *options: dict[str, Any]) -> dict[str, Any] | None:
        """The first of `options` that makes a model which can be fitted."""
        model = self.model
        return next((o for o in options if isinstance(model, Fit) and model.accepts(**o)), None)

    def other_family(self, *names: str) -> dict[str, Any] | None:
        """The user's priors are left behind if they were for another scale."""
        options: list[dict[str, Any]] = [{"family": name} for name in names]
        if isinstance(self.model, Fit):
            for option in options:
                option |= self.model.keywords_for(option["family"])
        return self.remedy(*options)


def _from_draws(predictions: Predictions, mean: Floats) -> PointModel:
    """Another sampler's model, with its prediction as the one predictor."""
    from scipy.special import ndtri

    x, y = np.column_stack([np.ones_like(mean), mean - mean.mean()]), predictions.outcome.values
    if predictions.outcome.discrete:
        base = PointModel.standard(y, x)
        return DrawnCounts(
            base.family, base.draws, y, x, predictive=predictions.predictive.values.T
        )
    scores = (
        scores_given_all(predictions)
        if "log_lik" in predictions.lacks
        else left_out_scores(predictions)
    )
    return PointModel.standard(ndtri(np.clip(scores.pit, 1e-9, 1 - 1e-9)), x)


def orthonormal(columns: Floats, lengths: Floats | None = None) -> Floats:
    """A basis of what `columns` span, ignoring what is a rounding error beside their `lengths`."""
    lengths = np.linalg.norm(columns, axis=0) if lengths is None else lengths
    u, d, _ = np.linalg.svd(columns / np.where(lengths > 0, lengths, np.inf), full_matrices=False)
    return u[:, d > 1e-7]


def as_z(ratio: Floats, df: Floats, residual_df: Floats | float = np.inf) -> Floats:
    """An F ratio as a normal score (Paulson), so that candidates of any size compete fairly."""
    a, b, root = 2 / (9 * df), 2 / (9 * residual_df), np.cbrt(np.maximum(ratio, 0))
    return ((1 - b) * root - (1 - a)) / np.sqrt(a + b * root**2)


def fourths(values: Floats) -> Ints:
    return np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)
