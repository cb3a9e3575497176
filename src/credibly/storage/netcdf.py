"""Groups of arrays and one JSON document, as a NetCDF-4 file with a format version."""

import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credibly.display.text import plain
from credibly.errors import DataError, quoted
from credibly.storage.atomic import replacing

if TYPE_CHECKING:
    import xarray

_VERSION, _OWN_GROUP, _DOCUMENT, _NAME = "credibly_format", "credibly", "document", "credibly_name"
_HDF5 = b"\x89HDF\r\n\x1a\n"
# NetCDF allows 256 bytes, and a character takes up to 4.
_LONGEST_NAME = 60


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: Any


@dataclass(frozen=True)
class Group:
    """A NetCDF group, whose variables may have any names. `coords` are for other programs."""

    variables: dict[str, Variable]
    coords: Mapping[str, Sequence[Any] | Any] = field(default_factory=dict)
    attrs: Mapping[str, str] = field(default_factory=dict)


def as_tree(groups: Mapping[str, Group]) -> "xarray.DataTree":
    import xarray

    return xarray.DataTree.from_dict({name: _dataset(group) for name, group in groups.items()})


def _dataset(group: Group) -> "xarray.Dataset":
    import xarray

    taken: set[str] = set()
    used = dict.fromkeys(dim for variable in group.variables.values() for dim in variable.dims)
    dims = {dim: _legal(dim, taken) for dim in used}
    variables = {
        _legal(name, taken): ([dims[d] for d in v.dims], v.values, {_NAME: json.dumps(name)})
        for name, v in group.variables.items()
    }
    coords = {
        dims[dim]: [plain(label) for label in labels] if isinstance(labels, tuple) else labels
        for dim, labels in group.coords.items()
    }
    return xarray.Dataset(variables, coords, {k: plain(text) for k, text in group.attrs.items()})


def _legal(name: str, taken: set[str]) -> str:
    """Return the nearest name that NetCDF takes and that is still free."""
    stem = re.sub(r"/|^(?=\W)|\s$|^$", "_", plain(name)[:_LONGEST_NAME])
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    taken.add(name)
    return name


def write(
    path: str | os.PathLike[str], version: int, groups: Mapping[str, Group], document: Any
) -> None:
    tree = as_tree({_OWN_GROUP: Group({}), **groups})
    tree.attrs[_VERSION] = version
    tree[_OWN_GROUP].attrs[_DOCUMENT] = json.dumps(document, allow_nan=False)
    # Checksums, so that a damaged array is an error and not other numbers.
    encoding = {
        node.path: {name: {"fletcher32": True} for name in node.data_vars} for node in tree.subtree
    }
    # HDF5 does not recover from a full disk, so it writes to memory.
    content = io.BytesIO()
    tree.to_netcdf(content, engine="h5netcdf", encoding=encoding)
    with replacing(path) as draft:
        draft.write_bytes(content.getbuffer())


def read(path: str | os.PathLike[str], newest: int) -> tuple[int, dict[str, dict[str, Any]], Any]:
    """Return a file's version, each group's arrays by their own names, and its document."""
    import xarray

    shown = _shown(path)
    foreign = DataError(
        f"{shown} is not a fit saved by credibly. Give a file that Fit.save or --save wrote."
    )
    try:
        file = open(os.path.expanduser(path), "rb")  # noqa: SIM115
    except OSError as error:
        raise DataError(f"{shown} cannot be read: {error.strerror}. Check the path.") from None
    with file:
        if not _HDF5.startswith(file.read(len(_HDF5))):
            raise foreign
        file.seek(0)
        try:
            with xarray.open_datatree(
                file, engine="h5netcdf", decode_cf=False, phony_dims="access"
            ) as tree:
                if _VERSION not in tree.attrs:
                    raise foreign
                if (version := int(tree.attrs[_VERSION])) > newest:
                    raise DataError(
                        f"{shown} is in format {version}, and this release of credibly reads "
                        f"formats up to {newest}. Upgrade credibly."
                    )
                arrays = {
                    name: {
                        json.loads(variable.attrs[_NAME]): np.asarray(variable)
                        for variable in node.data_vars.values()
                        if _NAME in variable.attrs
                    }
                    for name, node in tree.children.items()
                }
                return version, arrays, json.loads(tree[_OWN_GROUP].attrs[_DOCUMENT])
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise damaged(path) from error


def damaged(path: str | os.PathLike[str]) -> DataError:
    return DataError(f"{_shown(path)} is cut short or damaged. Copy it, or save the fit, again.")


def _shown(path: str | os.PathLike[str]) -> str:
    return f"The file {quoted(os.fspath(path), longest=200)}"
