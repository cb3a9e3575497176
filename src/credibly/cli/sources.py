"""What DATA means on the command line."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from credibly import datasets
from credibly.errors import CrediblyError, DataError, did_you_mean, listing, quoted
from credibly.storage import require_writable
from credibly.tables import read_table
from credibly.tables.matrices import LabelledMatrix, as_matrices
from credibly.tables.missing import Missing
from credibly.tables.reader import Unread, read_new_rows
from credibly.tables.typed_files import is_typed
from credibly.tables.workbooks import is_workbook

# A spreadsheet has the header in row 1.
_FIRST_ROW = 2


@dataclass(frozen=True)
class Reading:
    """The options that settle an ambiguous file."""

    sep: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | None = None
    missing: tuple[str, ...] = ()

    def tables(
        self, source: str, columns: Sequence[str], labels: Sequence[Sequence[str]]
    ) -> list[pd.DataFrame]:
        """Return a table for each list of `labels`, as its model alone would have read it."""
        wanted = [tuple(sorted(names)) for names in labels]
        with _rereadable(source) if len(set(wanted)) > 1 else nullcontext(source) as path:
            return list(map(cache(partial(self.table, path, columns)), wanted))

    def table(self, source: str, columns: Sequence[str], labels: Sequence[str]) -> pd.DataFrame:
        """Read a table, whose index is each row's number as a spreadsheet shows it."""
        if _is_shipped(source):
            table = datasets.load(source).apply(Missing.of(self.missing).blank)
            return table.set_axis(table.index + _FIRST_ROW)
        _require_file(source)
        return read_table(source, columns, labels=labels, numbered=True, **self._for(source))

    def matrices(self, sources: Mapping[str, str]) -> dict[str, LabelledMatrix]:
        """Read each matrix from its file, or from a shipped table of that name."""
        found = {n: datasets.load(s) if _is_shipped(s) else s for n, s in sources.items()}
        return as_matrices(found, self.encoding)

    def new_rows(self, source: str, kinds: Mapping[str, str]) -> tuple[pd.DataFrame, Unread]:
        """Read rows to predict, and return with them the cells that are not of their `kinds`."""
        if _is_shipped(source):
            return self.table(source, (), ()), {}
        _require_file(source)
        return read_new_rows(source, kinds, **self._for(source))

    def require_use(self, *sources: str | None) -> None:
        """Refuse an option that bears on none of the `sources`."""
        files = [source for source in sources if source is not None and not _is_shipped(source)]
        texts = [file for file in files if not (is_workbook(file) or is_typed(file))]
        for option, kind, users in [
            ("sheet", "a workbook", list(filter(is_workbook, files))),
            ("sep", "a text file", texts),
            ("encoding", "a text file", texts),
            ("decimal", "a file", files),
        ]:
            if getattr(self, option) is not None and not users:
                raise CrediblyError(
                    f"--{option} is for {kind}, and {quoted(sources[0], longest=200)} is not one. "
                    "Leave it out."
                )

    def _for(self, source: str) -> dict[str, Any]:
        """Return the keywords for reading one source. A sheet applies only to a workbook."""
        sheet = self.sheet if is_workbook(source) else None
        return {**vars(self), "sheet": sheet, "missing": list(self.missing)}

    def as_code(self, source: str, columns: Sequence[str], labels: Sequence[str]) -> str | None:
        """Return Python code that reads the same table. It names the file but not its folder."""
        if source == "-":
            return None
        if _is_shipped(source):
            return f"cr.datasets.load({source!r})"
        options = {"labels": list(labels), **self._for(source)}
        given = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"cr.read_table({os.path.basename(source)!r}, {list(columns)!r}{given})"


@contextmanager
def _rereadable(source: str) -> Iterator[str]:
    """Yield a path that can be read twice, which for a pipe is that of a temporary copy."""
    if source != "-" and not _is_pipe(source):
        yield source
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, "standard input" if source == "-" else Path(source).name)
        copy.write_bytes(sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes())
        yield str(copy)


def _require_file(source: str) -> None:
    if source != "-" and not os.path.exists(os.path.expanduser(source)):
        raise DataError(
            f"There is no file {quoted(source, longest=200)}. Check the path."
            f"{did_you_mean(source, datasets.names())} The shipped data sets, which go by "
            f"name alone, are {listing(datasets.names())}."
        )


def _is_pipe(source: str) -> bool:
    return os.path.exists(source) and Path(source).is_fifo()


def _is_shipped(source: str) -> bool:
    """Return whether a name is a shipped data set's. A file of that name wins."""
    return source in datasets.names() and not os.path.isfile(source)


def require_new_outputs(paths: Sequence[str | None], sources: Sequence[str | None]) -> None:
    """Refuse, before the work is done, outputs that cannot be written or would destroy a file."""
    given = [path for path in paths if path is not None]
    if "-" in given:
        raise CrediblyError("An output needs a file's name, and - is none. Name a file.")
    for path in given:
        require_new_output(path, sources)
    if len({require_writable(path) for path in given}) < len(given):
        raise CrediblyError(f"The outputs {listing(given)} are one file. Give each its own name.")


def require_new_output(path: str, sources: Sequence[str | None]) -> None:
    """Refuse to write over an input, whatever name or link it goes by."""
    target = os.path.expanduser(path)
    for source in filter(None, sources):
        with suppress(OSError):
            read = os.fstat(0) if source == "-" else os.stat(os.path.expanduser(source))
            if os.path.samestat(read, os.stat(target)):
                raise CrediblyError(
                    f"{quoted(path, longest=200)} is an input, and writing there would destroy it. "
                    "Give the output another name."
                )
