"""Scores for a yes-or-no outcome: the Brier score, and the area under the ROC curve."""

import math

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.sampling import SampleDesign
from credibly.stats import weighted
from credibly.stats.outcome import Outcome


def binary_scores(
    outcome: Outcome, predicted: Floats, given_all: Floats
) -> dict[str, tuple[float, float]]:
    """Return `brier` and `auc`, each with its standard error.

    `given_all` holds the same rows' probabilities from one posterior, which shows the rows that
    the model cannot tell apart.
    """
    y = outcome.values
    weights = outcome.weights_or_ones
    return {
        "brier": outcome.average((y - predicted) ** 2),
        "auc": auc(y, predicted, given_all, weights, outcome.sampling),
    }


def auc(
    y: Floats,
    predicted: Floats,
    given_all: Floats,
    weights: Floats,
    sampling: SampleDesign | None = None,
) -> tuple[float, float]:
    """Return the share of pairs of a yes and a no in which the yes is given the higher probability.

    Two rows with the same `given_all` count as a tie, as they would if both were left out.
    Leaving out one at a time always ranks them wrongly, and would give `y ~ 1` an area of 0.
    The standard error is that of DeLong, DeLong and Clarke-Pearson (1988), or that of a design.
    """
    if y.min() == y.max() or not np.isfinite(predicted).all():
        return math.nan, math.nan
    # Equal rows can differ in the last digits.
    alike = np.unique(given_all.astype(np.float32), return_inverse=True)[1]
    ranks = np.unique(predicted, return_inverse=True)[1]
    shares = []
    for own, sign in [(y == 1, 1), (y == 0, -1)]:
        others = weights * ~own
        lead = _lead(ranks, np.zeros_like(alike), others) - _lead(ranks, alike, others)
        shares.append((0.5 + sign * lead[own] / (2 * others.sum()), weights[own]))
    se = math.hypot(*(weighted.se_of_mean(*each) for each in shares))
    area, departures = float(weighted.mean(*shares[0])), np.zeros(len(y))
    if sampling is None:
        return area, se
    for own, (values, own_weights) in zip([y == 1, y == 0], shares, strict=True):
        departures[own] = (values - area) / own_weights.sum()
    return area, sampling.se_of_total(departures)


def _lead(ranks: Ints, sets: Ints, weights: Floats) -> Floats:
    """Return the weight below each row in its own set, less the weight above it."""
    place = np.unique(sets * len(ranks) + ranks, return_inverse=True)[1]
    at_place, in_set = np.bincount(place, weights), np.bincount(sets, weights)
    return (2 * at_place.cumsum() - at_place)[place] - (2 * in_set.cumsum() - in_set)[sets]
