"""From a model to posterior draws, by the fastest engine that is right for it."""

from dataclasses import replace

import numpy as np

from credibly.engines.base import Engine
from credibly.engines.curves import CurveMetropolis
from credibly.engines.exact import Exact
from credibly.engines.mixed import CollapsedGibbs, MarginalMetropolis
from credibly.engines.prior import FromPrior
from credibly.engines.sampler import Gibbs, IndependenceMetropolis, Nuts
from credibly.engines.split import SplitHamiltonian
from credibly.errors import ModelError, require_choice
from credibly.model import Model, Posterior

__all__ = ["AUTO", "draw", "method_of", "require_engine", "restored"]

AUTO = "auto"
# The fastest first. Whatever one declines goes to the next that accepts it.
ENGINES: list[Engine] = [
    Gibbs(),
    Exact(),
    MarginalMetropolis(),
    CollapsedGibbs(),
    IndependenceMetropolis(),
    CurveMetropolis(),
    SplitHamiltonian(),
    Nuts(),
]


def require_engine(name: object) -> None:
    """Raise unless a user may ask for an engine by this name."""
    require_choice("engine", name, [AUTO, *(each.name for each in ENGINES if each.takes)])


def draw(
    model: Model, name: str, prior_only: bool, chains: int, draws: int, rng: np.random.Generator
) -> Posterior:
    """Return draws from the first engine that takes the model, of those that `name` allows."""
    allowed = [each for each in ENGINES if name in {AUTO, each.name}]
    for engine in [FromPrior()] if prior_only else (e for e in allowed if e.accepts(model)):
        if (posterior := engine.draw(model, chains, draws, rng)) is not None:
            return replace(posterior, engine=engine.name, independent=engine.independent)
    if name == AUTO:
        raise RuntimeError("No engine lists the forms of all the blocks of this model.")
    raise ModelError(f"The {name} engine takes {allowed[0].takes}. Use engine='{AUTO}'.")


def method_of(posterior: Posterior) -> str:
    """Return the name that a paper would give to the sampler that made the draws."""
    return next(each.method for each in ENGINES if each.name == posterior.engine)


def restored(model: Model, posterior: Posterior, prior_only: bool) -> Posterior:
    """Return saved draws, with what their engine gives beside them, such as exact scores."""
    engine = FromPrior() if prior_only else {e.name: e for e in ENGINES}[posterior.engine]
    return replace(posterior, independent=engine.independent, scorer=engine.scorer(model))
