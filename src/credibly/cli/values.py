"""Options that name a column and its values, such as `--effect age=40,60`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import CrediblyError, DataError, quoted
from credibly.tables import get_column
from credibly.tables.cells import convert
from credibly.tables.labels import Texts
from credibly.tables.numbers import Notation
from credibly.tables.spellings import PLAIN_NUMBER, folded

_TRUTHS = dict.fromkeys(["true", "yes", "t", "y"], True) | dict.fromkeys(
    ["false", "no", "f", "n"], False
)


def by_column(option: str, texts: Sequence[str], known: Collection[str]) -> dict[str, str | None]:
    """Split each `COLUMN=TEXT`, where a bare column gets None. A `known` name may hold a `=`."""
    found: dict[str, str | None] = {}
    for text in texts:
        cuts = [at for at, character in enumerate(f"{text}=") if character == "="]
        cut = next((at for at in cuts[::-1] if _name(text[:at]) in known), cuts[0])
        if (name := _name(text[:cut])) in found:
            raise CrediblyError(f"{option} names {quoted(name)} twice. Give it once.")
        found[name] = text[cut + 1 :].strip() if cut < len(text) else None
    return found


def values_of(option: str, table: pd.DataFrame, name: str, text: str, several: bool) -> list[Any]:
    """Read typed values as cells of the table's column. What cannot be one is left as text.

    `several` are separated by commas, or by semicolons where numbers have a decimal comma.
    """
    if name not in table.columns:
        return [text]
    column = get_column(table, name)
    if column.kind == "label":
        return _labels(text, column.levels) if several else [_label(text, column.levels) or text]
    cells = (
        [cell.strip() for cell in text.split(";" if ";" in text else ",")] if several else [text]
    )
    if column.kind == "date":
        distinct = list(dict.fromkeys(cells))
        dates = _converted(option, name, distinct)
        if dates.dtype.kind == "M":
            return [str(pd.Timestamp(dates[distinct.index(cell)])) for cell in cells]
        return list(cells)
    return [_number(option, name, cell) for cell in cells]


def _name(text: str) -> str:
    """Remove the backticks that the name may have in a formula."""
    return text.strip().removeprefix("`").removesuffix("`")


def _converted(option: str, name: str, cells: list[str]) -> Any:
    texts = Texts(name, cells, np.arange(len(cells)), lambda _: option)
    return np.asarray(convert(texts, Notation.of(cells, ",", None)))


def _number(option: str, name: str, cell: str) -> Any:
    if PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    if cell.lower() in _TRUTHS:
        return _TRUTHS[cell.lower()]
    with suppress(DataError):
        if (number := _converted(option, name, [cell])).dtype.kind in "if" and np.isfinite(
            number[0]
        ):
            return float(number[0])
    return cell


def _labels(text: str, levels: Sequence[str]) -> list[str]:
    """Split at the commas, except those inside one of the `levels`."""
    parts, labels = text.split(","), []
    while parts:
        runs = ((n, _label(",".join(parts[:n]), levels)) for n in range(len(parts), 0, -1))
        count, label = next(((n, own) for n, own in runs if own), (1, parts[0].strip()))
        labels.append(label)
        del parts[:count]
    return labels


def _label(text: str, levels: Sequence[str]) -> str | None:
    """Find the level that is spelt so, or else the only one with that meaning, as 2 is to 2.0."""
    if text.strip() in levels:
        return text.strip()
    alike = [level for level in levels if _meaning(level) == _meaning(text)]
    return alike[0] if len(alike) == 1 else None


def _meaning(label: str) -> str | Decimal:
    text = folded(label.strip())
    with suppress(InvalidOperation):
        if PLAIN_NUMBER.fullmatch(text):
            return Decimal(text)
    return text
