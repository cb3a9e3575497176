"""The field x: every parameter but the latent terms' sds, correlations and other hyperparameters.

First come the effects of the terms that put each row in a level, whose design is sparse. The rest
are dense: the effects of bases, and then the coefficients and constants, unconstrained.
"""

from typing import Any, NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.engines.coordinates import names_outside_latent_terms
from credibly.engines.latent import StackedEffects, design_of
from credibly.engines.sampler.starts import Starts
from credibly.engines.split.shares import FieldCoordinates
from credibly.model import Model, Predictor
from credibly.rows import Rows


class Design(NamedTuple):
    """One predictor's design: a `sparse` matrix for the field's sparse part, and `dense` columns.

    The dense columns multiply the `places`, which count from the start of the field's dense part.
    """

    sparse: Any
    dense: Floats
    places: Ints


class Field:
    """The places of a model's parameters in x, and the design of each predictor with a formula.

    Of x's `size` coordinates, the first `sparse_size` are the sparse part, and the first `latent`
    are effects.
    """

    def __init__(self, model: Model, rows: Rows, starts: Starts) -> None:
        self.model, self.rows, self.spreads = model, rows, starts.spreads
        # Terms with the most levels come first, which keeps a Cholesky factor sparse.
        self.terms = sorted(model.latent, key=lambda b: (b.term.is_basis, -b.term.free_levels))
        self.effects = StackedEffects(self.terms)
        self.spans, self.latent = self.effects.spans, self.effects.size
        ends = (self.spans[b.key].stop for b in self.terms if not b.term.is_basis)
        self.sparse_size = max(ends, default=0)
        self.names = names_outside_latent_terms(model)
        self.scalars = FieldCoordinates(model, self.names, starts)
        self.size = self.latent + len(self.names)
        self.designs = {k: self._design(p) for k, p in enumerate(model.predictors) if p.blocks}

    def dense_place(self, name: str) -> int:
        """Return a coefficient's or a constant's place in the field's dense part."""
        return self.latent - self.sparse_size + self.names.index(name)

    def _design(self, predictor: Predictor) -> Design:
        block, levels = predictor.coefficients, [b for b in predictor.latent if not b.term.is_basis]
        dense = [predictor.columns_of(block, self.rows).values]
        places = [self.dense_place(name) for name in block.names]
        for basis in (each for each in predictor.latent if each.term.is_basis):
            dense.append(design_of(basis, predictor, self.rows))
            span = self.spans[basis.key]
            places += range(span.start - self.sparse_size, span.stop - self.sparse_size)
        by_level = self.effects.design(levels, predictor, self.rows)[:, : self.sparse_size]
        return Design(by_level, np.hstack(dense), np.array(places, int))
