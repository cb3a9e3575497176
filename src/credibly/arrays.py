"""Array types, block sizes and linear algebra that every layer shares."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from credibly.threads import one_blas_thread

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# A block and its temporaries stay in the processor's cache.
BLOCK_CELLS = 2**17
# Each span has random numbers of its own, so changing this changes the predictions for a seed.
_SPAN_CELLS = 512_000
# Freeing one large array teaches glibc to keep block-sized ones, instead of handing each back to
# the system and faulting it in again.
np.empty(16 * BLOCK_CELLS)


def row_blocks(rows: int, cells_per_row: int) -> Iterator[slice]:
    """Return slices that cover `rows` rows, about `BLOCK_CELLS` cells at a time."""
    return blocks_of(slice(0, rows), cells_per_row)


def blocks_of(span: slice, cells_per_row: int) -> Iterator[slice]:
    """Return slices that cover a span of rows, about `BLOCK_CELLS` cells at a time."""
    return _pieces(span, BLOCK_CELLS, cells_per_row)


def row_spans(rows: int, cells_per_row: int) -> list[slice]:
    """Return the pieces of work that threads and executors share out."""
    return list(_pieces(slice(0, rows), _SPAN_CELLS, cells_per_row))


def _pieces(span: slice, cells: int, cells_per_row: int) -> Iterator[slice]:
    step = max(1, cells // max(1, cells_per_row))
    for start in range(span.start, span.stop, step):
        yield slice(start, min(start + step, span.stop))


def qr_blocks(rows: int, columns: int) -> list[slice]:
    """Return blocks that are tall enough for a QR decomposition to shrink them."""
    step = max(2048, 8 * columns)
    return [slice(start, start + step) for start in range(0, rows, step)]


@one_blas_thread()
def qr_triangle(x: Floats, prepare: Callable[[slice, Floats], Floats]) -> Floats:
    """Return the QR triangle of the matrix that `prepare` makes from `x`, a block at a time."""
    triangle: list[Floats] = []
    for block in qr_blocks(*x.shape):
        stacked = np.vstack([*triangle, prepare(block, x[block])])
        triangle = [cast(Floats, np.linalg.qr(stacked, mode="r"))]
    return triangle[0]


def log_mean_exp(values: Floats) -> Floats:
    """Return the log of each row's mean exponential, without overflow."""
    top = np.maximum(values.max(axis=1), np.finfo(float).min)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(values - top[:, None]).mean(axis=1))


def evenly_spaced(size: int, most: int) -> Ints:
    """Return up to `most` distinct positions among `size`, from the first to the last."""
    return np.unique(np.linspace(0, size - 1, most).astype(np.intp))


def dense(matrix: Any) -> Floats:
    """Return a sparse or a dense matrix as a dense one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def with_eigenvalues(symmetric: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """Return a symmetric matrix, or a stack of them, with a function applied to the eigenvalues."""
    values, vectors = np.linalg.eigh(symmetric)
    return (vectors * function(values)[..., None, :]) @ vectors.swapaxes(-1, -2)


def matrix_power(matrix: Floats, power: float) -> Floats:
    """Return a real power of a covariance matrix, with its eigenvalues kept above rounding."""
    return with_eigenvalues(matrix, lambda each: np.maximum(each, 1e-14 * each[-1]) ** power)


def central_differences(function: Callable[[Any], Floats], step: Any) -> tuple[Floats, Floats]:
    """Return a function's slope at 0 and minus its second derivative, from three points."""
    low, middle, high = function(-step), function(0 * step), function(step)
    return (high - low) / (2 * step), (2 * middle - low - high) / step**2


class SparseFactor:
    """The factor LDL' of a sparse precision matrix, in a fill-reducing order. D has the `pivots`.

    It is SuperLU's LU without pivoting, which raises RuntimeError if the matrix is singular.
    """

    def __init__(self, precision: Any) -> None:
        from scipy.sparse.linalg import splu

        self._lu = splu(precision, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        self.solve: Callable[[Floats], Floats] = self._lu.solve
        self.pivots: Floats = self._lu.U.diagonal()

    @property
    def work(self) -> float:
        """About how many multiplications the factorisation took."""
        return float(np.sum(np.diff(self._lu.U.indptr) ** 2.0))

    def correlate(self, noise: Floats) -> Floats:
        """Turn columns of standard normal noise into draws that have this precision."""
        return self.solve((self._lu.L @ (np.sqrt(self.pivots)[:, None] * noise))[self._lu.perm_r])


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    right: Floats,
    tolerance: float,
    precondition: Callable[[Floats], Floats] = np.asarray,
    most_steps: float = np.inf,
) -> Floats:
    """Solve Ax = `right` for each column, where `times` multiplies by a positive definite A.

    It stops once each residual's preconditioned square is a share, `tolerance`, of its first.
    """

    def ratio(above: Floats, below: Floats) -> Floats:
        return np.divide(above, below, np.zeros_like(above), where=below > 0)

    solution, residual, direction = np.zeros_like(right), right.copy(), precondition(right)
    size = first = np.einsum("ij,ij->j", right, direction)
    steps = 0
    while steps < most_steps and (size > tolerance * first).any():
        pushed = times(direction)
        step = ratio(size, np.einsum("ij,ij->j", direction, pushed))
        solution += step * direction
        residual -= step * pushed
        scaled = precondition(residual)
        size, before = np.einsum("ij,ij->j", residual, scaled), size
        direction, steps = scaled + ratio(size, before) * direction, steps + 1
    return solution
