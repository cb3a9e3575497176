"""The matrices that a fit was given, as arrays: whole if they are dense, or else by entry."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from credibly.storage import Variable
from credibly.tables.matrices import LabelledMatrix

_PARTS = ("values", "rows", "columns")


def pack_matrices(matrices: Mapping[str, LabelledMatrix]) -> tuple[dict[str, Variable], Any]:
    """Return the matrices' arrays, and their labels by name."""
    arrays, about = {}, {}
    for name, matrix in matrices.items():
        about[name] = {"labels": list(matrix.labels), "is_from_pairs": matrix.is_from_pairs}
        key = f"matrix {name}"
        if isinstance(matrix.values, np.ndarray):
            arrays[key] = Variable((f"{key} 0", f"{key} 1"), matrix.values)
            continue
        entries = matrix.values.tocoo()
        for part, values in zip(_PARTS, (entries.data, entries.row, entries.col), strict=True):
            arrays[f"{part} of {key}"] = Variable((f"entry of {key}",), values)
    return arrays, about


def unpack_matrices(arrays: Mapping[str, Any], about: Any) -> dict[str, LabelledMatrix]:
    """Return the matrices that `pack_matrices` was given."""
    matrices = {}
    for name, own in about.items():
        if (values := arrays.get(f"matrix {name}")) is None:
            from scipy import sparse

            data, *places = (arrays[f"{part} of matrix {name}"] for part in _PARTS)
            values = sparse.csr_array((data, tuple(places)), (len(own["labels"]),) * 2)
        matrices[name] = LabelledMatrix(name, tuple(own["labels"]), values, own["is_from_pairs"])
    return matrices
