"""How the levels of a latent term depend on each other, as a Gaussian Markov random field.

The precision among levels is R(φ) = Σₖ wₖ(φ) Mₖ: fixed sparse matrices, with weights that are
functions of the structure's own hyperparameters φ (Rue and Held, 2005). A term whose effects have
the covariance Σ within a level has the prior precision Q = R(φ) ⊗ Σ⁻¹.

The field's nodes are the levels, unless `loadings` makes the levels from them. An engine needs
neither: it draws coordinates v of precision Σₖ wₖ(φ) `free_matrices`[k], and the levels are Nv.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credibly.arrays import Floats, SparseFactor
from credibly.symbolic import elimination_tree

# A level that was not fitted: its label in each of the columns that name it.
Label: TypeAlias = tuple[str, ...]
# A function that gives a label its own repeatable normal noise of covariance Σ, as effects x draws.
Noise: TypeAlias = Callable[[Label], Floats]


class Hyperparameter(NamedTuple):
    """A parameter of a structure, with its default prior as text and a value to start from.

    If the structure reports another quantity under its name, `drawn_as` says what the prior is for.
    """

    name: str
    prior: str
    start: float
    lower: float = -math.inf
    upper: float = math.inf
    drawn_as: str = ""


class Structure(ABC):
    """The prior precision R(φ) among a latent term's levels. The term's sds give it its scale.

    `weights` and `log_determinant` take one argument for each of the `hyperparameters`. They may
    use + - * /, powers by a number, and NumPy's exp, log and sqrt, but may not branch on an
    argument: the sampler records their arithmetic once, and differentiates that record. An
    argument may also be an array of draws, and each result is then one too.
    """

    hyperparameters: tuple[Hyperparameter, ...] = ()
    # A typical level's prior variance, as a multiple of Σ.
    variance: float = 1.0

    @abstractmethod
    def matrices(self) -> Sequence[Any]:
        """Return the symmetric matrices Mₖ, each nodes x nodes, as SciPy sparse arrays."""

    def loadings(self) -> Any:
        """Return the sparse levels x nodes that makes levels of nodes, or None if they are one."""
        return None

    def weights(self, *hyperparameters: Any) -> Sequence[Any]:
        """Return the weight wₖ(φ) of each matrix."""
        return [1.0]

    def log_determinant(self, *hyperparameters: Any) -> Any:
        """Return log |R(φ)| on the space that the constraints leave, up to a constant."""
        return 0.0

    def reported(self, hyperparameters: Floats) -> Floats:
        """Return the hyperparameters x draws as a fit reports them."""
        return hyperparameters

    def constraints(self) -> Sequence[Floats]:
        """Return the vectors a for which a'u = 0. R(φ) must be positive definite given these."""
        return []

    @abstractmethod
    def extend(self, label: Label, effects: Floats, noise: Noise, *hyperparameters: Any) -> Floats:
        """Draw a new level's effects, as effects x draws, given the fitted levels' `effects`.

        Two new levels get their joint law by sharing `noise`, since each is drawn by itself.
        """

    @property
    def has_conditionals(self) -> bool:
        """Whether `given_others` applies, so that leave-one-out can integrate a level out."""
        return self.null_space is None

    def given_others(self, effects: Floats, *hyperparameters: Any) -> tuple[Floats, Floats]:
        """Return each level's mean given the others' `effects`, and its variance over Σ.

        The means are levels x effects x draws, and the variances broadcast to levels x draws.
        """
        parts = list(zip(self.weights(*hyperparameters), self.free_matrices, strict=True))
        flat = effects.reshape(len(effects), -1)
        variances: Any = 1 / sum(w * matrix.diagonal()[:, None] for w, matrix in parts)
        pull = sum(w * (matrix.tocsr() @ flat).reshape(effects.shape) for w, matrix in parts)
        return effects - variances[:, None] * pull, variances

    @cached_property
    def null_space(self) -> Any:
        """A sparse N such that the levels are u = Nv for unconstrained v; None if u is v."""
        basis, loadings = self._free_nodes, self.loadings()
        return basis if loadings is None else loadings if basis is None else loadings @ basis

    @cached_property
    def _free_nodes(self) -> Any:
        """A sparse basis for the nodes' values that meet the constraints; None if there are none.

        Each constraint is met exactly, by taking the difference of each node that it involves and
        that node's parent in an elimination tree. N'RN then has a factor nearly as sparse as R's.
        """
        if not len(constraints := self.constraints()):
            return None
        from scipy import sparse

        order, parents = elimination_tree(sum(abs(matrix) for matrix in self.matrices()))
        basis, nodes = sparse.eye_array(len(order), format="csc")[:, order], np.arange(len(order))
        for constraint in constraints:
            a = constraint @ basis
            involved, size = np.flatnonzero(np.abs(a) > 1e-12 * np.abs(a).max()), len(a)
            left = involved[:-1]
            right = involved[nodes[involved].searchsorted(parents[nodes[left]]).clip(max=len(left))]
            step = sparse.eye_array(size, format="csc")
            step -= sparse.csc_array((a[left] / a[right], (right, left)), (size, size))
            is_kept = np.arange(size) != involved[-1]
            basis, nodes = basis @ step[:, is_kept], nodes[is_kept]
        return sparse.csr_array(basis)

    @cached_property
    def free_matrices(self) -> list[Any]:
        """The matrices N'MₖN of the unconstrained coordinates v, in SciPy's COO format."""
        basis = self._free_nodes
        return [(m if basis is None else basis.T @ m @ basis).tocoo() for m in self.matrices()]

    def free_precision(self, weights: Sequence[Any]) -> Any:
        """Return the sparse precision of the unconstrained coordinates, for one set of weights."""
        return sum(w * m.tocsc() for w, m in zip(weights, self.free_matrices, strict=True))

    def constrained(self, free: Floats) -> Floats:
        """Return the levels' effects Nv, from unconstrained coordinates along the first axis."""
        if self.null_space is None:
            return free
        return (self.null_space @ free.reshape(len(free), -1)).reshape(-1, *free.shape[1:])

    def correlate(self, noise: Floats, hyperparameters: Floats) -> Floats:
        """Turn independent noise, as coordinates x effects x draws, into draws of the prior."""

        def drawn(weights: Sequence[Any], white: Floats) -> Floats:
            factor = SparseFactor(self.free_precision(weights))
            return factor.correlate(white.reshape(len(white), -1)).reshape(white.shape)

        touched = [np.unique(matrix.row) for matrix in self.free_matrices]
        if sum(map(len, touched)) > len(noise):
            each = zip(hyperparameters.T, np.moveaxis(noise, 2, 0), strict=True)
            return self.constrained(np.dstack([drawn(self.weights(*at), z) for at, z in each]))
        # Each weight scales coordinates of its own, so one factor serves every draw.
        result = drawn(np.ones(len(touched)).tolist(), noise)
        for own, weight in zip(touched, self.weights(*hyperparameters), strict=True):
            result[own] /= np.sqrt(weight)
        return self.constrained(result)


class Diagonal(Structure):
    """The coefficients of a basis, which are independent but have variances of their own."""

    @abstractmethod
    def diagonals(self) -> Floats:
        """Return the diagonal of each matrix Mₖ, as matrices x coefficients."""

    def matrices(self) -> Sequence[Any]:
        from scipy import sparse

        each = ((row, np.flatnonzero(row)) for row in self.diagonals())
        return [sparse.coo_array((row[at], (at, at)), (len(row),) * 2) for row, at in each]

    def precisions(self, *hyperparameters: Any) -> list[Any]:
        """Return the diagonal of R(φ)."""
        weights = self.weights(*hyperparameters)
        return [sum(weights[k] * share for k, share in own) for own in self._shares]

    def log_determinant(self, *hyperparameters: Any) -> Any:
        return sum(map(np.log, self.precisions(*hyperparameters)))

    def standardised(self, effects: Floats, sd: Floats, *hyperparameters: Floats) -> Floats:
        """Return coefficients x draws, each in units of its prior sd."""
        return effects[:, 0] * np.sqrt(self.precisions(*hyperparameters)) / sd

    def extend(self, label: Label, effects: Floats, noise: Noise, *hyperparameters: Any) -> Floats:
        raise TypeError("A basis has no new levels.")

    @cached_property
    def _shares(self) -> list[list[tuple[int, float]]]:
        return [[(k, x) for k, x in enumerate(own) if x] for own in self.diagonals().T.tolist()]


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
