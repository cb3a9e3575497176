"""A formula learnt from one table, which replays on any other."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, FormulaError, did_you_mean, listing, quoted
from credibly.formula.blocks import Blocks
from credibly.formula.censoring import standard_errors, with_bounds
from credibly.formula.follow_up import with_subjects
from credibly.formula.frame import (
    NEW_GROUPS,
    Frame,
    Gaps,
    Groups,
    chosen_groups,
    select,
    usable_rows,
)
from credibly.formula.groups import GroupSpec
from credibly.formula.model_formula import Formula
from credibly.formula.relearning import relearnt
from credibly.formula.response import (
    OUTCOME_LEVELS,
    learn_outcome_levels,
    outcome_values,
    trials_of,
)
from credibly.formula.time_grid import TIME_GRID
from credibly.formula.values import Scope
from credibly.rows import MEAN, OutcomeKind, Response
from credibly.sampling import SampleDesign
from credibly.tables import Column, as_table, get_column
from credibly.tables.matrices import LabelledMatrix

_KINDS_IN_WORDS = {
    "number": "numbers",
    "boolean": "true or false",
    "label": "labels",
    "date": "dates",
}


class KnownDesign(NamedTuple):
    """What a saved fit learnt from its table, which is not to be learnt again."""

    label_columns: Collection[str]
    learnt: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Design:
    """A formula with what it learnt from a table.

    `kinds` holds each column's kind, and `learnt` the levels, centres and knots.
    """

    formula: Formula
    blocks: Blocks
    kinds: dict[str, str]
    learnt: dict[str, Any]

    @classmethod
    def learn(
        cls,
        formula: Formula,
        table: pd.DataFrame,
        weights: Floats | None = None,
        *,
        least_squares: bool = False,
        kind: OutcomeKind = "numbers",
        are_times: bool = False,
        reserved: Collection[str] = (),
        known: KnownDesign | None = None,
        sampling: SampleDesign | None = None,
        matrices: Mapping[str, LabelledMatrix] | None = None,
    ) -> tuple["Design", Frame]:
        """Return the design, and the table's usable rows in it.

        Weights count when centres and knots are learnt. For `least_squares` they are precisions,
        which do not, and no column is centred. The outcome is read as its `kind`. Coefficients
        are kept apart from the `reserved` names. A `sampling` design brings weights of its own.
        """
        names = dict.fromkeys([*formula.left_columns, *formula.columns])
        as_labels = formula.parsed.label_columns if known is None else known.label_columns
        columns = {name: get_column(table, name, as_labels=name in as_labels) for name in names}
        columns |= {name: _finite(columns[name]) for name in formula.upper_columns}
        weights = weights if sampling is None else sampling.weights
        used, gaps = _informative_rows(formula, columns, weights, table.index)
        weights = None if weights is None else weights[used]
        if sampling is not None:
            sampling = sampling.fitted_to(used)
            weights = sampling[used].relative_weights
        index, values = select(columns.values(), table.index, used)
        learnt = {} if known is None else dict(known.learnt)
        scope = Scope(values, index, learnt, None if least_squares else weights, learning=True)
        scope = replace(scope, matrices=matrices or {})
        scope = replace(scope, dates=frozenset(n for n, c in columns.items() if c.kind == "date"))
        learn_outcome_levels(formula, scope, kind)
        if (spec := formula.censoring) and not (are_times or (spec.is_event and kind == "numbers")):
            # Only times to an event lie on a grid. A count has its own probability already.
            learnt[TIME_GRID] = None
        response = _response(formula, scope, weights, outcome=True)
        response = replace(response, sampling=sampling and sampling[used])
        if response.continued is not None:
            scope = replace(scope, weights=response.observations)
        times = formula.correlation.times(scope, columns, used) if formula.correlation else None
        blocks, rows = Blocks.learn(formula, scope, response, times, reserved, not least_squares)
        kinds: dict[str, str] = {name: column.kind for name, column in columns.items()}
        frame = Frame(formula, table, used, gaps, scope, rows, sampling=sampling)
        return cls(formula, blocks, kinds, learnt), frame

    def apply(
        self,
        data: object,
        outcome: bool = False,
        groups: Groups = True,
        weights: Floats | None = None,
        scored: bool = False,
    ) -> Frame:
        """Return the same design on new rows, which need the outcome only if it is asked for.

        Unless `groups` is True, the rows are in no series, and in only the groups that it names.
        Of rows that are to be `scored`, those of no trials or no weight are dropped.
        """
        formula = self.formula
        names = self.columns_needed(outcome, groups)
        table = self.read(data, names)
        optional = formula.upper_columns * outcome
        if set(formula.se_columns) <= set(table.columns):
            optional += [name for name in formula.se_columns if name not in names]
        if not outcome and (absent := set(formula.trials_columns) - set(table.columns)):
            raise DataError(
                f"Predicting counts needs each row's number of trials, {formula.trials}, and the "
                f"table lacks {listing(sorted(absent))}. For probabilities, give every row 1 trial."
            )
        if groups is not False:
            self._require_groups(table, names)
        columns = {name: self._column_as_fitted(table, name) for name in names}
        needed = [column for name, column in columns.items() if name not in optional]
        columns |= {name: _finite(self._column_as_fitted(table, name)) for name in optional}
        used, gaps = (
            _informative_rows(formula, columns, weights, table.index)
            if scored
            else usable_rows(needed, None, len(table))
        )
        index, values = select(columns.values(), table.index, used)
        scope = Scope(values, index, self.learnt)
        response = _response(formula, scope, None if weights is None else weights[used], outcome)
        correlation = formula.correlation if groups is True else None
        times = correlation.times(scope, columns, used) if correlation else None
        rows = self.blocks.rows(scope, response, times, groups)
        return Frame(formula, table, used, gaps, scope, rows)

    def columns_needed(self, outcome: bool, groups: Groups = True) -> list[str]:
        formula = self.formula
        names = [*formula.left_columns * outcome, *formula.trials_columns]
        names += formula.columns if groups is True else formula.predictor_columns
        chosen = chosen_groups(formula, groups).values()
        return list(dict.fromkeys([*names, *(n for group in chosen for n in group.factor_columns)]))

    def read(self, data: object, names: list[str]) -> pd.DataFrame:
        """Read new rows as a table. A file's columns that were fitted as labels stay labels."""
        return as_table(data, names, [name for name in names if self.kinds[name] == "label"])

    def relearn(
        self, frame: Frame, positions: Ints, weights: Floats | None
    ) -> tuple["Design", Frame]:
        """Return the design that some of the fitted rows would give, and those rows in it.

        Centres, scales and knots are learnt anew. Levels, times and the outcome's scale stay, so
        that every other row can still be predicted, and scored as before.
        """
        formula, part = self.formula, frame.only(positions)
        scope = relearnt(formula, self.learnt, part.scope, weights)
        response = replace(part.rows.response, weights=weights)
        blocks, rows = Blocks.learn(formula, scope, response, part.rows.times, (), centred=True)
        designs = {
            k: replace(d, names=self.blocks.designs[k].names) for k, d in blocks.designs.items()
        }
        design = replace(self, blocks=replace(blocks, designs=designs), learnt=scope.learnt)
        return design, replace(part, scope=scope, rows=rows)

    def replay(self, frame: Frame) -> Frame:
        """Return, in this design, the rows of another with the same formula and levels."""
        scope = replace(frame.scope, learnt=self.learnt, learning=False)
        rows = self.blocks.rows(scope, frame.rows.response, frame.rows.times, True)
        return replace(frame, scope=scope, rows=rows)

    @property
    def coefficients(self) -> tuple[str, ...]:
        """The names of the mean's coefficients."""
        return self.blocks.designs[MEAN].names

    def checked_groups(self, groups: Groups) -> Groups:
        if isinstance(groups, bool | np.bool_):
            return bool(groups)
        if isinstance(groups, str) and groups == NEW_GROUPS:
            return groups
        known = self.formula.grouping_columns
        names = list(groups) if isinstance(groups, list | tuple | set) else [groups]
        if unknown := [name for name in names if name not in known]:
            raise FormulaError(
                f"groups= takes True, 'new', False or grouping columns, and {quoted(unknown[0])} "
                f"is none. The model has {listing(known) or 'no groups'}."
            )
        return names  # type: ignore[return-value]

    def levels_of(self, group: GroupSpec) -> list[list[str]]:
        return self.learnt[group.levels_key]

    @property
    def outcome_levels(self) -> list[str]:
        """The outcome's categories, or a binary outcome's two labels if it has labels."""
        return self.learnt.get(OUTCOME_LEVELS, [])

    @property
    def event(self) -> str:
        """The words for what a binary outcome's 1 stands for."""
        if OUTCOME_LEVELS in self.learnt:
            return quoted(self.learnt[OUTCOME_LEVELS][1])
        return "1" if self.kinds.get(self.formula.outcome_label) == "number" else "true"

    def outcome_where_known(self, table: pd.DataFrame) -> Floats:
        """Return the outcome for each row of `table`, or NaN if it is incomplete or censored."""
        needed = (name for name in self.kinds if name not in self.formula.upper_columns)
        gaps = [np.isnan(self._column_as_fitted(table, name).values) for name in needed]
        if np.any(gaps, axis=0).all():
            return np.full(len(table), np.nan)
        frame = self.apply(table, outcome=True)
        return frame.aligned(np.where(frame.outcome.censored, np.nan, frame.rows.observed))

    def _require_groups(self, table: pd.DataFrame, names: list[str]) -> None:
        own = {*self.columns_needed(outcome=True, groups=False), *table.columns}
        if absent := [name for name in names if name not in own]:
            raise DataError(
                f"The table lacks {listing(absent)}, which the model needs to place each row in "
                f"its group or series.{did_you_mean(absent[0], map(str, table.columns))} Add the "
                "column, or predict for new groups with groups='new' (--new-groups), or for a "
                "typical one with groups=False (--no-groups)."
            )

    def _column_as_fitted(self, table: pd.DataFrame, name: str) -> Column:
        kind = self.kinds[name]
        column = get_column(table, name, as_labels=kind == "label")
        present = column.values[~np.isnan(column.values)]
        is_zero_or_one = column.kind in {"number", "boolean"} and np.isin(present, (0, 1)).all()
        if column.kind == kind:
            return column
        if not len(present) or (is_zero_or_one and kind in {"number", "boolean"}):
            return Column(name, kind, column.values, ())  # type: ignore[arg-type]
        raise DataError(
            f"Column {quoted(name)} held {_KINDS_IN_WORDS[kind]} when the model was fitted, but "
            f"holds {_KINDS_IN_WORDS[column.kind]} in the new rows. Convert it to match."
        )


def _response(formula: Formula, scope: Scope, weights: Floats | None, outcome: bool) -> Response:
    known = with_bounds(formula, scope, outcome_values(formula, scope)) if outcome else Response()
    se = standard_errors(formula, scope, are_needed=outcome)
    known = replace(known, weights=weights, trials=trials_of(formula, scope), se=se)
    return with_subjects(formula, scope, known)


def _finite(column: Column) -> Column:
    """Return the column with its infinite values as missing."""
    return replace(column, values=np.where(np.isinf(column.values), np.nan, column.values))


def _informative_rows(
    formula: Formula, columns: dict[str, Column], weights: Floats | None, index: pd.Index
) -> tuple[Bools, Gaps]:
    """Return the complete rows, less those of no weight or no trials, which say nothing."""
    needed = (each for name, each in columns.items() if name not in formula.upper_columns)
    used, gaps = usable_rows(needed, weights, len(index))
    if formula.trials is None:
        return used, gaps
    complete, values = select(columns.values(), index, used)
    scope = Scope(values, complete, {}, learning=True)
    # A success in no trials stays in, to be refused.
    empty = (trials_of(formula, scope) == 0) & (outcome_values(formula, scope) == 0)
    if empty.all():
        raise DataError(f"No usable rows are left: {formula.trials} is 0 in every complete row.")
    used[used] = ~empty
    return used, gaps._replace(without_trials=int(empty.sum()))
