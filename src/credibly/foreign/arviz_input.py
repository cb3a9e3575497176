"""Reading what PyMC, Bambi, NumPyro and CmdStanPy hand to ArviZ."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.errors import DataError, did_you_mean, listing, quoted
from credibly.foreign.draws_input import from_draws
from credibly.foreign.foreign_fit import ForeignFit
from credibly.foreign.parameters import largest_rhat
from credibly.stats.coordinates import Axis, row_order, rows_of
from credibly.stats.dimensions import by_name, by_row

_ROWS_COMPARED = 2000


def from_arviz(
    tree: Any,
    var_name: str | None = None,
    *,
    predictive: str | None = None,
    log_lik: str | None = None,
    expected: str | None = None,
    data: Any = None,
    seed: int = 0,
) -> ForeignFit:
    """Wrap an ArviZ `DataTree` or `InferenceData`.

    It needs `observed_data`, and uses `posterior_predictive`, `log_likelihood` and `posterior`
    where they are there. Dimensions go by name and rows by their coordinates. Variables that Dask
    holds are never loaded whole.

    Args:
        tree: The result of sampling.
        var_name: The observed variable, if there are several.
        predictive: The variable of `posterior_predictive` or `posterior` that holds draws of new
            observations, such as Stan's `y_rep`. By default, the outcome's name, with or without
            `_rep`, or the group's only variable if only one is observed.
        log_lik: Likewise for `log_likelihood`, such as Stan's `log_lik`.
        expected: The variable of `posterior` that holds each row's mean. By default, one with a
            value per row whose averages match those of the predictive draws.
        data: The table, row for row, so that checks and plots can use its columns.
        seed: For what the scores and plots randomise.
    """
    observed = _variables(tree, "observed_data")
    if not observed:
        raise DataError(
            "from_arviz needs an ArviZ result with an observed_data group. For arrays, use "
            "from_draws."
        )
    if var_name is None and len(observed) == 1:
        var_name = next(iter(observed))
    if var_name is None or var_name not in observed:
        raise DataError(
            f"var_name must name the outcome.{did_you_mean(var_name or '', observed)} The observed "
            f"variables are {listing(observed)}."
        )
    y, posterior = observed[var_name], _variables(tree, "posterior")
    if y.ndim != 1:
        raise DataError(
            f"{quoted(var_name)} has the dimensions {listing(y.dims)}, and an outcome has one."
        )

    def chosen(argument: str, name: str | None, group: str, usual: list[str]) -> Any:
        found = _variables(tree, group)
        if name is None:
            usual = usual + list(found) * (len(found) == len(observed) == 1)
            return next((found[key] for key in usual if key in found), None)
        if name not in (found := posterior | found):
            raise DataError(
                f"{argument}={quoted(name)} is in neither {group} nor posterior."
                f"{did_you_mean(name, found)} They have {listing(found) or 'no variables'}."
            )
        return found[name]

    replicates = chosen(
        "predictive", predictive, "posterior_predictive", [var_name, f"{var_name}_rep"]
    )
    densities = chosen("log_lik", log_lik, "log_likelihood", [var_name])
    rows = rows_of(y)
    variables = {
        name: by_name(v, quoted(name), rows)
        for name, v in posterior.items()
        if v is not replicates and v is not densities
    }
    per_row = [n for n, v in variables.items() if [a.size for a in v.further or ()] == [y.size]]
    if expected is not None and expected not in per_row:
        raise DataError(
            f"The posterior has no per-row variable {quoted(expected)}. It has "
            f"{listing(per_row) or 'none'}."
        )
    expected = expected or next(
        (name for name in per_row if _is_mean_of(posterior[name], replicates, rows)), None
    )
    fit = from_draws(
        y,
        predictive=replicates,
        log_lik=densities,
        expected=posterior.get(expected),
        parameters={name: posterior[name] for name in variables if name not in per_row},
        data=data,
        name=var_name,
        seed=seed,
    )
    return replace(
        fit,
        divergences=int(np.asarray(_variables(tree, "sample_stats").get("diverging", 0)).sum()),
        unlisted_rhats=fit.unlisted_rhats | {n: largest_rhat(n, variables[n]) for n in per_row},
    )


def _variables(tree: Any, group: str) -> dict[Any, Any]:
    try:
        return dict(tree[group].data_vars)
    except (KeyError, TypeError, IndexError, AttributeError):
        return {}


def _is_mean_of(variable: Any, replicates: Any, rows: Axis | None) -> bool:
    """Return whether a variable is the replicates' mean, which a name such as `mu` cannot tell."""
    if replicates is None:
        return False
    predictive = _first_rows(replicates, "predictive", rows)
    means = None
    with suppress(DataError):  # As long as the outcome, but with the labels of something else.
        means = _first_rows(variable, "expected", rows)
    if means is None or predictive.shape != means.shape:
        return False
    noise = np.asarray(predictive - means)
    errors = noise.std(axis=0) / np.sqrt(len(noise))
    return bool(
        np.mean(noise.mean(axis=0) ** 2)
        < 2 * np.mean(errors**2) * (1 + 5 / np.sqrt(noise.shape[1]))
    )


def _first_rows(variable: Any, name: str, rows: Axis | None) -> Any:
    draws, axis = by_row(variable, name, rows)
    order = row_order(axis, rows, name, "y")
    return draws.pooled[:, slice(_ROWS_COMPARED) if order is None else order[:_ROWS_COMPARED]]
