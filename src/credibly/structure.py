"""How the levels of a latent term depend on each other, as a Gaussian Markov random field.

The precision among levels is R(φ) = Σₖ wₖ(φ) Mₖ: fixed sparse matrices, with weights that are
functions of the structure's own hyperparameters φ (Rue and Held, 2005). A term whose effects have
the covariance Σ within a level has the prior precision Q = R(φ) ⊗ Σ⁻¹.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credibly.arrays import Floats

# A level that was not fitted: its label in each of the columns that name it.
Label: TypeAlias = tuple[str, ...]
# A function that gives a label its own repeatable normal noise of covariance Σ, as effects x draws.
Noise: TypeAlias = Callable[[Label], Floats]


class Hyperparameter(NamedTuple):
    """A parameter of a structure, with its default prior as text and a value to start from."""

    name: str
    prior: str
    start: float
    lower: float = -math.inf
    upper: float = math.inf


class Structure(ABC):
    """The prior precision R(φ) among a latent term's levels. The term's sds give it its scale.

    `weights` and `log_determinant` take one argument for each of the `hyperparameters`. They may
    use + - * /, powers by a number, and NumPy's exp, log and sqrt, but may not branch on an
    argument: the sampler records their arithmetic once, and differentiates that record.
    """

    hyperparameters: tuple[Hyperparameter, ...] = ()

    @abstractmethod
    def matrices(self) -> Sequence[Any]:
        """Return the symmetric matrices Mₖ, each levels x levels, as SciPy sparse arrays."""

    def weights(self, *hyperparameters: Any) -> Sequence[Any]:
        """Return the weight wₖ(φ) of each matrix."""
        return [1.0]

    def log_determinant(self, *hyperparameters: Any) -> Any:
        """Return log |R(φ)| on the space that the constraints leave, up to a constant."""
        return 0.0

    def constraints(self) -> Sequence[Floats]:
        """Return the vectors a for which a'u = 0. R(φ) must be positive definite given these."""
        return []

    @abstractmethod
    def extend(self, label: Label, effects: Floats, noise: Noise, *hyperparameters: Any) -> Floats:
        """Draw a new level's effects, as effects x draws, given the fitted levels' `effects`.

        Two new levels get their joint law by sharing `noise`, since each is drawn by itself.
        """

    @cached_property
    def null_space(self) -> Any:
        """A sparse N such that u = Nv meets the constraints for any v; None if there are none.

        Each constraint is met exactly, by taking successive differences of the levels that it
        involves. They are taken in the reverse Cuthill-McKee order, which keeps N'RN sparse.
        """
        if not len(constraints := self.constraints()):
            return None
        from scipy import sparse
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        graph = sparse.csr_array(sum(abs(matrix) for matrix in self.matrices()))
        basis = sparse.eye_array(graph.shape[0], format="csc")[:, reverse_cuthill_mckee(graph)]
        for constraint in constraints:
            a = constraint @ basis
            involved, size = np.flatnonzero(np.abs(a) > 1e-12 * np.abs(a).max()), len(a)
            left, right = involved[:-1], involved[1:]
            step = sparse.eye_array(size, format="csc")
            step -= sparse.csc_array((a[left] / a[right], (right, left)), (size, size))
            basis = basis @ step[:, np.arange(size) != involved[-1]]
        return sparse.csr_array(basis)

    @cached_property
    def free_matrices(self) -> list[Any]:
        """The matrices N'MₖN of the unconstrained coordinates v, in SciPy's COO format."""
        basis = self.null_space
        return [(m if basis is None else basis.T @ m @ basis).tocoo() for m in self.matrices()]

    def constrained(self, free: Floats) -> Floats:
        """Return the levels' effects Nv, from unconstrained coordinates along the first axis."""
        if self.null_space is None:
            return free
        return (self.null_space @ free.reshape(len(free), -1)).reshape(-1, *free.shape[1:])

    def correlate(self, noise: Floats, hyperparameters: Floats) -> Floats:
        """Turn independent noise, as coordinates x effects x draws, into draws of the prior."""
        from scipy.sparse.linalg import splu

        result = np.empty_like(noise)
        for draw in range(noise.shape[2]):
            if len(hyperparameters) or not draw:
                parts = zip(
                    self.weights(*hyperparameters[:, draw]), self.free_matrices, strict=True
                )
                precision: Any = sum(w * m for w, m in parts)
                # Without pivoting, LU is LDL' of the matrix in a fill-reducing order.
                lu = splu(precision.tocsc(), "MMD_AT_PLUS_A", 0)
                root = (lu.L * np.sqrt(lu.U.diagonal())).tocsr()[lu.perm_r]
            result[:, :, draw] = lu.solve(root @ noise[:, :, draw])
        return self.constrained(result)


@dataclass(frozen=True, eq=False)
class Independent(Structure):
    """Levels that are independent of each other, as ordinary random effects are: R = I."""

    levels: int

    def matrices(self) -> Sequence[Any]:
        from scipy import sparse

        return [sparse.eye_array(self.levels, format="coo")]

    def extend(self, label: Label, effects: Floats, noise: Noise, *hyperparameters: Any) -> Floats:
        return noise(label)

    def correlate(self, noise: Floats, hyperparameters: Floats) -> Floats:
        return noise
