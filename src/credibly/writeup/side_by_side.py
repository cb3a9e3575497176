"""The cells of a table: an interval beside its estimate, or with several columns below it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from credibly.display import percent, with_interval


class Cell(NamedTuple):
    estimate: str
    interval: str


def cell(limits: Sequence[float], is_ratio: bool) -> Cell:
    """Return the text of a median and of its interval's limits."""
    median, lower, upper = with_interval(limits, is_ratio)
    return Cell(median, f"[{lower}, {upper}]")


def header(names: Collection[str], width: float) -> list[str]:
    return ["", "Estimate", f"{percent(width)} interval"] if len(names) == 1 else ["", *names]


def rows_of(name: str, cells: Sequence[Cell | None]) -> list[list[str]]:
    """Return the lines for one quantity. A column that lacks it has None."""
    estimates, intervals = zip(*(each or ("", "") for each in cells), strict=True)
    if len(cells) == 1:
        return [[name, *estimates, *intervals]]
    return [[name, *estimates], ["", *intervals]]


def key_to_intervals(width: float) -> str:
    return f"Posterior medians, with {percent(width)} equal-tailed credible intervals."
