"""Checks of the outcome itself: its kind, its scale, its exposure and its outliers."""
