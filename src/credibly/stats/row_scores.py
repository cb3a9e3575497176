"""How well each row was predicted."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np

from credibly.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class RowScores:
    """Each row's log predictive density at y, predictive mean, P(Y <= y) and CRPS.

    The tails are the parts of the mean and the CRPS that are owed to the furthest tail. For a
    category, there are also the Brier score and whether the likeliest one was a `hit`.
    """

    elpd: Floats
    mean: Floats
    pit: Floats
    crps: Floats
    mean_tail: Floats
    crps_tail: Floats
    brier: Floats
    hit: Floats

    @classmethod
    def empty(cls, rows: int) -> "RowScores":
        return cls(*np.full((len(fields(cls)), rows), np.nan))

    @classmethod
    def joined(cls, parts: Iterable["RowScores"]) -> "RowScores":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def put(self, rows: slice | Ints, scores: "RowScores") -> None:
        for name, values in vars(scores).items():
            getattr(self, name)[rows] = values
