"""Group terms whose levels are related by a matrix that the user gives."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, FormulaError, RowError, did_you_mean, listing, quoted
from credibly.formula.groups import GroupSpec, GroupTerm
from credibly.formula.nodes import Literal, Name, Node, Tag
from credibly.formula.values import Scope
from credibly.structure import Label, Structure
from credibly.tables.matrices import LabelledMatrix


@dataclass(frozen=True)
class RelatedSpec(GroupSpec):
    """Random effects whose levels are related as the `matrix` of this name says."""

    matrix: str

    @abstractmethod
    def related(self, matrix: LabelledMatrix, levels: Ints) -> Structure:
        """Return the structure among the term's `levels`, which are given as rows of the matrix."""

    @property
    @abstractmethod
    def relation(self) -> str:
        """The words for how the levels' deviations were related, in a paper's methods."""

    def other_levels(self, matrix: LabelledMatrix, seen: Ints) -> list[str]:
        """Return the labels of the matrix that are levels of the term, though no row has them."""
        return []

    def learn(self, key: str, scope: Scope, observations: Floats | None) -> Iterator[GroupTerm]:
        if (matrix := scope.matrices.get(self.matrix)) is None:
            raise FormulaError(
                f"{self.call} needs the matrix {quoted(self.matrix)}, which was not given."
                f"{did_you_mean(self.matrix, scope.matrices)} Pass matrices="
                f"{{{self.matrix!r}: ...}} (--matrix {self.matrix}=FILE)."
            )
        if self.levels_key not in scope.learnt:
            self.codes(scope)
            seen = self._rows_of(matrix, scope)
            scope.learnt[self.levels_key] += [[x] for x in self.other_levels(matrix, seen)]
        rows = self._rows_of(matrix, scope)
        structure = matrix.once((self.function, rows.tobytes()), lambda: self.related(matrix, rows))
        for term in super().learn(key, scope, observations):
            yield RelatedTerm(**{**vars(term), "structure": structure}, matrix=matrix)

    def _rows_of(self, matrix: LabelledMatrix, scope: Scope) -> Ints:
        levels = [":".join(level) for level in scope.learnt[self.levels_key]]
        rows = matrix.positions(levels)
        if lacking := [level for level, row in zip(levels, rows, strict=True) if row < 0]:
            raise DataError(matrix.lacks(lacking, self.name))
        for row in np.flatnonzero(np.bincount(rows) > 1)[:1]:
            raise DataError(
                f"{self.name} has the levels {listing(np.array(levels)[rows == row])}, which both "
                f"match {quoted(matrix.labels[row])} in the matrix {matrix.name}. Spell it one way."
            )
        return rows


@dataclass(frozen=True, eq=False, kw_only=True)
class RelatedTerm(GroupTerm):
    """Random effects whose every level, fitted or new, must be in the `matrix`."""

    spec: RelatedSpec
    matrix: LabelledMatrix

    @property
    def in_words(self) -> str:
        return f"{super().in_words}, {self.spec.relation}"

    @property
    def new_level(self) -> str:
        return (
            f"in a new {self.spec.name}, whose effect is drawn given those that {self.matrix.name} "
            "relates it to"
        )

    def codes(self, scope: Scope) -> tuple[Ints, tuple[Label, ...]]:
        codes, new = super().codes(scope)
        labels = [":".join(level) for level in new]
        if len(unknown := np.flatnonzero(self.matrix.positions(labels) < 0)):
            lacking = [labels[at] for at in unknown]
            reasons = {
                scope.index[row]: f"the matrix {self.matrix.name} lacks {quoted(label)}"
                for at, label in zip(unknown, lacking, strict=True)
                for row in np.flatnonzero(codes == len(self.levels) + at)
            }
            remedy = " For a level with no known relations, use groups='new' (--new-groups)."
            raise RowError(self.matrix.lacks(lacking, self.spec.name) + remedy, reasons)
        return codes, new


def matrix_tag(node: Node) -> Node:
    """Return an argument that names a matrix, so that it is not taken for a column."""
    match node:
        case Name(name) | Literal(str(name)):
            return Tag(name)
    return node
