"""A posterior as plain arrays: all that the compiled code knows of a model."""

from typing import NamedTuple

from credibly.arrays import Floats, Ints
from credibly.families.base import Batch


class Priors(NamedTuple):
    """Per parameter: its code in `priors.kernels`, its arguments (x 3), and its range.

    A coordinate q stands for origin + unit * q on the real line, lower + unit * exp(q) above a
    bound, and a logistic curve between two.
    """

    codes: Ints
    arguments: Floats
    lower: Floats
    upper: Floats
    origin: Floats
    unit: Floats


class Latent(NamedTuple):
    """Group effects, then unbounded coefficients: the vector theta, which enters eta linearly.

    A row's eta holds `values` times theta at `columns`. Near the data the log-likelihood is about
    `linear`'theta - theta'H theta / 2, where H is `curvature`. Matrices are lower triangles in
    compressed columns (`starts`, `rows`), on the pattern of the Cholesky factor.

    Each line of `terms` is a group term's first place in theta, its levels, its effects, its
    correlations, and its first place among the scalars. The coefficients are measured from
    `priors.origin`; the normal of `precision` and `mean` equals or stands in for their priors.
    """

    columns: Ints
    values: Floats
    starts: Ints
    rows: Ints
    curvature: Floats
    linear: Floats
    terms: Ints
    priors: Priors
    precision: Floats
    mean: Floats


class Work(NamedTuple):
    """One chain's scratch space. `roots` to `d_precisions` hold a matrix for each term."""

    values: Floats
    slopes: Floats
    factor: Floats
    d_factor: Floats
    roots: Floats
    inverse_roots: Floats
    precisions: Floats
    d_precisions: Floats
    solved: Floats
    theta: Floats
    d_theta: Floats


class Target(NamedTuple):
    """The coordinates are the scalars and then, unless `collapsed`, theta whitened.

    The scalars are the coefficients of `x` and of `sigma_x` (each columns x rows), those of
    `batch.others` from `first_other` on, and each term's sds and partial correlations. In a
    `collapsed` normal model theta is integrated out: H and `linear` are exact for sigma = 1, and
    `squares` and `observations` are the sum of squares of the outcome, and its count.
    """

    priors: Priors
    x: Floats
    sigma_x: Floats
    offset: Floats
    batch: Batch
    first_other: int
    latent: Latent
    collapsed: bool
    squares: float
    observations: float
    work: Work
