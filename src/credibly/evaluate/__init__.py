"""Scores, cross-validation and comparison, for any model that is `Scorable`."""

from credibly.evaluate.comparison import compare
from credibly.evaluate.leave_one_out import loo
from credibly.evaluate.metrics import coverage, crps, r2, rmse
from credibly.evaluate.scorable import Scorable
from credibly.evaluate.scores import score

__all__ = ["Scorable", "compare", "coverage", "crps", "loo", "r2", "rmse", "score"]
