"""Prior distributions: their text, their densities, and their assignment to parameters."""

from credibly.priors.assignment import Parameter, assign, find_name, inherit
from credibly.priors.defaults import coefficient_parameters, rough_least_squares
from credibly.priors.distributions import Prior

__all__ = [
    "Parameter",
    "Prior",
    "assign",
    "coefficient_parameters",
    "find_name",
    "inherit",
    "rough_least_squares",
]
