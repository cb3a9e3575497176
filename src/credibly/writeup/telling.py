"""A predictor's account in sentences: its comparisons, its shape, and what they depend on."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from credibly.errors import capitalised, joined
from credibly.estimates import Estimate, Estimates
from credibly.writeup.accounts import Account
from credibly.writeup.sentences import (
    Style,
    heights,
    limits_of,
    per,
    quantity,
    sentence,
    size,
)
from credibly.writeup.shapes import Shape

_MOST_SENTENCES, _MOST_TURNS = 12, 6
# A flat end with a smaller share of the rows than this is not worth a clause.
_SHORT_END = 0.1


def told(account: Account, style: Style, with_means: bool, with_details: bool) -> Iterator[str]:
    """Yield the sentences on one term, with the averages compared and with what they depend on."""
    estimates, name = account.estimates, style.words.name(account.term)
    for shape in account.shapes_by_partner:
        yield from _of_a_shape(account, shape, style)
    if account.is_told_by_shapes:
        return
    rows, limits = estimates.rows, limits_of(estimates, style.width)
    if not with_details and rows[0].unit and _is_only_a_cycle(account):
        yield f"The model has a cycle in {name}, which has no one slope."
        return
    averaged = _averaged_over([n for n in account.partners if n not in estimates.by], style)
    is_held = account.term in estimates.by or account.term in estimates.at
    if rows[0].unit and not (averaged or is_held or account.form.is_straight):
        averaged = [f"averaged along the curve in {name}"]
    if account.varies_with_time:
        averaged = [*averaged, "on average over the follow-up"]
    if len(rows) > _MOST_SENTENCES:
        subject = f"comparisons for {name}" if account.term else "means"
        yield f"Of the {len(rows):,} {subject}, the next two are the extremes."
        for pick in (min, max):
            at = pick(range(len(rows)), key=lambda at: limits[at][0])
            yield sentence(estimates, rows[at], limits[at], style, averaged)
        return
    is_plain = not (estimates.by or account.shapes)
    has_means = with_means and is_plain and rows[0].low and estimates.average != "hazard"
    means = account.means() if has_means else None
    details = account.by_partner() if with_details and is_plain else {}
    layers = len({row.layer for row in rows})
    for at, row in enumerate(rows):
        is_known = at > 0 and layers == 1 and not (means or details)
        parts = [sentence(estimates, row, limits[at], style, averaged, at % layers > 0, is_known)]
        if means:
            own = limits_of(means, style.width)
            high, low = heights(means, [own[at + layers], own[at % layers]], style)
            parts.append(f"That {style.voice.one} {high} against {low}.")
        parts += [_at_each_value(name, each, row, style) for name, each in details.items()]
        yield " ".join(parts)


def shapes_in_words(account: Account, style: Style) -> list[str]:
    """Return the sentences on a term's shapes alone, to go with a table of its comparisons."""
    return [_shape(account, shape, style) for shape in account.shapes_by_partner]


def _is_only_a_cycle(account: Account) -> bool:
    is_read = account.term in account.roles.predictors
    return is_read and bool(account.form.period) and not account.form.has_trend


def _averaged_over(names: Sequence[str], style: Style) -> list[str]:
    return [f"averaged over {style.words.listed(names)}"] * bool(names)


def _at_each_value(partner: str, estimates: Estimates, row: Estimate, style: Style) -> str:
    each = f"per {per(row, style.words)}" * bool(row.unit)
    parts = [
        f"{size(estimates, limits, style, each)} where "
        + style.equals(partner, own.by_in_words[partner])
        for own, limits in zip(estimates.rows, limits_of(estimates, style.width), strict=True)
        if (own.contrast, own.layer) == (row.contrast, row.layer)
    ]
    return f"The same comparison {style.voice.give} {', '.join(parts[:-1])}, and {parts[-1]}."


def _of_a_shape(account: Account, shape: Shape, style: Style) -> Iterator[str]:
    """Yield the shape with the comparisons that sum it up, which need not repeat its conditions."""
    estimates = account.contrasts(shape)
    layers = len({row.layer for row in estimates.rows})
    every = list(zip(estimates.rows, limits_of(estimates, style.width), strict=True))
    own, conditions = every[shape.layer :: layers], _conditions(account, shape, style)
    is_clear = all(not lower <= (estimates.no_effect or 0) <= upper for _, (_, lower, upper) in own)
    if is_clear and not shape.turns:
        # To say that it has no clear rise or fall would contradict this interval.
        yield sentence(estimates, *own[0], style, conditions)
    else:
        comparisons = [sentence(estimates, *each, style, is_known=True) for each in own]
        yield " ".join([_shape(account, shape, style), *comparisons])
    # The shape is that of one cause, and the others are compared between the same values.
    for row, limits in every if estimates.has_causes else ():
        if row.category != own[0][0].category:
            yield sentence(estimates, row, limits, style, conditions)


def _conditions(account: Account, shape: Shape, style: Style) -> list[str]:
    columns = account.roles.covariates
    held = [style.equals(n, columns[n].describe(value)) for n, value in shape.setting.items()]
    rest = [name for name in account.partners if name not in shape.setting]
    is_split = set(account.estimates.by) - {*shape.setting, *rest}
    where = [f"where {joined(held)}"] * bool(held) + _averaged_over(rest, style)
    return ["over all the rows"] * bool(is_split) + where


def _shape(account: Account, shape: Shape, style: Style) -> str:
    voice, name, turns = style.voice, style.words.name(account.term), shape.turns
    subject = quantity(account.estimates, account.estimates.rows[shape.layer], style)

    def value(place: int) -> str:
        return style.words.amount(account.term, shape.along.describe(shape.grid[place]))

    spans = {"cycle": f"over a cycle of {name}", "trend": "from cycle to cycle"}
    opening = [*_conditions(account, shape, style), *filter(None, [spans.get(shape.spans)])]
    opened, last = capitalised(", ".join([*opening, subject])), len(shape.grid) - 1
    if not turns:
        span = f" as {name} {voice.go} from {value(0)} to {value(last)}" * (shape.spans != "cycle")
        return f"{opened} {voice.have} no clear rise or fall{span}."
    is_one_wave = shape.spans == "cycle" and len(turns) <= 4
    by_extremes = is_one_wave or len(turns) > _MOST_TURNS
    places = shape.extremes if by_extremes else sorted([*turns, *shape.middle])
    levels = _heights(account, shape, places, style)
    if by_extremes:
        low, high = (f" ({levels[place]})" if levels else "" for place in places)
        waves = f" {voice.rise} and {voice.fall} several times, and" * (not is_one_wave)
        first, second = map(value, places)
        return (
            f"{opened}{waves} {voice.one} lowest{low} where {name} {voice.one} {first}, and "
            f"highest{high} where it {voice.one} {second}."
        )
    verbs = [
        voice.rise if shape.heights[b] > shape.heights[a] else voice.fall
        for a, b in pairwise(turns)
    ]
    if levels:
        stops = [f"{levels[place]} at {value(place)}" for place in turns[1:]]
        through = "".join(f", through {levels[place]} at {value(place)}," for place in shape.middle)
        start = f"from {levels[turns[0]]} where {name} {voice.one} {value(turns[0])}{through}"
        legs = [f"{verbs[0]} {start} to {stops[0]}"]
        legs += [f"{verb} to {stop}" for verb, stop in zip(verbs[1:], stops[1:], strict=True)]
    else:
        legs = [f"{verbs[0]} as {name} {voice.go} from {value(turns[0])} to {value(turns[1])}"]
        legs += [f"{v} until {value(place)}" for v, place in zip(verbs[1:], turns[2:], strict=True)]
    ends = [f"below {value(turns[0])}"] * (turns[0] > _SHORT_END * last)
    ends += [f"above {value(turns[-1])}"] * (turns[-1] < (1 - _SHORT_END) * last)
    flat = f", with no clear change {' or '.join(ends)}" * bool(ends and shape.spans != "cycle")
    return f"{opened} {', then '.join(legs)}{flat}."


def _heights(account: Account, shape: Shape, places: list[int], style: Style) -> dict[int, str]:
    """Return the averages at some places of a shape. A hazard is known only up to a factor."""
    if account.estimates.average == "hazard":
        return {}
    means = account.means(shape.grid[places].tolist(), shape)
    limits = limits_of(means, style.width)[shape.layer :: len(means.rows) // len(places)]
    return dict(zip(places, heights(means, limits, style), strict=True))
