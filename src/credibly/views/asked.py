"""What the plots share in putting an estimand to a fit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.estimates.profiles import Profile
from credibly.fitting import FitRecord
from credibly.predict.condensing import random_draws
from credibly.regression import Fit


def with_draws(fit: FitRecord, count: int) -> FitRecord:
    """Return a fit with at most so many of its draws, chosen at random."""
    if count >= fit.posterior.size:
        return fit
    return fit.with_draws(random_draws(fit.posterior, count, fit.request.seed))


def reported_along(profile: Profile, reference: Mapping[str, float]) -> Floats:
    """Return a profile's averages as `means` gives them.

    A hazard has meaning only as a ratio, so it is against that with some columns at a `reference`.
    """
    averages, setting = profile.averages, {**profile.setting, **reference}
    if averages.scale.average != "hazard":
        averages.scale.require_of_means()
        return averages.scale.level(profile.means())
    # Over the same grid, both are averaged over the same sample of the rows.
    grid = np.insert(profile.grid, 1, setting.pop(profile.name))
    own = replace(profile, grid=grid).means()
    base = (
        own if setting == profile.setting else replace(profile, setting=setting, grid=grid).means()
    )
    return averages.scale.compare(np.delete(own, 1, axis=0), base[1])


def require_fit(fit: object) -> None:
    """Raise unless a plot was given the result of `credibly.fit`."""
    if not isinstance(fit, Fit):
        raise ModelError(f"This plot needs the result of credibly.fit, not a {type(fit).__name__}.")
