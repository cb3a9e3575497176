"""Stacking: the mixture of models that predicts best (Yao, Vehtari, Simpson and Gelman, 2018)."""

import numpy as np
from numpy.typing import ArrayLike

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, counted
from credibly.stats.coordinates import axes_in, row_order, rows_of
from credibly.stats.inputs import checked

# Densities this close, relative to each row's best, differ only by rounding.
_SAME_DENSITY = 1e-10
# Newton's method converges quadratically, so a step that promises this little is the last.
_LAST_GAIN = 1e-13
_MOST_STEPS = 200
# Newton's method is slow to bring back a row's density once a step has all but removed it.
_LARGEST_FALL = 0.9
# Keeps a step defined when some models are mixtures of others.
_RIDGE = 1e-10


def stacking_weights(row_elpd: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """Return the shares w, summing to 1, that maximise the total of log(exp(`row_elpd`) @ w).

    `row_elpd` is rows x models, and `weights` are the rows' frequencies. Models that predict
    alike in every row split their share equally. An axis named `model` may come first.
    """
    axes = axes_in(row_elpd)
    if len(axes) == 2 and axes[0].name in {"model", "models"}:
        row_elpd, axes = np.asarray(row_elpd).T, axes[::-1]
    elpd = checked(row_elpd, "row_elpd", ("row", "model"))
    frequency = _frequencies(weights, len(elpd))
    order = row_order(rows_of(weights), axes[0] if axes else None, "weights", "row_elpd")
    frequency = frequency if order is None else frequency[order]
    if not frequency.all():
        elpd, frequency = elpd[frequency > 0], frequency[frequency > 0]
    density = elpd.T.copy()
    density -= density.max(axis=0)
    np.exp(density, out=density)
    distinct, group, sizes = np.unique(
        _first_alike(density), return_inverse=True, return_counts=True
    )
    return (_maximise(density[distinct], frequency) / sizes)[group]


def _frequencies(weights: ArrayLike | None, rows: int) -> Floats:
    """Return each row's share of the observations."""
    if weights is None:
        return np.full(rows, 1 / rows)
    values = checked(weights, "weights", ("row",))
    if len(values) != rows:
        raise DataError(
            f"weights has {counted(len(values), 'value')}, but row_elpd has "
            f"{counted(rows, 'row')}. Give one weight for each row."
        )
    if values.min() < 0 or values.max() == 0:
        raise DataError(
            "weights count how often each row occurs, so none may be negative and at least one "
            "must be above 0."
        )
    return values / values.sum()


def _first_alike(density: Floats) -> Ints:
    """Return for each model the first that has the same densities."""
    first = np.arange(len(density))
    means = density.mean(axis=1)
    for model in range(1, len(density)):
        for other in np.flatnonzero(np.abs(means[:model] - means[model]) <= _SAME_DENSITY):
            if np.abs(density[model] - density[other]).max() <= _SAME_DENSITY:
                first[model] = first[other]
                break
    return first


def _maximise(density: Floats, frequency: Floats) -> Floats:
    """Return the best shares for models x rows of densities, by Newton's method on the simplex."""
    shares = np.full(len(density), 1 / len(density))
    for _ in range(_MOST_STEPS):
        # Measured from the current mixture, similar models keep the digits that part them.
        excess = density / (shares @ density)
        excess -= 1
        gradient = excess @ frequency
        step = _newton_step(gradient, (excess * frequency) @ excess.T, shares)
        gain = gradient @ step
        change = step @ excess
        length = _LARGEST_FALL / max(-change.min(), _LARGEST_FALL)
        while length * gain > _LAST_GAIN and frequency @ np.log1p(length * change) < (
            0.01 * length * gain
        ):
            length /= 2
        shares = np.maximum(shares + length * step, 0.0)
        shares /= shares.sum()
        if length * gain <= _LAST_GAIN:
            break
    return shares


def _newton_step(gradient: Floats, curvature: Floats, shares: Floats) -> Floats:
    """Return the step s within the simplex that maximises gradient @ s - s @ curvature @ s / 2.

    An active-set method: a model is held at 0 from when it gets there until it would gain.
    """
    models = len(shares)
    curvature = curvature + np.diag(_RIDGE * curvature.diagonal())
    # The last row and column hold the constraint that the step sums to 0.
    system = np.ones((models + 1, models + 1))
    system[:-1, :-1], system[-1, -1] = curvature, 0.0
    step, is_free = np.zeros(models), shares > 0
    for _ in range(10 * models):
        free = np.flatnonzero(is_free)
        unknown = np.append(free, models)
        slope = np.append((gradient - curvature @ step)[free], 0.0)
        solution = np.linalg.solve(system[np.ix_(unknown, unknown)], slope)
        move, level = solution[:-1], solution[-1]
        room = np.maximum(shares + step, 0.0)[free]
        reach = np.divide(room, -move, out=np.ones(len(free)), where=move < -room)
        step[free] += reach.min() * move
        if reach.min() < 1:
            blocked = free[reach.argmin()]
            step[blocked], is_free[blocked] = -shares[blocked], False
            continue
        pull = np.where(is_free, 0.0, gradient - curvature @ step - level)
        if pull.max() <= np.finfo(float).eps:
            break
        is_free[pull.argmax()] = True
    return step
