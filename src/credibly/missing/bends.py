"""The curves and products that a column's law needs in the other predictors.

A law that lacks them draws values that fit the other predictors badly, which biases the estimates
and passes for a misfit of the model.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats, evenly_spaced

_KNOTS = (0.1, 0.25, 0.5, 0.75, 0.9)
_MOST_BENDS, _CASES_PER_BEND, _MOST_CASES, _MOST_CROSSED = 10, 25, 5000, 10
# Scores are cut to this size in a product, so that two drawn values cannot drive each other out.
_REACH = 4.0


class Bend(NamedTuple):
    """The product of two columns, or with a `knot` the first one's excess over that."""

    first: int
    second: int
    knot: float | None = None

    def of(self, x: Floats) -> Floats:
        """Return its value in each row of `x`."""
        if self.knot is not None:
            return np.maximum(x[:, self.first] - self.knot, 0)
        return x[:, [self.first, self.second]].clip(-_REACH, _REACH).prod(axis=1)


def with_bends(x: Floats, bends: tuple[Bend, ...]) -> Floats:
    """Return `x` with a column for each bend."""
    return np.column_stack([x, *(bend.of(x) for bend in bends)]) if bends else x


def bends_for(scores: Floats, x: Floats, is_known: Floats) -> tuple[Bend, ...]:
    """Choose bends in `x` for a column's `scores`, forwards, by the extended BIC (Chen, 2008).

    A predictor counts as average where `is_known` is 0. Each bend is judged by its score statistic,
    with a sandwich variance.
    """
    from scipy.linalg import orth

    some = evenly_spaced(len(x), _MOST_CASES)
    scores, x, is_known = scores[some], (x * is_known)[some], is_known[some]
    strongest = np.argsort(-((x[:, 1:].T @ scores) ** 2).sum(axis=1))[:_MOST_CROSSED] + 1
    options = [Bend(*pair) for pair in combinations(strongest.tolist(), 2)]
    for j in (j for j in range(1, x.shape[1]) if len(np.unique(x[is_known[:, j] > 0, j])) > 2):
        options += [Bend(j, j), *(Bend(j, j, k) for k in np.quantile(x[:, j], _KNOTS).tolist())]
    if not options:
        return ()
    basis, columns = orth(np.hstack([x, is_known])), np.column_stack([b.of(x) for b in options])
    least = scores.shape[1] * np.log(len(x)) + np.log(len(options))
    chosen, sizes = list[Bend](), (columns**2).sum(axis=0)
    while len(chosen) < min(_MOST_BENDS, (len(x) - x.shape[1]) // _CASES_PER_BEND):
        scores, columns = (each - basis @ (basis.T @ each) for each in (scores, columns))
        pulls, squares = (columns.T @ scores) ** 2, (columns**2).sum(axis=0)
        is_clear = (pulls / (columns.T**2 @ scores**2 + 1e-300)).sum(axis=1) > least
        if not (is_clear := is_clear & (squares > 1e-6 * sizes)).any():
            break
        best = np.flatnonzero(is_clear)[(pulls[is_clear].sum(axis=1) / squares[is_clear]).argmax()]
        chosen.append(options[best])
        basis = columns[:, [best]] / np.sqrt(squares[best])
    return tuple(chosen)
