"""What an average of the outcome is, and the scales on which two of them can be compared."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError, listing, quoted, require_choice
from credibly.estimates.roles import Roles
from credibly.families.support import TIMES
from credibly.fitting import FitRecord
from credibly.formula.expressions import evaluate
from credibly.formula.follow_up import has_only_rates
from credibly.formula.matrix import label_of_variable
from credibly.formula.nodes import Brackets, Call, Name, Node
from credibly.predict.category_draws import categories_of
from credibly.predict.quantities import (
    Mean,
    Probabilities,
    Quantity,
    events_by,
    log_hazard_at,
    mean_of,
    survival_past,
)
from credibly.predict.survival import as_times, causes_in
from credibly.predict.transforms import Transform, WrittenOutcome

Average: TypeAlias = Literal[
    "mean", "probability", "geometric mean", "ratio", "hazard", "survival", "incidence", "count"
]
SCALES = ("difference", "ratio", "odds_ratio", "hazard_ratio")
_LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}


@dataclass(frozen=True)
class Scale:
    """What is averaged over rows, and how two averages are compared, which is the scale's `name`.

    The `quantity` gives the `average` of the `outcome`, which is a `transform` of the formula's:
    up to any `horizon`, past some `times`, or for each of its `categories`, which may be competing
    causes. A geometric mean, a meta-analysis's ratio and a hazard are averaged as logarithms, to
    the base exp(`log_of_base`).
    """

    name: str
    average: Average
    outcome: str
    log_of_base: float = 1.0
    quantity: Quantity = field(default_factory=Mean)
    transform: Transform = field(default_factory=Transform)
    horizon: float | None = None
    times: tuple[float, ...] | None = None
    categories: tuple[Any, ...] = ()
    event: str | None = None

    @classmethod
    def of(
        cls,
        fit: FitRecord,
        name: str = "difference",
        original: bool = False,
        horizon: Any = None,
        times: Any = None,
    ) -> "Scale":
        """Return the scale that the arguments of `effects` ask for, if the fit has it."""
        require_choice("scale", name, SCALES)
        model, family, formula = fit.model, fit.model.family, fit.design.formula
        written, scale = WrittenOutcome.of(fit.frame), cls(name, "mean", formula.outcome_label)
        if original:
            transform = written.to_the_column(fit.frame)
            scale = replace(scale, outcome=label_of_variable(written.core), transform=transform)
        is_transformed = bool(written.transform.bends) and not original
        if name != "hazard_ratio" and has_only_rates(model.rows.response):
            return _of_repeated_events(fit, scale, horizon, times, is_transformed)
        if name == "hazard_ratio" or horizon is not None or times is not None:
            scale = _of_survival(fit, scale, horizon, times, is_transformed)
        if name == "odds_ratio" and not (model.link.is_to_probability or times is not None):
            raise ModelError(
                f"An odds ratio compares probabilities, and the {family.name} family gives none. "
                f"The scales for this model are {listing(SCALES[:2])}."
            )
        if scale.average != "mean":
            return scale
        if family.has_categories:
            labels = tuple(categories_of(fit.frame).tolist())
            quantity = Probabilities(len(labels))
            return cls(name, "probability", formula.outcome_label, 1, quantity, categories=labels)
        if family.counts_successes:
            event = fit.design.event if family.kind == "binary" else None
            return cls(name, "probability", formula.outcome_label, event=event)
        # Values below 0 are no times, though they may be a column of their logs.
        are_times = not is_transformed and scale.transform(model.rows.observed).min() >= 0
        if horizon is None and is_survival(fit) and (family.horizon or are_times):
            longest = family.horizon or model.rows.observed.max()
            scale = replace(scale, horizon=float(scale.transform(np.array(longest))))
        scale = replace(scale, quantity=mean_of(model, scale.transform, scale.horizon))
        if name == "ratio" and not original and (logarithm := _logarithm(fit, formula.outcome)):
            label, base = logarithm
            return replace(scale, average="geometric mean", outcome=label, log_of_base=base)
        if (
            name == "ratio"
            and model.has_se
            and model.link.is_identity
            and not scale.transform.bends
        ):
            return replace(scale, average="ratio")
        return scale

    @property
    def is_difference(self) -> bool:
        return self.name == "difference"

    @property
    def is_logged(self) -> bool:
        """True if logarithms are averaged, so that a ratio is the exponential of a difference."""
        return self.average in ("geometric mean", "ratio", "hazard")

    @property
    def layers(self) -> list[dict[str, Any]]:
        """The fields of an `Estimate` that tell each of the quantity's layers apart."""
        each = product(self.categories or [None], self.times or [None])
        return [{"category": category, "time": time} for category, time in each]

    def require_of_means(self) -> None:
        if not (self.is_difference or self.average in ("geometric mean", "ratio")):
            raise ModelError(
                f"scale={self.name!r} compares two averages, and these are single ones. Leave it "
                "out, or ask for the effect of a predictor."
            )

    def require_of_terms(self, fit: FitRecord, names: Collection[str]) -> None:
        """Raise for a hazard ratio of a column that changes the hazard's shape."""
        if self.average != "hazard":
            return
        shaping = Roles(fit.design, fit.frame, list(fit.design.formula.others)).predictors
        for name in (name for name in names if name in shaping):
            raise ModelError(
                f"{quoted(name)} is in the formula for {' or '.join(fit.design.formula.others)}, "
                "so its hazards are not proportional, and it has no one hazard ratio. Compare the "
                "mean time up to a horizon, with scale='difference'."
            )

    def level(self, average: Floats) -> Floats:
        """Return an average as it is reported."""
        return np.exp(self.log_of_base * average) if self.is_logged else average

    @np.errstate(all="ignore")
    def compare(self, high: Floats, low: Floats) -> Floats:
        if self.is_difference or self.is_logged:
            return self.level(high - low)
        if self.average == "mean" and (min(high.min(), low.min()) < 0):
            raise ModelError(
                f"A ratio needs averages above 0, and that of {self.outcome} is below 0 in some "
                "draws. The scale that applies is 'difference'."
            )
        return high / low if self.name == "ratio" else high * (1 - low) / (low * (1 - high))


def has_original(fit: FitRecord) -> bool:
    """Return True if the formula transforms one column in a way that `original=True` undoes."""
    written, family = WrittenOutcome.of(fit.frame), fit.model.family
    is_number = not (family.has_categories or family.counts_successes)
    return is_number and isinstance(written.core, Name) and bool(written.transform.steps)


def is_survival(fit: FitRecord) -> bool:
    """Return True if the outcome is the time to an event that some rows may not have reached."""
    censoring, bounds = fit.design.formula.censoring, fit.model.rows.response.bounds
    if fit.model.family.horizon or (censoring and censoring.is_event):
        return True
    is_time = fit.model.family.support is TIMES
    return is_time and bounds is not None and bool(np.isinf(bounds[:, 1]).any())


def _of_survival(
    fit: FitRecord, scale: Scale, horizon: Any, times: Any, is_transformed: bool
) -> Scale:
    family = fit.model.family
    is_hazard, causes = scale.name == "hazard_ratio", tuple(causes_in(family))
    given = {"scale='hazard_ratio'": is_hazard, "horizon=": horizon is not None}
    given["times="] = times is not None and not is_hazard
    own = None if times is None else tuple(as_times(times).unique().tolist())
    asked, *others = (words for words, is_given in given.items() if is_given)
    is_amount = family.has_tails and not fit.model.link.is_to_probability
    is_positive = not family.support.spans(0)
    could_be_time = (
        is_positive or times is not None or (fit.model.has_censoring and horizon is not None)
    )
    if not (is_survival(fit) or (is_amount and could_be_time)) or fit.model.has_se:
        raise ModelError(
            f"{asked} is for times to an event, and {fit.design.formula} with the {family.name} "
            "family is no survival model. Write Surv(time, event), with a family such as 'cox'."
        )
    if others:
        raise ModelError(f"{asked} and {others[0]} ask for different quantities. Give one of them.")
    if scale.name == "hazard_ratio":
        if not family.proportional_hazards:
            raise ModelError(
                f"In the {family.name} family hazards are not proportional, so there is no one "
                "hazard ratio. Use family='cox' or 'weibull', or compare the mean time up to a "
                "horizon, with scale='difference'."
            )
        if not (own and is_transformed):
            quantity = log_hazard_at(fit.model, own, scale.transform)
            return replace(scale, average="hazard", quantity=quantity, times=own, categories=causes)
    if is_transformed:
        raise ModelError(
            f"{asked} takes times, and the outcome is {scale.outcome}. Add original=True."
        )
    if own:
        average: Average = "incidence" if causes else "survival"
        quantity = survival_past(fit.model, own, scale.transform)
        return replace(scale, average=average, quantity=quantity, times=own, categories=causes)
    if not isinstance(horizon, Real) or isinstance(horizon, bool) or not float(horizon) > 0:
        raise ModelError(f"horizon= takes one time above 0, such as 365, not {quoted(horizon)}.")
    return replace(scale, horizon=float(horizon) if math.isfinite(horizon) else None)


def _of_repeated_events(
    fit: FitRecord, scale: Scale, horizon: Any, times: Any, is_transformed: bool
) -> Scale:
    """Return the mean number of events by some times, a horizon, or the end of follow-up."""
    if scale.name == "odds_ratio":
        raise ModelError("Repeated events are counted, and have no odds. Use scale='ratio'.")
    longest = float(scale.transform(fit.model.rows.observed).max())
    horizon = longest if horizon is None and times is None else horizon
    scale = _of_survival(fit, scale, horizon, times, is_transformed)
    own, causes = scale.times or (scale.horizon or longest,), tuple(causes_in(fit.model.family))
    scale = replace(scale, average="count", horizon=None, times=own, categories=causes)
    return replace(scale, quantity=events_by(fit.model, own, scale.transform))


def _logarithm(fit: FitRecord, node: Node) -> tuple[str, float] | None:
    """Return what the outcome is the logarithm of, and the log of its base."""
    match node:
        case Brackets(inner) | Call("I", ((_, inner),)):
            return _logarithm(fit, inner)
        case Call(function, arguments) if function in _LOG_OF_BASE:
            # Whichever argument is not x is the base.
            keys = [key for key, _ in arguments]
            inner = arguments[at := keys.index("x" if "x" in keys else None)][1]
            label = label_of_variable(inner)
            if len(arguments) == 1:
                return f"1 + {label}" if function == "log1p" else label, _LOG_OF_BASE[function]
            base = np.asarray(evaluate(arguments[1 - at][1], fit.frame.scope))
            return None if base.ndim else (label, math.log(base))
    return None
