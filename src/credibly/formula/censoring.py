"""What a table says of its censored rows, as bounds on the outcome; and known standard errors."""

from dataclasses import replace

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.errors import DataError, FormulaError, RowError, listing, quoted
from credibly.formula.censored_column import (
    CENSORED_COLUMN,
    INTERVAL,
    LEFT,
    OBSERVED,
    RIGHT,
    censored_column,
    direction,
    learn_censored_column,
    outcome_with,
    stand_in,
)
from credibly.formula.expressions import evaluate, evaluate_numbers, numbers_with_gaps
from credibly.formula.follow_up import CAUSES, causes_of, censored_label, entry_of
from credibly.formula.model_formula import Formula
from credibly.formula.nodes import Literal, Node, names_in
from credibly.formula.time_grid import TIME_GRID, TimeGrid, learn_grid
from credibly.formula.values import Labels, Scope, levels_present
from credibly.rows import Response

_CODES = {"none": OBSERVED, "right": RIGHT, "left": LEFT, "interval": INTERVAL}


def standard_errors(formula: Formula, scope: Scope, are_needed: bool) -> Floats | None:
    """Return the known standard errors. Unless they `are_needed`, any or all may be missing."""
    if formula.se is None or not set(names_in(formula.se)) <= set(scope.columns):
        return None
    errors = (evaluate_numbers if are_needed else numbers_with_gaps)(formula.se, scope)
    if (bad := errors <= 0).any():
        raise RowError(
            f"The standard error, {formula.se}, is {errors[bad.argmax()]:g} {_where(bad, scope)}. "
            "It must be above 0: correct it, or leave the row out.",
            dict.fromkeys(scope.index[bad], f"the standard error, {formula.se}, is not above 0"),
        )
    return errors


def with_bounds(formula: Formula, scope: Scope, y: Floats) -> Response:
    """Return the outcome with each row's bounds. An interval's upper end stands in for it."""
    if (spec := formula.censoring) is None:
        return Response(y)
    if spec.censored is not None:
        causes = causes_of(formula, scope)
        response = _survival_times(formula, scope, y, causes >= 0)
        return replace(response, causes=causes) if len(scope.learnt[CAUSES]) > 1 else response
    if spec.is_event:
        return _survival_times(formula, scope, y, _events(spec.code, scope))
    codes = _codes(spec.code, scope)
    is_interval, other = codes == INTERVAL, y
    if is_interval.any() and spec.upper is None:
        raise FormulaError(
            f"{spec.code} is 2 {_where(is_interval, scope)}, which marks an interval, and no upper "
            f"end is given. Write cens({spec.code}, upper). If 2 is an event and 1 is censored, "
            f"write Surv({formula.outcome}, {spec.code} == 2)."
        )
    scope.remember(CENSORED_COLUMN, lambda: learn_censored_column(formula, scope, y, codes))
    column, falls = censored_column(formula, scope)
    if not falls and np.isin(codes, (OBSERVED, RIGHT)).all():
        return _survival_times(formula, scope, y, codes == OBSERVED)
    scope.remember(TIME_GRID, lambda: None)
    if is_interval.any():
        other = np.where(is_interval, _upper_ends(formula, scope, column, is_interval), y)
        if (bad := is_interval & ~(other < y if falls else other > y)).any():
            raise DataError(
                f"The interval {_where(bad, scope)} runs from {y[bad.argmax()]:g} to "
                f"{other[bad.argmax()]:g}. Put its lower end in {column or formula.outcome} and "
                f"its upper end in {spec.upper}; if they are equal, the row's code is 0."
            )
    lower, upper = np.minimum(y, other), np.maximum(y, other)
    below, above = (RIGHT, LEFT) if falls else (LEFT, RIGHT)
    bounds = np.where(codes == below, -np.inf, lower), np.where(codes == above, np.inf, upper)
    return Response(upper, bounds=np.column_stack(bounds))


def _survival_times(formula: Formula, scope: Scope, y: Floats, is_event: Bools) -> Response:
    """Return right-censored times. On a coarse grid, an event lies in the step before its time."""
    # The grid is of the column, so that Surv(log(t), e) has the same intervals as Surv(t, e).
    column, *others = formula.outcome_columns
    raw, start = scope.columns[column], entry_of(formula, scope, y)
    is_of_column = (
        not others
        and start is None
        and scope.remember(f"rises with {column}", lambda: direction(formula, scope, column) > 0)
    )
    times = raw if is_of_column and isinstance(raw, np.ndarray) else y
    learnt = scope.remember(TIME_GRID, lambda: learn_grid(times, is_event, scope.weights))
    upper = np.where(is_event, y, np.inf)
    entry = None if start is None else np.where(start > 0, start, -np.inf)
    if learnt is None:
        return Response(y, bounds=np.column_stack([y, upper]), entry=entry)
    grid = TimeGrid(**learnt)
    lower = grid.last_seen_without_event(times, is_event, start is not None and np.isin(y, start))
    if start is not None:
        # A row enters where one that was censored at its start would leave.
        entry = grid.last_seen_without_event(start, np.zeros(len(y), bool), True)
        entry = np.where(start > 0, entry, -np.inf)
        lower = np.maximum(lower, entry)
    elif times is raw:
        known = np.isfinite(lower)
        ends = outcome_with(formula, scope, column, np.where(known, lower, times))
        lower = np.where(known & ~np.isnan(ends), ends, np.where(is_event, -np.inf, y))
    return Response(y, bounds=np.column_stack([lower, upper]), rounded=is_event, entry=entry)


def _upper_ends(formula: Formula, scope: Scope, column: str | None, is_interval: Bools) -> Floats:
    """Return the upper ends under the outcome's transform, whether or not cens() repeats it."""
    upper = formula.censoring.upper if formula.censoring else None
    assert upper is not None
    if column is None:
        ends = numbers_with_gaps(upper, scope)
    else:
        plain = numbers_with_gaps(stand_in(formula, column) or upper, scope)
        ends = outcome_with(formula, scope, column, plain)
    if (bad := is_interval & ~np.isfinite(ends)).any():
        raise DataError(
            f"The interval {_where(bad, scope)} has no finite upper end in {upper}. Fill it in, "
            "or code the row as right-censored, with 1."
        )
    return ends


def _codes(node: Node, scope: Scope) -> Floats:
    value = evaluate(node, scope)
    if isinstance(value, Labels):
        codes = np.array([_CODES.get(level, np.nan) for level in value.levels])[value.codes]
    else:
        codes = evaluate_numbers(node, scope)
    if (bad := ~np.isin(codes, list(_CODES.values()))).any():
        row = bad.argmax()
        found = value.levels[value.codes[row]] if isinstance(value, Labels) else codes[row]
        raise DataError(
            f"{node} is {quoted(found)} {_where(bad, scope)}. A censoring code is 0 if the outcome "
            "was observed, 1 if it lies above the value, -1 if below, and 2 for an interval; or "
            f"one of {listing(_CODES)}."
        )
    return codes


def _events(node: Node, scope: Scope) -> Bools:
    value = evaluate(node, scope)
    if isinstance(value, Labels):
        labels = levels_present(value)
        fault = f"{node} holds labels ({listing(labels, most=4)}). Say which is the event"
        written = [str(Literal(label)) for label in labels]
    else:
        events = evaluate_numbers(node, scope)
        if not (bad := (events != 0) & (events != 1)).any():
            return events == 1
        fault = (
            f"{node} is {events[bad.argmax()]:g} {_where(bad, scope)}, and an event is coded 1, "
            "and a censored row 0. Say which code is the event"
        )
        labels = written = [f"{code:g}" for code in np.unique(events)]
    # A guess at the censored label could turn the survivors into a cause.
    censored = dict(zip(labels, written, strict=True)).get(censored_label(labels) or "", "...")
    event = [each for each in written if each != censored][-1:] or ["..."]
    raise DataError(
        f"{fault}, as in Surv(time, {node} == {event[0]})."
        + f" For competing risks, say which is censored: Surv(time, {node}, censored = {censored})."
        * (len(labels) > 2)
    )


def _where(rows: Bools, scope: Scope) -> str:
    return f"in row {quoted(scope.index[rows.argmax()])}"
