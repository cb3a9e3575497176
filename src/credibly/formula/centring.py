"""The design that centred variables would give, and how the named columns follow from it.

`year:t` is nearly 2000 times `t`, so independent priors on the two coefficients say something
that depends on where the calendar starts. Each column is therefore written as a polynomial in
centred variables, and loses whatever the columns of lower degree can make up. What is left spans
the same model, and is the same for any origin.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby
from typing import TypeAlias

import numpy as np

from credibly.arrays import Floats
from credibly.columns import Centring, mean_and_sd, without_residue
from credibly.errors import DataError
from credibly.formula.matrix import Matrix, Variable, variable_of
from credibly.formula.nodes import Node
from credibly.formula.polynomials import (
    ONE,
    Atom,
    Expansion,
    Monomial,
    Polynomial,
    TooLongError,
    combined,
)
from credibly.formula.values import Scope
from credibly.stats import weighted

# What is learnt here goes under keys that start with this.
CENTRE_OF = "centre of "
# A linear combination of centred columns, as each one's multiple by its position.
_Multiples: TypeAlias = dict[int, Fraction]


@dataclass(frozen=True, eq=False)
class CentredColumns:
    """The recipe for one block's centred columns.

    Each is the named column, or else its entry in `polynomials`, less its entry in `shifts`.
    """

    atoms: list[Atom]
    centres: list[float]
    polynomials: dict[int, Polynomial]
    shifts: Floats

    def of(self, matrix: Matrix, scope: Scope) -> Floats:
        """Centre the matrix's own array in place, and return it."""
        variables = dict(matrix.variables)
        for column, polynomial in self.polynomials.items():
            matrix.values[:, column] = self.evaluated(polynomial, variables, scope)
        return np.subtract(matrix.values, self.shifts, out=matrix.values)

    def evaluated(
        self, polynomial: Polynomial, variables: dict[Node, Variable], scope: Scope
    ) -> Floats:
        """Evaluate from the centred variables, since subtracting powers of a year loses digits."""
        total, size = np.zeros((2, len(scope.index)))
        for monomial, factor in polynomial.items():
            product, own_size = np.full_like(total, float(factor)), np.zeros_like(total)
            for atom in monomial:
                node, part = self.atoms[atom]
                if node not in variables:
                    variables[node] = variable_of(node, scope)
                values, centre = variables[node].column(part), self.centres[atom]
                # Each factor brings the rounding error of its variable, times the other factors.
                own_size = own_size * np.abs(values - centre) + np.abs(product * values)
                product *= values - centre
            total += product
            size += own_size + np.abs(product)
        return without_residue(total, size)


class _Span:
    """The polynomials that some centred columns can make up, by Gaussian elimination."""

    def __init__(self) -> None:
        self.pivots: dict[Monomial, tuple[Polynomial, _Multiples]] = {}

    def reduced(self, polynomial: Polynomial) -> tuple[Polynomial, _Multiples]:
        """Return what is left of the polynomial, and the multiples of columns taken from it."""
        rest, taken = defaultdict(Fraction, polynomial), defaultdict[int, Fraction](Fraction)
        while held := [m for m, value in rest.items() if value and m in self.pivots]:
            for monomial in sorted(held, key=_height, reverse=True):
                row, multiples = self.pivots[monomial]
                if factor := rest[monomial] / row[monomial]:
                    for other, value in row.items():
                        rest[other] -= factor * value
                    for column, value in multiples.items():
                        taken[column] += factor * value
        return {m: value for m, value in rest.items() if value}, taken

    def add(self, column: int, polynomial: Polynomial) -> None:
        rest, taken = self.reduced(polynomial)
        if rest:
            multiples = {column: Fraction(1)} | {j: -value for j, value in taken.items() if value}
            self.pivots[max(rest, key=_height)] = rest, multiples

    def constant(self, size: int) -> Floats | None:
        rest, taken = self.reduced(ONE)
        return None if rest else _dense(taken, size)


def _height(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial


def _dense(multiples: _Multiples, size: int) -> Floats:
    result = np.zeros(size)
    result[list(multiples)] = [float(value) for value in multiples.values()]
    return result


def learn_centring(
    key: str, matrix: Matrix, scope: Scope, observations: Floats | None
) -> tuple[CentredColumns, Centring]:
    """Centre the matrix in place. Each row counts by its `observations`."""

    def centre_of(name: str, values: Floats) -> float:
        return scope.remember(CENTRE_OF + name, lambda: mean_and_sd(values, observations)[0])

    x, size = matrix.values, len(matrix.names)
    peaks = np.maximum(-x.min(axis=0), x.max(axis=0))
    expansion, polynomials = Expansion(scope, matrix.variables, centre_of), {}
    for column, factors in enumerate(matrix.factors):
        # A column that is too long to expand, or has a part that is not finite, is not expanded.
        with suppress(TooLongError, DataError):
            polynomials[column] = expansion.column(factors)
    degrees = [
        max(map(expansion.degree, polynomials[k] or ONE)) if k in polynomials else (np.inf, 0)
        for k in range(size)
    ]
    order = sorted(range(size), key=degrees.__getitem__)

    recipe = CentredColumns(list(expansion.atoms), expansion.centres, {}, np.zeros(size))
    shares = defaultdict[int, Floats](lambda: np.zeros(size))
    span, constant, never_varies = _Span(), None, []
    means, sds = np.zeros(size), np.zeros(size)
    for _, of_one_degree in groupby(order, degrees.__getitem__):
        columns = list(of_one_degree)
        for k in columns:
            means[k], sds[k] = mean_and_sd(x[:, k], observations)
            never_varies += [k] * bool(sds[k] == 0)
            rest, taken = span.reduced(polynomials.get(k, {}))
            if k in polynomials and {**rest, (): 0} != {**polynomials[k], (): 0}:
                polynomials[k] = recipe.polynomials[k] = rest
                x[:, k] = recipe.evaluated(rest, expansion.variables, scope)
                means[k], sds[k] = mean_and_sd(x[:, k], observations)
                for j, share in taken.items():
                    shares[j][k] += float(share)
            if constant is not None:
                name = f"{CENTRE_OF}{matrix.names[k]} in {key}"
                shift = recipe.shifts[k] = scope.remember(name, lambda k=k: float(means[k]))  # type: ignore[misc]
                x[:, k] -= shift
                means[k] = 0
                for j in np.flatnonzero(constant).tolist():
                    shares[j][k] += shift * constant[j]
        if constant is None or columns[-1] != order[-1]:
            for k in (k for k in columns if k in polynomials):
                span.add(k, combined([(1, polynomials[k]), (-recipe.shifts[k], ONE)]))
            constant = span.constant(size) if constant is None else constant

    centring = Centring(
        intercept=not matrix.factors[0],
        order=tuple(order),
        shares={j: row for j, row in shares.items() if row.any()},
        constant=constant,
        means=means,
        sds=sds,
        peaks=peaks,
        never_varies=tuple(never_varies),
    )
    return recipe, centring


def with_plain_means(
    key: str, centring: Centring, x: Floats, scope: Scope, trials: Floats | None
) -> Centring:
    """Add the named columns' means over rows, where those differ from the means over trials."""

    def learn() -> list[float] | None:
        if trials is None or not centring.shares or trials.min() == trials.max():
            return None
        centred = weighted.mean(x, scope.weights)
        means = centred + sum(centred[j] * row for j, row in centring.shares.items())
        return [0.0, *means[1:].tolist()]

    means = scope.remember(plain_means_key(key), learn) if centring.intercept else None
    return centring if means is None else replace(centring, plain_means=np.array(means, float))


def plain_means_key(key: str) -> str:
    return f"{CENTRE_OF}the rows in {key}"
