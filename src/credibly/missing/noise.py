"""The law of the outcome about a fitted quantile, whose own likelihood is only a working one.

The noise is sinh-arcsinh (Jones and Pewsey, 2009), with its skewness and tails free, and a scale
that varies with the predictors. Its quantile lies on the model's line, so the two agree.
"""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from credibly.arrays import Floats, with_eigenvalues
from credibly.model import Model, Posterior
from credibly.rows import MEAN, Rows

# Prior sds: of a standardised slope of the quantile and of the scale, and of the log scale, the
# skewness and the log of the tails' lightness.
_SLOPE_SD, _SCALE_SLOPE_SD, _SHAPE_SDS = 10.0, 0.4, (3.0, 2.0, 0.5)
_MOST_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class Noise:
    """One draw of the law's `parameters`, for residuals in some `unit` from the model's quantile.

    They are the slopes of a correction to the quantile, those of the scale, and the three shapes.
    The columns that they multiply are the model's and its quantile, less `centre`, times `axes`.
    """

    quantile: float
    unit: float
    centre: Floats
    axes: Floats
    parameters: Floats

    @classmethod
    def of(cls, model: Model, draw: Posterior) -> "Noise | None":
        """Return a start, or None if the model's own likelihood is the outcome's."""
        if (quantile := model.family.quantile) is None:
            return None
        residuals, x = _residuals_and_columns(model, model.rows, draw)
        sizes = np.abs(residuals - np.median(residuals))
        unit = float(np.median(sizes) or sizes.mean() or 1)
        centre, sds = x.mean(axis=0), x.std(axis=0)
        sds[sds <= 1e-9 * np.abs(centre)] = np.inf
        z = (x - centre) / sds
        whitener = with_eigenvalues(z.T @ z / len(z), lambda each: (each.clip(0) + 0.01) ** -0.5)
        return cls(quantile, unit, centre, whitener / sds[:, None], np.zeros(2 * len(sds) + 4))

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
        total = weights.sum()

        def loss(parameters: Floats) -> tuple[float, Floats]:
            each, (shift, scale, *shapes) = self._densities(parameters, residuals, x)
            pulls = [weights @ shift, weights * shift @ x, weights * scale @ x, shapes @ weights]
            value = (parameters / sds) @ (parameters / sds) / 2 - weights @ each
            return value / total, (parameters / sds**2 - np.hstack(pulls)) / total

        options = {"maxiter": _MOST_ITERATIONS, "ftol": 0, "gtol": 0.05 / np.sqrt(total)}
        best = minimize(loss, self.parameters, jac=True, method="L-BFGS-B", options=options)
        return replace(self, parameters=best.x)

    def log_likelihoods(self, model: Model, rows: Rows, draw: Posterior) -> Floats:
        """Return the log density of each row's outcome, less a constant."""
        return self._densities(self.parameters, *self._standardised(model, rows, draw))[0]

    def _standardised(self, model: Model, rows: Rows, draw: Posterior) -> tuple[Floats, Floats]:
        residuals, x = _residuals_and_columns(model, rows, draw)
        return residuals / self.unit, (x - self.centre) @ self.axes

    def _densities(
        self, parameters: Floats, residuals: Floats, x: Floats
    ) -> tuple[Floats, list[Floats]]:
        """Return the log densities, and their slopes in the two predictors and the three shapes."""
        slopes, scale_slopes = parameters[1:-3].reshape(2, -1)
        log_scale, skewness, log_lightness = parameters[-3:]
        lightness, tilt = np.exp(log_lightness), x @ scale_slopes
        # The scale is positive, and grows no faster than a line does.
        scale = np.exp(log_scale + np.arcsinh(tilt))
        angle = (NormalDist().inv_cdf(self.quantile) + skewness) / lightness
        noise = (residuals - parameters[0] - x @ slopes) / scale
        t = noise + np.sinh(angle)
        root, stretched = np.hypot(1, t), lightness * np.arcsinh(t)
        normal = stretched - skewness
        in_t = -(normal * lightness + t / root) / root
        in_scale, in_angle = -in_t * noise - 1, in_t * np.cosh(angle)
        return log_lightness - normal**2 / 2 - np.log(root * scale), [
            -in_t / scale,
            in_scale / np.hypot(1, tilt),
            in_scale,
            normal + in_angle / lightness,
            1 - normal * stretched - in_angle * angle,
        ]


def _residuals_and_columns(model: Model, rows: Rows, draw: Posterior) -> tuple[Floats, Floats]:
    """Return the residuals, and the mean's columns beside the quantile, which has any curves."""
    fitted = model.parameters_at(rows, draw, 0).mu
    return rows.observed - fitted[:, 0], np.hstack([rows.columns[MEAN].values, fitted])
