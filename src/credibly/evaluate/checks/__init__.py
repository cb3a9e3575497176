"""What is wrong with a model. Each check has a module, and `runner` calibrates them together."""

from credibly.evaluate.checks.finding import Finding
from credibly.evaluate.checks.result import Checks
from credibly.evaluate.checks.runner import check

__all__ = ["Checks", "Finding", "check"]
