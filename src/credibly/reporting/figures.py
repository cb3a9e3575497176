"""The report's plots of misfit and comparison, how to read each, and their form inside the page."""

import base64
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

import matplotlib
from matplotlib.figure import Figure

from credibly import plot
from credibly.advice import Checks, Selection
from credibly.advice.checks.finding import Pattern
from credibly.display import Labels
from credibly.errors import CrediblyError
from credibly.foreign import ForeignFit
from credibly.plot.groups import height_for
from credibly.regression import Fit
from credibly.reporting.svg import Canvas
from credibly.scoring.scorable import design_of
from credibly.stats import Loo

# Small enough to stay legible at the width of a phone.
_WIDTH, _HEIGHT = 4.8, 3.9
_FULL_WIDTH = 7.2


@dataclass(frozen=True)
class Planned:
    """A plot that is yet to be drawn.

    `draw` takes an empty figure; `shows` and `reading` are the alt text and the caption.
    """

    draw: Callable[[Figure], object]
    shows: str
    reading: str
    height: float = _HEIGHT
    is_wide: bool = False


@dataclass(frozen=True)
class Picture:
    """A drawn plot, for the page.

    `source` is a data URI. Without one, `reading` says why the plot could not be made.
    """

    source: str | None
    shows: str
    reading: str
    is_wide: bool = False


def in_panel(
    function: Callable[..., object], *arguments: object, **keywords: object
) -> Callable[[Figure], object]:
    """Return a function that draws a plot of one panel on an empty figure."""
    return lambda figure: function(*arguments, **keywords, ax=figure.add_subplot())


def selection_plots(selection: Selection, words: Labels) -> Iterator[Planned]:
    yield Planned(
        in_panel(plot.selection, selection, **words.keywords),
        "The cross-validated elpd of each set of terms, less the whole model's.",
        "Each row adds a term to those above it. Once the points reach the dashed line, more terms "
        "add nothing.",
        max(_HEIGHT, 1.7 + 0.2 * min(len(selection.path), 31)),
    )


def comparison_plots(results: Mapping[str, Loo]) -> Iterator[Planned]:
    yield Planned(
        in_panel(plot.compare, results, "total"),
        "Each model's elpd less the best model's, with two standard errors.",
        "A model is clearly worse when its point is left of the grey strip and its line stops "
        "short of 0.",
        max(_HEIGHT, 1.7 + 0.35 * len(results)),
    )
    yield Planned(
        in_panel(plot.compare, results, "rows"),
        "The difference in elpd from the best model, for every row.",
        "A difference that is spread over many rows is more trustworthy than one that a few rows "
        "make.",
    )


def misfit_plots(
    fit: Fit | ForeignFit, loo: Loo, checks: Checks, words: Labels
) -> Iterator[Planned]:
    """Plan the plots that show whether a model suits its rows."""
    design, naming = design_of(fit), words.keywords
    formula = design.formula if design else None
    outcome, discrete = words.name(fit.predictions().outcome.label), fit.predictions().has_ties
    discrete = discrete and not fit.predictions().outcome.censored.any()
    # Other findings show in the plots that every model gets.
    for finding in (each for each in checks.findings if isinstance(each.picture, Pattern)):
        yield Planned(
            in_panel(plot.finding, finding, **naming),
            f"The residuals behind the finding of {finding.name.replace('_', ' ')}.",
            finding.message,
        )
    if fit.predictions().categories is not None:
        yield Planned(
            in_panel(plot.calibration, fit, **naming),
            f"The observed share of each category of {outcome} against its predicted probability.",
            "Near the diagonal, categories given a probability of 30% occur 30% of the time.",
        )
    elif not formula or formula.predictor_columns:
        yield Planned(
            in_panel(plot.residuals, fit, **naming),
            f"Residuals of {outcome} against the prediction.",
            "About 19 points in 20 should lie within their bars. A run on one side suggests a "
            "missing term."
            if discrete
            else "The same share of the rows should lie below 0 all along. Their spread may vary."
            if fit.predictions().outcome.quantile
            else "Look for a level, even cloud. A bend suggests a missing term, and a funnel "
            "suggests that the noise varies.",
        )
    if fit.predictions().has_single_trials:
        yield Planned(
            in_panel(plot.calibration, fit, **naming),
            f"The observed share of {outcome} against its predicted probability.",
            "Near the diagonal, events given a probability of 70% happen 70% of the time.",
        )
    elif fit.predictions().outcome.quantile is None:
        yield Planned(
            in_panel(plot.replicates, fit, **naming),
            f"The distribution of {outcome} among those of data sets simulated from the model.",
            "If the model is adequate, the real data could pass for one of the simulated sets.",
        )
        yield Planned(
            in_panel(plot.qq, fit, **naming),
            "Leave-one-out quantile residuals against normal quantiles, with a 95% envelope.",
            "Points outside the band mean that the errors have another shape than the model "
            "assumes, such as longer tails.",
        )
    if isinstance(fit, Fit) and fit.imputations:
        yield Planned(
            lambda figure: plot.imputed(fit, figure=figure, **naming),
            "The distribution of each column's imputed values, beside that of its observed ones.",
            "They differ if the rows with gaps differ from the rest. Look for values that could "
            "not be true.",
            max(_HEIGHT, 1.2 + 2.4 * min(-(-len(fit.imputations.masks) // 3), 3)),
            is_wide=True,
        )
    if design and (groups := design.formula.groups):
        levels = len(design.levels_of(groups[0]))
        yield Planned(
            lambda figure: plot.group_effects(cast(Fit, fit), figure=figure, **naming),
            f"The effect of each {words.name(groups[0].name)}, with its 95% interval.",
            "A group whose line misses 0 clearly differs from the population.",
            max(_HEIGHT, height_for(levels)),
        )
    yield Planned(
        in_panel(plot.influence, loo),
        "The influence of every row on the fit.",
        "A row far above the rest moves the estimates. Check that it was recorded correctly.",
    )


def rendered(planned: Planned) -> Picture:
    # Text stays text, for the browser to set: it has glyphs that matplotlib's font lacks.
    settings = {"svg.fonttype": "none", "svg.hashsalt": "credibly", "svg.image_inline": True}
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        canvas = Canvas(_FULL_WIDTH if planned.is_wide else _WIDTH, planned.height)
        try:
            planned.draw(canvas.figure)
        except CrediblyError as error:
            return Picture(None, planned.shows, str(error))
        for ax in canvas.figure.axes:
            for artist in ax.collections:
                if artist.get_gid() in {"points", "replicates"}:
                    artist.set_rasterized(True)
        source = "data:image/svg+xml;base64," + base64.b64encode(canvas.finished()).decode()
    return Picture(source, planned.shows, planned.reading, planned.is_wide)
