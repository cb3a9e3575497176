"""The region in which a model is defined, to which its priors are cut.

A curve must be finite with any rates in order, and a mean that must be positive must be so.
"""

import numpy as np

from credibly.arrays import Bools
from credibly.engines.curves.climbing import Optimiser
from credibly.engines.curves.search import modes_of
from credibly.engines.curves.space import CurveSpace
from credibly.engines.prior import is_defined, uncut_draws
from credibly.errors import ModelError
from credibly.families import ParameterValues
from credibly.model import Model, Posterior

_PRIOR_DRAWS, _ROUNDS = 2000, 10
# A mode with less than this share of the first one's mass may be missed.
_NEGLIGIBLE = 0.005


def is_inside(model: Model, posterior: Posterior) -> Bools:
    """Return which draws are in the region."""
    if not (model.is_nonlinear or _needs_positive(model)):
        return np.ones(posterior.size, bool)
    return is_defined(model, posterior, 0 if _needs_positive(model) else -np.inf)


def _needs_positive(model: Model) -> bool:
    return not model.family.allows(ParameterValues(np.zeros((1, 1)), model.link, {}))


def log_prior_mass(model: Model, rng: np.random.Generator) -> tuple[float, float]:
    """Return the log of the region's probability under the uncut priors, and its error."""
    if not (model.is_nonlinear or _needs_positive(model)):
        return 0.0, 0.0
    each = [is_inside(model, uncut_draws(model, _PRIOR_DRAWS, rng)) for _ in range(_ROUNDS)]
    share = np.mean(each)
    return float(np.log(share)), float(np.sqrt((1 - share) / np.sum(each)))


def require_one_mode(model: Model) -> None:
    """Raise if a curve has other modes, since the draws may keep to one and miss their mass."""
    if not model.is_nonlinear:
        return
    modes, optimiser = modes_of(model), Optimiser(CurveSpace(model))
    first, *others = *modes.peaks, *modes.mirrors
    heavy = (each for each in others if each.log_mass > first.log_mass + np.log(_NEGLIGIBLE))
    if any(optimiser.are_apart(each, first) for each in heavy):
        raise ModelError(
            "This curve's posterior has several modes, as when two terms can swap, so its marginal "
            "likelihood cannot be measured. Give priors that choose one, or use credibly.compare."
        )
