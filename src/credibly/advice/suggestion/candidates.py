"""The models that remedies lead to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from credibly.advice.checks import Finding, Remedy
from credibly.advice.suggestion.correction import Correction, correction_of
from credibly.errors import CrediblyError
from credibly.estimates import Estimand, Estimates
from credibly.formula.model_formula import Formula
from credibly.formula.nodes import Call
from credibly.regression import Fit
from credibly.stats import Loo

# The ways in which a model that nobody chose can fail.
FAILURES = (CrediblyError, ArithmeticError, np.linalg.LinAlgError)
_SPLINES = {"s", "ns", "bs"}
# In parameters. A spline's coefficients cannot be read at all.
_COST_OF_A_SPLINE = 3
# Past twice this many rows times draws, every step of the search would take seconds.
_MOST_CELLS, _FEWEST_DRAWS = 20_000_000, 1000


@dataclass(eq=False)
class Candidate:
    """A fit, made from the original by the remedies of the findings on its `path`.

    `question` is the original's, or None if that has no effects.
    """

    fit: Fit
    question: Estimand | None
    path: tuple[Finding, ...] = ()
    score: Loo | None = None

    @property
    def formula(self) -> Formula:
        return self.fit.design.formula

    @property
    def is_forecast(self) -> bool:
        """Whether its errors are a series, so that a row is scored from the earlier ones alone."""
        return bool(self.formula.correlation and self.formula.correlation.forecasts)

    @property
    def complexity(self) -> int:
        """The number of its parameters, with more for those that are hard to read."""
        calls = [node for node in self.formula.parsed.nodes if isinstance(node, Call)]
        return len(self.fit.priors) + _COST_OF_A_SPLINE * sum(c.function in _SPLINES for c in calls)

    @cached_property
    def thinned(self) -> Fit:
        """The fit, with fewer draws if its table is large. It is what is scored and averaged."""
        fit, request = self.fit, self.fit.request
        size = fit.posterior.size
        if (step := min(fit.n * size // _MOST_CELLS, size // _FEWEST_DRAWS, request.draws)) < 2:
            return fit
        kept = np.arange(size).reshape(request.chains, -1)[:, ::step]
        fewer = replace(request, draws=kept.shape[1])
        return Fit(**vars(replace(fit.with_draws(kept.ravel()), request=fewer)))

    @cached_property
    def estimates(self) -> Estimates | None:
        """This model's answer to the question, or None if it has none that is finite."""
        try:
            return self.question.effects(self.thinned) if self.question else None
        except CrediblyError:
            return None

    @cached_property
    def correction(self) -> Correction | None:
        """The `estimates` set against the data's averages, or None if they cannot be."""
        if self.question is None or self.estimates is None:
            return None
        return correction_of(self.question, self.thinned, self.estimates)

    @property
    def contradicted(self) -> list[str]:
        """The terms whose effect the data's averages contradict."""
        return self.correction.contradicted if self.correction else []


def combined(fit: Fit, path: Sequence[Finding]) -> Remedy:
    """Return the one change to `fit` that does what the findings' remedies do in turn."""
    remedy = reduce(Remedy.then, (each.remedy or Remedy() for each in path), Remedy())
    return remedy.for_fit(fit)


def fit_or_reason(original: Fit, remedy: Remedy) -> Fit | str:
    """Fit the changed model, or say why it cannot be used."""
    try:
        fit = original.update(**remedy)
    except FAILURES as error:
        return f"It cannot be fitted. {error}"
    return fit.trouble or fit
