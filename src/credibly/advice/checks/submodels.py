"""The simpler models within a model, each of which can be checked as a model of its own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats
from credibly.families import LINKS, YES_OR_NO, ParameterValues
from credibly.formula import Formula
from credibly.formula.terms import Terms
from credibly.predict.covariates import Covariate
from credibly.predict.point_model import PointModel
from credibly.rows import MEAN


def main(fitted: FittedModel) -> list[FittedModel]:
    """Return the submodels that the mean's formula describes, such as a hurdle's rows above 0."""
    if fitted.fit is None or (positive := fitted.point.family.positive) is None:
        return categories(fitted)
    point = replace(fitted.point, family=positive)
    outcome = replace(fitted.outcome, label=f"{fitted.label} (when above 0)")
    above = replace(fitted, point=point, outcome=outcome, mean=point.mean)
    return [above.of_rows(np.flatnonzero(point.y))]


def categories(fitted: FittedModel) -> list[FittedModel]:
    """Return a submodel for each of the six commonest unordered categories, or else the model.

    Of competing causes it returns each, with the others' events as censoring.
    """
    point, parts = fitted.point, []
    if causes := point.family.causes:
        for cause, (family, at) in zip(
            causes, point.family.by_cause(point.parameters), strict=True
        ):
            own = PointModel(family, at, point.recorded, point.x, seed=point.seed).completed()
            outcome = replace(fitted.outcome, label=f"{fitted.label} to {cause}")
            parts.append(replace(fitted, point=own, outcome=outcome, mean=own.mean, cause=cause))
        return parts
    if fitted.fit is None or point.family.kind != "unordered":
        return [fitted]
    shares, levels = point.family.probabilities(point.parameters), fitted.fit.design.outcome_levels
    # Of two categories, each says all that the other does.
    for code in np.argsort(-shares.sum(axis=(1, 2)))[: 1 if len(levels) == 2 else 6]:
        label = f"{fitted.label} being {levels[code]}"
        outcome = replace(fitted.outcome, label=label, values=1.0 * (fitted.outcome.values == code))
        own = _yes_or_no(shares[code], 1.0 * (point.y == code), point.x)
        parts.append(replace(fitted, point=own, outcome=outcome, mean=shares[code, :, 0]))
    return parts


def _yes_or_no(chance: Floats, y: Floats, x: Floats) -> PointModel:
    eta = LINKS["logit"].forward(chance.clip(1e-12, 1 - 1e-12))
    return PointModel(YES_OR_NO, ParameterValues(eta, LINKS["logit"], {}), y, x)


@dataclass(frozen=True, eq=False)
class _Zeros(FittedModel):
    """A model of whether each row is 0, in which the `parameter` stands in for the mean."""

    hurdle: FittedModel = field(kw_only=True)

    @cached_property
    def formula(self) -> Formula:
        assert self.hurdle.formula is not None
        terms = self.hurdle.formula.others.get(self.parameter, Terms(True, (), ()))
        return replace(self.hurdle.formula, mean=terms, others={}, nonlinear=())

    @cached_property
    def unused_columns(self) -> list[Covariate]:
        """Return the mean's groups too, since groups that differ in size may differ in zeros."""
        groups = self.hurdle.formula.groups if self.hurdle.formula else []
        names = (name for g in groups if g.parameter == MEAN for name in g.factor_columns)
        lacking = dict.fromkeys(name for name in names if name not in self.formula.columns)
        return [*(self.column(name, True) for name in lacking), *self.hurdle.unused_columns]

    def remedy(self, *options: Remedy) -> Remedy | None:
        """Return the first remedy that can be fitted, with its terms moved to this parameter."""
        moved = (tuple(t._replace(parameter=self.parameter) for t in o.terms) for o in options)
        return super().remedy(*(Remedy(terms=terms) for terms in moved))


def zeros(fitted: FittedModel) -> list[FittedModel]:
    """Return the submodel of a hurdle's zeros, as a yes-or-no outcome, or none for no hurdle."""
    point, name = fitted.point, fitted.point.family.chance_of_zero
    if fitted.fit is None or name is None or point.y.all():
        return []
    chance = np.broadcast_to(point.parameters[name], (fitted.n, 1))
    own = _yes_or_no(chance, 1.0 * (point.y == 0), fitted.design_of(name))
    outcome = replace(fitted.outcome, label=f"{fitted.label} being 0", discrete=True, masses=None)
    rows = fitted.table, fitted.labels, fitted.positions
    return [_Zeros(fitted.model, own, outcome, *rows, own.mean, parameter=name, hurdle=fitted)]


def groups(fitted: FittedModel) -> list[FittedModel]:
    """Return the random intercepts of each grouping as data, with the group-level columns.

    The intercepts absorb any misfit between groups, so the rows' residuals cannot show it.
    """
    names = sorted(fitted.formula.grouping_columns) if fitted.formula else []
    return [model for name in names if (model := _intercepts(fitted, name))]


def _intercepts(fitted: FittedModel, name: str) -> FittedModel | None:
    grouping = fitted.column(name, as_labels=True)
    present, first, codes = np.unique(grouping.values, return_index=True, return_inverse=True)

    def is_constant(values: Floats) -> bool:
        return bool((values == values[first][codes]).all())

    own = [v for v in fitted.variables if all(map(is_constant, (v.predictor.values, v.columns)))]
    unused = [column for column in fitted.unused_columns if is_constant(column.values)]
    is_testable = len(first) >= 12 and (own or unused)
    if not (is_testable and fitted.fit) or (effects := fitted.fit.group_levels(name)) is None:
        return None
    x = fitted.point.x[first][:, [is_constant(column) for column in fitted.point.x.T]]
    means, sds = effects.loc[[grouping.levels[int(c)] for c in present], ["mean", "sd"]].T.values
    # Undoing the shrinkage gives what each group's own rows say, which is surer for a large group.
    variance = np.mean(means**2 + sds**2)
    reliability = np.maximum(1 - sds**2 / variance, 0.02)
    point = PointModel.standard(means / reliability, np.column_stack([x, np.ones(len(x))]))
    sigma = np.sqrt(variance / reliability)[:, None]
    point = replace(point, parameters=replace(point.parameters, others={"sigma": sigma}))
    model = replace(fitted.of_rows(first), point=point, unit=name)
    vars(model)["variables"] = [variable.of_rows(first) for variable in own]
    vars(model)["unused_columns"] = [replace(c, values=c.values[first]) for c in unused]
    return model


SUBMODELS: dict[str, Callable[[FittedModel], list[FittedModel]]] = {
    "whole": lambda fitted: [fitted],
    **{each.__name__: each for each in (main, categories, zeros, groups)},
}
