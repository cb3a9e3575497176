"""The name by which `leapfrog` imports `posterior_of`."""

from credibly.engines.coordinates import posterior_of

__all__ = ["posterior_of"]
