"""How well each row was predicted."""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats


@dataclass(frozen=True, eq=False)
class RowScores:
    """Per row: the log predictive density at y, the predictive mean, P(Y <= y), and the CRPS."""

    elpd: Floats
    mean: Floats
    pit: Floats
    crps: Floats

    @classmethod
    def empty(cls, rows: int) -> "RowScores":
        return cls(*np.full((4, rows), np.nan))
