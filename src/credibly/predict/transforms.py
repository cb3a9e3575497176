"""The transform that a formula applies to its outcome, as a chain of steps that can be undone."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.families.links import expit
from credibly.formula import Frame
from credibly.formula.expressions import evaluate
from credibly.formula.functions import LABELLING
from credibly.formula.nodes import Binary, Brackets, Call, Name, Node, Sum, Unary
from credibly.formula.values import Scope

Kind = Literal["linear", "power", "exp", "log", "expit", "logit"]
_OPPOSITES: dict[Kind, Kind] = {"exp": "log", "log": "exp", "expit": "logit", "logit": "expit"}


class Step(NamedTuple):
    """One function of x. A linear step is `a` x + `b`, and a power is x to the `a`."""

    kind: Kind
    a: float = 1.0
    b: float = 0.0

    def inverse(self) -> "Step":
        if self.kind in _OPPOSITES:
            return Step(_OPPOSITES[self.kind])
        return Step(self.kind, 1 / self.a, -self.b / self.a)

    def of(self, x: Floats) -> Floats:
        match self.kind:
            case "linear":
                return self.a * x + self.b
            case "power" if math.isclose(self.a, round(self.a)):
                return x ** float(round(self.a))
            case "power" if math.isclose(1 / self.a % 2, 1):
                return np.sign(x) * np.abs(x) ** self.a
            case "power":
                # A model can stray below 0, where no such power is defined.
                return np.maximum(x, 0) ** self.a
            case "logit":
                return np.log(x / (1 - x))
            case "expit":
                return expit(x)
        return np.exp(x) if self.kind == "exp" else np.log(x)


EXP, LOG = Step("exp"), Step("log")


@dataclass(frozen=True)
class Transform:
    """A function that applies its `steps` in order. With none it is the identity."""

    steps: tuple[Step, ...] = ()

    @np.errstate(all="ignore")
    def __call__(self, x: Floats) -> Floats:
        for step in self.steps:
            x = step.of(x)
        return x

    def inverse(self) -> "Transform":
        return Transform().then(*(step.inverse() for step in reversed(self.steps)))

    def then(self, *steps: Step) -> "Transform":
        """Return this transform followed by more steps, with neighbours merged or cancelled."""
        if not steps:
            return self
        step, *rest = steps
        if step.kind in ("linear", "power") and math.isclose(step.a, 1) and abs(step.b) < 1e-14:
            return self.then(*rest)
        if self.steps and (merged := _merged(self.steps[-1], step)) is not None:
            return Transform(self.steps[:-1]).then(*merged, *rest)
        return Transform((*self.steps, step)).then(*rest)

    @property
    def rises(self) -> bool:
        """True if larger values give larger results."""
        return math.prod(step.a for step in self.steps) > 0

    @property
    def bends(self) -> tuple[Step, ...]:
        """The steps that are not linear."""
        return tuple(step for step in self.steps if step.kind != "linear")

    @property
    def ends(self) -> tuple[Step, Step]:
        """The linear steps before the first bend and after the last, which may be the identity."""
        plain = Step("linear")
        first, last = (self.steps[0], self.steps[-1]) if self.steps else (plain, plain)
        return (
            first if first.kind == "linear" else plain,
            last if last.kind == "linear" and self.bends else plain,
        )


def _merged(first: Step, second: Step) -> list[Step] | None:
    match first.kind, second.kind:
        case "linear", "linear":
            return [Step("linear", second.a * first.a, second.a * first.b + second.b)]
        case "power", "power":
            return [Step("power", first.a * second.a)]
        case "exp", "power":
            return [Step("linear", second.a), EXP]
        case "exp", "linear" if second.a > 0 and second.b == 0:
            return [Step("linear", 1, math.log(second.a)), EXP]
    return [] if _OPPOSITES.get(first.kind) == second.kind else None


class WrittenOutcome(NamedTuple):
    """A formula's outcome, as the `transform` of a `core` that can be simplified no further."""

    core: Node
    transform: Transform

    @classmethod
    def of(cls, frame: Frame) -> "WrittenOutcome":
        node, scope = frame.formula.outcome, frame.scope
        transform = Transform()
        while (found := _outermost(node, scope)) is not None:
            inner, steps = found
            if steps and not _can_be_undone(Transform(tuple(steps)), evaluate(inner, scope)):
                break
            node, transform = inner, Transform().then(*steps, *transform.steps)
        return cls(node, transform)

    def to_the_column(self, frame: Frame) -> Transform:
        """Return the transform from the model's outcome back to the one column that it reads."""
        if not isinstance(self.core, Name):
            raise ModelError(
                f"original=True undoes a transform of one column, such as a log or a root, and "
                f"{frame.formula.outcome_label} cannot be undone. Leave it out, or model the "
                "column itself."
            )
        return self.transform.inverse()


def _can_be_undone(transform: Transform, values: object) -> bool:
    """Return False for a step that loses something, as the square of a signed column does."""
    if not isinstance(values, np.ndarray) or any(step.a == 0 for step in transform.steps):
        return False
    ends = np.array([values.min(), values.max()])
    back = transform.inverse()(transform(ends))
    return bool(np.allclose(back, ends, rtol=1e-6, atol=1e-6 * np.abs(ends).max()))


_FUNCTIONS = {
    "I": [],
    "as.numeric": [],
    "log": [LOG],
    "log2": [LOG, Step("linear", 1 / math.log(2))],
    "log10": [LOG, Step("linear", 1 / math.log(10))],
    "log1p": [Step("linear", 1, 1), LOG],
    "exp": [EXP],
    "expm1": [EXP, Step("linear", 1, -1)],
    "sqrt": [Step("power", 0.5)],
    "qlogis": [Step("logit")],
}


def _outermost(node: Node, scope: Scope) -> tuple[Node, list[Step]] | None:
    """Return the one part of a node that varies, and the steps from it to the node."""

    def constant(part: Node) -> float | None:
        value = evaluate(part, scope)
        return float(value) if isinstance(value, np.ndarray) and value.ndim == 0 else None

    match node:
        case Brackets(inner):
            return inner, []
        case Unary("-" | "+" as sign, inner):
            return inner, [Step("linear", -1.0 if sign == "-" else 1.0)]
        case Sum(parts):
            signed = [(-1.0 if sign == "-" else 1.0, n, constant(n)) for sign, n in parts]
            shift = sum(sign * value for sign, _, value in signed if value is not None)
            varying = [(n, [Step("linear", sign, shift)]) for sign, n, v in signed if v is None]
            return varying[0] if len(varying) == 1 else None
        case Binary("*" | "/" | "^" as operator, left, right):
            if value := constant(right):
                size = 1 / value if operator == "/" else value
                return left, [Step("power" if operator == "^" else "linear", size)]
            if (value := constant(left)) and operator != "^":
                return right, [*[Step("power", -1)] * (operator == "/"), Step("linear", value)]
        case Call(function, arguments) if arguments:
            keys = [key for key, _ in arguments]
            inner = arguments[at := keys.index("x" if "x" in keys else None)][1]
            if function in LABELLING:
                return inner, []
            if function == "log" and len(arguments) == 2:
                base = constant(arguments[1 - at][1])
                return (inner, [LOG, Step("linear", 1 / math.log(base))]) if base else None
            if function in ("scale", "center"):
                x, y = (np.asarray(evaluate(each, scope)) for each in (inner, node))
                slope = float(np.ptp(y) / np.ptp(x)) if np.ptp(x) else 1.0
                return inner, [Step("linear", slope, float(y[0] - slope * x[0]))]
            if function in _FUNCTIONS:
                return inner, _FUNCTIONS[function]
    return None
