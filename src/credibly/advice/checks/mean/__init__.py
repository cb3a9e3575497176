"""Checks for what the linear predictor lacks: curves, products, groups and patterns in time."""
