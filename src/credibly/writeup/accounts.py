"""What is compared for each predictor, so that its estimates are true of all that it does.

A straight line gets its slope, and labels are set against their reference. A curve has no one
slope, so it is compared between the values at which it turns.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping, encoded
from credibly.estimates.roles import Roles
from credibly.regression import Fit
from credibly.writeup.forms import Form
from credibly.writeup.shapes import SHORT_RANGE, Shape, levels_off, shapes_along, typical_values

# Of more slopes than this, only the largest are tested for levelling off.
_MOST_TESTED = 8
_MOST_LEVELS, _MOST_PARTNERS, _MOST_DETAILS = 6, 3, 12


@dataclass(frozen=True, eq=False)
class Account:
    """The `estimates` of one term, which answer the `estimand`, and the `shapes` behind them."""

    fit: Fit
    estimand: Estimand
    roles: Roles
    estimates: Estimates
    shapes: list[Shape] = field(default_factory=list)

    @property
    def term(self) -> str:
        return self.estimates.rows[0].term

    @cached_property
    def form(self) -> Form:
        return Form.of(self.roles, self.term)

    @cached_property
    def partners(self) -> list[str]:
        """The columns that the formula lets the term's comparisons vary with, less those held."""
        if self.term not in self.roles.predictors:
            return []
        return [name for name in self.form.partners if name not in (self.estimand.at or {})]

    @property
    def varies_with_time(self) -> bool:
        """True if the estimates are averages of a hazard ratio that changes with time."""
        is_average = self.estimates.average == "hazard" and self.estimates.rows[0].time is None
        return is_average and self.term in self.roles.over_time

    @property
    def values(self) -> Any:
        """The values of the term that the estimand compares, or None if it leaves them open."""
        return as_mapping("terms", self.estimand.terms).get(self.term)

    def means(self, values: Sequence[float] | None = None, shape: Shape | None = None) -> Estimates:
        """Return the averages at the term's levels, or at some `values` along one of its shapes."""
        by = {self.term: self.values if values is None else self._native(self.term, values)}
        return levels_of(self._under(shape), self.estimates, by).means(self.fit)

    def contrasts(self, shape: Shape) -> Estimates:
        """Return the comparisons that sum up one of the term's shapes."""
        terms = {self.term: self._native(self.term, shape.compared)}
        return replace(self._under(shape), terms=terms).effects(self.fit, self.estimates.width)

    def by_partner(self) -> dict[str, Estimates]:
        """Return the same comparisons at typical values of each partner, where they are few."""
        terms = {self.term: self.values}
        found = {}
        for name in self.partners[:_MOST_PARTNERS]:
            values = self._values_of(name)
            if 0 < len(values) * len(self.estimates.rows) <= _MOST_DETAILS:
                by = {name: self._native(name, values)}
                found[name] = replace(self.estimand, terms=terms, by=by).effects(self.fit)
        return found

    @cached_property
    def shapes_by_partner(self) -> list[Shape]:
        """The term's shapes at typical values of one partner, or else its average shapes."""
        by = self.estimates.by
        order = sorted(self.partners, key=lambda n: (n not in by, not self.roles.is_discrete(n)))
        for name in order if self.shapes else []:
            values = self._values_of(name)
            shapes = [
                shape
                for value in values
                for shape in shapes_along(
                    self.fit, self.estimand, self.term, {name: value}, len(values)
                )
            ]
            if shapes:
                return shapes
        return self.shapes

    @property
    def is_told_by_shapes(self) -> bool:
        """True if the `shapes_by_partner` say all that the estimates do, for each value of `by`."""
        shapes = self.shapes_by_partner
        return bool(shapes) and set(self.estimates.by) == set(shapes[0].setting)

    def _values_of(self, name: str) -> list[float]:
        if (given := as_mapping("by", self.estimand.by).get(name)) is not None:
            values = list(encoded(self.roles.covariates[name], given, "by"))
            return values if len(values) <= _MOST_LEVELS else []
        if not self.roles.is_discrete(name):
            return typical_values(self.roles.covariates[name])
        levels = self.roles.levels(name).tolist()
        return levels if len(levels) <= _MOST_LEVELS else []

    def _native(self, name: str, values: Sequence[float]) -> list[object]:
        return [self.roles.covariates[name].native(value) for value in values]

    def _under(self, shape: Shape | None) -> Estimand:
        held = {n: self._native(n, [v])[0] for n, v in (shape.setting if shape else {}).items()}
        return replace(self.estimand, by=None, at={**(self.estimand.at or {}), **held})


def levels_of(estimand: Estimand, estimates: Estimates, by: dict[str, object]) -> Estimand:
    """Return the question about the averages that the `estimates` compare."""
    is_logged = estimates.average in ("geometric mean", "ratio")
    return replace(estimand, by=by, scale="ratio" if is_logged else "difference")


def accounts_of(fit: Fit, estimand: Estimand, width: float) -> list[Account]:
    """Return an account of each of the estimand's terms, which must be given as a mapping."""
    roles, terms = estimand.roles(fit), as_mapping("terms", estimand.terms)
    free = [
        name
        for name, values in terms.items()
        if values is None and name in roles.predictors and name not in estimand.fixed_columns
        if not roles.is_discrete(name)
    ]
    curved = [name for name in free if not Form.of(roles, name).is_straight]
    found: dict[str, Account] = {}
    if straight := {name: values for name, values in terms.items() if name not in curved}:
        every = replace(estimand, terms=straight).effects(fit, width)
        found = {each.term: each for each in accounts_in(fit, estimand, every)}
        curved += _bent_by_the_link(fit, estimand, [found[name] for name in free if name in found])
    for name in curved:
        shapes = shapes_along(fit, estimand, name)
        values: list[Any] = [
            [shape.along.native(value) for value in shape.compared] for shape in shapes
        ]
        parts = [
            replace(estimand, terms={name: own}).effects(fit, width) for own in values or [None]
        ]
        found[name] = Account(fit, estimand, roles, joined_estimates(parts), shapes)
    return [found[name] for name in terms]


def accounts_in(fit: Fit, estimand: Estimand, estimates: Estimates) -> list[Account]:
    """Return an account of each term of some estimates, as they stand."""
    places: dict[str, list[int]] = {}
    for at, row in enumerate(estimates.rows):
        places.setdefault(row.term, []).append(at)
    roles = estimand.roles(fit)
    return [Account(fit, estimand, roles, rows_of(estimates, own)) for own in places.values()]


def rows_of(estimates: Estimates, places: Sequence[int]) -> Estimates:
    """Return some of the estimates."""
    rows = tuple(estimates.rows[at] for at in places)
    return replace(estimates, rows=rows, values=estimates.values[list(places)])


def joined_estimates(parts: Sequence[Estimates]) -> Estimates:
    """Return estimates of one quantity, over one population, as one set."""
    rows = tuple(row for part in parts for row in part.rows)
    return replace(parts[0], rows=rows, values=np.concatenate([part.values for part in parts]))


def _bent_by_the_link(fit: Fit, estimand: Estimand, sloped: Sequence[Account]) -> list[str]:
    """Return the terms that are straight in the formula, but whose slope would overshoot."""
    averages = estimand.averages(fit)
    if averages.expectation.is_linear and averages.scale.is_difference:
        return []
    columns = averages.roles.covariates
    short = [a.term for a in sloped if 0 < np.ptp(columns[a.term].values) < SHORT_RANGE]
    if averages.expectation.is_linear and averages.scale.is_logged:
        return short

    def change(account: Account) -> float:
        slopes = np.median(account.estimates.values, axis=1) - (account.estimates.no_effect or 0)
        return float(np.abs(slopes).max() * columns[account.term].spread)

    longer = (a for a in sloped if np.ptp(columns[a.term].values) >= SHORT_RANGE)
    largest = sorted(longer, key=change)[-_MOST_TESTED:]
    return short + [each.term for each in largest if levels_off(fit, estimand, each.term)]
