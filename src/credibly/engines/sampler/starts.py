"""Where the search for the mode begins, and the size by which each parameter might change."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats, qr_blocks
from credibly.columns import mean_and_sd
from credibly.engines.coordinates import Coordinates
from credibly.engines.curves.starts import curve_starts
from credibly.model import Model, Predictor
from credibly.rows import MEAN
from credibly.stats import weighted

_COLLINEAR = 1e-13


class Starts(NamedTuple):
    """Starting values by name, in several `guesses`, of which the likeliest is first.

    `units` has a typical change in each parameter, and `spreads` one in each predictor's eta.
    """

    guesses: list[dict[str, float]]
    units: dict[str, float]
    spreads: list[float]


class ScaledCoordinates(Coordinates):
    """Coordinates in the starts' units. Each row of `guesses` is a point to search from."""

    def __init__(self, model: Model, names: Sequence[str], starts: Starts) -> None:
        values = np.array([[guess[name] for name in names] for guess in starts.guesses])
        units, is_soft = [starts.units[name] for name in names], np.zeros(len(names), bool)
        # A curve's positive coefficient that has effects beside it grows in step with its
        # coordinate. If it grew exponentially, their sum would lie along a curved ridge.
        beside = {n for each in model.mean.inner if each.latent for n in each.coefficients.names}
        for j in (j for j, name in enumerate(names) if name in beside):
            if np.isfinite((prior := model.priors[names[j]]).lower) and prior.upper == np.inf:
                is_soft[j], units[j] = True, (values[0, j] - prior.lower) / 8
        super().__init__(model, names, values[0], units, is_soft)
        self.guesses = np.ascontiguousarray(self.unconstrained(values.T).T)


def starts_of(model: Model) -> Starts:
    """Return rough values and units for all the parameters, from the outcome and the columns."""
    family, scale, rows = model.family, model.scale, model.rows
    y = family.working(rows.observed)
    values = dict(zip(family.parameter_names, family.start(y), strict=True))
    values |= dict.fromkeys(model.correlation.names if model.correlation else [], 0.0)
    own = family.parameters(scale.noise)
    spreads = {each.name: (each.scale.spread if each.scale else 0) or 1.0 for each in own}
    spreads[MEAN] = (scale.predictor.spread if model.link.has_units else 1.0) or 1.0
    units = {name: abs(value) or spreads.get(name, 1.0) for name, value in values.items()}
    for each in (each for each in own if each.is_threshold or each.follows):
        units[each.name] = 1.0
        if each.is_threshold and MEAN in rows.offsets:
            values[each.name] += float(rows.offsets[MEAN].mean())
    for each in (each for each in own if each.is_baseline):
        units[each.name] = 1.0
        values[each.name] -= float(rows.offsets[MEAN].mean()) if MEAN in rows.offsets else 0.0

    in_curves, own_spreads = curve_starts(model)
    spreads |= own_spreads
    for name in (name for name in own_spreads if model.predictor(name).is_constant):
        is_positive = model.priors[name].lower == 0
        units[name] = in_curves[name] if is_positive else own_spreads[name]

    for predictor in (each for each in model.predictors if each.blocks):
        name, block = predictor.parameter, predictor.coefficients
        level = scale.level if name == MEAN else float(predictor.link.forward(values.get(name, 0)))
        level -= float(rows.offsets[name].mean()) if name in rows.offsets else 0.0
        values |= zip(block.names, _flat(model, predictor, level).tolist(), strict=True)
        units |= zip(block.names, spreads[name] / _sizes(model, block.key), strict=True)
        for latent in predictor.latent:
            term = latent.term
            sizes = _sizes(model, latent.key) if term.effects else np.ones(1)
            sds = term.reach * spreads[name] / 2 / sizes / np.sqrt(term.structure.variance)
            named = {term.sd_names[j]: sds[j] for j in np.flatnonzero(latent.effects_in(name))}
            named |= {key: each.start for key, each in term.hyperparameters.items()}
            named |= dict.fromkeys(term.cor_names, 0.0)
            values |= named
            units |= {key: abs(value) or 1.0 for key, value in named.items()}

    guesses = [values := values | in_curves]
    if family.positive:
        model, y = replace(model, rows=rows[np.flatnonzero(rows.observed)]), y[rows.observed > 0]
    if (estimates := _rough_least_squares(model, y)) is not None:
        fitted = values | dict(zip(model.mean.coefficients.names, estimates.tolist(), strict=True))
        guesses.insert(0 if model.link.is_identity else 1, fitted)
    return Starts(guesses, units, [spreads[each.parameter] for each in model.predictors])


def _sizes(model: Model, key: str) -> Floats:
    """Return each column's root mean square, or 1 if it is all zeros."""
    x = model.rows.columns[key].values
    sizes = np.array([np.hypot(*mean_and_sd(column, None)) for column in x.T])
    return np.where(sizes > 0, sizes, 1.0)


def _flat(model: Model, predictor: Predictor, level: float) -> Floats:
    """Return the coefficients that come nearest to giving every row the same eta."""
    x = model.rows.columns[predictor.coefficients.key].values
    if predictor.coefficients.basis.centring.intercept:
        return level * np.eye(1, x.shape[1])[0]
    if predictor.coefficients.basis.centring.absorbed is not None:
        return np.zeros(x.shape[1])
    sample = x[:: len(x) // 5000 + 1]
    return np.linalg.lstsq(sample, np.full(len(sample), level))[0]


def _rough_least_squares(model: Model, y: Floats) -> Floats | None:
    """Regress the outcome, linearised at its mean, on the columns; None with too few rows.

    The normal equations lose digits that a fit needs, but this only asks for a start.
    """
    scale, trials = model.scale, model.rows.response.trials
    if not model.family.models_mean or model.is_nonlinear:
        return None
    if not model.link.is_identity:
        per_row = 1.0 if trials is None else float(weighted.mean(trials, model.rows.weights))
        errors = y - scale.mean * (1 if trials is None else trials)
        y = scale.level + scale.slope * errors / per_row
    rows = model.rows.linear(y)
    size, y = rows.x.shape[1], rows.y_less_offset
    if weighted.count(y, rows.weights) <= size + 1 or len(y) < size:
        return None
    has_intercept = model.mean.coefficients.basis.centring.intercept
    level = float(weighted.mean(y, rows.weights)) if has_intercept else 0.0
    products = np.zeros((size + 1, size + 1))
    for block in qr_blocks(*rows.x.shape):
        part = np.column_stack([rows.x[block], y[block] - level])
        products += part.T @ (part if rows.weights is None else part * rows.weights[block, None])
    lengths = np.sqrt(np.diag(products)[:-1])
    is_constant = (model.mean.coefficients.basis.centring.sds == 0) & has_intercept
    lengths[(is_constant & (np.arange(size) > 0)) | (lengths == 0)] = np.inf
    values, vectors = np.linalg.eigh(products[:-1, :-1] / lengths / lengths[:, None])
    seen = values > _COLLINEAR * values[-1]
    root = vectors[:, seen] / np.sqrt(values[seen]) / lengths[:, None]
    return root @ (products[-1, :-1] @ root) + level * np.eye(1, size)[0]
