"""The questions that follow a fit: power, Bayes factors and mediation."""

from credibly.questions.evidence import BayesFactor, bayes_factor
from credibly.questions.pathways import Mediation, mediation
from credibly.questions.planning import Power, power

__all__ = ["BayesFactor", "Mediation", "Power", "bayes_factor", "mediation", "power"]
