"""The picture behind a finding."""

import re

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from credibly.advice import check
from credibly.advice.checks import Finding
from credibly.advice.checks.finding import Pattern
from credibly.errors import ModelError, listing
from credibly.plot import marks, naming
from credibly.plot.comparison import influence
from credibly.plot.discrete import rootogram
from credibly.plot.draws import intervals, posterior, trace
from credibly.plot.naming import Texts, labelled
from credibly.plot.predictive import qq
from credibly.plot.style import (
    ALERT,
    COLOURS,
    INK,
    MARKERS,
    MODEL,
    MUTED,
    Entry,
    heading,
    label_axes,
    line,
    panel,
    patch,
)
from credibly.scoring import Scorable
from credibly.views.patterns import running_means

_ONE_PANEL = {"qq": qq, "rootogram": rootogram, "influence": influence}
_SEVERAL_PANELS = {"trace": trace, "intervals": intervals, "posterior": posterior}
_MOST_JOINED = 2_000


@labelled
def finding(
    found: Finding | Scorable,
    name: str | Finding | None = None,
    *,
    labels: Texts = None,
    units: Texts = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw the plot that shows a finding or a caution.

    Pass one from `check`; or a fit, for its first finding or the one of that `name`.
    """
    found = name if isinstance(name, Finding) else found
    if not isinstance(found, Finding):
        checked = check(found)
        there = {each.name: each for each in [*checked.findings, *checked.cautions]}
        if not there or (name is not None and name not in there):
            raise ModelError(f"The model has no such finding. It has {listing(there) or 'none'}.")
        found = there[name] if isinstance(name, str) else next(iter(there.values()))
    if isinstance(found.picture, Pattern):
        return _pattern(found.picture, found.name.replace("_", " ").capitalize(), panel(ax))
    if found.picture in _ONE_PANEL:
        return _ONE_PANEL[found.picture](found.model, ax=ax)  # type: ignore[operator]
    return _SEVERAL_PANELS[str(found.picture)](found.model)  # type: ignore[operator]


def _pattern(pattern: Pattern, title: str, ax: Axes) -> Axes:
    x = pattern.x + (0.5 * (marks.scattered(len(pattern.x)) - 0.5) if pattern.ticks else 0)
    legend: list[Entry] = []
    if np.isnan(pattern.expected):
        ax.axhspan(-2, 2, color=MODEL, alpha=0.15, lw=0)
        marks.points(ax, x, pattern.y)
        legend.append((patch(alpha=0.15), "Where 19 groups in 20 would lie by chance"))
    elif pattern.joined and len(x) <= _MOST_JOINED:
        ax.plot(x, pattern.y, color=MUTED, lw=0.8, zorder=1)
        marks.points(ax, x, pattern.y)
    elif pattern.joined:
        marks.cloud(ax, pattern.y[:-1], pattern.y[1:])
        label_axes(ax, "The residual before", pattern.y_label)
        return heading(ax, title, "Without autocorrelation, the cloud would have no slope.")
    else:
        groups = np.zeros(len(x), dtype=int) if pattern.groups is None else pattern.groups
        for number, name in enumerate(pattern.group_names or ["Average, ± 2 standard errors"]):
            rows = groups == number
            colour = COLOURS[number] if pattern.group_names else ALERT
            marks.points(
                ax,
                x[rows],
                pattern.y[rows],
                colour if pattern.group_names else MUTED,
                MARKERS[number],
                4 * len(x),
            )
            at, means, errors = running_means(pattern.x[rows], pattern.y[rows], bool(pattern.ticks))
            ax.vlines(at, means - 2 * errors, means + 2 * errors, colors=colour, lw=1.2, zorder=3)
            ax.plot(
                at, means, color=colour, lw=2, marker=MARKERS[number], ms=4, zorder=3, gid="means"
            )
            legend.append((line(colour, lw=2, marker=MARKERS[number], ms=4), _group_name(name)))
    if not np.isnan(pattern.expected):
        ax.axhline(pattern.expected, color=INK, lw=1, ls="--", zorder=2.5)
        legend.append((line(INK, lw=1, ls="--"), pattern.expected_label))
    if pattern.ticks:
        marks.level_ticks(ax, pattern.ticks)
    along = pattern.x_label
    # A place in an order does not have its column's unit.
    along = naming.name(along) if pattern.joined else naming.with_unit(along)
    label_axes(ax, re.sub("^the ", "The ", along), pattern.y_label)
    return heading(ax, title, legend=legend)


def _group_name(text: str) -> str:
    """Return text such as `sex = male` or `age above 60`, with its column labelled."""
    column, *rest = re.split("( = | up to | above )", text, maxsplit=1)
    return "".join([naming.words().name(column), *rest])
