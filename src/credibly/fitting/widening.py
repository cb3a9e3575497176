"""Widening the default priors that a strong effect conflicts with.

Under a link such as the logit, the outcome's spread does not limit a coefficient, so no fixed scale
suits every table. Where the draws show that a default holds an estimate back, it is made wider and
the model is drawn again. Where the data set no limit, as under separation, the default stays.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.model import Model, Posterior
from credibly.priors import Parameter, Prior, find_name
from credibly.priors.assignment import OTHERS
from credibly.stats import weighted

# A default conflicts with an estimate that is past one of its scales, and this many posterior sds.
# Once it has been widened it takes more, since a separated estimate stays nearly 3 sds out.
_CLEAR, _CLEAR_AGAIN = 2.0, 3.0
# The conflicting defaults may move an estimate by this many posterior sds.
_HARMLESS_SHIFT = 0.15
# Under separation a posterior keeps about 0.6 of its prior's scale, however wide that is.
_UNLIMITED, _STILL_DECIDES = 0.55, 0.42
_THRESHOLD_ROOM = 1.4
_MOST_ROUNDS = 4
# The priors whose last two arguments are a centre and a scale.
_SCALED = {"normal", "student_t"}


def with_wide_enough_defaults(
    model: Model, given: Mapping[str, str], draw: Callable[[Model], Posterior]
) -> tuple[Model, Posterior]:
    """Return the model with any defaults widened that held an estimate back, and its posterior."""
    defaults, first = _Defaults(model, given), (model, draw(model))
    if not defaults.names:
        return first
    unwidened, is_open = np.ones(len(defaults.names)), np.ones(len(defaults.names), bool)
    factors, (model, posterior), rounds = unwidened, first, 0
    while True:
        z = defaults.standardised(posterior, factors)
        growth = defaults.growth(z, is_open, np.where(factors > 1, _CLEAR_AGAIN, _CLEAR))
        kept = _share_of_prior(z, (factors > 1) & ~defaults.is_cut_point)
        # A prior that is still too narrow keeps a large share too, so it gets another round.
        is_unlimited = (factors > 1) & (kept > np.where(growth > 1, _UNLIMITED, _STILL_DECIDES))
        if (rounds or (growth > 1).any()) and _is_separated(model, posterior):
            return first
        if is_unlimited.any():
            # The others may only have grown with these, so they start again.
            is_open &= ~is_unlimited
            is_open[defaults.is_cut_point] = is_open[defaults.is_cut_point].all()
            factors, (model, posterior), rounds = unwidened, first, 0
        elif (growth == 1).all():
            return model, posterior
        elif rounds == _MOST_ROUNDS:
            # Estimates that outgrow so many widenings are separated.
            return first
        else:
            factors, rounds = factors * growth, rounds + 1
            model = defaults.widened(factors)
            posterior = draw(model)


def widened_in(model: Model) -> set[str]:
    """Return the parameters whose prior is their default with a larger scale."""

    def is_wider(prior: Prior, default: Prior) -> bool:
        rescaled = default.name, default.arguments[:-1], default.centred
        return (prior.name, prior.arguments[:-1], prior.centred) == rescaled and (
            prior.name in _SCALED and prior.arguments[-1] > 1.25 * default.arguments[-1]
        )

    own = [each for each in model.layout.parameters if not each.unknown]
    return {p.name for p in own if p.default and is_wider(model.priors[p.name], p.default)}


class _Defaults:
    """The default priors that may be widened: of coefficients, thresholds, baselines and group sds.

    A smooth's sd has a long tail by design, and an exponential's scale was measured on the outcome.
    """

    def __init__(self, model: Model, given: Mapping[str, str]) -> None:
        own = {find_name(name, model.priors) for name in given}
        # Thresholds and baselines are the constants that can have no formula. They share a prior.
        cut_points = {each.name for each in model.family.parameters(1) if each.scale is None}
        constants = {each.parameter for each in model.predictors if each.is_constant}

        def may_widen(each: Parameter) -> bool:
            return (
                each.name not in own
                and not (each.unknown or each.is_learnt)
                and not (each.is_slope and OTHERS in own)
                and model.priors[each.name].name in _SCALED
                and (each.name not in constants or each.name in cut_points)
            )

        found = [
            (block.key, place, each)
            for block in model.layout.blocks
            if block not in (*(b for b in model.latent if b.term.reach > 1), model.shrinkage)
            for place, each in enumerate(block.parameters)
            if may_widen(each)
        ]
        self.model, self.places = model, [(key, place) for key, place, _ in found]
        self.names = [each.name for *_, each in found]
        self.is_cut_point = np.array([name in cut_points for name in self.names], bool)
        self.are_ordered = any(each.follows for *_, each in found)

    def standardised(self, posterior: Posterior, factors: Floats) -> Floats:
        """Return parameters x draws, in scales of each one's widened prior from its centre."""
        centres, scales = np.array([self.model.priors[n].arguments[-2:] for n in self.names]).T
        values = np.array([posterior.blocks[key].values[place] for key, place in self.places])
        return (values - centres[:, None]) / (scales * factors)[:, None]

    def growth(self, z: Floats, is_open: Bools, clear: Floats) -> Floats:
        """Return the factor by which to widen each prior, rounded so that seeds seldom differ."""
        distances, shared = np.abs(z.mean(axis=1)), self.is_cut_point
        conflicts = is_open & (distances > np.maximum(1, clear * z.std(axis=1)))
        # The log prior's slope is -z, so this sd is the most that it moves any estimate, in sds.
        if (z.mean(axis=1)[conflicts] @ z[conflicts]).std() < _HARMLESS_SHIFT:
            return np.ones(len(z))
        growth = 2 ** np.round(np.log2(np.where(conflicts, 2 * distances, 1)))
        growth[shared] = growth[shared].max(initial=1)
        if self.are_ordered and conflicts[shared].any():
            # A far wider prior would favour thresholds that spread out, and so larger effects.
            spread = _THRESHOLD_ROOM * np.sqrt(np.mean(distances[shared] ** 2))
            growth[shared] = max(1, np.round(2 * spread) / 2)
        return growth

    def widened(self, factors: Floats) -> Model:
        priors = dict(self.model.priors)
        for name, factor in zip(self.names, factors.tolist(), strict=True):
            *rest, scale = priors[name].arguments
            priors[name] = replace(priors[name], arguments=(*rest, scale * factor))
        return replace(self.model, priors=priors)


def _is_separated(model: Model, posterior: Posterior) -> bool:
    """Return whether the predictors can tell every row's category, so that no size is too large.

    They can if the posterior mean does. Beside a strong effect, so can any columns that number over
    a quarter of the rows (Candes and Sur, 2020), and a term that has a level for every row.
    """
    family, rows = model.family, model.rows
    if not family.has_labels:
        return False
    count = weighted.count(rows.observed, rows.weights)
    levels = max((len(block.term.levels) for block in model.mean.groups), default=0)
    if count < 4 * len(model.mean.coefficients.names) or count <= levels:
        return True
    at = model.parameters_at(rows, posterior.averaged(), 0)
    return bool((family.log_density(rows.observed[:, None], at) > np.log(0.5)).all())


def _share_of_prior(z: Floats, is_widened: Bools) -> Floats:
    """Return each posterior sd over its prior's scale, or that of the widened ones' joint growth.

    The second counts as far as the parameter is correlated with that growth.
    """
    means, sds = z.mean(axis=1) * is_widened, z.std(axis=1)
    outward = means @ z / (np.linalg.norm(means) or 1)
    covariances = np.abs(z @ (outward - outward.mean())) / z.shape[1]
    return np.maximum(sds, covariances / np.where(sds > 0, sds, 1))
