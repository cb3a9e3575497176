"""The fitted relation along one predictor, averaged over the others."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import ModelError, listing, quoted, require_choice, whole_number
from credibly.estimates import Estimand, Estimates
from credibly.estimates.averages import Averages
from credibly.estimates.roles import Roles
from credibly.estimates.scales import Scale
from credibly.estimates.shapes import points_needed, smooths_along
from credibly.formula.nodes import columns_of, names_in
from credibly.least_squares import Ols
from credibly.predict.covariates import Covariate, covariate_named
from credibly.regression import Fit
from credibly.rows import MEAN
from credibly.seeds import generator
from credibly.stats import weighted
from credibly.stats.intervals import as_widths, quantile_bins
from credibly.views.asked import reported_along
from credibly.views.least_squares_curves import Bands, least_squares_curve

MOST_GROUPS = 8
_GRID_POINTS = 80
_FEW_VALUES = 5
_BINS = 10


@dataclass(frozen=True, eq=False)
class Curve:
    """The curve of one group of `rows` over the grid: its mean, bands by width, and single draws.

    For one category of the outcome, `shares` stand in for the rows: places along x, and its
    observed share there.
    """

    label: str
    rows: Bools
    mean: Floats
    bands: Bands
    lines: Floats
    shares: tuple[Floats, Floats] | None = None


@dataclass(frozen=True, eq=False)
class Curves:
    """The fitted curves along the predictor `x`, with all that their plot says.

    `held` has the columns that are set to a value, and `chosen` those that pick the rows shown. The
    curves are `averaged` over the rest. `answer` has the words for their quantity and population,
    unless they are by least squares. A hazard ratio is against the `reference` of x.
    """

    x: Covariate
    grid: Floats
    y: pd.Series
    curves: list[Curve]
    held: dict[str, str]
    chosen: dict[str, str]
    averaged: list[str]
    answer: Estimates | None
    from_prior: bool
    censored: Bools
    reference: str | None
    weights: Floats | None


def regression_curves(
    model: Fit | Ols,
    x: str | None,
    by: str | None,
    asked: Estimand,
    of: str,
    width: float | Sequence[float],
    lines: int,
    seed: int | None,
) -> Curves:
    require_choice("of", of, ["expected", "predictive"])
    whole_number("lines", lines, 0)
    estimand = replace(asked, at=None)
    averages = _averages(model, estimand, lines, seed)
    roles = averages.roles if averages else Roles(model.design, model.frame, [MEAN])
    predictors, at = roles.covariates, dict(asked.at or {})
    if x is None:
        free = {n: p for n, p in predictors.items() if n != by and n not in at}
        named = model.design.formula.predictor_columns
        curve = model.design.formula.curve
        axis = names_in(curve.axis) if curve and curve.axis else ()
        curved = {n: p for n, p in free.items() if n in axis or smooths_along(roles, n)}
        x = _default_x(curved or {n: p for n, p in free.items() if n in named} or free)
    varied = [x, *([] if by is None else [by]), *at]
    along, *_ = [covariate_named(name, predictors) for name in varied]
    if len(set(varied)) < len(varied):
        raise ModelError(f"x, by and at must name different columns, not {listing(varied)}.")
    settings = {name: predictors[name].encode(value) for name, value in at.items()}
    reference, answer = _reference(roles, x), None
    if averages:
        answer = estimand.in_words(averages.fit, varied)
        averages.scale.require_of_terms(averages.fit, [x])
        if averages.scale.average == "count":
            raise ModelError(
                "Repeated events have no one time to plot. Use scale='hazard_ratio', or "
                "plot.survival for their mean number."
            )
        if averages.scale.average == "hazard" and of != "expected":
            raise ModelError("A new observation has no hazard ratio. Leave out of=, or scale=.")
    has_categories = averages is not None and averages.fit.model.family.has_categories
    if has_categories and (by is not None or of != "expected"):
        raise ModelError(
            "Each category has its own curve here, of its probability, so by= and of= do not "
            "apply. Pick a group with at=, or use plot.means."
        )

    y = _outcome(model, averages)
    shown, chosen, held = np.ones(len(y), dtype=bool), {}, {}
    if imputations := getattr(model, "imputations", None):
        # A row has no one place in the plot if what would set that was imputed.
        shown &= ~np.any(
            [imputations.lacks_outcome, *(imputations.masks.get(n, ~shown) for n in varied)], axis=0
        )
    for name, value in settings.items():
        predictor = predictors[name]
        if predictor.has_few_values(_FEW_VALUES) and value in predictor.distinct:
            shown &= predictor.values == value
            chosen[name] = predictor.describe(value)
        else:
            held[name] = predictor.describe(value)
    others = [n for n in dict.fromkeys([*roles.predictors, *roles.in_offsets]) if n not in varied]
    is_of_the_fitted = answer is None or (
        asked.data is asked.weights is None and answer.n == len(y)
    )
    if is_of_the_fitted and (averages is None or averages.expectation.is_linear):
        held |= _at_their_means(roles, others)

    grid, widths = (
        along.distinct if along.has_few_values(2) else _span(along, points_needed(roles, x)),
        as_widths(width),
    )
    parts = split_by(predictors[by]) if by else [("", shown, {})]
    curves = []
    for label, rows, own in parts:
        setting = settings | own
        if averages is None:
            assert isinstance(model, Ols)
            mean, bands = least_squares_curve(model, roles, setting, x, grid, of, widths)
            curves.append(Curve(label, rows & shown, mean, bands, np.empty((0, len(grid)))))
        elif has_categories:
            response = model.frame.rows.response[shown]
            layers = estimand.profile(model, x, grid, setting, seed=seed).means()
            for code, name in enumerate(averages.scale.categories):
                drawn = _posterior(layers[:, code], layers[:, code], widths, lines, averages)
                shares = _shares(
                    along, shown, model.frame.rows.observed[shown] == code, response.weights
                )
                curves.append(Curve(str(name), shown, *drawn, shares))
        else:
            profile = estimand.profile(model, x, grid, setting, len(parts), seed)
            draws = means = reported_along(profile, {x: reference})
            if of == "predictive":
                # The same noise at every point keeps the bands' edges smooth.
                draws = _observed(averages.scale, profile.observations(shared_noise=not lines))
            # Each competing cause has a hazard ratio of its own.
            for code, cause in enumerate(averages.scale.categories):
                drawn = _posterior(means[:, code], draws[:, code], widths, lines, averages)
                curves.append(Curve(f"{label}, {cause}".removeprefix(", "), rows & shown, *drawn))
            if not averages.scale.categories:
                drawn = _posterior(means, draws, widths, lines, averages)
                curves.append(Curve(label, rows & shown, *drawn))
    is_past_the_horizon = y.to_numpy() >= answer.horizon if answer and answer.horizon else np.False_
    return Curves(
        along,
        grid,
        y,
        curves,
        held,
        chosen,
        [name for name in others if name not in held],
        answer,
        averages is not None and averages.fit.request.prior_only,
        model.frame.outcome.censored & ~is_past_the_horizon,
        along.describe(reference) if answer and answer.average == "hazard" else None,
        model.frame.outcome.unequal_weights,
    )


def _averages(
    model: Fit | Ols, estimand: Estimand, lines: int, seed: int | None
) -> Averages | None:
    """Return a fit's averages, or None for a least-squares fit that can answer without them."""
    if isinstance(model, Fit):
        return estimand.averages(model, seed)
    if not isinstance(model, Ols):
        raise ModelError(
            f"This plot predicts at new values, so it needs the result of fit or ols, not a "
            f"{type(model).__name__}. plot.observed and plot.residuals take any draws."
        )
    if lines:
        raise ModelError("A least-squares fit has no draws to show as lines. Use credibly.fit.")
    others = estimand.data is not None, estimand.weights, estimand.original, estimand.horizon
    if any(others) or estimand.scale != "difference":
        raise ModelError(
            "A least-squares line is the mean over the fitted rows, as the formula writes it. For "
            "another quantity or other rows, use credibly.fit."
        )
    return None


def _outcome(model: Fit | Ols, averages: Averages | None) -> pd.Series:
    """Return the rows' outcome on the scale of the curves."""
    y, trials = model.observed, model.frame.rows.response.trials
    if trials is not None:
        return (y / trials).rename(f"Share of {y.name}")
    if averages is None or averages.scale.categories:
        return y
    return pd.Series(_observed(averages.scale, y.to_numpy()), name=averages.scale.outcome)


def _reference(roles: Roles, x: str) -> float:
    """Return the value that a hazard ratio is against: the reference level, or else the median."""
    is_discrete = roles.is_discrete(x)
    return float(roles.levels(x)[0] if is_discrete else np.median(roles.covariates[x].values))


def _observed(scale: Scale, values: Floats) -> Floats:
    """Return values of the formula's outcome on the scale of the curves."""
    if scale.average == "hazard":
        return values
    return np.minimum(scale.level(scale.transform(values)), scale.horizon or np.inf)


def _shares(
    x: Covariate, rows: Bools, hits: Bools, weights: Floats | None
) -> tuple[Floats, Floats]:
    """Return places along x and the share of `hits` at each: its values, or its deciles."""
    values, weights = x.values[rows], np.ones(len(hits)) if weights is None else weights
    if x.has_few_values(_BINS):
        places = np.unique(values)
        bins: Ints = places.searchsorted(values)
    else:
        bins = quantile_bins(values, _BINS)
        places = np.bincount(bins, weights * values) / np.bincount(bins, weights)
    return places, np.bincount(bins, weights * hits) / np.bincount(bins, weights)


def _at_their_means(roles: Roles, others: Collection[str]) -> dict[str, str]:
    """Return the columns of a linear model whose averaging comes to holding them at their mean."""
    terms = (set(columns_of(term)) for term in roles.fixed_terms)
    entangled = {name for names in terms if len(names & set(others)) > 1 for name in names}
    entangled |= set(roles.varying_by_group)
    return {
        name: f"{column.describe(float(weighted.mean(column.values, column.weights)))} (its mean)"
        for name in others
        if not (column := roles.covariates[name]).is_factor
        and roles.is_bare(name)
        and name not in entangled
    }


def _default_x(predictors: Mapping[str, Covariate]) -> str:
    if not predictors:
        raise ModelError(
            "The model has no predictor left to plot along. plot.replicates and plot.posterior "
            "show a model without predictors."
        )
    return min(predictors, key=lambda name: predictors[name].has_few_values(2))


def _span(predictor: Covariate, points: int) -> Floats:
    """Return a grid, half evenly spaced and half as the data are, so that a log curve is smooth."""
    values = predictor.distinct
    progress = (values - values[0]) / np.ptp(values) + np.linspace(0, 1, len(values))
    return np.interp(np.linspace(0, 2, max(points, _GRID_POINTS)), progress, values)


def split_by(by: Covariate) -> list[tuple[str, Bools, dict[str, float]]]:
    """Return each value of `by`; for many numbers, each third of them at its median."""
    if by.has_few_values(_FEW_VALUES):
        if len(by.distinct) > MOST_GROUPS:
            raise ModelError(
                f"{quoted(by.name)} has {len(by.distinct):,} levels, and colours tell only "
                f"{MOST_GROUPS} apart. Put it on the x axis, or pick one level with at=."
            )
        return [(by.describe(v), by.values == v, {by.name: v}) for v in by.distinct]
    third = np.searchsorted(np.nanquantile(by.values, [1 / 3, 2 / 3]), by.values)
    third[np.isnan(by.values)] = -1
    groups = []
    for rows in (third == k for k in np.unique(third[third >= 0])):
        low, middle, high = np.quantile(by.values[rows], [0, 0.5, 1])
        label = f"{by.describe(middle)} (rows: {by.describe(low)} to {by.describe(high)})"
        groups.append((label, rows, {by.name: float(middle)}))
    return groups


def _posterior(
    means: Floats, draws: Floats, widths: Sequence[float], lines: int, averages: Averages
) -> tuple[Floats, Bands, Floats]:
    """Return the line through the `means`, and the bands or single lines of the `draws`."""
    bands = {}
    for width in () if lines else widths:
        lower, upper = np.quantile(draws, [(1 - width) / 2, (1 + width) / 2], axis=1)
        bands[width] = lower, upper
    rng = generator(averages.expectation.seed, "lines")
    # The mean of a ratio's draws is pulled up by their long tail, and is not what is reported.
    line = np.median(means, axis=1) if averages.scale.is_logged else means.mean(axis=1)
    return line, bands, draws.T[rng.permutation(draws.shape[1])[:lines]]
