"""The table of the parameters of one model, or of several side by side."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from credibly.display import Labels
from credibly.errors import ModelError, quoted
from credibly.fitting.follow_up import baseline_parameters
from credibly.formula.follow_up import Counts
from credibly.formula.functions import LABELLING
from credibly.formula.nodes import names_in
from credibly.regression import Fit
from credibly.regression.design_words import design_in_words
from credibly.stats import weighted
from credibly.writeup.markup import TableText
from credibly.writeup.models import (
    AnyFit,
    Ratios,
    doubts,
    event_in_words,
    exponentiated,
    group_sizes,
    labels_for,
    observations,
    other_formulas,
)
from credibly.writeup.side_by_side import Cell, cell, header, key_to_intervals, rows_of


def layout(
    models: Mapping[str, AnyFit], exponentiate: bool, labels: object, units: object, width: float
) -> TableText:
    """Return the coefficients, the other parameters and the facts, each as a part of the table."""
    fits = list(models.values())
    ratios = {name: _meaning(name, fit) for name, fit in models.items()} if exponentiate else {}
    cells = [_cells(fit, ratios.get(name), width) for name, fit in models.items()]
    parameters = list(dict.fromkeys(name for own in cells for name in own))
    words = labels_for(fits, labels, units, parameters)
    coefficients = {name for fit in fits for name in _coefficients(fit)}
    parts = [
        [
            row
            for name in parameters
            if (name in coefficients) is wanted
            for row in rows_of(words.parameter(name), [own.get(name) for own in cells])
        ]
        for wanted in (True, False)
    ]
    facts = [row + [""] * (len(fits) == 1) for row in _facts(fits, words)]
    note = " ".join(_notes(models, ratios, width, words))
    return TableText(header(models, width), [part for part in [*parts, facts] if part], note)


def _meaning(name: str, fit: AnyFit) -> Ratios:
    if meaning := exponentiated(fit):
        return meaning
    if not isinstance(fit, Fit):
        raise ModelError(
            f"The link of {quoted(name)} is not known, since another sampler made it. Leave out "
            "exponentiate, and ask for a ratio with hypothesis(fit, 'exp(b)')."
        )
    if curve := fit.design.formula.curve:
        raise ModelError(
            f"exponentiate has no meaning for the parameters of {curve.call}. Leave it out, and "
            f"ask for any one with hypothesis(fit, 'exp({curve.names[-1]})')."
        )
    raise ModelError(
        f"exponentiate has no meaning for {quoted(name)}, a {fit.family} model with the {fit.link} "
        "link: its coefficients are not logs of ratios. Leave it out, or use "
        "effects(fit, scale='ratio')."
    )


def _coefficients(fit: AnyFit) -> list[str]:
    """Return the first formula's coefficients, of which each category may have a set."""
    if not isinstance(fit, Fit):
        return []
    first = (each for each in fit.model.own_predictors if each not in other_formulas(fit))
    own = [inner for each in first for inner in (each, *each.inner)]
    in_curve = fit.design.formula.curve_parameters
    return [*in_curve, *(name for each in own if each.blocks for name in each.coefficients.names)]


def _baselines(fit: AnyFit) -> list[str]:
    """Return the parameters of the hazard's course in time, strata's too, which no reader wants."""
    return baseline_parameters(fit.design, fit.model) if isinstance(fit, Fit) else []


def _cells(fit: AnyFit, ratios: Ratios | None, width: float) -> dict[str, Cell]:
    cells, raised = {}, set(_coefficients(fit))
    summary = fit.summary(width).drop(index=_baselines(fit))
    for name, *values in summary[["median", "lower", "upper"]].itertuples():
        if ratios and name in raised:
            with np.errstate(over="ignore"):
                cells[name] = cell(np.exp(ratios.log_of_base * np.array(values)).tolist(), True)
        else:
            cells[name] = cell(values, False)
    return cells


def _facts(fits: list[AnyFit], words: Labels) -> Iterator[list[str]]:
    """Yield the sizes, and each setting in which the models differ."""
    for label, values in _settings(fits, words).items():
        if len(set(values)) > 1:
            yield [label, *values]
    for column, levels in _references(fits).items():
        if len(set(levels) - {""}) > 1:
            yield [f"Reference level of {words.name(column)}", *levels]
    yield ["Observations", *(f"{observations(fit):,}" for fit in fits)]
    counts = [Counts.of(f.frame.rows.response, f.frame.scope) for f in fits if isinstance(f, Fit)]
    if len(counts) == len(fits) and {each.noun for each in counts} in ({"subject"}, {"spell"}):
        yield [f"{counts[0].noun.title()}s", *(f"{each.units:,}" for each in counts)]
    if any(censored := [_censored(fit) for fit in fits]):
        yield ["Censored", *(f"{count:,}" for count in censored)]
    sizes = [group_sizes(fit) for fit in fits]
    for group in dict.fromkeys(name for own in sizes for name in own):
        levels = [f"{own[group]:,}" if group in own else "" for own in sizes]
        yield [f"Levels of {words.name(group)}", *levels]


def _censored(fit: AnyFit) -> int:
    outcome = fit.frame.outcome if isinstance(fit, Fit) else fit.outcome
    if isinstance(fit, Fit) and fit.frame.rows.response.entry is not None:
        return Counts.of(fit.frame.rows.response, fit.frame.scope).censored
    counts = None if outcome.sampling else outcome.weights
    return round(float(weighted.total(1.0 * outcome.censored, counts)))


def _settings(fits: list[AnyFit], words: Labels) -> dict[str, list[str]]:
    def of(fit: AnyFit) -> list[str]:
        if not isinstance(fit, Fit):
            return [words.with_unit(fit.outcome.label), "", "", ""]
        family, outcome = fit.model.family, words.with_unit(fit.design.formula.outcome_label)
        if family.kind == "binary":
            outcome = event_in_words(outcome, fit.design.event)
        first = fit.design.outcome_levels[0] if family.kind == "unordered" else ""
        return [outcome, family.in_words, fit.link, first]

    columns = map(list, zip(*map(of, fits), strict=True))
    return dict(zip(["Outcome", "Family", "Link", "Reference category"], columns, strict=True))


def _references(fits: list[AnyFit]) -> dict[str, list[str]]:
    """Return each factor's reference level in each model, or nothing where it has none."""
    found: dict[str, list[str]] = {}
    for at, fit in enumerate(fits):
        if not isinstance(fit, Fit):
            continue
        terms = (term for own in fit.design.formula.predictors.values() for term in own.terms)
        for node in dict.fromkeys(node for term in terms for node in term):
            levels, label = fit.design.learnt.get(f"levels of {node}", ()), str(node).strip("`")
            if levels[1:] and any(f"{label}[T.{levels[1]}]" in n for n in fit.model.layout.names):
                is_relabelled = getattr(node, "function", "") in LABELLING
                column = names_in(node)[0] if is_relabelled and len(names_in(node)) == 1 else label
                found.setdefault(column, [""] * len(fits))[at] = levels[0]
    return found


def _notes(
    models: Mapping[str, AnyFit], ratios: Mapping[str, Ratios], width: float, words: Labels
) -> Iterator[str]:
    fits = list(models.values())
    own = [fit for fit in fits if isinstance(fit, Fit)]
    yield key_to_intervals(width)
    for label, values in _settings(fits, words).items():
        if len(set(values)) == 1 and values[0]:
            yield f"{label}: {values[0]}."
    yield from dict.fromkeys(f"Design: {said}." for fit in own if (said := design_in_words(fit)))
    if ratios:
        yield from _notes_on_ratios(own, ratios)
    yield from dict.fromkeys(
        f"The coefficients of {each.parameter} are on the {each.link.name} scale."
        for fit in own
        for each in other_formulas(fit)
    )
    if lines := dict.fromkeys(x for fit in own for x in fit.design.formula.lines_under_smooths):
        named = " or ".join(map(words.name, lines))
        yield f"Under a smooth, a coefficient of {named} is its linear trend."
    if any(_has_main_effect_in_a_product(fit) for fit in own):
        yield (
            "The coefficient of a term that is also in a product holds where the product's other "
            "terms are 0, or at their reference levels."
        )
    shared = [
        f"{words.name(column)} = {max(levels)}"
        for column, levels in _references(fits).items()
        if len(set(levels) - {""}) == 1
    ]
    if shared:
        yield f"Reference level{'s' * (len(shared) > 1)}: {'; '.join(shared)}."
    for name, fit in models.items():
        yield from (f"{name}: {doubt}" if len(fits) > 1 else doubt for doubt in doubts(fit))


def _has_main_effect_in_a_product(fit: Fit) -> bool:
    formulas = fit.design.formula.predictors.values()
    return any(set(a) < set(b) for own in formulas for a in own.terms if a for b in own.terms)


def _notes_on_ratios(fits: list[Fit], ratios: Mapping[str, Ratios]) -> Iterator[str]:
    meanings = {}
    for (name, each), fit in zip(ratios.items(), fits, strict=True):
        base = f" (as powers of {math.exp(each.log_of_base):.6g})" * (each.log_of_base != 1)
        within = ", within a group" * (bool(group_sizes(fit)) and not fit.model.has_se)
        meanings[name] = f"{each.meaning}{base}{within}"
    kinds = "; ".join(f"{meaning} in {name}" for name, meaning in meanings.items())
    if len(set(meanings.values())) == 1:
        kinds = next(iter(meanings.values()))
    yield f"Coefficients are exponentiated, to {kinds}."
    if having := [fit for fit in fits if "Intercept" in _coefficients(fit)]:
        if not all(fit.model.has_se for fit in having):
            yield "The intercept is the baseline that they multiply."
        elif all(_coefficients(fit) == ["Intercept"] for fit in having):
            yield "The intercept is the pooled ratio."
        else:
            yield (
                "The intercept is the pooled ratio where any moderators are 0, or at their "
                "reference levels, and the other coefficients multiply it."
            )
    if any(len(fit.priors) > len(_coefficients(fit) + _baselines(fit)) for fit in fits):
        yield "The parameters below them are not exponentiated."
