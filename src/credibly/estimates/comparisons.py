"""The estimates: means, and effects between values, along a slope, or for one unit more."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.errors import DataError
from credibly.estimates.averages import Averages
from credibly.estimates.contrasts import Term, observed_quantiles
from credibly.estimates.coresets import from_a_coreset
from credibly.estimates.population import Population, Setting
from credibly.estimates.question import Found, Question
from credibly.estimates.result import Estimate
from credibly.estimates.scales import Scale
from credibly.estimates.slopes import NUDGE, nudged, slopes_of


@dataclass(frozen=True, eq=False)
class Comparisons:
    """The effects of a question's terms. `pairs` says which of a term's values are compared."""

    question: Question
    pairs: str

    @property
    def scale(self) -> Scale:
        return self.question.averages.scale

    def of(self, terms: Sequence[Term]) -> Found:
        sloped = [term.name for term in terms if not term.values and self.scale.is_difference]
        slopes = [self._slopes(at, sloped) if sloped else {} for at, _ in self.question.settings()]
        return [each for term in terms for each in self._of_term(term, slopes)]

    def _slopes(self, setting: Setting, names: Sequence[str]) -> Mapping[str, Floats]:
        return from_a_coreset(
            partial(slopes_of, setting=setting, names=names),
            lambda slopes: list(slopes.values()),
            self.question.averages,
            self._rows,
            setting,
        )

    @cached_property
    def _rows(self) -> Population:
        return self.question.rows_given()

    def _of_term(self, term: Term, slopes: list[Mapping[str, Floats]]) -> Found:
        """Return a term's effects: between its values, or else a slope, a step or its quartiles."""
        if term.values:
            return self._between(term)
        name, roles = term.name, self.question.averages.roles
        if all(name in each for each in slopes):
            return self._from_own_values(name, [each[name] for each in slopes])
        notes: tuple[str, ...] = ()
        choose = f"To choose the values, give terms={{{name!r}: (from, to)}}."
        if self.scale.is_difference:
            notes = (f"The formula has no slope at some values of {name}. {choose}",)
        try:
            return self._from_own_values(name, None, notes)
        except DataError:
            if name in self.question.at or name in self.question.grid:
                raise
        quartiles = Term(name, observed_quantiles(roles.covariates[name], (0.25, 0.75)))
        note = f"The formula is not defined one unit above every {name}. {choose}"
        return self._between(quartiles, (note,))

    def _between(self, term: Term, notes: tuple[str, ...] = ()) -> Found:
        name = term.name
        question = replace(self.question, averages=self.question.averages.naming([name]))
        if question.averages is not self.question.averages:
            notes = (*notes, f"Each {name} keeps its fitted effect.")
        covariate, fixed = (
            question.averages.roles.covariates[name],
            [*question.at, *question.grid, name],
        )
        if self._differing(name):
            rows = question.averages.for_a_difference(question.population, fixed, name)
        else:
            rows = question.rows_given(name)
        words = {value: covariate.describe(value) for value in term.values}
        if len(set(words.values())) < len(words):
            words = {value: str(covariate.native(value)) for value in term.values}
        settings = question.settings()
        at = [{value: {**setting, name: value} for value in term.values} for setting, _ in settings]
        pairs = list(term.pairs(self.pairs))
        means = [_means(question, rows, each, pairs) for each in at]
        found: Found = []
        for low, high in pairs:
            estimate = Estimate(
                "levels" if covariate.is_factor else "values",
                name,
                f"{words[high]} {'-' if self.scale.is_difference else '/'} {words[low]}",
                words[low],
                words[high],
                notes=notes,
            )
            for (_, point), mean, each in zip(settings, means, at, strict=True):
                draws = self.scale.compare(mean[high], mean[low])
                own = question.cells.notes(rows, [each[low], each[high]], self._differing(name))
                found += _by_stratum(estimate, point, rows, draws, own)
        return found

    def _from_own_values(
        self, name: str, slopes: list[Floats] | None, notes: tuple[str, ...] = ()
    ) -> Found:
        """Return a column's average slopes, or if `slopes` is None the effect of one unit more."""
        averages, rows, is_slope = self.question.averages, self._rows, slopes is not None
        is_date = averages.roles.covariates[name].kind == "date"
        contrast = ("slope" + " per day" * is_date) if is_slope else ("+1" + " day" * is_date)
        unit = "day" if is_date else "unit"
        estimate = Estimate("slope" if is_slope else "step", name, contrast, unit=unit, notes=notes)
        found: Found = []
        for at, (setting, point) in enumerate(self.question.settings()):
            if slopes is not None:
                draws, moved, step = slopes[at], nudged(averages.roles, setting, name, 1), NUDGE
                sampled = self.question.sampled_rows
                if sampled and len(averages.for_a_difference(rows, setting, name)) > len(
                    rows.labels
                ):
                    draws = sampled.slope(draws, setting, name)
            else:
                moved = {**setting, name: setting[name] + 1 if name in setting else lambda x: x + 1}
                alike = rows
                if self.scale.is_logged:
                    alike = averages.for_a_difference(rows, setting, name)
                means = _means(self.question, alike, {0: setting, 1: moved}, [(0, 1)])
                draws, step = self.scale.compare(means[1], means[0]), 1.0
            own = self.question.cells.notes(rows, [setting, moved], self._differing(name), step)
            found += _by_stratum(estimate, point, rows, draws, own)
        return found

    def _differing(self, name: str) -> str | None:
        return name if self.scale.is_difference or self.scale.is_logged else None


def means_of(question: Question) -> Found:
    rows, settings = question.rows_given(), question.settings()
    means = _means(question, rows, {k: each for k, (each, _) in enumerate(settings)})
    found: Found = []
    for (setting, point), mean in zip(settings, means.values(), strict=True):
        draws = question.averages.scale.level(mean)
        notes = question.cells.notes(rows, [setting])
        found += _by_stratum(Estimate("mean"), point, rows, draws, notes)
    return found


def _means(
    question: Question,
    rows: Population,
    settings: Mapping[float, Setting],
    pairs: Sequence[tuple[float, float]] = (),
) -> Mapping[float, Floats]:
    """Return the average at each setting, to be compared in `pairs`, or else shown as it is."""
    averages = question.averages

    def sums(own: Averages, population: Population) -> dict[float, Floats]:
        return {key: own.mean(population, setting) for key, setting in settings.items()}

    def reported(means: Mapping[float, Floats]) -> list[Floats]:
        compared = [averages.scale.compare(means[high], means[low]) for low, high in pairs]
        # Users take differences between means.
        return compared or [*means.values(), *np.diff(list(means.values()), axis=0)]

    means = from_a_coreset(sums, reported, averages, rows, next(iter(settings.values())))
    if len(rows) == len(rows.labels) or not (sampled := question.sampled_rows):
        return means
    return {key: sampled.mean(means[key], setting) for key, setting in settings.items()}


def _by_stratum(
    estimate: Estimate,
    point: Mapping[str, Any],
    population: Population,
    draws: Floats,
    notes: list[tuple[str, ...]],
) -> Iterator[tuple[Estimate, Floats]]:
    for labels, values, own in zip(population.labels, draws, notes, strict=True):
        yield replace(estimate, by={**point, **labels}, notes=(*estimate.notes, *own)), values
