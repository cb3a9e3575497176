"""Cholesky factors on a fixed sparse pattern, and their derivatives (Smith, 1995)."""

import math

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable


@compilable
def place(starts: Ints, rows: Ints, row: int, column: int) -> int:
    """Return where an entry is stored, by binary search in its column."""
    low, high = starts[column], starts[column + 1]
    if high - low == len(starts) - 1 - column:
        return low + row - column
    while high - low > 1:
        middle = (low + high) // 2
        if rows[middle] <= row:
            low = middle
        else:
            high = middle
    return low


@compilable
def _has_the_same_rows(starts: Ints, column: int, count: int) -> bool:
    """Return whether a column has only the `count` rows passed to it, so that none is sought."""
    return starts[column + 1] - starts[column] == count


@compilable
def factorise(starts: Ints, rows: Ints, matrix: Floats) -> float:
    """Replace `matrix` by its factor L and return log |L|: NaN if rounding has ruined it."""
    log_determinant = 0.0
    for j in range(len(starts) - 1):
        first, end = starts[j], starts[j + 1]
        matrix[first] = math.sqrt(matrix[first])
        log_determinant += math.log(matrix[first])
        for a in range(first + 1, end):
            matrix[a] /= matrix[first]
        for a in range(first + 1, end):
            if _has_the_same_rows(starts, rows[a], end - a):
                source, target, by = matrix[a:end], matrix[starts[rows[a]] :], matrix[a]
                for b in range(end - a):
                    target[b] -= by * source[b]
                continue
            for b in range(a, end):
                matrix[place(starts, rows, rows[b], rows[a])] -= matrix[a] * matrix[b]
    return log_determinant


@compilable
def unfactorise(starts: Ints, rows: Ints, factor: Floats, slopes: Floats) -> None:
    """Turn the gradient in L's entries into that in the matrix's: reverse-mode Cholesky."""
    for j in range(len(starts) - 2, -1, -1):
        first, end = starts[j], starts[j + 1]
        for a in range(first + 1, end):
            if _has_the_same_rows(starts, rows[a], end - a):
                source, own, ahead = factor[a:end], slopes[a:end], slopes[starts[rows[a]] :]
                total, by = 0.0, factor[a]
                for b in range(len(source)):
                    total += ahead[b] * source[b]
                    own[b] -= ahead[b] * by
                slopes[a] -= total
                continue
            for b in range(a, end):
                later = slopes[place(starts, rows, rows[b], rows[a])]
                slopes[a] -= later * factor[b]
                slopes[b] -= later * factor[a]
        for a in range(first + 1, end):
            slopes[a] /= factor[first]
            slopes[first] -= slopes[a] * factor[a]
        slopes[first] /= 2 * factor[first]


@compilable
def solve_lower(starts: Ints, rows: Ints, factor: Floats, vector: Floats) -> None:
    """Replace a vector by L⁻¹ times it."""
    for j in range(len(vector)):
        vector[j] /= factor[starts[j]]
        for a in range(starts[j] + 1, starts[j + 1]):
            vector[rows[a]] -= factor[a] * vector[j]


@compilable
def solve_upper(starts: Ints, rows: Ints, factor: Floats, vector: Floats) -> None:
    """Replace a vector by L'⁻¹ times it."""
    for j in range(len(vector) - 1, -1, -1):
        for a in range(starts[j] + 1, starts[j + 1]):
            vector[j] -= factor[a] * vector[rows[a]]
        vector[j] /= factor[starts[j]]


@compilable
def subtract_outer(starts: Ints, rows: Ints, matrix: Floats, left: Floats, right: Floats) -> None:
    """Subtract the outer product of two vectors from the stored entries of a matrix."""
    for j in range(len(right)):
        for a in range(starts[j], starts[j + 1]):
            matrix[a] -= left[rows[a]] * right[j]
