"""The field x: every parameter but the latent terms' sds, correlations and other hyperparameters.

First come the effects of the terms that put each row in a level, whose design is sparse. The rest
are dense: the effects of bases, and then the coefficients and constants, unconstrained.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.arrays import Floats, Ints
from credibly.engines.sampler.coordinates import Coordinates
from credibly.engines.sampler.starts import Starts
from credibly.model import LatentBlock, Model, Predictor
from credibly.rows import Columns, Rows


class Design(NamedTuple):
    """What the field adds to one eta: `sparse` times its first part, and `dense` times `places`.

    The places count from the start of the field's dense part.
    """

    sparse: Any
    dense: Floats
    places: Ints


class Field:
    """The places of a model's parameters in x, and the design of each predictor with a formula."""

    def __init__(self, model: Model, rows: Rows, starts: Starts) -> None:
        self.model, self.rows, self.spreads = model, rows, starts.spreads
        # Terms with the most levels come first, which keeps a Cholesky factor sparse.
        self.terms = sorted(model.latent, key=lambda b: (b.term.is_basis, -b.term.free_levels))
        ends = np.cumsum([0, *(b.term.free_levels * b.term.width for b in self.terms)]).tolist()
        self.spans = {b.key: slice(*ends[t : t + 2]) for t, b in enumerate(self.terms)}
        self.apart, self.latent = ends[sum(not b.term.is_basis for b in self.terms)], ends[-1]

        plain = (b for b in model.layout.blocks if not isinstance(b, LatentBlock))
        self.names = [name for block in plain for name in block.names]
        self.scalars = Coordinates(model, self.names, model.priors, starts)
        self.size = self.latent + len(self.names)
        self.designs = {k: self._design(p) for k, p in enumerate(model.predictors) if p.blocks}

    def dense_place(self, name: str) -> int:
        return self.latent - self.apart + self.names.index(name)

    def _design(self, predictor: Predictor) -> Design:
        count, dense, places = len(self.rows), [], []
        coded = sparse.csr_array((count, self.apart))
        for block, columns in predictor.columns_in(self.rows):
            if not isinstance(block, LatentBlock):
                dense.append(columns.values)
                places += [self.dense_place(name) for name in block.names]
                continue
            span, z = self.spans[block.key], _latent_design(block, columns)
            if block.term.is_basis:
                dense.append(z)
                places += range(span.start - self.apart, span.stop - self.apart)
            else:
                coded += sparse.csr_array((z.data, z.indices + span.start, z.indptr), coded.shape)
        return Design(coded, np.hstack([np.empty((count, 0)), *dense]), np.array(places, int))


def _latent_design(block: LatentBlock, columns: Columns) -> Any:
    """Return a term's design for its unconstrained coordinates, counted level after level."""
    term, z = block.term, columns.values
    if not term.is_basis:
        places = columns.levels[:, None] * term.width + np.arange(term.width)
        starts = np.arange(len(z) + 1) * term.width
        z = sparse.csr_array((z.ravel(), places.ravel(), starts), (len(z), term.size))
    if (basis := term.structure.null_space) is None:
        return z
    return z @ sparse.kron(basis, sparse.eye_array(term.width), "csr")
