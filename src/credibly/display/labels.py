"""The reader's names and units for a table's columns."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from credibly.errors import CrediblyError, did_you_mean, joined, listing, quoted

# A string is matched only so that the words inside it are passed over, as a function's name is.
_NAME = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`|(?<![\w.])((?:[^\W\d]|\.)[\w.]*+)(?!\()""")
_BEFORE_THE_NUMBER = ("$", "£", "€", "¥", "₹")
_WITHOUT_A_SPACE = ("%", "‰", "°")
_PLURAL = re.compile(
    r"(year|month|week|day|hour|minute|second|point|dollar|euro|pound|degree|mile"
    r"|\w*(?:gram|met(?:re|er)|lit(?:re|er)))s\b"
)


@dataclass(frozen=True)
class Labels:
    """The `labels=` and `units=` of a call: for each column, a name and a unit to show.

    `spellings` has, by column, a file's own words for "true" and "false".
    """

    labels: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    spellings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @classmethod
    def checked(cls, labels: object, units: object, columns: Iterable[object]) -> "Labels":
        """Return the user's two mappings, or raise if one names something not in `columns`."""
        known = list(dict.fromkeys(map(str, columns)))
        return cls(_checked("labels", labels, known), _checked("units", units, known))

    @property
    def keywords(self) -> dict[str, Any]:
        """The arguments that give a plot the same names and units."""
        return {"labels": self.labels, "units": self.units}

    def spelt(self, column: str, value: str) -> str:
        """Return a column's value as its file spells it, such as `yes` for `True`."""
        return self.spellings.get(column, {}).get(value.lower(), value)

    def name(self, column: str) -> str:
        """Return a column's label, or an expression such as `log(wage)` with its columns'."""
        if column in self.labels or not re.search(r"[(`:]", column):
            return self.labels.get(column, column)
        return _NAME.sub(lambda found: self.labels.get(found[1] or found[2], found[0]), column)

    def listed(self, columns: Iterable[str]) -> str:
        """Return some columns' labels as a list in prose: `Age, Sex and Wage`."""
        return joined([self.name(column) for column in columns])

    def unit(self, column: str) -> str:
        """Return a column's unit, or nothing. `log(wage)` does not have the unit of `wage`."""
        return self.units.get(column, "")

    def with_unit(self, column: str) -> str:
        """Return a column's label and unit, as for an axis: `Age (years)`."""
        unit = self.unit(column)
        return f"{self.name(column)} ({unit})" if unit else self.name(column)

    def parameter(self, name: str) -> str:
        """Return a parameter's own label, or its name with each column labelled: `Arm [drug]`."""
        if name in self.labels or name in self.units:
            return self.with_unit(name)
        parts = re.split(r"(\[.*?\](?=:|$))", name)
        labelled = (part if at % 2 else self.name(part) for at, part in enumerate(parts))
        return "".join(labelled).replace("[T.", " [")

    def amount(self, column: str, number: str) -> str:
        """Return a formatted number in a column's unit: `62 years`, `1 year`, `5%` or `-$3.10`."""
        number = self.spelt(column, number)
        unit, size = self.unit(column), number.removeprefix("-")
        if unit.startswith(_BEFORE_THE_NUMBER) and not unit[1:2].isalnum():
            return f"{'-' * (size != number)}{unit[0]}{size}{unit[1:]}"
        if size == "1" and (plural := _PLURAL.match(unit)):
            unit = plural[1] + unit[plural.end() :]
        is_attached = not unit or unit.split()[0] in _WITHOUT_A_SPACE
        return f"{number}{'' if is_attached else ' '}{unit}"


def _checked(argument: str, given: object, known: list[str]) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        example = "years" if argument == "units" else "Age at entry"
        raise CrediblyError(
            f"{argument} goes from a column's name to text, as in {{'age': {example!r}}}. "
            f"It cannot be a {type(given).__name__}."
        )
    for column, text in given.items():
        if str(column) not in known:
            raise CrediblyError(
                f"{argument}= names {quoted(column)}, which is not known."
                f"{did_you_mean(str(column), known)} It can name {listing(known)}."
            )
        if not isinstance(text, str) or not text.strip():
            raise CrediblyError(f"{argument} needs text for {quoted(column)}, not {quoted(text)}.")
    return {str(column): text.strip() for column, text in given.items()}
