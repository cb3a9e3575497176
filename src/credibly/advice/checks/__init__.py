"""What is wrong with a model. Each check has a module, and `runner` calibrates them together."""

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.remedy import Remedy
from credibly.advice.checks.result import Checks
from credibly.advice.checks.runner import check

__all__ = ["Checks", "Finding", "Part", "Remedy", "check"]
