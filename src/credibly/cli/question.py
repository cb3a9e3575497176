"""The options that say which answer is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from credibly.cli.values import by_column, values_of
from credibly.regression import Fit
from credibly.writeup.results import Asked


@dataclass(frozen=True)
class Question:
    """The arguments of `describe`, as they were typed on the command line."""

    terms: Sequence[str]
    by: Sequence[str]
    scale: str | None

    def asked_of(self, fits: Sequence[Fit]) -> Asked:
        """Read the typed values as those of the fits' columns."""
        return Asked(
            _settings("--effect", self.terms, fits), _settings("--by", self.by, fits), self.scale
        )


def _settings(option: str, texts: Sequence[str], fits: Sequence[Fit], several: bool = True) -> Any:
    """Return a list of columns, or if any has values, a mapping. None stands for no column."""
    settings: dict[str, Any] = by_column(option, texts, fits[0].frame.table.columns)
    if all(text is None for text in settings.values()):
        return list(settings) or None
    for name, text in settings.items():
        if text is not None:
            # A number can be matched to a label, and not the reverse.
            fit = min(fits, key=lambda fit: fit.design.kinds.get(name, "label") == "label")
            values = values_of(option, fit.frame.table, name, text, several)
            settings[name] = values if several else values[0]
    return settings
