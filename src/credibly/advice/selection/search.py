"""Forward search: each step adds the term that brings the projection nearest to the reference."""

from collections.abc import Collection, Sequence

import numpy as np

from credibly.advice.selection.candidates import Candidates
from credibly.advice.selection.projection import Reference
from credibly.arrays import Floats
from credibly.stats.fisher_scoring import least_squares

# A column with less than this share of its sum of squares left is made up by those before it.
_SPANNED = 1e-8


def forward(references: Sequence[Reference], candidates: Candidates, size: int) -> list[int]:
    """Return the first `size` terms of a forward search, in the order in which they enter.

    Terms are judged by one step of Fisher scoring from the projection so far, which for a normal
    model is exact. The `references` of several imputed tables are stacked (Wood, White and Royston,
    2008).
    """
    points, chosen = [each.averaged() for each in references], list[int]()
    coefficients: list[Floats | None] = [None] * len(points)
    while len(chosen) < size:
        columns, rests = candidates.columns_of(chosen), []
        wholes, pulls = np.zeros((2, points[0].x.shape[1]))
        for at, point in enumerate(points):
            coefficients[at] = projected = point.projected(columns, coefficients[at])
            x, weights, residuals = point.system(columns, projected)
            rest = (x - x[:, columns] @ least_squares(x[:, columns], weights, x)) * np.sqrt(weights)
            rests.append(rest)
            wholes += weights[:, 0] @ x**2
            pulls += (residuals * np.sqrt(weights))[:, 0] @ rest
        squares = ((rest := np.vstack(rests)) ** 2).sum(axis=0)
        lengths = np.sqrt(np.where(squares > _SPANNED * wholes, squares, np.inf))
        chosen.append(_next_term(candidates, chosen, rest / lengths, pulls / lengths))
    return chosen


def _next_term(candidates: Candidates, chosen: list[int], rest: Floats, pulls: Floats) -> int:
    """Return the term that enters next.

    `rest` has what is new in each column, at unit length, and `pulls` the residuals along it.

    A product's parts may do nothing alone. So it competes with them, by their gain for each term,
    and if it wins the best of them enters.
    """

    def gain(terms: Collection[int]) -> float:
        own = [column for k in terms for column in candidates.columns[k]]
        if len(own) == 1:
            return float(pulls[own[0]] ** 2)
        overlaps = rest[:, own].T @ rest[:, own]
        return float(pulls[own] @ np.linalg.lstsq(overlaps, pulls[own], _SPANNED)[0]) / len(terms)

    if len(chosen) < len(candidates.kept):
        return candidates.kept[len(chosen)]
    held = set(chosen)
    waiting = (k for k in range(len(candidates.names)) if k not in held)
    best = max((({k} | candidates.needs[k]) - held for k in waiting), key=gain)
    ready = [k for k in best if candidates.needs[k] <= held]
    return max(sorted(ready or best), key=lambda k: gain([k]))
