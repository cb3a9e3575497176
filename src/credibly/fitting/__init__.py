"""Formulas and tables to fitted models."""

from credibly.fitting.api import fit, fit_each
from credibly.fitting.arviz_input import from_arviz
from credibly.fitting.draws_input import from_draws
from credibly.fitting.fit_result import Fit
from credibly.fitting.foreign import ForeignFit
from credibly.fitting.loading import load
from credibly.fitting.ols_result import Ols, ols
from credibly.fitting.predictions import Predictions
from credibly.fitting.row_draws import RowDraws

__all__ = [
    "Fit",
    "ForeignFit",
    "Ols",
    "Predictions",
    "RowDraws",
    "fit",
    "fit_each",
    "from_arviz",
    "from_draws",
    "load",
    "ols",
]
