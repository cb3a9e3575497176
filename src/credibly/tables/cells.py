"""A file's column of text as numbers, truth values, dates or labels."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.tables.dates import parse_dates
from credibly.tables.labels import Texts, require_one_spelling, require_real_labels, sorted_labels
from credibly.tables.numbers import Notation, is_number, parse_numbers
from credibly.tables.spellings import DATE, MISSING_MARKS, YEAR_AND_MONTH, marks_a_gap

# The key in a table's attrs that has, by column, the file's words for "true" and "false".
SPELLINGS = "spellings"
_TRUTHS = {"true": True, "false": False, "yes": True, "no": False}
_SHORT_TRUTHS = dict.fromkeys("1ty", True) | dict.fromkeys("0fn", False)


def convert(texts: Texts, notation: Notation) -> Any:
    """Return an array of the type that all the cells share, or an error that names a cell."""
    present = [text for text in texts.distinct if not marks_a_gap(text)]
    codes = texts.codes_into(present)
    if (numbers := parse_numbers(texts, present, notation)) is not None:
        return _take(_as_numbers(numbers), codes)
    if all(text.lower() in _TRUTHS for text in present):
        truths = np.array([_TRUTHS[text.lower()] for text in present])
        return _take(pd.array(truths) if codes.min() < 0 else truths, codes)
    _refuse_mixed_truths(texts, present)
    if (dates := parse_dates(texts, present)) is not None:
        return _take(dates.to_numpy(), codes)
    require_real_labels(texts)
    require_one_spelling(texts, _levels(texts))
    return as_text(texts)


def yes_and_no(texts: Texts) -> dict[str, str]:
    """Return a column's words for "true" and "false", where those are yes and no."""
    words = (text for text in texts.distinct[::-1] if text.lower() in ("yes", "no"))
    return {str(_TRUTHS[word.lower()]).lower(): word for word in words}


def _refuse_mixed_truths(texts: Texts, present: list[str]) -> None:
    """Raise for a column that mixes TRUE and 1, which as labels would be two levels."""
    meanings = _TRUTHS | _SHORT_TRUTHS
    if not all(text.lower() in meanings for text in present):
        return
    for word in (text for text in present if text.lower() in _TRUTHS):
        for short in (text for text in present if text.lower() in _SHORT_TRUTHS):
            if meanings[word.lower()] == meanings[short.lower()]:
                raise texts.error(
                    word,
                    f" and {texts.cell(short)}, which seem to mean the same. Spell them alike. "
                    f"{texts.factor_hint}",
                )


def convert_sheet_cells(texts: Texts, typed_as_text: set[str], notation: Notation) -> Any:
    """Convert a sheet's cells. Only text is ambiguous: a stored 1.234 is never a thousand."""
    typed = [cell for cell in texts.distinct if cell in typed_as_text and not marks_a_gap(cell)]
    if typed and (numbers := parse_numbers(texts, typed, notation)) is not None:
        respelt = dict(zip(typed, numbers, strict=True))
        texts = replace(texts, distinct=[respelt.get(cell, cell) for cell in texts.distinct])
    return convert(texts, replace(notation, stated="."))


def convert_declared_text(texts: Texts, notation: Notation) -> Any:
    """Convert a column that a file declares as text. Digits stay text, since they may be codes."""
    if all(cell.isdecimal() or marks_a_gap(cell) for cell in texts.distinct):
        return as_text(texts)
    return convert(texts, notation)


def as_text(texts: Texts) -> Any:
    levels = _levels(texts)
    return _take(np.array(levels, dtype=object), texts.codes_into(levels))


def misfits(texts: Texts, kind: str) -> list[str]:
    """Return the cells that cannot be a date, or a number or truth value, if some others can."""
    present = [text for text in texts.distinct if not marks_a_gap(text)]
    if kind == "date":
        odd = [t for t in present if not (DATE.fullmatch(t) or YEAR_AND_MONTH.fullmatch(t))]
    else:
        # A fit reads true and false as 1 and 0, so either spelling may be the column's.
        not_numbers = [text for text in present if not is_number(text)]
        not_truths = [text for text in present if text.lower() not in _TRUTHS]
        odd = min([not_numbers, not_truths][:: 1 if kind == "number" else -1], key=len)
    return odd if len(odd) < len(present) else []


def as_categorical(texts: Texts, any_spelling: bool = False) -> pd.Categorical:
    """Return the cells as labels, of which no two look alike unless `any_spelling` is allowed."""
    if not any_spelling:
        require_one_spelling(texts, _levels(texts))
    levels = sorted_labels(_levels(texts))
    codes = texts.codes_into(levels)
    # pandas writes whole numbers as 2.0 once their column has a gap.
    if all(re.fullmatch(r"-?\d+\.0", level) for level in levels):
        levels = [level.removesuffix(".0") for level in levels]
    return pd.Categorical.from_codes(codes, levels)


def _levels(texts: Texts) -> list[str]:
    return [text for text in texts.distinct if text not in MISSING_MARKS]


def _as_numbers(spelt: list[str]) -> Any:
    try:
        return np.array([int(text) for text in spelt], dtype=np.int64)
    except (ValueError, OverflowError):
        # Python's float is correctly rounded, which pandas.to_numeric has not always been.
        return np.array([float(text) for text in spelt])


def _take(values: Any, codes: Any) -> Any:
    return pd.api.extensions.take(values, codes, allow_fill=True)
