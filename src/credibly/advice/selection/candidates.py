"""The terms that a search chooses among, and the order in which they may enter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from credibly.errors import FormulaError, did_you_mean, listing, quoted
from credibly.fitting import FitRecord
from credibly.formula import ParsedFormula
from credibly.formula.matrix import build_matrix, label_of_variable
from credibly.formula.syntax import Equation
from credibly.formula.updating import updated_formula
from credibly.priors import find_name


@dataclass(frozen=True)
class Candidates:
    """Each of the mean's terms by number: its name, its columns, and the terms that it `needs`.

    Those that are `kept` enter first, in that order.
    """

    names: list[str]
    columns: list[list[int]]
    needs: list[set[int]]
    kept: list[int]

    @classmethod
    def of(cls, fit: FitRecord, keep: Iterable[str]) -> "Candidates":
        """List the terms. Each needs its lower-order terms, and any that centre it."""
        formula = fit.design.formula
        terms = [frozenset(term) for term in formula.mean.terms]
        names = [":".join(map(label_of_variable, term)) for term in formula.mean.terms]
        number = {term: k for k, term in enumerate(terms)}
        factors = build_matrix(formula.mean, fit.frame.scope).factors
        owners = [number.get(frozenset(node for node, _ in each), -1) for each in factors]
        columns: list[list[int]] = [[] for _ in terms]
        for column, owner in enumerate(owners[1:], 1):
            columns[owner].append(column)
        needs = [
            {k for k, other in enumerate(terms) if other < term} if len(term) > 1 else set()
            for term in terms
        ]
        for j, shares in fit.model.mean.coefficients.basis.centring.shares.items():
            for k in np.flatnonzero(shares) if j else ():
                needs[owners[k]] |= {owners[j]} - {owners[k]}
        # Slopes that vary by group vary around the population's, which therefore stays.
        slopes = (term for group in formula.groups for term in group.effects.terms)
        kept = [number[term] for term in map(frozenset, slopes) if term in number]
        kept += [number[frozenset(term)] for term in formula.mean.implied]
        kept += [_named(name, names) for name in ([keep] if isinstance(keep, str) else keep)]
        return cls(names, columns, needs, _with_needs(kept, needs))

    def columns_of(self, chosen: Sequence[int]) -> list[int]:
        """Return the design columns of the intercept and the `chosen` terms."""
        return [0, *(column for k in chosen for column in self.columns[k])]


def formula_with(fit: FitRecord, chosen: Sequence[int]) -> str:
    """Return the fit's formula with only the `chosen` terms of the mean."""
    formula = fit.design.formula
    mean = replace(formula.mean, terms=tuple(formula.mean.terms[k] for k in chosen))
    _, *others = updated_formula(formula, ". ~ .").equations
    return str(ParsedFormula((Equation(formula.left, mean.as_node()), *others)))


def _named(name: object, names: list[str]) -> int:
    found = find_name(str(name), names)
    if found not in names:
        raise FormulaError(
            f"keep= names {quoted(name)}, which is no term of the model."
            f"{did_you_mean(str(name), names)} It has {listing(names, most=20)}. Group terms, "
            "smooths and offsets are always kept."
        )
    return names.index(found)


def _with_needs(wanted: Iterable[int], needs: Sequence[set[int]]) -> list[int]:
    ordered: list[int] = []
    seen: set[int] = set()

    def add(k: int) -> None:
        if k not in seen:
            seen.add(k)
            for other in sorted(needs[k]):
                add(other)
            ordered.append(k)

    for k in wanted:
        add(k)
    return ordered
