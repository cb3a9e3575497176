"""The arguments of `fit`, checked, and the model that they describe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from credibly import engines
from credibly.engines import Model, Posterior
from credibly.errors import PriorError, require_choice
from credibly.families import family_named
from credibly.fitting.inputs import (
    read_inputs,
    require_computable,
    require_frequencies,
    whole_number,
)
from credibly.fitting.seeds import generator, resolve_seed
from credibly.fitting.summaries import DRAW_COLUMNS, require_room
from credibly.formula import Design, Frame, Written
from credibly.priors import Parameter, coefficient_parameters, rough_least_squares
from credibly.rows import ColumnScales
from credibly.stats import weighted


@dataclass(frozen=True, eq=False)
class Request:
    """Everything but the formula and the table, kept so that `update` can change a part."""

    family: str = "gaussian"
    link: str | None = None
    priors: Mapping[str, str] = field(default_factory=dict)
    weights: Any = None
    chains: int = 4
    draws: int = 1000
    seed: int = -1
    engine: str = "auto"
    prior_only: bool = False

    def non_defaults(self) -> dict[str, Any]:
        given = {k: ... if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}
        return {name: value for name, value in given.items() if value != getattr(Request(), name)}

    @classmethod
    def checked(cls, priors: object, chains: Any, draws: Any, seed: Any, **rest: Any) -> "Request":
        priors = {} if priors is None else priors
        if not isinstance(priors, Mapping) or not all(isinstance(name, str) for name in priors):
            raise PriorError("priors must map names to text, as in {'sigma': 'exponential(1)'}.")
        return cls(
            priors=dict(priors),
            chains=whole_number("chains", chains, 1),
            draws=whole_number("draws", draws, 1),
            seed=resolve_seed(seed),
            **rest,
        )


@dataclass(frozen=True, eq=False)
class Prepared:
    """A model that lacks only its priors. `weights` has one for each row of the table."""

    design: Design
    frame: Frame
    scales: ColumnScales
    parameters: list[Parameter]
    link: str
    weights: Any


def prepare(written: Written, data: Any, request: Request) -> Prepared:
    family = family_named(request.family)
    link = family.links[0] if request.link is None else request.link
    require_choice("link", link, family.links)
    formula, table, weights = read_inputs(written, data, request.weights)
    if weights is not None:
        require_frequencies(weights, table)
    reserved = [*DRAW_COLUMNS, "*", *(parameter.name for parameter in family.parameters(1.0))]
    design, frame = Design.learn(formula, table, weights, reserved=reserved)

    rows, intercept = frame.rows, formula.mean.intercept
    scales = ColumnScales.of(rows.x, rows.weights, intercept)
    outcome = ColumnScales.of(rows.observed[:, None], rows.weights, False)
    require_computable(
        [formula.outcome_label, "the offset", *design.coefficients],
        np.r_[outcome.peaks, 0 if rows.offset is None else np.abs(rows.offset).max(), scales.peaks],
    )
    spread = float(outcome.sds[0])
    centre = float(weighted.mean(rows.observed, rows.weights))
    estimates = rough_least_squares(rows.x, rows.y_less_offset, rows.weights, scales)
    parameters = coefficient_parameters(design.coefficients, scales, spread, centre, estimates)
    kept = request.weights if isinstance(request.weights, str) else weights
    return Prepared(design, frame, scales, parameters + family.parameters(spread), link, kept)


def run(model: Model, request: Request) -> Posterior:
    size = request.chains * request.draws
    require_room(f"{size:,} draws", 3 * size * len(model.priors), "Ask for fewer draws.")
    rng = generator(request.seed, "parameters")
    if request.prior_only:
        return engines.draw_prior(model, size, rng)
    return engines.draw_posterior(model, request.engine, request.chains, request.draws, rng)
