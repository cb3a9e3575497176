"""What an engine is given, and what it returns."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.families import Family, Link
from credibly.priors import Prior
from credibly.rows import ColumnScales, Rows
from credibly.stats.row_scores import RowScores


@dataclass(frozen=True, eq=False)
class Model:
    """`priors` holds every parameter: `coefficients`, `sigma_coefficients`, and then the others.

    `guesses` are rough values of the coefficients, and `spread` the size of the linear predictor.
    """

    rows: Rows
    family: Family
    link: Link
    coefficients: tuple[str, ...]
    scales: ColumnScales
    sigma_coefficients: tuple[str, ...]
    sigma_scales: ColumnScales | None
    guesses: tuple[Floats, ...]
    spread: float
    priors: dict[str, Prior]

    @property
    def working_rows(self) -> Rows:
        return replace(self.rows, y=self.family.working(self.rows.observed))

    @property
    def is_linear_normal(self) -> bool:
        """Whether the coefficients, and any group effects, can be integrated out."""
        return (
            self.family.normal
            and self.link.name == "identity"
            and not self.sigma_coefficients
            and all(self.priors[name].name == "normal" for name in self.coefficients)
        )

    def normal_priors(self) -> tuple[Floats, Floats]:
        """The coefficients' prior means and sds, where `is_linear_normal`."""
        means, sds = np.array([self.priors[name].arguments for name in self.coefficients]).T
        return means, sds


class ExactScorer(Protocol):
    """Scores of a span of rows, with no Monte Carlo error. Unless `full`, only the `elpd`."""

    def left_out(self, span: slice, full: bool) -> RowScores:
        """Each fitted row, given all the others."""

    def given_all(self, rows: Rows | None, span: slice, full: bool) -> RowScores:
        """New rows, or with None the fitted ones, given all the fitted rows."""


@dataclass(frozen=True, eq=False)
class GroupDraws:
    """`effects` is levels x effects x draws; `root` is their covariance's factor, by draw."""

    effects: Floats
    root: Floats

    def __post_init__(self) -> None:
        # As in Posterior, so that sums run in the same order after saving and loading.
        for name, values in vars(self).items():
            object.__setattr__(self, name, np.ascontiguousarray(values))

    def new_group(self, rng: np.random.Generator) -> Floats:
        """Effects x draws for a group that was not seen."""
        return (self.root * rng.standard_normal(self.root.shape[1:])).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws, chain after chain. Intercepts are at centred predictors.

    `coefficients` is x draws. `trouble` says why the draws cannot be relied on, if so.
    """

    engine: str
    coefficients: Floats
    others: dict[str, Floats]
    groups: tuple[GroupDraws, ...] = ()
    scorer: ExactScorer | None = None
    divergences: int = 0
    trouble: str | None = None

    def __post_init__(self) -> None:
        # A product's last digit depends on the memory layout, which a saved fit does not keep.
        object.__setattr__(self, "coefficients", np.ascontiguousarray(self.coefficients))

    @property
    def size(self) -> int:
        return self.coefficients.shape[1]

    def take(self, draws: Ints) -> "Posterior":
        return replace(
            self,
            coefficients=self.coefficients[:, draws],
            others={name: values[draws] for name, values in self.others.items()},
            groups=tuple(
                GroupDraws(g.effects[..., draws], g.root[..., draws]) for g in self.groups
            ),
        )

    def log_prior(self, model: Model) -> Floats:
        draws = dict(zip(model.coefficients, self.coefficients, strict=True)) | self.others
        total = np.zeros(self.size)
        for name, prior in model.priors.items():
            if prior.name != "lkj":
                total += prior.log_kernel(draws[name])
        for rows, group in zip(model.rows.groups, self.groups, strict=True):
            for name in rows.term.cor_names[:1]:
                sds = np.array([draws[sd] for sd in rows.term.sd_names])
                log_determinant = 2 * np.log(np.diagonal(group.root).T / sds).sum(axis=0)
                total += (model.priors[name].arguments[0] - 1) * log_determinant
        return total

    def reported(self, model: Model) -> Floats:
        """Parameters x draws, in the order of the priors, with ordinary intercepts."""
        others = np.array(
            [self.others[name] for name in list(model.priors)[len(model.coefficients) :]]
        )
        others = others.reshape(-1, self.size)
        if model.sigma_scales is not None:
            count = len(model.sigma_coefficients)
            others[:count] = model.sigma_scales.uncentred(others[:count])
        return np.vstack([model.scales.uncentred(self.coefficients), others])
