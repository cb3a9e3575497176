"""What the covariate models share: their cases, scores, candidates and priors."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints

# Prior sds, with every column standardised.
SLOPE_SD, LEVEL_SD, GROUP_SD = 2.5, 10.0, 0.3


class Lattice(NamedTuple):
    """Evenly spaced candidates for a number: how many, and how many times narrower than its law."""

    size: int = 8
    zoom: int = 1

    def finer(self) -> "Lattice":
        return (
            Lattice(2 * self.size)
            if self.size < 32 and self.zoom == 1
            else Lattice(16, 8 * self.zoom)
        )


class Cases(NamedTuple):
    """Rows, or whole groups: their predictors `x`, a constant first, and their grouping codes."""

    x: Floats
    groups: tuple[Ints, ...]

    def of(self, which: Ints) -> "Cases":
        return Cases(self.x[which], tuple(codes[which] for codes in self.groups))


@dataclass(frozen=True, eq=False)
class Coding:
    """A column's standardised scores: one for a number, or one for each later level of a label."""

    levels: Floats | None
    is_logged: bool = False
    centre: Floats | float = 0.0
    sd: Floats | float = 1.0

    @classmethod
    def of(cls, seen: Floats, is_label: bool, is_logged: bool = False) -> "Coding":
        raw = cls(np.unique(seen) if is_label else None, is_logged)
        scores = raw.scores(seen)
        sd = scores.std(axis=0)
        return replace(raw, centre=scores.mean(axis=0), sd=np.where(sd > 0, sd, 1.0))

    def scores(self, values: Floats) -> Floats:
        """Return the scores of an array of values, along a new last axis."""
        values = values[..., None]
        if self.levels is not None:
            return ((values == self.levels[1:]) - self.centre) / self.sd
        return ((np.log(values) if self.is_logged else values) - self.centre) / self.sd

    def number(self, scores: Floats) -> Floats:
        """Return the numbers that have these scores."""
        values = self.centre + self.sd * scores
        return np.exp(values) if self.is_logged else values


def choose(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Draw a row for each column of `log_weights`, or take the first if none has any weight."""
    ends = np.cumsum(np.exp(log_weights - log_weights.max(axis=0)), axis=0)
    return (ends < rng.random(ends.shape[1]) * ends[-1]).sum(axis=0)


def draw_group_sd(effects: Floats, rng: np.random.Generator) -> float:
    """Draw the sd of random intercepts, under a scaled inverse chi-square prior with 1 df."""
    return float(np.sqrt((GROUP_SD**2 + (effects**2).sum()) / rng.chisquare(1 + effects.size)))
