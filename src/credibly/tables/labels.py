"""The spelling and order of labels, and the guards on text that should not become a factor."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Ints
from credibly.errors import DataError, quoted
from credibly.tables.spellings import CURRENCY, DATE, PLAIN_NUMBER, folded, marks_a_gap

# Numbers written as text are codes if there are this few, and measurements otherwise.
_MOST_REPEATED_CODES = 20
_MOST_UNREPEATED_CODES = 5

# In the order of Unicode's collation, which R follows.
_SIGNS = "\t\n _-\u2013\u2014,;:!?.'\u2019\"()[]{}@*/\\&#%`^°+±<=>|~\u2212≤≥$£¥€"

# What Qualtrics and SurveyMonkey write in the extra rows of their headers.
IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
OPEN_ANSWER = "Open-Ended Response"

_OPEN_ENDED = re.compile(r"[<>≤≥]=?\s?\d+|\d+\s?(?:\+|plus|or more|more)")
_AMOUNT = re.compile(rf"(?:[-+\u2212\s]|{CURRENCY})*[\d.,'\u2019\s]+{CURRENCY}?")
QUANTITY = re.compile(
    rf"(?:[-+\u2212\u2013(<>≤≥~'=\"\s]|[A-Z]{{0,2}}{CURRENCY}|(?:USD|EUR|GBP|CHF)\s){{0,5}}"
    r"(?P<digits>[.,]?\d+(?:[.,'\u2019_\s]\d+)*(?:[eE][-+]?\d+)?)"
    rf"(?P<unit>\s?(?:[^\W\d]|°)(?:[^\W\d]|/){{0,11}})?(?:[-%‰)*\"\s]|{CURRENCY}){{0,4}}"
)


def number_label(value: float) -> str:
    """Return the label of a number: 2 and 2.0 are both '2', and distinct numbers stay distinct."""
    if isinstance(value, int | np.integer):
        return str(int(value))
    # A float32 0.1 is '0.1', though it widens to 0.10000000149.
    number = float(str(value)) if isinstance(value, np.floating) else float(value)
    return str(int(number)) if number.is_integer() and abs(number) < 1e21 else repr(number)


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """Sort labels by value if all are numbers, and else as R does in an English locale."""
    labels = list(labels)
    if all(PLAIN_NUMBER.fullmatch(label.strip()) for label in labels):
        return sorted(labels, key=lambda label: (float(label.strip()), label))
    return sorted(labels, key=_dictionary_order)


def in_label_order(column: pd.Series) -> pd.Series:
    """Sort the categories of an unordered column, which Arrow lists as they happened to come."""
    if column.cat.ordered:
        return column
    values = column.cat.categories
    is_text = pd.api.types.infer_dtype(values) == "string"
    return column.cat.reorder_categories(sorted_labels(values) if is_text else values.sort_values())


def _dictionary_order(label: str) -> tuple[Any, ...]:
    """Return a key that sorts punctuation, digits and letters; then accents; then lower case."""
    accented = unicodedata.normalize("NFD", label.casefold())
    return "".join(map(_rank, accented)), accented, label.swapcase()


@cache
def _rank(character: str) -> str:
    """Return two characters that sort as this one should, or none for an accent."""
    if unicodedata.combining(character):
        return ""
    if character.isalnum():
        # A stroke, as in ł and ø, is an accent that Unicode does not take apart.
        stroked = re.fullmatch("LATIN SMALL LETTER (.) WITH .*", unicodedata.name(character, ""))
        return chr(len(_SIGNS) + 1) + (stroked[1].lower() if stroked else character)
    return chr(_SIGNS.index(character) if character in _SIGNS else len(_SIGNS)) + character


@dataclass(frozen=True, eq=False)
class Texts:
    """A column of text, as its distinct cells in order of appearance and a code per row."""

    name: str
    distinct: list[str]
    codes: Ints  # -1 where the cell is missing
    describe_row: Callable[[int], str]

    def cell(self, text: str) -> str:
        """Return words such as `'7o' in row 3`, for the first cell that holds `text`."""
        position = int(np.argmax(self.codes == self.distinct.index(text)))
        return f"{quoted(text)} in {self.describe_row(position)}"

    def error(self, text: str, problem: str) -> DataError:
        return DataError(f"Column {quoted(self.name)} has {self.cell(text)}{problem}")

    def codes_into(self, levels: list[str]) -> Ints:
        """Return each row's position in `levels`, or -1."""
        position = {level: code for code, level in enumerate(levels)}
        return np.array([*(position.get(text, -1) for text in self.distinct), -1])[self.codes]

    @property
    def factor_hint(self) -> str:
        name = self.name if self.name.isidentifier() else f"`{quoted(self.name)[1:-1]}`"
        return f"If the values are labels, write factor({name}) in the formula."


def require_one_spelling(texts: Texts, levels: Iterable[str]) -> None:
    """Refuse labels that differ only in letter case, spaces or a full stop at the end."""
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(folded(level).removesuffix("."), level)) != level:
            raise texts.error(
                other,
                f" and {texts.cell(level)}, which differ only in letter case, spaces or a full "
                "stop. Spell them alike. If they are different labels, pass a DataFrame in which "
                "the column is categorical: .astype('category').",
            )


def refuse_export_headers(texts: Texts) -> None:
    """Refuse a survey's extra header rows, which pandas reads as respondents."""
    for text in texts.distinct:
        if text == OPEN_ANSWER or IMPORT_ID.match(text):
            raise texts.error(
                text,
                ", which is part of a Qualtrics or SurveyMonkey header, and no answer. Delete the "
                "header's extra rows, or give the path of the file as it was exported.",
            )


def require_real_labels(texts: Texts) -> None:
    """Refuse text that is evidently numbers or dates."""
    counts = np.bincount(texts.codes + 1, minlength=len(texts.distinct) + 1)[1:].tolist()
    rows = {text: count for text, count in zip(texts.distinct, counts, strict=True) if text.strip()}
    present = [text for text in rows if not marks_a_gap(text.strip())]

    def prevail(some: set[str]) -> bool:
        by_row = 2 * sum(rows[text] for text in some) > sum(rows[text] for text in present)
        return by_row or 2 * len(some) > len(present)

    if prevail(dates := {text for text in present if DATE.fullmatch(text.strip())}):
        odd = next((text for text in present if text not in dates), None)
        problem = (
            ", which is not a date as the others are. Correct the cell, or empty it."
            if odd
            else ": dates stored as text. Convert them with pandas.to_datetime, or write them in "
            "the file as year-month-day, like 2024-01-31."
        )
        raise texts.error(odd or present[0], f"{problem} {texts.factor_hint}")

    plain = {text for text in present if PLAIN_NUMBER.fullmatch(text.strip())}
    quantities = plain | _quantities(text for text in present if text not in plain)
    classes = _classes({text: rows[text] for text in present}, plain)
    if not prevail(quantities - classes) or (classes and classes | plain == set(present)):
        return
    present = [text for text in present if text not in classes]
    odd = next((text for text in present if text not in quantities), None)
    if odd := odd or next((text for text in present if text not in plain), None):
        raise texts.error(
            odd,
            ", which is not a plain number, though the column looks like numbers. Correct any "
            "typo, remove units, signs such as % and thousands separators, and leave missing "
            f"values empty, or name their code with missing= (--missing). {texts.factor_hint}",
        )
    few = len(plain) <= _MOST_UNREPEATED_CODES and all("." not in text for text in plain)
    repeated = len(plain) <= min(_MOST_REPEATED_CODES, sum(rows.values()) / 2)
    if len(plain) < len(rows) or not (few or repeated):
        raise texts.error(
            next((text for text in rows if text not in plain), present[0]),
            ": the column holds numbers stored as text. Convert it with "
            f"pandas.to_numeric(..., errors='coerce'). {texts.factor_hint}",
        )


def _classes(rows: dict[str, int], plain: set[str]) -> set[str]:
    """Return the labels like '3+' and '0.2cwt' among a few repeated ones. `rows` counts each."""
    total = sum(rows.values())
    if len(rows) > min(_MOST_REPEATED_CODES, total / 2, (2 * total) ** 0.5):
        return set()
    # Beside plain numbers, a label that is much rarer than the others is a slip of the finger.
    fewest = max(3, total / len(rows) / 10) if plain else 1
    repeated = {
        text
        for text, count in rows.items()
        if text not in plain and any(map(str.isalnum, text)) and not _AMOUNT.fullmatch(text.strip())
        if count >= fewest or _OPEN_ENDED.fullmatch(text.strip())
    }
    # A word or two among numbers, such as 'unknown', more likely stand for a missing value.
    return repeated if len(repeated) > 2 or re.search(r"\d", "".join(repeated)) else set()


def _quantities(texts: Iterable[str]) -> set[str]:
    """Return the texts like '$1,200', '12%' and '5 kg', but not like '1st' or '2b'."""
    matches = [match for text in texts if (match := QUANTITY.fullmatch(text))]
    units = Counter(match["unit"] for match in matches if match["unit"])
    shared = {unit for unit, count in units.items() if count > 0.8 * units.total()} - {"th"}
    return {
        match.string
        for match in matches
        if match["unit"] in {None, *shared}
        or match["unit"][0].isspace()
        or not match["digits"].isdigit()
    }
