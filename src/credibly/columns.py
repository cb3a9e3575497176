"""What is known of a block's columns: their names, their sizes, and how they were centred."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.curve import CurveDesign
from credibly.rows import Times
from credibly.structure import Hyperparameter, Label, Structure

# The relative errors that our own arithmetic can leave, and that of a file with 15 digits.
_OWN_ROUNDING, _ROUNDING = 8 * np.finfo(float).eps, 128 * np.finfo(float).eps


def without_residue(total: Floats, size: Floats | float) -> Floats:
    """Return a sum of terms of about this `size`, with exactly 0 wherever they cancel."""
    if np.iscomplexobj(total):  # A derivative's complex step is smaller than any residue.
        return np.asarray(total)
    return np.where(np.abs(total) < _OWN_ROUNDING * size, 0.0, total)


def mean_and_sd(values: Floats, weights: Floats | None) -> tuple[float, float]:
    """Return the mean and sd. Values that differ only by rounding, as 0.3 and 0.1 + 0.2, tie."""
    lowest, highest = values.min(), values.max()
    peak = max(-lowest, highest)
    if not highest - lowest > _ROUNDING * peak:
        return float(lowest), 0.0
    count = len(values) if weights is None else weights.sum()
    mean = values.mean() if weights is None else weights @ values / count
    # Deviations are divided by the peak, so that no square overflows.
    relative = (values - mean) / peak
    squares = relative @ (relative if weights is None else weights * relative)
    return float(mean), float(peak * np.sqrt(squares / (count - 1)))


@dataclass(frozen=True, eq=False)
class Centring:
    """The linear map from the centred columns that a model uses to those that a formula names.

    Named column k is centred column k plus `shares[j][k]` of each centred column j. Those j are
    of a lower degree than k, and `order` lists the columns by degree. If the centred columns can
    add up to 1, `constant` has the multiples that do.

    `means` and `sds` are the centred columns'. `never_varies` marks named columns. The intercept
    that a user's prior is for has each named column at its `plain_means`; they are None where that
    is the centred intercept itself. If a family's own parameters have taken the intercept's place,
    `absorbed` is how much of it each named column holds.
    """

    intercept: bool
    order: tuple[int, ...]
    shares: dict[int, Floats]
    constant: Floats | None
    means: Floats
    sds: Floats
    peaks: Floats
    never_varies: tuple[int, ...]
    plain_means: Floats | None = None
    absorbed: Floats | None = None

    @classmethod
    def unchanged(cls, x: Floats, intercept: bool, precisions: Floats | None) -> "Centring":
        """Return the centring of columns that are used as the formula names them."""
        # The precisions are rescaled, so that tiny ones still count as several observations.
        weights = None if precisions is None else 2 * precisions / precisions.mean()
        means, sds = np.transpose([mean_and_sd(column, weights) for column in x.T])
        peaks, same = np.abs(x).max(axis=0), tuple(np.flatnonzero(sds == 0).tolist())
        return cls(intercept, tuple(range(len(sds))), {}, None, means, sds, peaks, same)

    def without_intercept(self) -> "Centring":
        return Centring(
            intercept=False,
            order=tuple(j - 1 for j in self.order if j),
            shares={j - 1: row[1:] for j, row in self.shares.items() if j},
            constant=None,
            means=self.means[1:],
            sds=self.sds[1:],
            peaks=self.peaks[1:],
            never_varies=tuple(j - 1 for j in self.never_varies if j),
            absorbed=self.shares.get(0, np.zeros_like(self.sds))[1:],
        )

    @property
    def units(self) -> Floats:
        """A typical change in each column: its sd, or 1 if it has none."""
        return np.where(self.sds > 0, self.sds, 1.0)

    @property
    def sizes(self) -> Floats:
        """A typical value of each column, or 1 if it is all zeros."""
        sizes = np.hypot(self.means, self.sds)
        return np.where(sizes > 0, sizes, 1.0)


class WorkingRows(NamedTuple):
    """A term's partial `residuals` in the rows at some `places`, on the scale of its predictor.

    They have these `precisions`, and stand for so many `observations`.
    """

    places: Ints
    residuals: Floats
    precisions: Floats
    observations: float


@dataclass(frozen=True, eq=False, kw_only=True)
class LatentTerm:
    """Effects u that add Zu to a predictor, and have a Gaussian prior: a random effect, a smooth.

    Each of the `levels` has one unnamed effect, or the named `effects`, which may be `correlated`.
    The `structure` relates the levels to each other. A subclass gives Z for any rows, in one of
    two ways. Either `codes` puts each row in one level, whose effects multiply the row's `values`;
    or the term `is_basis`, and its `values` have a column for each level.
    """

    # A grouping's levels are a sample from a population, so `groups=` applies to them.
    is_grouping: ClassVar[bool] = False
    is_basis: ClassVar[bool] = False
    # The default prior of its sd is this many times as wide as a random effect's.
    reach: ClassVar[float] = 1.0
    # That prior has a normal's tail, if the data often set the sd no upper limit.
    has_open_sd: ClassVar[bool] = False

    name: str
    levels: tuple[str, ...]
    structure: Structure
    effects: tuple[str, ...] = ()
    correlated: bool = False
    # How the columns of named effects were centred.
    centring: Centring | None = None
    # Its position in `Formula.groups` if it is a grouping, and otherwise in `Formula.curves`.
    number: int = 0
    # Group terms with the same tie, the p of (1 | p | g), have correlated effects.
    tie: str = ""

    def values(self, scope: Any) -> Floats:
        """Return the columns that its effects multiply, for the rows of a formula's `Scope`."""
        return np.ones((len(scope.index), 1))

    def codes(self, scope: Any) -> tuple[Ints | None, tuple[Label, ...]]:
        """Return each row's level, and the labels of new levels, which follow the fitted ones."""
        return None, ()

    def edf(self, values: Floats, effects: Floats) -> float | None:
        """Return the effective degrees of freedom, if the term reports them.

        `values` are draws of its parameters, the sd first, and `effects` are the same draws'.
        """
        return None

    def caution(self, edf: float, values: Floats) -> str | None:
        """Return a note for the printout, if its degrees of freedom or parameters call for one."""
        return None

    def resized(self, values: Floats) -> dict[str, Any]:
        """Return what to learn in place of its basis, if that is too small for these parameters."""
        return {}

    def finer(
        self,
        values: Floats,
        priors: Mapping[str, Any],
        scope: Any,
        working: Callable[[], WorkingRows | None],
    ) -> dict[str, Any]:
        """Return what to learn in place of its basis, if the residuals show detail past it."""
        return {}

    def require_adequate(self, values: Floats) -> None:
        """Raise if its basis, after any resizing, is still too small for these parameters."""

    def points_along(self, column: str, extent: float) -> float:
        """Return how many points over a column's `extent` miss none of the term's bends."""
        return 0.0

    @property
    def intercept_in_words(self) -> str | None:
        """A name for what varies among the levels, if it is not simply their intercept."""
        return None

    @property
    def in_words(self) -> str:
        """The words for the term, or for a grouping's deviations, in a paper's methods."""
        return f"a latent Gaussian field with {len(self.levels):,} levels"

    @property
    def times(self) -> Times | None:
        """Each level's series and step, if the levels follow an autoregression."""
        return None

    @property
    def new_level(self) -> str:
        """The end of the sentence "These rows are ...", for rows at a level that was not fitted."""
        return f"at a new level of {self.name}, whose effect is drawn given the fitted ones"

    @property
    def width(self) -> int:
        """The number of effects in each level."""
        return len(self.effects) or 1

    @property
    def size(self) -> int:
        """The number of effects in all the levels."""
        return len(self.levels) * self.width

    @property
    def free_levels(self) -> int:
        """The number of the structure's unconstrained coordinates."""
        basis = self.structure.null_space
        return len(self.levels) if basis is None else basis.shape[1]

    @property
    def label(self) -> str:
        """The term's name with those of its effects, which tells it from any other term."""
        return f"{self.name}:{','.join(self.effects)}" if self.effects else self.name

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({self.name}:{effect})" for effect in self.effects] or [f"sd({self.name})"]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The row and column of each correlation, below the diagonal and row by row."""
        return [(i, j) for i in range(self.width * self.correlated) for j in range(i)]

    @property
    def cor_names(self) -> list[str]:
        return [f"cor({self.name}:{self.effects[j]},{self.effects[i]})" for i, j in self.pairs]

    @property
    def hyperparameters(self) -> dict[str, Hyperparameter]:
        """The structure's own parameters, by the names that a fit reports."""
        return {f"{each.name}({self.label})": each for each in self.structure.hyperparameters}


@dataclass(frozen=True, eq=False)
class BlockDesign:
    """One block of a formula: the coefficients of a `parameter`, or a latent `term`.

    `key` names it in a model, and `source` finds its columns among those of any rows.
    """

    key: str
    source: str
    parameter: str
    names: tuple[str, ...]
    centring: Centring
    term: LatentTerm | None = None
    # The non-linear terms that add to the same parameter as these coefficients.
    curves: tuple[CurveDesign, ...] = ()
    # Each column's unit for a default prior, where that is not its spread in the rows; else 0.
    prior_units: tuple[float, ...] = ()

    @property
    def has_level(self) -> bool:
        """Whether its columns or its curve can shift every row by the same amount."""
        return self.centring.constant is not None or any(each.has_level for each in self.curves)

    def without_intercept(self) -> "BlockDesign":
        centring, units = self.centring.without_intercept(), self.prior_units[1:]
        return replace(self, names=self.names[1:], centring=centring, prior_units=units)

    def shared_with(self, parameter: str, prefix: str, first_group: int) -> "BlockDesign":
        """Return these columns for another parameter, whose groups count from `first_group`."""
        names, term, key = tuple(prefix + name for name in self.names), self.term, parameter
        if term:
            key = f"{self.key} of {parameter}"
            named = replace(term, name=prefix + term.name)
            term = replace(term, effects=names) if term.effects else named
        if term and term.is_grouping:
            term = replace(term, number=first_group + term.number)
            key = term_key(term.number)
        return replace(self, key=key, parameter=parameter, names=names, term=term)


def term_key(number: int) -> str:
    return f"term {number}"
