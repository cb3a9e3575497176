"""y is 0 with probability `zi`, and otherwise negative binomial with mean mu."""

from credibly.families.base import Batch
from credibly.families.negative_binomial import NegativeBinomial, negative_binomial_kernel
from credibly.families.zero_inflation import ZeroInflated, inflate


class ZeroInflatedNegativeBinomial(ZeroInflated):
    name = "zero_inflated_negative_binomial"
    title = "zero-inflated negative binomial"
    counts = NegativeBinomial()

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        negative_binomial_kernel(batch, wants_gradient)
        inflate(batch)


FAMILY = ZeroInflatedNegativeBinomial()
