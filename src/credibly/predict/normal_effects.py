"""The posterior of a few standard normal effects under a normal likelihood, in every draw at once.

Arrays are clusters x rows x effects x draws, less any axis that they have no use for.
"""

import numpy as np

from credibly.arrays import Floats


def along(loadings: Floats, effects: Floats) -> Floats:
    """Return what the effects add to each row."""
    return np.einsum("cres,ces->crs", loadings, effects)


class NormalEffects:
    """The posterior of standard normal effects u, under the log-likelihood pull'Zu - u'Z'QZu / 2.

    Z is `loadings`, and QZ is `weighted`. The posterior is `mean` and a standard normal in the
    coordinates that `whitened` gives. `log_mass` is the log of the likelihood's prior mean.
    """

    def __init__(self, loadings: Floats, weighted: Floats, pull: Floats) -> None:
        size = loadings.shape[2]
        precision = np.einsum("cris,crjs->cijs", loadings, weighted)
        # LAPACK would be called once for each of millions of tiny matrices.
        self.root = root = np.zeros_like(precision)
        for j in range(size):
            column = precision[:, j:, j] - along(root[:, j:, :j], root[:, j, :j])
            root[:, j, j] = np.sqrt(1 + np.maximum(column[:, 0], 0))
            root[:, j + 1 :, j] = column[:, 1:] / root[:, j, j, None]
        self.mean = self.whitened(np.einsum("cres,crs->ces", loadings, pull)[:, None])[:, 0]

    def whitened(self, loadings: Floats) -> Floats:
        result = np.empty_like(loadings)
        for j in range(loadings.shape[2]):
            rest = loadings[:, :, j]
            if j:
                rest = rest - along(result[:, :, :j], self.root[:, j, :j])
            np.divide(rest, self.root[:, j, j, None], out=result[:, :, j])
        return result

    @property
    def log_mass(self) -> Floats:
        log_root = np.log(np.diagonal(self.root, axis1=1, axis2=2)).sum(axis=-1)
        return (self.mean**2).sum(axis=1) / 2 - log_root


def squared_length(loadings: Floats) -> Floats:
    return np.einsum("cres,cres->crs", loadings, loadings)
