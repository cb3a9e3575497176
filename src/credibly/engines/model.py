"""What an engine is given, and what it returns."""

from dataclasses import dataclass, replace
from typing import Protocol

from credibly.arrays import Floats, Ints
from credibly.families import Family
from credibly.priors import Prior
from credibly.rows import ColumnScales, Rows
from credibly.stats.row_scores import RowScores


@dataclass(frozen=True, eq=False)
class Model:
    """`priors` holds every parameter, the `coefficients` first."""

    rows: Rows
    scales: ColumnScales
    coefficients: tuple[str, ...]
    family: Family
    link: str
    priors: dict[str, Prior]


class ExactScorer(Protocol):
    """Scores with no Monte Carlo error. Unless `full`, only `elpd` is filled in."""

    def left_out(self, full: bool) -> RowScores:
        """Each fitted row, given all the others."""

    def given_all(self, rows: Rows | None, full: bool) -> RowScores:
        """New rows, or with None the fitted ones, given all the fitted rows."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws, chain after chain. `coefficients` (x draws) are those of the centred design."""

    engine: str
    coefficients: Floats
    others: dict[str, Floats]
    scorer: ExactScorer | None = None

    @property
    def size(self) -> int:
        return self.coefficients.shape[1]

    def take(self, draws: Ints) -> "Posterior":
        others = {name: values[draws] for name, values in self.others.items()}
        return replace(self, coefficients=self.coefficients[:, draws], others=others)
