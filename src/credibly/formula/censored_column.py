"""Which of an outcome's columns the censoring codes describe, and which way it moves the outcome.

A column that lies below its limit puts `I(pre - post)` above its own if it is `post`, and below if
it is `pre`. So the side is known only once the column is.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.errors import FormulaError, listing
from credibly.formula.expressions import numbers_with_gaps
from credibly.formula.model_formula import Formula
from credibly.formula.nodes import Name, Node, bare, names_in, rewritten, walk
from credibly.formula.values import Scope

OBSERVED, RIGHT, LEFT, INTERVAL = 0, 1, -1, 2
CENSORED_COLUMN = "censored column"


def censored_column(formula: Formula, scope: Scope) -> tuple[str | None, bool]:
    """Return the column that the codes describe, and whether the outcome falls as it rises.

    The column is None if they describe the outcome itself, or if there are no codes.
    """
    place, falls = scope.learnt.get(CENSORED_COLUMN, (None, False))
    return None if place is None else formula.outcome_columns[place], falls


def learn_censored_column(formula: Formula, scope: Scope, y: Floats, codes: Floats) -> list[Any]:
    """Return the censored column's place among the outcome's, and whether the outcome falls.

    Of several columns, it is the one that cens() names, or whose censored rows sit at a limit.
    Failing those, all must move the outcome the same way.
    """
    assert formula.censoring is not None
    spec, names = formula.censoring, formula.outcome_columns
    numbers = {n: v for n in names if isinstance(v := scope.columns[n], np.ndarray)}
    signs = {name: direction(formula, scope, name) for name in numbers}
    rises = all(sign > 0 for sign in signs.values())
    if not numbers or (not rises and bare(formula.outcome) in walk(spec.code)):
        return [None, False]
    clues = [
        [name for name in numbers if stand_in(formula, name)],
        [name for name in numbers if name in names_in(spec.code)],
        [name for name, values in numbers.items() if _sits_at_limits(values, codes)],
    ]
    columns = next((clue for clue in clues if len(clue) == 1), list(numbers))
    sides = {signs[name] for name in columns}
    if sides in ({1}, {-1}) and (len(columns) == 1 or INTERVAL not in codes):
        return [names.index(columns[0]), sides == {-1}]
    if len(numbers) > 1 and _sits_at_limits(y, codes):
        return [None, False]
    doubt = (
        f"{formula.outcome} neither always rises nor always falls with {columns[0]}"
        if len(columns) == 1
        else f"{spec.code} could describe any of {listing(columns)}"
    )
    raise FormulaError(
        f"In {formula.left}, {doubt}, so it is unclear where a censored row's outcome lies. Make "
        "the outcome a column of its own, and code that: 1 where it lies above its value, and -1 "
        f"where below. For a time until an event, write Surv({bare(formula.outcome)}, event)."
    )


def direction(formula: Formula, scope: Scope, column: str) -> int:
    """Return 1 if the outcome rises with a column in every row, -1 if it falls, and otherwise 0."""
    raw = scope.columns[column]
    if formula.outcome == Name(column):
        return 1
    if not isinstance(raw, np.ndarray):
        return 0
    y, size = outcome_with(formula, scope, column, raw), np.ptp(raw) or abs(raw[0]) or 1.0
    if len(formula.outcome_columns) == 1 and np.ptp(y) > 0:
        changes = np.diff(y[np.argsort(raw)])
    else:
        changes = outcome_with(formula, scope, column, raw + 1e-6 * size) - y
        if not changes.any():  # A step, as that of round(), needs a longer move.
            changes = outcome_with(formula, scope, column, raw + size) - y
    return int((changes > 0).any()) - int((changes < 0).any())


def outcome_with(formula: Formula, scope: Scope, column: str, values: Floats) -> Floats:
    """Return the outcome as it would be if one of its columns held these values."""
    columns = {**scope.columns, column: values}
    return numbers_with_gaps(formula.outcome, replace(scope, columns=columns, learning=False))


def stand_in(formula: Formula, column: str) -> Node | None:
    """Return the part of the intervals' upper end that takes a column's place in the outcome."""
    upper = formula.censoring.upper if formula.censoring else None

    def repeats(part: Node) -> bool:
        assert upper is not None
        outcome = rewritten(formula.outcome, lambda leaf: part if leaf == Name(column) else leaf)
        return bare(outcome) == bare(upper)

    return None if upper is None else next(filter(repeats, walk(upper)), None)


def _sits_at_limits(values: Floats, codes: Floats) -> bool:
    """Return whether the rows censored on each side share a value that no other row reaches."""
    sides = [side for side in (LEFT, RIGHT) if side in codes]
    at_limit = (side * values == (side * values).max() for side in sides)
    return (
        INTERVAL not in codes
        and int(np.count_nonzero(codes)) > len(sides)
        and all(np.array_equal(at, codes == side) for at, side in zip(at_limit, sides, strict=True))
    )
