"""The outcome of a formula, and its numbers of trials."""

import numpy as np

from credibly.arrays import Floats
from credibly.errors import DataError, RowError, counted, listing, quoted
from credibly.formula.expressions import evaluate, evaluate_numbers
from credibly.formula.model_formula import Formula
from credibly.formula.nodes import Literal, Name, Node, names_in
from credibly.formula.values import Labels, Scope, Value, as_labels, known_codes, levels_present
from credibly.rows import OutcomeKind
from credibly.tables.spellings import PLAIN_NUMBER

OUTCOME_LEVELS = "outcome levels"
MAX_CATEGORIES = 50


def learn_outcome_levels(formula: Formula, scope: Scope, kind: OutcomeKind) -> None:
    """Remember the outcome's categories, or which of a binary outcome's labels is the event."""
    if kind in {"numbers", "counts", "trials"} or OUTCOME_LEVELS in scope.learnt:
        return
    value, node = evaluate(formula.outcome, scope), formula.outcome
    if kind != "binary":
        scope.learnt[OUTCOME_LEVELS] = _categories(value, node, scope, kind == "ordered")
    elif isinstance(value, Labels):
        levels = list(value.levels) if len(value.levels) == 2 else levels_present(value)
        if len(levels) != 2:
            raise DataError(
                f"The outcome {node} needs two labels, and it has {listing(levels)}. "
                f'Say which is the event: I({node} == "{levels[-1]}").'
            )
        scope.learnt[OUTCOME_LEVELS] = levels


def _categories(value: Value, node: Node, scope: Scope, ordered: bool) -> list[str]:
    """Return the outcome's categories. Those declared in an order count even if no row has them."""
    if isinstance(value, np.ndarray) and (fractions := scope.finite(value, node) % 1 > 0).any():
        raise DataError(
            f"{node} is {value[fractions.argmax()]:g} in row "
            f"{quoted(scope.index[fractions.argmax()])}, and a category is a label or a whole "
            f"number. If each value is one, write factor({node})."
        )
    labels = as_labels(value, node, scope)
    levels = list(labels.levels) if ordered and labels.ordered else levels_present(labels)
    if not 2 <= len(levels) <= MAX_CATEGORIES:
        raise DataError(
            f"The outcome {node} has {counted(len(levels), 'value')}, and this model takes 2 to "
            f"{MAX_CATEGORIES} categories. Check the column, merge rare values, or choose a "
            "family for numbers."
        )
    if not ordered or labels.ordered:
        return levels
    if all(PLAIN_NUMBER.fullmatch(level) for level in levels):
        return sorted(levels, key=float)
    if not isinstance(value, Labels):
        return levels
    column = names_in(node)[0]
    example = ", ".join(str(Literal(level)) for level in levels)
    raise DataError(
        f"{node} is {quoted(labels.levels[labels.codes[0]])} in row {quoted(scope.index[0])}, and "
        "such labels have no order of their own. List them from lowest to highest, as in "
        f"factor({Name(column)}, levels = c({example})), or make the column an ordered categorical."
    )


def outcome_values(formula: Formula, scope: Scope) -> Floats:
    """Return the outcome as numbers, with categories coded from 0."""
    value, node = evaluate(formula.outcome, scope), formula.outcome
    levels = scope.learnt.get(OUTCOME_LEVELS)
    if levels is not None:
        return known_codes(as_labels(value, node, scope), node, levels, scope) * 1.0
    if not isinstance(value, Labels):
        return evaluate_numbers(node, scope)
    raise DataError(
        f"The outcome {node} holds labels ({listing(value.levels, most=4)}), and this model needs "
        "numbers. Convert the column; for two labels use family='bernoulli', and for more, "
        "'ordinal' or 'categorical'."
    )


def trials_of(formula: Formula, scope: Scope) -> Floats | None:
    if formula.trials is None:
        return None
    trials = evaluate_numbers(formula.trials, scope)
    if (bad := (trials < 0) | (trials % 1 > 0) | (trials > 2**53)).any():
        raise RowError(
            f"The number of trials, {formula.trials}, is {trials[bad.argmax()]:g} in row "
            f"{quoted(scope.index[bad.argmax()])}. It must be a whole number, 0 or more.",
            dict.fromkeys(scope.index[bad], f"{formula.trials} is no whole number of trials"),
        )
    return trials
