"""A whole formula: its outcome, its terms, and the columns that it reads."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from credibly.errors import FormulaError
from credibly.formula.correlation import CORRELATIONS, CorrelationSpec
from credibly.formula.functions import LABELLING
from credibly.formula.groups import GroupSpec
from credibly.formula.latent import KINDS, LatentSpec, latent_in
from credibly.formula.matrix import label_of_variable
from credibly.formula.nodes import Call, Name, Node, Sum, columns_of
from credibly.formula.nonlinear import CurveTerm, NonlinearTerm
from credibly.formula.parsed_formula import ParsedFormula
from credibly.formula.specials import CensoringSpec, offset_of
from credibly.formula.terms import Terms, expand, is_monotonic, product, varying_in
from credibly.rows import MEAN, OVER_TIME, prefix_of


def calls_in(terms: Terms, *functions: str) -> list[Call]:
    """Return the calls of some functions among the parts that make no coefficient."""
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
        match calls_in(self.mean, "cluster"):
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
        return [offset_of(call) for call in calls_in(self.predictors[parameter], "offset")]

    @property
    def offsets(self) -> list[Node]:
        """The offsets in the mean's formula."""
        return self.offsets_of(MEAN)

    @cached_property
    def correlation(self) -> CorrelationSpec | None:
        """The correlation among the errors, as of ar(), or None if they are independent."""
        specs = (CORRELATIONS[c.function].parse(c) for c in calls_in(self.mean, *CORRELATIONS))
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

    @property
    def expressions(self) -> list[Node]:
        """All the expressions that are evaluated on a table's rows."""
        time = self.correlation.time if self.correlation else None
        roots = [self.outcome, *self._additions, time, *self._factors, *self._variables]
        return list(filter(None, roots))
