"""Group terms, such as (1 + x | g): random effects, held as codes into their levels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.columns import LatentTerm
from credibly.errors import DataError, FormulaError, quoted
from credibly.formula.centring import CentredColumns, learn_centring
from credibly.formula.expressions import evaluate
from credibly.formula.group_ids import cell_names, spelt_as_fitted
from credibly.formula.latent import LatentSpec
from credibly.formula.matrix import build_matrix, label_of_variable
from credibly.formula.nodes import Binary, Brackets, Literal, Name, Node, Tag, names_in
from credibly.formula.terms import Term, Terms, expand
from credibly.formula.values import Scope, as_labels
from credibly.rows import prefix_of
from credibly.stats.distinct import joint_codes
from credibly.structure import Independent, Label


@dataclass(frozen=True)
class GroupSpec(LatentSpec):
    """A group term, whose `effects` vary with each combination of the `factors`.

    They are correlated with those of any other term that has the same `tie`, as in (1 | p | g).
    """

    function = "|"
    is_grouping = True

    # (1 | a) and (1 | a/b) write the same term for a.
    call: Node = field(compare=False)
    factors: Term
    effects: Terms
    correlated: bool
    tie: Node | None

    @classmethod
    def tagged(cls, call: Node) -> Node:
        match call:
            case Brackets(Binary(bar, Binary("|" | "||" as first, effects, Name(tie)), group)):
                return Brackets(Binary(bar, Binary(first, effects, Tag(tie)), group))
        return call

    @classmethod
    def parse(cls, call: Node, parameter: str) -> Sequence["GroupSpec"]:
        """Return one term for each grouping: (1 | a/b) has one for a and one for a:b."""
        assert isinstance(call, Brackets)
        bar = call.inner
        assert isinstance(bar, Binary)
        match bar:
            case Binary("|", Binary("|", left, Tag() | Literal() as label)):
                tie: Node | None = label
            case Binary(_, Binary("|" | "||")):
                raise FormulaError(
                    f"In {call}: a label correlates effects, so it is one word between single "
                    "bars, as in (1 + x | p | g)."
                )
            case _:
                left, tie = bar.left, None
        effects, factors = expand(left, ()), expand(bar.right, ())
        if effects.specials or factors.specials or not factors.terms:
            raise FormulaError(f"{call} is no group term. Write effects and a column: (1 + x | g).")
        if not effects.intercept and not effects.terms:
            raise FormulaError(f"{call} has no effect that could vary. Write (1 | {bar.right}).")
        correlated = bar.operator == "|"
        return [cls(call, parameter, term, effects, correlated, tie) for term in factors.terms]

    @property
    def name(self) -> str:
        return ":".join(map(label_of_variable, self.factors))

    @property
    def full_name(self) -> str:
        """The name with any relation among the levels, which tells it from other terms for them."""
        return self.name

    @property
    def is_sample(self) -> bool:
        """Whether the question is by default about other levels like these, and not just these."""
        return True

    @property
    def fitted_levels(self) -> str:
        """The end of the sentence "This is for those ...", for rows that keep their own effects."""
        return "groups"

    @property
    def levels_key(self) -> str:
        """The key under which its levels are learnt."""
        return f"groups of {self.name}"

    @property
    def factor_columns(self) -> list[str]:
        return [name for node in self.factors for name in names_in(node)]

    @property
    def variables(self) -> list[Node]:
        return self.effects.variables

    def codes(self, scope: Scope) -> tuple[Ints, tuple[Label, ...]]:
        """Return each row's level, and the labels of new levels, which follow the fitted ones."""
        return _label_codes(self, scope)

    def learn(self, key: str, scope: Scope, observations: Floats | None) -> Iterator["GroupTerm"]:
        matrix = build_matrix(self.effects, scope)
        recipe, centring = learn_centring(key, matrix, scope, observations)
        if self.levels_key not in scope.learnt:
            self.codes(scope)
        levels = cell_names(scope.learnt[self.levels_key])
        yield GroupTerm(
            name=self.name,
            levels=levels,
            structure=Independent(len(levels)),
            effects=tuple(prefix_of(self.parameter) + name for name in matrix.names),
            correlated=self.correlated and len(matrix.names) > 1,
            centring=centring,
            tie=f"{self.tie} | {self.full_name}" if self.tie else "",
            spec=self,
            recipe=recipe,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupTerm(LatentTerm):
    """Random effects: coefficients of centred columns, which vary by level around 0."""

    is_grouping = True

    spec: GroupSpec
    recipe: CentredColumns

    @property
    def in_words(self) -> str:
        relation = " and correlated" if self.correlated else " and independent"
        tied = f", and correlated with the other deviations labelled {self.spec.tie}"
        return "normally distributed" + relation * (self.width > 1) + tied * bool(self.tie)

    @property
    def new_level(self) -> str:
        return f"in a new {self.name}, whose effect is drawn from the population of groups"

    def values(self, scope: Scope) -> Floats:
        return self.recipe.of(build_matrix(self.spec.effects, scope), scope)

    def codes(self, scope: Scope) -> tuple[Ints, tuple[Label, ...]]:
        return self.spec.codes(scope)


def require_sound_ties(groups: Sequence[GroupSpec]) -> None:
    """Raise if one label would correlate the effects of different groupings."""
    first: dict[Node, GroupSpec] = {}
    for group in groups:
        other = first.setdefault(group.tie, group) if group.tie else group
        names = [{g.full_name for g in groups if g.call == each.call} for each in (group, other)]
        if names[0] != names[1]:
            raise FormulaError(
                f"{other.call} and {group.call} share the label {group.tie}, but only effects of "
                "the same groups can be correlated. Give each grouping a label of its own."
            )


def _label_codes(spec: GroupSpec, scope: Scope) -> tuple[Ints, tuple[Label, ...]]:
    factors = [as_labels(evaluate(node, scope), node, scope) for node in spec.factors]
    fitted = scope.learnt.get(spec.levels_key, [])
    for at, node in enumerate(spec.factors):
        factors[at] = spelt_as_fitted(factors[at], node, (cell[at] for cell in fitted), scope)
    codes = joint_codes((factor.codes for factor in factors), len(scope.index), sort=True)
    firsts = np.unique(codes, return_index=True)[1]
    present = list(
        zip(*([f.levels[code] for code in f.codes[firsts]] for f in factors), strict=True)
    )

    known = scope.remember(spec.levels_key, lambda: [list(level) for level in present])
    if len(known) < 2:
        raise DataError(
            f"{spec.name} is {quoted(':'.join(known[0]))} in every row used, so there are no "
            "groups to compare. Remove the group term."
        )
    position = {tuple(level): code for code, level in enumerate(known)}
    new = [level for level in present if level not in position]
    position |= {level: len(known) + code for code, level in enumerate(new)}
    return np.array([position[level] for level in present])[codes], tuple(new)
