"""The list of checks, in the order in which they run and are tabled."""

from importlib import import_module

from credibly.advice.checks.protocol import Check

# Each names a module that has a check of its own name. A decisive one precedes what it explains.
_MODULES = [
    "outcome.offset",
    "outcome.outcome_type",
    "outcome.outcome_scale",
    "outcome.outliers",
    "mean.nonlinearity",
    "mean.interaction",
    "mean.clustering",
    "mean.spatial",
    "mean.trend",
    "mean.seasonality",
    "mean.level_shift",
    "mean.autocorrelation",
    "mean.visits",
    "mean.proportional_odds",
    "mean.proportional_hazards",
    "noise.unequal_variance",
    "noise.heavy_tails",
    "noise.skew",
    "noise.overdispersion",
    "noise.underdispersion",
    "noise.excess_zeros",
    "noise.unequal_zeros",
    "cautions.convergence",
    "cautions.dropped_rows",
    "cautions.missing_code",
    "cautions.separation",
    "cautions.overlap",
    "cautions.influence",
    "cautions.row_order",
    "cautions.collinearity",
    "cautions.prior_sensitivity",
]
CHECKS: list[Check] = [
    getattr(import_module(f"{__package__}.{path}"), path.partition(".")[2]) for path in _MODULES
]
