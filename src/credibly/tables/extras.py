"""The libraries that only some kinds of file need."""

from importlib import import_module
from typing import Any

from credibly.errors import DataError

_PACKAGES = {
    "excel": "python-calamine",
    "parquet": "pyarrow",
    "spss": "pyreadstat",
    "stata": "pyreadstat",
    "word": "python-docx",
}


def library(name: str, extra: str) -> Any:
    """Import an optional library, or raise an error that names the `extra` to install."""
    try:
        return import_module(name)
    except ImportError as error:
        package = name.partition(".")[0].replace("_", "-").replace("docx", "python-docx")
        raise DataError(
            f"This kind of file needs {package}, from credibly's {extra} extra. Run, in the folder "
            f'of credibly\'s source,\n  pip install ".[{extra}]"\nor anywhere,\n'
            f"  pip install {_PACKAGES[extra]}"
        ) from error
