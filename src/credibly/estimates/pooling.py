"""What a meta-analysis finds: the pooled effect, and the true effect of a new study."""

from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.fitting import FitRecord
from credibly.fitting.applying import predictions_for
from credibly.formula.frame import NEW_GROUPS
from credibly.predict.parameters import root_of_new_groups, without_new_groups
from credibly.rows import MEAN
from credibly.seeds import generator
from credibly.stats import weighted


class Pooled(NamedTuple):
    """Draws, at the studies' average of any moderators. Without groups there is no `new_study`."""

    effect: Floats
    new_study: Floats | None
    # The sd of the true effects, on the scale of the link.
    tau: Floats | None = None


def pooled(fit: FitRecord) -> Pooled:
    """Return the draws of a meta-analysis's pooled effect, and of a new study's true one."""
    from scipy.special import ndtri

    model, posterior, seed = fit.model, fit.posterior, fit.request.seed
    rows, weights = predictions_for(fit, None, NEW_GROUPS, None).rows, model.rows.weights
    eta = weighted.mean(model.mean.eta(without_new_groups(model, rows), posterior, seed), weights)
    if (sd := root_of_new_groups([model.mean], rows, posterior).get((MEAN, MEAN))) is None:
        return Pooled(model.link.mean(eta), None)
    # Evenly spread, so that they add less Monte Carlo error than random ones.
    noise = ndtri((generator(seed, "new study").permutation(len(eta)) + 0.5) / len(eta))
    tau = sd[0] if len(sd) == 1 else np.sqrt(weighted.mean(sd**2, weights))
    return Pooled(model.link.mean(eta), model.link.mean(eta + tau * noise), tau)
