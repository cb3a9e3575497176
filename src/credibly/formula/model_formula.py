"""A whole formula: its outcome, its terms, the columns that it reads, and its updates."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from credibly.errors import FormulaError, quoted
from credibly.formula.correlation import CORRELATIONS, CorrelationSpec
from credibly.formula.functions import FUNCTIONS, LABELLING, unknown_function
from credibly.formula.groups import GroupSpec, require_sound_ties
from credibly.formula.latent import KINDS, LatentSpec, latent_in, with_tags
from credibly.formula.matrix import label_of_variable
from credibly.formula.monotonic import monotonic_terms
from credibly.formula.nodes import (
    CONSTANTS,
    Call,
    Constant,
    Dot,
    Literal,
    Name,
    Node,
    Sum,
    columns_of,
    names_in,
    rewritten,
    walk,
)
from credibly.formula.nonlinear import CurveTerm, NonlinearTerm, curve_terms, parameters_in
from credibly.formula.specials import CensoringSpec, offset_of, parts_of
from credibly.formula.syntax import Equation, parse
from credibly.formula.terms import Terms, expand, is_curve, is_monotonic, product, varying_in
from credibly.rows import MEAN, OVER_TIME, prefix_of


@dataclass(frozen=True)
class ParsedFormula:
    """A formula as typed, which can say what to read before there is a table."""

    equations: tuple[Equation, ...]

    @classmethod
    def parse(cls, text: str) -> "ParsedFormula":
        return cls(tuple(Equation(left, with_tags(right)) for left, right in parse(text)))

    def __str__(self) -> str:
        return "; ".join(f"{left or ''} ~ {right}".strip() for left, right in self.equations)

    @cached_property
    def nodes(self) -> list[Node]:
        sides = [self.equations[0].left, *(right for _, right in self.equations)]
        return [node for side in sides if side is not None for node in walk(side)]

    @property
    def columns(self) -> list[str]:
        names = (node.name for node in self.nodes if isinstance(node, Name))
        others = {*CONSTANTS, *(name for node in self.nodes for name in parameters_in(node))}
        return [name for name in dict.fromkeys(names) if name not in others]

    @cached_property
    def label_columns(self) -> list[str]:
        """The columns that are only used as labels, as k is in factor(k) and (1 | k)."""
        uses = Counter(node.name for node in self.nodes if isinstance(node, Name))
        for node in self.nodes:
            with suppress(FormulaError):  # resolve reports it, if it is a fault.
                uses.subtract(part.name for part in _labelled_by(node) if isinstance(part, Name))
        return [name for name, other_uses in uses.items() if other_uses <= 0]

    def resolve(self, available: Sequence[str]) -> "Formula":
        """Expand the terms. `available` are the columns that a dot may stand for."""
        (left, right), *others = self.equations
        if left is None or Dot() in walk(left):
            raise FormulaError(f"{self} has no outcome. Name its column before the ~: y ~ {right}.")
        names = [each.left.name for each in others if isinstance(each.left, Name)]
        if len({MEAN, *names}) <= len(others):
            raise FormulaError(
                "After a semicolon comes a formula for a parameter of the family or of a curve, "
                "each once: y ~ x; sigma ~ x."
            )

        def constant_or_column(node: Node) -> Node:
            is_constant = (
                isinstance(node, Name) and node.name in CONSTANTS and node.name not in available
            )
            return Constant(str(node)) if is_constant else node

        left = rewritten(left, constant_or_column)
        clusters = [n for n in self.nodes if isinstance(n, Call) and n.function == "cluster"]
        in_outcome = set(columns_of([left, *clusters]))
        dot = [name for name in available if name not in in_outcome]
        mean, *rest = (expand(rewritten(e.right, constant_or_column), dot) for e in self.equations)
        if any(map(is_curve, mean.specials)):
            if isinstance(right, Sum) and ("+", Literal(1.0)) in right.parts:
                raise FormulaError(
                    "A curve takes the place of the intercept. Remove the 1, and for a constant "
                    "add a parameter inside nl()."
                )
            # Terms beside the curve are coded as they would be beside an intercept.
            mean = replace(mean, intercept=True)
        written = dict(zip(names, rest, strict=True))
        formulas = {MEAN: mean, **written}
        steps = (each for name in formulas for each in monotonic_terms(name, formulas[name]))
        nonlinear = (*curve_terms(formulas, available), *steps)
        own = {
            n: terms for n, terms in written.items() if all(n not in t.formulas for t in nonlinear)
        }
        formula = Formula(self, left, *parts_of(left), mean, own, nonlinear)
        formula.check()
        return formula


def _labelled_by(node: Node) -> Iterable[Node | None]:
    match node:
        case Call("cluster" | "strata", arguments):
            return [each for _, each in arguments]
        case Call(function, ((None, first), *_)) if function in LABELLING:
            return [first]
        case Call(function) if function in CORRELATIONS:
            return [CORRELATIONS[function].parse(node).series]
    groups = (spec for spec in latent_in([node], MEAN) if isinstance(spec, GroupSpec))
    return dict.fromkeys(factor for group in groups for factor in group.factors)


def _calls(terms: Terms, *functions: str) -> list[Call]:
    return [n for n in terms.specials if isinstance(n, Call) and n.function in functions]


@dataclass(frozen=True)
class Formula:
    """A formula expanded into terms: those of the `mean`, and of any `others` by parameter.

    The `others` are the family's. Each `nonlinear` term holds the formulas of its own parameters.
    """

    parsed: ParsedFormula
    left: Node
    outcome: Node
    trials: Node | None
    censoring: CensoringSpec | None
    se: Node | None
    mean: Terms
    others: dict[str, Terms]
    nonlinear: tuple[NonlinearTerm, ...] = ()
    # Whether the family has errors to correlate. Without them, ar() is a latent series.
    has_errors: bool = True

    def __str__(self) -> str:
        return str(self.parsed)

    @property
    def predictors(self) -> dict[str, Terms]:
        inner = {name: terms for each in self.nonlinear for name, terms in each.formulas.items()}
        over_time = {OVER_TIME: self.over_time} if self.over_time else {}
        return {MEAN: self.mean, **self.others, **inner, **over_time}

    @property
    def strata(self) -> list[Call]:
        """The mean's strata(), each of whose levels has a baseline hazard of its own."""
        return [n for n in self.mean.variables if isinstance(n, Call) and n.function == "strata"]

    @cached_property
    def over_time(self) -> Terms | None:
        """The terms of tv() and strata(), whose effects on the hazard vary with time, if any."""
        nodes = [*varying_in(self.mean.specials), *self.strata]
        terms = (product(term) for node in nodes for term in expand(node, ()).terms)
        return expand(Sum(tuple(("+", term) for term in terms)), ()) if nodes else None

    @cached_property
    def subject(self) -> Name | None:
        """The column that cluster() names, which says whose follow-up each row is."""
        match _calls(self.mean, "cluster"):
            case []:
                return None
            case [Call(_, ((None, Name() as name),))]:
                return name
        raise FormulaError("A model has one cluster(), which names one column: cluster(id).")

    @property
    def subject_column(self) -> str | None:
        return self.subject.name if self.subject else None

    @property
    def curve(self) -> CurveTerm | None:
        """The mean's nl() or named curve, if it has one."""
        return next((each for each in self.nonlinear if isinstance(each, CurveTerm)), None)

    @property
    def curve_parameters(self) -> list[str]:
        """The names of the parameters of the mean's curve, if it has one."""
        return self.curve.names if self.curve else []

    def with_inner(self, parameters: Collection[str]) -> list[str]:
        """Return these parameters, and those of their non-linear terms that have formulas."""
        found = dict.fromkeys(parameters)
        for each in self.nonlinear:
            found |= dict.fromkeys(each.formulas if each.parameter in found else ())
        return list(found)

    def coefficient_name(self, parameter: str, column: str) -> str:
        """Return the name of a column's coefficient in a parameter's formula."""
        for each in (each for each in self.nonlinear if parameter in each.formulas):
            return each.coefficient_name(parameter, column)
        return prefix_of(parameter) + column

    def offsets_of(self, parameter: str) -> list[Node]:
        return [offset_of(call) for call in _calls(self.predictors[parameter], "offset")]

    @property
    def offsets(self) -> list[Node]:
        """The offsets in the mean's formula."""
        return self.offsets_of(MEAN)

    @cached_property
    def correlation(self) -> CorrelationSpec | None:
        """The correlation among the errors, as of ar(), or None if they are independent."""
        specs = (CORRELATIONS[c.function].parse(c) for c in _calls(self.mean, *CORRELATIONS))
        own = [s for s in specs if s.function not in KINDS or (self.has_errors and not s.is_latent)]
        if len(own) > 1:
            raise FormulaError(
                f"A model's errors have one correlation. Keep {own[0].call} or {own[1].call}."
            )
        return own[0] if own else None

    @property
    def serial(self) -> CorrelationSpec | None:
        """The term that orders the rows in time: the errors' correlation, or the mean's series."""
        own = (spec.serial for spec in self.latent if spec.parameter == MEAN)
        return self.correlation or next(filter(None, own), None)

    @cached_property
    def latent(self) -> list[LatentSpec]:
        """The latent terms of every parameter, the mean's first."""
        each = self.predictors.items()
        specs = (spec for name, terms in each for spec in latent_in(terms.specials, name))
        of_errors = self.correlation and (self.correlation.call, MEAN)
        return [spec for spec in specs if (spec.call, spec.parameter) != of_errors]

    @cached_property
    def groups(self) -> list[GroupSpec]:
        """The latent terms that `groups=` speaks of, whose levels come from a population."""
        return [spec for spec in self.latent if isinstance(spec, GroupSpec)]

    @cached_property
    def curves(self) -> list[LatentSpec]:
        """The other latent terms: unknown functions of predictors, which every prediction has."""
        return [spec for spec in self.latent if not spec.is_grouping]

    @property
    def has_levels(self) -> bool:
        """Whether any term gives its levels effects of their own, beyond all the columns."""
        return any(spec.has_levels for spec in self.latent)

    @property
    def lines_under_smooths(self) -> list[str]:
        """The variables whose coefficient is only the straight part of a smooth."""
        specs = (spec for spec in self.curves if spec.implied_terms)
        return list(dict.fromkeys(str(axis) for spec in specs for axis in spec.free_axes))

    @property
    def outcome_label(self) -> str:
        """The outcome's name, without any factor() around it."""
        match self.outcome:
            case Call(function, ((None, inner), *_)) if function in LABELLING:
                return label_of_variable(inner)
        return label_of_variable(self.outcome)

    @cached_property
    def _variables(self) -> list[Node]:
        mean, *others = self.predictors.values()
        parts = [mean, *(group.effects for group in self.groups), *others]
        inputs = [node for each in self.nonlinear for node in each.variables]
        offsets = [node for name in self.predictors for node in self.offsets_of(name)]
        curved = [node for spec in self.curves for node in spec.variables]
        return [*inputs, *(node for part in parts for node in part.variables), *curved, *offsets]

    @cached_property
    def predictor_columns(self) -> list[str]:
        """The columns that a prediction for the population depends on, trials aside."""
        return columns_of(self._variables)

    @property
    def trials_columns(self) -> list[str]:
        return columns_of([self.trials])

    @property
    def se_columns(self) -> list[str]:
        return columns_of([self.se])

    @property
    def _additions(self) -> list[Node | None]:
        spec = self.censoring
        censoring = (spec.start, spec.code, spec.upper) if spec else (None,)
        return [self.trials, self.se, self.subject, *censoring]

    @property
    def left_columns(self) -> list[str]:
        """The outcome's own, and those of what was recorded with it."""
        return list(dict.fromkeys([*self.outcome_columns, *columns_of(self._additions)]))

    @property
    def upper_columns(self) -> list[str]:
        """The columns that only give the upper ends of intervals, which other rows may lack."""
        needed = {*self.columns, *columns_of([self.outcome, *self._additions[:-1]])}
        return [name for name in columns_of(self._additions[-1:]) if name not in needed]

    @cached_property
    def columns(self) -> list[str]:
        """The columns that the right-hand sides read."""
        along = [self.correlation.time, self.correlation.series] if self.correlation else []
        return columns_of([*self._variables, *self._factors, *along])

    @property
    def _factors(self) -> list[Node]:
        return [node for group in self.groups for node in group.factors]

    @property
    def grouping_columns(self) -> list[str]:
        """The columns that give each row its level in the random effects."""
        return columns_of(self._factors)

    @property
    def group_names(self) -> list[str]:
        """The distinct grouping factors of the random effects, such as `school:class`."""
        return list(dict.fromkeys(group.name for group in self.groups))

    @property
    def factor_columns(self) -> set[str]:
        """The columns that take only the values that were seen: in a factor(), or groups."""
        calls = [n for n in self.parsed.nodes if isinstance(n, Call) and n.function in LABELLING]
        return set(columns_of([*calls, *filter(is_monotonic, self.parsed.nodes), *self._factors]))

    @cached_property
    def outcome_columns(self) -> list[str]:
        """The outcome's columns that are not predictors too. A transform is undone to the first."""
        return [name for name in columns_of([self.outcome]) if name not in self.columns]

    def check(self) -> None:
        time = self.correlation.time if self.correlation else None
        roots = [self.outcome, *self._additions, time, *self._factors, *self._variables]
        for root in filter(None, roots):
            for node in walk(root):
                if isinstance(node, Call) and node.function not in FUNCTIONS:
                    raise unknown_function(node.function)
        for name, terms in list(self.predictors.items())[1:]:
            if calls := _calls(terms, *(CORRELATIONS.keys() - KINDS)):
                raise FormulaError(
                    f"{calls[0]} links the outcome's errors, so it has no place in the formula "
                    f"for {name}. Move it before the semicolon."
                )
            if calls := _calls(terms, "cluster", "tv"):
                raise FormulaError(f"{calls[0]} has no place in the formula for {name}.")
        self._check_strata()
        seen: dict[object, LatentSpec] = {}
        for spec in self.latent:
            if (first := seen.setdefault(spec.identity, spec)) is not spec:
                raise FormulaError(f"{first.call} and {spec.call} are the same curve. Keep one.")
        require_sound_ties(self.groups)
        if not names_in(self.outcome):
            raise FormulaError(
                f"The outcome {self.outcome} names no column. Write the column's name before the "
                "~, in backticks if it has spaces or symbols."
            )
        if not self.outcome_columns:
            raise FormulaError(
                f"{quoted(names_in(self.outcome)[0])} is the outcome, so it cannot also predict. "
                "Remove it from the right of the ~."
            )

    def _check_strata(self) -> None:
        calls = [n for n in self.parsed.nodes if isinstance(n, Call) and n.function == "strata"]
        if len(self.strata) > 1:
            crossed = Call("strata", tuple(each for call in self.strata for each in call.arguments))
            raise FormulaError(f"A model has one strata(). For each combination, write {crossed}.")
        for call in (call for call in calls if (call,) not in self.mean.terms):
            raise FormulaError(
                f"{call} must be a term of its own in the first formula. For an effect that "
                f"differs by stratum, write x * {call}."
            )
