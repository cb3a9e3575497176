"""Latent terms integrated out through the rows' covariance, where effects outnumber the rows.

With the diagonal prior covariance D, in units of sigma², the rows have the covariance I + ZDZ'.
This is the function-space view of a Gaussian process (Rasmussen and Williams, 2006, section 2.2).
"""

from collections.abc import Sequence

import numpy as np

from credibly.arrays import Floats, dense
from credibly.engines.mixed import nest
from credibly.engines.mixed.factors import Factor
from credibly.engines.mixed.sums import SumsOfProducts


class Dual:
    """The weighted columns of some factors, and those of the coefficients and the outcome."""

    def __init__(self, sums: SumsOfProducts, factors: Sequence[Factor]) -> None:
        roots = np.sqrt(sums.weights)
        self.z = np.vstack([dense(each.on_axes(each.design)) for each in factors]) * roots
        self.columns = sums.columns.T * roots
        products = self.columns @ self.columns.T
        self._corner = 2 * products + np.diag(products.diagonal() + 1)

    def _covariances(self, variances: Floats) -> Floats:
        scaled = self.z * np.sqrt(variances)[:, :, None]
        return scaled.swapaxes(1, 2) @ scaled + np.eye(self.z.shape[1])

    def eliminated(self, variances: Floats) -> tuple[Floats, Floats]:
        """Return the other columns' Schur complement, and the log determinant of Z'Z + D⁻¹.

        `variances` is the diagonal of D, as points x effects.
        """
        others, rows = self.columns.shape
        # The columns border the covariance, so that its factor whitens them. Any corner will do
        # that keeps the whole positive definite.
        whole = np.empty((len(variances), rows + others, rows + others))
        whole[:, :rows, :rows], whole[:, rows:, rows:] = self._covariances(variances), self._corner
        whole[:, rows:, :rows], whole[:, :rows, rows:] = self.columns, self.columns.T
        root = nest.shared_root(whole, np.zeros(1))
        white, diagonal = root[:, rows:, :rows], root.diagonal(axis1=1, axis2=2)[:, :rows]
        log_determinant = 2 * np.log(diagonal).sum(axis=1) - np.log(variances).sum(axis=1)
        return white @ white.swapaxes(1, 2), log_determinant

    def draw(
        self, variances: Floats, shared: Floats, sigma: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draw points x effects given the coefficients, by correcting a draw from the prior.

        That is the method of Bhattacharya, Chakraborty and Mallick (2016).
        """
        effects = sigma * np.sqrt(variances) * rng.standard_normal(variances.shape)
        misfit = shared @ self.columns - effects @ self.z
        misfit -= sigma * rng.standard_normal(misfit.shape)
        pull = np.linalg.solve(self._covariances(variances), misfit[:, :, None])[:, :, 0]
        return effects + variances * (pull @ self.z.T)
