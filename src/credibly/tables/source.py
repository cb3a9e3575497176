"""A local file or standard input, opened as text or as bytes."""

import bz2
import codecs
import gzip
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from os.path import expanduser
from pathlib import Path
from typing import Any, BinaryIO

from credibly.errors import DataError, counted, quoted
from credibly.tables.spellings import visible

# UTF-32's mark begins as UTF-16's does, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_PANDAS_READERS = {
    **dict.fromkeys([".json", ".jsonl"], "read_json"),
    ".feather": "read_feather",
    ".sas7bdat": "read_sas",
}
_UNREADABLE = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, RuntimeError)


def read_text(path: str, encoding: str | None) -> bytes:
    """Return a file's visible text in UTF-8, with every line ending in a newline."""
    shown = "Standard input" if path == "-" else f"The file {quoted(path, longest=200)}"
    suffix = suffix_of(path)
    if suffix in _PANDAS_READERS:
        raise DataError(
            f"{shown} is of a kind that credibly does not read. Save it as CSV, or "
            f"load it with pandas.{_PANDAS_READERS[suffix]} and pass the DataFrame."
        )
    _require_local(path, shown)
    opener = _OPENERS.get(suffix, partial(open, mode="rb"))
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else opener(expanduser(path)) as file:
            content = file.read()
    except FileNotFoundError:
        raise DataError(f"{shown} does not exist. Check the path.") from None
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or error
        raise DataError(f"{shown} cannot be read: {reason}.") from error
    # Plain ASCII is UTF-8 already, and a large file is spared two copies.
    if encoding or not content.isascii() or any(byte in content for byte in b"\0\x1a\x1b"):
        content = visible(_decoded(content, encoding, path, shown)).encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content if content.endswith(b"\n") else content + b"\n"


@contextmanager
def open_binary(path: str) -> Iterator[BinaryIO]:
    """Open a file for a library to read, and turn that library's errors into ours."""
    shown = f"The file {quoted(path, longest=200)}"
    _require_local(path, shown)
    try:
        with open(expanduser(path), "rb") as file:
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


def _decoded(content: bytes, stated: str | None, path: str, shown: str) -> str:
    """Decode by the byte-order mark, or else as `stated`, or else as UTF-8. Nothing is guessed."""
    marked = next((name for m, name in _BYTE_ORDER_MARKS.items() if content.startswith(m)), None)
    encoding = marked or stated or "utf-8"
    # UTF-16 with no mark can pass for UTF-8, with other letters. It has a NUL in every line.
    if not (marked or stated) and re.match(rb"[^\r\n\0]*+[\r\n]?\0", content):
        raise DataError(
            f"{shown} has zero bytes, so it is not text, or is UTF-16 with no byte-order mark. "
            "Excel, Parquet, Stata and SPSS files are known by their names' endings; save any "
            f"other as CSV. If it is UTF-16, {_how_to_name('utf-16-le', path)}."
        )
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        at = error.start
    except (LookupError, ValueError):
        raise DataError(
            f"encoding={quoted(stated)} is not known. Common ones are 'utf-8' and 'cp1252'."
        ) from None
    line = len(re.findall("\r\n?|\n", content[:at].decode(encoding, "replace"))) + 1
    if marked:
        raise DataError(
            f"{shown} is marked as {marked}, but line {line:,} is not. Export or save it again."
        )
    others = (
        "cp1250 (Central Europe), cp1251 (Cyrillic), cp1253 (Greek), cp1254 (Turkish), cp932 "
        "(Japanese), gb18030 (Chinese), cp949 (Korean) or mac-roman (older Macs)"
    )
    if codecs.lookup(encoding).name != "utf-8":
        raise DataError(
            f"{shown} is not all {encoding} text: see line {line:,}. Name another encoding, such "
            f"as utf-8, cp1252 (Western Windows), {others}."
        )
    before = re.split(rb"[\r\n\t,;]", content[max(0, at - 20) : at])[-1]
    cell = before + re.split(rb"[\r\n\t,;]", content[at : at + 30])[0]
    raise DataError(
        f"{shown} is not UTF-8 text, so its encoding must be named. Excel on Western Windows "
        f"writes cp1252, in which line {line:,} has {quoted(cell.decode('cp1252', 'replace'))}. If "
        f"that is spelt right, {_how_to_name('cp1252', path)}. Other encodings are {others}. "
        "Saving the file as CSV UTF-8 also works."
    )


def _how_to_name(encoding: str, path: str) -> str:
    return (
        f"give encoding={encoding!r} (--encoding). In Python, use "
        f"cr.read_table({quoted(path, longest=200)}, encoding={encoding!r}) as the data"
    )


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
