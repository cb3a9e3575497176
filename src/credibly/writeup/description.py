"""`describe`: the results and the methods, as paragraphs for a paper."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from credibly.display import Block, Heading, Printable, Text, percent
from credibly.errors import ModelError
from credibly.formula import Groups
from credibly.regression import Fit
from credibly.writeup import parameters
from credibly.writeup.asked import Asked
from credibly.writeup.methods import methods
from credibly.writeup.models import AnyFit, doubts, labels_for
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
    fit: AnyFit,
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
    `horizon`, `"ratio"` for an outcome such as log(y), and otherwise `"difference"`. `labels` and
    `units` give columns a reader's names and units, as in `units={"age": "years"}`.

    Another sampler's draws have no effects, so their parameters are described. A fit that is
    unreliable says so in both paragraphs.
    """
    if not isinstance(fit, AnyFit):
        raise ModelError(f"describe takes one result of credibly.fit, not a {type(fit).__name__}.")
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
        width=width,
        labels=labels,
        units=units,
    )
    if not isinstance(fit, Fit) and not asked.is_specific:
        style = Style(PAST, width, labels_for([fit], labels, units, fit.parameters))
        sentences = [*doubts(fit), *parameters.of_foreign_draws(fit, style)]
        return Description(" ".join(sentences), methods_of(fit, width=width))
    results = Results.of(fit, asked)
    style = results.style(PAST)
    sentences = [
        *doubts(fit),
        *results.opening(style),
        *(text for account in results.accounts for text in results.sentences(account, style)),
        *results.closing(style),
        *parameters.of_other_formulas(results, style),
        *results.remarks(),
        *results.row_notes(),
        *parameters.of_groups(results.fit, style),
    ]
    return Description(" ".join(sentences), methods_of(fit, results))


def methods_of(fit: AnyFit, results: Results | str | None = None, width: float = 0.95) -> str:
    """Return the methods paragraph, which states the estimand of any `results`."""
    how = []
    if isinstance(results, Results):
        how, width = (
            [estimand_in_words(results.estimates, results.style(PAST))],
            results.asked.width,
        )
    how.append(
        f"Estimates are posterior medians with {percent(width)} equal-tailed credible intervals."
    )
    return methods(fit, " ".join(how))
