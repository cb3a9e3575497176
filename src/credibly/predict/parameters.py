"""A family's parameters for rows, some of whose groups may be left to the population."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.families import ParameterValues
from credibly.model import Model, Posterior, Predictor
from credibly.rows import MEAN, Rows
from credibly.seeds import Streams


def parameters_of(
    model: Model, rows: Rows, posterior: Posterior, seed: int, streams: Streams
) -> ParameterValues:
    """Return the family's parameters for each row by itself, in each draw.

    A row that has no level of a group term gets a new group of its own.
    """
    placed = without_new_groups(model, rows)
    values = model.parameters_at(placed, posterior, seed)
    for each in model.predictors:
        if (variance := variance_of_new_groups(each, rows, posterior)) is None:
            continue
        noise = streams(f"new groups of {each.parameter}").standard_normal(values.eta.shape)
        eta = each.eta(placed, posterior, seed) + np.sqrt(variance) * noise
        if each.parameter == MEAN:
            values = replace(values, eta=eta)
        else:
            values = replace(values, others={**values.others, each.parameter: each.link.mean(eta)})
    values = replace(values, others=with_stationary_sd(model, values.others, posterior))
    require_allowed(model, values)
    return values


def with_stationary_sd(
    model: Model, others: Mapping[str, Floats], posterior: Posterior
) -> dict[str, Floats]:
    """Return the parameters, with sigma as the sd of one error whose series is unknown."""
    if not (model.correlation and "sigma" in others):
        return dict(others)
    return {**others, "sigma": model.correlation.marginal_sd(others["sigma"], posterior)}


def without_new_groups(model: Model, rows: Rows) -> Rows:
    """Return the rows with the group terms left out in which they have no level."""
    own = (block.key for block in model.groups if block.key in rows.columns)
    unplaced = [key for key in own if rows.columns[key].codes is None]
    return rows.without(unplaced) if unplaced else rows


def variance_of_new_groups(predictor: Predictor, rows: Rows, posterior: Posterior) -> Floats | None:
    """Return the variance that terms in which the rows have no level add to eta.

    It is rows x draws, or 1 x draws where it is the same in all rows.
    """
    parts = []
    for block in predictor.groups:
        if (columns := rows.columns.get(block.key)) is not None and columns.codes is None:
            z, root = columns.values, posterior.blocks[block.key].root
            z = z[:1] if (z == z[:1]).all() else z
            parts.append((np.tensordot(z, root, 1) ** 2).sum(axis=1))
    return sum(parts[1:], parts[0]) if parts else None


def require_allowed(model: Model, values: ParameterValues) -> None:
    if not model.family.allows(values):
        raise ModelError(
            f"With the {model.link.name} link, the mean of some of these rows is 0 or less in "
            f"some draws, which the {model.family.name} family cannot have. Keep to the range "
            "of the fitted rows, or use link='log'."
        )
