"""Checks of how the outcome varies around its mean: its spread, tails, skew and zeros."""
