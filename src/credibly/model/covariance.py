"""The covariance of a term's effects, from their sds and partial correlations.

Under an LKJ prior the partial correlations are independent (Lewandowski, Kurowicka and Joe, 2009).
"""

from collections.abc import Mapping

import numpy as np

from credibly.arrays import Floats
from credibly.columns import LatentTerm
from credibly.priors import Prior


def partial_priors(term: LatentTerm, priors: Mapping[str, Prior]) -> dict[str, Prior]:
    """Return each partial correlation's prior, under the name of its correlation."""
    size = len(term.effects)
    return {
        name: Prior("lkj", (priors[name].arguments[0] + (size - 2 - column) / 2,), -1, 1)
        for name, (_, column) in zip(term.cor_names, term.pairs, strict=True)
    }


def cholesky_root(term: LatentTerm, draws: Mapping[str, Floats]) -> Floats:
    """Return the covariance's Cholesky factor, from the sds and the partial correlations."""
    sds = np.array([draws[name] for name in term.sd_names])
    root, left = np.zeros((len(sds), *sds.shape), sds.dtype), np.ones_like(sds)
    for name, (i, j) in zip(term.cor_names, term.pairs, strict=True):
        root[i, j] = draws[name] * left[i]
        left[i] *= np.sqrt(1 - draws[name] ** 2)
    root[np.diag_indices(len(sds))] = left
    return root * sds[:, None]


def sds_and_correlations(term: LatentTerm, root: Floats) -> Floats:
    """Return the sds and correlations x draws, from any factor of the covariance."""
    sds = np.sqrt((root**2).sum(axis=1))
    unit = root / np.where(sds > 0, sds, 1)[:, None]
    return np.vstack([sds, *((unit[i] * unit[j]).sum(axis=0).clip(-1, 1) for i, j in term.pairs)])
