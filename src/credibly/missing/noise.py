"""The law of the outcome about a fitted quantile, whose own likelihood is only a working one.

The noise has a location and a scale that vary with the predictors. Its shape is sinh-arcsinh
(Jones and Pewsey, 2009), corrected by a kernel estimate of its normal scores' density.
"""

from dataclasses import dataclass, replace

import numpy as np

from credibly.arrays import Floats, with_eigenvalues
from credibly.model import Model, Posterior
from credibly.rows import MEAN, Rows

# Prior sds: of a standardised slope of the location and of the scale; and of the log scale, the
# noise's origin, its skewness and the log of its tails' lightness.
_SLOPE_SD, _SCALE_SLOPE_SD, _SHAPE_SDS = 10.0, 0.4, (3.0, 10.0, 2.0, 0.5)
# The climb ends within about this many sds of the top.
_MOST_ITERATIONS, _SETTLED = 200, 0.2
# The normal scores at which the shape is corrected, and the rows' worth of belief in none.
_SCORES, _PRIOR_ROWS = np.linspace(-5, 5, 101), 10


@dataclass(frozen=True, eq=False)
class Noise:
    """One draw of the law's `parameters`, for residuals in some `unit` from the model's quantile.

    They are the location's intercept and slopes, the scale's slopes, and the four shapes.
    The columns that they multiply are the model's and its quantile, less `centre`, times `axes`.
    `correction` is what the kernel estimate adds to the log density, by normal score.
    """

    unit: float
    centre: Floats
    axes: Floats
    parameters: Floats
    correction: Floats

    @classmethod
    def of(cls, model: Model, draw: Posterior) -> "Noise | None":
        """Return a start, or None if the model's own likelihood is the outcome's."""
        if model.family.quantile is None:
            return None
        residuals, x = _residuals_and_columns(model, model.rows, draw)
        sizes = np.abs(residuals - np.median(residuals))
        unit = float(np.median(sizes) or sizes.mean() or 1)
        centre, sds = x.mean(axis=0), x.std(axis=0)
        sds[sds <= 1e-9 * np.abs(centre)] = np.inf
        z = (x - centre) / sds
        whitener = with_eigenvalues(z.T @ z / len(z), lambda each: (each.clip(0) + 0.01) ** -0.5)
        return cls(unit, centre, whitener / sds[:, None], np.zeros(2 * len(sds) + 5), 0 * _SCORES)

    def updated(self, model: Model, draw: Posterior, rng: np.random.Generator) -> "Noise":
        """Draw the parameters by the weighted likelihood bootstrap (Newton and Raftery, 1994)."""
        from scipy.optimize import minimize

        residuals, x = self._standardised(model, model.rows, draw)
        weights, width = model.rows.weights_or_ones, x.shape[1]
        if model.rows.response.sampling:
            weights = weights * rng.standard_exponential(len(x))
        else:
            weights = rng.standard_gamma(weights)
        sds = np.r_[np.repeat([_SLOPE_SD, _SCALE_SLOPE_SD], [width + 1, width]), _SHAPE_SDS]
        # Along these axes the density is nearly round, so that a few iterations climb it.
        shift, scale, *shapes = _densities(self.parameters, residuals, x)[2]
        rows = np.vstack([shift, shift * x.T, scale * x.T, *shapes])
        axes = np.linalg.inv(np.linalg.cholesky((rows * weights) @ rows.T + np.diag(sds**-2))).T

        def loss(move: Floats) -> tuple[float, Floats]:
            point = self.parameters + axes @ move
            each, _, (shift, scale, *shapes) = _densities(point, residuals, x)
            pulls = [weights @ shift, weights * shift @ x, weights * scale @ x, shapes @ weights]
            value = (point / sds) @ (point / sds) / 2 - weights @ each
            return value, (point / sds**2 - np.hstack(pulls)) @ axes

        options = {"maxiter": _MOST_ITERATIONS, "gtol": _SETTLED}
        move = minimize(loss, 0 * sds, jac=True, method="L-BFGS-B", options=options).x
        scores = _densities(best := self.parameters + axes @ move, residuals, x)[1]
        return replace(self, parameters=best, correction=_correction(scores, weights))

    def log_likelihoods(self, model: Model, rows: Rows, draw: Posterior) -> Floats:
        """Return the log density of each row's outcome, less a constant."""
        each, scores, _ = _densities(self.parameters, *self._standardised(model, rows, draw))
        return each + np.interp(scores, _SCORES, self.correction)

    def _standardised(self, model: Model, rows: Rows, draw: Posterior) -> tuple[Floats, Floats]:
        residuals, x = _residuals_and_columns(model, rows, draw)
        return residuals / self.unit, (x - self.centre) @ self.axes


def _densities(
    parameters: Floats, residuals: Floats, x: Floats
) -> tuple[Floats, Floats, list[Floats]]:
    """Return the log densities, the normal scores, and the former's slopes in the six inputs."""
    slopes, scale_slopes = parameters[1:-4].reshape(2, -1)
    log_scale, origin, skewness, log_lightness = parameters[-4:]
    lightness, tilt = np.exp(log_lightness), x @ scale_slopes
    # The scale is positive, and grows no faster than a line does.
    scale = np.exp(log_scale + np.arcsinh(tilt))
    # Measured from its median, the noise keeps its place as its shape changes.
    angle = skewness / lightness
    noise = (residuals - parameters[0] - x @ slopes) / scale
    t = noise - origin + np.sinh(angle)
    root, stretched = np.hypot(1, t), lightness * np.arcsinh(t)
    normal = stretched - skewness
    in_t = -(normal * lightness + t / root) / root
    in_scale, in_angle = -in_t * noise - 1, in_t * np.cosh(angle)
    of_shapes = [normal + in_angle / lightness, 1 - normal * stretched - in_angle * angle]
    derivatives = [-in_t / scale, in_scale / np.hypot(1, tilt), in_scale, -in_t, *of_shapes]
    return log_lightness - normal**2 / 2 - np.log(root * scale), normal, derivatives


def _correction(scores: Floats, weights: Floats) -> Floats:
    """Return the log ratio of the scores' kernel density to that of standard normal ones."""
    width, step = weights.sum() ** -0.2, _SCORES[1] - _SCORES[0]
    places = np.rint((scores.clip(_SCORES[0], _SCORES[-1]) - _SCORES[0]) / step).astype(np.intp)
    normal = np.exp(-(_SCORES**2) / 2)
    normal /= normal.sum()
    kernel = np.exp(-(((_SCORES[:, None] - _SCORES) / width) ** 2) / 2)
    counts = np.bincount(places, weights, len(_SCORES)) + _PRIOR_ROWS * normal
    return np.log(kernel @ counts / (kernel @ normal))


def _residuals_and_columns(model: Model, rows: Rows, draw: Posterior) -> tuple[Floats, Floats]:
    """Return the residuals, and the mean's columns beside the quantile, which has any curves."""
    fitted = model.parameters_at(rows, draw, 0).mu
    return rows.observed - fitted[:, 0], np.hstack([rows.columns[MEAN].values, fitted])
