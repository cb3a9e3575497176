"""Smooths, s(): penalised splines whose coefficients are random effects (Wood, 2017, 5.8)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.columns import LatentTerm
from credibly.errors import DataError, FormulaError, counted
from credibly.formula.curve_spec import CurveSpec, as_variable, effective_df
from credibly.formula.expressions import evaluate, evaluate_numbers
from credibly.formula.latent import LargerBasis
from credibly.formula.matrix import MAX_CELLS, label_of_variable, variable_of
from credibly.formula.nodes import Binary, Call, Node, names_in
from credibly.formula.penalised import Axes, Spline
from credibly.formula.values import Scope, as_numbers
from credibly.rows import prefix_of
from credibly.stats import weighted
from credibly.structure import Independent

# The default basis size k of one curve, of each curve with by=, and of a surface.
_CURVE, _CURVE_BY_LEVEL, _SURFACE = 20, 10, 30
_MOST_COLUMNS = 1_000
# A curve that uses this share of its penalised columns might have used more.
_NEARLY_ALL = 0.85
_POINTS_PER_KNOT = 2
LEAST_KNOTS, MOST_KNOTS = 3, 200


@dataclass(frozen=True)
class SmoothSpec(CurveSpec):
    """A curve along one of the `axes`, or a surface over two.

    With labels for `by` there is one for each level. With numbers, it is their coefficient.
    """

    function = "s"
    key = "smooth"

    k: int | None
    by: Node | None
    period: Node | None

    @classmethod
    def parse(cls, call: Node, parameter: str) -> list[Self]:
        assert isinstance(call, Call)
        axes, given = cls.arguments_of(call, (1, 2), ("k", "by", "period"))
        period = given.get("period")
        if period and (len(axes) > 1 or names_in(period)):
            raise FormulaError(
                f"In {call}: a cycle has one column and a number for its length, as in "
                "s(month, period = 12)."
            )
        if "by" in given and not names_in(given["by"]):
            raise FormulaError(f"In {call}: by takes a column, as in s(x, by = f).")
        least = LEAST_KNOTS + len(axes) - 1
        k = cls.size_in(call, given["k"], least, MOST_KNOTS) if "k" in given else None
        by = given.get("by")
        return [cls(call, parameter, axes, k, by and as_variable(by), period)]

    @property
    def variables(self) -> list[Node]:
        return [node for node in (*self.axes, self.by, self.period) if node]

    @property
    def free_axes(self) -> tuple[Node, ...]:
        return () if self.period else self.axes

    @property
    def cycle(self) -> tuple[Node, Node] | None:
        return (self.axes[0], self.period) if self.period else None

    @property
    def implied_terms(self) -> list[Node]:
        """The ordinary terms that make up the part which the penalty leaves alone."""
        lines = list(self.free_axes)
        return [self.by, *(Binary(":", x, self.by) for x in lines)] if self.by else lines

    @property
    def identity(self) -> object:
        return self.parameter, frozenset(self.axes), self.by, self.period

    def learn(self, key: str, scope: Scope, observations: Floats | None) -> Iterator["SmoothTerm"]:
        learnt = scope.remember(f"basis of {self.call}", lambda: _learn(self, scope, observations))
        spline = Spline.restored(learnt)
        size = spline.shapes.shape[1]
        for level, suffix in enumerate(levels(self, scope)[1]):
            yield SmoothTerm(
                name=prefix_of(self.parameter) + self.label + suffix,
                levels=tuple(str(j + 1) for j in range(size)),
                structure=Independent(size),
                spec=self,
                spline=spline,
                level=level,
                lines=np.array(learnt["lines"][level]),
                most_k=learnt["most"],
                is_coefficient=multiplier(self, scope) is not None,
            )

    def bends_alone(self, scope: Scope) -> bool:
        return multiplier(self, scope) is None

    def is_split_along(self, variable: Node) -> bool:
        return bool(self.by) and variable in self.axes

    def larger_bases(self, scope: Scope) -> list[LargerBasis]:
        """Return bases of twice and four times the size, as far as the data allow."""
        curves = list(self.learn(self.key, scope, None))
        has, most, axes = curves[0].k, curves[0].most_k, curves[0].spline.axes

        def columns(k: int, rows: Ints) -> Floats:
            # Keeping the smooth's own knots, with others between, adds the fewest columns.
            if len(self.axes) == 1 and not axes.is_cyclic and not k % has:
                k -= k // has - 1
            x, codes = self.positions(scope), levels(self, scope)[0]
            values = Spline.learn(axes, axes.distinct(x), k).columns(x[rows])
            if (times := multiplier(self, scope)) is not None:
                return values * times[rows]
            return np.hstack([values * (codes[rows, None] == code) for code in np.unique(codes)])

        sizes = sorted({min(times * has, most) for times in (2, 4)} - {has})
        return [LargerBasis(has, k, len(curves), partial(columns, k), self.with_k) for k in sizes]


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothTerm(LatentTerm):
    """One curve of a smooth, whose columns are 0 outside its `level` of `by`.

    They are the spline's, less the straight `lines` that fit those best in the fitted rows. The
    data allow a k of up to `most_k`. One that `is_coefficient` multiplies the number `by`.
    """

    is_basis = True
    # The sd is how far the prior takes a typical row from the straight line. Nearly all of that
    # goes to the broadest bend, so fine detail needs an sd of many times the predictor's spread.
    reach = 4.0

    spec: SmoothSpec
    spline: Spline
    level: int
    lines: Floats
    most_k: int
    is_coefficient: bool

    def values(self, scope: Scope) -> Floats:
        x, own = self.spec.positions(scope), levels(self.spec, scope)[0] == self.level
        values = self.spline.columns(x[own])
        values -= self.spline.axes.straight(x[own]) @ self.lines
        if own.all():
            return values if (times := multiplier(self.spec, scope)) is None else values * times
        result = np.zeros((len(x), values.shape[1]))
        result[own] = values
        return result

    @property
    def straight(self) -> int:
        """The number of its unpenalised columns, which are among the ordinary ones."""
        return len(self.lines) - 1

    @property
    def k(self) -> int:
        """The size of its basis, the constant included."""
        return 1 + self.straight + self.size

    @property
    def in_words(self) -> str:
        spec = self.spec
        kind = "thin plate" if len(spec.axes) > 1 else "cyclic cubic" if spec.period else "cubic"
        role = "as the coefficient of" if self.is_coefficient else "for each level of"
        return (
            f"a penalised {kind} spline with a basis of {self.k} functions"
            f"{f' {role} {spec.by}' * bool(spec.by)}, whose smoothness was estimated"
        )

    def edf(self, values: Floats, effects: Floats) -> float:
        """Return the effective degrees of freedom, the straight part's included."""
        return self.straight + effective_df(effects[:, 0] / values[0], values)

    def caution(self, edf: float, values: Floats) -> str | None:
        if not (edf - self.straight > _NEARLY_ALL * self.size and self.k < self.most_k):
            return None
        return (
            f"{self.name} uses {edf:.1f} of its {self.k - 1} degrees of freedom, so its basis may "
            f"be too small. Compare it with {self.spec.with_k(min(2 * self.k, self.most_k))}."
        )

    def points_along(self, column: str, extent: float) -> float:
        if len(self.spec.axes) > 1 or column not in names_in(self.spec.axes[0]):
            return 0.0
        cycles = max(extent / self.spline.axes.unit[0], 1) if self.spline.axes.is_cyclic else 1
        return _POINTS_PER_KNOT * len(self.spline.knots) * cycles


def multiplier(spec: SmoothSpec, scope: Scope) -> Floats | None:
    """Return the number whose coefficient the curve is, as rows x 1, or None if there is none."""
    if spec.by is None or variable_of(spec.by, scope).is_factor:
        return None
    return evaluate_numbers(spec.by, scope)[:, None]


def levels(spec: SmoothSpec, scope: Scope) -> tuple[Ints, list[str]]:
    """Return which curve each row is on, and what each curve adds to the smooth's label."""
    if spec.by is None:
        return np.zeros(len(scope.index), np.intp), [""]
    by = variable_of(spec.by, scope)
    if not by.is_factor:
        return np.zeros(len(scope.index), np.intp), [f":{by.label}"]
    return by.values.astype(np.intp), [f":{label_of_variable(spec.by)}[{p}]" for p in by.parts]


def _period(spec: SmoothSpec, scope: Scope) -> float | None:
    if spec.period is None:
        return None
    period = as_numbers(evaluate(spec.period, scope), spec.period)
    if period.ndim or not 0 < period < np.inf:
        raise FormulaError(f"In {spec.call}: period must be a number above 0; for dates, of days.")
    return float(period)


def _learn(spec: SmoothSpec, scope: Scope, observations: Floats | None) -> dict[str, Any]:
    """Learn the basis, scaled so that coefficients of sd 1 bend a typical row by about 1."""
    x, (codes, suffixes) = spec.positions(scope), levels(spec, scope)
    axes = Axes.of(x, _period(spec, scope), observations)
    distinct = axes.distinct(x)
    k = _checked_size(spec, distinct)
    if len(suffixes) * k > min(_MOST_COLUMNS, MAX_CELLS / len(x)):
        raise FormulaError(
            f"{spec.call} would have {len(suffixes) * k:,} columns for {len(x):,} rows, which is "
            "too many. Lower k"
            + (f", or write {spec.label} + ({spec.axes[0]} | {spec.by})." if spec.by else ".")
        )
    spline = Spline.learn(axes, distinct, k)
    columns, straight = spline.columns(x), axes.straight(x)
    if (times := multiplier(spec, scope)) is not None:
        if not np.ptp(times):
            raise DataError(f"In {spec.call}: {spec.by} never varies. Write {spec.label} alone.")
        columns, straight = columns * times, straight * times
    roots = np.ones((len(x), 1)) if observations is None else np.sqrt(observations)[:, None]

    def line_through(rows: Any) -> Floats:
        return np.linalg.lstsq(straight[rows] * roots[rows], columns[rows] * roots[rows], 1e-9)[0]

    lines = np.array([line_through(codes == level) for level in range(len(suffixes))])
    columns -= straight @ (line_through(slice(None)) if spec.by else lines[0])
    size = np.sqrt(weighted.mean(np.einsum("ij,ij->i", columns, columns), observations))
    scaled = replace(spline, shapes=spline.shapes / size)
    return scaled.saved() | {
        "lines": (lines / size).tolist(),
        "most": min(len(distinct), MOST_KNOTS),
    }


def _checked_size(spec: SmoothSpec, distinct: Floats) -> int:
    """Return k, or by default as much of the usual k as the data allow."""
    count, is_surface = len(distinct), len(spec.axes) > 1
    if is_surface:
        for node, other, column in zip(spec.axes, spec.axes[::-1], distinct.T, strict=True):
            if (own := len(np.unique(column))) < 3:
                raise DataError(
                    f"{spec.call} needs 3 distinct values on each axis, and {node} has {own}. "
                    f"Write s({other}{f', by = factor({node})' * (own > 1)})."
                )
    first, what = spec.axes[0], "pair" if is_surface else "value"
    has = counted(count, f"distinct {what}") + " within the period" * bool(spec.period)
    if count < (least := 6 if is_surface else 4):
        instead = " * ".join(map(str, spec.axes))
        instead = f"Write factor({first}), or {instead} alone." if count > 1 else "Remove it."
        if spec.period:
            instead = f"Check that the period is in the units of {first}, or write factor({first})."
        raise DataError(f"{spec.call} has only {has}, and needs {least}. {instead}")
    if spec.k and spec.k > count:
        raise DataError(f"{spec.call} has only {has}. Write {spec.with_k(count)}, or leave k out.")
    return spec.k or min(count, _SURFACE if is_surface else _CURVE_BY_LEVEL if spec.by else _CURVE)
