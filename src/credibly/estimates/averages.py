"""The expected outcome, averaged over a population whose columns have been set or moved."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, Ints, row_blocks
from credibly.estimates.population import Population, Setting
from credibly.estimates.roles import Roles
from credibly.estimates.scales import Scale
from credibly.estimates.sums import accumulate, in_blocks
from credibly.families import ParameterValues
from credibly.fitting import FitRecord
from credibly.formula.frame import NEW_GROUPS, Groups, chosen_groups
from credibly.formula.groups import GroupSpec
from credibly.predict.expectation import Expectation
from credibly.predict.parameters import require_allowed, without_new_groups
from credibly.rows import MEAN, Columns, Response, Rows
from credibly.stats.distinct import joint_codes
from credibly.threads import one_blas_thread

# How much of the design is built at once.
_DESIGN_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class Averages:
    """A fit's averages of a `scale`'s quantity over populations, as strata x layers x draws.

    Each row has a level in the terms of `own_groups`, by key. With `groups` of None or "new" the
    other terms are integrated out, and otherwise their effects are 0.
    """

    fit: FitRecord
    scale: Scale
    expectation: Expectation
    roles: Roles
    groups: Groups | None
    own_groups: dict[str, GroupSpec]

    @classmethod
    def of(cls, fit: FitRecord, scale: Scale, groups: Groups | None, seed: int) -> "Averages":
        expectation = Expectation(fit.model, fit.posterior, seed, scale.quantity)
        roles = Roles(fit.design, fit.frame, [each.parameter for each in expectation.predictors])
        groups = None if groups is None else fit.design.checked_groups(groups)
        chosen = chosen_groups(fit.design.formula, groups or False)
        own = {key: group for key, group in chosen.items() if group in roles.groups}
        return cls(fit, scale, expectation, roles, groups, own)

    def naming(self, names: Collection[str], held: Collection[str] = ()) -> "Averages":
        """Return the averages for a question that sets the columns `names`, and keeps the `held`.

        By default, a group term keeps its fitted effects when those columns settle its level.
        """
        if self.groups is not None:
            return self
        roles, every = self.roles, chosen_groups(self.fit.design.formula, True)
        terms = {key: group for key, group in every.items() if group in roles.groups}
        # Setting a number, such as the year of a trend, moves no row to another group.
        labels = [n for n in names if n in roles.covariates and roles.covariates[n].is_factor]
        known = roles.set_by([*labels, *held]) | {*self.own_columns}
        known |= {name for g in terms.values() if not g.is_sample for name in g.factor_columns}
        own = {key: group for key, group in terms.items() if {*group.factor_columns} <= known}
        # A class that is known only within its school needs each row's school too.
        placed = {name for group in own.values() for name in group.factor_columns}
        for name in (name for name in names if name in roles.only_grouping and name not in placed):
            known |= {
                n for g in terms.values() if name in g.factor_columns for n in g.factor_columns
            }
        own = {key: group for key, group in terms.items() if {*group.factor_columns} <= known}
        return self if own == self.own_groups else replace(self, own_groups=own)

    @property
    def own_columns(self) -> list[str]:
        """The columns that place a row in its `own_groups`."""
        return [name for group in self.own_groups.values() for name in group.factor_columns]

    @cached_property
    def new_groups(self) -> dict[str, GroupSpec]:
        """The terms that are integrated out, by key."""
        every = chosen_groups(self.fit.design.formula, self.groups in (None, NEW_GROUPS))
        return {
            k: g for k, g in every.items() if g in self.roles.groups and k not in self.own_groups
        }

    @cached_property
    def _keys(self) -> list[str]:
        """The keys of the blocks that the quantity depends on."""
        designs, groups = self.fit.design.blocks.designs, {*self.own_groups, *self.new_groups}
        return [
            key
            for key, design in designs.items()
            if design.parameter in self.roles.parameters
            if key in groups or not (design.term and design.term.is_grouping)
        ]

    def columns_read(self, fixed: Collection[str]) -> list[str]:
        """Return the columns whose own values still matter once the `fixed` ones are set."""
        roles, fixed = self.roles, self.roles.set_by(fixed)
        names = [name for name in [*roles.predictors, *roles.in_offsets] if name not in fixed]
        for group in self.own_groups.values():
            moves = roles.moves_with(group, fixed)
            names += [name for name in group.factor_columns if not (moves and name in fixed)]
        return list(dict.fromkeys(names))

    def for_a_difference(
        self, population: Population, fixed: Collection[str], name: str
    ) -> Population:
        """Return the population merged into the fewest rows that still give a column's effect."""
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
                self.add_eta(total[:, 0], rows, part.strata, part.shares)
            else:
                self.add_means(total, rows, None, part.strata, part.shares)
        if not self.expectation.is_linear:
            return total
        require_allowed(self.fit.model, ParameterValues(total[:, 0], self.fit.model.link, {}))
        return self.expectation.at({MEAN: total[:, 0]}).swapaxes(0, 1)

    def of_draws(self, draws: Ints) -> "Averages":
        """Return the same averages in only some of the draws."""
        posterior = self.expectation.posterior.take(draws)
        return replace(self, expectation=replace(self.expectation, posterior=posterior))

    @cached_property
    def at_the_centre(self) -> "Averages":
        """The same averages at the posterior mean alone."""
        posterior = self.expectation.posterior.averaged()
        return replace(self, expectation=replace(self.expectation, posterior=posterior))

    def of_each_row(
        self, population: Population, setting: Setting, reduce: Callable[[Floats], Floats]
    ) -> Floats:
        """Return one number for each row, which `reduce` makes from layers x rows x draws."""
        parts = (self.rows(part, setting) for part in self.parts(population))
        return np.concatenate([reduce(self.expectation.of(rows)) for rows in parts])

    def columns(self, population: Population, setting: Setting, key: str) -> Floats:
        """Return the averages of a block's columns, as strata x columns."""
        total = np.zeros((len(population.labels), self.fit.model.rows.columns[key].values.shape[1]))
        for part in self.parts(population):
            values = self.rows(part, setting).columns[key].values
            accumulate(total, part.strata, part.shares, values)
        return total

    def rows(self, population: Population, setting: Setting) -> Rows:
        """Return the model's design for a population, with some columns changed by `setting`."""
        design, scope = self.fit.design, population.scope(self.roles, setting)
        every = chosen_groups(design.formula, True)
        columns = {key: design.blocks.columns(key, scope, key not in every) for key in self._keys}
        for key, group in self.own_groups.items():
            moves = self.roles.moves_with(group, setting)
            codes = group.codes(scope) if moves else population.codes(self.roles, group)
            columns[key] = Columns(columns[key].values, *codes)
        rows = Rows(Response(), columns, design.blocks.offsets(scope))
        return self.fit.model.converted(rows.without(every.keys() - columns.keys()))

    def zeros(self, population: Population) -> Floats:
        expectation = self.expectation
        return np.zeros((len(population.labels), expectation.layers, expectation.posterior.size))

    @cached_property
    def rows_in_a_part(self) -> int:
        """The most rows whose design is built at once."""
        width = sum(len(self.fit.design.blocks.designs[key].names) for key in self._keys)
        return max(1, _DESIGN_CELLS // max(width, 8))

    def parts(self, population: Population) -> Iterator[Population]:
        step = self.rows_in_a_part
        if len(population) <= step:
            yield population
            return
        for start in range(0, len(population), step):
            yield population.take(np.arange(start, min(start + step, len(population))))

    def add_means(
        self, total: Floats, rows: Rows, less: Rows | None, strata: Ints, weights: Floats
    ) -> None:
        """Add the rows' weighted values to their strata, `less` those of other rows."""
        order = self.order(rows, strata)

        def add(own: Floats, run: slice, places: Ints) -> None:
            which = order[run]
            others = None if less is None else less[which]
            for block, values in self.expectation.blocks(rows[which], others):
                accumulate(own, places[block], weights[which[block]], values)

        in_blocks(total, strata, add, self.expectation.rows_at_once(rows))

    def order(self, rows: Rows, strata: Ints) -> Ints:
        """Return an order within strata that puts like rows together, if that saves time."""
        model, expectation = self.fit.model, self.expectation
        if not expectation.is_costly(rows) or len(rows) <= expectation.rows_at_once(rows):
            return np.arange(len(rows))
        placed, centre = without_new_groups(model, rows), expectation.posterior.averaged()
        return np.lexsort((model.mean.eta(placed, centre, expectation.seed)[:, 0], strata))

    def add_eta(self, total: Floats, rows: Rows, strata: Ints, weights: Floats) -> None:
        """Add the rows' weighted linear predictors to their strata, summing the columns first."""
        model, posterior, seed = self.fit.model, self.expectation.posterior, self.expectation.seed
        if MEAN in rows.offsets:
            total += np.bincount(strata, weights * rows.offsets[MEAN], len(total))[:, None]
        for each, columns in model.mean.columns_in(without_new_groups(model, rows)):
            sums, their_strata = _summed(columns, strata, weights)
            for block in row_blocks(len(their_strata), posterior.size):
                eta = each.contribution(sums[block], posterior.blocks[each.key], seed)
                accumulate(total, their_strata[block], np.ones(len(eta)), eta)


def _summed(columns: Columns, strata: Ints, weights: Floats) -> tuple[Columns, Ints]:
    """Return one row of weighted sums for each stratum and level, and those rows' strata."""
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
