"""Learning a formula's centres, scales and knots again, from some of the fitted rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.errors import CrediblyError
from credibly.formula.centring import CENTRE_OF
from credibly.formula.expressions import evaluate
from credibly.formula.functions import FUNCTIONS
from credibly.formula.model_formula import Formula
from credibly.formula.nodes import Call, walk
from credibly.formula.values import Scope


def relearnt(formula: Formula, full: dict[str, Any], rows: Scope, weights: Floats | None) -> Scope:
    """Return a scope that learns the predictors' centres and knots anew, but keeps their levels.

    A transform that these rows cannot define, as when a column never varies in them, stays the
    full fit's. That shows them the other rows' predictors, and nothing of their outcomes.
    """
    calls = {str(node): node for node in formula.parsed.nodes if isinstance(node, Call)}
    anew = calls.keys() & full.keys() - set(map(str, walk(formula.left)))
    learnt = {k: v for k, v in full.items() if k not in anew and not k.startswith(CENTRE_OF)}
    scope = replace(rows, learnt=learnt, weights=weights, learning=True)
    for call in calls.values():
        parts = anew.intersection(map(str, walk(call)))
        if parts and call.function in FUNCTIONS and not _is_defined(call, scope):
            learnt.update({key: full[key] for key in parts})
    return scope


def _is_defined(call: Call, scope: Scope) -> bool:
    try:
        value = evaluate(call, scope)
    except CrediblyError:
        return False
    return not isinstance(value, np.ndarray) or bool(np.isfinite(value).all())
