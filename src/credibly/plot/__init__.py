"""Every diagnostic plot in one call.

A plot of one panel takes `ax=` and returns the `Axes`. One of several takes `figure=` and
returns the `Figure`. Without these, pyplot makes a new figure.
"""

from credibly.plot.calibration import coverage, crps, pit, qq
from credibly.plot.comparison import compare, influence
from credibly.plot.draws import intervals, metric, posterior, trace
from credibly.plot.fitted import observed, residuals
from credibly.plot.relation import regression
from credibly.plot.simulated import replicates

__all__ = [
    "compare",
    "coverage",
    "crps",
    "influence",
    "intervals",
    "metric",
    "observed",
    "pit",
    "posterior",
    "qq",
    "regression",
    "replicates",
    "residuals",
    "trace",
]
