"""The exceptions that credibly raises, and the phrases that their messages share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any


class CrediblyError(Exception):
    """A problem that the user can mend. The message names the cause and the likely fix."""


class DataError(CrediblyError):
    """A file, table or array cannot be used as it is."""


class RowError(DataError):
    """Some rows cannot be used, though the others may be.

    The message speaks of the first. `reasons` has a short clause for each, by its index label.
    """

    def __init__(self, message: str, reasons: Mapping[Any, str] | None = None) -> None:
        super().__init__(message)
        self.reasons = dict(reasons or {})


class FormulaError(CrediblyError):
    """A formula is malformed, or does not suit the table."""


class PriorError(CrediblyError):
    """A prior is malformed, or does not suit the model."""


class ModelError(CrediblyError):
    """The model cannot give what was asked of it."""


def quoted(value: object, longest: int = 60) -> str:
    """Return a name, label or cell for a message: shortened, with control characters escaped."""
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, str) and len(value) > longest:
        value = value[: longest - 3] + "..."
    return repr(value) if isinstance(value, str | tuple) else str(value)


def capitalised(text: str) -> str:
    """Return text with a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def joined(parts: Sequence[str]) -> str:
    """Return the parts as a list in prose: `a, b and c`."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def listing(values: Iterable[object], most: int = 12) -> str:
    """Return `'a', 'b' and 'c'`, with a count in place of the values past `most`."""
    values = list(values)
    words = [quoted(value) for value in values[:most]]
    if len(values) > most:
        words.append(f"{len(values) - most:,} more")
    return joined(words)


def counted(count: float, noun: str) -> str:
    """Return a count with its noun: `1 row` or `2,000 rows`."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return ` Did you mean 'x'?` if a known name is close to `name`, and else nothing."""
    folded = {option.casefold(): option for option in known}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {quoted(folded[close[0]])}?" if close else ""


def require_choice(argument: str, value: object, choices: Collection[str]) -> None:
    """Raise unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise CrediblyError(
            f"{argument}={quoted(value)} is not known.{did_you_mean(str(value), choices)} "
            f"The choices are {listing(choices, most=30)}."
        )


def named_rows(labels: Collection[object], noun: str = "row") -> str:
    """Return `row 3`, or `rows 3, 8 and 9`, with a count in place of those past the fifth."""
    return f"{noun}{'s' * (len(labels) != 1)} {listing(labels, most=5)}"


def whole_number(name: str, value: object, least: int) -> int:
    """Return the argument `name` as an int, or an error."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise CrediblyError(f"{name} must be a whole number, {least} or more, not {quoted(value)}.")
    return int(value)
