"""Simulation-based calibration (Talts and others, 2018). See docs/sampler.md."""
