"""y is 0 with probability `hu`, and otherwise gamma with mean mu."""

from types import MappingProxyType

from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.gamma import Gamma
from credibly.families.hurdle import Hurdle, add_hurdle

_gamma_kernel = compilable(Gamma.kernel)


class _Positive(Gamma):
    remedies = MappingProxyType(dict.fromkeys(["heavy_tails", "right_skew"], ("hurdle_lognormal",)))


class HurdleGamma(Hurdle):
    name = "hurdle_gamma"
    positive = _Positive()

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        _gamma_kernel(batch, wants_gradient)
        add_hurdle(batch, 0.0)


FAMILY = HurdleGamma()
