"""y is 0 with probability `hu`, and otherwise log y ~ normal(mu, sigma)."""

from types import MappingProxyType

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.hurdle import Hurdle, add_hurdle
from credibly.families.lognormal import Lognormal

# This stands for log 0: it is finite, yet below the log of every positive float.
_LOG_OF_ZERO = -1000.0
_normal_kernel = compilable(Lognormal.kernel)


class _Positive(Lognormal):
    remedies = MappingProxyType({"left_skew": ("hurdle_gamma",)})


class HurdleLognormal(Hurdle):
    name = "hurdle_lognormal"
    positive = _Positive()
    links = ("identity",)

    def working(self, y: Floats) -> Floats:
        return np.log(y, out=np.full(y.shape, _LOG_OF_ZERO), where=y > 0)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        _normal_kernel(batch, wants_gradient)
        add_hurdle(batch, _LOG_OF_ZERO)


FAMILY = HurdleLognormal()
