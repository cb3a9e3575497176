"""`fit` and `load`: the ways to get a `Fit`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from credibly.fitting import fit_record
from credibly.fitting.preparation import prepare
from credibly.fitting.request import Request
from credibly.fitting.survey import Survey
from credibly.formula import ParsedFormula
from credibly.priors import inherit
from credibly.regression.result import Fit
from credibly.saving.reading import read_record


def fit(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    priors: Mapping[str, str] | None = None,
    weights: Any = None,
    survey: Survey | Literal[False] | None = None,
    matrices: Mapping[str, Any] | None = None,
    impute: bool | Sequence[str] = False,
    chains: int = 4,
    draws: int = 1000,
    seed: int | None = None,
    engine: str = "auto",
    prior_only: bool = False,
    executor: Any = None,
) -> Fit:
    """Fit a Bayesian regression.

    Args:
        formula: As in R, such as `"y ~ x * group + offset(log(t))"`.
        data: A pandas or polars table, or the path of a file. Incomplete rows are dropped,
            unless `impute`. A list of tables is taken as multiple imputations of one, and pooled.
        family: The distribution of the outcome, such as `student_t`, `bernoulli` or `poisson`.
            [Choosing a family](families.md) lists them.
        link: The family's first link unless given.
        priors: Parameter names to text, such as `{"*": "normal(0, 1)"}`. `*` is every other
            coefficient. The `Intercept` prior applies at centred predictors.
        weights: A column's name or an array: how many times each row was observed.
        survey: How the rows were sampled, as a [`Survey`](surveys.md). `False` confirms that
            `weights` which look like a survey's are counts.
        matrices: The matrices that `gr()` and `car()` name, such as `{"A": A}`. Each is a frame
            or a file with labels on both axes, or for `car()` two columns of neighbours.
        impute: Use the rows that lack predictors, by [multiple imputation](missing-values.md). A
            list of columns does so too, with those as auxiliary columns.
        chains: The number of chains.
        draws: Draws per chain.
        seed: Makes the fit repeatable. Without it, one is chosen and kept in `Fit.seed`.
        engine: `"auto"` picks the fastest engine that is right for the model; `"nuts"` forces
            the sampler.
        prior_only: Draw from the priors, ignoring the outcome.
        executor: From `concurrent.futures`, or a Dask client. It takes the imputations.
    """
    parsed = ParsedFormula.parse(formula)
    request = Request.checked(
        family=family,
        link=link,
        priors=priors,
        weights=weights,
        survey=survey,
        matrices=matrices,
        impute=impute,
        chains=chains,
        draws=draws,
        seed=seed,
        engine=engine,
        prior_only=prior_only,
    )
    return Fit._of(fit_record(parsed, data, request, inherited={}, executor=executor))


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` or `credibly fit --save` wrote. No code in the file is run.

    Its table has only the model's columns: to add a predictor, pass `data=` to `update`.
    """
    return Fit._of(read_record(path))


def fit_each(
    formulas: Sequence[str],
    tables: Sequence[Any],
    *,
    priors: Mapping[str, str],
    seed: int | None,
    **rest: Any,
) -> list[Fit]:
    """Fit each formula to its table, with one seed. A prior goes to each model that can use it."""
    settings = {**vars(Request()), **rest, "priors": priors, "seed": seed}
    request = Request.checked(**settings)

    def unusable_in(formula: str, data: Any) -> set[str]:
        parameters = prepare(ParsedFormula.parse(formula), data, request).outline.parameters
        return set(inherit(parameters, priors, {})[1])

    unusable = [*map(unusable_in, formulas, tables)] if priors else [set() for _ in formulas]
    # A prior that no model can use stays in, so that fitting reports it.
    nowhere = set.intersection(*unusable)
    fits = []
    for formula, data, names in zip(formulas, tables, unusable, strict=True):
        own = {name: text for name, text in priors.items() if name not in names - nowhere}
        fits.append(fit(formula, data, **{**settings, "priors": own, "seed": request.seed}))
    return fits
