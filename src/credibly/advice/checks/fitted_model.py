"""What every check works from: the model at one point, its residuals, and the table."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from credibly.advice.checks.algebra import centred, orthonormal
from credibly.advice.checks.column_roles import is_named_as_an_id, is_time_at_risk
from credibly.advice.checks.dependence import Dependence
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats, Ints, evenly_spaced
from credibly.errors import CrediblyError, quoted
from credibly.families import LONG_TAILED, Family
from credibly.formula import Formula
from credibly.formula.nodes import Name, Node, columns_of, names_in
from credibly.formula.nonlinear import CurveTerm
from credibly.formula.terms import Terms
from credibly.predict.covariates import Covariate
from credibly.predict.point_model import PointModel
from credibly.regression import Fit
from credibly.rows import MEAN
from credibly.sampling import is_nested
from credibly.scoring.scorable import Scorable, predictions_of, refittable
from credibly.seeds import Streams, generator, streams_from
from credibly.stats.outcome import Outcome

_FEWEST_SERIES_FOR_TAILS = 10


@dataclass(frozen=True, eq=False)
class DataSets:
    """Some data sets, a column each, with their residuals before and after a refit."""

    point: PointModel
    y: Floats | None
    raw: Floats
    residuals: Floats

    @cached_property
    def other_scores(self) -> Floats:
        """The scores of the family's own parameters, as parameters x data sets."""
        assert self.y is not None
        return self.point.other_scores(self.y)


class Variable(NamedTuple):
    """A predictor as the formula writes it, with its centred columns."""

    node: Node
    columns: Floats
    predictor: Covariate

    def of_rows(self, rows: Ints) -> "Variable":
        predictor = replace(self.predictor, values=self.predictor.values[rows])
        return Variable(self.node, centred(self.columns[rows]), predictor)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model at one value of its parameters, with its residuals and its table.

    `positions` are the model's rows in `table`, and `labels` name those rows for the reader. A
    sample of the rows knows its `source`, and its own places there. With a `unit`, the rows stand
    for the levels of that grouping. The `variables` are those of the `parameter`. A survey's
    rows are drawn again by their weights, from those `as_sampled`. If it `flips_signs`, its data
    sets are not simulated, but made from its own residuals. With a `cause`, it is the model of that
    competing event alone.
    """

    model: Scorable
    point: PointModel
    outcome: Outcome
    table: pd.DataFrame
    labels: pd.Index
    positions: Ints
    mean: Floats
    order: str | None = None
    unit: str | None = None
    source: "tuple[FittedModel, Ints] | None" = None
    parameter: str = MEAN
    cause: str | None = None
    as_sampled: "FittedModel | None" = None
    flips_signs: bool = False
    _columns: dict[tuple[str, bool], Covariate] = field(default_factory=dict, init=False)

    @property
    def of_cause(self) -> str:
        """The words that follow a hazard ratio's name, where causes compete."""
        return f" for {quoted(self.cause)}" * (self.cause is not None)

    def of_rows(self, rows: Ints) -> "FittedModel":
        point, positions = self.point.of_rows(rows), self.positions[rows]
        return replace(self, point=point, positions=positions, mean=self.mean[rows])

    @cached_property
    def complete(self) -> "FittedModel | None":
        """The model of the rows in which nothing was imputed, or None if that is all or none."""
        if not (imputations := self.fit and self.fit.imputations):
            return None
        rows = np.flatnonzero(~np.any(list(imputations.masks.values()), axis=0)[self.positions])
        return self.of_rows(rows) if 0 < len(rows) < self.n else None

    def sample(self, seed: int) -> "FittedModel":
        """Return as many random rows as a costly check affords, with those of highest leverage.

        The choice ignores the outcome, so that simulated outcomes stay comparable with it.
        """
        if self.n <= (size := int(np.clip(1_500_000 // self.point.x.shape[1], 5_000, 50_000))):
            return self
        keys = generator(seed, "rows").random(self.n)
        leverage = np.einsum("ij,ij->i", self.basis, self.basis)
        keys[np.argsort(-leverage)[: size // 20]] = -1
        rows = np.sort(np.argpartition(keys, size)[:size])
        return replace(self.of_rows(rows), source=(self, rows))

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
        """The fit, or None if the model's draws are another sampler's."""
        return cast(Fit | None, refittable(self.model))

    @property
    def formula(self) -> Formula | None:
        return self.fit.design.formula if self.fit else None

    @property
    def terms(self) -> Terms:
        """The mean's terms, of which another sampler's model has none."""
        return self.formula.mean if self.formula else Terms(True, (), ())

    @property
    def curve(self) -> CurveTerm | None:
        """The nl() or named curve that these rows follow, if there is one."""
        return self.formula.curve if self.formula and self.point.slopes else None

    @property
    def offsets(self) -> list[Node]:
        return self.formula.offsets if self.formula else []

    def design_of(self, parameter: str) -> Floats:
        """Return the columns of a parameter other than the mean, which may be just a constant."""
        columns = self.fit.frame.rows.columns.get(parameter) if self.fit else None
        return np.ones((self.n, 1)) if columns is None else self.at_rows(columns.values)

    @cached_property
    def basis(self) -> Floats:
        return orthonormal(self.point.direction(self.point.x))

    @property
    def df(self) -> int:
        return self.n - self.basis.shape[1]

    def projected(self, columns: Floats) -> Floats:
        """Return the columns, less what the model's own coefficients could absorb."""
        return columns - self.basis @ (self.basis.T @ columns)

    def new_part(self, columns: Floats) -> Floats:
        """Return a basis of what `columns` would explain if added to the linear predictor."""
        return orthonormal(self.point.direction(columns), self.basis)

    def share_explained(self, columns: Floats) -> float:
        """Return the share of the residual sum of squares that `columns` would explain."""
        explained = float(np.sum((self.residuals @ self.new_part(columns)) ** 2))
        return min(explained / self.n, 1 - 1e-12)

    def absorbs(self, column: Floats) -> bool:
        """Return whether the model's own coefficients already span a column."""
        direction = self.point.direction(column[:, None])
        return bool(np.linalg.norm(self.projected(direction)) <= 1e-6 * np.linalg.norm(direction))

    @cached_property
    def lacks_a_constant(self) -> bool:
        return not (self.terms.intercept or self.absorbs(np.ones(self.n)))

    @cached_property
    def overfitting(self) -> str | None:
        """A reason to skip a check, if another sampler's model may overfit its counts."""
        if self.formula or not self.outcome.discrete:
            return None
        predictions = predictions_of(self.model)
        if "expected" not in predictions.lacks:
            spread = predictions.expected.per_row(lambda _, draws: draws.var(axis=1))
            leverage = np.mean(spread[self.positions] / self.point.sd**2)
        elif "log_lik" not in predictions.lacks:
            # The median, because a poor fit makes the variance of a few rows huge.
            leverage = 2 * np.median(predictions.log_lik.per_row(lambda _, d: d.var(axis=1)))
        else:
            leverage = np.float64(np.inf)
        reason = "the predictions may follow each row's own outcome, as with an effect for each row"
        return reason if leverage * self.n > max(10, 0.05 * self.n) else None

    @cached_property
    def observed(self) -> DataSets:
        y = self.point.y[:, None]
        return DataSets(self.point, y, raw := self.point.residuals(y), self.projected(raw))

    @cached_property
    def residuals(self) -> Floats:
        """The observed residuals, scaled to a mean square of 1."""
        values = self.observed.residuals[:, 0]
        return values / np.sqrt(np.mean(values**2) or 1)

    def sets_within_reach(self, wanted: int) -> tuple[int, int]:
        """Return how many data sets to simulate at most, and how many at once."""
        most, at_once = 4_000_000 // self.n, max(100_000 // self.n, min(1_000_000 // self.n, 10))
        return int(np.clip(most, 20, wanted)), int(np.clip(at_once, 1, 100))

    @cached_property
    def dependence(self) -> Dependence | None:
        """How a survey's design ties the rows together, or None if there is none."""
        if (sampling := self.outcome.sampling) is None:
            return None
        residuals = self.observed.residuals[:, 0]
        return Dependence(sampling.clusters[self.positions], self.positions, residuals, self.basis)

    @cached_property
    def for_tests_of_the_mean(self) -> "FittedModel":
        """The model whose data sets suit a test that reads only the residuals' signed sizes."""
        return replace(self, flips_signs=True) if self.dependence else self

    def is_allowed_for(self, groups: Ints) -> bool:
        """Return whether a survey's design already allows for any likeness within some groups."""
        if (sampling := self.outcome.sampling) is None:
            return False
        own = sampling[self.positions]
        return own.holds(groups) or (bool(own.strata.any()) and is_nested(groups, own.strata))

    @cached_property
    def _pull_of_a_quantile(self) -> Floats:
        """How the rows' signs change as a quantile is refitted: most where the noise is least."""
        sizes = np.abs(self.point.y - self.mean)
        sizes = sizes.clip(max=np.quantile(sizes, 0.95))
        spreads = sizes.mean() + self.basis @ (self.basis.T @ (sizes - sizes.mean()))
        dense = self.basis / spreads.clip(sizes.mean() / 4 or 1)[:, None]
        return dense @ np.linalg.pinv(self.basis.T @ dense)

    def simulate(self, count: int, streams: Streams) -> DataSets:
        linked = self.dependence
        if linked and (self.flips_signs or not self.point.discrete):
            noise = (linked.flipped if self.flips_signs else linked.normal)(count, streams("noise"))
            return DataSets(self.point, None, noise, self.projected(noise))
        if not self.point.discrete:
            noise = streams("noise").standard_normal((self.n, count))
            if self.outcome.quantile is not None:
                noise -= self._pull_of_a_quantile @ (self.basis.T @ noise)
            return DataSets(self.point, None, noise, self.projected(noise))
        y = self.point.simulate(count, streams)
        y = linked.rearranged(y, streams("copula")) if linked else y
        return DataSets(self.point, y, raw := self.point.residuals(y), self.projected(raw))

    @cached_property
    def pilots(self) -> list[DataSets]:
        """Simulated data sets on which statistics are tuned, apart from those that test them."""
        most, at_once = self.sets_within_reach(int(np.clip(200_000 // self.n, 20, 100)))
        streams = streams_from(0)
        return [self.simulate(at_once, streams) for _ in range(0, most, at_once)]

    def at_rows(self, values: Floats) -> Floats:
        """Return the model's rows of an array that has a row for each of the table's."""
        is_plain = self.outcome.weights is None and not self.unit and self.n == len(self.table)
        return values if is_plain else values[self.positions]

    def column(self, name: str, as_labels: bool = False) -> Covariate:
        if (name, as_labels) not in self._columns:
            try:
                whole = Covariate.of(self.table, name, as_labels)
            except CrediblyError:
                # IDs may mix numbers and text, as 136 and 136A do.
                whole = Covariate.of(self.table, name, as_labels=True)
            self._columns[name, as_labels] = replace(whole, values=self.at_rows(whole.values))
        return self._columns[name, as_labels]

    @cached_property
    def other_columns(self) -> list[Covariate]:
        """The readable columns outside the model, less copies of the outcome or the weights."""
        formula, weights = self.formula, self.outcome.weights
        used = {*formula.columns, *formula.left_columns} if formula else {self.label}
        used |= set(self.fit.request.survey.columns if self.fit and self.fit.request.survey else ())
        own = [self.at_rows(v) for v in (self.outcome.values, weights) if v is not None]
        columns = []
        for name in (name for name in self.table.columns if name not in used):
            with suppress(CrediblyError):
                columns.append(self.column(name))
        finite = (column for column in columns if not np.isinf(column.values).any())
        return [c for c in finite if not any(np.array_equal(c.values, values) for values in own)]

    @cached_property
    def unused_columns(self) -> list[Covariate]:
        """The `other_columns`, less numbers and dates that may tell when follow-up ended."""
        if not self.is_follow_up:
            return self.other_columns
        return [c for c in self.other_columns if c.levels or is_named_as_an_id(c.name)]

    @cached_property
    def time_at_risk(self) -> set[str]:
        """The offset's columns if they are follow-up time, which is never a predictor."""
        if self.source:
            return self.whole.time_at_risk
        if not (self.fit and self.outcome.discrete and self.offsets):
            return set()
        names = set(columns_of(self.offsets))
        others = [self.predictor(n) for n in self.fit.design.formula.columns if n not in names]
        return names if any(is_time_at_risk(n, self.point.y, others) for n in names) else set()

    @property
    def is_follow_up(self) -> bool:
        """Whether each row is a stretch of time at risk, with at most one event."""
        has_starts = self.point.parameters.entry is not None
        return has_starts or bool(self.time_at_risk and self.whole.point.y.max() <= 1)

    @cached_property
    def variables(self) -> list[Variable]:
        """The terms' variables, less time at risk; for another sampler's draws, the prediction."""
        if self.source is not None:
            whole, rows = self.source
            return [variable.of_rows(rows) for variable in whole.variables]
        if self.fit is None:
            mean = Covariate(f"the predicted {self.label}", "number", self.mean)
            return [Variable(Name(mean.name), centred(self.mean[:, None]), mean)]
        has_any = self.terms.terms or (self.parameter == MEAN and self.fit.model.mean.curve)
        found, waiting = [], self.fit.variables(self.parameter) if has_any else []
        while waiting:  # Each is let go as soon as it is centred.
            node, name, columns = waiting.pop(0)
            if self.time_at_risk.isdisjoint(names_in(node)):
                found.append(Variable(node, centred(self.at_rows(columns)), self.predictor(name)))
        return found

    def places_of(self, variable: Variable) -> list[int]:
        """Return the positions of a variable's own columns in the design matrix."""
        rows = evenly_spaced(self.n, 5_000)
        x, own = centred(self.point.x[rows]), centred(variable.columns[rows])
        lengths = np.outer(np.linalg.norm(x, axis=0), np.linalg.norm(own, axis=0))
        return np.flatnonzero((x.T @ own > (1 - 1e-9) * lengths).any(axis=1)).tolist()

    def predictor(self, name: str) -> Covariate:
        """Return a column of the formula, read as the formula reads it."""
        assert self.fit is not None
        return self.column(name, self.fit.design.kinds[name] == "label")

    def beside_the_terms(self, nodes: Iterable[Node]) -> list[Covariate]:
        """Return the columns of `nodes`, such as an offset, that the terms do not read."""
        known = {variable.predictor.name for variable in self.variables} | self.time_at_risk
        names = columns_of(nodes)
        return [self.predictor(name) for name in names if name not in known and not self.unit]

    def remedy(self, *options: Remedy) -> Remedy | None:
        """Return the first of `options` that makes a model which can be fitted."""
        if (fit := self.fit) is None:
            return None
        for option in (each for each in options if not each.spoils_the_curve_of(fit)):
            with suppress(CrediblyError):
                if fit.accepts(**(remedy := option.for_fit(fit))):
                    return remedy
        return None

    def to_family(self, family: Family) -> Remedy:
        """Return the change to another family, with the link if that still applies."""
        return Remedy().using(**self.fit.keywords_for(family)) if self.fit else Remedy()

    def other_family(self, *families: Family) -> Remedy | None:
        """Return a remedy that changes to the first of `families` which can be fitted."""
        if self.fit and (linked := self.fit.model.correlation):
            # Other errors would leave only a latent series, which is hard to tell from them.
            # Multivariate t errors discount whole series, so they need several.
            has_many = len(np.unique(linked.times.series)) >= _FEWEST_SERIES_FOR_TAILS
            keeps = (f for f in families if f.normal or (f is LONG_TAILED and has_many))
            families = (*keeps, *(family for family in families if not family.has_units))
        return self.remedy(*map(self.to_family, families))
