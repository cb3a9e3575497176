"""Every diagnostic plot in one call.

A plot of one panel takes `ax=` and returns the `Axes`. One of several takes `figure=` and
returns the `Figure`. Without these, pyplot makes a new figure.

A plot that names a column takes `labels=` and `units=`, as in `labels={"age": "Age at entry"}` and
`units={"age": "years"}`.
"""

from credibly.plot.coefficients import forest
from credibly.plot.comparison import compare, influence
from credibly.plot.correlation_matrix import correlations
from credibly.plot.discrete import binned_residuals, calibration, rootogram
from credibly.plot.draws import intervals, metric, posterior, trace
from credibly.plot.estimates import effects, means
from credibly.plot.fields import field
from credibly.plot.findings import finding
from credibly.plot.fitted import observed, residuals
from credibly.plot.forecasts import forecast
from credibly.plot.groups import group_effects
from credibly.plot.imputations import imputed
from credibly.plot.planning import power
from credibly.plot.predictive import coverage, crps, pit, qq
from credibly.plot.relation import regression
from credibly.plot.selections import selection
from credibly.plot.simulated import replicates
from credibly.plot.studies import funnel
from credibly.plot.surfaces import surface
from credibly.plot.survival_curves import survival

__all__ = [
    "binned_residuals",
    "calibration",
    "compare",
    "correlations",
    "coverage",
    "crps",
    "effects",
    "field",
    "finding",
    "forecast",
    "forest",
    "funnel",
    "group_effects",
    "imputed",
    "influence",
    "intervals",
    "means",
    "metric",
    "observed",
    "pit",
    "posterior",
    "power",
    "qq",
    "regression",
    "replicates",
    "residuals",
    "rootogram",
    "selection",
    "surface",
    "survival",
    "trace",
]
