"""A spatial field over coordinates, as a map."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from credibly.advice.checks.column_roles import coordinates_among
from credibly.errors import CrediblyError, ModelError, joined, require_choice
from credibly.formula.nodes import Name
from credibly.plot import marks, naming
from credibly.plot.naming import Texts, labelled
from credibly.plot.style import heading, label_axes, panel
from credibly.plot.surfaces import colour_bar
from credibly.predict.covariates import Covariate
from credibly.regression import Fit
from credibly.seeds import resolve_seed
from credibly.tables import as_table
from credibly.views.asked import require_fit
from credibly.views.fields import field_of

# More dots than this would hide the map.
_MOST_DOTS = 1000


@labelled
def field(
    fit: Fit,
    x: str | None = None,
    y: str | None = None,
    *,
    show: str = "mean",
    data: Any = None,
    seed: int | None = None,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what the place adds to the linear predictor: a surface, or the effects of areas.

    Args:
        fit: A fit with `gp(x, y)` or another surface, or with `car()` or other effects of areas.
        x: The coordinate across; by default a surface's, or a column such as `longitude`.
        y: The coordinate up.
        show: `"mean"`, or for the uncertainty `"sd"`.
        data: A table of the areas with their coordinates, if the fit's own table lacks them.
        seed: Picks the draws; by default it follows from the fit's.
        labels: The text to show for a column.
        units: A column's unit, for its axis.
        ax: The panel to draw in.
    """
    require_fit(fit)
    require_choice("show", show, ["mean", "sd"])
    if x is None or y is None:
        pair = coordinates_of(fit, fit.frame.used_table if data is None else as_table(data))
        if pair is None or x or y:
            raise ModelError("Name the two columns of coordinates, as in field(fit, 'x', 'y').")
        x, y = pair
    view = field_of(fit, x, y, data, resolve_seed(seed, fit.seed))
    ratio = float(np.ptp(view.up) / np.ptp(view.across))
    ax = panel(ax, (6.4, 1.7 + 4 * float(np.clip(ratio, 0.4, 1.1))))
    values, limit = getattr(view, show), float(np.nanmax(np.abs(view.mean)))
    shades = (
        {"cmap": "YlOrBr"} if show == "sd" else {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    )
    box = (*view.across[[0, -1]], *view.up[[0, -1]])
    aspect: Any = "equal" if 0.1 < ratio < 10 else "auto"
    image = ax.imshow(values, origin="lower", extent=box, aspect=aspect, gid="field", **shades)
    legend = []
    if len(view.places) <= _MOST_DOTS:
        legend = [(marks.points(ax, *view.places.T)[0], "Places in the data")]
        ax.collections[-1].set(sizes=[5])
    label_axes(ax, naming.with_unit(x), naming.with_unit(y))
    scale = fit.model.family.scale_of_eta(fit.model.link)
    added = "Departure" + f", on the {scale} scale" * (scale != "identity")
    colour_bar(ax, image, "Posterior sd" if show == "sd" else added)
    title = f"What the place adds to {naming.name(fit.design.formula.outcome_label)}"
    notes = f"From {joined(view.terms)}, apart from the other terms."
    notes += " Blank where no row is near." * bool(np.isnan(values).any())
    return heading(ax, title + ": its uncertainty" * (show == "sd"), notes, legend)


def coordinates_of(
    fit: Fit, table: pd.DataFrame, of_surfaces: bool = True
) -> tuple[str, str] | None:
    """Return the columns of the mean's first surface, or else those that look like coordinates."""
    for curve in fit.design.formula.mean.curves * of_surfaces:
        match curve.free_axes:
            case (Name(x), Name(y)):
                return x, y
    columns = []
    for name in (n for n in table.columns if n not in fit.design.formula.left_columns):
        with suppress(CrediblyError):
            columns.append(Covariate.of(table, name))
    pair = coordinates_among(columns)
    return pair and (pair[0].name, pair[1].name)
