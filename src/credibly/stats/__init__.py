"""Arrays in, numbers out: the mathematics of scoring, for draws from any sampler."""

from credibly.stats.loo_result import Loo

__all__ = ["Loo"]
