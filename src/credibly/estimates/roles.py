"""What each column does in a model: which are predictors, and how the formula reads them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.formula import Design, Frame
from credibly.formula.functions import LABELLING
from credibly.formula.groups import GroupSpec
from credibly.formula.latent import LatentSpec, kind_of
from credibly.formula.nodes import Binary, Call, Name, Node, Unary, columns_of, names_in, walk
from credibly.formula.terms import Term
from credibly.predict.covariates import Covariate

_STEP_FUNCTIONS = {"floor", "ceiling", "round", "ifelse", *LABELLING}
_SMOOTH_OPERATORS = {"*", "/", "^", "+", "-"}


@dataclass(frozen=True, eq=False)
class Roles:
    """What each column of the fitted `frame` does in the formulas of some `parameters`."""

    design: Design
    frame: Frame
    parameters: Collection[str]

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", self.design.formula.with_inner(self.parameters))

    @cached_property
    def covariates(self) -> dict[str, Covariate]:
        """The columns that can be set to a value, by name."""
        design, factors = self.design, set(map(_labelled_column, self._variables))
        return {
            name: Covariate.of_value(
                name,
                design.kinds[name],
                self.frame.scope.columns[name],
                is_factor=name in factors or name in self.only_grouping,
                weights=self.frame.rows.response.observations,
            )
            for name in dict.fromkeys([*design.formula.predictor_columns, *self.only_grouping])
        }

    @cached_property
    def fixed_terms(self) -> list[Term]:
        formulas = self.design.formula.predictors
        own = [terms for name, terms in formulas.items() if name in self.parameters]
        joint = [t.term for t in self.design.formula.nonlinear if t.parameter in self.parameters]
        linear = (term for terms in own for term in terms.terms)
        return [*joint, *linear, *((spec.call,) for spec in self.curves)]

    @cached_property
    def curves(self) -> list[LatentSpec]:
        return [spec for spec in self.design.formula.curves if spec.parameter in self.parameters]

    @cached_property
    def groups(self) -> list[GroupSpec]:
        return [group for group in self.design.formula.groups if group.parameter in self.parameters]

    @cached_property
    def _variables(self) -> list[Node]:
        terms = [*self.fixed_terms, *(term for g in self.groups for term in g.effects.terms)]
        return list(dict.fromkeys(node for term in terms for node in term))

    @cached_property
    def _offsets(self) -> list[Node]:
        formula = self.design.formula
        return [
            n for p in formula.predictors if p in self.parameters for n in formula.offsets_of(p)
        ]

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that have an effect on the mean."""
        return columns_of(self._variables)

    @cached_property
    def usual_terms(self) -> list[str]:
        """The predictors whose effects are given by default: those that are not only strata."""
        strata = self.design.formula.strata
        return [n for n in self.predictors if any(node not in strata for node in self.reading(n))]

    @cached_property
    def over_time(self) -> list[str]:
        """The columns of tv() and strata(), whose hazard ratios change with time."""
        terms = self.design.formula.over_time
        return columns_of(terms.variables if terms else [])

    @cached_property
    def in_offsets(self) -> list[str]:
        return columns_of(self._offsets)

    @cached_property
    def varying_by_group(self) -> list[str]:
        return columns_of([node for group in self.groups for node in group.effects.variables])

    @cached_property
    def only_grouping(self) -> list[str]:
        formula = self.design.formula
        return [name for name in formula.grouping_columns if name not in formula.predictor_columns]

    def partners(self, name: str) -> set[str]:
        """Return the columns on which a column's effect on a linear predictor depends.

        It is among them itself only if it is inside a function.
        """
        if name in self.varying_by_group or any(name in g.factor_columns for g in self.groups):
            return set(self.design.kinds)
        shared = (columns_of(term) for term in self.terms_with(name))
        return {
            other for names in shared for other in names if other != name or not self.is_bare(name)
        }

    def is_discrete(self, name: str) -> bool:
        return self.covariates[name].has_few_values(2)

    def is_bare(self, name: str) -> bool:
        """Return whether the column is never inside a function."""
        return all(node == Name(name) for node in self.reading(name))

    def is_stepped(self, name: str) -> bool:
        """Return whether the formula can jump as the column grows."""
        parts = (part for node in self.reading(name) for part in walk(node))
        return any(_jumps(part) and name in names_in(part) for part in parts)

    def levels(self, name: str) -> Floats:
        """Return the values of a discrete column, the model's reference level first."""
        covariate = self.covariates[name]
        for node in (node for node in self._variables if _labelled_column(node) == name):
            place = {level: at for at, level in enumerate(self.design.learnt[f"levels of {node}"])}
            order = [place.get(covariate.describe(value), 0) for value in covariate.distinct]
            return covariate.distinct[np.argsort(order, kind="stable")]
        return covariate.distinct

    def moves_with(self, group: GroupSpec, names: Collection[str]) -> bool:
        """Return whether setting these columns puts a row in another group of the term.

        A treatment that helps to name the plots, as in (1 | block:variety), does not: the plots'
        own luck would count as its effect.
        """
        columns, names = group.factor_columns, self.set_by(names)
        if any(name in names and name in self.only_grouping for name in columns):
            return True
        return all(name in names and self.covariates[name].is_factor for name in columns)

    def set_by(self, names: Collection[str]) -> set[str]:
        """Return these columns, and the groups that any of them is nested in."""
        return {*names, *(outer for name in names for outer in self._outer_groups(name))}

    def with_outer_groups(self, setting: Mapping[str, Any]) -> dict[str, Any]:
        """Return the setting with outer groups too: a row in a school is in its district."""
        implied = {
            outer: levels[np.searchsorted(self.covariates[name].distinct, value)]
            for name, value in setting.items()
            for outer, levels in self._outer_groups(name).items()
            if value in self.covariates[name].distinct
        }
        return {**implied, **setting}

    def _outer_groups(self, name: str) -> dict[str, Floats]:
        return self._nesting[name] if name in self.only_grouping else {}

    @cached_property
    def _nesting(self) -> dict[str, dict[str, Floats]]:
        """The groupings in which each grouping column is nested, with each level's place there."""
        nesting: dict[str, dict[str, Floats]] = {name: {} for name in self.only_grouping}
        for name, outer in permutations(self.only_grouping, 2):
            inner, values = self.covariates[name], self.covariates[outer].values
            codes, levels = inner.codes, inner.distinct.copy()
            levels[codes] = values
            if (levels[codes] == values).all():
                nesting[name][outer] = levels
        return nesting

    def reading(self, name: str) -> list[Node]:
        """Return the variables and offsets that read a column."""
        return [node for (node,) in self._by_column[0].get(name, [])]

    def terms_with(self, name: str) -> list[Term]:
        """Return the fixed terms and offsets that read a column."""
        return self._by_column[1].get(name, [])

    @cached_property
    def _by_column(self) -> tuple[dict[str, list[Term]], dict[str, list[Term]]]:
        """The variables and terms of each column, so that wide models are not searched often."""
        offsets = [(node,) for node in self._offsets]
        variables = [(node,) for node in self._variables]
        return _indexed([*variables, *offsets]), _indexed([*self.fixed_terms, *offsets])


def _indexed(terms: list[Term]) -> dict[str, list[Term]]:
    index: dict[str, list[Term]] = {}
    for term in terms:
        for name in columns_of(term):
            index.setdefault(name, []).append(term)
    return index


def _labelled_column(node: Node) -> str | None:
    """Return the column k of factor(k) or relevel(factor(k), 2), or else None."""
    if not (isinstance(node, Call) and node.function in LABELLING):
        return None
    inner = next(argument for key, argument in node.arguments if key in (None, "x"))
    return inner.name if isinstance(inner, Name) else _labelled_column(inner)


def _jumps(node: Node) -> bool:
    if isinstance(node, Call):
        return kind.has_levels if (kind := kind_of(node)) else node.function in _STEP_FUNCTIONS
    return isinstance(node, Binary | Unary) and node.operator not in _SMOOTH_OPERATORS
