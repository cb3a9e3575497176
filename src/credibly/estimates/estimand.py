"""`Estimand`: which quantity, of which outcome, over which population, under which contrast."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError, require_choice
from credibly.estimates.averages import Averages
from credibly.estimates.comparisons import Comparisons, means_of
from credibly.estimates.contrasts import PAIRS, Term, as_mapping, encoded, terms_of, usual_values
from credibly.estimates.population import Sample
from credibly.estimates.profiles import Profile
from credibly.estimates.question import Found, Question, held_at
from credibly.estimates.result import Estimate, Estimates
from credibly.estimates.roles import Roles
from credibly.estimates.scales import Scale
from credibly.estimates.translation import translated
from credibly.fitting import FitRecord
from credibly.formula import Groups
from credibly.predict.covariates import covariate_named
from credibly.seeds import resolve_seed
from credibly.stats.intervals import as_widths
from credibly.summaries import Widths

# A column's name, several names, or {name: values}.
Names: TypeAlias = str | Sequence[str] | Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Estimand:
    """A question that any model can be asked. Its fields are the arguments of `credibly.effects`.

    | Part | Fields |
    |---|---|
    | The contrast | `terms`, `pairs`, `scale` |
    | The population | `by`, `at`, `data`, `weights`, `groups` |
    | The quantity | `original`, `horizon`, `times` |

    What is left at its default is settled by each fit that is asked, unless `fixed_by` has settled
    it by a `first` one.
    """

    terms: Names = None
    by: Names = None
    at: Mapping[str, Any] | None = None
    data: Any = field(default=None, repr=False)
    weights: str | None = None
    groups: Groups | None = None
    scale: str = "difference"
    pairs: str = "reference"
    original: bool = False
    horizon: float | None = None
    times: Any = None
    first: FitRecord | None = field(default=None, repr=False)

    def means(
        self, fit: Any, width: Widths = 0.95, seed: int | None = None, within: Sequence[str] = ()
    ) -> Estimates:
        """Return a fit's averages with every row set to each combination of `by` in turn.

        `within` names any of the table's columns, which split the rows and are left as they are.
        """
        as_widths(width)
        averages = self.averages(fit, seed).naming((), within)
        averages.scale.require_of_means()
        roles, grid = averages.roles, {}
        for name, values in as_mapping("by", self.by).items():
            covariate = covariate_named(name, roles.covariates)
            grid[name] = (
                usual_values(roles, name) if values is None else encoded(covariate, values, "by")
            )
        question = Question.of(averages, self._sample, held_at(averages, self.at), grid, within)
        question.require_room(1)
        found = question.answer(question.pooled(means_of), are_effects=False, width=width)
        given = self._sample.columns(fit) if self.weights else []
        notes = [
            f"Every row is set to each {name} in turn. For each {name}'s own rows, use within=."
            for name, values in as_mapping("by", self.by).items()
            if values is None and name in given
        ]
        return replace(found, estimand=self, notes=(*found.notes, *notes))

    def effects(self, fit: Any, width: Widths = 0.95, seed: int | None = None) -> Estimates:
        """Return the contrasts between a fit's averages, for each of the `terms`."""
        found = self._effects(fit, width, seed)
        if self.first is not None and fit is not self.first:
            # One draw is enough to show which contrasts the first fit gives.
            wanted = self._effects(self.first.with_draws(np.zeros(1, np.intp)), width, seed)
            for row, other in zip(wanted.rows, found.rows, strict=False):
                if row.label != other.label:
                    raise ModelError(
                        f"The first model gives {row.label}, and {fit.design.formula} has no such "
                        f"effect. Name the values to compare: terms={{{row.term!r}: (from, to)}}."
                    )
        return found

    def in_words(self, fit: Any, named: Collection[str] = ()) -> Estimates:
        """Return a stand-in for the means along some columns, to be read only for its words."""
        averages = replace(self, by=None).averages(fit, None, named)
        free = [name for name in named if name not in (self.at or {})]
        grid = {name: averages.roles.covariates[name].distinct[:1].tolist() for name in free}
        question = Question.of(averages, self._sample, held_at(averages, self.at), grid)
        found: Found = [(Estimate("mean"), np.zeros((averages.expectation.layers, 1)))]
        return replace(question.answer(found, are_effects=False, width=0.95), estimand=self)

    def fixed_by(self, first: Any) -> "Estimand":
        """Return the question as a `first` fit understands it, for later fits of the same rows.

        They then give the same quantity, with the same contrasts and population, though they
        transform the outcome, censor it or take it as categories. One that cannot raises a
        `ModelError`.
        """
        averages = self.averages(first)
        roles, named = averages.roles, as_mapping("terms", self.terms)
        is_free = set(roles.usual_terms) - self.fixed_columns
        terms = {
            term.name: [roles.covariates[term.name].native(value) for value in term.values] or None
            for term in (self._terms(averages) if named or is_free else [])
        }
        return replace(self, terms=terms, groups=averages.groups, first=first)

    def averages(self, fit: Any, seed: int | None = None, named: Collection[str] = ()) -> Averages:
        """Return the fit's averages of this quantity, where more columns may be `named` and set."""
        if not isinstance(fit, FitRecord):
            raise ModelError(
                "Means and effects are predictions at other values, so they need the result of "
                f"credibly.fit or credibly.load, not a {type(fit).__name__}."
            )
        scale = self.scale_for(fit)
        averages = Averages.of(fit, scale, self.groups, resolve_seed(seed, fit.request.seed))
        by = as_mapping("by", self.by)
        held = [*self._sample.columns(fit), *(name for name in by if by[name] is None)]
        averages = averages.naming([*by, *held_at(averages, self.at), *named], held)
        is_open = self.groups is None and self.first is None and self.data is None
        if is_open and averages.expectation.diverges_over(averages.new_groups):
            return Averages.of(fit, scale, True, averages.expectation.seed)
        return averages

    @property
    def fixed_columns(self) -> set[str]:
        """The columns that `by` and `at` name, which therefore have no effect by default."""
        return {*as_mapping("by", self.by), *(self.at or {})}

    def scale_for(self, fit: FitRecord) -> Scale:
        """Return what is averaged under a fit, and how two averages are compared."""
        scale = Scale.of(self.first or fit, self.scale, self.original, self.horizon, self.times)
        return scale if self.first is None else translated(scale, self.first, fit)

    def roles(self, fit: FitRecord) -> Roles:
        """Return what each column does in the formulas that this quantity depends on."""
        return self.averages(fit).roles

    def profile(
        self,
        fit: Any,
        name: str,
        grid: Floats,
        setting: Mapping[str, float] | None = None,
        curves: int = 1,
        seed: int | None = None,
    ) -> Profile:
        """Return the averages along a `grid` of one column, with others at an encoded `setting`."""
        averages = replace(self, by=None).averages(fit, seed, [name, *(setting or {})])
        fixed = {**held_at(averages, self.at), **(setting or {})}
        fixed.pop(name, None)
        question = Question.of(averages, self._sample, fixed, {name: grid.tolist()})
        tables = [(draws, each.averages, each.population) for draws, each in question.by_table()]
        sampled = question.sampled_rows
        return Profile(averages, question.population, fixed, name, grid, curves, tables, sampled)

    @cached_property
    def _sample(self) -> Sample:
        return Sample(self.data, self.weights, self.first)

    def _terms(self, averages: Averages) -> list[Term]:
        by = as_mapping("by", self.by)
        fixed = [*(self.at or {}), *(name for name in by if by[name] is not None)]
        return terms_of(averages.roles, self.terms, fixed, [n for n in by if by[n] is None])

    def _effects(self, fit: Any, width: Widths, seed: int | None) -> Estimates:
        as_widths(width)
        require_choice("pairs", self.pairs, PAIRS)
        averages, by = self.averages(fit, seed), as_mapping("by", self.by)
        grid = {
            name: encoded(covariate_named(name, averages.roles.covariates), values, "by")
            for name, values in by.items()
            if values is not None
        }
        terms = self._terms(averages)
        averages.scale.require_of_terms(fit, [term.name for term in terms])
        compared = [term.name for term in terms if term.values]
        if len(terms) == 1:
            averages = averages.naming(compared)
        split, at = [name for name in by if name not in grid], held_at(averages, self.at)
        question = Question.of(averages, self._sample, at, grid, split, compared, len(terms) == 1)
        question.require_room(sum(term.count(self.pairs) for term in terms))
        found = question.pooled(lambda each: Comparisons(each, self.pairs).of(terms))
        return replace(question.answer(found, are_effects=True, width=width), estimand=self)
