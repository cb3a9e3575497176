"""Results that describe themselves once, for terminals and notebooks alike."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import pandas as pd

from credibly.display.blocks import Block, warning
from credibly.display.html import to_html
from credibly.display.text import to_text


class Printable:
    """A result that prints as its `blocks`: as text, or in a notebook as HTML."""

    def blocks(self) -> Sequence[Block]:
        """Return what printing the result shows."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return to_text(self.blocks())

    def _repr_html_(self) -> str:
        return to_html(self.blocks())


class Table(Printable, pd.DataFrame):  # type: ignore[misc]
    """A DataFrame that prints in full and with its notes. What is derived from it is plain."""

    _metadata: ClassVar[list[str]] = ["_layout", "_warning", "_shape_laid_out"]

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        layout: Callable[[pd.DataFrame], Sequence[Block]],
        trouble: str | None = None,
    ) -> "Table":
        table = cls(frame)
        table._layout = layout
        table._warning = trouble
        table._shape_laid_out = _labels(frame)
        return table

    def blocks(self) -> Sequence[Block]:
        return [*warning(self._warning), *self._layout(self)]

    def __repr__(self) -> str:
        return super().__repr__() if self._is_as_made() else repr(pd.DataFrame(self))

    def _repr_html_(self) -> str:
        return super()._repr_html_() if self._is_as_made() else pd.DataFrame(self)._repr_html_()

    def _is_as_made(self) -> bool:
        """Return whether the table still has the rows and columns that it was made with."""
        return self._shape_laid_out == _labels(self)


def _labels(frame: pd.DataFrame) -> tuple[list[Any], list[Any]]:
    return list(frame.index), list(frame.columns)
