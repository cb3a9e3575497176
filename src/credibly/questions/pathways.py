"""`mediation`: natural direct and indirect effects (Imai, Keele and Tingley, 2010)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.display import Table
from credibly.display.progress import Progress
from credibly.errors import DataError, ModelError, counted, listing, quoted
from credibly.estimates import Estimand, Estimate, Estimates, has_original
from credibly.estimates.averages import Averages
from credibly.estimates.contrasts import as_mapping, terms_of
from credibly.estimates.population import Population
from credibly.fitting import FitRecord
from credibly.formula.frame import NEW_GROUPS
from credibly.formula.nodes import Name
from credibly.predict.covariates import Covariate
from credibly.predict.parameters import parameters_of
from credibly.predict.transforms import WrittenOutcome
from credibly.questions.requirements import require_posterior, require_same_rows
from credibly.regression import Fit
from credibly.rows import Response
from credibly.seeds import generator, resolve_seed, streams_from
from credibly.stats.intervals import as_widths
from credibly.summaries import Widths
from credibly.threads import one_blas_thread

# With so many simulated mediators for each row, their noise widens an interval by under 3%.
_COPIES, _FEWEST_SIMULATED, _SIMULATED_DRAWS = 10, 2000, 1000
_MOST_OBSERVATIONS = 100_000
TERMS = ("direct", "indirect", "total", "share")
_NO_SHARE = (
    "The total effect may be 0, so the share has no useful limits, and should not be quoted."
)
_OPPOSED = "The direct and indirect effects have opposite signs, so the share is no proportion."


@dataclass(frozen=True, eq=False, repr=False)
class Mediation(Estimates):
    """The effects of a `treatment` through a `mediator` and by other paths.

    They are made by `credibly.mediation`. Each row's `term` is `direct`, `indirect`, `total` or
    `share`. `formulas` are the outcome's and the mediator's.
    """

    treatment: str = ""
    mediator: str = ""
    formulas: tuple[str, ...] = ()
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
        mediator_fit: A fit of the mediator, on the same rows.
        term: The treatment. Labels are set against their reference, the larger of two numbers
            against the smaller, and other numbers are raised by 1. `{"dose": (0, 10)}` names the
            values to compare.
        original: Use the units of the outcome's column, as in `effects`.
        horizon: For survival, the time up to which the mean is taken.
        width: The share that each interval holds.
        seed: Pairs the two fits' draws, and simulates the mediator.
    """
    for fit in (outcome_fit, mediator_fit):
        require_posterior(fit, "mediation")
    widest, seed = max(*as_widths(width), 0.95), resolve_seed(seed, outcome_fit.request.seed)
    if len(named := as_mapping("term", term)) != 1:
        raise ModelError(f"mediation takes one treatment, and term names {len(named)}.")
    estimand = Estimand(original=original, horizon=horizon)
    of_mediator = Estimand(original=has_original(mediator_fit)).averages(mediator_fit, seed)
    paths = _Paths(estimand.averages(outcome_fit, seed), of_mediator, next(iter(named)), seed)
    require_same_rows(outcome_fit, mediator_fit, "mediation")
    (compared,) = terms_of(paths.outcome.roles, named, (), ())
    covariate, rows, values = paths.outcome.roles.covariates[compared.name], [], []
    for pair in compared.pairs("reference") or [None]:  # type: ignore[list-item]
        # The first index is the treatment's arm, and the second the mediator's.
        (neither, through), (around, both) = paths.means(pair)
        total, indirect = both - neither, (through - neither + both - around) / 2
        with np.errstate(all="ignore"):
            values += [total - indirect, indirect, total, np.where(total == 0, 0, indirect / total)]
        layers = [
            replace(_contrast(covariate, pair), **each) for each in paths.outcome.scale.layers
        ]
        rows += [replace(row, term=name) for name in TERMS[:3] for row in layers]
        rows += [
            replace(row, term="share", notes=_share_notes(part, whole, widest))
            for row, part, whole in zip(layers, indirect, total, strict=True)
        ]
    words = estimand.in_words(outcome_fit)
    population = counted(outcome_fit.n, "fitted row")
    notes = (
        f"Averaged over {population}, and over the two arms. The share is indirect / total.",
        *words.notes[1:],
        *["One unit more lies beyond the data."]
        * (not compared.values and float(np.ptp(covariate.values)) < 1),
        assumptions := paths.assumptions(),
    )
    fields: dict[str, Any] = {"rows": tuple(rows), "values": np.vstack(values), "notes": notes}
    fields |= {"scale": "difference", "n": outcome_fit.n, "population": population}
    fields |= {"chains": 1, "width": width, "estimand": None}
    return Mediation(
        **vars(words) | fields,
        treatment=compared.name,
        mediator=paths.mediator.name,
        formulas=(outcome_fit.formula, mediator_fit.formula),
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


class _Paths:
    """The outcome's average, with the treatment in one arm and the mediator as in another."""

    def __init__(self, outcome: Averages, middle: Averages, treatment: str, seed: int) -> None:
        self.treatment, self.seed = treatment, seed
        self.mediator = _mediator_in(outcome, middle, treatment)
        # Fits with one seed share random numbers, which would correlate their draws.
        sizes, rng = [e.fit.posterior.size for e in (outcome, middle)], generator(seed, "pairing")
        self.outcome, self.middle = (
            each.of_draws(rng.permutation(size)[: min(sizes)])
            for each, size in zip((outcome, middle), sizes, strict=True)
        )
        counts = outcome.fit.frame.rows.response.observations
        self.rows, self.their_rows = (
            Population.weighted(e.fit.frame, counts) for e in (outcome, middle)
        )
        self.trials = middle.fit.frame.rows.response.trials

    def means(self, pair: tuple[float, float] | None) -> Floats:
        """Return the averages as the treatment's arms x the mediator's x layers x draws."""
        own, theirs = (e.roles.covariates[self.treatment] for e in (self.outcome, self.middle))
        if pair is None:
            arms = their_arms = [own.values, own.values + 1]
        else:
            arms = [np.full(len(self.rows), value) for value in pair]
            their_arms = [np.full(len(self.rows), theirs.encode(own.native(v))) for v in pair]
        family, roles = self.middle.fit.model.family, self.outcome.roles
        is_straight = self.outcome.expectation.is_linear and roles.is_bare(self.mediator.name)
        if family.kind == "binary" or family.has_categories or is_straight:
            return self._summed(arms, their_arms)
        return self._simulated(arms, their_arms)

    def _summed(self, arms: list[Floats], their_arms: list[Floats]) -> Floats:
        """Sum over the mediator's values. An outcome that is linear in it needs only 0 and 1."""
        outcome, middle, fit = self.outcome, self.middle, self.middle.fit
        labels = fit.design.outcome_levels
        nodes = [self._encoded(label) for label in labels] or [0.0, 1.0]
        total = np.zeros(
            (2, 2, outcome.expectation.layers, size := outcome.expectation.posterior.size)
        )
        for block in row_blocks(len(self.rows), size * len(nodes) // 16):
            places = np.arange(block.start, block.stop)
            rows, their_rows = self.rows.take(places), self.their_rows.take(places)
            settings = ({self.treatment: arm[block]} for arm in their_arms)
            chances = np.array(
                [middle.expectation.of(middle.rows(their_rows, s)) for s in settings]
            )
            if not fit.model.family.has_categories:
                chances *= 1 if self.trials is None else self.trials[block, None]
                chances = np.concatenate([1 - chances, chances], axis=1)
            for (k, node), (t, arm) in product(enumerate(nodes), enumerate(arms)):
                at = outcome.rows(rows, {self.treatment: arm[block], self.mediator.name: node})
                weights = chances[:, k] * rows.shares[:, None]
                total[t] += np.einsum("mrd,lrd->mld", weights, outcome.expectation.of(at))
        return total

    def _encoded(self, label: str) -> float:
        """Return one of the mediator's categories, as the outcome's model holds it."""
        if self.mediator.kind == "boolean":
            return float(label.lower() in ("true", "1"))
        return self.mediator.encode(label) if self.mediator.kind == "label" else float(label)

    def _simulated(self, arms: list[Floats], their_arms: list[Floats]) -> Floats:
        """Simulate each row's mediator in each draw, with the same random numbers in both arms."""
        middle, fit, count = self.middle, self.middle.fit, len(self.rows)
        weights = fit.model.rows.weights_or_ones
        if weights.sum() > _MOST_OBSERVATIONS:
            raise ModelError(
                f"This mediator must be simulated, which is done for up to {_MOST_OBSERVATIONS:,} "
                "observations. Fit both models to a sample of the rows."
            )
        copies = np.ceil(weights * max(_COPIES, _FEWEST_SIMULATED / weights.sum())).astype(int)
        places, theirs = np.arange(count).repeat(copies), []
        for arm in their_arms:
            scope = self.their_rows.scope(middle.roles, {self.treatment: arm})
            response = Response(trials=self.trials, se=fit.frame.rows.response.se)
            rows = fit.model.converted(fit.design.blocks.rows(scope, response, None, NEW_GROUPS))
            theirs.append(rows[places])
        population = self.rows.take(places, (self.rows.shares / copies)[places]).repeated(4)
        treated = np.concatenate([arm[places] for arm in arms for _ in their_arms])
        streams, found = [streams_from(self.seed) for _ in theirs], []
        draws = np.arange(min(middle.expectation.posterior.size, _SIMULATED_DRAWS))
        with Progress() as progress:
            for draw in progress.over("Simulating the mediator", list(draws[:, None])):
                posterior, drawn = middle.expectation.posterior.take(draw), []
                for rows, own in zip(theirs, streams, strict=True):
                    at = parameters_of(fit.model, rows, posterior, self.seed, own)
                    drawn.append(middle.scale.transform(fit.model.family.simulate(own, at))[:, 0])
                setting = {self.treatment: treated, self.mediator.name: np.concatenate(drawn * 2)}
                try:
                    found.append(self.outcome.of_draws(draw).mean(population, setting))
                except DataError as error:
                    raise ModelError(
                        f"The mediator's model gives values of {self.mediator.name} that the "
                        "outcome's formula cannot take. Give it a family with the right range, "
                        f"such as 'lognormal' or 'ordinal'."
                    ) from error
        return np.concatenate(found, axis=2).reshape(2, 2, -1, len(draws))

    def assumptions(self) -> str:
        """Return what must hold for the estimates to be causal effects."""
        t, m, y = self.treatment, self.mediator.name, self.outcome.scale.outcome
        lacking = [
            n for n in self.middle.roles.predictors if n not in self.outcome.roles.covariates
        ]
        is_grouped = self.outcome.roles.groups and self.middle.roles.groups
        return (
            f"These are causal effects only if nothing outside the models confounds {t} with {m} "
            f"or {y}, or {m} with {y}, and {t} changes no confounder of those two. Randomising "
            f"{t} secures only the first."
            + " A group's effects in the two models are taken to be unrelated."
            * bool(is_grouped)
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
    if mediator.is_factor and not (family.kind == "binary" or family.has_categories):
        raise ModelError(
            f"The outcome's model takes {quoted(core.name)} as categories, and the {family.name} "
            "family gives numbers. Fit it with family='bernoulli', 'ordinal' or 'categorical'."
        )
    return mediator
