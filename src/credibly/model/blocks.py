"""The parts of a predictor. Each knows its parameters, its priors and what it adds to a row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import Any, Self

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.columns import BlockDesign, LatentTerm
from credibly.model.basis import Basis
from credibly.model.covariance import cholesky_root, partial_priors, sds_and_correlations
from credibly.priors import Parameter, PredictorScale, Prior, defaults
from credibly.rows import MEAN, Columns, Rows
from credibly.seeds import generator
from credibly.structure import Independent, Label

Priors = Mapping[str, Prior]


class Form(Enum):
    """The mathematical form of a block. An engine lists the forms that it can draw."""

    COEFFICIENTS = auto()  # Columns times coefficients, each with a prior of its own.
    CONSTANT = auto()  # A parameter of the family that is the same in every row.
    EXCHANGEABLE = auto()  # Random effects: a level for each row, and independent levels.
    LATENT = auto()  # Any other Gaussian effects, with a sparse design and prior precision.
    CORRELATION = auto()  # Errors that are correlated within a subject.
    CURVE = auto()  # No block's: a predictor adds a non-linear expression of other predictors.
    SHARED = auto()  # Random effects that are correlated across several predictors.
    SHRINKAGE = auto()  # The hyperparameters of a horseshoe or R2D2 prior.


@dataclass(frozen=True, eq=False)
class BlockDraws:
    """One block's draws, which run along the last axis of each array.

    `values` are of the quantities that its priors are for. A latent term also has its levels'
    `effects`, as levels x effects, and the Cholesky factor, `root`, of their covariance Σ.
    """

    values: Floats
    effects: Floats
    root: Floats

    @classmethod
    def of(cls, values: Floats) -> "BlockDraws":
        """Return the draws of a block that has no latent effects."""
        none = np.empty((0, 0, values.shape[1]))
        return cls(values, none, none)

    def __post_init__(self) -> None:
        # A product's last digit depends on the memory layout, which a saved fit does not keep.
        for name, values in vars(self).items():
            object.__setattr__(self, name, np.ascontiguousarray(values))

    def take(self, draws: Ints) -> "BlockDraws":
        return BlockDraws(*(values[..., draws] for values in vars(self).values()))

    def averaged(self) -> "BlockDraws":
        return BlockDraws(*(values.mean(axis=-1, keepdims=True) for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Block:
    """Some of a model's `parameters`. `key` finds its draws, and its columns in any rows."""

    key: str
    parameters: tuple[Parameter, ...]

    @property
    def form(self) -> Form | None:
        """The form that the block offers to the engines. None of them takes a block with none."""
        return None

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def under(self, priors: Priors) -> Self:
        """Return the block, set to draw the quantities that these priors are stated for."""
        return self

    def columns_in(self, rows: Rows) -> Columns | None:
        """Return the columns that its draws multiply, or None if a design's rows have none."""
        return None

    def columns_for(self, parameter: str, columns: Columns) -> Columns:
        """Return its columns as they add to one predictor, with zeros for those of any other."""
        return columns

    def contribution(self, columns: Columns, draws: BlockDraws, seed: int) -> Floats:
        """Return what it adds to its predictor, as rows x draws."""
        coefficients = self.coefficients(draws)
        assert coefficients is not None
        return columns.values @ coefficients

    def coefficients(self, draws: BlockDraws) -> Floats | None:
        """Return columns x draws, if every row has the same coefficients for its columns."""
        return None

    def reported(self, draws: BlockDraws) -> Floats:
        """Return its parameters x draws, as the formula names them."""
        return draws.values

    def draw_prior(self, priors: Priors, size: int, rng: np.random.Generator) -> BlockDraws:
        drawn = [priors[name].draw(rng, size) for name in self.names]
        return BlockDraws.of(np.reshape(drawn, (-1, size)))

    def log_prior(self, priors: Priors, draws: BlockDraws) -> Floats:
        """Return the log prior density of its parameters in each draw, less a constant."""
        each = zip(self.names, draws.values, strict=True)
        return sum(
            (priors[name].log_kernel(v) for name, v in each), np.zeros(draws.values.shape[1])
        )


@dataclass(frozen=True, eq=False)
class ConstantBlock(Block):
    """A parameter that is the same in every row, and is drawn on its natural scale."""

    form = Form.CONSTANT


@dataclass(frozen=True, eq=False)
class _CentredBlock(Block):
    source: str
    basis: Basis

    def columns_in(self, rows: Rows) -> Columns | None:
        if (columns := rows.columns.get(self.source)) is None:
            return None
        first = int(self.basis.centring.absorbed is not None)
        return replace(columns, values=self.basis.columns(columns.values[:, first:]))


@dataclass(frozen=True, eq=False)
class PlainBlock(_CentredBlock):
    """The fixed effects of a predictor: columns with one coefficient each."""

    form = Form.COEFFICIENTS

    @classmethod
    def of(cls, design: BlockDesign, scale: PredictorScale) -> "PlainBlock":
        centring, are_slopes = design.centring, design.source == MEAN
        parameters = defaults.coefficient_parameters(design, scale, are_slopes)
        return cls(design.key, tuple(parameters), design.source, Basis(centring, centring.shares))

    def under(self, priors: Priors) -> Self:
        centring = self.basis.centring
        is_centred = [priors[p.name].centred or not p.has_origin for p in self.parameters]
        additions = {j: row for j, row in centring.shares.items() if is_centred[j]}
        if centring.plain_means is not None and not is_centred[0]:
            additions[0] = centring.plain_means
        return replace(self, basis=Basis(centring, additions))

    def coefficients(self, draws: BlockDraws) -> Floats:
        return draws.values

    def reported(self, draws: BlockDraws) -> Floats:
        return self.basis.named(draws.values)

    def absorbed(self, draws: BlockDraws) -> Floats | float:
        """Return what centring has taken from eta, where no intercept gives it back."""
        shares = self.basis.centring.absorbed
        return 0.0 if shares is None else shares @ self.reported(draws)


@dataclass(frozen=True, eq=False)
class LatentBlock(_CentredBlock):
    """A latent term. Its parameters are the sds, the correlations, and then the structure's."""

    term: LatentTerm

    @classmethod
    def of(cls, design: BlockDesign, scale: PredictorScale) -> "LatentBlock":
        assert design.term is not None
        parameters = tuple(defaults.latent_parameters(design.term, scale))
        return cls(design.key, parameters, design.source, Basis(design.centring, {}), design.term)

    @property
    def is_exchangeable(self) -> bool:
        """Whether each row is in one level, and the levels are independent of each other."""
        return isinstance(self.term.structure, Independent) and not self.term.is_basis

    @property
    def form(self) -> Form:
        return Form.EXCHANGEABLE if self.is_exchangeable else Form.LATENT

    @property
    def sources(self) -> list[str]:
        """The keys of its columns among those of a design's rows."""
        return [self.source]

    def effects_in(self, parameter: str) -> Bools:
        """Return which of a level's effects add to one of the predictors that it is in."""
        return np.ones(self.term.width, bool)

    def terms_in(self, parameter: str) -> list[LatentTerm]:
        """Return the terms that it stands for in the formula of one of its predictors."""
        return [self.term]

    def effect_name(self, place: int) -> str:
        """Return the name of a latent effect, counting level after level."""
        term, (level, effect) = self.term, divmod(place, self.term.width)
        return f"{term.name}[{', '.join([str(term.levels[level]), *term.effects[effect:][:1]])}]"

    def under(self, priors: Priors) -> Self:
        centring, is_centred = self.basis.centring, any(priors[n].centred for n in self.names)
        return replace(self, basis=Basis(centring, centring.shares if is_centred else {}))

    def draws_of(self, effects: Floats, root: Floats, *hyperparameters: Floats) -> BlockDraws:
        """Return the draws that have these effects, this factor of Σ and the structure's values."""
        values = np.vstack([sds_and_correlations(self.term, root), *hyperparameters])
        return BlockDraws(values, effects, root)

    def precision(self, values: Mapping[str, Any]) -> tuple[Sequence[Any], Floats, Any]:
        """Return the prior precision Q = R ⊗ Σ⁻¹ as R's weights, Σ⁻¹ and log |Q| less a constant.

        The parameters' `values` may be symbols, and each correlation's is its partial correlation.
        """
        term, structure = self.term, self.term.structure
        own, root = [values[name] for name in term.hyperparameters], cholesky_root(term, values)
        inverse = np.eye(term.width, dtype=root.dtype)
        for i in range(term.width):
            inverse[i] = (inverse[i] - root[i, :i] @ inverse[:i]) * (1 / root[i, i])
        log_determinant = term.width * structure.log_determinant(*own)
        log_determinant -= 2 * term.free_levels * np.log(root.diagonal()).sum()
        return structure.weights(*own), inverse.T @ inverse, log_determinant

    def contribution(self, columns: Columns, draws: BlockDraws, seed: int) -> Floats:
        """Return Zu. A new level's effects follow from its label, whichever rows are with it."""
        if self.term.is_basis:
            return super().contribution(columns, draws, seed)

        @cache
        def noise(label: Label) -> Floats:
            rng = generator(seed, f"{self.key}: {label!r}")
            return (draws.root * rng.standard_normal(draws.root.shape[1:])).sum(axis=1)

        codes, known = columns.levels, len(self.term.levels)
        effects = draws.effects[np.minimum(codes, known - 1)]
        for code in np.unique(codes[codes >= known]):
            effects[codes == code] = self.term.structure.extend(
                columns.new[code - known], draws.effects, noise, *self.hyperparameters(draws)
            )
        return np.einsum("rk,rkd->rd", columns.values, effects)

    def coefficients(self, draws: BlockDraws) -> Floats | None:
        return draws.effects.reshape(self.term.size, -1) if self.term.is_basis else None

    def reported(self, draws: BlockDraws) -> Floats:
        named = sds_and_correlations(self.term, self.basis.named(draws.root))
        return np.vstack([named, self.term.structure.reported(self.hyperparameters(draws))])

    def reported_effects(self, draws: BlockDraws) -> Floats:
        """Return levels x effects x draws, with the predictors at 0."""
        return self.basis.named(draws.effects.swapaxes(0, 1)).swapaxes(0, 1)

    def draw_prior(self, priors: Priors, size: int, rng: np.random.Generator) -> BlockDraws:
        term, priors = self.term, {**priors, **partial_priors(self.term, priors)}
        drawn = {name: priors[name].draw(rng, size) for name in self.names}
        root = cholesky_root(term, drawn)
        own = np.reshape([drawn[name] for name in term.hyperparameters], (-1, size))
        white = rng.standard_normal((term.free_levels, term.width, size))
        noise = term.structure.correlate(white, own)
        return self.draws_of(np.einsum("abd,lbd->lad", root, noise), root, *own)

    def log_prior(self, priors: Priors, draws: BlockDraws) -> Floats:
        """Return the log prior density of its parameters, which leaves out the latent effects."""
        term, named = self.term, dict(zip(self.names, draws.values, strict=True))
        own = [*term.sd_names, *term.hyperparameters]
        total = np.sum([priors[name].log_kernel(named[name]) for name in own], axis=0)
        for name in term.cor_names[:1]:
            shares = np.diagonal(draws.root).T / draws.values[: term.width]
            total += (priors[name].arguments[0] - 1) * 2 * np.log(shares).sum(axis=0)
        return total

    def hyperparameters(self, draws: BlockDraws) -> Floats:
        """Return the draws of the structure's own parameters."""
        return draws.values[len(draws.values) - len(self.term.structure.hyperparameters) :]
