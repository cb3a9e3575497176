"""What the terms that are curves or surfaces over columns of numbers share: s(), te() and gp()."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats
from credibly.errors import FormulaError, joined, quoted
from credibly.formula.expressions import evaluate, evaluate_numbers
from credibly.formula.latent import LatentSpec
from credibly.formula.nodes import Call, Literal, Name, Node, names_in
from credibly.formula.values import Labels, Scope

# `effective_df` regresses on a polynomial in the rank of each parameter. It has at most this
# degree, and needs this many draws for each of its terms.
_DEGREE, _DRAWS_PER_DEGREE = 6, 20
_OTHER_KEYWORDS = {
    "bs": " There is one kind of basis; for a cyclic curve, give its period: s(t, period = 12).",
    "df": " For a larger basis write k = 30; for a fixed one, ns(x, 4).",
    "fx": " For a curve with no penalty, write ns(x, 4).",
    "by": " A curve for each level is s(x, by = f), and a surface for each is s(x, z, by = f).",
    "iso": " For axes in unlike units, write te(x, z).",
}


@dataclass(frozen=True)
class CurveSpec(LatentSpec):
    """An unknown function of one or two `axes`, in a basis whose size is `k`."""

    has_levels = False

    call: Call
    axes: tuple[Node, ...]

    @property
    def variables(self) -> list[Node]:
        return list(self.axes)

    @staticmethod
    def arguments_of(
        call: Call, counts: Collection[int], keywords: Sequence[str]
    ) -> tuple[tuple[Node, ...], dict[str, Node]]:
        """Return a call's axes, of which it has one of the `counts`, and its named arguments."""
        name, axes = call.function, [node for key, node in call.arguments if not key]
        given = {key: node for key, node in call.arguments if key}
        for key in (key for key in given if key not in keywords):
            raise FormulaError(
                f"In {call}: {name}() takes {joined(keywords)}, and not {quoted(key)}."
                + _OTHER_KEYWORDS.get(key, "")
            )
        if len(axes) + len(given) < len(call.arguments):
            raise FormulaError(f"In {call}: an argument is given twice. Keep one.")
        if len(axes) not in counts or not all(map(names_in, axes)) or len(set(axes)) < len(axes):
            usage = f"one column or two, and name anything else, as in {name}(x, k = 20) or"
            usage = usage if 1 in counts else "two columns, and name anything else, as in"
            raise FormulaError(f"In {call}: give {usage} {name}(x, z).")
        return tuple(map(as_variable, axes)), given

    @staticmethod
    def size_in(call: Call, node: Node, least: int, most: int) -> int:
        """Return the size of a basis, as an argument of the call gives it."""
        match node:
            case Literal(float(k)) if k.is_integer() and least <= k <= most:
                return int(k)
        raise FormulaError(f"In {call}: k must be a whole number from {least} to {most}.")

    @property
    def label(self) -> str:
        """The term's name, which leaves out k so that a prior outlasts a change of basis."""
        kept = tuple(each for each in self.call.arguments if each[0] in (None, "period"))
        return str(Call(self.function, tuple(sorted(kept, key=lambda each: bool(each[0])))))

    @property
    def free_axes(self) -> Sequence[Node]:
        return self.axes

    def is_curve_in(self, variable: Node) -> bool:
        return self.axes == (variable,)

    def positions(self, scope: Scope) -> Floats:
        """Return the places of the rows, as rows x axes."""
        for node in (node for node in self.axes if isinstance(evaluate(node, scope), Labels)):
            raise FormulaError(
                f"In {self.call}: {node} holds labels, and a curve needs numbers or dates. Write "
                f"(1 | {node}) for an effect of each level, or s(x, by = {node}) for a curve in "
                "each."
            )
        return np.column_stack([evaluate_numbers(node, scope) for node in self.axes])

    def with_argument(self, keyword: str, value: float) -> Call:
        """Return the call with this number for one of its named arguments."""
        others = (argument for argument in self.call.arguments if argument[0] != keyword)
        return Call(self.function, (*others, (keyword, Literal(float(value)))))

    def with_k(self, k: int) -> Call:
        return self.with_argument("k", k)


def as_variable(node: Node) -> Node:
    """Return an argument as a variable of a term, which needs I() around any arithmetic."""
    return node if isinstance(node, Name | Call) else Call("I", ((None, node),))


def effective_df(standardised: Floats, values: Floats) -> float:
    """Return the effective number of some coefficients, given in their prior sds as rows x draws.

    Each counts for the share of its prior variance that the data remove, given the `values` of the
    term's parameters. In a normal model that is the trace of the smoother, and it needs no
    likelihood. Too few draws give NaN.
    """
    draws = values.shape[1]
    if not (degree := min(_DEGREE, draws // _DRAWS_PER_DEGREE // len(values))):
        return np.nan
    ranks = np.linspace(-1, 1, draws)[values.argsort(axis=1).argsort(axis=1)]
    powers = [np.polynomial.legendre.legvander(rank, degree)[:, 1:] for rank in ranks]
    trend = np.hstack([np.ones((draws, 1)), *powers])
    errors = standardised.T - trend @ np.linalg.lstsq(trend, standardised.T)[0]
    return max(len(standardised) - float((errors**2).sum()) / (draws - trend.shape[1]), 0.0)
