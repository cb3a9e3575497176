"""mo(), the monotonic effect of an ordered predictor."""

from collections.abc import Iterator
from dataclasses import dataclass

from credibly import expression as ops
from credibly.arrays import Floats
from credibly.columns import mean_and_sd
from credibly.curve import CurveDesign, Unknown
from credibly.errors import DataError, FormulaError, counted, quoted
from credibly.expression import Expression
from credibly.formula.expressions import evaluate
from credibly.formula.functions import LABELLING
from credibly.formula.matrix import INTERCEPT
from credibly.formula.nodes import (
    Binary,
    Call,
    Literal,
    Name,
    Node,
    names_in,
)
from credibly.formula.nonlinear import NonlinearTerm
from credibly.formula.terms import Term, Terms, is_monotonic
from credibly.formula.values import Labels, Scope, as_labels, known_codes, levels_present
from credibly.rows import MEAN, prefix_of
from credibly.tables.spellings import PLAIN_NUMBER

MAX_STEPS = 30


@dataclass(frozen=True)
class MonotonicTerm(NonlinearTerm):
    """The effect of an ordered predictor, which moves one way only (Bürkner and Charpentier, 2020).

    It is a coefficient, times the number of steps, times the shares of the steps up to the row's
    level. The coefficient has a formula, whose terms are its partners in products.
    """

    @property
    def name(self) -> str:
        """The name of its coefficient, which is the average step."""
        return prefix_of(self.parameter) + str(self.call)

    @property
    def variables(self) -> list[Node]:
        node = self.call.arguments[0][1]
        is_factor = isinstance(node, Call) and node.function in LABELLING
        return [node if is_factor else Call("factor", ((None, node),))]

    def coefficient_name(self, parameter: str, column: str) -> str:
        return self.name if column == INTERCEPT else f"{self.name}:{column}"

    def learn(self, scope: Scope, observations: Floats | None) -> CurveDesign:
        levels, codes = self._codes(scope)
        shares = [f"share({self.name}:{level})" for level in levels[1:]]
        steps = zip(shares, self.inputs(scope), strict=True)
        reached = Expression.total(Expression.of(s).apply(ops.MULTIPLY, key) for s, key in steps)
        whole = Expression.of(self.name).apply(ops.MULTIPLY, float(len(shares)))
        each = whole.apply(ops.DIVIDE, Expression.total(map(Expression.of, shares)))
        unknowns = (
            Unknown(self.name, slope_of=mean_and_sd(codes, observations)[1] or 1.0),
            *(Unknown(share, 0, simplex=self.name) for share in shares),
        )
        defaults = dict.fromkeys(shares, "dirichlet(1)")
        expression = each.apply(ops.MULTIPLY, reached)
        return CurveDesign(expression, unknowns, lambda *_: defaults, has_level=False)

    def inputs(self, scope: Scope) -> dict[str, Floats]:
        levels, codes = self._codes(scope)
        return {f"step {k} of {self.call}": 1.0 * (codes >= k) for k in range(1, len(levels))}

    def _codes(self, scope: Scope) -> tuple[list[str], Floats]:
        """Return the fitted levels from lowest to highest, and each row's place among them."""
        node = self.call.arguments[0][1]
        value = evaluate(node, scope)
        labels = as_labels(value, node, scope)

        def learn() -> list[str]:
            levels = levels_present(labels)
            if not 3 <= len(levels) <= MAX_STEPS + 1:
                other = "it as a plain term" if len(levels) < 3 else f"s({node}) for a smooth curve"
                raise DataError(
                    f"{node} has {counted(len(levels), 'value')}, and mo() takes 3 to "
                    f"{MAX_STEPS + 1}. Use {other}."
                )
            if labels.ordered or not isinstance(value, Labels):
                return levels
            if all(PLAIN_NUMBER.fullmatch(level) for level in levels):
                return sorted(levels, key=float)
            raise DataError(
                f"{node} holds labels, such as {quoted(levels[0])}, that have no order of their "
                f"own. List them from lowest to highest, as in mo(factor({Name(names_in(node)[0])}"
                f", levels = c({', '.join(str(Literal(level)) for level in levels)}))), or make "
                "the column an ordered categorical."
            )

        levels = scope.remember(f"steps of {node}", learn)
        if scope.learning:
            scope.learnt.setdefault(f"levels of {self.variables[0]}", levels)
        return levels, 1.0 * known_codes(labels, node, levels, scope)

    @property
    def in_words(self) -> str:
        owner = f" for {self.parameter}" * (self.parameter != MEAN)
        return (
            f"The term {self.call}{owner} was monotonic: its coefficient was the average step "
            "between neighbouring levels, and the steps' shares of the whole had a Dirichlet prior."
        )

    @property
    def note(self) -> str:
        return (
            f"{self.name} is the average step from one level to the next. Each share is the part "
            "of the whole change that comes with the step up to its level."
        )


def monotonic_terms(parameter: str, terms: Terms) -> Iterator[MonotonicTerm]:
    """Yield each mo() of a parameter's formula, with its partners in products as its formula."""
    partners: dict[Call, list[Term]] = {}
    for factors in map(_factors, terms.specials):
        if len(own := [n for n in factors if isinstance(n, Call) and is_monotonic(n)]) > 1:
            raise FormulaError(
                f"A product may hold one mo(), and not both {own[0]} and {own[1]}. Leave the "
                "product out, or make one of them a factor or a number."
            )
        for call in own:
            if len(call.arguments) != 1 or call.arguments[0][0] or not names_in(call):
                raise FormulaError(f"{call} takes one ordered column, as in mo(income).")
            partners.setdefault(call, []).append(tuple(n for n in factors if n != call))
    for call, products in partners.items():
        formula = Terms(() in products, tuple(filter(None, products)), ())
        yield MonotonicTerm(call, parameter, {prefix_of(parameter) + str(call): formula})


def _factors(node: Node) -> list[Node]:
    is_product = isinstance(node, Binary) and node.operator == ":"
    return [*_factors(node.left), node.right] if is_product else [node]  # type: ignore[union-attr]
