"""Residuals that resemble those of the rows nearby, where the table has coordinates."""

from functools import cache

import numpy as np

from credibly.advice.checks.column_roles import coordinates_among
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.mean.clustering import random_effect
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats
from credibly.display import significant
from credibly.errors import counted
from credibly.formula.nodes import Name, columns_of
from credibly.formula.sine_basis import Box
from credibly.predict.covariates import Covariate
from credibly.seeds import generator

# The length scales that are tried, as shares of the map's extent, and the waves that they need.
_LENGTHS = np.array([1 / 3, 1 / 6, 1 / 12])
_PADDING, _FREQUENCY = 0.2, 30.0
_FEWEST_ROWS, _MOST_ROWS = 20, 20_000
_ROWS_PAIRED, _BINS = 1000, 60


@Check.of(Part.MEAN, on=("main", "zeros", "groups"), is_sampled=True, explains=("clustering",))
def spatial(fitted: FittedModel) -> Verdict:
    """Apply the score test for a Gaussian process over the coordinates, at three length scales."""
    used = fitted.formula.columns if fitted.formula else []
    if (pair := coordinates_among(_numbers(fitted), used)) is None:
        return "no two columns look like coordinates"
    across, up = names = [column.name for column in pair]
    for curve in fitted.terms.curves:
        if set(names) <= set(columns_of(curve.free_axes)):
            return f"the model has the surface {curve.call}"
    if reason := fitted.whole.overfitting:
        return reason
    places = np.column_stack([column.values for column in pair])
    is_placed = ~np.isnan(places).any(axis=1)
    if is_placed.sum() < _FEWEST_ROWS:
        return "too few rows have coordinates"
    is_used = is_placed & (generator(0, "places").random(fitted.n) < _MOST_ROWS / is_placed.sum())
    waves, sds = _waves(places, is_used)
    columns = fitted.point.direction(waves)
    waves = fitted.projected(columns)
    gram = waves.T @ waves
    kernels = sds[:, :, None] * gram * sds[:, None]
    means, spreads = np.trace(kernels, axis1=1, axis2=2), np.linalg.norm(kernels, axis=(1, 2))

    def statistic(sets: DataSets) -> Floats:
        """Return r'Kr for each kernel, as a normal score by Wilson and Hilferty's cube root."""
        variance = np.maximum((sets.residuals**2).sum(axis=0) / fitted.df, 1e-300)
        ratios = sds**2 @ (waves.T @ sets.residuals) ** 2 / variance / means[:, None]
        return (np.cbrt(ratios) - 1) * (means / spreads)[:, None]

    @cache
    def effect(number: int) -> tuple[float, float]:
        """Return the gain from a process, and its variance over that of the noise."""
        sizes, rotation = np.linalg.eigh(kernels[number])
        residuals = fitted.observed.residuals[:, 0]
        scores = (residuals @ waves * sds[number]) @ rotation
        return random_effect(fitted, scores, sizes.clip(0), float(np.mean(residuals**2)))

    def gain(number: int) -> float:
        # The process has a length scale to estimate too.
        return (effect(number)[0] - 1) * is_placed.sum() / is_used.sum() * fitted.whole.n / fitted.n

    def harms(number: int) -> bool:
        """Return whether such a process doubles the variance of a predictor's coefficient."""
        each = (fitted.point.direction(variable.columns) for variable in fitted.variables)
        ratio, weights = effect(number)[1], sds[number] ** 2
        return any((ratio * weights @ (columns.T @ x) ** 2 > (x**2).sum(0)).any() for x in each)

    def finding(number: int) -> Finding:
        ratio = effect(number)[1] * means[number] / is_used.sum()
        what = f"The effects of nearby levels of {fitted.unit}" if fitted.unit else "Nearby rows"
        message = (
            f"{what} are alike: a smooth field over {across} and {up} makes up "
            f"{significant(100 * ratio / (1 + ratio), 2)}% of what is left unexplained in "
            f"{fitted.label}. A predictor that varies from place to place may be standing in for "
            "it, and its interval may be too narrow."
        )
        advice = "Add a surface over the coordinates. Effects then compare rows that lie close."
        if lacking := int((~is_placed).sum()):
            advice += f" That leaves out the {counted(lacking, 'row')} with no coordinates."
        surfaces = (Remedy().add(call(kind, Name(across), Name(up))) for kind in ("gp", "te"))
        picture = _correlogram(places[is_placed], fitted.residuals[is_placed])
        return Finding(message, advice, fitted.remedy(*surfaces), picture)

    return Test(f"over {across} and {up}", statistic, gain, finding, harms)


def _numbers(fitted: FittedModel) -> list[Covariate]:
    """Return the predictors, and the table's other columns but those of the outcome."""
    own = [variable.predictor for variable in fitted.variables if fitted.formula]
    if fitted.formula and not fitted.unit:
        own += [fitted.predictor(name) for name in fitted.formula.predictor_columns]
    return list({column.name: column for column in [*own, *fitted.unused_columns]}.values())


def _waves(places: Floats, is_used: np.ndarray) -> tuple[Floats, Floats]:
    """Return rows x waves of a Hilbert-space basis, and each wave's sd at each length scale."""
    known = places[is_used] - places[is_used].min(axis=0)
    known /= known.max()
    box = Box([0.0, 0.0], known.max(axis=0).tolist(), 0, _PADDING, _FREQUENCY, 0)
    columns = np.zeros((len(places), len(box.waves)))
    columns[is_used] = box.columns(known)
    speeds, lengths = (box.waves**2).sum(axis=1), _LENGTHS[:, None]
    return columns, np.sqrt(2 * np.pi) * lengths * np.exp(-(lengths**2) * speeds / 4)


def _correlogram(places: Floats, residuals: Floats) -> Pattern:
    """Return the correlation of pairs of residuals by their distance, which reveals no place."""
    from scipy.spatial.distance import pdist

    rows = generator(0, "pairs").permutation(len(places))[:_ROWS_PAIRED]
    distances, (first, second) = pdist(places[rows]), np.triu_indices(len(rows), 1)
    products = residuals[rows[first]] * residuals[rows[second]]
    nearer = np.argsort(distances, kind="stable")[: len(distances) // 2]
    bins = np.array_split(nearer, min(_BINS, len(nearer) // 5))
    x, y = np.array([[distances[own].mean(), products[own].mean()] for own in bins]).T
    return Pattern("Distance between two rows", x, y, "Correlation of their residuals")
