"""Power against the size of a study."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from credibly.errors import CrediblyError
from credibly.plot.naming import Texts, labelled, words
from credibly.plot.style import MODEL, MUTED, heading, label_axes, line, panel
from credibly.questions.planning import USUAL_POWER, Power


@labelled
def power(
    result: Power, *, labels: Texts = None, units: Texts = None, ax: Axes | None = None
) -> Axes:
    """Draw the power at each size, with bars of two Monte Carlo standard errors."""
    if not isinstance(result, Power):
        raise CrediblyError("This draws the result of credibly.power. Pass cr.power(fit, ...).")
    result = result.labelled(words())
    sizes, share, se = result.table.index, result.table["power"], result.table["se"]
    ax = panel(ax, (6.4, 4.0))
    ax.axhline(USUAL_POWER, color=MUTED, lw=1, ls="--")
    ax.vlines(sizes, (share - 2 * se).clip(0), (share + 2 * se).clip(upper=1), MODEL, lw=1.2)
    ax.plot(sizes, share, "o-", color=MODEL, ms=4.5, gid="power")
    ax.set_ylim(0, 1.03)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    label_axes(ax, x=f"Number of {result.counting}", y="Power")
    note = f"Bars are two standard errors, from {result.simulations:,} studies of each size."
    legend = [(line(MUTED, lw=1, ls="--"), f"{USUAL_POWER:.0%}")]
    return heading(ax, f"Power to detect {result.effect}", note, legend)
