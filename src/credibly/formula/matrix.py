"""Terms to the columns of a design matrix, coded and ordered as R's `model.matrix` does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, FormulaError, quoted
from credibly.formula.expressions import evaluate
from credibly.formula.nodes import Name, Node
from credibly.formula.terms import MAX_COLUMNS, Term, Terms
from credibly.formula.values import (
    Basis,
    Labels,
    Scope,
    Truths,
    as_labels,
    as_numbers,
    known_codes,
    levels_present,
)

MAX_CELLS = 500_000_000
INTERCEPT = "Intercept"


@dataclass(frozen=True, eq=False)
class Variable:
    """A factor's codes and levels, or numeric columns (rows x k) and their suffixes."""

    label: str
    values: Floats | Ints
    parts: Sequence[str]
    is_factor: bool = False

    def suffixes(self, contrast: bool) -> Sequence[str]:
        if not self.is_factor:
            return self.parts
        return [f"[T.{p}]" for p in self.parts[1:]] if contrast else [f"[{p}]" for p in self.parts]

    def column(self, position: int) -> Floats:
        if self.is_factor:
            return (self.values == position).astype(float)
        return self.values[:, position]  # type: ignore[return-value]


class Matrix(NamedTuple):
    """A design matrix, as rows x columns, with the columns' names.

    Each column is the product of its `factors`: a variable, and which of its levels or columns.
    """

    values: Floats
    names: list[str]
    factors: list[list[tuple[Node, int]]]
    variables: dict[Node, Variable]


def build_matrix(terms: Terms, scope: Scope) -> Matrix:
    variables = {node: variable_of(node, scope) for node in terms.variables}
    codings = list(_codings(terms, variables))
    widths = [
        math.prod(len(v.parts) - (v.is_factor and contrast) for v, contrast in coding)
        for coding in codings
    ]
    _check_size(len(scope.index), terms, widths)

    matrix = np.empty((len(scope.index), terms.intercept + sum(widths)), order="F")
    names = [INTERCEPT] * terms.intercept
    matrix[:, : len(names)] = 1
    factors: list[list[tuple[Node, int]]] = [[] for _ in names]
    for term, coding in zip(terms.terms, codings, strict=True):
        # The first variable of a term varies fastest.
        choices = [enumerate(v.suffixes(contrast)) for v, contrast in reversed(coding)]
        for choice in product(*choices):
            column = matrix[:, len(names)]
            parts: list[str] = []
            factors.append([])
            for node, (variable, contrast), (position, suffix) in zip(
                term, coding, choice[::-1], strict=True
            ):
                factors[-1].append((node, position + contrast))
                factor = variable.column(position + contrast)
                with np.errstate(over="ignore", invalid="ignore"):
                    column[:] = column * factor if parts else factor
                parts.append(variable.label + suffix)
            if len(term) > 1:
                scope.finite(column, Name(":".join(parts)))
            names.append(":".join(parts))
    return Matrix(matrix, names, factors, variables)


def label_of_variable(node: Node) -> str:
    """Return a variable's name in a coefficient's. A bare column loses its backticks."""
    return node.name if isinstance(node, Name) else str(node)


def variable_of(node: Node, scope: Scope) -> Variable:
    label, value = label_of_variable(node), evaluate(node, scope)
    if isinstance(value, Basis):
        columns = scope.finite(value.columns, node)
        numbered = [f"[{k}]" for k in range(1, columns.shape[1] + 1)]
        return Variable(label, columns, numbered if len(numbered) > 1 else [""])
    if not isinstance(value, Labels | Truths):
        return Variable(label, scope.finite(as_numbers(value, node), node)[:, None], [""])
    labels = as_labels(value, node, scope)
    levels = scope.remember(
        f"levels of {node}",
        lambda: list(labels.levels) if isinstance(value, Truths) else levels_present(labels),
    )
    if len(levels) < 2:
        raise DataError(
            f"{node} is {quoted(levels[0])} in every row used, so it has no effect to estimate. "
            "Remove it from the formula."
        )
    return Variable(label, known_codes(labels, node, levels, scope), levels, is_factor=True)


def _codings(
    terms: Terms, variables: dict[Node, Variable]
) -> Iterator[list[tuple[Variable, bool]]]:
    """Yield each term's variables, and whether a factor among them drops its first level.

    It does if an earlier term holds the rest of its term. With no intercept, the first factor
    keeps all its levels.
    """
    holding: dict[Node, set[int]] = {node: set() for node in variables}
    owes_intercept = not terms.intercept

    def rest_is_held(term: Term, factor: Node) -> bool:
        rest = [holding[node] for node in term if node != factor]
        return not rest or bool(set.intersection(*rest))

    for number, term in enumerate(terms.terms):
        coding = []
        for node in term:
            contrast = variables[node].is_factor and rest_is_held(term, node)
            if variables[node].is_factor and owes_intercept:
                contrast = owes_intercept = False
            coding.append((variables[node], contrast))
        yield coding
        for node in term:
            holding[node].add(number)


def _check_size(rows: int, terms: Terms, widths: list[int]) -> None:
    columns = terms.intercept + sum(widths)
    if columns <= MAX_COLUMNS and rows * columns <= MAX_CELLS:
        return
    widest = ":".join(map(str, terms.terms[widths.index(max(widths))]))
    raise FormulaError(
        f"The design would have {columns:,} columns and {rows:,} rows; the limits are "
        f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. The widest term is {widest}, with "
        f"{max(widths):,}. If that is an ID, or numbers read as labels, leave it out or convert it."
    )
