"""The arguments of `fit`, checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from credibly import engines
from credibly.errors import CrediblyError, PriorError, whole_number
from credibly.fitting.survey import Survey
from credibly.missing import cells
from credibly.seeds import resolve_seed
from credibly.tables.matrices import LabelledMatrix, as_matrices


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `fit` but the formula and the table, kept for `update` to change."""

    family: str = "gaussian"
    link: str | None = None
    priors: Mapping[str, str] = field(default_factory=dict)
    weights: Any = None
    survey: Survey | Literal[False] | None = None
    chains: int = 4
    draws: int = 1000
    seed: int = -1
    engine: str = engines.AUTO
    prior_only: bool = False
    impute: cells.Impute = False
    matrices: Mapping[str, LabelledMatrix] = field(default_factory=dict)

    def non_defaults(self) -> dict[str, Any]:
        given = {k: ... if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
        given["matrices"] = ... if self.matrices else {}
        return {name: value for name, value in given.items() if value != getattr(Request(), name)}

    @classmethod
    def checked(cls, priors: object, chains: Any, draws: Any, seed: Any, **rest: Any) -> "Request":
        priors = {} if priors is None else priors
        if not isinstance(priors, Mapping) or not all(isinstance(name, str) for name in priors):
            raise PriorError("priors must map names to text, as in {'sigma': 'exponential(1)'}.")
        engines.require_engine(rest["engine"])
        survey = rest.get("survey")
        if not (isinstance(survey, Survey | None) or survey is False):
            raise CrediblyError("survey= takes a design, such as Survey(weights='w'), or False.")
        if survey and rest.get("weights") is not None:
            raise CrediblyError(
                "weights= counts copies of a row, and a survey has none. Give its weights as "
                "survey=Survey(weights='COLUMN') alone."
            )
        rest["matrices"] = as_matrices(rest.get("matrices"))
        rest["impute"] = cells.checked(rest.get("impute"))
        return cls(
            priors=dict(priors),
            chains=whole_number("chains", chains, 1),
            draws=whole_number("draws", draws, 1),
            seed=resolve_seed(seed),
            **rest,
        )
