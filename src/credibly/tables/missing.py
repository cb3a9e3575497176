"""A file's own codes for a missing value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from credibly.errors import DataError
from credibly.tables.labels import number_label
from credibly.tables.spellings import PLAIN_NUMBER


@dataclass(frozen=True)
class Missing:
    """The codes that mean "missing". Numbers match by value, so that -200 is also -200.0."""

    texts: set[str]
    numbers: set[float]

    @classmethod
    def of(cls, codes: Any) -> "Missing":
        if isinstance(codes, Mapping):
            raise DataError("missing= is one list for all the columns, as in missing=['?', -200].")
        codes = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
        texts = {
            code.strip() if isinstance(code, str) else number_label(code)
            for code in codes
            if code is not None
        }
        return cls(texts, set(map(float, filter(PLAIN_NUMBER.fullmatch, texts))))

    def blank(self, column: pd.Series) -> pd.Series:
        """Return the column with these codes made missing."""
        if self.numbers and column.dtype.kind in "iuf":
            # A float32 -99.9 equals only another float32.
            numbers = pd.Series(
                [*self.numbers], dtype=column.dtype if column.dtype == "f4" else None
            )
            return column.mask(column.isin(numbers))
        if self.texts and column.dtype == "category":
            return column.cat.remove_categories([*filter(self.is_code, column.cat.categories)])
        if self.texts and column.dtype.kind == "O":
            return column.mask(column.map(self.is_code).astype(bool))
        return column

    def is_code(self, cell: Any) -> bool:
        """Tell whether a cell or label is one of the codes."""
        text = str(cell).strip()
        return text in self.texts or bool(
            PLAIN_NUMBER.fullmatch(text) and float(text) in self.numbers
        )
