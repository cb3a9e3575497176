"""The plots of what a model says, which answer the same question as the report's sentences."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from credibly import plot
from credibly.display import Labels
from credibly.errors import CrediblyError
from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.scales import has_original, is_survival
from credibly.formula.follow_up import has_only_rates
from credibly.formula.nodes import columns_of
from credibly.plot.fields import coordinates_of
from credibly.plot.studies import height_for_studies
from credibly.plot.survival_curves import height_for_curves
from credibly.regression import Fit
from credibly.reporting.figures import Planned, in_panel
from credibly.views.correlations import correlations_in
from credibly.views.fields import spatial_terms
from credibly.writeup.asked import Asked

_MOST_CURVES = 4
# With fewer studies, a funnel's lopsidedness cannot be told from chance (Sterne et al., 2011).
_FEWEST_FOR_A_FUNNEL = 10
_SHARED = ("at", "data", "weights", "groups", "original", "horizon")
_BAND = "The band is the uncertainty of the curve, so most rows are expected to lie outside it."


def effect_plots(estimates: Estimates, words: Labels) -> Iterator[Planned]:
    """Plan the plot of some effects. Means get none."""
    if estimates.no_effect is None:
        return
    title = replace(estimates, outcome=words.name(estimates.outcome)).title
    yield Planned(
        lambda figure: plot.effects(estimates, figure=figure, **words.keywords),
        f"{title}, each with its 95% interval.",
        f"Each is an average over the rows. Where its interval crosses {estimates.no_effect:g}, "
        "the direction is uncertain.",
        1.5 + 0.24 * len(estimates.rows) + 0.7 * min(12, len({row.term for row in estimates.rows})),
    )


def answer_plots(fit: Fit, asked: Asked, words: Labels) -> Iterator[Planned]:
    """Plan the plots of a fit's studies, survival, curves and forecast, as far as it has them."""
    estimand = _as_far_as_it_applies(asked, fit)
    if fit.model.has_se:
        yield from _of_studies(fit, estimand, words)
    if is_survival(fit):
        yield _of_survival(fit, estimand, words)
    yield from _of_curves(fit, estimand, words)
    yield from _of_the_place(fit, words)
    yield from _of_correlations(fit, words)
    yield from _of_the_future(fit, estimand, words)


def _as_far_as_it_applies(asked: Asked, fit: Fit) -> Estimand:
    """Return the question for one of the report's models, which may lack what another has."""
    columns = Estimand().roles(fit).covariates
    at = {name: value for name, value in (asked.at or {}).items() if name in columns}
    with suppress(CrediblyError):
        estimand = replace(asked, at=at or None).estimand(fit)
        estimand.averages(fit)
        return estimand
    return Asked().estimand(fit)


def _keywords(estimand: Estimand, words: Labels) -> dict[str, Any]:
    return {name: getattr(estimand, name) for name in _SHARED} | words.keywords


def _of_studies(fit: Fit, estimand: Estimand, words: Labels) -> Iterator[Planned]:
    scale = "ratio" if estimand.scale == "ratio" else "difference"
    yield Planned(
        in_panel(plot.forest, fit, scale=scale, **words.keywords),
        "Each study's estimate, interval and weight, and the pooled effect, with 95% intervals.",
        "The diamond is the average effect. Where studies differ, a new one's true effect may "
        "lie anywhere in the prediction interval.",
        height_for_studies(fit.n),
        is_wide=True,
    )
    if fit.n >= _FEWEST_FOR_A_FUNNEL:
        yield Planned(
            in_panel(plot.funnel, fit, scale=scale, **words.keywords),
            "Each study's estimate against its standard error.",
            "A lopsided funnel means that small studies differ from large ones. Publication bias "
            "is one possible cause.",
        )


def _of_survival(fit: Fit, estimand: Estimand, words: Labels) -> Planned:
    terms = as_mapping("terms", estimand.terms)
    columns = estimand.roles(fit).covariates
    counts = {n: len(terms[n] or columns[n].distinct) for n in terms if n in columns}
    by = next((name for name, count in counts.items() if 1 < count <= _MOST_CURVES), None)
    kind = "incidence" if fit.model.family.causes else "survival"
    kind = "cumulative mean" if has_only_rates(fit.model.rows.response) else kind
    reading = "The steps should follow the smooth curves."
    if estimand.at or estimand.data is not None or (by and len(columns) > 1):
        reading = (
            "The smooth curves are adjusted for the other predictors and the steps are not, so "
            "the two may part."
        )
    return Planned(
        in_panel(
            plot.survival,
            fit,
            {by: terms[by]} if by and terms[by] else by,
            **_keywords(estimand, words),
        ),
        f"The model's {kind} curves over those of the data, with the numbers at risk.",
        f"{reading} The steps wander late, where few are at risk.",
        height_for_curves(counts[by] if by else 1),
        is_wide=True,
    )


def _of_curves(fit: Fit, estimand: Estimand, words: Labels) -> Iterator[Planned]:
    """Plan each smooth, as curves and any surface, or with none the curve of one predictor."""
    roles, scale = estimand.roles(fit), estimand.averages(fit).scale
    keywords = _keywords(estimand, words) | {
        "scale": scale.name if scale.is_logged else "difference"
    }
    outcome, has_categories = words.name(scale.outcome), fit.model.family.has_categories
    free = [name for name in roles.predictors if name not in (estimand.at or {})]
    splits: dict[str, str | None] = {}
    for spec in fit.design.formula.mean.curves:
        if not (own := [name for name in columns_of(spec.variables) if name in free]):
            continue
        x, *others = own
        splits[x] = splits.get(x) or (others[0] if others and not has_categories else None)
        if len(spec.free_axes) == len(own) == 2 and not scale.categories:
            yield Planned(
                in_panel(plot.surface, fit, *own, **keywords),
                f"The fitted surface of {outcome} over {' and '.join(map(words.name, own))}.",
                "Each contour joins places with the same estimate. Where no row is near, the "
                "surface is left blank.",
                5.0,
            )
    if free and not splits:
        wanted = [name for name in as_mapping("terms", estimand.terms) if name in free] or free
        numbers = [name for name in wanted if not roles.covariates[name].has_few_values(2)]
        splits[(numbers or wanted)[0]] = None
    for x, by in splits.items():
        yield Planned(
            in_panel(plot.regression, fit, x, by=by, **keywords),
            f"The model's estimate for {outcome} along {words.name(x)}, with its 95% interval.",
            "Each hazard is relative to the one that is marked 1."
            if scale.average == "hazard"
            else _BAND,
        )


def _of_the_place(fit: Fit, words: Labels) -> Iterator[Planned]:
    """Plan the map of a field over coordinates, or of areas that are like their neighbours."""
    table = fit.frame.used_table
    related = [block for block in fit.model.mean.latent if not block.is_exchangeable]
    if not related or (pair := coordinates_of(fit, table, of_surfaces=False)) is None:
        return
    if spatial_terms(fit, *pair, table).keys() & related:
        yield Planned(
            in_panel(plot.field, fit, *pair, **words.keywords),
            f"What the place adds to {words.name(fit.design.formula.outcome_label)}, as a map.",
            "Red places lie above what the other terms predict, and blue ones below.",
            5.0,
        )


def _of_correlations(fit: Fit, words: Labels) -> Iterator[Planned]:
    """Plan the first matrix that has more than one correlation."""
    for view in [each for each in correlations_in(fit) if len(each.labels) > 2][:1]:
        yield Planned(
            in_panel(plot.correlations, fit, view.term, **words.keywords),
            f"The correlations among the {view.of}, from {view.term}.",
            "The darker a cell, the more one of its pair says about the other, once the "
            "predictors are allowed for.",
            5.0,
        )


def _of_the_future(fit: Fit, estimand: Estimand, words: Labels) -> Iterator[Planned]:
    """Plan the forecast of a single series, unless it needs other predictors' future values."""
    formula, correlation = fit.design.formula, fit.design.formula.serial
    if not correlation or correlation.series or not (time := correlation.time_column):
        return
    if set(formula.columns) - {*formula.left_columns} == {time}:
        yield Planned(
            in_panel(
                plot.forecast,
                fit,
                original=estimand.original and has_original(fit),
                **words.keywords,
            ),
            f"The series along {words.name(time)}, and bands for its next observations.",
            "The forecast assumes that the fitted pattern goes on. No row tests that.",
        )
