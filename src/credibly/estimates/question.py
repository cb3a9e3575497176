"""An estimand put to one fit: its rows, its settings, and the words that describe them."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, ModelError, counted, did_you_mean, listing, quoted
from credibly.estimates.averages import Averages
from credibly.estimates.cells import PRIOR_DECIDES, Cells
from credibly.estimates.population import Population, Sample, with_predictors
from credibly.estimates.prior_limits import prior_notes
from credibly.estimates.result import Estimate, Estimates
from credibly.estimates.sampled_rows import SampledRows
from credibly.formula import Frame
from credibly.formula.follow_up import one_row_each
from credibly.formula.frame import NEW_GROUPS
from credibly.predict.covariates import Covariate, covariate_named
from credibly.predict.model_predictions import require_finite_means
from credibly.predict.survival import follow_up_notes, held_notes
from credibly.summaries import Widths, require_room

# An estimate's labels take as much memory as this many draws.
_CELLS_OF_WORDS = 200
ON_AVERAGE = (
    "This hazard ratio changes with time, and is given as its geometric mean over the times of the "
    "events. For its course, give times=."
)
# Estimates, each with its draws as layers x draws.
Found = list[tuple[Estimate, Floats]]


def held_at(averages: Averages, at: Mapping[str, Any] | None) -> dict[str, float]:
    """Return the argument `at`, with each value encoded as its column is."""
    if not isinstance(at, Mapping | None):
        raise ModelError(f"at= takes {{name: value}}, not {quoted(at)}.")
    covariates = averages.roles.covariates
    return {n: covariate_named(n, covariates).encode(value) for n, value in (at or {}).items()}


@dataclass(frozen=True, eq=False)
class Question:
    """A population, with some columns held `at` a value and others set to each of a `grid`."""

    averages: Averages
    sample: Sample
    frame: Frame
    population: Population
    at: Mapping[str, float]
    grid: Mapping[str, Sequence[float]]
    cells: Cells
    split: Sequence[str] = ()
    unread: Collection[str] = ()

    @classmethod
    def of(
        cls,
        averages: Averages,
        sample: Sample,
        at: Mapping[str, float],
        grid: Mapping[str, Sequence[float]],
        split: Sequence[str] = (),
        compared: Sequence[str] = (),
        is_one_term: bool = False,
    ) -> "Question":
        """Return the question in which the rows are `split`, and the `compared` set in turn."""
        if both := [name for name in [*grid, *split] if name in at]:
            raise ModelError(f"{quoted(both[0])} is in both by= and at=. Take it out of one.")
        if both := [name for name in split if name in grid]:
            raise ModelError(f"{quoted(both[0])} is in both by= and within=. Take it out of one.")
        require_own_groups(averages.naming(compared), [*at, *grid, *compared])
        fixed = [*at, *grid, *(compared if is_one_term else ())]
        unread = set(averages.roles.covariates) - set(averages.columns_read(fixed))
        frame = sample.frame(averages.fit, averages.own_columns, unread, split)
        columns = [_to_split_by(averages, frame, name, sample) for name in split]
        population = Population.of(frame, columns)
        return cls(averages, sample, frame, population, at, grid, Cells(averages), split, unread)

    @cached_property
    def sampled_rows(self) -> SampledRows | None:
        """The design of the population's rows, if they are a survey's sample."""
        return SampledRows.of(self.averages, self.frame, self.population)

    def by_table(self) -> Iterator[tuple[Ints, "Question"]]:
        """Yield the question for each imputed table, beside the positions of that table's draws.

        There is none unless the rows that are averaged over differ between the tables.
        """
        averages, fit = self.averages, self.averages.fit
        if fit.imputations is None or fit.posterior.tables is None or self.sample.data is not None:
            return
        read = {*averages.roles.covariates} - {*self.unread} | {*self.split}
        for draws, part in fit.by_table() if read & fit.imputations.masks.keys() else ():
            own = replace(averages.of_draws(draws), fit=part)
            frame = self.sample.frame(part, own.own_columns, self.unread, self.split)
            columns = [_to_split_by(own, frame, name, self.sample) for name in self.split]
            population = Population.of(frame, columns)
            if len(population.labels) != len(self.population.labels):
                raise ModelError(
                    f"Some combination of {listing(self.split)} has rows in only some of the "
                    "imputed tables. Split by fewer columns, or set values with by={name: values}."
                )
            yield draws, replace(self, averages=own, frame=frame, population=population)

    def pooled(self, find: Callable[["Question"], Found]) -> Found:
        """Return what is found, with each draw averaged over its own imputed table."""
        size, found = self.averages.expectation.posterior.size, Found()
        for draws, question in self.by_table():
            own = find(question)
            found = found or [(row, np.empty((len(values), size))) for row, values in own]
            for (row, values), (other, part) in zip(found, own, strict=True):
                if row.contrast != other.contrast:
                    raise ModelError(
                        f"The effect of {row.term} is not defined at some imputed values. Name "
                        f"the values to compare: terms={{{row.term!r}: (from, to)}}."
                    )
                values[:, draws] = part
        return found or find(self)

    def require_room(self, contrasts: int) -> None:
        """Raise, before any work, if the draws of so many contrasts would not fit in memory."""
        expectation, points = self.averages.expectation, math.prod(map(len, self.grid.values()))
        count = contrasts * points * len(self.population.labels) * expectation.layers
        cells = count * max(3 * expectation.posterior.size, _CELLS_OF_WORDS)
        fewer = "Ask for fewer terms or values, fewer in by=, or pairs='reference'."
        require_room(
            counted(count, "estimate"), cells, fewer if contrasts > 1 else "Ask for fewer in by=."
        )

    def settings(self) -> list[tuple[dict[str, float], dict[str, Any]]]:
        """Return each point of the grid twice: as the encoded setting, and as the user's values."""
        covariates = self.averages.roles.covariates
        points = (dict(zip(self.grid, v, strict=True)) for v in product(*self.grid.values()))
        return [
            ({**self.at, **point}, {n: covariates[n].native(v) for n, v in point.items()})
            for point in points
        ]

    def rows_given(self, *names: str) -> Population:
        """Return the population, merging the rows that are alike once these columns are set."""
        return self.population.collapsed(self.averages.columns_read([*self.at, *self.grid, *names]))

    def answer(self, found: Found, are_effects: bool, width: Widths) -> Estimates:
        """Return the `Estimates` of what was found, with a row for each category or time."""
        averages, fit, scale = self.averages, self.averages.fit, self.averages.scale
        rows = [replace(row, **layer) for row, _ in found for layer in scale.layers]
        values = np.concatenate([draws for _, draws in found])
        for at in np.flatnonzero(~np.isfinite(values).all(axis=1)):
            require_finite_means(fit.model.family, values)
            raise ModelError(
                f"The estimate for {rows[at].label} is not finite in some draws: the model's mean "
                "is too extreme there"
                + ", or its tails are too heavy to have one on this scale"
                * bool(scale.transform.bends)
                + ". Compare values nearer the data's, or use narrower priors."
            )
        rows = [
            row
            if any(PRIOR_DECIDES in note for note in row.notes)
            else replace(row, notes=row.notes + own)
            for row, own in zip(rows, prior_notes(averages, values), strict=True)
        ]
        if scale.average == "hazard" and scale.times is None:
            varying = averages.roles.over_time
            rows = [replace(r, notes=(*r.notes, *[ON_AVERAGE] * (r.term in varying))) for r in rows]
        held = {n: averages.roles.covariates[n].describe(value) for n, value in self.at.items()}
        where = ", ".join(f"{name} = {value}" for name, value in held.items())
        population, groups = self._rows_in_words(), averages.groups
        if groups is None:
            groups = NEW_GROUPS if averages.new_groups else True
        return Estimates(
            rows=tuple(rows),
            values=values,
            scale=scale.name if are_effects else None,
            average=scale.average,
            outcome=scale.outcome,
            quantile=fit.model.family.quantile_in_words,
            event=scale.event,
            n=len(self.population),
            at=held,
            groups=(groups if isinstance(groups, bool | str) else tuple(groups))
            if averages.roles.groups
            else None,
            notes=(
                f"Averaged over {population}{f', at {where}' * bool(held)}.",
                *self._quantity_in_words(),
                *self._groups_in_words(),
                *fit.model.assumptions,
            ),
            chains=fit.request.chains,
            width=width,
            trouble=fit.posterior.trouble,
            population=population,
            horizon=scale.horizon,
            has_causes=bool(fit.model.family.causes),
            columns=tuple(map(str, fit.frame.table.columns)),
            new_groups=tuple(dict.fromkeys(g.name for g in averages.new_groups.values())),
            fitted_groups=tuple(dict.fromkeys(g.name for g in averages.own_groups.values())),
        )

    def _rows_in_words(self) -> str:
        fit, response, count = self.averages.fit, self.frame.rows.response, len(self.population)
        words = counted(count, "row" if self.sample.data is not None else "fitted row")
        if self.sample.data is None and self.frame is not fit.frame:
            own = with_predictors(fit) & with_predictors(self.sample.first or fit)
            lacking = ~fit.frame.used[own][self.frame.used][self.population.places]
            if unobserved := int(lacking.sum()):
                verb = "lacks" if unobserved == 1 else "lack"
                words = f"{counted(count, 'row')}, of which {unobserved:,} {verb} only the outcome"
        if self.sample.data is None and not one_row_each(own_rows := fit.frame.rows.response).all():
            words = counted(count, "spell" if own_rows.subjects is None else "subject")
        if self.sample.weights is not None:
            return f"{words}, weighted by {self.sample.weights}"
        counts = ["weight"] * (response.weights is not None)
        if fit.request.survey and response.weights is not None:
            counts = ["survey weight"] * bool(np.ptp(response.weights))
        counts += ["trials"] * (response.trials is not None and bool(np.ptp(response.trials)))
        return words + f", each counting by its {' and '.join(counts)}" * bool(counts)

    def _quantity_in_words(self) -> list[str]:
        fit, scale, frame, notes = self.averages.fit, self.averages.scale, self.frame, []
        offered = len(frame.rows if frame is fit.frame else frame.table)
        if left_out := offered - len(self.population):
            notes.append(f"Left out, as incomplete or of no weight: {counted(left_out, 'row')}.")
        first = self.sample.first or fit
        longest = float(scale.transform(first.model.rows.observed).max())
        if scale.horizon and math.isclose(scale.horizon, longest):
            notes.append(f"The mean is restricted to the longest follow-up, {scale.horizon:.6g}.")
        elif scale.horizon:
            notes.append(f"The mean is restricted to the time up to {scale.horizon:.6g}.")
        elif scale.average == "hazard":
            within = " within a group" * bool(self.averages.roles.groups)
            if fit.model.family.causes:
                notes.append("Each cause's hazard is among those who have had no event.")
            notes.append(
                f"A hazard ratio is the exponential of the mean difference in log hazard{within}."
            )
        elif scale.average == "count":
            notes.append("The number of events is that of a subject who is followed until then.")
        elif scale.average == "ratio":
            notes.append(f"{scale.outcome} is taken to be a log ratio, and is exponentiated.")
        elif first.model.has_censoring and scale.times is None:
            notes.append("The mean is of the outcome as it would be with no censoring.")
        if scale.average != "hazard" and (scale.horizon or scale.times):
            notes += follow_up_notes(
                fit.model, max(scale.horizon or 0, *scale.times or [0]), longest
            )
        if scale.average != "hazard" and self.sample.data is None:
            notes += held_notes(fit.frame, scale.average == "count")
        if (name := fit.model.family.quantile_in_words) and self.averages.roles.predictors:
            notes.append(
                f"Each row has its own {name}, given its predictors. Their average is not the "
                f"{name} of all the rows together."
            )
        if fit.request.prior_only:
            notes.append("These are from the priors alone.")
        return notes

    def _groups_in_words(self) -> list[str]:
        notes = groups_in_words(self.averages, [*self.at, *self.grid])
        if self.frame is self.averages.fit.frame:
            return notes
        own, roles = self.averages.own_groups.values(), self.averages.roles
        return notes + [
            f"Any {name} that was not fitted has its effect drawn from the population of groups."
            for name in dict.fromkeys(g.name for g in own if self.population.codes(roles, g)[1])
        ]


def groups_in_words(averages: Averages, fixed: Collection[str]) -> list[str]:
    """Return the sentences that say how groups are treated, where some columns are `fixed`."""
    own = averages.own_groups.values()
    kept = dict.fromkeys(g.name for g in own if not averages.roles.moves_with(g, fixed))
    rest = " and ".join(dict.fromkeys(g.name for g in averages.roles.groups if g not in own))
    kinds = dict.fromkeys(g.fitted_levels for g in own)
    which = next(iter(kinds)) if len(kinds) == 1 else "groups"
    notes = [f"Each row keeps its own {' and '.join(kept)}, so this is for those {which}."] * bool(
        kept
    )
    if kept and not averages.new_groups and averages.expectation.diverges_over(averages.own_groups):
        notes.append("Under this model, the whole population of groups has no finite mean.")
    settled = averages.roles.set_by(fixed)
    for group in (g for g in own if g.name not in kept and set(g.factor_columns) - settled):
        notes.append(f"Where a row's {group.name} becomes a new one, its effect is drawn.")
    if averages.new_groups and own:
        notes.append(f"For {rest}, this averages over the population of groups.")
    elif averages.new_groups:
        notes.append(f"This is for the whole population of groups, averaging over a new {rest}.")
    elif rest:
        differs = "" if averages.expectation.is_linear else ", which is not the average one"
        notes.append(f"This is for a typical {rest}, with group effects of 0{differs}.")
    return notes


def require_own_groups(averages: Averages, names: Collection[str]) -> None:
    roles = averages.roles
    kept = set(averages.own_columns)
    moving = {name for group in roles.groups for name in group.factor_columns}
    for name in (name for name in names if name in roles.only_grouping and name in moving - kept):
        raise ModelError(
            f"groups={averages.groups!r} leaves out the fitted levels of {quoted(name)}, so they "
            "cannot be set or compared. Use groups=True."
        )


def _to_split_by(averages: Averages, frame: Frame, name: str, sample: Sample) -> Covariate:
    """Return a column that splits the rows, which need not be in the model."""
    table, known = frame.used_table, averages.roles.covariates.get(name)
    if name not in table.columns:
        saved = " A saved fit has only its model's." * (
            sample.data is None and averages.fit.is_loaded
        )
        raise DataError(
            f"by= names {quoted(name)}, which the table lacks."
            f"{did_you_mean(str(name), map(str, table.columns))} Its columns are "
            f"{listing(table.columns, most=20)}.{saved}"
        )
    if known is None:
        return Covariate.of(table, name)
    return Covariate.of(table, name, known.kind == "label", is_factor=known.is_factor)
