"""Draws that the sampler's diagnostics find unreliable."""

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict


@Check.of(Part.CAUTION)
def convergence(fitted: FittedModel) -> Verdict:
    """Repeat the fit's own warning, if it has one."""
    doubt = getattr(fitted.model, "trouble", None) or getattr(fitted.model, "doubt", None)
    advice = "Until it is mended, every other result is in doubt."
    return Finding(doubt, advice, picture="trace") if doubt else None
