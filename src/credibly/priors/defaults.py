"""Default priors for coefficients, group terms and ar()."""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats, qr_blocks
from credibly.priors.assignment import Parameter
from credibly.priors.distributions import Prior
from credibly.rows import ColumnScales, GroupRows
from credibly.stats import weighted

_WIDTH = 2.5
# A prior is contradicted by an estimate this many of its sds away, after this many standard errors.
_CONFLICT = 2.0
# In sds of the predictor, and in means of the prior.
_FAR_FROM_ZERO, _FAR_IN_THE_TAIL = 10.0, 8.0
_COLLINEAR = 1e-13


def coefficient_parameters(
    names: tuple[str, ...],
    columns: ColumnScales,
    spread: float,
    centre: float,
    estimates: tuple[Floats, Floats],
) -> list[Parameter]:
    """Normal priors for a linear predictor of the given `centre` and `spread`.

    rstanarm's scales ignore offsets, a missing intercept, and columns that nearly cancel, such as
    a year and its square. There they overrule the data without a sign, so a prior that the
    least-squares `estimates` (and their standard errors) contradict is widened to reach them.
    """
    scales = _WIDTH * spread / np.where(columns.sds > 0, columns.sds, 1.0)
    means = np.zeros_like(scales)
    means[: columns.intercept] = centre
    distances = np.abs(estimates[0] - means)
    widened = distances - _CONFLICT * estimates[1] > _CONFLICT * scales
    scales = np.where(widened, distances, scales)
    return [
        Parameter(
            name,
            Prior("normal", (float(means[j]), float(scales[j]))) if spread > 0 else None,
            is_slope=j >= columns.intercept,
            is_widened=bool(widened[j]),
        )
        for j, name in enumerate(names)
    ]


def sigma_parameters(
    names: tuple[str, ...], columns: ColumnScales, spread: float
) -> list[Parameter]:
    """For log sigma. With no intercept, each coefficient must be able to reach log `spread`."""
    if not spread > 0:
        return [Parameter(name, None) for name in names]
    level = float(np.log(spread))
    scales = 1 / np.where(columns.sds > 0, columns.sds, 1.0)
    if not columns.intercept:
        scales = np.maximum(scales, abs(level) / np.where(columns.peaks > 0, columns.peaks, 1.0))
    priors = [Prior("normal", (0.0, scale)) for scale in scales.tolist()]
    priors[: columns.intercept] = [Prior("normal", (level, _WIDTH))] * columns.intercept
    return [Parameter(name, prior) for name, prior in zip(names, priors, strict=True)]


def group_parameters(group: GroupRows, weights: Floats | None, spread: float) -> list[Parameter]:
    term = group.term
    scales = ColumnScales.of(group.z, weights, intercept=term.effects[0] == "Intercept")
    sds = [
        Parameter(name, Prior("exponential", ((sd or 1) / spread,)) if spread else None, lower=0)
        for name, sd in zip(term.sd_names, scales.sds.tolist(), strict=True)
    ]
    # The groups' intercepts are at 0. If that is far from the data, any slopes need intercepts
    # that the priors rule out, and the slopes' sd would come out as 0.
    if (far := (np.abs(scales.centres) > _FAR_FROM_ZERO * scales.sds) & (scales.sds > 0)).any():
        name = term.effects[far.argmax()]
        reason = (
            f"{name} lies far from 0, where each {term.name}'s intercept is measured, so the "
            f"default priors would erase the differences in slope. Write (center({name}) | "
            f"{term.name})."
        )
        sds[0] = replace(sds[0], default=None, why_none=reason)
    lkj = Prior("lkj", (1.0,))
    return [*sds, *(Parameter(name, lkj, -1, 1, matrix=term.number) for name in term.cor_names)]


def stretched(parameter: Parameter, draws: Floats) -> Parameter:
    """With a wider default if the draws lie far out in its exponential tail; else unchanged."""
    if not (parameter.stretches and parameter.default):
        return parameter
    *shape, rate = parameter.default.arguments
    if draws.mean() * rate < _FAR_IN_THE_TAIL:
        return parameter
    wider = Prior(parameter.default.name, (*shape, float(f"{0.1 / draws.mean():.1g}")))
    return replace(parameter, default=wider, is_widened=True)


def ar_parameter(steps: Floats) -> Parameter:
    """A negative correlation has no meaning over a fraction of a step."""
    lower = 0.0 if (steps % 1).any() else -1.0
    return Parameter("ar", Prior("uniform", (lower, 1.0)), lower, 1)


def rough_least_squares(
    x: Floats, y: Floats, weights: Floats | None, columns: ColumnScales
) -> tuple[Floats, Floats]:
    """Estimates at centred predictors, and their standard errors: infinite with too few rows.

    The normal equations lose digits that a fit needs, but this only asks for a size.
    """
    count, size = weighted.count(y, weights), x.shape[1]
    if count <= size + 1 or len(y) < size:
        return np.zeros(size), np.full(size, np.inf)
    level = float(weighted.mean(y, weights)) if columns.intercept else 0.0
    products = np.zeros((size + 1, size + 1))
    for block in qr_blocks(*x.shape):
        part = np.column_stack([x[block] - columns.centres, y[block] - level])
        products += part.T @ (part if weights is None else part * weights[block, None])
    lengths = np.sqrt(np.diag(products)[:-1])
    is_constant = (columns.sds == 0) & columns.intercept & (np.arange(size) > 0)
    lengths[is_constant | (lengths == 0)] = np.inf
    values, vectors = np.linalg.eigh(products[:-1, :-1] / lengths / lengths[:, None])
    seen = values > _COLLINEAR * values[-1]
    root = vectors[:, seen] / np.sqrt(values[seen]) / lengths[:, None]
    effects = products[-1, :-1] @ root
    variance = max(products[-1, -1] - effects @ effects, 0) / (count - size)
    estimates = root @ effects
    estimates[0] += level
    return estimates, np.sqrt(variance * (root**2).sum(axis=1))
