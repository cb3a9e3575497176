"""The arguments of `describe`, and the estimand that they come to for a fit."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

from credibly.errors import ModelError
from credibly.estimates import Estimand
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.scales import Scale, is_survival
from credibly.formula import Groups
from credibly.predict.transforms import WrittenOutcome
from credibly.regression import Fit

_OF_WORDING = {"width", "labels", "units"}


@dataclass(frozen=True, eq=False)
class Asked:
    """The arguments of `describe`, as the user gave them."""

    terms: Any = None
    by: Any = None
    scale: str | None = None
    _: KW_ONLY
    at: Mapping[str, Any] | None = None
    data: Any = None
    weights: str | None = None
    groups: Groups | None = None
    original: bool = False
    horizon: float | None = None
    times: Any = None
    width: float = 0.95
    labels: Mapping[str, str] | None = None
    units: Mapping[str, str] | None = None

    def non_defaults(self) -> dict[str, Any]:
        """Return the arguments that were given, by name."""
        pairs = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        return {name: v for name, v, usual in pairs if type(v) is not type(usual) or v != usual}

    @property
    def is_specific(self) -> bool:
        """True if an argument says what to estimate, and not only how to word it."""
        return bool(self.non_defaults().keys() - _OF_WORDING)

    def applies_to(self, fit: Fit) -> bool:
        """Return True if the model has every column that is to be compared or set."""
        roles = Estimand().roles(fit)
        by, terms = as_mapping("by", self.by), {*as_mapping("terms", self.terms)}
        held = {*as_mapping("at", self.at), *(name for name in by if by[name] is not None)}
        return terms <= {*roles.predictors, *roles.only_grouping} and held <= {*roles.covariates}

    def estimand(self, fit: Fit) -> Estimand:
        """Return the question, with the terms and the scale that the fit suggests if none is given.

        With no terms left to compare, it asks for means.
        """
        given = {name: v for name, v in self.non_defaults().items() if name not in _OF_WORDING}
        if given.pop("times", None) is not None and not is_survival(fit):
            raise ModelError(
                f"times= is for survival, and {fit.formula} has no times to an event. Leave it "
                "out, or write Surv(time, event)."
            )
        estimand = Estimand(**given)
        terms = as_mapping("terms", self.terms)
        if self.terms is None:
            fixed = {*as_mapping("by", self.by), *as_mapping("at", self.at)}
            terms = {n: None for n in estimand.roles(fit).usual_terms if n not in fixed}
        estimand = replace(estimand, terms=terms, scale=self.scale or self._usual_scale(fit, terms))
        # Beside a hazard ratio or a horizon, the times only say where survival is given.
        is_apart = estimand.scale == "hazard_ratio" or self.horizon is not None
        if is_apart or self.times is None:
            return estimand
        return replace(estimand, times=self.times, original=in_original_times(fit, estimand))

    def _usual_scale(self, fit: Fit, terms: Mapping[str, Any]) -> str:
        if self.original or self.horizon is not None:
            return "difference"
        if terms and is_survival(fit) and _has_hazard_ratios(fit, terms):
            return "hazard_ratio"
        if self.times is not None:
            return "difference"
        return "ratio" if Scale.of(fit, "ratio").average == "geometric mean" else "difference"


def in_original_times(fit: Fit, estimand: Estimand) -> bool:
    """Return True if times are the column's own: when asked, or under a log or a root."""
    return estimand.original or bool(WrittenOutcome.of(fit.frame).transform.bends)


def _has_hazard_ratios(fit: Fit, terms: Mapping[str, Any]) -> bool:
    try:
        Scale.of(fit, "hazard_ratio").require_of_terms(fit, terms)
    except ModelError:
        return False
    return True
