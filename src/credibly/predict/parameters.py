"""A family's parameters for rows, some of whose groups may be left to the population."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from credibly.arrays import Floats
from credibly.errors import DataError, ModelError
from credibly.families import ParameterValues
from credibly.model import Model, Posterior, Predictor
from credibly.rows import Rows
from credibly.seeds import Streams

_MOST_REDRAWS = 40


def parameters_of(
    model: Model, rows: Rows, posterior: Posterior, seed: int, streams: Streams
) -> ParameterValues:
    """Return the family's parameters for each row by itself, in each draw.

    A row that has no level of a group term gets a new group of its own.
    """
    root = root_of_new_groups(model.predictors, rows, posterior)
    placed, shape = without_new_groups(model, rows), (len(rows), posterior.size)

    def drawn(seed: int) -> ParameterValues:
        noise = {k: streams(f"new groups of {k}").standard_normal(shape) for j, k in root if j == k}
        return model.parameters_at(with_effects(placed, root, noise), posterior, seed)

    values = drawn(seed)
    in_curve = (rows.columns.get(block.key) for each in model.mean.inner for block in each.groups)
    has_new = any(each.codes is None or each.new for each in in_curve if each)
    for again in range(1, _MOST_REDRAWS * has_new):
        if (is_defined := np.isfinite(values.eta)).all():
            break
        # New groups come from those for which the curve is defined, as the fitted ones did.
        values = replace(values, eta=np.where(is_defined, values.eta, drawn(seed + again).eta))
    require_allowed(model, values)
    return replace(values, others=with_stationary_sd(model, values.others, posterior))


def with_effects(
    rows: Rows, root: Mapping[tuple[str, str], Floats], normals: Mapping[str, Floats]
) -> Rows:
    """Return the rows with new groups' effects as offsets, from their `root` and some normals.

    The normals are rows x draws, by parameter. Any that are left out are 0.
    """
    offsets = dict(rows.offsets)
    for (name, other), factor in root.items():
        if other in normals:
            before = offsets[name].reshape(len(rows), -1) if name in offsets else 0.0
            offsets[name] = before + factor * normals[other]
    return replace(rows, offsets=offsets)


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


def root_of_new_groups(
    predictors: Sequence[Predictor], rows: Rows, posterior: Posterior
) -> dict[tuple[str, str], Floats]:
    """Return a Cholesky factor of what terms in which the rows have no level add to the etas.

    Entry (j, k) is what eta j gains from a standard normal that belongs to eta k, which is j or a
    later one. It is rows x draws, or 1 x draws if all rows are alike. Entries of 0 are left out, so
    only terms that several etas share, as (1 | p | g), give any beside the sds (j, j).
    """
    each = ((p.parameter, _loadings(p, rows)) for p in reversed(predictors))
    loadings = {name: own for name, own in each if own}
    names = list(loadings)
    root: dict[tuple[str, str], Floats] = {}
    for k, j in combinations_with_replacement(names, 2):
        shared = (key for key in loadings[j] if key in loadings[k])
        parts = [_covariance(loadings[j][key], loadings[k][key], posterior, key) for key in shared]
        parts += [-root[j, m] * root[k, m] for m in names if (j, m) in root and (k, m) in root]
        if parts:
            left = sum(parts[1:], parts[0])
            root[j, k] = np.sqrt(left.clip(0)) if j == k else left / root[k, k].clip(1e-300)
    return root


def _covariance(left: Floats, right: Floats, posterior: Posterior, key: str) -> Floats:
    """Return the covariance of two sums of a term's effects, as rows x draws."""
    root = posterior.blocks[key].root
    return np.tensordot(left[:, :, None] * right[:, None], np.einsum("ikd,jkd->ijd", root, root))


def _loadings(predictor: Predictor, rows: Rows) -> dict[str, Floats]:
    """Return what multiplies a new group's effects in eta, as rows x effects."""
    found = {}
    for block in predictor.groups:
        if block.key in rows.columns and rows.columns[block.key].codes is None:
            z = predictor.columns_of(block, rows).values
            z = z[:1] if (z == z[:1]).all() else z
            found[block.key] = z * np.sqrt(block.term.structure.variance)
    return found


def require_allowed(model: Model, values: ParameterValues) -> None:
    """Raise if a curve is undefined, or the link gives a mean that the family cannot have."""
    if model.mean.curve and not np.isfinite(values.eta).all():
        raise DataError(
            "The curve is undefined or infinite for some of these rows, in some draws. Look for a "
            "log, root or power of something negative, or keep to the range of the fitted rows."
        )
    if not model.family.allows(values):
        raise ModelError(
            f"With the {model.link.name} link, the mean of some of these rows is 0 or less in "
            f"some draws, which the {model.family.name} family cannot have. Keep to the range "
            "of the fitted rows, or use link='log'."
        )
