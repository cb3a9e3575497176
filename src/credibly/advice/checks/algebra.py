"""Least squares and normal scores, as the checks share them."""

import numpy as np

from credibly.arrays import Floats, qr_triangle
from credibly.stats.fisher_scoring import fisher_scoring, least_squares


def centred(columns: Floats) -> Floats:
    return columns - columns.mean(axis=0)


def whitener(columns: Floats, lengths: Floats | None = None) -> Floats:
    """Return the matrix that makes `columns` orthonormal.

    It drops the directions that are tiny beside `lengths`, by default the columns' own.
    """
    products = columns.T @ columns
    lengths = np.sqrt(products.diagonal()) if lengths is None else lengths
    if (root := _by_products(products, lengths)) is not None:
        return root
    lengths = np.where(lengths > 0, lengths, np.inf)
    # Through the triangle, so that a tall matrix is never copied.
    _, d, vt = np.linalg.svd(qr_triangle(columns, lambda _, block: block / lengths), False)
    return vt[d > 1e-7].T / d[d > 1e-7] / lengths[:, None]


def _by_products(products: Floats, lengths: Floats) -> Floats | None:
    """Return the `whitener` from sums of products, or None if they hold too few digits for it."""
    lengths = np.where(lengths > 0, lengths, np.inf)
    squares, vectors = np.linalg.eigh(products / lengths / lengths[:, None])
    # Each direction must be clearly there, or no more than rounding.
    is_kept = squares > 1e-6
    if (np.abs(squares[~is_kept]) > 1e-13).any():
        return None
    return vectors[:, is_kept] / np.sqrt(squares[is_kept]) / lengths[:, None]


def orthonormal(columns: Floats, apart_from: Floats | None = None) -> Floats:
    """Return an orthonormal basis of what `columns` span, `apart_from` another such basis."""
    if apart_from is None:
        return columns @ whitener(columns)
    rest = apart_from @ (apart_from.T @ columns)
    np.subtract(columns, rest, out=rest)
    return rest @ whitener(rest, np.sqrt(np.einsum("ij,ij->j", columns, columns)))


def unexplained(values: Floats, columns: Floats) -> float:
    """Return the residual sum of squares of a regression on `columns`, kept above 0."""
    basis = orthonormal(columns)
    return max(float(np.sum((values - basis @ (basis.T @ values)) ** 2)), 1e-300)


def as_z(ratio: Floats | float, df: Floats | float, residual_df: Floats | float = np.inf) -> Floats:
    """Return an F ratio as a normal score, so that candidates of any size compete fairly.

    This is the signed root of the deviance, which unlike a cube root holds far into the tail.
    """
    ratio, rest = np.maximum(ratio, 1e-12), np.minimum(residual_df, 1e12)
    deviance = (df + rest) * np.log1p(df * (ratio - 1) / (df + rest)) - df * np.log(ratio)
    bias = (rest - df) * np.sqrt(2 / (9 * df * rest * (df + rest)))
    return np.sign(ratio - 1) * np.sqrt(np.maximum(deviance, 0)) + bias


def poisson_means(y: Floats, x: Floats, offset: Floats | float = 0.0) -> Floats:
    """Return the means of a Poisson regression with an intercept, by reweighted least squares."""
    basis = orthonormal(np.column_stack([np.ones(len(y)), x]))
    counts, offsets = y[:, None], np.reshape(offset, (-1, 1))

    def system(coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        eta = basis @ coefficients + offsets
        means = np.exp(held := eta.clip(-30, 30))
        return basis, means, counts / means - 1 + held - eta

    first = (counts + y.mean()) / 2
    start = least_squares(basis, first, np.log(first) - offsets + counts / first - 1)
    return system(fisher_scoring(system, start, 1e-6 * y.mean()))[1][:, 0]
