"""Fit, check and compare Bayesian regressions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `credibly --help` waits for no numerical library.
_HOMES = {
    "errors": ["CrediblyError", "DataError", "FormulaError", "ModelError", "PriorError"],
    "evaluate": [
        "Checks",
        "Finding",
        "Suggestion",
        "check",
        "kfold",
        "leave_future_out",
        "suggest",
        "compare",
        "coverage",
        "crps",
        "loo",
        "r2",
        "rmse",
        "score",
    ],
    "fitting": [
        "ForeignFit",
        "from_arviz",
        "from_draws",
        "Fit",
        "Ols",
        "RowDraws",
        "fit",
        "load",
        "ols",
    ],
    "reporting": ["report"],
    "stats": ["Loo"],
    "tables": ["read_table"],
}
_MODULES = ["datasets", "plot", "stats"]
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}

__all__ = [
    "Checks",
    "CrediblyError",
    "DataError",
    "Finding",
    "Fit",
    "ForeignFit",
    "FormulaError",
    "Loo",
    "ModelError",
    "Ols",
    "PriorError",
    "RowDraws",
    "Suggestion",
    "check",
    "compare",
    "coverage",
    "crps",
    "datasets",
    "fit",
    "from_arviz",
    "from_draws",
    "kfold",
    "leave_future_out",
    "load",
    "loo",
    "ols",
    "plot",
    "r2",
    "read_table",
    "report",
    "rmse",
    "score",
    "stats",
    "suggest",
]

if TYPE_CHECKING:
    from credibly import datasets, plot, stats
    from credibly.errors import CrediblyError, DataError, FormulaError, ModelError, PriorError
    from credibly.evaluate import (
        Checks,
        Finding,
        Suggestion,
        check,
        compare,
        coverage,
        crps,
        kfold,
        leave_future_out,
        loo,
        r2,
        rmse,
        score,
        suggest,
    )
    from credibly.fitting import (
        Fit,
        ForeignFit,
        Ols,
        RowDraws,
        fit,
        from_arviz,
        from_draws,
        load,
        ols,
    )
    from credibly.reporting import report
    from credibly.stats import Loo
    from credibly.tables import read_table


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"credibly.{name}")
    if name in _HOME_OF:
        return getattr(import_module(f"credibly.{_HOME_OF[name]}"), name)
    raise AttributeError(f"module 'credibly' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
