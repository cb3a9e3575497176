"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from credibly.errors import CrediblyError, quoted


def require_writable(path: str | os.PathLike[str]) -> Path:
    """Return the file that `path` leads to, or raise if it should not be replaced.

    A rename would replace even a device or a read-only file.
    """
    target = os.path.realpath(os.path.expanduser(path))
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise _refusal(path, "its folder does not exist")
    if os.path.exists(target) and not os.path.isfile(target):
        raise _refusal(path, "it is not an ordinary file")
    if not all(os.access(part, os.W_OK) for part in (folder, target) if os.path.exists(part)):
        raise _refusal(path, "it or its folder is read-only")
    return Path(target)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file to fill, which then takes the place and the permissions of `path`."""
    target = require_writable(path)
    draft = target.with_name(f".credibly-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise _refusal(path, os.strerror(error.errno) if error.errno else str(error)) from error
    finally:
        draft.unlink(missing_ok=True)


def _refusal(path: str | os.PathLike[str], reason: str) -> CrediblyError:
    return CrediblyError(
        f"{quoted(os.fspath(path), longest=200)} cannot be written: {reason}. Choose another place."
    )
