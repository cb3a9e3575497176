"""A fit with another formula, table or argument."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from credibly.errors import CrediblyError, counted, did_you_mean, listing, quoted
from credibly.families import family_named
from credibly.fitting.preparation import Prepared, prepare
from credibly.fitting.record import FitRecord, fit_record
from credibly.fitting.request import Request
from credibly.formula import ParsedFormula
from credibly.formula.resolving import resolve
from credibly.formula.updating import updated_formula
from credibly.missing.cells import imputable
from credibly.priors import assign, inherit
from credibly.priors.assignment import find_name


class _Arguments(NamedTuple):
    parsed: ParsedFormula
    data: Any
    request: Request
    inherited: Mapping[str, str]


def updated(record: FitRecord, formula: str | None, changes: Mapping[str, Any]) -> FitRecord:
    """Fit a model again, with another formula or with `changes` to its arguments."""
    arguments = _arguments(record, formula, {k: v for k, v in changes.items() if k != "executor"})
    new = fit_record(*arguments, changes.get("executor"))
    if not record.is_loaded or "data" in changes:
        return new
    # The dropped rows were not saved, so only the old fit knows why they went.
    gaps = record.frame.gaps
    return replace(new, frame=replace(new.frame, gaps=gaps), is_loaded=True)


def can_update(record: FitRecord, formula: str | None, changes: Mapping[str, Any]) -> bool:
    """Return whether `updated` would take these arguments. Nothing is sampled."""
    try:
        parsed, data, request, inherited = _arguments(record, formula, changes)
        parameters = prepare(parsed, data, request).outline.parameters
        assign(parameters, inherit(parameters, inherited, request.priors)[0])
    except CrediblyError:
        return False
    return True


def prepared_after(record: FitRecord, formula: str | None, changes: Mapping[str, Any]) -> Prepared:
    """Build the updated model, without its priors or its draws."""
    return prepare(*_arguments(record, formula, changes)[:3])


def request_after(
    record: FitRecord, formula: str | None, changes: Mapping[str, Any]
) -> tuple[ParsedFormula, Request]:
    """Return the formula and the arguments with which `fit` would make the updated model."""
    parsed, data, request, inherited = _arguments(record, formula, changes)
    parameters = prepare(parsed, data, request).outline.parameters
    return parsed, replace(request, priors=inherit(parameters, inherited, request.priors)[0])


def _arguments(record: FitRecord, formula: str | None, changes: Mapping[str, Any]) -> _Arguments:
    old, changes = record.request, dict(changes)
    settings = vars(old)
    if unknown := [name for name in changes if name not in {*settings, "data"}]:
        raise CrediblyError(
            f"update has no argument {quoted(unknown[0])}.{did_you_mean(unknown[0], settings)} "
            f"It takes {listing(['formula', 'data', *settings])}."
        )
    has_data = "data" in changes
    if has_data and isinstance(old.weights, np.ndarray) and "weights" not in changes:
        raise CrediblyError(
            "The weights were an array for the old table, so they cannot carry over to new "
            "data. Pass weights= again, or weights=None."
        )
    data = changes.pop("data") if has_data else record.source
    if changes.get("family", old.family) != old.family:
        changes.setdefault("link", None)
    priors = changes.pop("priors", {})
    inherited = {} if priors is None else old.priors
    if isinstance(priors, Mapping):
        forgotten = {n: find_name(str(n), inherited) for n, text in priors.items() if text is None}
        inherited = {n: text for n, text in inherited.items() if n not in forgotten.values()}
        priors = {n: text for n, text in priors.items() if forgotten.get(n) not in old.priors}
    request = Request.checked(**{**settings, **changes, "priors": priors})
    # A column that is named like a parameter is a new outcome.
    own = set(family_named(request.family).formula_parameters) - set(record.frame.table.columns)
    parsed = updated_formula(record.design.formula, formula, own)
    if record.is_loaded and not has_data:
        has_new_weights = "weights" in changes or (request.survey or None) != (old.survey or None)
        _require_same_rows(record, parsed, has_new_weights, bool(request.impute) > bool(old.impute))
    return _Arguments(parsed, data, request, inherited)


def _require_same_rows(
    record: FitRecord, parsed: ParsedFormula, has_new_weights: bool, now_imputes: bool
) -> None:
    """Refuse a model that could use rows which were dropped, and so never saved."""
    frame, formula = record.frame, resolve(parsed, list(record.frame.table.columns))
    used = {*formula.columns, *formula.left_columns}
    used |= set() if has_new_weights else {"weights"}
    if (
        frame.gaps.by_column.keys() - used
        or (now_imputes and frame.gaps.by_column.keys() & set(imputable(formula)))
        or (frame.weightless + frame.outside and has_new_weights)
        or (frame.gaps.without_trials and formula.trials != frame.formula.trials)
    ):
        raise CrediblyError(
            f"The saved fit left out {counted(len(frame.used) - len(frame.rows), 'row')}, which "
            "its file does not hold and the new model may be able to use. Pass the table as "
            "data=, or data=fit.data to keep to the saved rows."
        )
