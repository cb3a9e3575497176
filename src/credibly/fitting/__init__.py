"""Formulas and tables to fitted models."""

from credibly.fitting.api import fit, fit_each
from credibly.fitting.fit_result import Fit
from credibly.fitting.ols_result import Ols, ols
from credibly.fitting.predictions import Predictions
from credibly.fitting.row_draws import RowDraws

__all__ = ["Fit", "Ols", "Predictions", "RowDraws", "fit", "fit_each", "ols"]
