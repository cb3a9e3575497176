"""Reasons to take care with a model's conclusions, which are no misfit."""
