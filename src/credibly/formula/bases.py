"""Polynomial and spline bases, equal to R's `poly`, `bs` and `ns`."""

import numpy as np

from credibly.arrays import Floats
from credibly.stats import weighted


def learn_polynomials(x: Floats, degree: int, weights: Floats | None) -> list[list[float]]:
    """Return the three-term recurrence of the polynomials that are orthonormal over the rows.

    With p[0] constant, b[k+1] p[k+1] = (x - a[k]) p[k] - b[k] p[k-1]. Returns a and b.
    """
    a, b = [], [float(np.sqrt(weighted.count(x, weights)))]
    previous, current = np.zeros_like(x), np.full_like(x, 1 / b[0])
    for _ in range(degree):
        a.append(float(weighted.total(x * current**2, weights)))
        following = (x - a[-1]) * current - b[-1] * previous
        b.append(float(np.sqrt(weighted.total(following**2, weights))))
        previous, current = current, following / b[-1]
    return [a, b]


def polynomials(x: Floats, a: list[float], b: list[float]) -> Floats:
    """Return orthonormal polynomials at x, from the recurrence of `learn_polynomials`."""
    columns = [np.zeros_like(x), np.full_like(x, 1 / b[0])]
    for k, centre in enumerate(a):
        columns.append(((x - centre) * columns[-1] - b[k] * columns[-2]) / b[k + 1])
    return np.column_stack(columns[2:])


def b_splines(x: Floats, knots: list[float], degree: int) -> Floats:
    """Return a B-spline basis. `knots` include the boundaries, past which the ends continue."""
    return _all_splines(x, knots, degree)[:, 1:]


def natural_splines(x: Floats, knots: list[float]) -> Floats:
    """Return a basis of natural cubic splines, which are straight beyond the outer knots."""
    inside = np.clip(x, knots[0], knots[-1])
    basis = _all_splines(inside, knots, 3)
    beyond = inside != x
    basis[beyond] += (x - inside)[beyond, None] * _all_splines(inside[beyond], knots, 3, 1)
    curvature = _all_splines(np.array([knots[0], knots[-1]]), knots, 3, 2)[:, 1:]
    rotation = np.linalg.qr(curvature.T, mode="complete").Q
    return basis[:, 1:] @ rotation[:, 2:]


def _all_splines(x: Floats, knots: list[float], degree: int, derivative: int = 0) -> Floats:
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)(x, nu=derivative)
