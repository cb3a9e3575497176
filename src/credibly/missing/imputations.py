"""`Imputations`: the completed tables of a fit, held as the cells in which they differ."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, quoted
from credibly.formula import Design, Frame
from credibly.formula.follow_up import with_subjects
from credibly.formula.nodes import names_in
from credibly.missing.cells import Cells, emptied, filled, mask_of
from credibly.missing.covariates import Covariates
from credibly.missing.laws import Law
from credibly.missing.replay import Replay, like
from credibly.model import Model
from credibly.predict.covariates import Covariate, numbers_of
from credibly.rows import Rows
from credibly.seeds import generator

_STEPS_TO_SETTLE = 20


@dataclass(frozen=True, eq=False)
class Imputations:
    """A `frame` that holds the first completed table, and every table's `cells` by column.

    `methods` says in words how each column was drawn, unless the tables were `given` by the user.
    They are worth an `effective` number of independent ones. In a refit, only the `kept` copies of
    each row are fitted.
    """

    design: Design
    frame: Frame
    cells: Mapping[str, Cells]
    effective: float
    methods: Mapping[str, str] = field(default_factory=dict)
    given: Sequence[pd.DataFrame] = ()
    kept: Floats | None = None

    @property
    def count(self) -> int:
        """The number of completed tables."""
        return len(next(iter(self.cells.values())).values)

    @cached_property
    def masks(self) -> dict[str, Bools]:
        """A mask of the frame's imputed rows, for each column that has any."""
        used = self.frame.used
        each = {name: mask_of(own, len(used))[used] for name, own in self.cells.items()}
        return {name: mask for name, mask in each.items() if mask.any()}

    @cached_property
    def gaps(self) -> dict[str, Bools]:
        """The `masks` of the predictors. Only tables that were given can differ in the outcome."""
        return {
            n: mask for n, mask in self.masks.items() if n not in self.design.formula.left_columns
        }

    @cached_property
    def lacks_outcome(self) -> Bools:
        """A mask of the frame's rows whose outcome was imputed."""
        own = (mask for name, mask in self.masks.items() if name not in self.gaps)
        return np.any([np.zeros(len(self.frame.rows), bool), *own], axis=0)

    @cached_property
    def weights(self) -> Floats:
        """How much each of the frame's rows counts in the fit."""
        weights = self.frame.rows.weights if self.kept is None else self.kept
        if weights is not None and self.frame.sampling:
            # A survey's weights add up to its effective size (Kish, 1965).
            return weights * weights.sum() / (weights @ weights)
        return np.ones(len(self.frame.rows)) if weights is None else weights

    @property
    def data(self) -> pd.DataFrame | list[pd.DataFrame]:
        """What the user passed as the data."""
        return list(self.given) or self.with_gaps

    @property
    def with_gaps(self) -> pd.DataFrame:
        """The table, with its imputed cells missing."""
        return emptied(self.frame.table, self.cells)

    def tables(self) -> list[pd.DataFrame]:
        """Return every completed table."""
        return list(self.given) or [
            filled(self.frame.table, self.cells, m) for m in range(self.count)
        ]

    def in_refit(self, design: Design, kept: Floats) -> "Imputations":
        """Return the start for a refit to the `kept` copies of each row, in their own design."""
        return replace(self, design=design, frame=design.replay(self.frame), kept=kept)

    def with_held_out_rows_of(self, whole: "Imputations") -> "Imputations":
        """Return a refit's imputations, with the `whole` fit's values in the rows that it left out.

        Scores replace those by fresh values, and keep them only as one guide to where a sharp
        likelihood lies. A subject's score and a group's own value have no such step.
        """
        if self.given or whole.count != self.count or self.frame.rows.response.subjects is not None:
            return self
        is_out, cells = np.zeros(len(self.frame.used), bool), dict(self.cells)
        is_out[self.frame.used] = self.weights == 0
        covariates = Covariates(self.design, self.frame, self.gaps, self.weights, 0)
        for column in (each for each in covariates.incomplete if not each.grouping):
            own, theirs = self.cells[column.name], whole.cells[column.name].values
            cells[column.name] = own._replace(values=np.where(is_out[own.rows], theirs, own.values))
        result = replace(self, cells=cells)
        return replace(result, frame=result.frame_of(0))

    def columns_of(self, parameters: Collection[str]) -> set[str]:
        """Return the columns that the terms of some parameters read."""
        terms = (self.design.formula.predictors[name] for name in parameters)
        return {
            n for own in terms for node in (*own.variables, *own.specials) for n in names_in(node)
        }

    def values(self, table: int, rows: Ints | slice = slice(None)) -> dict[str, Floats]:
        """Return the imputed columns of one completed table, in some of the frame's rows."""
        result = {}
        for name, places in self._places.items():
            own, first = places[rows], self._first[name][rows]
            result[name] = np.where(own < 0, first, self.cells[name].values[table, own])
        return result

    @cached_property
    def _places(self) -> dict[str, Ints]:
        """Each row's place among a column's imputed cells, or -1 if it was observed, by column."""
        positions = np.flatnonzero(self.frame.used)
        return {
            name: np.where(mask, np.searchsorted(self.cells[name].rows, positions), -1)
            for name, mask in self.masks.items()
        }

    @cached_property
    def _first(self) -> dict[str, Floats]:
        return {name: numbers_of(self.frame.scope.columns[name]) for name in self.masks}

    def frame_of(self, table: int) -> Frame:
        """Return the frame of one completed table."""
        frame, values = self.frame, self.values(table)
        changed = {name: like(frame.scope.columns[name], own) for name, own in values.items()}
        scope = replace(frame.scope, columns={**frame.scope.columns, **changed}, learning=False)
        rows, whole = (
            Replay(self.design, scope, frame.rows).at({}),
            filled(frame.table, self.cells, table),
        )
        if self.lacks_outcome.any():
            response = self.design.apply(whole[frame.used], outcome=True).rows.response
            response = replace(response, sampling=rows.response.sampling)
            rows = replace(rows, response=response).weighted(rows.weights)
        # Whether a row of follow-up continues another depends on their predictors.
        response = with_subjects(frame.formula, scope, replace(rows.response, continued=None))
        rows = replace(rows, response=response)
        return replace(frame, table=whole, scope=scope, rows=rows)

    def model_of(self, table: int, model: Model) -> Model:
        """Return a model with the fitted rows of one completed table."""
        return replace(model, rows=model.converted(self.kept_rows(self.frame_of(table))))

    def kept_rows(self, frame: Frame) -> Rows:
        """Return the rows of a completed table's frame that are fitted."""
        if self.kept is None:
            return frame.rows
        rows = frame.rows[self.kept > 0]
        return rows if rows.weights is None else rows.weighted(self.kept[self.kept > 0])

    def with_values(
        self, tables: Sequence[Mapping[str, Floats]], covariates: Covariates, effective: float
    ) -> "Imputations":
        """Return the imputations that have these values in each column's `gaps`."""
        cells, methods = {}, {}
        for name, own in self.cells.items():
            cells[name] = own._replace(values=own.values[:1].repeat(len(tables), axis=0))
            if name in self.gaps:
                cells[name].values[:, self.frame.used[own.rows]] = [each[name] for each in tables]
        for column in covariates.incomplete:
            unit = f", once for each {column.grouping}" if column.grouping else ""
            parts = ["curves or products"] * bool(column.bends)
            parts += ["random intercepts"] * bool(column.groups)
            extras = f", with {' and '.join(parts)}" * bool(parts)
            methods[column.name] = covariates.laws[column.name].in_words + extras + unit
        result = replace(self, cells=cells, effective=effective, methods=methods)
        return replace(result, frame=result.frame_of(0))

    @cached_property
    def laws(self) -> tuple[Covariates, list[dict[str, Law]]]:
        """The covariates, and for each table a draw of the incomplete predictors' laws given it."""
        for name in (name for name, mask in self.gaps.items() if mask.sum() > len(mask) - 2):
            raise DataError(
                f"The tables differ in {quoted(name)} in nearly every row, so its values cannot be "
                "told from those that were drawn knowing the outcome, and no row can be scored."
            )
        covariates = Covariates(self.design, self.frame, self.gaps, self.weights, 0)
        rng, found = generator(0, "covariate models"), []
        for table in [*[0] * _STEPS_TO_SETTLE, *range(self.count)]:
            values = self.values(table)
            for column in covariates.incomplete:
                covariates.set(column, slice(None), values[column.name])
            for column in covariates.incomplete:
                covariates.update_law(column, rng)
            found.append(dict(covariates.laws))
        return covariates, found[_STEPS_TO_SETTLE:]

    def require_support(self) -> None:
        """Raise if the observed values cannot tell what the missing ones are like."""
        frame, formula = self.frame, self.design.formula
        names = [*formula.outcome_columns[:1] * self._has_two_outcomes, *formula.predictor_columns]
        for name, mask in self.gaps.items():
            for other in (other for other in names if other != name):
                if (level := self.level_without(name, other)) is not None:
                    raise DataError(
                        f"{quoted(name)} is missing wherever {other} is {level}, so the data "
                        "cannot tell its values there from the effect of that level. Drop those "
                        f"rows, merge that level with another, or leave {name} out of the model."
                    )
            weights = None if frame.sampling else frame.rows.weights
            if weights is not None and (many := mask & (weights > 1)).any():
                raise DataError(
                    f"Row {quoted(frame.index[many.argmax()])} lacks {quoted(name)}, and stands "
                    f"for {weights[many.argmax()]:g} observations, each of which needs a value of "
                    "its own. Repeat such rows, with a weight of 1 each."
                )

    @property
    def _has_two_outcomes(self) -> bool:
        return len(np.unique(self.frame.rows.observed)) == 2

    def level_without(self, name: str, other: str) -> str | None:
        """Return a level of a label or a two-valued column in which `name` is always missing."""
        is_factor = other in self.design.formula.factor_columns
        kind, values = self.design.kinds[other], self.frame.scope.columns[other]
        column = Covariate.of_value(other, kind, values, is_factor=is_factor)
        if not column.has_few_values(2):
            return None
        known = ~self.masks[other] if other in self.masks else np.ones(len(column.values), bool)
        lacking = np.setdiff1d(column.values[known], column.values[known & ~self.masks[name]])
        if not len(lacking):
            return None
        return quoted(words) if (words := column.describe(lacking[0])) in column.levels else words
