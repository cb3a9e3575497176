"""The parameters of a curve, in words."""

from collections.abc import Iterator

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.errors import capitalised, joined
from credibly.formula.nodes import Name, columns_of
from credibly.formula.nonlinear import CurveTerm
from credibly.model import Predictor
from credibly.predict.covariates import Covariate
from credibly.regression import Fit
from credibly.stats.intervals import median_and_interval
from credibly.writeup.sentences import Style

_MOST_LEVELS, _MOST_PARAMETERS = 8, 12


def of_a_curve(fit: Fit, style: Style) -> Iterator[str]:
    """Yield a sentence on each parameter of the mean's curve: by level, if it has one factor."""
    if (curve := fit.design.formula.curve) is None:
        return
    scale = fit.model.family.scale_of_eta(fit.model.link)
    opening = f"In the curve{f', which is on the {scale} scale' * (scale != 'identity')}, "
    for name in curve.names[:_MOST_PARAMETERS]:
        predictor, (subject, unit) = fit.model.predictor(name), _subject(fit, curve, name, style)
        values = [
            style.number(median_and_interval(draws, style.width).tolist(), unit) + where
            for where, draws in _values(fit, curve, predictor, style)
        ]
        groups = [style.words.name(term.name) for term in predictor.group_terms]
        typical = f", for a typical {joined(list(dict.fromkeys(groups)))}" * bool(groups)
        yield capitalised(f"{opening}{subject} {style.voice.one} {joined(values)}{typical}.")
        opening = ""
    yield from filter(None, [curve.note])


def _subject(fit: Fit, curve: CurveTerm, name: str, style: Style) -> tuple[str, str]:
    """Return the words for a parameter, and the column whose unit it has, if any."""
    if curve.axis is None or name not in curve.roles:
        return f"the parameter {name}", ""
    role, formula = curve.roles[name], fit.design.formula
    axis = curve.axis.name if isinstance(curve.axis, Name) else str(curve.axis)
    is_plain = fit.model.family.scale_of_eta(fit.model.link) == "identity"
    unit = {"x": axis, "y": formula.outcome_label * is_plain}.get(role.unit, "")
    return f"{role.meaning.format(x=style.words.name(axis))} ({name})", unit


def _values(
    fit: Fit, curve: CurveTerm, predictor: Predictor, style: Style
) -> list[tuple[str, Floats]]:
    """Return a parameter's draws at each level of its one factor, or else on average."""
    model, name = fit.model, predictor.parameter
    if predictor.is_constant:
        return [("", fit.posterior.constant(name))]
    rows, formula = model.rows.without([b.key for b in predictor.groups]), fit.design.formula
    nodes = [*curve.formulas[name].variables, *formula.offsets_of(name)]
    nodes += [node for each in formula.nonlinear if each.parameter == name for node in each.term]
    nodes += [spec.call for spec in formula.curves if spec.parameter == name]
    columns = columns_of(nodes)
    if len(columns) == 1:
        (column,) = columns
        own = Covariate.of_value(column, fit.design.kinds[column], fit.frame.scope.columns[column])
        if len(own.distinct) <= (
            _MOST_LEVELS if own.is_factor or column in formula.factor_columns else 2
        ):
            firsts = np.unique(own.values, return_index=True)[1]
            places = (f" where {style.equals(column, own.describe(x))}" for x in own.distinct)
            return list(zip(places, predictor.eta(rows[firsts], fit.posterior, 0), strict=True))
    if not columns:
        return [("", predictor.eta(rows[:1], fit.posterior, 0)[0])]
    weights = rows.weights_or_ones
    blocks = row_blocks(len(rows), fit.posterior.size)
    total = sum(weights[b] @ predictor.eta(rows[b], fit.posterior, 0) for b in blocks)
    return [(" on average over the rows", total / weights.sum())]
