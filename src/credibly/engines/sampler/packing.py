"""A model's rows and priors, packed into the arrays that the compiled code takes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines.coordinates import Coordinates, IndependentPriors
from credibly.engines.sampler.compiled.correlated import correlated_kernel
from credibly.engines.sampler.compiled.curves import curved_kernel, packed_curves
from credibly.engines.sampler.compiled.target import Latent, Levels, Priors, Target
from credibly.engines.sampler.correlated import plan_of
from credibly.engines.sampler.latent import LatentField, scattered
from credibly.families.base import Batch, Kernel
from credibly.families.censoring import censored_kernel, kernel_bounds
from credibly.model import Form, Model, Predictor
from credibly.priors import Prior
from credibly.rows import Rows, is_censored
from credibly.stats.distinct import joint_codes

# Rows are merged if that leaves no more than this share; and sorted for runs of this many.
_MOST_DISTINCT, _RUN = 0.85, 4
NO_FLOATS = np.zeros(0)
NO_PLACES = np.zeros(0, dtype=np.uint32)


def kernel_floats(values: Any) -> Floats:
    """Return a copy, as the one kind of array that the code was compiled for."""
    return np.array(values, dtype=np.float64, order="C")


def kernel_ints(values: Any) -> Any:
    return np.array(values, dtype=np.int64)


def merged(rows: Rows) -> Rows:
    """Return each distinct row once, with the total weight of its copies."""
    response = replace(rows.response, weights=None)
    parts = [*vars(response).values(), *rows.offsets.values()]
    parts += [part for each in rows.columns.values() for part in (each.values, each.codes)]
    _, first, kinds = np.unique(_kinds(parts, len(rows)), return_index=True, return_inverse=True)
    if len(first) > _MOST_DISTINCT * len(rows):
        return rows
    return rows[first].weighted(np.bincount(kinds, rows.weights).astype(float))


def _kinds(parts: Sequence[Any], rows: int) -> Ints:
    """Return a code for each row, shared by the rows that equal it in all the arrays in `parts`."""
    tables = (part.reshape(rows, -1) for part in parts if isinstance(part, np.ndarray))
    return joint_codes((column for table in tables for column in table.T), rows)


def in_kernel_order(model: Model, rows: Rows) -> Rows:
    """Return the rows in the order that their kernel wants.

    A kernel keeps what it has worked out while the outcome and the other parameters are unchanged.
    """
    if model.correlation:
        return rows[model.correlation.timetable.order]
    keys: list[Any] = [np.argsort(scattered(len(rows)))]
    if model.family.discrete or model.family.has_baseline:
        keys.append(rows.observed)
    for predictor in reversed(model.predictors[1:]):
        own = [part for _, each in predictor.columns_in(rows) for part in (each.values, each.codes)]
        if own and (kinds := _kinds(own, len(rows))).max() + 1 < len(rows) / _RUN:
            keys.append(kinds)
    if rows.response.causes is not None:
        keys.append(rows.response.causes)
    if rows.response.bounds is not None and (model.family.causes or not model.family.reads_bounds):
        keys.append(is_censored(rows.response.bounds))
    return rows[np.lexsort(keys)]


def kernel_of(model: Model) -> Kernel:
    """Return the function, not yet compiled, that gives the model's log-likelihood by row."""
    kernel = censored_kernel(model.family) if model.has_censoring else model.family.kernel
    kernel = correlated_kernel if model.correlation else kernel
    return curved_kernel(kernel) if Form.CURVE in model.forms else kernel


def offsets_of(predictors: Sequence[Predictor], rows: Rows) -> Floats:
    """Return each eta's known part, as predictors x rows."""
    offsets = kernel_floats(
        [rows.offsets.get(p.parameter, np.zeros(len(rows))) for p in predictors]
    )
    if rows.response.se is not None:
        offsets[[each.is_known for each in predictors]] = np.log(rows.response.se)
    return offsets


def batch_of(model: Model, rows: Rows) -> Batch:
    """Return the rows as a kernel reads them, before it has space of its own to fill."""
    family, trials = model.family, rows.response.trials
    plan = model.correlation and plan_of(model.correlation, not family.normal)
    curves, space = packed_curves(model, rows) if Form.CURVE in model.forms else (NO_FLOATS, 0)
    return Batch(
        model.link.code,
        kernel_floats(family.working(rows.observed)),
        kernel_floats(np.ones(len(rows)) if trials is None else trials),
        plan.packed() if plan else NO_FLOATS,
        eta=NO_FLOATS,
        log_lik=NO_FLOATS,
        d_eta=NO_FLOATS,
        scratch=np.zeros(space + (plan.space if plan else 0)),
        bounds=kernel_floats(kernel_bounds(family, rows.response)),
        constants=kernel_floats(np.r_[curves, family.constants]),
    )


def latent_of(
    field: LatentField, scalars: Sequence[str], priors: Sequence[Prior], origin: Floats
) -> Latent:
    """Pack the latent field, whose coefficients have these `priors` and this `origin`.

    It has no likelihood yet, so that its whitening starts as the non-centred parameterisation.
    """
    large = kernel_ints([[t.places[0, 0], *t.places.shape] for t in field.large]).reshape(-1, 3)
    apart, rest = field.apart, field.size - field.apart
    levels = Levels(
        curvature=np.zeros((large[:, 2].max(initial=0), apart)),
        linear=np.zeros(apart),
        shift=np.zeros((rest, apart)),
        link_starts=np.zeros(len(large) + 1, np.int64),
        children=NO_PLACES,
        parents=NO_PLACES,
        links=NO_FLOATS,
    )
    table, (tape, prior) = IndependentPriors(priors), field.prior(scalars)
    # The last two arguments of every unbounded prior are its location and its scale.
    location, scale = np.reshape([each.arguments[-2:] for each in priors], (-1, 2)).T
    return Latent(
        columns=field.columns,
        values=field.values,
        predictors=field.predictors,
        all_ones=kernel_ints((field.values == 1).all(axis=1)),
        levels=levels,
        starts=field.starts,
        rows=field.rows,
        curvature=np.zeros(len(field.rows)),
        linear=np.zeros(rest),
        large=large,
        tape=tape,
        prior=prior,
        codes=table.codes,
        arguments=table.arguments,
        origin=kernel_floats(origin),
        precision=scale**-2,
        mean=location - origin,
    )


def with_theta_collapsed(target: Target, field: LatentField) -> Target:
    """Return a normal model's target, with the latent field integrated out."""
    ((k, design),) = field.designs.items()
    residuals = target.batch.y - target.offsets[k]
    weights = target.weights if len(target.weights) else np.ones_like(residuals)
    curvature = field.on_pattern(field.curvature({k: weights}))
    return target._replace(
        latent=target.latent._replace(curvature=curvature, linear=design.T @ (weights * residuals)),
        collapsed=True,
        squares=float(weights @ residuals**2),
        observations=float(weights.sum()),
    )


def prior_table(scalars: Coordinates) -> Priors:
    """Return a copy of some coordinates' priors and transforms, as compiled code reads them."""
    transforms = map(kernel_floats, (scalars.lower, scalars.upper, scalars.origin, scalars.unit))
    flags = map(kernel_ints, (scalars.follows, scalars.is_soft))
    return Priors._make([scalars.kernels.codes, scalars.kernels.arguments, *transforms, *flags])
