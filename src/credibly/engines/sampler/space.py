"""Copies of a target for threads to work on."""

from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.engines.sampler.compiled.target import LevelWork, Target, Work


def without_rows(target: Target) -> Target:
    """Return a target whose density only sets the scalars and theta, and skips the likelihood."""
    batch, none = target.batch, np.zeros((len(target.links), 0))
    batch = batch._replace(y=batch.y[:0], eta=none, log_lik=batch.y[:0], d_eta=none)
    return target._replace(batch=batch, weights=target.weights[:0])


def with_own_space(target: Target) -> Target:
    """Return the same target with new scratch space, for one thread to use."""
    latent = target.latent
    large, width = len(latent.large), latent.large[:, 2].max(initial=0)
    apart, rest = len(latent.levels.linear), len(latent.linear)

    def parts(registers: Floats) -> tuple[Floats, Floats, Floats]:
        """Return views of the tape's inputs, the large terms' precisions and Q's weights."""
        first = -len(latent.prior.starts)
        precisions = registers[first - large * width**2 : first].reshape(large, width, width)
        return registers[: len(target.priors.codes)], precisions, registers[first:-1]

    tape = latent.tape.registers.copy(), np.zeros_like(latent.tape.registers)
    views = (view for pair in zip(*map(parts, tape), strict=True) for view in pair)
    shapes = [len(latent.rows), len(latent.rows), rest, apart + rest, apart + rest]
    level_shapes: list[Any] = [(width, apart), (width + 1, apart), apart, apart]
    spaces: list[Any] = [*tape, np.zeros((len(latent.tape.steps), 2)), *views]
    spaces += [*map(np.zeros, shapes), LevelWork(*map(np.zeros, level_shapes))]
    batch = target.batch._replace(**kernel_space(target.offsets.shape, len(target.batch.scratch)))
    return target._replace(batch=batch, work=Work(*spaces))


def kernel_space(shape: tuple[int, ...], more: int) -> dict[str, Any]:
    """Return new arrays for the fields of a `Batch` that change, with `more` scratch space."""
    parameters, rows = shape
    shapes = dict.fromkeys(("eta", "d_eta"), shape)
    sizes = {"log_lik": rows, "scratch": max(rows, 4 * parameters) + more}
    return {name: np.zeros(shape) for name, shape in (*shapes.items(), *sizes.items())}
