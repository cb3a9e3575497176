"""The functions that a formula may call. There is no other way for it to compute."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.columns import mean_and_sd, without_residue
from credibly.errors import DataError, FormulaError, did_you_mean, listing, quoted
from credibly.formula import bases
from credibly.formula.named_curves import NAMED_CURVES
from credibly.formula.nodes import Call, Node
from credibly.formula.values import (
    Basis,
    Labels,
    Scope,
    Several,
    Truths,
    Value,
    as_labels,
    as_numbers,
    levels_present,
)
from credibly.stats import weighted
from credibly.tables import number_label

MAX_BASIS_SIZE = 100


@dataclass(frozen=True)
class Arguments:
    """A call's evaluated arguments, by the function's parameter names."""

    call: Call
    scope: Scope
    given: dict[str, tuple[Value, Node]]

    def numbers(self, name: str = "x") -> Floats:
        return as_numbers(*self.given[name])

    def rows(self) -> Floats:
        return self.scope.finite(self.numbers(), self.given["x"][1])

    def labels(self) -> Labels:
        return as_labels(*self.given["x"], self.scope)

    def whole(self, name: str, default: int, least: int = 1) -> int:
        if name not in self.given:
            return default
        value = self.numbers(name)
        if value.ndim or value % 1 or not least <= value <= MAX_BASIS_SIZE:
            raise self.error(f"{name} must be a whole number from {least} to {MAX_BASIS_SIZE}.")
        return int(value)

    def switch(self, name: str, default: bool) -> bool:
        if name not in self.given:
            return default
        value = self.given[name][0]
        if not isinstance(value, Truths) or value.values.ndim:
            raise self.error(f"{name} must be TRUE or FALSE.")
        return bool(value.values)

    def constants(self, name: str) -> tuple[float | str, ...]:
        value = self.given[name][0]
        if isinstance(value, Several):
            return value.values
        if isinstance(value, str):
            return (value,)
        numbers = self.numbers(name)
        if numbers.ndim or not np.isfinite(numbers):
            raise self.error(f"{name} must be a constant, or several in c(...).")
        return (float(numbers),)

    def positions(self, name: str) -> list[float]:
        values = self.constants(name)
        if any(isinstance(value, str) for value in values):
            raise self.error(f"{name} must be numbers.")
        return sorted(map(float, values))

    def remember(self, learn: Callable[[], Any]) -> Any:
        return self.scope.remember(self.call, learn)

    def error(self, message: str) -> FormulaError:
        return FormulaError(f"In {self.call}: {message}")


@dataclass(frozen=True)
class Function:
    """A function of formulas, whose first few `parameters` are `required`."""

    compute: Callable[[Arguments], Value]
    parameters: tuple[str, ...] = ("x",)
    required: int = 1


def label_of(constant: float | str) -> str:
    return constant if isinstance(constant, str) else number_label(constant)


def _elementwise(operation: Callable[..., Any], *parameters: str) -> Function:
    names = parameters or ("x",)
    return Function(lambda a: np.asarray(operation(*map(a.numbers, names))), names, len(names))


def _statistic(compute: Callable[[Floats, Floats | None], Any]) -> Function:
    """Return a function, such as mean(), whose value is kept from the fitted rows."""
    return Function(
        lambda a: np.asarray(a.remember(lambda: float(compute(a.rows(), a.scope.weights))))
    )


def _log(a: Arguments) -> Floats:
    logs = without_residue(np.log(a.numbers()), 1)
    return np.asarray(logs / (np.log(a.numbers("base")) if "base" in a.given else 1))


def _round(a: Arguments) -> Floats:
    return np.asarray(np.round(a.numbers(), a.whole("digits", 0, least=-15)))


def _choose(test: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def _scale(a: Arguments) -> Floats:
    def learn() -> list[float]:
        x, weights = a.rows(), a.scope.weights
        centre = float(weighted.mean(x, weights)) if a.switch("center", True) else 0.0
        if not a.switch("scale", True):
            return [centre, 1.0]
        if not mean_and_sd(x, weights)[1]:
            raise DataError(f"{a.call} is undefined: the values never vary. Remove the term.")
        squares = weighted.total((x - centre) ** 2, weights)
        return [centre, float(np.sqrt(squares / (weighted.count(x, weights) - 1)))]

    centre, spread = a.remember(learn)
    return np.asarray(without_residue(a.numbers() - centre, abs(centre)) / spread)


def _center(a: Arguments) -> Floats:
    centre = a.remember(lambda: float(weighted.mean(a.rows(), a.scope.weights)))
    return without_residue(a.numbers() - centre, abs(centre))


def _poly(a: Arguments) -> Basis:
    if any(a.numbers(name).ndim for name in a.given if name != "x"):
        raise a.error(
            "give one column and a whole number, and cross two as poly(x, 2) * poly(z, 2)."
        )
    x, degree = a.rows(), a.whole("degree", 1)
    if a.switch("raw", False):
        return Basis(x[:, None] ** np.arange(1, degree + 1))

    def learn() -> list[list[float]]:
        if (distinct := len(np.unique(x))) <= degree:
            raise a.error(f"the degree must be below the {distinct} distinct values. Lower it.")
        return bases.learn_polynomials(x, degree, a.scope.weights)

    return Basis(bases.polynomials(x, *a.remember(learn)))


def _knots(a: Arguments, columns_without_knots: int) -> list[float]:
    """Return the boundaries and, between them, the given knots or equally spaced quantiles."""
    x, weights = a.rows(), a.scope.weights
    ends = a.positions("Boundary.knots") if "Boundary.knots" in a.given else [x.min(), x.max()]
    if len(ends) != 2 or not (inside := (x >= ends[0]) & (x <= ends[1])).any():
        raise a.error("Boundary.knots must be two numbers around the data, as in c(0, 10).")
    if "knots" in a.given and "df" in a.given:
        raise a.error("give df or knots, not both.")
    if "knots" in a.given:
        inner = a.positions("knots")
    else:
        count = a.whole("df", columns_without_knots, columns_without_knots) - columns_without_knots
        shares = np.linspace(0, 1, count + 2)[1:-1]
        inner = list(
            weighted.quantiles(x[inside], None if weights is None else weights[inside], shares)
        )
    if len(inner) > MAX_BASIS_SIZE or ends[0] == ends[1]:
        raise a.error(f"a spline needs values that vary, and at most {MAX_BASIS_SIZE} knots.")
    if inner and not ends[0] < inner[0] <= inner[-1] < ends[1]:
        raise a.error(
            f"knots must lie strictly between {ends[0]:g} and {ends[1]:g}, and they run from "
            f"{inner[0]:g} to {inner[-1]:g}. Lower df, or place them with knots = c(...)."
        )
    return [float(knot) for knot in [ends[0], *inner, ends[1]]]


def _ns(a: Arguments) -> Basis:
    return Basis(bases.natural_splines(a.rows(), a.remember(lambda: _knots(a, 1))))


def _bs(a: Arguments) -> Basis:
    degree = a.whole("degree", 3)
    return Basis(bases.b_splines(a.rows(), a.remember(lambda: _knots(a, degree)), degree))


def _reordered(a: Arguments, name: str, whole: bool) -> Labels:
    """Return the labels, with the levels that the argument `name` lists put first."""
    labels = a.labels()
    # New rows are matched by label, so their own order does not matter.
    if name not in a.given or not a.scope.learning:
        return labels
    first = list(dict.fromkeys(map(label_of, a.constants(name))))
    present = levels_present(labels)
    if whole and (left_out := [level for level in present if level not in first]):
        raise a.error(f"{name} leaves out {listing(left_out)}. List every level.")
    if not whole and isinstance(number := a.constants(name)[0], float):
        # R reads a number as a position, which users who mean the level rarely expect.
        at_position = present[int(number) - 1] if number in range(1, len(present) + 1) else None
        if at_position not in (None, first[0]) and first[0] in present:
            raise a.error(f'put the level in quotes: ref = "{first[0]}" or "{at_position}".')
        first = [at_position or first[0]]
    if not whole and (len(first) != 1 or first[0] not in present):
        raise a.error(f"{name} must be one of the levels {listing(present)}.")
    labels = labels.starting_with(first)
    return Labels(labels.codes, tuple(first), ordered=True) if whole else labels


def _strata(a: Arguments) -> Labels:
    """Return a label for each combination of the arguments' labels that some row has."""
    each = [as_labels(*given, a.scope) for given in a.given.values()]
    found, codes = np.unique([labels.codes for labels in each], axis=1, return_inverse=True)
    names = (", ".join(x.levels[k] for x, k in zip(each, own, strict=True)) for own in found.T)
    return Labels(codes.ravel(), tuple(names))


_SPLINE_ENDS = "Boundary.knots"
_FACTOR = Function(lambda a: _reordered(a, "levels", whole=True), ("x", "levels"))
FUNCTIONS = {
    "I": Function(lambda a: a.given["x"][0]),
    "log": Function(_log, ("x", "base")),
    **{
        name: _elementwise(getattr(np, name))
        for name in ["log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sin", "cos", "floor"]
    },
    "ceiling": _elementwise(np.ceil),
    "atan": _elementwise(np.arctan),
    "round": Function(_round, ("x", "digits")),
    "qlogis": _elementwise(lambda p: np.log(p / (1 - p))),
    "as.numeric": _elementwise(np.asarray),
    "pmin": _elementwise(np.minimum, "x", "y"),
    "pmax": _elementwise(np.maximum, "x", "y"),
    "ifelse": _elementwise(_choose, "test", "yes", "no"),
    "mean": _statistic(weighted.mean),
    "sd": _statistic(lambda x, weights: np.sqrt(weighted.variance(x, weights))),
    "median": _statistic(lambda x, weights: weighted.quantiles(x, weights, np.array([0.5]))[0]),
    "min": _statistic(lambda x, _: x.min()),
    "max": _statistic(lambda x, _: x.max()),
    "scale": Function(_scale, ("x", "center", "scale")),
    "center": Function(_center),
    "poly": Function(_poly, ("x", "degree", "raw")),
    "ns": Function(_ns, ("x", "df", "knots", _SPLINE_ENDS)),
    "bs": Function(_bs, ("x", "df", "knots", "degree", _SPLINE_ENDS)),
    "factor": _FACTOR,
    "as.factor": _FACTOR,
    "strata": Function(_strata, ("x", "y", "z", "w")),
    "relevel": Function(lambda a: _reordered(a, "ref", whole=False), ("x", "ref"), 2),
    "c": Function(
        lambda a: Several(tuple(value for name in a.given for value in a.constants(name))),
        tuple(f"value {position}" for position in range(1, MAX_BASIS_SIZE + 1)),
    ),
}
LABELLING = {"factor", "as.factor", "relevel", "strata"}
_OTHER_SPELLINGS = {"C": "factor", "cr": "ns", "ln": "log", "logit": "qlogis"}


def unknown_function(name: str) -> FormulaError:
    if name in {"cbind", "trials"}:
        return FormulaError(f"{name}() belongs in the outcome: y | trials(n), or cbind(s, f).")
    if name in {"Surv", "cens", "se"}:
        return FormulaError(
            f"{name}() belongs in the outcome: Surv(time, event), y | cens(code), or y | se(s)."
        )
    if name in {"tt", "frailty"}:
        instead = "tv(x)" if name == "tt" else "(1 | g)"
        return FormulaError(f"Formulas have no {name}(). Write {instead}.")
    if name in {"ti", "t2", "lo"}:
        return FormulaError(f"Formulas have no {name}(). Write s(x), or te(x, z) for a surface.")
    if name in {"offset", "cluster", "tv", "ar", "unstr", "s", "te", "gp", "car", "gr"}:
        return FormulaError(f"{name}() cannot be part of another term. Add it alone, with +.")
    if name in {"mo", "nl", *NAMED_CURVES}:
        return FormulaError(f"{name}() cannot be inside a function or a group term.")
    if name.upper().startswith("SS"):
        return FormulaError(
            f"There is no curve {quoted(name)}.{did_you_mean(name, NAMED_CURVES)} The named curves "
            f"are {', '.join(NAMED_CURVES)}. Write any other with nl()."
        )
    meant = _OTHER_SPELLINGS.get(name, name.rpartition(".")[2])
    return FormulaError(
        f"Formulas have no function {quoted(name)}.{did_you_mean(meant, FUNCTIONS)} "
        f"They know s, te, gp, {', '.join(FUNCTIONS)}. Compute anything else as a column of "
        "the table."
    )
