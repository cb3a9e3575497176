"""The paragraph that says how a model was fitted."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np

from credibly import engines
from credibly.display import Text, fixed
from credibly.errors import counted, joined
from credibly.fitting.gaps import auxiliary_columns
from credibly.fitting.small_strata import DISCOUNTED
from credibly.foreign import ForeignFit
from credibly.missing import wording
from credibly.regression import Fit
from credibly.regression.design_words import design_methods
from credibly.regression.printout import event_of
from credibly.regression.smooths import degrees_of_freedom
from credibly.writeup.models import (
    AnyFit,
    doubts,
    event_in_words,
    observations,
    other_formulas,
)

_DEFAULT = " (default)"
_ARGUMENTS = {
    "normal": "a normal's mean and standard deviation",
    "lognormal": "the mean and standard deviation of a lognormal's log",
    "exponential": "an exponential's rate",
    "gamma": "a gamma's shape and rate",
    "dirichlet": "a share's concentration in a Dirichlet distribution",
    "horseshoe": "a regularised horseshoe's expected number of effects and its slab's scale",
    "r2d2": "the mean and precision of R2D2's prior on R² and its Dirichlet's concentration",
}


def methods(fit: AnyFit, estimates: str = "") -> str:
    """Return the methods paragraph. `estimates` says how the results were made from the draws."""
    if isinstance(fit, Fit):
        sentences = [*_model(fit), *_rows(fit), *design_methods(fit), _priors(fit), _draws(fit)]
    else:
        sentences = [_foreign_draws(fit)]
    software = (
        f"We used credibly {version('credibly')}, with Python {platform.python_version()} "
        f"and NumPy {np.__version__}."
    )
    parts = [*sentences, _diagnostics(fit), *doubts(fit), estimates, software]
    return " ".join(filter(None, parts))


def _model(fit: Fit) -> Iterator[str]:
    model, formula = fit.model, fit.design.formula
    family, outcome = model.family, formula.outcome_label
    of_logs = f" for the mean of log({outcome}){family.scope_of_mu}"
    link = f"the {fit.link} link" + of_logs * family.models_logs
    article = "an" if family.in_words[0] in "aeiou" else "a"
    yield (
        f"We fitted a Bayesian regression, {fit.formula}, with {article} {family.in_words} "
        f"likelihood and {link}."
    )
    if family.kind == "binary":
        yield f"The event was {event_in_words(outcome, event_of(fit))}."
    if family.details:
        yield family.details
    if formula.trials is not None:
        yield f"The number of trials was {formula.trials}."
    if formula.censoring:
        yield (
            f"We allowed for censoring ({', '.join(fit.frame.describe_censoring())}), and took it "
            "to be independent of the outcome given the predictors."
        )
    if model.has_late_entry:
        yield "Each row counted only from its start (left truncation), with its own predictors."
    for call in formula.strata:
        yield (
            f"Each level of {call} had its own baseline hazard, whose shape was shrunk towards "
            "the others' by empirical Bayes."
        )
        if DISCOUNTED in fit.posterior.notes:
            yield (
                "The likelihood was adjusted for the bias that the levels of many small strata "
                "cause (McCullagh and Tibshirani, 1990)."
            )
    terms = formula.over_time.variables if formula.over_time else ()
    if changing := [str(node) for node in terms if node not in formula.strata]:
        yield (
            f"The log hazard ratios of {joined(changing)} could change along smooth functions of "
            "time, with priors that favoured slow change."
        )
    if model.rows.response.rounded is not None:
        yield "We took each event to have come after the previous recorded time, and by its own."
    if formula.se:
        yield f"The standard errors, {formula.se}, were taken as known."
    if formula.offsets:
        yield f"The offset was {' + '.join(map(str, formula.offsets))}."
    for each in model.predictors:
        if each in other_formulas(fit):
            yield f"The parameter {each.parameter} had a formula, with the {each.link.name} link."
        for term in each.group_terms:
            is_named = each in other_formulas(fit) or each not in model.own_predictors
            owner = f" for {each.parameter}" * is_named
            names = [e.removeprefix(f"{each.parameter}_" * bool(owner)) for e in term.effects]
            effects = joined(
                ["the intercept" if e == "Intercept" else f"the coefficient of {e}" for e in names]
            )
            count = counted(len(term.levels), "level")
            yield (
                f"T{effects[1:]}{owner} varied by {term.name} ({count}), "
                f"with deviations that were {term.in_words}."
            )
    yield from _curves(fit)
    yield from (each.in_words for each in formula.nonlinear)
    if formula.correlation:
        yield formula.correlation.in_words
        yield from [formula.correlation.student_in_words] * (not family.normal)


def _curves(fit: Fit) -> Iterator[str]:
    edf = degrees_of_freedom(fit)
    for number, spec in enumerate(fit.design.formula.curves):
        terms = [
            b.term for b in fit.model.latent if b.term.number == number and not b.term.is_grouping
        ]
        owner = f" for {spec.parameter}" * (spec.parameter in [*fit.design.formula.predictors][1:])
        used = [fixed(edf[term.sd_names[0]], 1) for term in terms if term.sd_names[0] in edf]
        yield (
            f"The term {spec.call}{owner} was {terms[0].in_words}"
            + f" (effective degrees of freedom: {joined(used)})" * bool(used)
            + "."
        )


def _rows(fit: Fit) -> Iterator[str]:
    frame, weighted = fit.frame, ""
    if fit.model.rows.weights is not None and not fit.request.survey:
        weighted = f", which frequency weights made {counted(observations(fit), 'observation')}"
    yield f"We used {counted(fit.n, 'row')}{weighted}."
    reasons = {
        f"missing values of {joined(list(frame.gaps.by_column))}": frame.gaps.rows,
        "having no trials": frame.gaps.without_trials,
        "a weight of 0": frame.weightless,
        "being outside the subset": frame.outside,
    }
    if dropped := [f"{counted(n, 'row')} for {reason}" for reason, n in reasons.items() if n]:
        yield f"We left out {'; and '.join(dropped)}."
    if fit.imputations and not fit.request.prior_only:
        yield from wording.for_a_paper(
            fit.imputations, fit.model, auxiliary_columns(frame.formula, fit.request)
        )


def _priors(fit: Fit) -> str:
    lines = [block.text for block in fit.printout().priors if isinstance(block, Text)]
    listed = [line.replace(", at centred", " at centred") for line in lines if " ~ " in line]
    opening = "The priors were"
    if not fit.request.priors:
        opening += " credibly's weakly informative defaults:"
        listed = [line.removesuffix(_DEFAULT) for line in listed]
    # One line stands for all the baseline's priors, or all the coefficients that share one.
    shared = sum(line.startswith("each ") for line in listed)
    shared = shared and len(fit.model.family.baseline_names) - shared
    shared += len(fit.model.shrinkage.units) - 1 if fit.model.shrinkage else 0
    if (linked := fit.model.correlation) and any(line.startswith("every cor(") for line in listed):
        shared += len(linked.names) - 1
    if more := len(fit.priors) - len(listed) - shared:
        listed.append(f"and those of {counted(more, 'more coefficient')}")
    used = {prior.name for prior in fit.model.priors.values()}
    key = ", and ".join(words for name, words in _ARGUMENTS.items() if name in used)
    return f"{opening} {'; '.join(listed)}.{f' The arguments are {key}.' * bool(key)}"


def _draws(fit: Fit) -> str:
    request = fit.request
    if fit.posterior.independent:
        source = (
            "priors"
            if request.prior_only
            else "working posterior"
            if fit.posterior.sandwich
            else "exact posterior"
        )
        return (
            f"We took {counted(request.chains * request.draws, 'independent draw')} from the "
            f"{source} (seed {fit.seed}), so there was no convergence to check."
        )
    return (
        f"We ran {counted(request.chains, 'chain')} of {engines.method_of(fit.posterior)}, and "
        f"kept {counted(request.draws, 'draw')} from each after warm-up (seed {fit.seed})."
    )


def _foreign_draws(fit: ForeignFit) -> str:
    draws = fit.predictions().draws
    return (
        f"Another sampler made {counted(draws, 'draw')}, in {counted(fit.chains, 'chain')}, for "
        f"{counted(fit.n, 'row')} of {fit.outcome.label}."
    )


def _diagnostics(fit: AnyFit) -> str:
    if fit.posterior.independent if isinstance(fit, Fit) else not fit.parameters:
        return ""
    summary = fit.summary()
    rhat, ess = summary["rhat"].max(), summary[["ess_bulk", "ess_tail"]].min().min()
    divergences = f" There were divergent transitions: {fit.divergences:,}." * bool(fit.divergences)
    within = " within an imputation" * bool(isinstance(fit, Fit) and fit.imputations)
    if np.isnan(rhat) or np.isnan(ess):
        return f"R-hat and the effective sample size could not be computed.{divergences}"
    return (
        f"Among the parameters{within}, the largest R-hat was {fixed(rhat, 3)}, and the "
        f"smallest bulk or tail effective sample size was {ess:,.0f}.{divergences}"
    )
