"""Data sets simulated from the model, to set beside the real one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError, require_choice, whole_number
from credibly.predict import Predictions
from credibly.scoring.categories import require_numbers
from credibly.scoring.scorable import Scorable, predictions_of
from credibly.seeds import generator, resolve_seed
from credibly.stats.outcome import Outcome
from credibly.views.fitted import draws_for

STATISTICS: dict[str, tuple[str, Callable[[Floats], Any]]] = {
    "min": ("Minimum", np.min),
    "max": ("Maximum", np.max),
    "mean": ("Mean", np.mean),
    "median": ("Median", np.median),
    "sd": ("Standard deviation", lambda y: np.std(y, ddof=1)),
    "skew": ("Skewness", lambda y: np.mean((y - y.mean()) ** 3) / y.std() ** 3),
    "zeros": ("Share of zeros", lambda y: np.mean(y == 0)),
}
_MOST_OBSERVATIONS = 2_000_000
_PILE = 0.02
_DRAWS_FOR_A_STATISTIC = 1000


@dataclass(frozen=True, eq=False)
class Replicates:
    """The `observed` outcome beside data sets, or statistics, that were simulated from the model.

    `simulated` is replicates x observations; for a statistic, one value per replicate. If the
    observations are a random sample, `everything` has the outcome of them all. `piles` are the
    values that have a probability among densities.
    """

    label: str
    observed: Floats
    simulated: Floats
    discrete: bool
    from_prior: bool
    everything: Floats | None = None
    piles: Sequence[float] = ()
    is_censored: bool = False

    @property
    def limits(self) -> tuple[float, float]:
        """The range of the data and the replicates, less any tail that would squash the rest."""
        low, high = np.quantile(
            self.simulated[:, :: max(1, len(self.observed) // 5000)], [0.01, 0.99]
        )
        observed = self.observed if self.everything is None else self.everything
        low, high = min(low, observed.min()), max(high, observed.max())
        room = high - low
        return (
            min(low, max(self.simulated.min(), low - room)),
            max(high, min(self.simulated.max(), high + room)),
        )


def replicating(model: Scorable, count: int, seed: int | None) -> Predictions:
    """Return predictions from `count` draws, in which a row of weight w is simulated w times."""
    predictions = predictions_of(model, None, seed, whole_number("n", count, 1))
    weights = predictions.outcome.weights
    if weights is not None:
        if weights.sum() > _MOST_OBSERVATIONS:
            raise ModelError(
                f"The weights stand for {weights.sum():,.0f} observations, and replicates hold at "
                f"most {_MOST_OBSERVATIONS:,}. plot.pit and plot.qq check the same at any size."
            )
        counts = predictions.outcome.copies(generator(predictions.seed, "resampling"))
        assert counts is not None
        copies = np.arange(len(weights)).repeat(counts)
        predictions = predictions_of(model, predictions.expected.table.iloc[copies], seed, count)
    return predictions


def replicate(
    model: Scorable, count: int, seed: int | None, most_rows: int | None = None
) -> Replicates:
    predictions = replicating(model, count, seed)
    require_numbers(predictions, "This kind of replicate plot", order_will_do=True)
    outcome, predictive = predictions.outcome, predictions.replicated
    y, kind = outcome.values, (outcome.discrete, predictions.prior_only)
    is_censored = bool(outcome.censored.any())
    piles = predictions.piles or _limits_shared(outcome)
    if most_rows is None or len(y) <= most_rows:
        return Replicates(
            outcome.label, y, predictive.values, *kind, piles=piles, is_censored=is_censored
        )
    rng = generator(resolve_seed(seed, getattr(model, "seed", 0)), "replicated rows")
    chosen = rng.permutation(len(y)) < most_rows
    simulated = np.concatenate([draws[chosen[rows]] for rows, draws in predictive.source()])
    return Replicates(outcome.label, y[chosen], simulated.T, *kind, y, piles, is_censored)


def _limits_shared(outcome: Outcome) -> list[float]:
    """Return each end of the outcome's range at which many rows are censored."""
    if outcome.bounds is None or outcome.discrete:
        return []
    limits = outcome.values[np.isinf(outcome.bounds).any(axis=1)]
    ends = np.unique([outcome.values.min(), outcome.values.max()])
    return [end for end in ends if np.sum(limits == end) > max(1, _PILE * len(outcome.values))]


def replicated_statistic(
    model: Scorable, stat: str | Callable[[Floats], float], seed: int | None
) -> Replicates:
    if callable(stat):
        name, compute = (
            getattr(stat, "__name__", "Statistic").replace("<lambda>", "Statistic"),
            stat,
        )
    else:
        require_choice("stat", stat, STATISTICS)
        name, compute = STATISTICS[stat]
    outcome = predictions_of(model).outcome
    size = len(outcome.values) if outcome.weights is None else int(outcome.weights.sum())
    sets = replicate(model, min(_DRAWS_FOR_A_STATISTIC, draws_for(size)), seed)
    with np.errstate(all="ignore"):
        values = np.array(
            [compute(y) for y in (sets.observed.copy(), *sets.simulated)], dtype=float
        )
    if values.ndim > 1 or not np.isfinite(values).all():
        raise ModelError(
            "stat must give one finite number for each data set, and this one does not."
        )
    return Replicates(f"{name} of {sets.label}", values[:1], values[1:], False, sets.from_prior)
