"""Arithmetic as data, so that a new prior precision needs no new compiled code.

Plain Python is run once on symbols, which record each operation on a tape (a Wengert list).
Compiled code replays the tape, and runs it backwards for the gradient: reverse-mode automatic
differentiation (Griewank and Walther, 2008).
"""

import math
from collections.abc import Iterable
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.compilable import compilable
from credibly.engines.sampler.compiled.shapes import IntMatrix

_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _POWER, _EXP, _LOG, _SQRT = range(8)


class Tape(NamedTuple):
    """Each line of `steps` is an operation, the register of its result, and its two operands'.

    `registers` starts with the inputs, ends with the outputs, and holds the constants between.
    """

    steps: IntMatrix
    registers: Floats


class Recorder:
    """Records the arithmetic that is done on its `inputs`."""

    def __init__(self, inputs: int) -> None:
        self.steps: list[tuple[int, int, int, int]] = []
        self.registers = [0.0] * inputs
        self.inputs = [Symbol(self, place) for place in range(inputs)]

    def record(self, operation: int, left: Any, right: Any) -> "Symbol":
        """Add a step on symbols or numbers, and return the symbol of its result."""
        operands = self._place(left), self._place(right)
        self.steps.append((operation, result := self._place(0.0), *operands))
        return Symbol(self, result)

    def tape(self, outputs: Iterable[Any]) -> Tape:
        """Return the tape, whose last registers are these `outputs`."""
        zero = Symbol(self, self._place(0.0))
        for output in [Symbol(self, self._place(each)) for each in outputs]:
            self.record(_ADD, output, zero)
        return Tape(np.array(self.steps, np.int64), np.array(self.registers))

    def _place(self, operand: Any) -> int:
        if isinstance(operand, Symbol):
            return operand.place
        self.registers.append(float(operand))
        return len(self.registers) - 1


class Symbol:
    """A number that is not known yet. NumPy's arrays of objects can hold symbols."""

    def __init__(self, recorder: Recorder, place: int) -> None:
        self.recorder, self.place = recorder, place

    def _apply(self, operation: int, other: Any, is_reflected: bool = False) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        if isinstance(other, Symbol):
            if operation == _POWER:
                raise TypeError("An exponent must be a number. Write exp(b * log(a)).")
        elif other == 0 and operation in (_ADD, _MULTIPLY):
            return self if operation == _ADD else 0.0
        elif other == 1 and operation == _MULTIPLY:
            return self
        elif other == 2 and operation == _POWER:
            return self * self
        return self.recorder.record(operation, *((other, self) if is_reflected else (self, other)))

    def __mul__(self, other: Any) -> Any:
        return self._apply(_MULTIPLY, other)

    __rmul__ = __mul__
    __add__ = __radd__ = partialmethod(_apply, _ADD)
    __sub__ = partialmethod(_apply, _SUBTRACT)
    __rsub__ = partialmethod(_apply, _SUBTRACT, is_reflected=True)
    __truediv__ = partialmethod(_apply, _DIVIDE)
    __rtruediv__ = partialmethod(_apply, _DIVIDE, is_reflected=True)
    __pow__ = partialmethod(_apply, _POWER)
    __neg__ = partialmethod(_apply, _MULTIPLY, -1.0)
    # NumPy's functions of these names call them.
    exp = partialmethod(_apply, _EXP, 0.0)
    log = partialmethod(_apply, _LOG, 0.0)
    sqrt = partialmethod(_apply, _SQRT, 0.0)


@compilable
def replay(steps: Ints, registers: Floats, partials: Floats) -> None:
    """Fill in each step's result, and its partial derivatives in its two operands."""
    for s in range(len(steps)):
        operation, x, y = steps[s, 0], registers[steps[s, 2]], registers[steps[s, 3]]
        if operation == _ADD:
            value, d_x, d_y = x + y, 1.0, 1.0
        elif operation == _MULTIPLY:
            value, d_x, d_y = x * y, y, x
        elif operation == _SUBTRACT:
            value, d_x, d_y = x - y, 1.0, -1.0
        elif operation == _DIVIDE:
            value, d_x, d_y = x / y, 1 / y, -x / y / y
        elif operation == _LOG:
            value, d_x, d_y = math.log(x), 1 / x, 0.0
        elif operation == _SQRT:
            value, d_x, d_y = math.sqrt(x), 0.5 / math.sqrt(x), 0.0
        elif operation == _EXP:
            value, d_x, d_y = math.exp(x), math.exp(x), 0.0
        else:
            value, d_x, d_y = x**y, y * x ** (y - 1), 0.0
        registers[steps[s, 1]], partials[s, 0], partials[s, 1] = value, d_x, d_y


@compilable
def backpropagate(steps: Ints, partials: Floats, gradient: Floats) -> None:
    """Carry the `gradient` in the output registers back, and add it to that in the inputs."""
    for s in range(len(steps) - 1, -1, -1):
        upstream = gradient[steps[s, 1]]
        gradient[steps[s, 2]] += partials[s, 0] * upstream
        gradient[steps[s, 3]] += partials[s, 1] * upstream
