"""A Gaussian regression, decomposed once so that each value of sigma costs O(p).

Write the coefficients as prior mean + prior sd * theta, with theta ~ N(0, I). Let Z be the
centred design times the prior sds, r the outcome less its prior mean, and Z = U diag(d) V'.
With c = U'r and e = r - Uc, the coefficients integrate out:

    log p(r | sigma) = -(N - k) log sigma - |e|^2 / (2 sigma^2)
                       - sum_j [log(sigma^2 + d_j^2) + c_j^2 / (sigma^2 + d_j^2)] / 2 + constant

for N observations and k singular values. A row of weight w stands for w equal rows of U.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, qr_blocks
from credibly.errors import PriorError
from credibly.rows import LinearRows
from credibly.stats import weighted
from credibly.workers import in_threads

# Past this ratio of column norms, an ordinary SVD loses digits in the small singular values.
_GRADED = 1e4
_LARGEST_NORM = 1e150


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The singular value decomposition of a regression, in the notation of this module."""

    rows: LinearRows
    prior_means: Floats
    prior_sds: Floats
    u: Floats
    d: Floats
    v: Floats
    c: Floats
    e: Floats
    rss: float
    count: float

    @classmethod
    def of(cls, rows: LinearRows, prior_means: Floats, prior_sds: Floats) -> "Spectrum":
        """Decompose a regression whose coefficients have independent normal priors."""
        weights = rows.weights
        root = None if weights is None else np.sqrt(weights)[:, None]
        blocks = qr_blocks(*rows.x.shape)
        u = np.empty((len(rows), min(rows.x.shape)))
        r = rows.y_less_offset.copy()

        # QR of blocks that fit the cache, then of their stacked triangles.
        def decompose(block: slice) -> Floats:
            centred = rows.x[block]
            r[block] -= centred @ prior_means
            q, triangle = np.linalg.qr(centred if root is None else centred * root[block])
            u[block, : q.shape[1]] = q
            return triangle

        triangles = in_threads("Fitting", decompose, blocks)
        with np.errstate(over="ignore"):
            left, d, v = _svd(np.vstack(triangles) * prior_sds)
        parts = np.split(left, np.cumsum([len(triangle) for triangle in triangles[:-1]], dtype=int))
        for block, part in zip(blocks, parts, strict=True):
            u[block] = u[block, : len(part)] @ part
        if root is not None:
            u /= root

        count = weighted.count(r, weights)
        c, e = np.zeros_like(d), r
        # The second pass removes what rounding left of the first, which matters for a large r.
        for _ in range(2):
            along = (e if weights is None else weights * e) @ u
            c, e = c + along, e - u @ along
        if count == len(d):
            e = np.zeros_like(e)
        rss = float(weighted.total(e * e, weights))
        return cls(rows, prior_means, prior_sds, u, d, v, c, e, rss, count)

    def of_rows(self, span: slice) -> "Spectrum":
        """Return the same posterior, with only some rows at hand."""
        return replace(self, rows=self.rows[span], u=self.u[span], e=self.e[span])

    @cached_property
    def free(self) -> Floats:
        """Each row's 1 - leverage, under flat priors."""
        return 1 - np.einsum("ij,ij->i", self.u, self.u)

    def log_likelihood(self, sigma: Floats) -> Floats:
        """Return the log marginal likelihood of each sigma, less a constant."""
        total = sigma**2 + self.d[:, None] ** 2
        misfit = self.rss / sigma**2 + self.c**2 @ (1 / total)
        return self.log_normaliser(sigma) - misfit / 2

    def log_normaliser(self, sigma: Floats) -> Floats:
        """Return the part of the log-likelihood that does not depend on the outcome."""
        spreads = np.log(sigma**2 + self.d[:, None] ** 2).sum(axis=0)
        return -(self.count - len(self.d)) * np.log(sigma) - spreads / 2

    def shrinkage(self, sigma: Floats) -> Floats:
        """Return the posterior variance of V'theta, whose prior's is 1, as directions x sigmas."""
        return sigma**2 / (sigma**2 + self.d[:, None] ** 2)

    def conditional_mean(self, sigma: Floats) -> Floats:
        """Return the posterior mean of V'theta, as directions x sigmas."""
        return (self.d * self.c)[:, None] / (sigma**2 + self.d[:, None] ** 2)

    def draw_coefficients(self, sigma: Floats, rng: np.random.Generator) -> Floats:
        """Return coefficients x draws, with one draw given each sigma."""
        noise = rng.standard_normal((len(self.d), len(sigma)))
        theta = self.v @ (self.conditional_mean(sigma) + np.sqrt(self.shrinkage(sigma)) * noise)
        if len(self.d) < len(self.v):
            theta += self.unseen_part(rng.standard_normal(theta.shape))
        return self.prior_means[:, None] + self.prior_sds[:, None] * theta

    def unseen_part(self, vectors: Floats) -> Floats:
        """Project vectors on the design's null space, of which the data say nothing."""
        for _ in range(2):
            vectors = vectors - self.v @ (self.v.T @ vectors)
        return vectors


def is_graded(norms: Floats) -> bool:
    """Return whether columns differ so much in size that an ordinary SVD would lose digits."""
    return bool(norms.max() > _GRADED * norms[norms > 0].min(initial=np.inf))


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the thin SVD's U, d and V, accurate however much the columns differ in size."""
    norms = np.abs(matrix).max(axis=0)
    if not norms.max() < _LARGEST_NORM:
        raise PriorError("A coefficient's prior is too wide to compute with. Give a smaller sd.")
    if not is_graded(norms):
        left, d, right = np.linalg.svd(matrix, full_matrices=False)
        return left, d, right.T

    from scipy.linalg.lapack import dgejsv

    wide = matrix.shape[0] < matrix.shape[1]
    # Jacobi's method, pivoting rows and columns (joba=2), truncating and perturbing nothing.
    d, left, right, work, _, status = dgejsv(matrix.T if wide else matrix, joba=2, jobr=0, jobp=1)
    if status:
        raise np.linalg.LinAlgError("The singular value decomposition did not converge")
    d = d * (work[0] / work[1])
    return (right, d, left) if wide else (left, d, right)
