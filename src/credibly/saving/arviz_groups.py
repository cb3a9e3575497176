"""A fit's draws, laid out as ArviZ expects."""

from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.columns import LatentTerm
from credibly.display import plain
from credibly.fitting import FitRecord
from credibly.fitting.applying import predictions_for
from credibly.storage import Group, Variable, as_tree
from credibly.summaries import require_room

if TYPE_CHECKING:
    import xarray


DRAWS = ("chain", "draw")


def draws_group_name(prior_only: bool) -> str:
    return "prior" if prior_only else "posterior"


def effects_name(term: LatentTerm) -> str:
    return f"effects({term.label})"


def by_chain(values: Floats, chains: int) -> Floats:
    """Reshape anything x draws to chains x draws x anything."""
    return np.moveaxis(values, -1, 0).reshape(chains, -1, *values.shape[:-1])


def parameter_draws(fit: FitRecord) -> Group:
    """Return a variable for each parameter, and one for the effects of each latent term."""
    layout = fit.model.layout
    variables = {
        name: Variable(DRAWS, by_chain(values, fit.request.chains))
        for name, values in zip(layout.names, layout.reported(fit.posterior), strict=True)
    }
    coords = _draw_coords(fit)
    for block in fit.model.latent:
        term, effects = block.term, block.reported_effects(fit.posterior.blocks[block.key])
        level = f"{term.name}_{'basis' if term.is_basis else 'level'}"
        own: dict[str, Any] = {level: np.arange(term.size) + 1 if term.is_basis else term.levels}
        if term.effects:
            own[f"{term.name}_effect" + f"_{term.number + 1}" * (level in coords)] = term.effects
        coords |= own
        values = by_chain(effects if term.effects else effects[:, 0], fit.request.chains)
        variables[effects_name(term)] = Variable((*DRAWS, *own), values)
    attrs = {"inference_library": "credibly", "inference_library_version": version("credibly")}
    attrs |= {"trouble": fit.posterior.trouble} if fit.posterior.trouble else {}
    return Group(variables, coords, attrs)


def to_arviz(fit: FitRecord, log_lik: bool, predictive: bool) -> "xarray.DataTree":
    rows, request = fit.model.rows, fit.request
    name, label = draws_group_name(request.prior_only), fit.design.formula.outcome_label
    # ArviZ knows no weights: its scores are right only for the expanded table.
    counts = None if rows.response.sampling else rows.weights
    copies = np.ones(len(rows), np.intp) if counts is None else counts.astype(np.intp)
    count, size = int(copies.sum()), fit.posterior.size
    # Nor can it leave rows out of draws that were given a sandwich covariance.
    log_lik = log_lik and not (request.prior_only or fit.posterior.sandwich)
    require_room(
        f"{size:,} draws of {count:,} observations",
        count * (2 + size * (log_lik + predictive)),
        "Pass log_lik=False and predictive=False.",
    )
    source = np.arange(len(rows)).repeat(copies)
    coords = {"row": _storable(fit.frame.index)[source].rename("row")}

    def as_recorded(values: Floats) -> Any:
        """Return counts as integers, by which ArviZ chooses its plots."""
        if not fit.model.family.discrete:
            return values
        return np.minimum(values, 2.0**62).astype(np.int64)

    def of_rows(values: Floats) -> Group:
        variable = Variable((*DRAWS, "row"), values.reshape(fit.request.chains, -1, count))
        return Group({label: variable}, _draw_coords(fit) | coords)

    groups = {
        name: parameter_draws(fit),
        "observed_data": Group(
            {label: Variable(("row",), as_recorded(rows.observed[source]))}, coords
        ),
    }
    if log_lik:
        groups["log_likelihood"] = of_rows(
            predictions_for(fit, None, True, None).log_lik.values[:, source]
        )
    if predictive and fit.model.family.quantile is None:
        # Each copy of a row gets noise of its own.
        data = None if counts is None else fit.frame.used_table.iloc[source]
        replicated = predictions_for(fit, data, True, None, outcome=True).replicated
        groups[f"{name}_predictive"] = of_rows(as_recorded(replicated.values))
    if (bounds := rows.response.bounds) is not None:
        ends = zip(["lower_bound", "upper_bound"], bounds[source].T, strict=True)
        groups["constant_data"] = Group({key: Variable(("row",), v) for key, v in ends}, coords)
    # The caller may change the tree, and a Fit never changes.
    groups[name].variables.update(
        {key: Variable(v.dims, v.values.copy()) for key, v in groups[name].variables.items()}
    )
    return as_tree(groups)


def _storable(index: pd.Index) -> pd.Index:
    """Return the rows' labels as NetCDF can hold them: numbers, times with no zone, or text."""
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index))
    if isinstance(index, pd.DatetimeIndex):
        return index if index.tz is None else index.tz_convert(None)
    if index.dtype.kind in "iufm" and not index.hasnans:
        return pd.Index(index.to_numpy(getattr(index.dtype, "numpy_dtype", None)))
    return pd.Index([plain(str(label)) for label in index], dtype=object)


def _draw_coords(fit: FitRecord) -> dict[str, object]:
    return {"chain": np.arange(fit.request.chains), "draw": np.arange(fit.request.draws)}
