"""The least-squares solution, by QR of the centred design."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints, qr_triangle
from credibly.columns import Centring
from credibly.errors import ModelError, quoted
from credibly.rows import LinearRows

# As in `lm`: a column is redundant if earlier ones leave less than this share of its length.
_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A least-squares solution, by QR.

    `kept` are the columns in use, and `inverse` is R⁻¹ for them.

    Each other column equals the kept ones times its column of `aliases`.
    """

    intercept: bool
    centres: Floats
    lengths: Floats
    kept: Ints
    inverse: Floats
    aliases: Floats
    centred_coefficients: Floats
    residuals: Floats
    weighted_residuals: Floats
    explained: float

    @classmethod
    def of(cls, rows: LinearRows, intercept: bool) -> "LeastSquares":
        from scipy.linalg import qr_delete, solve_triangular

        weights = rows.weights_or_ones
        root, y = np.sqrt(weights), rows.y_less_offset
        scales = Centring.unchanged(rows.x, intercept, weights)
        centres = scales.means * intercept * (np.arange(len(scales.means)) > 0)
        level = float(np.average(y, weights=weights)) if intercept else 0.0
        x = rows.x - centres
        if intercept:
            x[:, 1:][:, scales.sds[1:] == 0] = 0
        triangle = qr_triangle(x, lambda b, part: np.c_[part, y[b] - level] * root[b, None])
        lengths = np.linalg.norm(triangle[:, :-1], axis=0)

        kept, q, r = list(range(x.shape[1])), np.eye(len(triangle)), triangle
        position = 0
        while position < min(len(kept), len(r)):
            if abs(r[position, position]) > _TOLERANCE * lengths[kept[position]]:
                position += 1
            else:
                q, r = qr_delete(q, r, position, which="col")
                del kept[position]
        kept = kept[:position]
        if not kept:
            raise ModelError("Every predictor is 0 in every row. Add an intercept or a predictor.")
        inverse = solve_triangular(r[:position, :position], np.eye(position))
        effects = r[:position, -1]
        coefficients = inverse @ effects
        residuals = y - level - x[:, kept] @ coefficients
        coefficients[0] += level
        return cls(
            intercept,
            centres,
            lengths / np.sqrt(weights.sum()),
            np.array(kept),
            inverse,
            inverse @ (q.T @ np.delete(triangle[:, :-1], kept, axis=1))[:position],
            coefficients,
            residuals,
            root * residuals,
            float((effects[int(intercept) :] ** 2).sum()),
        )

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def rss(self) -> float:
        return float(self.weighted_residuals @ self.weighted_residuals)

    def _uncentred(self, values: Floats) -> Floats:
        """Return an entry for each design column, from one for each kept and centred column."""
        result = np.full((len(self.centres), *values.shape[1:]), np.nan)
        result[self.kept] = values
        result[0] -= self.centres[self.kept] @ values
        return result

    def coefficients(self) -> Floats:
        return self._uncentred(self.centred_coefficients)

    def unscaled_covariance(self) -> Floats:
        root = self._uncentred(self.inverse)
        return root @ root.T

    def predict(self, rows: LinearRows, index: pd.Index) -> tuple[Floats, Floats]:
        """Return each row's mean, and its variance over sigma²."""
        x = rows.x - self.centres
        used, redundant = x[:, self.kept], np.delete(x, self.kept, axis=1)
        size = np.abs(used) @ np.abs(self.aliases) + np.delete(self.lengths, self.kept)
        rounding = 1e-12 * np.abs(np.delete(rows.x, self.kept, axis=1))
        breaks = (np.abs(redundant - used @ self.aliases) > 1e-4 * size + rounding).any(axis=1)
        if breaks.any():
            raise ModelError(
                f"Least squares cannot predict row {quoted(index[breaks.argmax()])}: it needs a "
                "coefficient that the data do not determine (NaN in .tidy()). Remove the "
                "redundant term, or use fit, whose priors determine it."
            )
        fitted = used @ self.centred_coefficients + (0 if rows.offset is None else rows.offset)
        return fitted, ((used @ self.inverse) ** 2).sum(axis=1)
