"""What group effects take over from a term that is left out, and what new groups lose by that.

A predictor that is constant within groups adds nothing for the fitted groups, whose effects can
stand in for it. So they are projected too, under their own prior (Catalina, Buerkner and Vehtari,
2022). Such a predictor is then worth only what it tells of a group's effect.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.model import LatentBlock, Model, Posterior
from credibly.rows import MEAN, Rows


def projected_groups(model: Model) -> list[LatentBlock]:
    """Return the mean's terms whose effects a projection may move: those of independent levels."""
    return [block for block in model.mean.latent if block.is_exchangeable]


@dataclass(frozen=True, eq=False)
class GroupShares:
    """The mean's group effects that best stand in for each of its columns.

    `effects` is effects x columns, in sds of the effects. `roots` turn those into each term's own.
    """

    roots: dict[LatentBlock, Floats]
    effects: Floats

    @classmethod
    def of(cls, model: Model, posterior: Posterior, information: Floats) -> "GroupShares":
        """Find the best linear unbiased predictions, given each fitted row's Fisher information."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        x, roots = model.rows.columns[MEAN].values, {}
        for block in projected_groups(model):
            root = posterior.blocks[block.key].root
            roots[block] = np.linalg.cholesky(np.einsum("abd,cbd->ac", root, root) / root.shape[2])
        z = _design(model.rows, roots)
        weighted = z.T @ sparse.diags(information)
        precision = (weighted @ z + sparse.identity(z.shape[1])).tocsc()
        return cls(roots, splu(precision, "MMD_AT_PLUS_A").solve(weighted @ x))

    def taken(self, rows: Rows) -> Floats:
        """Return the part of the rows' design that the group effects would take over."""
        return _design(rows, self.roots) @ self.effects

    def loss(self, changes: Floats) -> Floats:
        """Return the elpd that as many new groups would lose, and the variance of that estimate.

        `changes` is columns x draws: how far a projection moves the coefficients. The loss is the
        fall in the effects' log density, less what the whole model gains by being fitted to these
        very groups, which is estimated as in WAIC (Watanabe, 2010).
        """
        moves = self.effects @ changes
        squares = float(np.sum(moves.mean(axis=1) ** 2))
        return np.array([squares / 2 - moves.var(axis=1).sum(), squares])


def _design(rows: Rows, roots: dict[LatentBlock, Floats]) -> Any:
    """Return the sparse matrix of rows x standardised effects."""
    from scipy import sparse

    parts = []
    for block, root in roots.items():
        columns, size = block.columns_for(MEAN, rows.columns[block.key]), len(root)
        places = columns.levels[:, None] * size + np.arange(size)
        entries = (columns.values @ root).ravel(), places.ravel(), size * np.arange(len(rows) + 1)
        parts.append(sparse.csr_matrix(entries, (len(rows), block.term.size)))
    return sparse.hstack(parts).tocsr()
