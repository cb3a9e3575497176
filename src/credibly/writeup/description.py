"""`describe`: the results and the methods, as paragraphs for a paper."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from credibly.advice import Suggestion
from credibly.display import Block, Heading, Printable, Text, percent
from credibly.errors import ModelError, counted
from credibly.formula import Groups
from credibly.regression import Fit
from credibly.writeup import parameters
from credibly.writeup.asked import Asked
from credibly.writeup.curves import of_a_curve
from credibly.writeup.methods import methods
from credibly.writeup.models import AnyFit, doubts, labels_for
from credibly.writeup.questions import Answer, paragraphs
from credibly.writeup.results import Results
from credibly.writeup.scope import estimand_in_words
from credibly.writeup.sentences import PAST, Style


@dataclass(frozen=True, eq=False, repr=False)
class Description(Printable):
    """Two paragraphs of plain text, made by `credibly.describe`: `results` and `methods`."""

    results: str
    methods: str

    def blocks(self) -> list[Block]:
        return [Heading("Results"), Text(self.results), Heading("Methods"), Text(self.methods)]


def describe(
    fit: AnyFit | Suggestion | Answer,
    terms: Any = None,
    *,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    weights: str | None = None,
    groups: Groups | None = None,
    scale: str | None = None,
    original: bool = False,
    horizon: float | None = None,
    times: Any = None,
    width: float = 0.95,
    labels: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> Description:
    """Say what a model found and how it was fitted, in paragraphs that can go into a paper.

    The arguments are those of `effects`, and each number is a `median`, `lower` or `upper` that
    `effects` or `means` gives. A curve or a cycle has no one slope, so it is told by the values at
    which it turns. A term in a product is told on average, and at typical values of the others. For
    a term that is named, the two means are given too.

    `scale` is by default `"hazard_ratio"` for survival times with proportional hazards and no
    `horizon`, `"ratio"` for an outcome such as log(y), and otherwise `"difference"`. Beside a
    hazard ratio or a `horizon`, survival is given at `times`, or at round ones; otherwise `times`
    makes survival past each the quantity that is compared. `labels` and `units` give columns a
    reader's names and units, as in `units={"age": "years"}`.

    For a result of `suggest`, it gives the final answer to the first model's question. It also
    takes a result of `power`, `bayes_factor` or `mediation`.
    Another sampler's draws have no effects, so their parameters are described. A fit that is
    unreliable says so in both paragraphs.
    """
    if not isinstance(fit, AnyFit | Suggestion | Answer):
        raise ModelError(
            f"describe takes one result of credibly.fit or suggest, not a {type(fit).__name__}."
        )
    asked = Asked(
        terms,
        by,
        scale,
        at=at,
        data=data,
        weights=weights,
        groups=groups,
        original=original,
        horizon=horizon,
        times=times,
        width=width,
        labels=labels,
        units=units,
    )
    if isinstance(fit, Answer):
        if asked.is_specific:
            raise ModelError(
                "This result has its own question, so give only width, labels and units."
            )
        return Description(*paragraphs(fit, width, labels, units))
    if isinstance(fit, Suggestion):
        return _of_a_suggestion(fit, asked)
    if not isinstance(fit, Fit) and not asked.is_specific:
        style = Style(PAST, width, labels_for([fit], labels, units, fit.parameters))
        sentences = [*doubts(fit), *parameters.of_foreign_draws(fit, style)]
        return Description(" ".join(sentences), methods_of(fit, width=width))
    results = Results.of(fit, asked)
    return Description(_paragraph(results), methods_of(fit, results))


def _of_a_suggestion(found: Suggestion, asked: Asked) -> Description:
    if asked.is_specific:
        raise ModelError(
            "A suggestion answers the question that suggest was given, so describe takes only "
            "width, labels and units with it. For another question, describe its .best."
        )
    results = Results.of(found.best, asked, found.estimates)
    first = found.original
    route = (
        f"We began with {first.formula} ({first.model.family.in_words}), checked it against the "
        f"data, and changed it in {counted(len(found.steps), 'step')}. The intervals do not allow "
        "for that search."
    )
    parts = [route] * bool(found.remedy) + [*found.notes, methods_of(found.best, results)]
    return Description(_paragraph(results), " ".join(parts))


def _paragraph(results: Results) -> str:
    style = results.style(PAST)
    sentences = [
        *doubts(results.fit),
        *results.opening(style),
        *(text for account in results.accounts for text in results.sentences(account, style)),
        *results.closing(style),
        *([] if results.are_given else parameters.of_other_formulas(results, style)),
        *results.remarks(),
        *results.row_notes(),
        *of_a_curve(results.fit, style),
        *parameters.of_groups(results.fit, style),
        *parameters.of_correlations(results.fit, style),
    ]
    return " ".join(sentences)


def methods_of(fit: AnyFit, results: Results | str | None = None, width: float = 0.95) -> str:
    """Return the methods paragraph, which states the estimand of any `results`."""
    how = []
    if isinstance(results, Results):
        how = [estimand_in_words(results.estimates, results.style(PAST), results.rows_differ)]
        width = results.asked.width
    how.append(
        f"Estimates are posterior medians with {percent(width)} equal-tailed credible intervals."
    )
    return methods(fit, " ".join(how))
