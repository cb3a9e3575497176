"""Linear algebra on many small matrices at once. Their rows and columns are the first two axes.

LAPACK would be called once for each matrix, and would raise where these give NaN.
"""

from contextlib import suppress

import numpy as np

from credibly.arrays import Floats

# With no more matrices than this, our loops cost more than LAPACK's calls.
_FEW = 32


def product(a: Floats, b: Floats) -> Floats:
    """Return ab for each pair of matrices."""
    return a * b if a.shape[1] == 1 else np.einsum("ij...,jk...->ik...", a, b)


def inner(a: Floats, b: Floats) -> Floats:
    """Return a'b for each pair of matrices."""
    return product(a.swapaxes(0, 1), b)


def applied(a: Floats, vectors: Floats) -> Floats:
    """Return each matrix times its vector."""
    return product(a, vectors[:, None])[:, 0]


def cholesky(a: Floats, floor: float = 0.0) -> Floats:
    """Return the lower Cholesky factors, with NaN for any matrix that is not positive definite.

    With a `floor`, each pivot is instead kept above that share of its diagonal entry.
    """
    root = np.zeros(a.shape)
    for j in range(len(a)):
        column = a[j:, j] - applied(root[j:, :j], root[j, :j]) if j else a[:, 0]
        if floor and j:
            column[0] = np.maximum(column[0], floor * a[j, j])
        root[j:, j] = column / np.sqrt(column[0])
    return root


def inverse_cholesky(precision: Floats, floor: float = 0.0) -> Floats:
    """Return K, the inverse of each precision's Cholesky factor, so that K'K is the covariance."""
    if len(precision) == 1:
        return 1 / np.sqrt(precision)
    return triangular_inverse(cholesky(precision, floor))


def precision_of(root: Floats) -> Floats:
    """Return the inverses of covariances, from their Cholesky factors."""
    inverse = triangular_inverse(root)
    return inner(inverse, inverse)


def triangular_inverse(lower: Floats) -> Floats:
    """Return the inverses of lower triangular matrices."""
    if len(lower) == 1:
        return 1 / lower
    if len(lower) > 2 and lower[0, 0].size <= _FEW:
        with suppress(np.linalg.LinAlgError):
            return np.linalg.inv(lower.T).T
    result = np.zeros(lower.shape)
    for i in range(len(lower)):
        result[i, i] = 1 / lower[i, i]
        if i:
            result[i, :i] = -result[i, i] * applied(result[:i, :i].swapaxes(0, 1), lower[i, :i])
    return result


def back_substitute(lower: Floats, x: Floats) -> None:
    """Overwrite each row of x with L'⁻¹ times it. Here each L has a place on the first axis."""
    from scipy.linalg.blas import dtrsv

    if len(x) < 3 * x.shape[1]:
        for root, row in zip(lower, x, strict=True):
            row[:] = dtrsv(root.T, row)
        return
    for j in reversed(range(x.shape[1])):
        x[:, j] /= lower[:, j, j]
        x[:, :j] -= lower[:, j, :j] * x[:, j, None]


def draw_normals(precision: Floats, rhs: Floats, noise: Floats) -> None:
    """Overwrite `rhs` with P⁻¹ rhs + L'⁻¹ noise, where P = LL'. The other arrays are spoilt.

    It is Gaussian elimination, which needs under half the passes that an inverse factor does.
    """
    for j in range(len(rhs)):
        if not precision[j, j].min() > 0:
            raise np.linalg.LinAlgError("A covariance is singular to within rounding.")
        for i in range(j + 1, len(rhs)):
            precision[j, i] /= precision[j, j]
            precision[i, i:] -= precision[j, i] * precision[i:, j]
            precision[i + 1 :, i] = precision[i, i + 1 :]
            rhs[i] -= precision[j, i] * rhs[j]
    for j in reversed(range(len(rhs))):
        noise[j] *= np.sqrt(precision[j, j])
        rhs[j] += noise[j]
        rhs[j] /= precision[j, j]
        for i in range(j + 1, len(rhs)):
            rhs[j] -= precision[j, i] * rhs[i]


def log_diagonal(a: Floats) -> Floats:
    """Return the log determinants of triangular matrices."""
    return np.log(a[0, 0]) if len(a) == 1 else np.log(a.diagonal()).sum(axis=-1)


def inverse(a: Floats) -> tuple[Floats, Floats]:
    """Invert positive definite matrices in place. Return them and their log determinants.

    Larger ones are inverted by Gauss-Jordan elimination.
    """
    if len(a) == 1:
        return 1 / a, np.log(a[0, 0])
    if len(a) == 2:
        first = a[0, 0].copy()
        determinant = first * a[1, 1] - a[0, 1] ** 2
        a[0, 0], a[1, 1] = a[1, 1], first
        a[0, 1] *= -1
        a[1, 0] = a[0, 1]
        a /= determinant
        return a, np.log(determinant)
    pivots = np.empty(a.shape[1:])
    for j in range(len(a)):
        pivots[j] = a[j, j]
        column = a[:, j].copy()
        a[:, j] = 0
        a[j, j] = 1
        row = a[j] / pivots[j]
        a -= column[:, None] * row
        a[j] = row
    return a, np.log(pivots).sum(axis=0)
