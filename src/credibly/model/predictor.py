"""The predictor of one parameter: a sum of blocks, with any curve of further predictors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Floats
from credibly.columns import LatentTerm
from credibly.expression import Expression
from credibly.families import Link
from credibly.model.blocks import Block, LatentBlock, PlainBlock
from credibly.model.posterior import Posterior
from credibly.rows import Columns, Rows
from credibly.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class Curve:
    """An `expression` of some `parameters`, each a predictor of its own, and of the rows' data.

    Of two parameters that could swap, `order` has the lesser first. A curve that `has_level` takes
    the place of an intercept, as nl() does. One of mo() terms alone does not.
    """

    expression: Expression
    parameters: tuple["Predictor", ...]
    order: tuple[str, ...]
    has_level: bool

    @cached_property
    def columns(self) -> list[str]:
        """The names under which the rows hold its data, among their offsets."""
        own = {each.parameter for each in self.parameters}
        return [name for name in self.expression.names if name not in own]

    def leaves(self, rows: Rows, posterior: Posterior, seed: int) -> dict[str, Floats]:
        """Return all that its expression reads, as arrays that broadcast to rows x draws."""
        return {name: rows.offsets[name][:, None] for name in self.columns} | {
            each.parameter: each.eta(rows, posterior, seed)
            if each.blocks
            else posterior.constant(each.parameter)
            for each in self.parameters
        }


@dataclass(frozen=True, eq=False)
class Predictor:
    """A parameter of a family or a curve. Its `link` is the sum of `blocks`, offset and `curve`.

    With no blocks it is a constant, which the model draws on its natural scale, unless it
    `is_known`: then it is each row's standard error.
    """

    parameter: str
    link: Link
    blocks: tuple[Block, ...] = ()
    is_known: bool = False
    curve: Curve | None = None

    @property
    def inner(self) -> list["Predictor"]:
        """The parameters of its curve, and of their curves in turn."""
        own = self.curve.parameters if self.curve else ()
        return [*own, *(inner for each in own for inner in each.inner)]

    @cached_property
    def expression(self) -> Expression:
        """The predictor's eta, as a function of the data and of each `linear` part or constant."""
        own = Expression.of(self.parameter)
        if self.curve is None:
            return own
        inner = {each.parameter: each.expression for each in self.curve.parameters}
        return Expression.total([own, self.curve.expression.substituted(inner)])

    def with_blocks(self, blocks: Mapping[str, Block]) -> "Predictor":
        """Return the predictor with each block, and each of its curve's, replaced by key."""
        if curve := self.curve:
            curve = replace(
                curve, parameters=tuple(p.with_blocks(blocks) for p in curve.parameters)
            )
        own = dict.fromkeys(blocks[each.key] for each in self.blocks)
        return replace(self, blocks=tuple(own), curve=curve)

    @property
    def is_constant(self) -> bool:
        return not (self.blocks or self.is_known)

    @property
    def coefficients(self) -> PlainBlock:
        return next(block for block in self.blocks if isinstance(block, PlainBlock))

    @property
    def latent(self) -> list[LatentBlock]:
        return [block for block in self.blocks if isinstance(block, LatentBlock)]

    @property
    def groups(self) -> list[LatentBlock]:
        return [block for block in self.latent if block.term.is_grouping]

    @property
    def group_terms(self) -> list[LatentTerm]:
        """The random effects as this parameter's own formula writes them."""
        return [term for block in self.groups for term in block.terms_in(self.parameter)]

    def columns_in(self, rows: Rows) -> list[tuple[Block, Columns]]:
        """Return each block beside its columns, but for the terms that the rows leave out.

        Any other block without columns raises, since to pass over it would give wrong numbers.
        """
        blocks = [block for block in self.blocks if block.key not in rows.left_out]
        for block in (block for block in blocks if block.key not in rows.columns):
            raise RuntimeError(f"The rows have no columns for {block.key!r}, in {self.parameter}.")
        return [(block, self.columns_of(block, rows)) for block in blocks]

    def columns_of(self, block: Block, rows: Rows) -> Columns:
        """Return the columns by which one of its blocks, which others may share, adds to it."""
        return block.columns_for(self.parameter, rows.columns[block.key])

    def eta(self, rows: Rows, posterior: Posterior, seed: int) -> Floats:
        """Return the parameter on the link's scale, as rows x draws. An undefined curve is NaN."""
        eta = self.linear(rows, posterior, seed)
        if self.curve:
            eta += self.curve.expression.value(self.curve.leaves(rows, posterior, seed))
        return eta

    @one_blas_thread()
    def linear(self, rows: Rows, posterior: Posterior, seed: int) -> Floats:
        """Return the sum of its blocks and any offset, as rows x draws."""
        eta, *rest = (
            block.contribution(columns, posterior.blocks[block.key], seed)
            for block, columns in self.columns_in(rows)
        )
        for part in rest:
            eta += part
        if self.parameter in rows.offsets:
            # New groups in a curve's parameter give it an offset for each draw.
            eta += rows.offsets[self.parameter].reshape(len(eta), -1)
        return eta

    def values(self, rows: Rows, posterior: Posterior, seed: int) -> Floats:
        """Return the parameter itself: rows x draws, or for a constant, draws."""
        if self.is_known:
            se = np.full(len(rows), np.nan) if rows.response.se is None else rows.response.se
            return np.broadcast_to(se[:, None], (len(rows), posterior.size))
        if not self.blocks:
            return posterior.constant(self.parameter)
        values = self.link.mean(self.eta(rows, posterior, seed))
        # A probability that rounded to 0 or 1 would make some outcomes impossible.
        return values.clip(1e-300, np.nextafter(1, 0)) if self.link.is_to_probability else values
