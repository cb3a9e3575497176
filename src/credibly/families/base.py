"""What every family of outcome distributions provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import ClassVar, TypeAlias

import numpy as np

from credibly.arrays import Floats
from credibly.priors import Parameter

# `mu` is rows x draws. The family's other parameters broadcast against it.
Draws: TypeAlias = Mapping[str, Floats]
# A generator for each kind of variate, so that draws never depend on the size of a block.
Streams: TypeAlias = Callable[[str], np.random.Generator]


class Family(ABC):
    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    discrete: ClassVar[bool] = False

    @abstractmethod
    def parameters(self, spread: float) -> list[Parameter]:
        """Those beside the coefficients, with default priors for an outcome of sd `spread`."""

    @abstractmethod
    def log_density(self, y: Floats, draws: Draws) -> Floats:
        """With every constant."""

    @abstractmethod
    def simulate(self, streams: Streams, draws: Draws) -> Floats: ...

    @abstractmethod
    def variance(self, draws: Draws) -> Floats: ...

    def mean(self, draws: Draws) -> Floats:
        return draws["mu"]
