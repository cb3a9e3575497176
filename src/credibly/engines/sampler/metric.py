"""Adapting the mass matrix of NUTS, which is held as a `Metric`: a root of its inverse."""

import numpy as np

from credibly.arrays import Floats, matrix_power
from credibly.engines.sampler.compiled.nuts import Metric
from credibly.engines.sampler.problem import Problem

_DIFFERENCE = 1e-4


def first_metric(scale: Floats, size: int) -> Metric:
    """Return the metric that warm-up starts from, by the Laplace approximation.

    Of the `size` coordinates, the first are the scalars, whose covariance has the root `scale`.
    """
    rest = size - len(scale)
    none = np.zeros((0, rest))
    return Metric(np.ascontiguousarray(scale), np.ones(rest), none, none, np.zeros(0))


def with_shape(metric: Metric, problem: Problem, points: Floats) -> Metric:
    """Return the metric with z's wide directions, and with z's regression on the scalars.

    The regression comes from the Hessian, averaged over `points`.
    """
    count, rest = len(metric.dense), len(metric.diagonal)
    directions, sds = problem.wide_directions()
    metric = metric._replace(directions=np.ascontiguousarray(directions), stretches=sds - 1)
    steps = np.zeros((count + 1, problem.size))
    steps[1:, :count] = _DIFFERENCE * metric.dense.T
    cross = np.zeros((count, rest))
    for point in points:
        gradients = problem.evaluate(point + steps)[1][:, count:]
        cross += (gradients[1:] - gradients[0]) / _DIFFERENCE / len(points)
    rhs = np.linalg.solve(metric.dense.T, np.nan_to_num(cross, posinf=0, neginf=0))
    shear = _stretched(metric, metric.diagonal[:, None] ** 2 * _stretched(metric, rhs.T)).T
    return metric._replace(shear=np.ascontiguousarray(shear))


def adapted(metric: Metric, draws: Floats, gradients: Floats) -> Metric:
    """Return the metric under which the whitened draws and gradients have equal covariances.

    That minimises the Fisher divergence from a standard normal, as nutpie does, and is exact from
    few draws for a normal posterior. The `gradients` were whitened by the old `metric`.
    """
    count, total = len(metric.dense), draws.shape[1]
    prior_weight = (5 + count / 10) / total
    (scalars, z), (slopes, d_z) = np.split(draws, [count]), np.split(gradients, [count])
    if len(metric.shear):
        z = z - metric.shear.T @ scalars
    shrinking = metric._replace(stretches=1 / (1 + metric.stretches) - 1)
    variances = _stretched(shrinking, z).var(axis=1)
    curvatures = d_z.var(axis=1) / metric.diagonal**2

    def regularised(values: Floats) -> Floats:
        centred = values - values.mean(axis=1, keepdims=True)
        return centred @ centred.T / total + prior_weight * np.eye(count)

    spread = regularised(np.linalg.solve(metric.dense, scalars))
    steepness = regularised(slopes)
    if not all(np.isfinite(each).all() for each in (spread, steepness, curvatures)):
        return metric
    root, old = matrix_power(spread, 0.5), metric.diagonal**2
    return metric._replace(
        dense=metric.dense @ root @ matrix_power(root @ steepness @ root, -0.25),
        diagonal=((variances + prior_weight * old) / (curvatures + prior_weight / old)) ** 0.25,
    )


def _stretched(metric: Metric, columns: Floats) -> Floats:
    """Return `columns`, lengthened along the metric's wide directions."""
    if not len(metric.directions):
        return columns
    return columns + (metric.directions.T * metric.stretches) @ (metric.directions @ columns)
