"""The rows that are averaged over: their columns, their weights and the strata they fall in."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, quoted
from credibly.estimates.roles import Roles
from credibly.fitting import FitRecord
from credibly.fitting.inputs import weights_in, weights_of_new_rows
from credibly.fitting.unobserved import lacking_only_the_outcome, table_weights
from credibly.formula import Frame
from credibly.formula.follow_up import one_row_each
from credibly.formula.groups import GroupSpec
from credibly.formula.values import Scope, Value, rows_of
from credibly.predict.covariates import Covariate, numbers_of
from credibly.stats.distinct import joint_codes
from credibly.stats.intervals import quantile_bins
from credibly.tables import as_table

# A column of numbers with more values than this is cut into ranges.
FEW_VALUES = 10
# A value that every row takes, one for each, or a function from the rows' own values to others.
Move: TypeAlias = float | Floats | Callable[[Floats], Floats]
Setting: TypeAlias = Mapping[str, Move]


@dataclass(frozen=True, eq=False)
class Population:
    """The rows to average over, sorted by `strata`. Each stratum's `shares` add up to 1.

    `labels` has each stratum's values of the columns that made it, and `places` each row's
    position in its frame.
    """

    columns: Mapping[str, Value]
    index: pd.Index
    shares: Floats
    strata: Ints
    labels: Sequence[Mapping[str, Any]]
    places: Ints

    @classmethod
    def of(cls, frame: Frame, by: Sequence[Covariate] = ()) -> "Population":
        """Return a frame's rows in strata `by` some columns, counted by weights and trials.

        A row whose `by` is missing is left out.
        """
        whole = cls.weighted(frame, frame.rows.response.observations)
        if not by:
            return whole
        known = np.flatnonzero(~np.any([np.isnan(each.values) for each in by], axis=0))
        if not len(known):
            raise DataError(f"by= has no rows to split: {quoted(by[0].name)} is always missing.")
        cuts = [_cut(replace(each, values=each.values[known])) for each in by]
        strata = joint_codes((codes for codes, _ in cuts), len(known), sort=True)
        labels = [
            {each.name: names[codes[row]] for each, (codes, names) in zip(by, cuts, strict=True)}
            for row in np.unique(strata, return_index=True)[1]
        ]
        shares = whole.shares[known] / np.bincount(strata, whole.shares[known])[strata]
        order = np.argsort(strata, kind="stable")
        return replace(whole.take(known[order], shares[order]), strata=strata[order], labels=labels)

    @classmethod
    def weighted(cls, frame: Frame, weights: Floats | None) -> "Population":
        """Return all of a frame's rows as one stratum, with these weights."""
        weights = np.ones(len(frame.rows)) if weights is None else weights
        strata = np.zeros(len(weights), np.intp)
        shares, places = weights / weights.sum(), np.arange(len(weights))
        return cls(frame.scope.columns, frame.index, shares, strata, [{}], places)

    def __len__(self) -> int:
        return len(self.shares)

    def moved(self, name: str, to: Move | None) -> Floats:
        """Return a column's values after a move, or with None as they are."""
        if to is None:
            return numbers_of(self.columns[name])
        return to(numbers_of(self.columns[name])) if callable(to) else np.full(len(self), to)

    def scope(self, roles: Roles, setting: Setting) -> Scope:
        """Return the rows for a formula to read, with some columns changed."""
        setting = roles.with_outer_groups(setting)
        changed = {n: roles.covariates[n].as_value(self.moved(n, to)) for n, to in setting.items()}
        return Scope({**self.columns, **changed}, self.index, roles.design.learnt)

    def codes(self, roles: Roles, group: GroupSpec) -> tuple[Ints, tuple[tuple[str, ...], ...]]:
        """Return each row's own level of a group term, and the levels that were not fitted."""
        if group not in self._codes:
            self._codes[group] = group.codes(self.scope(roles, {}))
        return self._codes[group]

    @cached_property
    def _codes(self) -> dict[GroupSpec, Any]:
        return {}

    def take(self, rows: Ints, shares: Floats | None = None) -> "Population":
        columns = {name: rows_of(value, rows) for name, value in self.columns.items()}
        shares = self.shares[rows] if shares is None else shares
        strata, places = self.strata[rows], self.places[rows]
        return Population(columns, self.index[rows], shares, strata, self.labels, places)

    def repeated(self, count: int) -> "Population":
        """Return some copies of the rows, one after another, each with strata of its own."""
        if count == 1:
            return self
        copies = self.take(np.tile(np.arange(len(self)), count))
        strata = copies.strata + len(self.labels) * np.repeat(np.arange(count), len(self))
        return replace(copies, strata=strata, labels=[*self.labels] * count)

    def collapsed(self, names: Iterable[str]) -> "Population":
        """Return the population with one row for all those of a stratum that agree in `names`."""
        keys = [numbers_of(self.columns[name]) for name in names]
        codes = joint_codes([self.strata, *keys], len(self))
        if codes[-1] == len(self) - 1:
            return self
        # Codes count up in order of appearance, so each one's first row is a new maximum.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        return self.take(firsts, np.bincount(codes, self.shares).astype(float))

    def sampled(self, count: int, values: Floats, favours_large: bool = False) -> "Population":
        """Return about `count` rows of a single stratum, spread evenly over their `values`.

        A sample that `favours_large` values takes more of those rows, and weighs each less.
        """
        order = np.argsort(values, kind="stable")
        chances = self.shares[order]
        if favours_large and 0 < (typical := self.shares @ np.abs(values)) < np.inf:
            chances = chances * (1 + np.abs(values[order]) / typical)
        ends = np.cumsum(chances)
        hits = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
        places, times = np.unique(hits, return_counts=True)
        shares = times * self.shares[order[places]] / chances[places]
        return self.take(order[places], shares / shares.sum())

    def chosen(self, count: int, rng: np.random.Generator) -> Ints:
        """Return `count` row numbers in random order, each as near its share as can be."""
        ends = np.cumsum(self.shares)
        return np.searchsorted(ends, (rng.permutation(count) + 0.5) / count * ends[-1])


def _cut(column: Covariate) -> tuple[Ints, list[Any]]:
    """Return each row's code, and the labels: of a column's values, or of its tertiles."""
    if column.has_few_values(FEW_VALUES):
        return column.codes, [column.native(value) for value in column.distinct]
    codes = quantile_bins(column.values, 3)
    return codes, [column.describe_range(codes == code) for code in range(codes.max() + 1)]


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that stand for a population: those of `data`, or else of the fit's own table.

    `weights` names a column of their shares. A `first` fit chooses among a later one's rows.
    """

    data: Any = None
    weights: str | None = None
    first: FitRecord | None = None
    _tables: dict[tuple[str, ...], pd.DataFrame] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.weights, str | None):
            raise DataError("weights= takes the name of a column of data=. Add them as one.")

    def columns(self, fit: FitRecord) -> list[str]:
        """Return the names of the columns of `data`, if there is any."""
        return [] if self.data is None else list(self._table(fit).columns)

    def _table(self, fit: FitRecord) -> pd.DataFrame:
        """Return `data`, which is read once. In a file, the fit's labels are read as labels."""
        labels = tuple(name for name, kind in fit.design.kinds.items() if kind == "label")
        if labels not in self._tables:
            self._tables[labels] = as_table(self.data, None, labels)
        return self._tables[labels].copy(deep=False)

    def frame(
        self, fit: FitRecord, groups: Collection[str], unread: Collection[str], by: Sequence[str]
    ) -> Frame:
        """Return the rows in the fit's design. `data` needs neither its trials nor the `unread`."""
        design, fitted = fit.design, fit.frame.used_table
        if self.data is None:
            rows = with_predictors(fit) & with_predictors(self.first or fit)
            if self.weights is None and np.array_equal(rows, fit.frame.used):
                return fit.frame
            table, weights = fit.frame.table[rows], table_weights(fit.request.weights, fit.frame)
            weights = None if weights is None else weights[rows]
        else:
            table = self._table(fit)
            needed = design.columns_needed(outcome=False, groups=groups)
            trials = [c for c in design.formula.trials_columns if c not in design.formula.columns]
            weights = None if self.weights else _weights_of_new_rows(fit, table)
            still_read = {*by, self.weights, *design.formula.trials_columns} & set(table.columns)
            stand_ins = [name for name in unread if name in needed and name not in still_read]
            if not set(trials) <= set(table.columns):
                stand_ins += trials
            for column in stand_ins:
                table[column] = fitted[column].iloc[np.zeros(len(table), np.intp)].array
        if self.weights is not None:
            frame = design.apply(table, groups=groups, weights=weights_in(self.weights, table))
            # The shares are the whole of a row's weight, whatever its trials.
            response = replace(frame.rows.response, trials=None)
            frame = replace(frame, rows=replace(frame.rows, response=response))
        else:
            frame = design.apply(table, groups=groups, weights=weights)
            if self.data is None and (sampling := fit.frame.sampling):
                response = replace(frame.rows.response, sampling=sampling[rows][frame.used])
                frame = replace(frame, rows=replace(frame.rows, response=response))
        if (counts := frame.rows.response.observations) is None or (counts > 0).all():
            return frame
        if not len(kept := np.flatnonzero(counts > 0)):
            raise DataError(
                "Every row of data= has no weight or 0 trials. Leave those out to count each once."
            )
        return replace(frame.only(kept), rows=frame.rows[kept])


def _weights_of_new_rows(fit: FitRecord, table: pd.DataFrame) -> Floats | None:
    """Return new rows' weights, if they have the column of the fit's own or of its survey's."""
    if not (survey := fit.request.survey):
        return weights_of_new_rows(fit.request.weights, table)
    return weights_in(survey.weights, table) if survey.weights in table.columns else None


def with_predictors(fit: FitRecord) -> Bools:
    """Return a mask of the rows of a fit's table that were fitted, or lack only the outcome.

    Of a subject's several rows it has one, so that cutting follow-up into rows moves no average.
    """
    if not (chosen := one_row_each(fit.frame.rows.response)).all():
        return fit.frame.aligned(1.0 * chosen) == 1
    weights = table_weights(fit.request.weights, fit.frame)
    return fit.frame.used | lacking_only_the_outcome(fit.design, fit.frame, weights)
