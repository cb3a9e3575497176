"""What evaluation asks of a model. Every model is `Scorable`, and some offer more."""

from typing import Any, Protocol, cast

import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.errors import ModelError
from credibly.formula import Design
from credibly.predict import Predictions


class Scorable(Protocol):
    """A model that can predict rows, which is all that scores and plots need."""

    def predictions(
        self, data: Any = None, seed: int | None = None, draws: int | None = None
    ) -> Predictions:
        """Predict the rows of `data`, or the fitted ones, from all draws or `draws` at random."""


class Refittable(Scorable, Protocol):
    """A model that can also be fitted again to some of its rows."""

    def held_out(self, kept: Floats, scored: Ints) -> Predictions:
        """Predict the `scored` rows, from a new fit to `kept` copies of each row."""


class ClosedForm(Protocol):
    """A least-squares fit, which has formulas for its intervals in place of draws."""

    design: Design

    @property
    def data(self) -> pd.DataFrame: ...

    @property
    def observed(self) -> pd.Series: ...

    @property
    def precisions(self) -> Floats | float: ...

    def glance(self) -> pd.DataFrame: ...

    def augment(self, data: Any, interval: str | None, width: float) -> pd.DataFrame: ...


def predictions_of(
    model: Scorable, data: Any = None, seed: int | None = None, draws: int | None = None
) -> Predictions:
    if not _offers(model, "predictions"):
        raise ModelError(
            f"This needs the result of credibly.fit, not a {type(model).__name__}. For arrays of "
            "draws, see credibly.stats."
        )
    return model.predictions(data, seed, draws)


def design_of(model: object) -> Design | None:
    """Return the formula with what it learnt, unless the draws are another sampler's."""
    return getattr(model, "design", None)


def refittable(model: object) -> Refittable | None:
    """Return the model if it can be fitted again, and else None."""
    return cast(Refittable, model) if _offers(model, "held_out") else None


def closed_form(model: object) -> ClosedForm | None:
    """Return the model if it is a least-squares fit, and else None."""
    return cast(ClosedForm, model) if _offers(model, "augment") else None


def _offers(model: object, method: str) -> bool:
    return callable(getattr(model, method, None))
