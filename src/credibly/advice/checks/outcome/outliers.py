"""A few rows that stand apart from all the others, and so trip the other checks."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.significance import Line
from credibly.advice.checks.tally import Tally
from credibly.arrays import Floats, Ints
from credibly.errors import named_rows
from credibly.families import FAMILIES, NORMAL
from credibly.predict.point_model import PointModel


class Outliers(NamedTuple):
    """Rows that stand apart. `distances` are from the fit to the other rows, in its sds."""

    rows: Ints
    distances: Floats
    gain: float


def review(tally: Tally) -> Tally:
    """If a few rows stand apart, return the other checks' results on the remaining rows."""
    fitted = tally.fitted
    found = _search(fitted) if tally.findings else None
    # The largest values of a skewed outcome seem to stand apart, but its shape explains more.
    shapes = [f.gain for name, f in tally.findings.items() if name in ("outcome_scale", "skew")]
    if found is None or max(shapes, default=0) > found.gain:
        return tally
    rest = tally.repeated_on(fitted.of_rows(np.delete(np.arange(fitted.n), found.rows)))
    line = rest.lines["outliers"] = Line("passed", detail="the other checks leave these rows out")
    if _are_allowed_for(fitted):
        return rest  # A curve that bends to reach them would undo what the family is for.
    explained = [name for name in tally.findings if name not in rest.findings]
    if "heavy_tails" in rest.findings and set(explained) <= {"skew"}:
        return tally  # They are only the end of a long tail.
    rest.hold_back([*explained, "heavy_tails"], "outliers")
    line = line._replace(result="finding", gain=found.gain)
    rest.record(outliers, line, _finding(fitted, found, explained))
    return rest


@Check.of(Part.OUTCOME, explains=("heavy_tails",), is_decisive=True, review=review)
def outliers(fitted: FittedModel) -> Verdict:
    """Say whether the check applies. Rows are sought in `review`, if there is any other finding."""
    formula, is_normal = fitted.formula, fitted.point.family.normal or _are_allowed_for(fitted)
    if formula is None or not is_normal or formula.se or formula.censoring:
        return "this is for normal errors"
    if formula.correlation or fitted.outcome.weights is not None:
        return "rows of a series, or with weights, cannot be set aside one by one"
    return None


def _search(fitted: FittedModel) -> Outliers | None:
    """Set up to five rows aside one by one, the worst first, since they can mask each other."""
    from scipy.special import stdtrit

    if _are_allowed_for(fitted):
        point = fitted.point
        fitted = replace(fitted, point=PointModel.standard(point.y - point.mean, point.x))
    rows, found = [int(_without(fitted, [])[0].argmax())], None
    while len(rows) <= min(5, fitted.df // 8 + 1):
        distances, variance = _without(fitted, rows)
        own, others = distances[rows], distances.copy()
        others[rows] = 0
        beyond, reach = -stdtrit(fitted.df - len(rows), np.array([0.005, 0.05]) / 2 / fitted.n)
        # If the other rows have a long tail too, it takes a wider gap to stand apart from them.
        gap = 1.75 if others.max() < reach else 4.0
        if own.min() > max(beyond, gap * others.max()):
            # Each row pays for being picked out, and for a spread of its own.
            gain = -fitted.df / 2 * np.log(variance) - np.log(fitted.n * own).sum()
            found = Outliers(np.array(rows)[np.argsort(-own)], np.sort(own)[::-1], float(gain))
        rows.append(int(others.argmax()))
    return found


def _are_allowed_for(fitted: FittedModel) -> bool:
    """Return whether the family is one that gives distant rows less say."""
    return any(fitted.point.family is FAMILIES[name] for name in NORMAL.remedies["heavy_tails"])


def _without(fitted: FittedModel, rows: list[int]) -> tuple[Floats, float]:
    """Return the studentised residuals without some `rows`, and the share of variance left."""
    basis, residuals = fitted.basis, fitted.residuals
    shared = basis @ basis[rows].T
    pull = shared @ np.linalg.pinv(np.eye(len(rows)) - shared[rows], hermitian=True)
    residuals = residuals + pull @ residuals[rows]
    leverage = np.vecdot(basis, basis) + np.vecdot(pull, shared)
    leverage[rows] *= -1
    squares = max(float(np.sum(np.delete(residuals, rows) ** 2)), 1e-12)
    variance = squares / (fitted.df - len(rows))
    distances = np.abs(residuals) / np.sqrt(variance * np.maximum(1 - leverage, 1e-6))
    return distances, variance * fitted.df / fitted.n


def _finding(fitted: FittedModel, found: Outliers, explained: list[str]) -> Finding:
    """Return the finding for some outliers, without which the `explained` findings go."""
    positions, them = fitted.positions[found.rows], "it" if len(found.rows) == 1 else "them"
    remedy = fitted.other_family(*fitted.point.remedies.get("heavy_tails", ()))
    signs = ", ".join(name.replace("_", " ") for name in explained)
    message = (
        f"In {named_rows(fitted.labels[positions])}, {fitted.label} lies far from what the other "
        f"rows predict: {fitted.outcome.values[positions[0]]:.4g} is {found.distances[0]:,.0f} sds "
        "away." + f" Without {them}, these findings go: {signs}." * bool(explained)
    )
    action = f"report the fit with {them} and without"
    if remedy:
        action = f"use the {remedy.family} family, which gives distant rows less say"
    advice = f"Check {them} for mistakes, in the predictors too. If the values are right, {action}."
    return Finding(message, advice, remedy, "qq", found.gain, explains=tuple(explained))
