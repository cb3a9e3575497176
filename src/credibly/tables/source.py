"""A local file or standard input, opened as text or as bytes."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from credibly.errors import DataError, counted, quoted

# Without this short list, a lone accent is as likely to be read as Cyrillic.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SAMPLE_BYTES = 2**24

_PANDAS_READERS = {
    **dict.fromkeys([".json", ".jsonl"], "read_json"),
    ".feather": "read_feather",
    ".sas7bdat": "read_sas",
}
_UNREADABLE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError)


@contextmanager
def open_text(path: str | os.PathLike[str], encoding: str | None) -> Iterator[TextIO]:
    """A stream that can be rewound, with every line ending as a newline."""
    name = os.fspath(path)
    shown = "Standard input" if path == "-" else f"The file {quoted(name, longest=200)}"
    suffix = suffix_of(name)
    if suffix in _PANDAS_READERS:
        raise DataError(
            f"{shown} is of a kind that credibly does not read. Save it as CSV, or "
            f"load it with pandas.{_PANDAS_READERS[suffix]} and pass the DataFrame."
        )
    _require_local(name, shown)
    opener = _OPENERS.get(suffix, partial(open, mode="rb"))
    try:
        with (
            io.BytesIO(sys.stdin.buffer.read())
            if path == "-"
            else opener(os.path.expanduser(name)) as opened
        ):
            stream = opened if opened.seekable() else io.BytesIO(opened.read())
            with _decoded(stream, encoding, shown) as text:
                yield text
    except FileNotFoundError:
        raise DataError(f"{shown} does not exist. Check the path.") from None
    except UnicodeError as error:
        raise DataError(
            f"{shown} is not all {getattr(error, 'encoding', encoding)} text. Save it as UTF-8, or "
            "name its encoding, as in encoding='cp1252' (--encoding cp1252)."
        ) from error
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{shown} cannot be read: {reason}.") from error


@contextmanager
def open_binary(path: str) -> Iterator[BinaryIO]:
    """For a library to read. Each has errors of its own for a file that it cannot."""
    shown = f"The file {quoted(path, longest=200)}"
    _require_local(path, shown)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            yield file
    except FileNotFoundError:
        raise DataError(f"{shown} does not exist. Check the path.") from None
    except (DataError, MemoryError):
        raise
    except Exception as error:
        reason = quoted(getattr(error, "strerror", None) or str(error), longest=120)
        raise DataError(
            f"{shown} cannot be read as a {suffix_of(path)} file: {reason}. Check that it is "
            "whole, has no password, and is of the kind that its name says."
        ) from error


def suffix_of(path: str) -> str:
    return Path(path).suffix.lower()


def _require_local(path: str, shown: str) -> None:
    if "://" in path or "\0" in path:
        raise DataError(f"{shown} is not a local path. Download the data, and give its path.")


def _decoded(stream: Any, encoding: str | None, shown: str) -> TextIO:
    if encoding is None:
        import chardet

        # Ending on a whole line, the sample never cuts a character in two.
        sample = stream.read(_SAMPLE_BYTES) + stream.readline()
        stream.seek(0)
        encoding = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)[
            "encoding"
        ]
    if encoding is None:
        raise DataError(
            f"{shown} is not text. Excel, Parquet, Stata and SPSS files are known by their names' "
            "endings. Save any other as CSV, or load it with pandas and pass the DataFrame."
        )
    try:
        return io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise DataError(
            f"encoding={quoted(encoding)} is not known. Common ones are 'utf-8' and 'cp1252'."
        ) from None


def _open_zip(name: str) -> Any:
    with zipfile.ZipFile(name) as archive:
        members = [m for m in archive.namelist() if not (m.endswith("/") or "__MACOSX" in m)]
        if len(members) != 1:
            raise DataError(
                f"The archive {quoted(name, longest=200)} holds {counted(len(members), 'file')}. "
                "Unpack it, and give the path of the table."
            )
        return archive.open(members[0])


_OPENERS: dict[str, Callable[[str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}
