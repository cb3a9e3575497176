"""`means` and `effects`."""

from collections.abc import Mapping, Sequence
from typing import Any

from credibly.estimates.contrasts import as_mapping
from credibly.estimates.estimand import Estimand, Names
from credibly.estimates.result import Estimates
from credibly.formula import Groups
from credibly.regression import Fit
from credibly.summaries import Widths


def means(
    fit: Fit,
    by: Names = None,
    *,
    within: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    weights: str | None = None,
    groups: Groups | None = None,
    scale: str = "difference",
    original: bool = False,
    horizon: float | None = None,
    times: Any = None,
    width: Widths = 0.95,
    seed: int | None = None,
) -> Estimates:
    """Return the average expected outcome, with every row set to each combination of `by` in turn.

    A column of over ten numbers is set to its quartiles and outer deciles, unless `by` gives its
    values. `within` names columns that split the rows instead, as for each region's own mean in a
    post-stratification. `scale="ratio"` exponentiates the mean of a logged outcome, or the pooled
    mean of a meta-analysis of log ratios. The other arguments are as in `effects`.
    """
    estimand = Estimand(
        None, by, at, data, weights, groups, scale, original=original, horizon=horizon, times=times
    )
    return estimand.means(fit, width, seed, list(as_mapping("within", within)))


def effects(
    fit: Fit,
    terms: Names = None,
    *,
    by: Names = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    weights: str | None = None,
    groups: Groups | None = None,
    scale: str = "difference",
    pairs: str = "reference",
    original: bool = False,
    horizon: float | None = None,
    times: Any = None,
    width: Widths = 0.95,
    seed: int | None = None,
) -> Estimates:
    """Return how the average expected outcome differs with each predictor, or those in `terms`.

    Labels are set against their reference level, and the larger of two numbers against the smaller.
    Other numbers give the average slope, or for a ratio one unit more. An outcome in categories has
    an effect on the probability of each.

    Args:
        fit: The result of `fit` or `load`.
        terms: Columns, or with `{"age": (40, 60)}` the values to compare: 60 against 40.
        by: Columns that split the rows; as `{name: values}` they set all rows to each value.
        at: Values at which to fix other predictors.
        data: Rows to average over. By default they are all the fitted table's rows that have the
            predictors, those that lack only the outcome included.
        weights: A column of `data` with each row's share of the population (post-stratification).
        groups: By default the population of groups, though a grouping column that is named in
            `terms`, `by` or `at`, or held by `data`, keeps its fitted effects. `True` keeps each
            row's own groups, `"new"` keeps none, and `False` is a typical group.
        scale: `"difference"`, `"ratio"` or `"odds_ratio"`, which are taken after averaging; or
            `"hazard_ratio"`, the exponential of the average difference in log hazard.
        pairs: `"all"` sets each level against every earlier one, in place of the reference.
        original: Use the units of the outcome's column, where the formula takes a log or a root.
        horizon: For survival, the time up to which the mean is taken. By default it is the longest
            follow-up, and `math.inf` lifts it.
        times: For survival, compare the probability of surviving past each of these instead; with
            competing risks, each cause's incidence by then. With `scale="hazard_ratio"`, the times
            at which to give that ratio.
        width: The share that each interval holds.
        seed: Draws the effect of any group in `data` that was not fitted.
    """
    estimand = Estimand(
        terms, by, at, data, weights, groups, scale, pairs, original, horizon, times
    )
    return estimand.effects(fit, width, seed)
