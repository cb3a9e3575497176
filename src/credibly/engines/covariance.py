"""The covariance of a term's effects, from their sds and partial correlations.

Under an LKJ prior the partial correlations are independent (Lewandowski, Kurowicka and Joe, 2009).
"""

from collections.abc import Mapping

import numpy as np

from credibly.arrays import Floats
from credibly.priors import Prior
from credibly.rows import GroupTerm


def partial_priors(term: GroupTerm, priors: Mapping[str, Prior]) -> dict[str, Prior]:
    """Each partial correlation's prior, under the name of its correlation."""
    size = len(term.effects)
    return {
        name: Prior("lkj", (priors[name].arguments[0] + (size - 2 - column) / 2,), -1, 1)
        for name, (_, column) in zip(term.cor_names, term.pairs, strict=True)
    }


def root_and_correlations(
    term: GroupTerm, draws: Mapping[str, Floats]
) -> tuple[Floats, dict[str, Floats]]:
    """From draws of the sds and partial correlations: the Cholesky factor, and correlations."""
    sds = np.array([draws[name] for name in term.sd_names])
    root, left = np.zeros((len(sds), *sds.shape)), np.ones_like(sds)
    named_pairs = list(zip(term.cor_names, term.pairs, strict=True))
    for name, (i, j) in named_pairs:
        root[i, j] = draws[name] * left[i]
        left[i] *= np.sqrt(1 - draws[name] ** 2)
    root[np.diag_indices(len(sds))] = left
    return root * sds[:, None], {
        name: (root[i] * root[j]).sum(axis=0) for name, (i, j) in named_pairs
    }
