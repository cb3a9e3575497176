"""A hurdle as the two models that it is: whether a row is 0, and how large it is if not.

Their likelihoods are separate, so a fault of one is never blamed on the other.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from credibly.advice.checks.algebra import centred
from credibly.advice.checks.fitted_model import FittedModel, Variable
from credibly.advice.checks.remedy import Remedy
from credibly.families import LINKS, YES_OR_NO, ParameterValues
from credibly.formula import Formula
from credibly.formula.terms import Terms
from credibly.predict.covariates import Covariate
from credibly.predict.point_model import PointModel
from credibly.rows import MEAN

# A series is tested whole, since neither part has all of its rows or all of its predictors.
_OF_THE_WHOLE = ("autocorrelation",)
_OF_ZEROS = ("unequal_zeros", "nonlinearity", "interaction", "clustering")


class _Whole(FittedModel):
    def takes(self, check: str) -> bool:
        return check in _OF_THE_WHOLE


class _AboveZero(FittedModel):
    def takes(self, check: str) -> bool:
        return check not in _OF_THE_WHOLE


@dataclass(frozen=True, eq=False)
class Zeros(FittedModel):
    """Whether each row is 0. The formula of the hurdle's `parameter` stands in for the mean's."""

    hurdle: FittedModel = field(kw_only=True)
    parameter: str = field(kw_only=True)

    def takes(self, check: str) -> bool:
        return check in _OF_ZEROS

    @cached_property
    def formula(self) -> Formula:
        assert self.hurdle.formula is not None
        terms = self.hurdle.formula.others.get(self.parameter, Terms(True, (), ()))
        return replace(self.hurdle.formula, mean=terms, others={})

    @cached_property
    def variables(self) -> list[Variable]:
        assert self.fit is not None
        found = self.fit.variables(self.parameter) if self.formula.mean.terms else []
        return [
            Variable(node, centred(self.at_rows(columns)), self._predictor(name))
            for node, name, columns in found
        ]

    @cached_property
    def unused_columns(self) -> list[Covariate]:
        """Groups that differ in size are likely to differ in their zeros too."""
        groups = self.hurdle.formula.groups if self.hurdle.formula else []
        names = (name for g in groups if g.parameter == MEAN for name in g.factor_columns)
        lacking = dict.fromkeys(name for name in names if name not in self.formula.columns)
        return [*(self.column(name, True) for name in lacking), *self.hurdle.unused_columns]

    def remedy(self, *options: Remedy) -> Remedy | None:
        """Return a remedy in which a change to the mean's formula is made to the parameter's."""
        moved = (tuple(t._replace(parameter=self.parameter) for t in o.terms) for o in options)
        return super().remedy(*(Remedy(terms=terms) for terms in moved))


def parts_of_a_hurdle(fitted: FittedModel) -> list[FittedModel]:
    """A hurdle's parts, as models to check apart. Any other model has none."""
    point, fit = fitted.point, fitted.fit
    positive, name = point.family.positive, point.family.chance_of_zero
    if fit is None or positive is None or name is None:
        return []
    shared = fitted.table, fitted.positions
    own = replace(point, family=positive)
    outcome = replace(fitted.outcome, label=f"{fitted.label} (when above 0)")
    above = _AboveZero(fitted.model, own, outcome, *shared, own.mean)

    chance, link = np.broadcast_to(point.parameters[name], (fitted.n, 1)), LINKS["logit"]
    columns = fit.frame.rows.columns.get(name)
    x = np.ones((fitted.n, 1)) if columns is None else fitted.at_rows(columns.values)
    own = PointModel(
        YES_OR_NO, ParameterValues(link.forward(chance), link, {}), 1.0 * (point.y == 0), x
    )
    outcome = replace(fitted.outcome, label=f"{fitted.label} being 0", discrete=True, masses=None)
    zeros = Zeros(fitted.model, own, outcome, *shared, own.mean, hurdle=fitted, parameter=name)

    whole = _Whole(fitted.model, point, fitted.outcome, *shared, fitted.mean, fitted.order)
    return [above.of_rows(np.flatnonzero(point.y)), *[zeros] * bool(own.y.any()), whole]
