"""Fit, check and compare Bayesian regressions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `credibly --help` waits for no numerical library.
_HOMES = {
    "errors": ["CrediblyError", "DataError", "FormulaError", "ModelError", "PriorError"],
    "advice": ["Checks", "Finding", "Selection", "Suggestion", "check", "select", "suggest"],
    "estimates": ["Estimand", "Estimates", "effects", "hypothesis", "means"],
    "fitting.survey": ["Survey"],
    "foreign": ["ForeignFit", "from_arviz", "from_draws"],
    "least_squares": ["Ols", "ols"],
    "predict": ["RowDraws"],
    "questions": ["BayesFactor", "Mediation", "Power", "bayes_factor", "mediation", "power"],
    "regression": ["Fit", "fit", "load"],
    "scoring": [
        "compare",
        "coverage",
        "crps",
        "kfold",
        "leave_future_out",
        "loo",
        "r2",
        "rmse",
        "score",
    ],
    "reporting": ["report"],
    "stats": ["Loo"],
    "tables": ["read_table"],
    "writeup": ["Description", "ModelTable", "describe", "table"],
}
_MODULES = ["datasets", "plot", "stats"]
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = [
    "BayesFactor",
    "Checks",
    "CrediblyError",
    "DataError",
    "Description",
    "Estimand",
    "Estimates",
    "Finding",
    "Fit",
    "ForeignFit",
    "FormulaError",
    "Loo",
    "Mediation",
    "ModelError",
    "ModelTable",
    "Ols",
    "Power",
    "PriorError",
    "RowDraws",
    "Selection",
    "Suggestion",
    "Survey",
    "bayes_factor",
    "check",
    "compare",
    "coverage",
    "crps",
    "datasets",
    "describe",
    "effects",
    "fit",
    "from_arviz",
    "from_draws",
    "hypothesis",
    "kfold",
    "leave_future_out",
    "load",
    "loo",
    "means",
    "mediation",
    "ols",
    "plot",
    "power",
    "r2",
    "read_table",
    "report",
    "rmse",
    "score",
    "select",
    "stats",
    "suggest",
    "table",
]

if TYPE_CHECKING:
    from credibly import datasets, plot, stats
    from credibly.advice import Checks, Finding, Selection, Suggestion, check, select, suggest
    from credibly.errors import CrediblyError, DataError, FormulaError, ModelError, PriorError
    from credibly.estimates import Estimand, Estimates, effects, hypothesis, means
    from credibly.fitting.survey import Survey
    from credibly.foreign import ForeignFit, from_arviz, from_draws
    from credibly.least_squares import Ols, ols
    from credibly.predict import RowDraws
    from credibly.questions import BayesFactor, Mediation, Power, bayes_factor, mediation, power
    from credibly.regression import Fit, fit, load
    from credibly.reporting import report
    from credibly.scoring import (
        compare,
        coverage,
        crps,
        kfold,
        leave_future_out,
        loo,
        r2,
        rmse,
        score,
    )
    from credibly.stats import Loo
    from credibly.tables import read_table
    from credibly.writeup import Description, ModelTable, describe, table


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"credibly.{name}")
    if name in _HOME_OF:
        return getattr(import_module(f"credibly.{_HOME_OF[name]}"), name)
    raise AttributeError(f"module 'credibly' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
