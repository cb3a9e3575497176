"""What DATA means on the command line."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import pandas as pd

from credibly import datasets
from credibly.errors import CrediblyError, DataError, did_you_mean, listing, quoted
from credibly.tables import read_table


@dataclass(frozen=True)
class Reading:
    """The options that settle an ambiguous file."""

    sep: str | None
    decimal: str | None
    encoding: str | None

    def tables(
        self, source: str, columns: Sequence[str], labels: Sequence[Sequence[str]]
    ) -> list[pd.DataFrame]:
        """A table for each list of `labels`, as its model alone would have read it."""
        is_stream = not (os.path.isfile(source) or _is_shipped(source))
        if is_stream:
            table = self._table(source, columns, sorted(set.intersection(*map(set, labels))))
            return [table] * len(labels)
        read = cache(partial(self._table, source, columns))
        return [read(tuple(sorted(names))) for names in labels]

    def _table(self, source: str, columns: Sequence[str], labels: Sequence[str]) -> pd.DataFrame:
        if _is_shipped(source):
            return datasets.load(source)
        if source != "-" and not os.path.exists(source):
            raise DataError(
                f"There is no file {quoted(source, longest=200)}. Check the path."
                f"{did_you_mean(source, datasets.names())} The shipped data sets, which go by "
                f"name alone, are {listing(datasets.names())}."
            )
        return read_table(source, columns, labels=labels, **vars(self))

    def as_code(self, source: str, columns: Sequence[str], labels: Sequence[str]) -> str | None:
        """Python that reads the same table. It names the file but not its folder."""
        if source == "-":
            return None
        if _is_shipped(source):
            return f"cr.datasets.load({source!r})"
        options = {"labels": list(labels), **vars(self)}
        given = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"cr.read_table({os.path.basename(source)!r}, {list(columns)!r}{given})"


def _is_shipped(source: str) -> bool:
    """A file wins over a shipped data set of the same name."""
    return source in datasets.names() and not os.path.isfile(source)


def require_new_output(path: str, sources: Sequence[str | None]) -> None:
    """Refuse to write over an input, whatever name or link it goes by."""
    target = os.path.expanduser(path)
    for source in filter(None, sources):
        with contextlib.suppress(OSError):
            read = os.fstat(0) if source == "-" else os.stat(os.path.expanduser(source))
            if os.path.samestat(read, os.stat(target)):
                raise CrediblyError(
                    f"{quoted(path, longest=200)} is an input, and writing there would destroy it. "
                    "Give the output another name."
                )
