"""Paragraphs and tables for power, Bayes factors and mediation."""

from dataclasses import replace
from typing import TypeAlias

from credibly.display import Heading, Labels, Text, percent, with_interval
from credibly.errors import joined
from credibly.questions import BayesFactor, Mediation, Power
from credibly.questions.evidence import odds
from credibly.questions.pathways import TERMS
from credibly.writeup.markup import TableText
from credibly.writeup.sentences import limits_of, per

Answer: TypeAlias = BayesFactor | Mediation | Power


def paragraphs(answer: Answer, width: float, labels: object, units: object) -> tuple[str, str]:
    """Return the paragraphs of results and of methods."""
    if isinstance(answer, Mediation):
        words = Labels.checked(labels, units, [answer.outcome, *answer.columns])
        return _of_mediation(answer, width, words)
    if isinstance(answer, BayesFactor):
        return _of_a_bayes_factor(answer)
    answer = answer.labelled(Labels.checked(labels, units, answer.columns))
    each = [f"{share:.0%} with {size:,}" for size, share in answer.table["power"].items()]
    return (
        f"The power to detect {answer.effect} was {joined(each)} {answer.counting}. "
        + answer.verdict,
        f"We simulated studies from a Bayesian regression of the pilot's data, {answer.model}. "
        "Each resampled the pilot's design, drew new outcomes, and was analysed with that model. "
        + " ".join(answer.notes),
    )


def layout(answer: BayesFactor | Power, labels: object, units: object) -> TableText:
    """Return the table of a Bayes factor's sensitivity, or of power by size."""
    if isinstance(answer, Power):
        answer = answer.labelled(Labels.checked(labels, units, answer.columns))
    note = ". ".join(each.text for each in answer.blocks() if isinstance(each, Heading | Text))
    return TableText(answer.grid.header, [answer.grid.rows], note)


def _of_a_bayes_factor(answer: BayesFactor) -> tuple[str, str]:
    others = [
        f"{odds(log)} with them {name}" for name, log in answer.table["log"][1:].dropna().items()
    ]
    results = [
        f"The Bayes factor for {answer.first} over {answer.second} was {odds(answer.log)}.",
        answer.verdict.replace("The data are", "That is, the data were", 1),
        *answer.notes,
        *[f"We varied the priors on what differs: the factor was {joined(others)}."] * bool(others),
    ]
    methods = [
        "The Bayes factor is the ratio of the two models' marginal likelihoods.",
        *[f"The priors on what differs were {joined(answer.priors)}."] * bool(answer.priors),
        answer.method,
    ]
    return " ".join(results), " ".join(methods)


def _of_mediation(answer: Mediation, width: float, words: Labels) -> tuple[str, str]:
    treatment, mediator = words.name(answer.treatment), words.name(answer.mediator)
    quantity = answer.quantity.replace(answer.outcome, words.with_unit(answer.outcome))
    limits, sentences = limits_of(answer, width), []

    def told(values: list[float], opening: str = "", unit: str = "") -> str:
        middle, lower, upper = (text + unit for text in with_interval(values))
        return f"{middle} ({opening}{lower} to {upper})"

    for places in zip(*map(answer.places, TERMS), strict=True):
        row, (direct, indirect, total, share) = (
            answer.rows[places[0]],
            (limits[at] for at in places),
        )
        if row.unit:
            change = f"Raising {treatment} by one {per(replace(row, term=answer.treatment), words)}"
        else:
            low, high = (words.amount(answer.treatment, value) for value in (row.low, row.high))
            change = f"Changing {treatment} from {low} to {high}"
        own = quantity.replace("each category", f"category {row.category}")
        sentences.append(
            f"{change} changed the {own} by an estimated "
            f"{told(total, f'{percent(width)} credible interval ')} in all: "
            f"{told(indirect)} through {mediator}, and {told(direct)} by other paths."
        )
        if total[1] <= 0 <= total[2]:
            sentences.append("Since the total may be 0, we give no share that is mediated.")
        elif direct[0] * indirect[0] < 0:
            sentences.append("Since the two estimates have opposite signs, we give no share.")
        else:
            sentences.append(f"The share mediated was {told([100 * x for x in share], unit='%')}.")
    methods = (
        "We estimated natural direct and indirect effects (Imai, Keele and Tingley, 2010) from "
        f"Bayesian regressions of the outcome, {answer.models[0]}, and of the mediator, "
        f"{answer.models[1]}. Each effect is averaged over the two arms, the mediator's "
        f"distribution and the {answer.population}. Estimates are posterior medians with "
        f"{percent(width)} equal-tailed credible intervals. {' '.join(answer.notes[1:])}"
    )
    return " ".join(sentences), methods
