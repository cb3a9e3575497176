"""Model checking. `protocol` says what a check is, and `registry` lists the checks."""

from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.protocol import Check
from credibly.advice.checks.remedy import Remedy
from credibly.advice.checks.result import Checks
from credibly.advice.checks.runner import check

__all__ = ["Check", "Checks", "Finding", "Part", "Pattern", "Remedy", "check"]
