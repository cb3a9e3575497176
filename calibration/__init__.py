"""Simulation-based calibration (Talts and others, 2018). See docs/testing.md."""
