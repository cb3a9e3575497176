"""The course of residuals along a predictor."""

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.stats.intervals import quantile_bins


def running_means(x: Floats, y: Floats, each_value: bool) -> tuple[Floats, Floats, Floats]:
    """Return the mean x, the mean y and its standard error, in equal bins or at each value."""
    count = int(np.clip(np.sqrt(len(x)) / 1.7, 3, 15))
    bins = x if each_value else quantile_bins(x, count)
    grouped = pd.DataFrame({"x": x, "y": y}).groupby(bins)
    return (
        grouped["x"].mean().to_numpy(),
        grouped["y"].mean().to_numpy(),
        grouped["y"].sem().fillna(0).to_numpy(),
    )
