"""Scores, cross-validation and comparison, for any model that is `Scorable`."""

from credibly.evaluate.checks import Checks, Finding, check
from credibly.evaluate.comparison import compare
from credibly.evaluate.cross_validation import kfold, leave_future_out
from credibly.evaluate.leave_one_out import loo
from credibly.evaluate.metrics import coverage, crps, r2, rmse
from credibly.evaluate.scorable import Scorable
from credibly.evaluate.scores import score
from credibly.evaluate.suggestion import Suggestion, suggest

__all__ = [
    "Checks",
    "Finding",
    "Scorable",
    "Suggestion",
    "check",
    "compare",
    "coverage",
    "crps",
    "kfold",
    "leave_future_out",
    "loo",
    "r2",
    "rmse",
    "score",
    "suggest",
]
