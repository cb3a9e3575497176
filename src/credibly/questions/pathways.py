"""`mediation`: natural direct and indirect effects (Imai, Keele and Tingley, 2010)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.display import Table
from credibly.errors import ModelError, counted, listing, quoted
from credibly.estimates import Estimand, Estimate, Estimates
from credibly.estimates.averages import Averages
from credibly.estimates.contrasts import as_mapping, terms_of
from credibly.fitting import FitRecord
from credibly.formula.nodes import Name
from credibly.predict.covariates import Covariate
from credibly.predict.transforms import WrittenOutcome
from credibly.questions.counterfactuals import Paths, averages_of
from credibly.questions.requirements import model_in_words, require_posterior, require_same_rows
from credibly.regression import Fit
from credibly.seeds import generator, resolve_seed
from credibly.stats.intervals import as_widths
from credibly.summaries import Widths
from credibly.threads import one_blas_thread

TERMS = ("direct", "indirect", "total", "share")
_NO_SHARE = (
    "The total effect may be 0, so the share has no useful limits, and should not be quoted."
)
_OPPOSED = "The direct and indirect effects have opposite signs, so the share is no proportion."


@dataclass(frozen=True, eq=False, repr=False)
class Mediation(Estimates):
    """The effects of a `treatment` through a `mediator` and by other paths.

    They are made by `credibly.mediation`. Each row's `term` is `direct`, `indirect`, `total` or
    `share`. `models` are the outcome's and the mediator's, in words.
    """

    treatment: str = ""
    mediator: str = ""
    models: tuple[str, ...] = ()
    assumptions: str = ""

    @property
    def title(self) -> str:
        return f"Effects of {self.treatment} on the {self.quantity}, through {self.mediator}"

    def places(self, term: str) -> list[int]:
        """Return the positions of one term's rows: one for each contrast and category."""
        return [at for at, row in enumerate(self.rows) if row.term == term]

    def summary(self, width: Widths | None = None, interval: str = "quantile") -> Table:
        """Return the table of `Estimates`. A share whose total can be 0 has no mean or sd."""
        table, totals = super().summary(width, interval), self.values[self.places("total")]
        crosses = np.zeros(len(self.rows), bool)
        crosses[self.places("share")] = (totals.min(axis=1) <= 0) & (totals.max(axis=1) >= 0)
        table.loc[crosses.repeat(len(table) // len(crosses)), ["mean", "sd"]] = np.nan
        return table


@one_blas_thread()
def mediation(
    outcome_fit: Fit,
    mediator_fit: Fit,
    term: str | Mapping[str, Any],
    *,
    original: bool = False,
    horizon: float | None = None,
    width: Widths = 0.95,
    seed: int | None = None,
) -> Mediation:
    """Split a treatment's effect into the part that passes through a mediator, and the rest.

    `indirect` changes the mediator as the treatment would, and `direct` changes the treatment
    alone. Each is averaged over the two arms, so they add up to `total`. `share` is the indirect
    over the total. All are for the fitted rows, and for the population of any groups.

    Args:
        outcome_fit: A fit of the outcome on the treatment, the mediator and any confounders.
        mediator_fit: A fit of the mediator, on the same rows. If the outcome's fit has `impute`,
            this model is fitted again to its completed tables.
        term: The treatment. Labels are set against their reference, the larger of two numbers
            against the smaller, and other numbers are raised by 1. `{"dose": (0, 10)}` names the
            values to compare.
        original: Use the units of the outcome's column, as in `effects`.
        horizon: For survival, the time up to which the mean is taken.
        width: The share that each interval holds.
        seed: Pairs the two fits' draws, and simulates the mediator.
    """
    for fit in (outcome_fit, mediator_fit):
        require_posterior(fit, "mediation", may_be_imputed=True)
    widest, seed = max(*as_widths(width), 0.95), resolve_seed(seed, outcome_fit.request.seed)
    if len(named := as_mapping("term", term)) != 1:
        raise ModelError(f"mediation takes one treatment, and term names {len(named)}.")
    estimand = Estimand(original=original, horizon=horizon)
    outcome, middle = estimand.averages(outcome_fit, seed), Estimand().averages(mediator_fit, seed)
    mediator = _mediator_in(outcome, middle, treatment := next(iter(named))).name
    fits, rng = (
        [outcome_fit, _on_the_same_tables(mediator_fit, outcome_fit)],
        generator(seed, "pairing"),
    )
    paths = [
        Paths(estimand.averages(y, own), Estimand().averages(m, own), treatment, mediator)
        for y, m in _paired(fits, rng)
        for own in [int(rng.integers(2**31))]
    ]
    (compared,) = terms_of(outcome.roles, named, (), ())
    covariate, rows, values = outcome.roles.covariates[compared.name], [], []
    for pair in compared.pairs("reference") or [None]:  # type: ignore[list-item]
        # The first index is the treatment's arm, and the second the mediator's.
        (neither, through), (around, both) = averages_of(paths, pair)
        total, indirect = both - neither, (through - neither + both - around) / 2
        with np.errstate(all="ignore"):
            values += [total - indirect, indirect, total, np.where(total == 0, 0, indirect / total)]
        layers = [replace(_contrast(covariate, pair), **each) for each in outcome.scale.layers]
        rows += [replace(row, term=name) for name in TERMS[:3] for row in layers]
        rows += [
            replace(row, term="share", notes=_share_notes(part, whole, widest))
            for row, part, whole in zip(layers, indirect, total, strict=True)
        ]
    words = estimand.in_words(outcome_fit)
    # Unlike an effect, this cannot be averaged over rows that lack the outcome.
    population = (
        words.population if words.n == outcome_fit.n else counted(outcome_fit.n, "fitted row")
    )
    notes = (
        f"Averaged over {population}, and over the two arms. The share is indirect / total.",
        *words.notes[1:],
        *(f"For {mediator}: {each}" for each in mediator_fit.model.assumptions),
        *[f"Both models were fitted to the same {len(paths)} imputed tables, and pooled."]
        * (len(paths) > 1),
        *["One unit more lies beyond the data."]
        * (not compared.values and float(np.ptp(covariate.values)) < 1),
        assumptions := _assumptions(outcome, middle, treatment, mediator),
    )
    fields: dict[str, Any] = {"rows": tuple(rows), "values": np.vstack(values), "notes": notes}
    fields |= {"scale": "difference", "n": outcome_fit.n, "population": population}
    fields |= {"chains": 1, "width": width, "estimand": None}
    return Mediation(
        **vars(words) | fields,
        treatment=compared.name,
        mediator=mediator,
        models=tuple(map(model_in_words, fits)),
        assumptions=assumptions,
    )


def _contrast(covariate: Covariate, pair: tuple[float, float] | None) -> Estimate:
    if pair is None:
        return Estimate("step", contrast="+1", unit="day" if covariate.kind == "date" else "unit")
    low, high = map(covariate.describe, pair)
    return Estimate("levels" if covariate.is_factor else "values", "", f"{high} - {low}", low, high)


def _share_notes(indirect: Floats, total: Floats, width: float) -> tuple[str, ...]:
    lower, upper = np.quantile(total, [(1 - width) / 2, (1 + width) / 2])
    if lower <= 0 <= upper:
        return (_NO_SHARE,)
    return (_OPPOSED,) * bool(np.median(indirect) * np.median(total - indirect) < 0)


def _on_the_same_tables(fit: Fit, outcome: Fit) -> Fit:
    """Return the mediator's fit, refitted to the tables of an outcome's fit that imputed its own.

    Values that were imputed without the outcome would weaken the mediator's effect on it.
    """
    if outcome.imputations is None or outcome.imputations.given:
        return fit
    refit = fit.update(data=outcome.imputed(), impute=False)
    require_posterior(refit, "mediation", may_be_imputed=True)
    return refit


def _paired(fits: Sequence[FitRecord], rng: np.random.Generator) -> Iterator[list[FitRecord]]:
    """Yield the two fits of each imputed table, with equally many draws in random order.

    Fits with one seed share random numbers, which would otherwise correlate their draws.
    """
    count = max(fit.imputations.count if fit.imputations else 1 for fit in fits)
    tables = [[own for _, own in f.by_table()] if f.imputations else [f] * count for f in fits]
    if len(tables[0]) != len(tables[1]):
        raise ModelError("mediation needs fits of the same imputed tables. Fit both to one list.")
    for pair in zip(*tables, strict=True):
        require_same_rows(pair[0], pair[1], "mediation")
        size = min(fit.posterior.size for fit in pair)
        yield [fit.with_draws(rng.permutation(fit.posterior.size)[:size]) for fit in pair]


def _assumptions(outcome: Averages, middle: Averages, t: str, m: str) -> str:
    """Return what must hold for the estimates to be causal effects."""
    y = outcome.scale.outcome
    lacking = [n for n in middle.roles.predictors if n not in outcome.roles.covariates]
    return (
        f"These are causal effects only if nothing outside the models confounds {t} with {m} "
        f"or {y}, or {m} with {y}, and {t} changes no confounder of those two. Randomising "
        f"{t} secures only the first."
        + " A group's effects in the two models are taken to be unrelated."
        * bool(outcome.roles.groups and middle.roles.groups)
        + f" The outcome's model lacks {listing(lacking)}, which must then have no effect of "
        f"{'its' if len(lacking) == 1 else 'their'} own on {y}." * bool(lacking)
    )


def _mediator_in(outcome: Averages, middle: Averages, treatment: str) -> Covariate:
    """Return the mediator as the outcome's model reads it. Raise if the two models do not link."""
    fit: FitRecord = middle.fit
    core, formula = WrittenOutcome.of(fit.frame).core, outcome.fit.design.formula
    if not isinstance(core, Name) or fit.model.has_censoring or fit.model.family.has_baseline:
        raise ModelError(
            f"A mediator must be one column that was observed in full, and "
            f"{fit.design.formula.left} is not. Make it a column, and use that in both models."
        )
    if outcome.fit.model.rows.response.entry is not None:
        raise ModelError(
            f"The rows of {formula.left} are of those who lasted until their start, so a model of "
            "the mediator on them is of a selected group. Use Surv(time, event), with one row for "
            "each subject and the mediator as it was at time 0."
        )
    if set(formula.outcome_columns) & set(middle.roles.covariates):
        raise ModelError(
            f"The mediator's model, {fit.design.formula}, has the outcome as a predictor. Pass the "
            "outcome's fit first, and the mediator's second."
        )
    needs = [(core.name, "mediator", outcome), (treatment, "treatment", middle)]
    for name, role, each in [*needs, (treatment, "treatment", outcome)]:
        if name not in each.roles.predictors:
            raise ModelError(
                f"{each.fit.design.formula} lacks the {role} {quoted(name)}. The outcome's model "
                "needs the treatment and the mediator, and the mediator's needs the treatment."
            )
    for group in (*outcome.own_groups.values(), *middle.own_groups.values()):
        raise ModelError(
            f"mediation averages over a population of groups, and the effects of {group.name} "
            "have no such average. Use a term such as (1 | g) in the mean alone."
        )
    mediator, family = outcome.roles.covariates[core.name], fit.model.family
    if mediator.is_factor and not family.has_labels:
        raise ModelError(
            f"The outcome's model takes {quoted(core.name)} as categories, and the {family.name} "
            "family gives numbers. Fit it with family='bernoulli', 'ordinal' or 'categorical'."
        )
    return mediator
