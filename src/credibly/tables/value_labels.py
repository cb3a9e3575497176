"""What a Stata or SPSS column means, given the labels on its values."""

import re
from collections import Counter
from itertools import pairwise
from typing import Any

import pandas as pd

from credibly.tables.labels import number_label
from credibly.tables.missing import Missing
from credibly.tables.spellings import NON_ANSWER, UNIT

_NUMBER = re.compile(r"(?<!\d)-?\d+(?:[.,]\d+)*")
_TOP_CODE = re.compile(r"[+<>≤≥]|\b(?:or|and)\b", re.IGNORECASE)


def with_labels(codes: pd.Series, labels: dict[Any, str], missing: Missing, as_labels: bool) -> Any:
    """Return the column as categories if its labels name some, and as numbers if they mark a scale.

    With `as_labels`, a column whose values all have labels is always categories.
    """
    codes = codes.mask(codes.isin([code for code in labels if missing.is_code(labels[code])]))
    present = sorted(codes.dropna().unique())
    is_whole = all(code in labels for code in present)
    if codes.dtype.kind not in "fiu":
        return _categories(codes, present, labels, ordered=False) if is_whole else codes

    # Stata's own missing values, .a to .z, have labels too, under letters.
    labels = {code: label for code, label in labels.items() if not isinstance(code, str)}
    own = {code for code, label in labels.items() if _is_itself(label, code)}
    gaps = _non_answers(present, labels)
    words = {code: labels[code] for code in present if code in labels and code not in own | gaps}
    bare = {*present, *own} - {*words, *gaps}
    if (as_labels and is_whole) or _are_categories(words, bare, is_whole):
        # Refused is no step on a scale, so an ordinal model has to ask about it.
        return _categories(codes, present, labels, ordered=not gaps)
    codes = codes.mask(codes.isin(gaps))
    if doubtful := {c: words[c] for c in words if _may_be_a_code(c, labels, own, bare)}:
        # As words among numbers, they are an error that names the row, if the column is used.
        return codes.map(lambda c: doubtful.get(c) or number_label(c), na_action="ignore")
    return codes


def _states(label: str, code: float) -> bool:
    """Tell whether the label holds its own code, as '8 or more' does."""
    found = [number.replace(",", mark) for number in _NUMBER.findall(label) for mark in (".", "")]
    return any(number.count(".") < 2 and float(number) == code for number in found)


def _is_itself(label: str, code: float) -> bool:
    """Tell whether the label is just its code, as '12', '(12)', '$12' and '12 years' are."""
    rest = _NUMBER.sub("", label, count=1).strip(" .=:()[]+$£€")
    return _states(label, code) and (not rest or bool(UNIT.fullmatch(rest)))


def _non_answers(present: list[float], labels: dict[float, str]) -> set[float]:
    found = {code for code in present if NON_ANSWER.search(labels.get(code, ""))}
    rest = {*present, *(code for code in labels if not NON_ANSWER.search(labels[code]))} - found
    # Don't know can be the middle of a scale.
    return found - {(min(rest) + max(rest)) / 2} if rest else found


def _are_categories(words: dict[float, str], bare: set[float], is_whole: bool) -> bool:
    """Tell names of categories from words that anchor a scale. `bare` codes have no words."""
    if not bare:
        return True
    if is_whole and any(w[:1].isdigit() and not _states(w, c) for c, w in words.items()):
        return True  # Bands, such as 1, 2, 3-5 and 6-10.
    if len(words) <= len(bare) or any(code % 1 for code in bare):
        return False
    has_stray = min(bare) < min(words) or max(bare) > max(words)
    return has_stray or any(b - a == 1 for a, b in pairwise(words))


def _may_be_a_code(
    code: float, labels: dict[float, str], own: set[float], bare: set[float]
) -> bool:
    """Tell whether a labelled value stands apart as codes for no answer do, such as -9 or 999."""
    if _TOP_CODE.search(labels[code]) and _states(labels[code], code):
        return False
    low, high, spelt = min(bare), max(bare), number_label(code)
    if code < 0:
        return low >= 0 and -code not in labels
    anchors = sorted(set(labels) - own)
    ends_scale = anchors[0] < low and code == next((c for c in anchors if c > high), None)
    if code in (8, 9):
        return code > high + 1 and not ends_scale
    return bool(re.fullmatch(r"9+\d|([5-8])\1+", spelt)) and (code > high + 1 or code > 990)


def _categories(
    codes: pd.Series, present: list[Any], labels: dict[Any, str], ordered: bool
) -> pd.Categorical:
    spelt = [code if isinstance(code, str) else number_label(code) for code in present]
    names = [labels.get(code, text) for code, text in zip(present, spelt, strict=True)]
    uses = Counter(names)
    levels = [n if uses[n] == 1 else f"{n} ({text})" for n, text in zip(names, spelt, strict=True)]
    return pd.Categorical.from_codes(pd.Index(present).get_indexer(codes), levels, ordered)
