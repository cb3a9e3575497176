"""The sampler's inner loops, driven by data, so that Numba compiles them once for all models."""
