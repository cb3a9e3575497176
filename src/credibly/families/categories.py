"""The base of the ordinal and categorical families, whose outcomes are codes from 0."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from credibly.arrays import Floats
from credibly.errors import joined
from credibly.families.base import Family, Remember
from credibly.families.parameters import ParameterValues
from credibly.rows import Response
from credibly.seeds import Streams


class Categories(Family):
    unimodal = True
    # These words say how the categories are coded.
    coding: ClassVar[str]

    def __init__(self, levels: Sequence[str] = ()) -> None:
        self.levels = tuple(levels)
        self.details = f"The categories, {self.coding}, were {joined(levels)}." if levels else ""

    def adapted(self, response: Response, levels: Sequence[str], remember: Remember) -> Self:
        return type(self)(levels)

    @abstractmethod
    def probabilities(self, at: ParameterValues) -> Floats: ...

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        each = enumerate(self.probabilities(at))
        return np.sum([np.where(code <= y, share, 0) for code, share in each], axis=0).clip(0, 1)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        below = np.cumsum(self.probabilities(at)[:-1], axis=0)
        return (streams("noise").random(at.eta.shape) >= below).sum(axis=0).astype(float)

    def mean(self, at: ParameterValues) -> Floats:
        """Return the expected code of the category, counting from 0."""
        return np.tensordot(np.arange(len(self.levels)), self.probabilities(at), 1)

    def variance(self, at: ParameterValues) -> Floats:
        shares, codes = self.probabilities(at), np.arange(len(self.levels))
        return (shares * (codes[:, None, None] - np.tensordot(codes, shares, 1)) ** 2).sum(axis=0)
