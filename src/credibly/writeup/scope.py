"""Of whom some estimates are true: the rows, the groups and the horizon, in a reader's words."""

import re

from credibly.display import Labels
from credibly.errors import joined
from credibly.estimates import Estimates
from credibly.writeup.sentences import Style, quantity


def averaged_over(estimates: Estimates, words: Labels) -> str:
    """Return words such as `averaged over 602 fitted rows, with age set to 60`."""
    held = [f"{words.name(n)} set to {words.amount(n, v)}" for n, v in estimates.at.items()]
    return f"averaged over {estimates.population}" + f", with {joined(held)}" * bool(held)


def further_notes(estimates: Estimates, words: Labels) -> list[str]:
    """Return the estimates' notes after that on their rows, with the reader's names for groups."""
    names = [*estimates.new_groups, *estimates.fitted_groups]
    notes = list(estimates.notes[1:])
    for name in (name for name in names if words.name(name) != name):
        label = words.name(name).replace("\\", "\\\\")
        notes = [re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", label, note) for note in notes]
    return notes


def estimand_in_words(estimates: Estimates, style: Style) -> str:
    """Return the sentences of a methods paragraph that say what was estimated, and of whom."""
    words, row = style.words, estimates.rows[0]
    what, rows = quantity(estimates, row, style), averaged_over(estimates, words)
    if row.category is not None:
        what = f"the probability of each category of {words.name(estimates.outcome)}"
    if estimates.new_groups:
        rows += f", and over the population from which {_levels(estimates.new_groups, words)} came"
    if estimates.fitted_groups:
        rows += f", for {_levels(estimates.fitted_groups, words)} that were fitted"
    if estimates.groups is not None and not (estimates.new_groups or estimates.fitted_groups):
        rows += ", for a typical group"
    if estimates.scale is None:
        return f"The estimand was {what}, {rows}."
    terms = list(dict.fromkeys(words.name(row.term) for row in estimates.rows))
    between = f"between values of {joined(terms) if len(terms) <= 3 else 'each predictor'}"
    setting = "We set each row to the values compared, left its other predictors as they were, and"
    if estimates.average == "hazard":
        return (
            f"The estimand was the hazard ratio {between}: the exponential of the difference in "
            f"log hazard, {rows}. {setting} averaged within each draw."
        )
    contrast = {"difference": "difference in", "ratio": "ratio of"}.get(estimates.scale)
    return (
        f"The estimand was the {contrast or 'odds ratio for'} {what} {between}, {rows}. {setting} "
        f"averaged within each draw before comparing (regression standardisation)."
    )


def _levels(groups: tuple[str, ...], words: Labels) -> str:
    return f"the levels of {joined([words.name(name) for name in groups])}"
