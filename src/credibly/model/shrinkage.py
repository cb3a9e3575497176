"""The coefficients that share a horseshoe or R2D2 prior, and that prior's own parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from credibly.arrays import Floats
from credibly.columns import mean_and_sd
from credibly.errors import PriorError, listing, quoted
from credibly.families import Family, Link
from credibly.model.blocks import Block, BlockDraws, Form, PlainBlock, Priors
from credibly.model.scale import OutcomeScale
from credibly.priors import Parameter, Prior
from credibly.priors.defaults import WIDTH
from credibly.priors.shrinkage import SharedPrior, shared_prior
from credibly.rows import Rows
from credibly.stats import weighted

SHRINKAGE = "shrinkage prior"


@dataclass(frozen=True, eq=False)
class ShrinkageBlock(Block):
    """The hyperparameters of a shared `prior`. The coefficients stay in their own blocks.

    `units` has the sd of each one's centred column, by name. The coefficients' own sds are not
    kept. The block's prior depends on sigma, so it is drawn and weighed after the other blocks.
    """

    form = Form.SHRINKAGE

    prior: SharedPrior
    units: Mapping[str, float]

    def draw_prior(self, priors: Priors, size: int, rng: np.random.Generator) -> BlockDraws:
        return BlockDraws.of(np.zeros((len(self.names), size)))

    def log_prior(self, priors: Priors, draws: BlockDraws) -> Floats:
        return np.zeros(draws.values.shape[1])

    def draw_into(
        self, blocks: Sequence[Block], drawn: Mapping[str, BlockDraws], rng: np.random.Generator
    ) -> None:
        """Put draws from the prior in place of its own and its coefficients' in `drawn`."""
        drawn[self.key].values[:], sds = self.prior.draw(self._noise(drawn), rng)
        standardised = dict(zip(self.units, rng.normal(0, sds), strict=True))
        for block in blocks:
            for j, name in enumerate(block.names):
                if name in self.units:
                    drawn[block.key].values[j] = standardised[name] / self.units[name]

    def log_hyperprior(self, drawn: Mapping[str, BlockDraws]) -> Floats:
        """Return the hyperparameters' log prior density in each draw, less a constant."""
        return self.prior.log_kernel(drawn[self.key].values, self._noise(drawn))

    def _noise(self, drawn: Mapping[str, BlockDraws]) -> Floats:
        if self.prior.noise is None:
            return drawn["sigma"].values[0]
        return np.full(drawn[self.key].values.shape[1], self.prior.noise)


def with_shrinkage(
    priors: dict[str, Prior],
    blocks: Sequence[Block],
    family: Family,
    link: Link,
    rows: Rows,
    scale: OutcomeScale,
) -> tuple[dict[str, Prior], list[ShrinkageBlock]]:
    """Return the priors with a shrinkage prior's defaults filled in, and its block if any."""
    shared = {name: prior for name, prior in priors.items() if prior.is_shared}
    if not shared:
        return priors, []
    parameters = {each.name: each for block in blocks for each in block.parameters}
    (first, prior), *_ = shared.items()
    for name, other in shared.items():
        if not parameters[name].is_slope:
            raise PriorError(
                f"{quoted(name)} cannot have the prior {other.rounded()}, which is for the "
                f"coefficients of the mean's predictors. Write {{'*': '{other.rounded()}'}}."
            )
        if (other.name, other.arguments) != (prior.name, prior.arguments):
            raise PriorError(
                f"{quoted(first)} has the prior {prior.rounded()} and {quoted(name)} has "
                f"{other.rounded()}, but a model has one shrinkage prior. Give it once, for '*', "
                "and give any coefficient that it should spare a prior such as 'normal(0, 1)'."
            )
    if not scale.predictor.spread > 0:
        raise PriorError(
            f"The outcome never varies in the rows used, so {prior.rounded()} has no scale. Check "
            "the outcome column."
        )
    units: dict[str, float] = {}
    for block in (each for each in blocks if isinstance(each, PlainBlock)):
        _require_level(block, shared)
        each = zip(block.names, block.basis.centring.units.tolist(), strict=True)
        units |= {name: unit for name, unit in each if name in shared}
    has_sigma = family.has_additive_noise(link) and "sigma" in parameters
    whole, arguments = shared_prior(
        prior,
        len(units),
        weighted.count(rows.observed, rows.response.observations),
        WIDTH * scale.predictor.spread,
        None if has_sigma else _noise(family, link, rows, scale),
    )
    filled = {
        name: replace(each, arguments=arguments, centred=parameters[name].has_origin)
        for name, each in shared.items()
    }
    own = tuple(Parameter(name, None, lower=0) for name in whole.hyperparameters)
    return priors | filled, [ShrinkageBlock(SHRINKAGE, own, whole, units)]


def _require_level(block: PlainBlock, shared: Mapping[str, Prior]) -> None:
    """Refuse to shrink the columns that carry the outcome's level, since its 0 is arbitrary."""
    centring = block.basis.centring
    if centring.absorbed is not None or not shared.keys() & set(block.names):
        return
    carrying = block.names
    if centring.constant is not None:
        carrying = [block.names[j] for j in np.flatnonzero(centring.constant)]
    if names := [name for name in carrying if name in shared]:
        raise PriorError(
            f"{shared[names[0]].rounded()} acts on centred columns, and with no intercept "
            f"{listing(names, most=5)} must carry the outcome's level. Remove the 0 or -1 from the "
            "formula."
        )


def _noise(family: Family, link: Link, rows: Rows, scale: OutcomeScale) -> float:
    """Return the sd of one observation on the scale of the link, by the delta method."""
    if not family.models_mean:
        return 2 * link.prior_scale if link.is_to_probability else 1.0
    if family.counts_successes:
        sd = math.sqrt(scale.mean * (1 - scale.mean))
    elif family.has_units:
        sd = scale.noise
    else:
        sd = mean_and_sd(family.working(rows.observed), rows.weights)[1]
    return sd * abs(scale.slope) or 1.0
