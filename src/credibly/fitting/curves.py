"""The errors that name what is wrong with a curve, before any sampling."""

import math
from collections.abc import Mapping

import numpy as np

from credibly import expression as ops
from credibly.engines.curves.soundness import confounded, undefined_rows
from credibly.errors import ModelError, PriorError, RowError, counted, did_you_mean, listing, quoted
from credibly.fitting.preparation import Prepared
from credibly.formula.nodes import Name
from credibly.priors import find_name
from credibly.priors.assignment import names_for_priors
from credibly.rows import MEAN


def require_sound_curve(prepared: Prepared, priors: Mapping[str, str], prior_only: bool) -> None:
    """Raise unless a curve has its priors, is defined in every row, and can be learnt from them."""
    formula, frame = prepared.design.formula, prepared.frame
    if not (terms := [each for each in formula.nonlinear if each.parameter == MEAN]):
        return
    _require_priors(prepared, priors)
    model, call = prepared.outline.with_priors(priors), terms[0].call
    if len(rows := undefined_rows(model)):
        columns = {name: frame.scope.columns[name] for name in formula.predictor_columns}
        cells = [f"{n} is {x[rows[0]]:g}" for n, x in columns.items() if isinstance(x, np.ndarray)]
        raise RowError(
            f"{call} is undefined or infinite in row {quoted(frame.index[rows[0]])}"
            + f", where {' and '.join(cells[:4])}" * bool(cells)
            + f" ({counted(len(rows), 'row')} in all)" * (len(rows) > 1)
            + ", at the values that the priors allow. Look for a log, root or power of something "
            "negative, or a division by 0; and correct such rows, the curve or the priors.",
            dict.fromkeys(frame.index[rows], f"{call} is undefined or infinite"),
        )
    if prior_only or not (names := confounded(model)):
        return
    own, has_others = list(filter(None, names)), "" in names
    fault = f"{listing(own)} cannot be told apart, since a change in one can be undone by the rest"
    if has_others:
        fault = f"{listing(own)} cannot be told from the {model.family.name} family's own level"
    elif len(own) == 1:
        fault = f"{listing(own)} makes no difference to any row"
    raise ModelError(
        f"In {formula}, {fault}. Either the formula says one thing twice, as a * b * x does, or "
        "the rows have too few distinct values for it. Remove a parameter, or write a number in "
        "its place."
    )


def _require_priors(prepared: Prepared, priors: Mapping[str, str]) -> None:
    curve, parameters = prepared.design.formula.curve, prepared.outline.parameters
    if curve is None or curve.named:
        return
    known, columns = names_for_priors(parameters), list(prepared.frame.table.columns)
    given = {find_name(name, known) or name for name in priors}
    for name in (n for n in given - set(known) if n in columns and Name(n) in curve.variables):
        raise PriorError(
            f"There is a prior for {quoted(name)}, but that is a column of the table, so the curve "
            "reads it as data. Give the parameter another name."
        )
    own = (p for p in parameters if p.is_level or p.name in curve.names)
    lacking = list(
        dict.fromkeys(p.unknown or p.name for p in own if not {p.name, p.unknown} & given)
    )
    if not lacking or not given <= set(known):
        return
    readable = [n for n in columns if n not in prepared.design.formula.left_columns]
    hints = [(name, did_you_mean(name, readable)) for name in lacking if len(name) > 2]
    misspelt = "".join(f" {quoted(name)} is no column.{hint}" for name, hint in hints if hint)
    proposed = {name: _proposal(prepared, name) for name in lacking}
    raise PriorError(
        f"In nl(), a name that is not a column is a parameter, and needs a prior; "
        f"{listing(lacking)} {'has' if len(lacking) == 1 else 'have'} none.{misspelt} Say what "
        f"values are plausible. From the sizes of the data, a start is priors={proposed!r}."
    )


def _proposal(prepared: Prepared, name: str) -> str:
    """Return a wide prior for a parameter, from how it meets the data in the curve's arithmetic."""
    outline = prepared.outline
    expression, offsets = outline.predictors[0].expression, outline.rows.offsets
    (leaves, steps), scale = expression.steps, outline.scale.predictor
    at, size, is_positive = leaves.index(name), 1.0, False
    negated = {len(leaves) + k: x for k, (_, x, y) in enumerate(steps) if leaves[y:][:1] == [-1.0]}
    for operation, *operands in steps:
        x, y = (negated.get(each, each) for each in operands)
        if at not in (x, y):
            continue
        is_positive |= at == y and operation in (ops.DIVIDE, ops.POWER)
        other = leaves[x + y - at :][:1]
        if other and other[0] in offsets and operation != ops.POWER:
            is_positive |= operation == ops.DIVIDE
            data = np.abs(offsets[str(other[0])])
            typical = float(data[np.isfinite(data)].max(initial=0)) or 1.0
            size = 1 / typical if operation == ops.MULTIPLY else typical
    if expression.is_linear_in([name]):
        return f"normal(0, {_round(3 * (abs(scale.level) + scale.width) * min(size, 1)):g})"
    if is_positive:
        return f"lognormal({math.log(size / 3 if size != 1 else 1):.1f}, 2)"
    return f"normal(0, {_round(5 * size):g})"


def _round(value: float) -> float:
    return float(f"{value:.1g}") or 1.0
