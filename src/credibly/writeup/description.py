"""`describe`: the results and the methods, as paragraphs for a paper."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.display import Block, Heading, Printable, Text, percent, with_interval
from credibly.errors import ModelError
from credibly.formula import Groups
from credibly.regression import Fit
from credibly.writeup.methods import methods
from credibly.writeup.models import AnyFit, doubts, other_formulas
from credibly.writeup.results import MOST_SENTENCES, Asked, Results
from credibly.writeup.sentences import PAST, Style

_MOST_PARAMETERS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Description(Printable):
    """Two paragraphs of plain text, made by `credibly.describe`: `results` and `methods`."""

    results: str
    methods: str

    def blocks(self) -> list[Block]:
        return [Heading("Results"), Text(self.results), Heading("Methods"), Text(self.methods)]


def describe(
    fit: AnyFit,
    terms: Any = None,
    *,
    by: Any = None,
    scale: str | None = None,
    groups: Groups | None = None,
    width: float = 0.95,
) -> Description:
    """Say what a model found and how it was fitted, in paragraphs that can go into a paper.

    The numbers are the `median`, `lower` and `upper` of `effects`, `means` and `Fit.summary`, and
    the arguments are those of `effects`. `scale` is by default `"ratio"` for an outcome such as
    log(y), and otherwise `"difference"`. For a term that is named, the two means are given too.
    Another sampler's draws have no effects, so their parameters are described. A fit that is
    unreliable says so in both paragraphs.
    """
    if not isinstance(fit, AnyFit):
        raise ModelError(f"describe takes one result of credibly.fit, not a {type(fit).__name__}.")
    asked, style = Asked(terms, by, scale, groups, width), Style(PAST, width)
    if isinstance(fit, Fit) or asked.non_defaults().keys() - {"width"}:
        results = Results.of(fit, asked)
        sentences = [*_effects(results, style), *results.remarks(), *results.row_notes()]
        sentences += _hazard_ratios(results.fit, style) + _other_parameters(results.fit, style)
    else:
        limits = _limits(fit, width)
        sentences = [f"The parameter {name} was {style.number(limits[name])}." for name in limits]
        sentences = _first_few(sentences)
    return Description(" ".join([*doubts(fit), *sentences]), methods_of(fit, width))


def methods_of(fit: AnyFit, width: float = 0.95) -> str:
    how = f"Estimates are posterior medians with {percent(width)} equal-tailed credible intervals."
    if isinstance(fit, Fit) and fit.design.formula.predictor_columns:
        how += (
            " Comparisons are of the expected outcome, averaged over the rows within each draw; "
            "ratios are taken after averaging."
        )
    return methods(fit, how)


def _effects(results: Results, style: Style) -> Iterator[str]:
    for term, numbers in results.by_term():
        are_too_many = len(numbers) > 2 * MOST_SENTENCES
        sentences = results.sentences(term, numbers, style, standalone=are_too_many)
        if are_too_many:
            ranked = sorted(range(len(numbers)), key=lambda at: results.limits[numbers[at]][0])
            subject = f"comparisons for {term}" if term else "means"
            yield f"Of the {len(numbers):,} {subject}, the next two are the extremes."
            sentences = [sentences[ranked[0]], sentences[ranked[-1]]]
        yield from sentences


def _hazard_ratios(fit: Fit, style: Style) -> list[str]:
    if not fit.model.family.has_baseline:
        return []
    limits, sentences = _limits(fit, style.width), []
    for name in fit.model.mean.coefficients.names:
        ratio, lower, upper = with_interval(np.exp(limits[name]).tolist(), is_ratio=True)
        sentences.append(
            f"The hazard ratio for {name.replace('[T.', ' [')} was {ratio} "
            f"{style.bracket(f'{lower} to {upper}')}."
        )
    return _first_few(sentences)


def _other_parameters(fit: Fit, style: Style) -> list[str]:
    """Those that the effects do not show: the spread of groups, and other formulas."""
    model, sentences = fit.model, []
    if not (model.groups or other_formulas(fit)):
        return []
    limits = _limits(fit, style.width)
    for each in (each for each in model.predictors if each.blocks):
        is_mean, prefix = each not in other_formulas(fit), f"{each.parameter}_"
        link = ("log" if model.family.models_logs else fit.link) if is_mean else each.link.name
        on_scale = f" on the {link} scale" * (link != "identity")
        for name in () if is_mean else each.coefficients.names:
            if (column := name.removeprefix(prefix)) != "Intercept":
                specs = fit.design.formula.others[each.parameter].smooths
                is_line = any(column == str(x) for s in specs if not s.period for x in s.axes)
                what = "the linear trend of the smooth in" if is_line else "the coefficient of"
                sentences.append(
                    f"In the formula for {each.parameter}, {what} {column} was "
                    f"{style.number(limits[name])}{on_scale}."
                )
        for term in (block.term for block in each.groups):
            for effect, name in zip(term.effects, term.sd_names, strict=True):
                column = effect if is_mean else effect.removeprefix(prefix)
                what = "the intercept" if column == "Intercept" else f"the coefficient of {column}"
                what += "" if is_mean else f" for {each.parameter}"
                sentences.append(
                    f"Between levels of {term.name}, the standard deviation of {what} was "
                    f"{style.number(limits[name])}{on_scale}."
                )
    return _first_few(sentences)


def _limits(fit: AnyFit, width: float) -> dict[str, list[float]]:
    rows = fit.summary(width)[["median", "lower", "upper"]].itertuples()
    return {name: values for name, *values in rows}


def _first_few(sentences: list[str]) -> list[str]:
    more = len(sentences) - _MOST_PARAMETERS
    return sentences[:_MOST_PARAMETERS] + [f"Parameters not given here: {more:,}."] * (more > 0)
