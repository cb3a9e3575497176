"""A posterior as plain arrays: all that the compiled code knows of a model."""

from typing import NamedTuple

from credibly.arrays import Floats, Ints
from credibly.engines.sampler.compiled.shapes import Cube, IntMatrix, Matrix, PlaceMatrix, Places
from credibly.engines.sampler.compiled.tape import Tape
from credibly.families.base import Batch

# A trajectory through the target has diverged once its energy is wrong by this much.
DIVERGENT_ENERGY = 1000.0


class Priors(NamedTuple):
    """Each scalar's prior, as a code of `priors.kernels` and three arguments, and its transform.

    `transforms.constrained` reads `lower`, `upper`, `origin`, `unit` and `is_soft`. A scalar that
    `follows` is added to the one before it, so that they stay in order.
    """

    codes: Ints
    arguments: Matrix
    lower: Floats
    upper: Floats
    origin: Floats
    unit: Floats
    follows: Ints
    is_soft: Ints


class Levels(NamedTuple):
    """The terms with many levels, which come first in theta, each one effect after another.

    Entry (i, j) of a level's C is in line j of `curvature`, at the place of its effect i. Its
    right-hand side is `linear`, less the rest of theta times `shift`, less each of the `links` to
    it times theta at the parent. `link_starts` divides those by the child's term.
    """

    curvature: Matrix
    linear: Floats
    shift: Matrix
    link_starts: Ints
    children: Places
    parents: Places
    links: Floats


class LevelWork(NamedTuple):
    """Each level's K, laid out as C is; its right-hand side; and K times that, plus z."""

    inverse: Matrix
    scratch: Matrix
    rhs: Floats
    whitened: Floats


class Entries(NamedTuple):
    """The lower triangle of the prior precision Q, for the part of theta that is in the factor.

    Weight k multiplies the `values` from `starts[k]` to `starts[k + 1]`. Each value has a row and
    a column in theta, and a place among the factor's entries.
    """

    starts: Ints
    values: Floats
    rows: Places
    columns: Places
    in_factor: Places


class Latent(NamedTuple):
    """The latent field theta, which enters each eta linearly: latent effects, then coefficients.

    `values` and `columns` are slots x rows: in each slot, the value times theta at the column adds
    to the eta that `predictors` names. Slots that are `all_ones` need not read their values. The
    last slots have no `columns`: they are the last places of theta, in every row. In the rest of
    theta, after the `levels` and with those integrated out, the log-likelihood is about
    `linear`'theta - theta'H theta / 2, where H is `curvature`. Matrices are lower triangles in
    compressed columns (`starts`, `rows`), on the pattern of the Cholesky factor.

    Each line of `large` is a large term's first place in theta, its levels and its effects. The
    `tape` takes the scalars to each large term's precision within a level, then the weights of the
    other terms' `prior`, and last log |Q| / 2. The coefficients are unbounded, and are measured
    from `origin`. Their priors have `codes` and `arguments`, as in `Priors`, and the normal of
    `precision` and `mean` equals those or stands in for them.
    """

    columns: PlaceMatrix
    values: Matrix
    predictors: Ints
    all_ones: Ints
    levels: Levels
    starts: Ints
    rows: Ints
    curvature: Floats
    linear: Floats
    large: IntMatrix
    tape: Tape
    prior: Entries
    codes: Ints
    arguments: Matrix
    origin: Floats
    precision: Floats
    mean: Floats


class Work(NamedTuple):
    """One chain's scratch space. A name that starts with d_ holds the log density's gradient.

    The scalars' `values`, the large terms' `precisions` and Q's `weights` are views of the tape's
    `registers`. So are their gradients, the first of which is `slopes`, of `d_registers`.
    """

    registers: Floats
    d_registers: Floats
    partials: Matrix
    values: Floats
    slopes: Floats
    precisions: Cube
    d_precisions: Cube
    weights: Floats
    d_weights: Floats
    factor: Floats
    d_factor: Floats
    solved: Floats
    theta: Floats
    d_theta: Floats
    levels: LevelWork


class Target(NamedTuple):
    """The coordinates are the scalars and then, unless `collapsed`, theta whitened.

    The scalars are the coefficients of `x` (columns x rows), each adding to the eta that
    `predictors` names; then the constants; then each latent term's parameters. Each
    eta starts from its `offsets`, or is the link (`links`) of the scalar at `constants`, which is
    otherwise -1. Any further `constants` are a residual correlation's parameters, which its kernel
    reads from the end of `Batch.scratch`. `weights` are empty if all are 1.

    In a `collapsed` normal model theta is integrated out: H and `linear` are exact for sigma = 1,
    and `squares` and `observations` are the sum of squares of the outcome, and its count.
    """

    priors: Priors
    x: Matrix
    predictors: Ints
    offsets: Matrix
    constants: Ints
    links: Ints
    weights: Floats
    batch: Batch
    latent: Latent
    collapsed: bool
    squares: float
    observations: float
    work: Work
