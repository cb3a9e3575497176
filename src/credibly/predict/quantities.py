"""What can be asked of a row's distribution: its mean, a probability, survival or the hazard."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.families import Family, ParameterValues
from credibly.model import Model
from credibly.predict import moments
from credibly.predict.transforms import Transform

# The `width` of a symmetric link, and of a skewed one such as the cloglog.
LOGIT_WIDTH, _SKEWED_WIDTH = 1.1, 0.6


class Quantity(ABC):
    """One or several expectations under a row's distribution, each of which is a layer."""

    # Its shape in eta is the same everywhere, so a few values show if it is linear or exponential.
    is_elementary: ClassVar[bool] = False

    @abstractmethod
    def of(self, family: Family, at: ParameterValues) -> Floats:
        """Return its values, as layers x rows x draws."""

    def layers(self, family: Family) -> int:
        return 1

    def is_costly(self, family: Family) -> bool:
        """Return True if it takes many operations, so that interpolating it saves time."""
        return True

    def width(self, family: Family, at: ParameterValues) -> Floats | float:
        """Return the distance in eta over which it can bend sharply, which sets a grid's step."""
        return _SKEWED_WIDTH * family.positive_part.noise_in_eta(at)


@dataclass(frozen=True)
class Mean(Quantity):
    """The family's own mean for one trial, after a `linear` change of units."""

    linear: Transform = field(default_factory=Transform)
    is_elementary = True

    def of(self, family: Family, at: ParameterValues) -> Floats:
        return self.linear(family.mean(at))[None]

    def is_costly(self, family: Family) -> bool:
        return family.horizon is not None

    def width(self, family: Family, at: ParameterValues) -> float:
        if at.link.has_units:
            return np.inf
        return LOGIT_WIDTH if at.link.is_symmetric else _SKEWED_WIDTH


@dataclass(frozen=True, eq=False)
class Probabilities(Quantity):
    """Each category's probability, or with `scores` (layers x categories) their weighted sums."""

    count: int
    scores: Floats | None = None

    def of(self, family: Family, at: ParameterValues) -> Floats:
        return self.scored(family.probabilities(at))

    def scored(self, probabilities: Floats) -> Floats:
        return probabilities if self.scores is None else np.tensordot(self.scores, probabilities, 1)

    def layers(self, family: Family) -> int:
        return self.count if self.scores is None else len(self.scores)

    def is_costly(self, family: Family) -> bool:
        return False

    def width(self, family: Family, at: ParameterValues) -> float:
        return Mean().width(family, at)


@dataclass(frozen=True)
class Survival(Quantity):
    """The probability that the outcome exceeds each of some `times`."""

    times: Sequence[float]

    def of(self, family: Family, at: ParameterValues) -> Floats:
        return np.array([family.survival(time, at) for time in self.times])

    def layers(self, family: Family) -> int:
        return len(self.times)


@dataclass(frozen=True)
class Incidence(Quantity):
    """The probability of each competing cause's event by each of some `times`."""

    times: Sequence[float]

    def of(self, family: Family, at: ParameterValues) -> Floats:
        return family.incidence(self.times, at).reshape(-1, *at.eta.shape)

    def layers(self, family: Family) -> int:
        return len(family.causes) * len(self.times)


@dataclass(frozen=True)
class EventCount(Quantity):
    """The mean number of each cause's repeated events by each of some `times`."""

    times: Sequence[float]

    @np.errstate(all="ignore")
    def of(self, family: Family, at: ParameterValues) -> Floats:
        def by(time: float, part: Family, own: ParameterValues) -> Floats:
            if time <= 0:
                return np.zeros(at.eta.shape)
            return -part.log_tail(np.full((1, 1), time), own, True)

        return np.array([by(time, *cause) for cause in family.by_cause(at) for time in self.times])

    def layers(self, family: Family) -> int:
        return max(len(family.causes), 1) * len(self.times)


@dataclass(frozen=True)
class LogHazard(Quantity):
    """The part of each cause's log hazard that predictors set, at some `times` or on average."""

    times: Sequence[float] = ()
    is_elementary = True

    def of(self, family: Family, at: ParameterValues) -> Floats:
        return family.log_relative_hazards(self.times, at)

    def layers(self, family: Family) -> int:
        return max(len(family.causes), 1) * max(len(self.times), 1)

    def is_costly(self, family: Family) -> bool:
        return False

    def width(self, family: Family, at: ParameterValues) -> float:
        return np.inf


@dataclass(frozen=True)
class TransformedMean(Quantity):
    """The mean of a `transform` of the outcome, once that is clipped to `lower` and `upper`."""

    transform: Transform
    lower: float = -np.inf
    upper: float = np.inf

    def of(self, family: Family, at: ParameterValues) -> Floats:
        return moments.transformed_mean(family, at, self.transform, self.lower, self.upper)[None]

    def is_costly(self, family: Family) -> bool:
        is_clipped = np.isfinite([self.lower, self.upper]).any()
        return bool(is_clipped) or not moments.has_closed_form(family, self.transform)


@dataclass(frozen=True)
class TrueEffect(Quantity):
    """A `transform` of what a study estimates, without the noise of its standard error."""

    transform: Transform

    def of(self, family: Family, at: ParameterValues) -> Floats:
        return self.transform(at.mu)[None]

    def is_costly(self, family: Family) -> bool:
        return False

    def width(self, family: Family, at: ParameterValues) -> float:
        return _SKEWED_WIDTH / abs(self.transform.ends[0].a)


def mean_of(
    model: Model,
    transform: Transform,
    horizon: float | None = None,
    lower: float = -np.inf,
    upper: float = np.inf,
) -> Quantity:
    """Return the mean of a transform of the model's outcome, or raise if there is none.

    The outcome is first clipped to `lower` and `upper`, and its transform then to any `horizon`.
    """
    family = model.family
    if family.quantile is not None:
        if not transform.rises:
            raise ModelError(
                "The formula's outcome falls as its column rises, so this would be the opposite "
                "quantile of the column. Leave out original=, or model the column itself."
            )
        # A quantile, unlike a mean, passes through a rising transform.
        return Mean(transform)
    if horizon is not None:
        limit = float(transform.inverse()(np.array(horizon)))
        lower, upper = (lower, min(upper, limit)) if transform.rises else (max(lower, limit), upper)
    _require_followed(family, transform, upper, "its mean needs a horizon")
    is_clipped = np.isfinite([lower, upper]).any()
    if not (transform.bends or is_clipped):
        return Mean(transform)
    if family.horizon and transform.bends:
        raise ModelError(f"A {family.name} model has a mean only of its own times. Fit those.")
    if family.counts_successes:
        raise ModelError(f"The {family.name} family gives probabilities, which have no transform.")
    is_bounded = np.isfinite(upper if transform.rises else lower)
    if not model.has_se and not is_bounded and (reason := moments.why_no_mean(family, transform)):
        raise ModelError(
            f"On that scale the outcome has no mean: {reason}. Ask on the model's own scale, "
            "where scale='ratio' compares the medians of a logged outcome; use predict(original="
            "True) for draws; or model the column itself, as with family='gamma'."
        )
    return TrueEffect(transform) if model.has_se else TransformedMean(transform, lower, upper)


def survival_past(model: Model, times: Sequence[float], transform: Transform) -> Quantity:
    """Return the probability that a transform of the model's outcome exceeds some times.

    With competing risks, it is each cause's incidence by then.
    """
    own = _own_times(model, times, transform, "survival needs times")
    return Incidence(own) if model.family.causes else Survival(own)


def events_by(model: Model, times: Sequence[float], transform: Transform) -> Quantity:
    """Return the mean number of repeated events by some times."""
    return EventCount(_own_times(model, times, transform, "a count of events needs times"))


def log_hazard_at(model: Model, times: Sequence[float] | None, transform: Transform) -> Quantity:
    """Return the log relative hazard at some times, or with None its average over the events'."""
    own = _own_times(model, times, transform, "a hazard ratio needs times") if times else []
    if own and min(own) <= model.family.origin:
        raise ModelError(
            f"A hazard ratio needs times after {model.family.origin:.6g}, when follow-up began."
        )
    return LogHazard(own)


def _own_times(
    model: Model, times: Sequence[float], transform: Transform, need: str
) -> list[float]:
    if not transform.rises:
        raise ModelError("The outcome falls as the time grows. Model the time itself, or its log.")
    own = np.nan_to_num(transform.inverse()(np.array(times)), nan=-1e300)
    _require_followed(model.family, transform, own.max(), need)
    return own.tolist()


def _require_followed(family: Family, transform: Transform, time: float, need: str) -> None:
    """Raise if a baseline that was learnt from the data does not reach a time of the model's."""
    # The longest follow-up is printed to six digits, and may be typed back so.
    if family.horizon and not time <= family.horizon * (1 + 1e-5):
        raise ModelError(
            f"A {'competing risks' if family.causes else family.name} model says nothing of times "
            "after its longest follow-up, "
            f"{float(transform(np.array(family.horizon))):.6g}, so {need} of at most that."
            + " To extrapolate, use family='weibull'."
            * (not family.causes)
        )
