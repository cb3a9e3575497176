"""Of whom some estimates are true: the rows, the groups and the horizon, in a reader's words."""

import re

from credibly.display import Labels
from credibly.errors import joined
from credibly.estimates import Estimates
from credibly.writeup.sentences import Style, quantity, time_in_words


def averaged_over(estimates: Estimates, words: Labels) -> str:
    """Return words such as `averaged over 602 fitted rows, with age set to 60`."""
    held = [f"{words.name(n)} set to {words.amount(n, v)}" for n, v in estimates.at.items()]
    return f"averaged over {estimates.population}" + f", with {joined(held)}" * bool(held)


def further_notes(estimates: Estimates, words: Labels) -> list[str]:
    """Return the estimates' notes after that on their rows, with the reader's names for columns."""
    names = [*estimates.new_groups, *estimates.fitted_groups]
    # A hazard ratio holds within each group, so it is the same for any population of them.
    is_within = estimates.average == "hazard"
    notes = [n for n in estimates.notes[1:] if not (is_within and "population of groups" in n)]
    if estimates.average == "ratio":
        names.append(estimates.outcome)
    for name in (name for name in names if words.name(name) != name):
        label = words.name(name).replace("\\", "\\\\")
        notes = [re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", label, note) for note in notes]
    return notes


def estimand_in_words(estimates: Estimates, style: Style, rows_differ: bool) -> str:
    """Return the sentences of a methods paragraph that say what was estimated, and of whom."""
    words, row, is_odds = style.words, estimates.rows[0], estimates.scale == "odds_ratio"
    what, rows = quantity(estimates, row, style, is_odds), averaged_over(estimates, words)
    if row.category is not None and not estimates.has_causes:
        noun = "odds" if is_odds else "probability"
        what = f"the {noun} of each category of {words.name(estimates.outcome)}"
    if times := dict.fromkeys(each.time for each in estimates.rows if each.time is not None):
        past = joined([time_in_words(estimates.outcome, time, words) for time in times])
        what = f"the {'odds' if is_odds else 'probability'} of survival past {past}"
        if estimates.average == "count":
            what = f"the mean number of events{' of each cause' * estimates.has_causes} by {past}"
        elif estimates.has_causes:
            what = f"the {'odds' if is_odds else 'cumulative incidence'} of each cause by {past}"
    if not rows_differ and estimates.new_groups:
        rows = f"over the population from which {_levels(estimates.new_groups, words)} came"
    elif not rows_differ:
        rows = "in the population that the rows came from"
    elif estimates.average == "hazard" and estimates.groups is not None:
        rows += ", within a group"
    elif estimates.new_groups:
        rows += f", and over the population from which {_levels(estimates.new_groups, words)} came"
    if estimates.fitted_groups:
        rows += f", for {_levels(estimates.fitted_groups, words)} that were fitted"
    elif estimates.groups is not None and not estimates.new_groups:
        rows += ", for a typical group"
    if estimates.by:
        rows += f", separately by {words.listed(estimates.by)}"
    if estimates.scale is None:
        return f"The estimand was {what}, {rows}."
    terms = list(dict.fromkeys(words.name(row.term) for row in estimates.rows))
    named = "each of " * (len(terms) > 1) + joined(terms) if len(terms) <= 3 else "each predictor"
    moves = {"slope": "took the slope", "step": "added one unit"}
    ways = dict.fromkeys(moves.get(r.kind, "set the values compared") for r in estimates.rows)
    how = f"In each row we {' or '.join(ways)}, left other predictors alone, and averaged"
    if estimates.average == "hazard":
        return (
            f"The estimand was the {'cause-specific ' * estimates.has_causes}hazard ratio for "
            f"{named}: the exponential of the difference in log hazard, {rows}. {how} within each "
            "draw."
        )
    contrast = "difference in" if estimates.scale == "difference" else "ratio of"
    return (
        f"The estimand was the {contrast} {what} between values of {named}, {rows}. {how} within "
        "each draw before comparing (regression standardisation)."
    )


def _levels(groups: tuple[str, ...], words: Labels) -> str:
    return f"the levels of {words.listed(groups)}"
