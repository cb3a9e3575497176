"""Scores for an outcome that is one of several categories, where a distance has no meaning."""

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.predict import Predictions
from credibly.stats.row_scores import RowScores


def describe_categories(shares: Floats, y: Floats, uniform: Floats) -> RowScores:
    """Score categories x rows of predicted probabilities. The CRPS is the ranked one."""
    scores, codes = RowScores.empty(len(y)), np.arange(len(shares))[:, None]
    own, up_to = (shares * (codes == y)).sum(axis=0), (shares * (codes <= y)).sum(axis=0)
    scores.mean[:], scores.pit[:] = (codes * shares).sum(axis=0), up_to - (1 - uniform) * own
    scores.crps[:] = ((shares.cumsum(axis=0) - (codes >= y)) ** 2).sum(axis=0)
    scores.brier[:] = ((shares - (codes == y)) ** 2).sum(axis=0)
    scores.hit[:] = shares.argmax(axis=0) == y
    scores.mean_tail[:] = scores.crps_tail[:] = 0
    return scores


def for_categories(
    totals: dict[str, tuple[float, float]], rows: RowScores, predictions: Predictions
) -> dict[str, tuple[float, float]]:
    """Return the scores that apply to categories, or for any other outcome the same `totals`."""
    if predictions.categories is None:
        return totals
    own = {
        name: predictions.outcome.average(values)
        for name, values in [("brier", rows.brier), ("accuracy", rows.hit)]
    }
    if not predictions.ordered:
        return {"elpd": totals["elpd"], **own}
    coverages = {name: total for name, total in totals.items() if name.startswith("coverage")}
    return {"elpd": totals["elpd"], "rps": totals["crps"], **own, **coverages}


def on_an_axis(predictions: Predictions) -> tuple[str, int]:
    """Return what a plot calls the outcome, and adds to it: categories go by their rank, from 1."""
    label = predictions.outcome.label
    return (label, 0) if predictions.categories is None else (f"rank of {label}", 1)


def require_numbers(predictions: Predictions, what: str, order_will_do: bool = False) -> None:
    if predictions.categories is None or (order_will_do and predictions.ordered):
        return
    lacking = "distance" if predictions.ordered else "order or distance"
    raise ModelError(
        f"{what} needs numbers, and the categories of {predictions.label} have no {lacking} "
        "between them. Use credibly.score, plot.calibration or plot.replicates."
    )
