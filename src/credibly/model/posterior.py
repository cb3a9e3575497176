"""What an engine returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.model.blocks import BlockDraws
from credibly.rows import Rows
from credibly.stats.row_scores import RowScores


class ExactScorer(Protocol):
    """A source of rows' scores with no Monte Carlo error. Unless `full`, it gives only `elpd`."""

    def left_out(self, span: slice, full: bool) -> RowScores:
        """Return the scores of each fitted row, given all the others."""

    def given_all(self, rows: Rows | None, span: slice, full: bool) -> RowScores:
        """Return the scores of new rows, or with None of the fitted ones, given all of those."""


@dataclass(frozen=True, eq=False)
class Sandwich:
    """How draws were given a sandwich covariance, with `df` degrees of freedom.

    For the parameters on the real line, `bread` is the inverse of the posterior's curvature, and
    `influence` has their change with each of a design's contrasts. The `se` and `design_effects`
    are of the parameters as reported, and NaN for those that were not adjusted.
    """

    bread: Floats
    covariance: Floats
    influence: Floats
    se: Floats
    design_effects: Floats
    df: float


@dataclass(frozen=True, eq=False)
class Posterior:
    """Each block's draws, by its key, chain after chain.

    They are `independent` unless a Markov chain made them. `trouble` says why they cannot be
    relied on, if so, and `notes` what else a reader must know of them. Where missing values were
    imputed, `tables` numbers each draw's table.
    """

    blocks: dict[str, BlockDraws]
    engine: str = ""
    independent: bool = False
    scorer: ExactScorer | None = None
    divergences: int = 0
    trouble: str | None = None
    sandwich: Sandwich | None = None
    notes: tuple[str, ...] = ()
    tables: Ints | None = None

    @classmethod
    def joined(cls, parts: Sequence["Posterior"]) -> "Posterior":
        """Return the draws of several posteriors, one after another."""

        def block(key: str) -> BlockDraws:
            arrays = zip(*(vars(part.blocks[key]).values() for part in parts), strict=True)
            return BlockDraws(*(np.concatenate(each, axis=-1) for each in arrays))

        return cls({key: block(key) for key in parts[0].blocks})

    @property
    def size(self) -> int:
        return next(iter(self.blocks.values())).values.shape[1]

    def constant(self, name: str) -> Floats:
        """Return the draws of a parameter that has no formula."""
        (values,) = self.blocks[name].values
        return values

    def take(self, draws: Ints) -> "Posterior":
        blocks = {key: block.take(draws) for key, block in self.blocks.items()}
        return replace(
            self, blocks=blocks, tables=None if self.tables is None else self.tables[draws]
        )

    def by_table(self) -> Iterator[tuple[int, Ints, "Posterior"]]:
        """Yield each imputed table's number, the positions of its draws, and those draws."""
        assert self.tables is not None
        for table in np.unique(self.tables).tolist():
            draws = np.flatnonzero(self.tables == table)
            yield table, draws, replace(self.take(draws), tables=None)

    def averaged(self) -> "Posterior":
        """Return the posterior mean, as one draw."""
        blocks = {key: block.averaged() for key, block in self.blocks.items()}
        return replace(self, blocks=blocks, tables=None)
