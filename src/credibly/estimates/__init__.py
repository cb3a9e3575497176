"""What a model says: averages of the expected outcome over rows, and contrasts between them."""

from credibly.estimates.api import effects, means
from credibly.estimates.estimand import Estimand
from credibly.estimates.hypotheses import hypothesis
from credibly.estimates.result import Estimate, Estimates
from credibly.estimates.scales import has_original

__all__ = ["Estimand", "Estimate", "Estimates", "effects", "has_original", "hypothesis", "means"]
