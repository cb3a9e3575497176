"""Copies of a target for threads to work on."""

from typing import Any

import numpy as np

from credibly.engines.sampler.compiled.target import Target, Work


def with_own_space(target: Target) -> Target:
    """The same target with new scratch space, for one thread to use."""
    batch, latent = target.batch, target.latent
    rows, sigmas = len(batch.y), len(batch.y) * bool(len(target.sigma_x))
    effects = latent.terms[:, 2].max(initial=0)
    shapes: list[Any] = [
        *[len(target.priors.codes)] * 2,
        *[len(latent.rows)] * 2,
        *[(len(latent.terms), effects, effects)] * 4,
        *[len(latent.linear)] * 3,
    ]
    batch = batch._replace(
        eta=np.zeros(rows),
        d_eta=np.zeros(rows),
        log_sigma=np.zeros(sigmas),
        d_log_sigma=np.zeros(sigmas),
        others=batch.others.copy(),
        d_others=np.zeros_like(batch.others),
    )
    return target._replace(batch=batch, work=Work(*map(np.zeros, shapes)))


def of_rows(target: Target, rows: slice) -> Target:
    """For a model whose rows are independent, and that has no formula for sigma."""
    batch = target.batch
    return target._replace(
        x=np.ascontiguousarray(target.x[:, rows]),
        offset=target.offset[rows],
        batch=batch._replace(y=batch.y[rows], extra=batch.extra[rows], weights=batch.weights[rows]),
    )
