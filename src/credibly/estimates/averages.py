"""The expected outcome, averaged over a population whose columns have been set or moved."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints, row_blocks
from credibly.estimates.population import Population, Setting, joint_codes
from credibly.estimates.roles import Roles
from credibly.estimates.sums import accumulate, in_blocks
from credibly.families import ParameterValues
from credibly.fitting import FitRecord
from credibly.formula.frame import NEW_GROUPS, Groups, chosen_groups
from credibly.formula.groups import GroupSpec, group_codes
from credibly.predict.category_draws import categories_of
from credibly.predict.expectation import Expectation
from credibly.predict.parameters import require_allowed, without_new_groups
from credibly.rows import MEAN, Columns, Response, Rows
from credibly.threads import one_blas_thread

# How much of the design is built at once.
_DESIGN_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class Averages:
    """A fit's averages over populations, each as strata x draws."""

    fit: FitRecord
    expectation: Expectation
    roles: Roles
    groups: Groups

    @classmethod
    def of(cls, fit: FitRecord, groups: Groups, seed: int) -> "Averages":
        expectation = Expectation(fit.model, fit.posterior, seed)
        roles = Roles(fit.design, fit.frame, [each.parameter for each in expectation.predictors])
        return cls(fit, expectation, roles, fit.design.checked_groups(groups))

    def by_category(self) -> list[tuple[Any, "Averages"]]:
        """Each of the outcome's categories, with averages of its probability; else None, itself."""
        if not self.fit.model.family.has_categories:
            return [(None, self)]
        return [
            (name, replace(self, expectation=replace(self.expectation, category=code)))
            for code, name in enumerate(categories_of(self.fit.frame).tolist())
        ]

    @cached_property
    def own_groups(self) -> dict[str, GroupSpec]:
        """The terms in which each row has a level, by key."""
        chosen = chosen_groups(self.fit.design.formula, self.groups)
        return {key: group for key, group in chosen.items() if group in self.roles.groups}

    @cached_property
    def _keys(self) -> list[str]:
        """Of the blocks that are needed."""
        every = chosen_groups(self.fit.design.formula, True)
        new = [k for k, g in every.items() if self.groups == NEW_GROUPS and g in self.roles.groups]
        plain = [
            name for name in self.fit.design.formula.predictors if name in self.roles.parameters
        ]
        blocks = self.fit.design.blocks
        smooths = [key for key in blocks.smooths if blocks.designs[key].parameter in plain]
        return [*plain, *smooths, *self.own_groups, *new]

    def columns_read(self, fixed: Collection[str]) -> list[str]:
        """Those of a row's own values that still matter once the `fixed` columns are set."""
        roles, fixed = self.roles, self.roles.set_by(fixed)
        names = [name for name in [*roles.predictors, *roles.in_offsets] if name not in fixed]
        for group in self.own_groups.values():
            moves = roles.moves_with(group, fixed)
            names += [name for name in group.factor_columns if not (moves and name in fixed)]
        return list(dict.fromkeys(names))

    def for_a_difference(
        self, population: Population, fixed: Collection[str], name: str
    ) -> Population:
        """The fewest rows that give a column's effect: in a linear model, other terms cancel."""
        names = self.columns_read(fixed)
        if self.expectation.is_linear:
            partners = self.roles.partners(name)
            names = [other for other in names if other in partners]
        return population.collapsed(names)

    @one_blas_thread()
    def mean(self, population: Population, setting: Setting) -> Floats:
        total = self.zeros(population)
        for part in self.parts(population):
            rows = self.rows(part, setting)
            if self.expectation.is_linear:
                self.add_eta(total, rows, part.strata, part.shares)
            else:
                self.add_means(total, rows, None, part.strata, part.shares)
        if not self.expectation.is_linear:
            return total
        require_allowed(self.fit.model, ParameterValues(total, self.fit.model.link, {}))
        return self.expectation.at({MEAN: total})

    def of_each_row(self, population: Population, setting: Setting) -> Floats:
        """The rows' own means in the first draw, for a posterior of a single one."""
        parts = (self.rows(part, setting) for part in self.parts(population))
        return np.concatenate([self.expectation.of(rows)[:, 0] for rows in parts])

    def columns(self, population: Population, setting: Setting, key: str) -> Floats:
        """The averages of a block's columns, as strata x columns."""
        total = np.zeros((len(population.labels), self.fit.model.rows.columns[key].values.shape[1]))
        for part in self.parts(population):
            values = self.rows(part, setting).columns[key].values
            accumulate(total, part.strata, part.shares, values)
        return total

    def rows(self, population: Population, setting: Setting) -> Rows:
        """The population as the model's draws multiply it."""
        design, scope = self.fit.design, population.scope(self.roles, setting)
        columns = {key: Columns(design.blocks.values(key, scope)) for key in self._keys}
        for key, group in self.own_groups.items():
            moves = self.roles.moves_with(group, setting)
            codes = group_codes(group, scope) if moves else population.codes(self.roles, group)
            columns[key] = Columns(columns[key].values, *codes)
        return self.fit.model.converted(Rows(Response(), columns, design.blocks.offsets(scope)))

    def zeros(self, population: Population) -> Floats:
        return np.zeros((len(population.labels), self.expectation.posterior.size))

    def parts(self, population: Population) -> Iterator[Population]:
        width = sum(len(self.fit.design.blocks.designs[key].names) for key in self._keys)
        step = max(1, _DESIGN_CELLS // max(width, 8))
        if len(population) <= step:
            yield population
            return
        for start in range(0, len(population), step):
            yield population.take(np.arange(start, min(start + step, len(population))))

    def add_means(
        self, total: Floats, rows: Rows, less: Rows | None, strata: Ints, weights: Floats
    ) -> None:
        """Add the rows' weighted means to their strata, `less` those of other rows."""

        def add(own: Floats, block: slice, places: Ints) -> None:
            means = self.expectation.of(rows[block])
            if less is not None:
                means -= self.expectation.of(less[block])
            accumulate(own, places, weights[block], means)

        in_blocks(total, strata, add)

    def add_eta(self, total: Floats, rows: Rows, strata: Ints, weights: Floats) -> None:
        """Add the rows' weighted linear predictors to their strata, summing the columns first."""
        model, posterior, seed = self.fit.model, self.expectation.posterior, self.expectation.seed
        if MEAN in rows.offsets:
            total += np.bincount(strata, weights * rows.offsets[MEAN], len(total))[:, None]
        placed = without_new_groups(model, rows).columns
        for each in (each for each in model.mean.blocks if each.key in placed):
            sums, their_strata = _summed(placed[each.key], strata, weights)
            for block in row_blocks(len(their_strata), posterior.size):
                eta = each.contribution(sums[block], posterior.blocks[each.key], seed)
                accumulate(total, their_strata[block], np.ones(len(eta)), eta)


def _summed(columns: Columns, strata: Ints, weights: Floats) -> tuple[Columns, Ints]:
    """One row of weighted sums for each stratum and level, and those rows' strata."""
    cells = strata - strata[0]
    if columns.codes is not None:
        cells = joint_codes([strata, columns.codes], len(strata))
    members = np.empty(cells.max() + 1, np.intp)
    members[cells] = np.arange(len(cells))
    if len(members) == 1:
        sums = (weights @ columns.values)[None]
    else:
        sums = np.column_stack([np.bincount(cells, weights * x) for x in columns.values.T])
    return replace(columns[members], values=sums), strata[members]
