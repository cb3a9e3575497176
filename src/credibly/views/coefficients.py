"""The draws of coefficients, lined up across models."""

from collections.abc import Mapping, Sequence
from typing import Any

from credibly.arrays import Floats
from credibly.errors import ModelError, did_you_mean, listing, quoted
from credibly.regression import Fit
from credibly.rows import MEAN
from credibly.summaries import DRAW_COLUMNS
from credibly.views.chains import draws_table


def coefficient_draws(
    fits: Any, parameters: str | Sequence[str] | None
) -> tuple[list[str], dict[str, dict[str, Floats]]]:
    """Return the parameters' names, and for each model the draws of those that it has."""
    tables, slopes = {}, list[str]()
    for label, fit in _labelled(fits).items():
        tables[label] = draws_table(fit).drop(columns=list(DRAW_COLUMNS))
        slopes += _slopes(fit) if isinstance(fit, Fit) else list(tables[label])
    known = dict.fromkeys(name for table in tables.values() for name in table)
    if parameters is None:
        names = slopes or list(known)
    else:
        names = [parameters] if isinstance(parameters, str) else list(parameters)
    for name in (name for name in names or [""] if name not in known):
        raise ModelError(
            f"No model has a parameter {quoted(name)}.{did_you_mean(str(name), known)} "
            f"There are {listing(known, most=20) or 'none'}."
        )
    names = list(dict.fromkeys(names))
    return names, {
        label: {name: table[name].to_numpy() for name in names if name in table}
        for label, table in tables.items()
    }


def _slopes(fit: Fit) -> list[str]:
    """Return the names of the first formula's coefficients, in every category, less intercepts.

    Every parameter of a curve is among them, and the average step of a monotonic term.
    """
    blocks = [each.coefficients for each in fit.model.predictors if each.blocks]
    in_curve = (p.coefficients.names if p.blocks else [p.parameter] for p in fit.model.mean.inner)
    return [name for names in in_curve for name in names] + [
        name
        for block in blocks
        if block.source == MEAN
        for name in block.names[block.basis.centring.intercept :]
    ]


def _labelled(fits: Any) -> dict[str, Any]:
    """Return the fits by name. Those without one go by their formulas, numbered if alike."""
    if isinstance(fits, Mapping):
        return {str(name): fit for name, fit in fits.items()}
    fits = list(fits) if isinstance(fits, list | tuple) else [fits]
    labels = [getattr(fit, "formula", "the model") for fit in fits]
    if len(set(labels)) < len(labels):
        labels = [f"{number}: {label}" for number, label in enumerate(labels, 1)]
    return dict(zip(labels, fits, strict=True))
