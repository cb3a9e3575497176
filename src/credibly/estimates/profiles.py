"""Averages at many values of one column, quickly enough for a plot of any table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import ModelError
from credibly.estimates.averages import Averages
from credibly.estimates.population import Population
from credibly.estimates.sampled_rows import SampledRows
from credibly.families import LINKS, ParameterValues
from credibly.formula.frame import chosen_groups
from credibly.formula.response import trials_of
from credibly.predict.parameters import parameters_of
from credibly.seeds import streams_from

# Rows x points, in one plot: of designs that are built, and of those that meet every draw.
_BUILT, _DRAWN = 400_000, 20_000
_FEWEST_ROWS = 100
_MIXED_ROWS = 200


@dataclass(frozen=True, eq=False)
class Profile:
    """The averages over a `population` as the column `name` runs along a `grid`.

    It is one of `curves` that share the work that a plot may take. Results are points x draws,
    or for categories and times points x layers x draws. Each of any imputed `tables` has some
    of the draws, and its own averages and rows.
    """

    averages: Averages
    population: Population
    setting: Mapping[str, float]
    name: str
    grid: Floats
    curves: int = 1
    tables: Sequence[tuple[Ints, Averages, Population]] = ()
    sampled: SampledRows | None = None

    def means(self) -> Floats:
        """Return the averages, which stay logarithms if the scale averages those."""
        means, scale = self._means(), self.averages.scale
        if self.sampled and len(self._rows) > 1:
            means = self.sampled.along(means, self.setting, self.name, self.grid)
        return means[:, 0] if not (scale.categories or scale.times) else means

    def _means(self, built: int = _BUILT) -> Floats:
        """Return the averages as points x layers x draws, from a sample if the rows are many."""
        if self.tables:
            each = (replace(self, tables=(), averages=a, population=p) for _, a, p in self.tables)
            parts = [own._means(built // len(self.tables)) for own in each]
            order = np.argsort(np.concatenate([draws for draws, _, _ in self.tables]))
            return np.concatenate(parts, axis=-1)[..., order]
        averages, rows, grid = self.averages, self._rows, self.grid
        is_linear, points = averages.expectation.is_linear, len(grid) * self.curves
        if is_linear and averages.roles.is_bare(self.name) and not self._is_discrete:
            first, last = self._along(averages, rows, grid[[0, -1]])
            return first + np.multiply.outer((grid - grid[0]) / (grid[-1] - grid[0]), last - first)
        many = self._sampled(rows, max(built // points, 10 * _FEWEST_ROWS))
        if is_linear:
            return self._along(averages, many, grid)
        cost = points * averages.expectation.layers
        few = self._sampled(many, max(_DRAWN // cost, _FEWEST_ROWS))
        draws = self._along(averages, few, grid)
        if few is many:
            return draws
        # The few rows give the uncertainty, and the many, at one draw, put it in the right place.
        wanted, got = (self._along(self.averages.at_the_centre, each, grid) for each in (many, few))
        if averages.fit.model.link.is_to_probability or averages.scale.average in (
            "survival",
            "incidence",
        ):
            link = LINKS["logit"]
        else:
            link = LINKS["log" if min(draws.min(), wanted.min(), got.min()) >= 0 else "identity"]
        with np.errstate(all="ignore"):
            shift = np.nan_to_num(link.forward(wanted) - link.forward(got), posinf=0, neginf=0)
            return link.mean(link.forward(draws) + shift)

    def observations(self, shared_noise: bool) -> Floats:
        """Simulate new observations per trial, each with the other columns of a random row."""
        averages, fit = self.averages, self.averages.fit
        if fit.model.has_se:
            raise ModelError("A new estimate's spread depends on its se. Use of='expected'.")
        seed, draws = averages.expectation.seed, np.arange(fit.posterior.size)
        # A row of many trials is still one point.
        rows = self.population
        if (trials := trials_of(fit.design.formula, rows.scope(averages.roles, {}))) is not None:
            rows = replace(rows, shares=rows.shares / trials / (rows.shares / trials).sum())
        rows = self._sampled(rows, _MIXED_ROWS)
        # Parameters that leave the mean alone, such as sigma, matter here.
        roles = replace(averages.roles, parameters=[*fit.design.formula.predictors])
        own = chosen_groups(fit.design.formula, averages.groups or averages.own_columns)
        every = replace(averages, roles=roles, own_groups=own)
        trials = trials_of(fit.design.formula, rows.scope(averages.roles, {}))
        streams, result = streams_from(seed), []
        for value in self.grid:
            streams = streams_from(seed) if shared_noise else streams
            chosen = rows.chosen(len(draws), streams("rows"))
            design = every.rows(rows, {**self.setting, self.name: value})
            each = parameters_of(fit.model, design, fit.posterior, seed, streams)

            def pick(values: Any, chosen: Any = chosen) -> Any:
                return values[None, chosen, draws] if np.ndim(values) == 2 else values

            count = 1.0 if trials is None else trials[None, chosen]
            others = {name: pick(values) for name, values in each.others.items()}
            at = ParameterValues(pick(each.eta), each.link, others, count)
            result.append(fit.model.family.simulate(streams, at) / count)
        return np.vstack(result)

    @property
    def _is_discrete(self) -> bool:
        return self.averages.roles.is_discrete(self.name)

    @cached_property
    def _rows(self) -> Population:
        read = self.averages.columns_read([*self.setting, self.name])
        return self.population.collapsed(read)

    def _along(self, averages: Averages, rows: Population, grid: Floats) -> Floats:
        return np.vstack([averages.mean(rows, {**self.setting, self.name: v}) for v in grid])

    def _sampled(self, rows: Population, most: int) -> Population:
        if len(rows) <= most:
            return rows
        centre, middle = self.averages.at_the_centre, self.grid[len(self.grid) // 2]
        means = centre.of_each_row(rows, {**self.setting, self.name: middle}, lambda x: x[-1, :, 0])
        return rows.sampled(most, means, favours_large=not centre.expectation.is_linear)
