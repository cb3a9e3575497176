"""The mean over a grid of two predictors, where the data are near."""

from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.errors import ModelError, listing, quoted
from credibly.estimates import Estimand, Estimates
from credibly.estimates.roles import Roles
from credibly.formula.nodes import columns_of
from credibly.predict.covariates import Covariate, covariate_named
from credibly.regression import Fit
from credibly.summaries import describe
from credibly.views.asked import reported_along, with_draws

STATISTICS = ("mean", "sd", "median", "lower", "upper")
_POINTS = 50
# Through a link, each draw costs a pass over the rows at every point of the grid.
_MOST_CURVED_DRAWS = 500
# A column of no more values than this is a design's, and the space between them is not a gap.
_FEW_VALUES = 10


@dataclass(frozen=True, eq=False)
class Surface:
    """The `STATISTICS` of the mean, each as `up` x `across`, and where the data are `near`.

    `answer` has the words for it. A hazard ratio is against the `reference` values of `x` and `y`.
    """

    x: Covariate
    y: Covariate
    across: Floats
    up: Floats
    statistics: dict[str, Floats]
    near: Bools
    answer: Estimates
    reference: dict[str, str]


def surface_of(
    fit: Fit,
    x: str | None,
    y: str | None,
    estimand: Estimand,
    category: Any,
    width: float,
    too_far: float,
    seed: int | None,
) -> Surface:
    """Return the estimand's means with every row set to each point of a grid in turn."""
    if isinstance(too_far, bool) or not (isinstance(too_far, Real) and float(too_far) > 0):
        raise ModelError(f"too_far takes a share above 0, such as 0.1, not {quoted(too_far)}.")
    averages = estimand.averages(fit, seed)
    first, second = _pair(averages.roles, x, y, list(estimand.at or {}))
    scale, middle = averages.scale, {c.name: _median(c) for c in (first, second)}
    answer, layer = estimand.in_words(fit, list(middle)), _layer(scale.categories, category)
    scale.require_of_terms(fit, middle)
    across, up = (np.linspace(*c.distinct[[0, -1]], _POINTS) for c in (first, second))

    few = fit if averages.expectation.is_linear else with_draws(fit, _MOST_CURVED_DRAWS)
    line = estimand.profile(few, first.name, across, {second.name: up[0]}, _POINTS, seed)
    lines = (replace(line, setting={**line.setting, second.name: height}) for height in up)
    rows = (reported_along(each, middle)[layer] for each in lines)
    found = np.array([describe(draws, [width], "quantile")[:, 0] for draws in rows])
    held = {c.name: c.describe(middle[c.name]) for c in (first, second)}
    return Surface(
        first,
        second,
        across,
        up,
        dict(zip(STATISTICS, np.moveaxis(found, 2, 0), strict=True)),
        _near(first, second, across, up, too_far),
        answer,
        held if scale.average == "hazard" else {},
    )


def _median(column: Covariate) -> float:
    return float(np.median(column.values))


def _layer(categories: tuple[Any, ...], category: Any) -> Any:
    """Return the index that picks a category from points x categories x draws."""
    names = list(map(str, categories))
    if category is None and not names:
        return slice(None)
    if str(category) not in names:
        raise ModelError(
            f"Each category has its own surface. Choose one of {listing(names)} with category=."
            if names
            else "The outcome has no categories. Leave out category=."
        )
    return slice(None), names.index(str(category))


def _pair(roles: Roles, x: str | None, y: str | None, held: list[str]) -> list[Covariate]:
    """Return the two columns, by default the first two numbers that share a term."""
    columns = roles.covariates
    for name in (name for name in (x, y) if name is not None):
        if covariate_named(name, columns).has_few_values(2):
            raise ModelError(
                f"A surface is over two numbers, and {quoted(name)} has levels. Draw a line for "
                f"each with plot.regression(fit, by={name!r})."
            )
        if name in held or x == y:
            raise ModelError(f"x, y and at must name different columns, not {quoted(name)} twice.")
    free = [n for n in roles.predictors if not columns[n].has_few_values(2) and n not in held]
    shared = [pair for term in roles.fixed_terms for pair in combinations(columns_of(term), 2)]
    for pair in [(x, y)] if x and y else [*shared, *combinations(free, 2)]:
        for a, b in (pair, pair[::-1]):
            if (x == a if x else a in free) and (y == b if y else b in free):
                return [columns[a], columns[b]]
    raise ModelError(
        "A surface needs two predictors of more than two numbers each, and the model has "
        f"{listing(free) or 'none'}. Use plot.regression."
    )


def _near(x: Covariate, y: Covariate, across: Floats, up: Floats, too_far: float) -> Bools:
    """Mark the points within `too_far` of a row, on axes of length 1, as mgcv's plots do.

    Inside the rows' convex hull a point is interpolated, and may be twice as far.
    """
    from scipy.spatial import ConvexHull, KDTree

    def reach(column: Covariate) -> float:
        gap = np.median(np.diff(column.distinct)) if column.has_few_values(_FEW_VALUES) else 0
        return max(min(too_far, 2) * float(np.ptp(column.distinct)), 0.75 * float(gap))

    units = np.array([reach(x), reach(y)])
    rows = (np.unique(np.column_stack([x.values, y.values]), axis=0) - [across[0], up[0]]) / units
    grid = np.dstack(np.meshgrid(across - across[0], up - up[0])) / units
    # QJ joggles the rows, so that those on one line still have a hull.
    sides = ConvexHull(rows, qhull_options="QJ").equations
    is_inside = (grid @ sides[:, :2].T + sides[:, 2] <= 1e-6).all(axis=2)
    return KDTree(rows).query(grid)[0] <= 1 + is_inside
