"""The outcome's average, with the treatment in one arm and the mediator as it is in another.

The averages are the treatment's arms x the mediator's x layers x draws.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from credibly.arrays import Floats, Ints, row_blocks
from credibly.display.progress import Progress
from credibly.errors import DataError, ModelError
from credibly.estimates import Estimand, has_original
from credibly.estimates.averages import Averages
from credibly.estimates.population import Population
from credibly.formula.frame import NEW_GROUPS
from credibly.predict.parameters import parameters_of
from credibly.predict.transforms import Transform, WrittenOutcome
from credibly.rows import Response
from credibly.seeds import streams_from

# Two encoded values of the treatment. None sets each row's own against one more.
Pair = tuple[float, float] | None

# The values that are simulated for each observation in each draw: the first that is enough.
_COPIES = (10, 40, 160)
_FEWEST_OBSERVATIONS, _MOST_OBSERVATIONS, _MOST_VALUES = 200, 100_000, 2_000_000
_SIMULATED_DRAWS, _TRIAL_DRAWS = 1000, 100
# Noise of this share of an effect's sd widens its interval by under 5%.
_MOST_NOISE = 0.3


def averages_of(paths: Sequence["Paths"], pair: Pair) -> Floats:
    """Return the averages over the draws of all the `paths`, one for each imputed table."""
    if paths[0].is_exact:
        return np.concatenate([each.summed(pair) for each in paths], axis=-1)
    name, count = paths[0].mediator.name, paths[0].weights.sum()
    if count > _MOST_OBSERVATIONS:
        raise ModelError(
            f"This mediator must be simulated, which is done for up to {_MOST_OBSERVATIONS:,} "
            "observations. Fit both models to a sample of the rows."
        )
    for copies in (each for each in _COPIES if each * count <= _MOST_VALUES):
        if _simulated(paths, pair, copies, _TRIAL_DRAWS) is None:
            continue
        if (found := _simulated(paths, pair, copies, _SIMULATED_DRAWS)) is not None:
            return found
    raise ModelError(
        f"Under these models, a few extreme values of {name} decide the outcome's mean, which may "
        f"be infinite. Use log({name}) in the outcome's formula, or give the mediator a family "
        "with lighter tails."
    )


def _simulated(paths: Sequence["Paths"], pair: Pair, copies: int, size: int) -> Floats | None:
    """Return the averages in about `size` draws, or None if their noise would widen an interval."""
    counts = [min(each.size, -(-size // len(paths))) for each in paths]
    runs = [each.simulated(pair, copies, n) for each, n in zip(paths, counts, strict=True)]
    with Progress() as progress, np.errstate(all="ignore"):
        owners = [run for run, n in zip(runs, counts, strict=True) for _ in range(n)]
        found = [next(run) for run in progress.over("Simulating the mediator", owners)]
        levels, *differences = np.stack(found, axis=-1)
        # Both estimates of the difference are unbiased, so the less noisy one is kept.
        difference = min(differences, key=lambda each: np.sum(each[1] ** 2))
        effects = np.array([levels[:, 1] - levels[:, 0], difference.mean(axis=1)])
        sds, noise = effects.std(axis=-1).swapaxes(0, 1)
    if not (np.isfinite(sds).all() and (noise <= _MOST_NOISE * sds).all()):
        return None
    return np.stack([levels[0] - difference[0] / 2, levels[0] + difference[0] / 2], axis=1)


class Paths:
    """The models of an `outcome` and of a mediator, the `middle`, with their draws in pairs."""

    def __init__(self, outcome: Averages, middle: Averages, treatment: str, mediator: str) -> None:
        self.outcome, self.middle, self.treatment = outcome, middle, treatment
        self.mediator, self.size = outcome.roles.covariates[mediator], middle.fit.posterior.size
        counts = outcome.fit.frame.rows.response.observations
        self.rows, self.their_rows = (
            Population.weighted(each.fit.frame, counts) for each in (outcome, middle)
        )
        self.weights = middle.fit.model.rows.weights_or_ones
        self.trials = middle.fit.frame.rows.response.trials

    @property
    def is_exact(self) -> bool:
        """Whether the mediator has categories, or the outcome's mean is linear in it."""
        family, outcome = self.middle.fit.model.family, self.outcome
        is_straight = outcome.expectation.is_linear and outcome.roles.is_bare(self.mediator.name)
        return family.has_labels or is_straight

    def _arms(self, pair: Pair) -> tuple[list[Floats], list[Floats]]:
        """Return each row's treatment in both arms, for the outcome's model and the mediator's."""
        own, theirs = (e.roles.covariates[self.treatment] for e in (self.outcome, self.middle))
        if pair is None:
            return [own.values, own.values + 1], [own.values, own.values + 1]
        recoded = [theirs.encode(own.native(value)) for value in pair]
        ones = np.ones(len(self.rows))
        return [ones * value for value in pair], [ones * value for value in recoded]

    def summed(self, pair: Pair) -> Floats:
        """Sum over the mediator's values. An outcome that is linear in it needs only 0 and 1."""
        (arms, their_arms), outcome, fit = self._arms(pair), self.outcome, self.middle.fit
        try:
            middle = Estimand(original=has_original(fit)).averages(fit, outcome.expectation.seed)
        except ModelError as error:
            raise ModelError(
                f"The outcome's mean needs that of {self.mediator.name}, which has none under "
                f"{fit.design.formula} with the {fit.model.family.name} family. Transform it alike "
                "in both formulas, or model the column itself, as with family='gamma'."
            ) from error
        nodes = [self._encoded(label) for label in fit.design.outcome_levels] or [0.0, 1.0]
        total = np.zeros((2, 2, outcome.expectation.layers, self.size))
        for block in row_blocks(len(self.rows), self.size * len(nodes) // 16):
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

    def simulated(self, pair: Pair, each: int, draws: int) -> Iterator[Floats]:
        """Simulate the mediator in both its arms, `each` times for an observation, in each draw.

        It yields the mean of the two arms' averages, and two estimates of their difference. Each
        is its value and a sample of its noise x the treatment's arms x layers.

        The first difference is the plain one, with the same random numbers in both arms. It is poor
        where those do not keep the arms in step, as for counts. The second weights every value by
        its densities in the two arms (Veach and Guibas, 1995), so its noise shrinks with the shift.
        """
        (arms, their_arms), fit = self._arms(pair), self.middle.fit
        pairs = self.weights * each / 2 * max(1, _FEWEST_OBSERVATIONS / self.weights.sum())
        copies = 2 * np.ceil(pairs).astype(int)
        places = np.arange(len(copies)).repeat(copies)
        shares = (self.rows.shares / copies)[places]
        # Half of a row's copies, less the other half, leave only noise.
        sums = np.array([shares, shares * np.resize([1, -1], len(places))])
        population = self.rows.take(places).repeated(4)
        treated = np.concatenate([arm[places] for arm in arms for _ in their_arms])
        mediators = self._mediators(their_arms, places, draws)
        for draw, (drawn, log_ratios) in enumerate(mediators):
            outcome = self.outcome.of_draws(np.array([draw]))
            setting = {self.treatment: treated, self.mediator.name: np.tile(drawn.ravel(), 2)}
            try:
                # A large population is taken in parts, so each row must carry its own values.
                own = replace(population, columns=population.scope(outcome.roles, setting).columns)
                means = outcome.of_each_row(own, {}, lambda found: found[..., 0].T)
            except DataError as error:
                raise ModelError(
                    f"The {fit.model.family.name} family gives values of {self.mediator.name} that "
                    "the outcome's formula cannot take. Give the mediator a family with the right "
                    "range, such as 'lognormal' or 'ordinal'."
                ) from error
            means = means.reshape(2, 2, len(places), -1)
            level = means.mean(axis=1)
            totals = np.add.reduceat(level, copies.cumsum() - copies, axis=1)[:, places]
            # The mean of a row's other copies is a control variate that adds no bias.
            gaps = means - ((totals - level) / (copies[places, None] - 1))[:, None]
            weighted = np.einsum("mr,tmrl->trl", np.nan_to_num(np.tanh(log_ratios / 2)), gaps)
            terms = np.array([level, means[:, 1] - means[:, 0], weighted])
            yield (sums @ terms).swapaxes(1, 2)

    def _mediators(
        self, arms: list[Floats], places: Ints, draws: int
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield values as arms x places, and their log density in the second arm less the first."""
        fit, seed, theirs = self.middle.fit, self.middle.expectation.seed, []
        model, family = fit.model, fit.model.family
        for arm in arms:
            scope = self.their_rows.scope(self.middle.roles, {self.treatment: arm})
            response = Response(trials=self.trials, se=fit.frame.rows.response.se)
            rows = model.converted(fit.design.blocks.rows(scope, response, None, NEW_GROUPS))
            theirs.append((rows[places], streams_from(seed)))
        to_the_column = Transform()
        if has_original(fit):
            to_the_column = WrittenOutcome.of(fit.frame).to_the_column(fit.frame)
        for draw in np.arange(draws)[:, None]:
            posterior = fit.posterior.take(draw)
            laws = [(parameters_of(model, rows, posterior, seed, own), own) for rows, own in theirs]
            drawn = np.array([family.simulate(own, at) for at, own in laws], float)
            logs = np.array([[family.log_density(y, at) for y in drawn] for at, _ in laws])
            yield to_the_column(drawn[..., 0]), (logs[1] - logs[0])[..., 0]
