"""Fisher scoring, as iteratively reweighted least squares (Nelder and Wedderburn, 1972)."""

from collections.abc import Callable

import numpy as np

from credibly.arrays import Floats

_MOST_STEPS = 30
# Relative to a column's own sum of squares. It settles the coefficients of collinear columns.
_RIDGE = 1e-9


def fisher_scoring(
    system: Callable[[Floats], tuple[Floats, Floats, Floats]],
    coefficients: Floats,
    tolerance: float,
    overshoot: Callable[[Floats, Floats], Floats | float] = lambda *_: 1.0,
) -> Floats:
    """Improve coefficients x fits, until each step's weighted sum of squares is below `tolerance`.

    `system` takes them, and gives the columns, the working weights and the working residuals. A
    normal prior is more rows of those. A step is divided by any `overshoot(coefficients, step)`
    that is above 1.
    """
    for _ in range(_MOST_STEPS):
        x, weights, residuals = system(coefficients)
        step = least_squares(x, weights, residuals)
        coefficients = coefficients + step / np.maximum(1, overshoot(coefficients, step))
        if (weights * (x @ step) ** 2).sum(axis=0).max() < tolerance:
            break
    return coefficients


def least_squares(x: Floats, weights: Floats, targets: Floats) -> Floats:
    """Return coefficients for each column of `targets`, under its own `weights` or common ones."""
    products = np.array([(x.T * each) @ x for each in weights.T])
    sizes = np.sqrt(products.diagonal(axis1=1, axis2=2))
    sizes = np.where(sizes > 0, sizes, 1.0)
    products = products / sizes[:, None] / sizes[..., None] + _RIDGE * np.eye(x.shape[1])
    right = x.T @ (weights * targets) / sizes.T
    if len(products) == 1:
        return np.linalg.solve(products[0], right) / sizes.T
    return np.linalg.solve(products, right.T[..., None])[..., 0].T / sizes.T
