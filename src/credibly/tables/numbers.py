"""Numbers as spreadsheets write them: either decimal mark, thousands separators, a currency."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from credibly.errors import quoted
from credibly.tables.labels import Texts
from credibly.tables.spellings import CURRENCY, PLAIN_NUMBER

_OTHER_MARK = {".": ",", ",": "."}
_STYLES = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9]\d{{0,2}}([{other} '\u2019\xa0\u202f\u2009])\d{{3}}(?:\1\d{{3}})*|\d+)"
        rf"(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in _OTHER_MARK.items()
}
_CURRENCY_SIGN = re.compile(rf"^([+-]?)({CURRENCY})\s?|\s?({CURRENCY})$")
_HUNDREDS = re.compile(r"[+-]?[1-9]\d\d")


@dataclass(frozen=True)
class Notation:
    """What is known of a file's decimal mark."""

    sep: str
    stated: str | None
    shown: frozenset[str]  # the marks of cells that can be read in only one way

    @classmethod
    def of(cls, cells: Iterable[str], sep: str, stated: str | None) -> "Notation":
        shown = set()
        for cell in cells:
            if ("," in cell and "," not in shown) or ("." in cell and "." not in shown):
                bare = _without_currency(cell)[0]
                marks = [mark for mark, style in _STYLES.items() if style.fullmatch(bare)]
                shown.update(marks if len(marks) == 1 else [])
        return cls(sep, stated, frozenset(shown))

    @property
    def marks(self) -> list[str]:
        """The decimal marks that a column may use, the likelier first."""
        if self.stated:
            return [self.stated]
        if self.sep == "," and "." in self.shown:
            return ["."]
        return [",", "."] if self.shown == {","} else [".", ","]

    def is_plain(self, present: list[str]) -> bool:
        """Return whether a column that starts with these cells can be left to pandas to parse."""
        mark, other = self.marks[0], _OTHER_MARK[self.marks[0]]
        if not all(
            other not in c and PLAIN_NUMBER.fullmatch(c.replace(mark, ".")) for c in present
        ):
            return False
        # A column of 1.234 and the like needs all its cells to show what the mark means.
        marked = [cell for cell in present if mark in cell]
        if not marked or self.settles(present):
            return True
        return not all(map(_STYLES[other].fullmatch, marked))

    def settles(self, plain_cells: Iterable[str]) -> bool:
        """Return whether a point in these cells is certainly a decimal point."""
        return self.marks == ["."] and not any(map(_HUNDREDS.fullmatch, plain_cells))


def parse_numbers(texts: Texts, present: list[str], notation: Notation) -> list[str] | None:
    """Return the `present` cells respelt for `float`, or None if the column is not of numbers."""
    is_plain = all(map(PLAIN_NUMBER.fullmatch, present))
    if is_plain and notation.settles(present):
        return present
    bare, signs = (
        (present, [""]) if is_plain else zip(*map(_without_currency, present), strict=True)
    )
    fitting = [mark for mark in notation.marks if all(map(_STYLES[mark].fullmatch, bare))]
    if not fitting:
        _refuse_mixed_marks(texts, present, list(bare), notation)
        return None
    if len(currencies := Counter(filter(None, signs)).most_common()) > 1:
        raise texts.error(
            present[signs.index(currencies[-1][0])],
            f", but other amounts are in {currencies[0][0]}. Convert them to one currency.",
        )
    mark = fitting[0]
    if not notation.stated and all(map(_STYLES[_OTHER_MARK[mark]].fullmatch, bare)):
        mark = _settle_mark(texts, present, list(bare), notation)
    if is_plain and mark == ".":
        return present
    respelling = str.maketrans(mark, ".", f"{_OTHER_MARK[mark]} '\u2019\xa0\u202f\u2009")
    return [cell.translate(respelling) for cell in bare]


def is_number(cell: str) -> bool:
    """Tell whether the cell is a number under either decimal mark."""
    return any(style.fullmatch(_without_currency(cell)[0]) for style in _STYLES.values())


def _without_currency(cell: str) -> tuple[str, str]:
    cell = cell.replace("\u2212", "-")
    if match := _CURRENCY_SIGN.search(cell):
        return (match[1] or "") + cell[: match.start()] + cell[match.end() :], match[2] or match[3]
    return cell, ""


def _settle_mark(texts: Texts, present: list[str], bare: list[str], notation: Notation) -> str:
    """Return the decimal mark of a column such as 1.234 and 5.678, which either mark can read."""
    at = next((at for at, cell in enumerate(bare) if "." in cell or "," in cell), None)
    if at is None:
        return "."
    used = "." if "." in bare[at] else ","
    # Whoever writes three decimals would write 987.000, so a bare 987 hints at thousands.
    has_hundreds = any(map(_HUNDREDS.fullmatch, bare))
    is_customary = used == "." and (
        notation.sep == "," or (notation.sep != ";" and not notation.shown)
    )
    if (notation.shown == {used} or is_customary) and not has_hundreds:
        return used
    if notation.shown == {_OTHER_MARK[used]} and (used == "," or notation.sep == ";"):
        return _OTHER_MARK[used]
    raise texts.error(
        present[at],
        f", which may be {bare[at].replace(',', '.')} or {bare[at].replace(used, '')}. Name the "
        "decimal mark with decimal='.' or decimal=',' (--decimal).",
    )


def _refuse_mixed_marks(
    texts: Texts, present: list[str], bare: list[str], notation: Notation
) -> None:
    if not all(map(is_number, bare)):
        return
    mark = max(notation.marks, key=lambda m: sum(map(bool, map(_STYLES[m].fullmatch, bare))))
    at = next(at for at, cell in enumerate(bare) if not _STYLES[mark].fullmatch(cell))
    raise texts.error(
        present[at],
        f", which is not a number where the decimal mark is {quoted(mark)}. Correct the cell, or "
        f"name the mark with decimal= (--decimal). {texts.factor_hint}",
    )
