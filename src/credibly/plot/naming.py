"""The reader's names for columns: `labels=` and `units=`, which hold while a plot is drawn."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from inspect import signature
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

import pandas as pd

from credibly.display import Labels
from credibly.errors import capitalised
from credibly.estimates import Estimates
from credibly.least_squares import Ols
from credibly.regression import Fit
from credibly.writeup.scope import averaged_over, further_notes

# The type of `labels=` and `units=`: from a column's name to text.
Texts: TypeAlias = Mapping[str, str] | None
_Arguments = ParamSpec("_Arguments")
_Drawing = TypeVar("_Drawing")


class _Names(NamedTuple):
    words: Labels
    columns: frozenset[str]


_UNRELIABLE = "The draws are not reliable."
_UNLABELLED = _Names(Labels(), frozenset())
_current = ContextVar("names", default=_UNLABELLED)


def labelled(plot: Callable[_Arguments, _Drawing]) -> Callable[_Arguments, _Drawing]:
    """Check a plot's `labels=` and `units=`, and apply them to each column that it names.

    The plot only declares the two arguments. It, and any plot that it calls, names columns with
    the functions of this module.
    """

    @wraps(plot)
    def drawn(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Drawing:
        labels, units = kwargs.get("labels"), kwargs.get("units")
        if labels is None and units is None:
            return plot(*args, **kwargs)
        subject = next(iter(signature(plot).bind(*args, **kwargs).arguments.values()))
        known = [str(column) for column in _columns_of(subject)]
        if not known:
            # Without the table, a misspelt name cannot be told from a column that is not shown.
            known = [
                str(n) for given in (labels, units) if isinstance(given, Mapping) for n in given
            ]
        elif isinstance(data := kwargs.get("data"), pd.DataFrame | Mapping):
            known += map(str, data)
        token = _current.set(_Names(Labels.checked(labels, units, known), frozenset(known)))
        try:
            return plot(*args, **kwargs)
        finally:
            _current.reset(token)

    return drawn


def _columns_of(subject: Any) -> Iterator[object]:
    """Yield the columns, outcomes and parameters of one fit or of several."""
    if isinstance(subject, Mapping | list | tuple):
        for each in subject.values() if isinstance(subject, Mapping) else subject:
            yield from _columns_of(each)
    elif isinstance(subject, Fit | Ols):
        yield from (subject.design.formula.outcome_label, *subject.frame.table.columns)
        yield from subject.model.layout.names if isinstance(subject, Fit) else ()


def words() -> Labels:
    """Return the labels and units of the plot that is being drawn."""
    return _current.get().words


def name(text: str) -> str:
    """Return a column's label. A phrase such as `Predicted wage` may end in the column."""
    start, column = _split(text)
    return start + words().name(column)


def with_unit(text: str) -> str:
    """Return a column's label with its unit, in a phrase such as `Predicted Age (years)`."""
    start, column = _split(text)
    return start + words().with_unit(column)


def setting(column: str, value: str) -> str:
    """Return a column at a value, as in `Age = 62 years`."""
    return f"{name(column)} = {words().amount(column, value)}"


def parameter(text: str) -> str:
    """Return a parameter's label, or with no labels its name as `summary()` has it."""
    return words().parameter(text) if words().labels or words().units else text


def quantity(answer: Estimates, category: object = None) -> str:
    """Return what some means or effects are of, for an axis. Ratios have no unit."""
    if answer.average == "hazard":
        return "Hazard ratio"
    if answer.has_causes and category is not None:
        noun = "Mean number" if answer.average == "count" else "Cumulative incidence"
        return f"{noun} of {category}"
    if answer.average == "ratio" and answer.scale is None:
        return ratio(answer.outcome)
    if category is not None:
        return f"Probability that {name(answer.outcome)} is {category}"
    title = replace(answer, outcome=name(answer.outcome)).title
    has_unit = answer.no_effect != 1 and answer.average in ("mean", "geometric mean")
    return f"{title} ({unit})" if has_unit and (unit := words().unit(answer.outcome)) else title


def ratio(column: str) -> str:
    """Return the name of a log ratio's exponential: `Log odds ratio` becomes `Odds ratio`."""
    label = re.sub(r"(?i)^(?:log|ln)[ -](.)", lambda found: found[1].upper(), name(column))
    is_of_logs = column not in words().labels or re.search(r"(?i)\b(log|ln)", label)
    return f"Ratio, exp({name(column)})" if is_of_logs else label


def doubts(fit: Fit) -> list[str]:
    """Return the sentences that warn a reader off a fit's draws, if any apply."""
    return [_UNRELIABLE] * bool(fit.trouble) + ["From the priors alone."] * fit.request.prior_only


def notes(answer: Estimates, names_the_rows: bool = True) -> list[str]:
    """Return the sentences that say of whom some means or effects are true."""
    rows = averaged_over(answer, words())
    return [
        *[_UNRELIABLE] * bool(answer.trouble),
        *[f"{capitalised(rows)}."] * names_the_rows,
        *further_notes(answer, words()),
    ]


def _split(text: str) -> tuple[str, str]:
    """Return the start of a phrase, and the longest column that ends it."""
    columns = _current.get().columns
    starts = (at for at in range(len(text)) if at == 0 or text[at - 1] == " ")
    start = next((at for at in starts if text[at:] in columns), 0)
    return text[:start], text[start:]
