"""Group terms that share a label, as in (1 | p | g): one block that adds to several predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from credibly.arrays import Bools
from credibly.columns import Centring, LatentTerm
from credibly.model.basis import Basis
from credibly.model.blocks import Form, LatentBlock
from credibly.model.predictor import Predictor
from credibly.priors import PredictorScale, defaults
from credibly.rows import Columns, Rows


class _Part(NamedTuple):
    parameter: str
    block: LatentBlock


@dataclass(frozen=True, eq=False)
class SharedBlock(LatentBlock):
    """The effects of several group terms, the `parts`, with one covariance within each level."""

    parts: tuple[_Part, ...]

    @classmethod
    def joining(cls, parts: Sequence[_Part]) -> "SharedBlock":
        """Join group terms in one block. Each sd keeps the default prior of its own predictor."""
        blocks = [part.block for part in parts]
        centring = _side_by_side([block.basis.centring for block in blocks])
        effects = tuple(effect for block in blocks for effect in block.term.effects)
        joint = replace(blocks[0].term, effects=effects, centring=centring, correlated=True)
        sds = (sd for block in blocks for sd in block.parameters[: block.term.width])
        parameters = [replace(sd, term=joint.label) for sd in sds]
        parameters += defaults.latent_parameters(joint, PredictorScale(0, 1, 1))[joint.width :]
        first, basis = blocks[0], Basis(centring, {})
        return cls(first.key, tuple(parameters), first.source, basis, joint, tuple(parts))

    @property
    def form(self) -> Form:
        is_in_one = len({part.parameter for part in self.parts}) == 1
        return super().form if is_in_one else Form.SHARED

    @property
    def sources(self) -> list[str]:
        return [part.block.source for part in self.parts]

    def effects_in(self, parameter: str) -> Bools:
        return np.array([own == parameter for own, b in self.parts for _ in b.term.effects])

    def terms_in(self, parameter: str) -> list[LatentTerm]:
        return [block.term for own, block in self.parts if own == parameter]

    def columns_in(self, rows: Rows) -> Columns | None:
        """Return the parts' columns side by side, with zeros for any that the rows do not need."""
        found = [rows.columns.get(source) for source in self.sources]
        if (some := next(filter(None, found), None)) is None:
            return None
        values = [
            own.values if own else np.zeros((len(some.values), part.block.term.width))
            for own, part in zip(found, self.parts, strict=True)
        ]
        return replace(some, values=self.basis.columns(np.hstack(values)))

    def columns_for(self, parameter: str, columns: Columns) -> Columns:
        return replace(columns, values=columns.values * self.effects_in(parameter))


def with_shared_blocks(predictors: Sequence[Predictor]) -> list[Predictor]:
    """Return the predictors with one block in place of all the terms that have the same `tie`."""
    every = [inner for each in predictors for inner in (each, *each.inner)]
    blocks = {block.key: block for each in every for block in each.blocks}
    tied: dict[str, list[_Part]] = {}
    for part in (_Part(each.parameter, block) for each in every for block in each.groups):
        tied.setdefault(part.block.term.tie, []).append(part)
    for parts in (parts for tie, parts in tied.items() if tie and len(parts) > 1):
        blocks |= dict.fromkeys((part.block.key for part in parts), SharedBlock.joining(parts))
    return [each.with_blocks(blocks) for each in predictors]


def _side_by_side(centrings: Sequence[Centring]) -> Centring:
    """Return the centring of several blocks' columns together, in which each keeps its own."""
    ends = np.cumsum([len(each.sds) for each in centrings]).tolist()
    placed = list(zip(centrings, [0, *ends], ends, strict=False))
    return Centring(
        intercept=centrings[0].intercept,
        order=tuple(first + j for each, first, _ in placed for j in each.order),
        shares={
            first + j: np.pad(row, (first, ends[-1] - end))
            for each, first, end in placed
            for j, row in each.shares.items()
        },
        constant=None,
        means=np.concatenate([each.means for each in centrings]),
        sds=np.concatenate([each.sds for each in centrings]),
        peaks=np.concatenate([each.peaks for each in centrings]),
        never_varies=tuple(first + j for each, first, _ in placed for j in each.never_varies),
    )
