"""Default priors for coefficients and latent terms.

They are for the centred columns, so a predictor's origin and units change nothing. They take their
scale from the outcome's mean and spread, and `fitting/widening.py` widens those that a large
effect conflicts with.
"""

from dataclasses import dataclass, replace

import numpy as np

from credibly.columns import BlockDesign, LatentTerm
from credibly.priors.assignment import Parameter
from credibly.priors.distributions import Prior

# As in rstanarm, the effect of one sd of a predictor has a prior sd of this many outcome sds.
WIDTH = 2.5


@dataclass(frozen=True)
class PredictorScale:
    """The plausible size of a linear predictor, from which its default priors follow.

    Its average lies within about `width` of `level`, and it varies among rows by about `spread`.
    If that `is_measured`, it is the outcome's own sd, which no part of the model can much exceed.
    A spread of 0 leaves no defaults. `learnt` is a part of some coefficients' names, and the prior
    sd that has been estimated for them.
    """

    level: float
    width: float
    spread: float
    is_measured: bool = False
    learnt: tuple[str, float] | None = None


def coefficient_parameters(
    design: BlockDesign, scale: PredictorScale, are_slopes: bool
) -> list[Parameter]:
    """Return coefficients with normal priors, as rstanarm's if additive with an intercept."""
    centring, units = design.centring, dict(enumerate(design.prior_units))
    sds = WIDTH * scale.spread / centring.units
    if centring.constant is None:
        means = np.zeros_like(sds)
        # With no constant, each column must be able to reach the level by itself, and to cancel
        # what another column adds for lying far from 0.
        distances = np.abs(centring.means) / centring.units * (centring.sds > 0)
        reach = abs(scale.level) + scale.spread * (distances.sum() - distances)
        sds = np.maximum(sds, reach / centring.sizes)
    else:
        means = np.where(centring.constant == 0, 0, scale.level * centring.constant)
    sds[: centring.intercept] = scale.width
    parameters = []
    for j, name in enumerate(design.names):
        is_intercept = j < centring.intercept
        has_origin = centring.plain_means is not None if is_intercept else j in centring.shares
        learnt = scale.learnt[1] if scale.learnt and scale.learnt[0] in name else None
        if units.get(j):
            learnt = float(WIDTH * scale.spread / units[j])
        prior = Prior("normal", (float(means[j]), learnt or float(sds[j])), centred=has_origin)
        parameters.append(
            Parameter(
                name,
                prior if scale.spread > 0 else None,
                is_slope=are_slopes and not is_intercept,
                is_learnt=learnt is not None,
                has_origin=has_origin,
            )
        )
    return parameters


def latent_parameters(term: LatentTerm, scale: PredictorScale) -> list[Parameter]:
    """Return a latent term's sds, its correlations and its structure's hyperparameters.

    Uncorrelated effects are independent with the predictors at 0, so they are never centred.
    """

    def sd_prior(size: float) -> Prior | None:
        if not scale.spread > 0:
            return None
        if scale.is_measured and term.reach == 1:
            return Prior("exponential", (1 / (size * scale.spread),))
        if term.has_open_sd:
            return Prior("normal", (0, WIDTH * scale.spread * size))
        return Prior("student_t", (3, 0, term.reach * WIDTH * scale.spread * size))

    parameters, shares = [], term.centring.shares if term.centring else {}
    sizes = 1 / term.centring.units if term.centring else np.ones(term.width)
    sizes = sizes / np.sqrt(term.structure.variance)
    for j, name in enumerate(term.sd_names):
        has_origin = term.correlated and j in shares
        centred = sd_prior(float(sizes[j]))
        # At 0, an effect also has to cancel what the slopes add on the way to the data.
        added = np.linalg.norm(shares[j] * sizes) if has_origin else 0.0
        parameters.append(
            Parameter(
                name,
                centred and replace(centred, centred=has_origin),
                lower=0,
                has_origin=has_origin,
                term=term.label,
                uncentred_default=sd_prior(float(np.hypot(sizes[j], added))),
            )
        )
    lkj, has_origin = Prior("lkj", (1.0,)), bool(shares)
    correlation = Parameter(
        "",
        replace(lkj, centred=has_origin),
        lower=-1,
        upper=1,
        has_origin=has_origin,
        term=term.label,
        is_correlation=True,
        uncentred_default=lkj,
    )
    parameters += [replace(correlation, name=name) for name in term.cor_names]
    return parameters + [
        Parameter(
            name, Prior.parse(each.prior, name), each.lower, each.upper, drawn_as=each.drawn_as
        )
        for name, each in term.hyperparameters.items()
    ]
