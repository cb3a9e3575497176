"""Counts from another sampler, as a model that the checks can simulate from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.fitting.point_model import PointModel
from credibly.fitting.seeds import Streams


@dataclass(frozen=True, eq=False)
class DrawnCounts(PointModel):
    """Each row is distributed as its own `predictive` draws (rows x draws), independently."""

    predictive: Floats = None  # type: ignore[assignment]

    @property
    def discrete(self) -> bool:
        return True

    @property
    def is_yes_or_no(self) -> bool:
        return bool(self.predictive.max() <= 1)

    @property
    def remedies(self) -> dict[str, tuple[str, ...]]:
        return {}

    def of_rows(self, rows: Ints) -> "DrawnCounts":
        return DrawnCounts(
            self.family,
            self.draws.of_rows(rows),
            self.y[rows],
            self.x[rows],
            predictive=self.predictive[rows],
        )

    @cached_property
    def mean(self) -> Floats:
        return self.predictive.mean(axis=1)

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(self.predictive.var(axis=1) + 1 / self.predictive.shape[1])

    @cached_property
    def information_root(self) -> Floats:
        return np.ones(len(self.y))

    @cached_property
    def skewness(self) -> Floats:
        return (self.residuals(self.predictive) ** 3).mean(axis=1)

    @cached_property
    def chance_of_zero(self) -> Floats:
        return (self.predictive == 0).mean(axis=1)

    def simulate(self, count: int, streams: Streams) -> Floats:
        chosen = streams("noise").integers(self.predictive.shape[1], size=(len(self.y), count))
        return np.take_along_axis(self.predictive, chosen, axis=1)

    def other_scores(self, y: Floats) -> Floats:
        return np.empty((0, y.shape[1]))
