"""Estimates that the data do not determine, and the empty cells that are the usual reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.arrays import Floats
from credibly.errors import counted
from credibly.estimates.averages import Averages
from credibly.estimates.population import Population, Setting
from credibly.estimates.roles import Roles
from credibly.formula.nodes import columns_of
from credibly.formula.values import Labels
from credibly.predict.covariates import numbers_of
from credibly.stats.distinct import joint_codes

PRIOR_DECIDES = "prior decides"
_Cell = tuple[str, ...]
# In columns of size 1: an eigenvalue that is only rounding, and a move that is more than that.
_NULL, _UNSEEN = 1e-13, 1e-6


@dataclass(frozen=True, eq=False)
class Cells:
    """The finder of estimates that the fitted rows do not determine, such as empty cells'."""

    averages: Averages

    @property
    def roles(self) -> Roles:
        return self.averages.roles

    @cached_property
    def _null_spaces(self) -> dict[str, Floats]:
        """The changes in each block's coefficients that no fitted row sees, if it has any."""
        spaces = {}
        own = (inner for p in self.averages.expectation.predictors for inner in (p, *p.inner))
        for each in (each for each in own if each.blocks):
            x = self.averages.fit.model.rows.columns[each.coefficients.key].values
            gram = x.T @ x / len(x)
            sizes = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
            values, vectors = np.linalg.eigh(gram / np.outer(sizes, sizes))
            if (is_null := values < _NULL * values.max(initial=0)).any():
                spaces[each.coefficients.key] = vectors[:, is_null] / sizes[:, None]
        return spaces

    def notes(
        self,
        population: Population,
        settings: Sequence[Setting],
        term: str | None = None,
        step: float = 1.0,
    ) -> list[tuple[str, ...]]:
        """Return a note for each stratum in which the prior decides a mean, or a comparison.

        For a difference, `term` is the column that differs. A slope's `step` is less than 1.
        """
        if not self._null_spaces:
            return [()] * len(population.labels)
        reaches = [
            np.hstack(
                [self.averages.columns(population, s, k) @ n for k, n in self._null_spaces.items()]
            )
            for s in settings
        ]
        # What the two have in common cancels only in a difference of linear predictors.
        cancels = term is not None and self.averages.expectation.is_linear
        parts = [(reaches[-1] - reaches[0]) / step, *([] if cancels else reaches)]
        is_open = np.abs(np.hstack(parts)).max(axis=1) > _UNSEEN
        empty = zip(
            *(self._empty(population, each, term if cancels else None) for each in settings),
            strict=True,
        )
        return [
            (_in_words([cell for each in cells for cell in each]),) * bool(flag)
            for flag, cells in zip(is_open, empty, strict=True)
        ]

    @cached_property
    def _products(self) -> list[tuple[str, ...]]:
        """The sets of discrete columns that share a term."""
        named = map(columns_of, self.roles.fixed_terms)
        discrete = dict.fromkeys(tuple(filter(self.roles.is_discrete, names)) for names in named)
        return [names for names in discrete if len(names) > 1]

    @cached_property
    def _filled(self) -> dict[tuple[str, ...], set[_Cell]]:
        fitted = Population.of(self.roles.frame)
        return {
            names: {cell for _, cell in self._found(fitted, {}, names)} for names in self._products
        }

    def _empty(self, population: Population, changes: Setting, term: str | None) -> list[list[str]]:
        """Return the cells that each stratum's rows are put in and that no fitted row has."""
        setting = {name: to for name, to in changes.items() if isinstance(to, float | int)}
        found: list[list[str]] = [[] for _ in population.labels]
        matter = self.roles.covariates if term is None else {term, *self.roles.partners(term)}
        for names in (names for names in self._products if all(n in matter for n in names)):
            for stratum, cell in self._found(population, setting, names):
                if cell not in self._filled[names]:
                    parts = (f"{name} = {level}" for name, level in zip(names, cell, strict=True))
                    found[stratum].append(" with ".join(parts))
        return found

    def _found(
        self, population: Population, setting: Mapping[str, float], names: tuple[str, ...]
    ) -> list[tuple[int, _Cell]]:
        own = {name: numbers_of(population.columns[name]) for name in names if name not in setting}
        codes = joint_codes([population.strata, *own.values()], len(population))

        def level(name: str, row: int) -> str:
            if name in own and isinstance(column := population.columns[name], Labels):
                return column.levels[column.codes[row]]
            return self.roles.covariates[name].describe(
                own[name][row] if name in own else setting[name]
            )

        return [
            (int(population.strata[row]), tuple(level(name, row) for name in names))
            for row in np.unique(codes, return_index=True)[1]
        ]


def _in_words(cells: list[str]) -> str:
    if not (cells := list(dict.fromkeys(cells))):
        return (
            "The data cannot tell this apart from other terms, which always go with it, so the "
            f"{PRIOR_DECIDES} it. Remove the redundant term."
        )
    which = "an empty cell" if len(cells) == 1 else counted(len(cells), "empty cell")
    return (
        f"Rests on {which}: no fitted row has {', or '.join(cells[:3])}"
        f"{', among others' * (len(cells) > 3)}. The {PRIOR_DECIDES} that part."
    )
