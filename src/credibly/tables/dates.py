"""Dates as people write them, read only where they have one meaning."""

import re

import pandas as pd

from credibly.tables.labels import Texts
from credibly.tables.spellings import DATE, YEAR_AND_MONTH

_FIX = "Write the dates as year-month-day, like 2024-01-31."


def parse_dates(texts: Texts, present: list[str]) -> pd.DatetimeIndex | None:
    """Return the `present` cells as times (UTC if they have a zone), or None unless all are."""
    if _are_months(texts, present):
        return pd.to_datetime(present, format="mixed")
    if not all(map(DATE.fullmatch, present)):
        return None
    matches = [match for cell in present if (match := DATE.fullmatch(cell))]
    for match in matches:
        if len(match["year"] or "") == 2:
            raise texts.error(match.string, f", whose year has no century. {_FIX}")
    day_first = _is_day_first(texts, [match for match in matches if match["first"]])
    spelt = [_year_first(match, day_first) if match["first"] else match.string for match in matches]
    dates = pd.to_datetime(spelt, format="mixed", utc=True, errors="coerce").tz_localize(None)
    if dates.hasnans:
        raise texts.error(present[dates.isna().argmax()], f", which is not a real date. {_FIX}")
    return dates


def _are_months(texts: Texts, present: list[str]) -> bool:
    months = set(filter(YEAR_AND_MONTH.fullmatch, present))
    # 2010-11 and 2011-12 are more likely seasons.
    are_seasons = all(cell[:4].isdigit() and int(cell[2:4]) + 1 == int(cell[5:]) for cell in months)
    if are_seasons or 2 * len(months) <= len(present):
        return False
    if odd := next((cell for cell in present if cell not in months), None):
        raise texts.error(
            odd,
            ", which is not a month as the others are. Correct the cell, or empty it. "
            f"{texts.factor_hint}",
        )
    return True


def _is_day_first(texts: Texts, matches: list[re.Match[str]]) -> bool:
    day_first = next((match.string for match in matches if int(match["first"]) > 12), None)
    day_second = next((match.string for match in matches if int(match["second"]) > 12), None)
    if day_first and day_second:
        raise texts.error(
            day_first, f" and {texts.cell(day_second)}, so day and month change places. {_FIX}"
        )
    swappable = next((m.string for m in matches if int(m["first"]) != int(m["second"])), None)
    if swappable and not (day_first or day_second):
        raise texts.error(swappable, f", and no date shows whether day or month is first. {_FIX}")
    return bool(day_first)


def _year_first(match: re.Match[str], day_first: bool) -> str:
    month, day = match.group("second", "first") if day_first else match.group("first", "second")
    return f"{match['year']}-{month:0>2}-{day:0>2} {match['time'] or ''}".strip()
