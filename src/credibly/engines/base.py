"""What every engine provides."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from credibly.model import ExactScorer, Form, Model, Posterior


class Engine(ABC):
    """A way to draw from the posteriors of some models."""

    name: ClassVar[str]
    # Its method, as a paper would name it.
    method: ClassVar[str] = "a Markov chain sampler"
    # The models that it accepts, in words. A user may ask by name for an engine that has this.
    takes: ClassVar[str | None] = None
    # The forms of block that it can draw, and those of them that a model must have.
    forms: ClassVar[frozenset[Form]] = frozenset({Form.COEFFICIENTS, Form.CONSTANT})
    needs: ClassVar[frozenset[Form]] = frozenset()
    # Whether it relies on a log-likelihood that is quadratic in the coefficients and effects.
    needs_linear_normal: ClassVar[bool] = False
    # Whether its draws are independent, and so need no test of convergence.
    independent: ClassVar[bool] = False

    def accepts(self, model: Model) -> bool:
        """Return whether the model offers all that this engine relies on."""
        has_its_forms = self.needs <= model.forms <= self.forms
        return has_its_forms and (model.is_linear_normal or not self.needs_linear_normal)

    @abstractmethod
    def draw(
        self, model: Model, chains: int, draws: int, rng: np.random.Generator
    ) -> Posterior | None:
        """Return `draws` draws for each chain, or None to leave the model to the next engine."""

    def scorer(self, model: Model) -> ExactScorer | None:
        """Return a scorer with no Monte Carlo error, if the engine has one."""
        return None
