"""A model's effects, checked against the data's own averages and corrected by the residuals.

A family such as `student_t` or `lognormal` estimates a mean through what it assumes about the
noise, and is biased where that is false. The correction is the one-step, or augmented, estimator
(Robins, Rotnitzky and Zhao, 1994): each draw of an effect gains the same contrast of its residuals,
under the weights of a Bayesian bootstrap (Rubin, 1981). It assumes nothing of the noise's shape.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.advice.checks.algebra import centred, orthonormal
from credibly.arrays import Bools, Floats
from credibly.estimates import Estimand, Estimates
from credibly.estimates.rowwise import expected_and_observed
from credibly.fitting import FitRecord
from credibly.rows import MEAN
from credibly.sampling import t_multipliers
from credibly.seeds import generator
from credibly.stats.intervals import median_and_interval
from credibly.threads import one_blas_thread

# A 95% interval stands for another posterior if it holds this much of it. That allows a shift of
# half an sd, or an sd that is 12% larger.
_HELD = 0.92
# In sds of the corrected effect. The gap between the two varies less than that effect does, so
# chance seldom goes so far, and neither can one or two wild rows.
_CONTRADICTION = 1.645
# The regression on the draws needs several for each of its columns.
_DRAWS_FOR_A_COLUMN = 4


def holds(draws: Floats, other: Floats) -> Bools:
    """Return for each estimate whether the 95% interval of `draws` holds nearly all `other`."""
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=1, keepdims=True)
    return ((lower <= other) & (other <= upper)).mean(axis=1) >= _HELD


@dataclass(frozen=True, eq=False)
class Correction:
    """A model's own `estimates` beside their `corrected` draws, as estimates x draws."""

    estimates: Estimates
    corrected: Floats

    @cached_property
    def _differs(self) -> Bools:
        return ~holds(self.estimates.values, self.corrected)

    @cached_property
    def contradicted(self) -> list[str]:
        """The terms whose effect the data put elsewhere, by more than chance."""
        median, lower, upper = median_and_interval(self.corrected, 0.95).T
        gap = np.abs(median - np.median(self.estimates.values, axis=1))
        return self._terms(self._differs & (gap > _CONTRADICTION * (upper - lower) / 3.92))

    @cached_property
    def unconfirmed(self) -> list[str]:
        """The `contradicted` terms, and the comparisons of levels that the data do not bear out.

        A slope has no average in the data that is free of a model, so it cannot be held to one.
        """
        are_levels = np.array([row.kind in ("levels", "values") for row in self.estimates.rows])
        return list(dict.fromkeys([*self.contradicted, *self._terms(self._differs & are_levels)]))

    def _terms(self, chosen: Iterable[bool]) -> list[str]:
        rows = zip(self.estimates.rows, chosen, strict=True)
        return list(dict.fromkeys(row.term for row, is_chosen in rows if is_chosen))


@one_blas_thread()
def correction_of(question: Estimand, fit: FitRecord, estimates: Estimates) -> Correction | None:
    """Correct a fit's `estimates` by its residuals. Return None where they have nothing to say.

    The contrast is a weighted sum over rows, with weights that are linear in the mean's columns.
    Those weights are found by regressing the draws of the effect on the draws of the columns'
    products with the expected outcome, so that what is left to the model is what they cannot tell.
    """
    model = fit.model
    if model.family.quantile is not None:
        return None
    # The mean of a yes or no is all of its distribution. Rows of a series are not independent.
    if (
        model.family.kind == "binary"
        or fit.design.formula.serial
        or question.scale == "hazard_ratio"
    ):
        return None
    # A row that entered late, or whose causes compete, has no value of the quantity of its own.
    if model.has_late_entry or model.family.causes:
        return None
    columns, counts = orthonormal(_with_a_constant(fit)), np.ones((len(model.rows), 1))
    # A row counts by its precision, where that is known.
    if (se := model.rows.response.se) is not None:
        counts /= (se**2 + _heterogeneity(fit, se))[:, None]
    if (trials := model.rows.response.trials) is not None:
        counts *= trials[:, None]
    if _DRAWS_FOR_A_COLUMN * columns.shape[1] > fit.posterior.size:
        return None
    rng = generator(fit.request.seed, "Bayesian bootstrap")
    if fit.imputations is None:
        expected, residual = _moments(question, fit, counts * columns, rng)
    else:
        # Each draw has its own table's columns, in the first one's basis.
        basis, found = np.linalg.pinv(_with_a_constant(fit), 1e-12) @ columns, []
        for draws, part in fit.by_table():
            columns = counts * (_with_a_constant(part) @ basis)
            found.append((draws, _moments(question, part, columns, rng)))
        order = np.argsort(np.concatenate([draws for draws, _ in found]))
        expected, residual = np.concatenate([sums for _, sums in found], axis=-1)[..., order]
    is_ratio = bool(estimates.no_effect)
    effects = np.log(estimates.values) if is_ratio else estimates.values.copy()
    layers = [(row.category, row.time) for row in estimates.rows]
    for place, layer in enumerate(dict.fromkeys(layers)):
        own = np.array([each == layer for each in layers])
        weights = np.linalg.lstsq(centred(expected[place].T), centred(effects[own].T), 1e-9)[0]
        effects[own] += weights.T @ residual[place]
    return Correction(estimates, np.exp(effects) if is_ratio else effects)


def _with_a_constant(fit: FitRecord) -> Floats:
    columns = fit.model.rows.columns[MEAN].values
    return np.column_stack([np.ones(len(columns)), columns])


def _heterogeneity(fit: FitRecord, se: Floats) -> float:
    """Return the variance between studies of the residuals (DerSimonian and Laird, 1986)."""
    rows, precisions = fit.model.rows, se**-2
    fitted = fit.model.parameters_at(rows, fit.posterior.averaged(), fit.request.seed).mu[:, 0]
    df = len(se) - rows.columns[MEAN].values.shape[1]
    excess = precisions @ (rows.observed - fitted) ** 2 - df
    total = precisions.sum()
    return max(float(excess / max(total - precisions @ precisions / total, 1e-300)), 0.0)


def _moments(
    question: Estimand, fit: FitRecord, columns: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Sum the columns' products with the expected outcome, and with the bootstrapped residuals.

    Each sum is layers x columns x draws, where the layers are categories or times, or just one.
    """
    counts = fit.model.rows.weights
    of_expected = of_residuals = np.zeros(())
    if sampling := fit.model.rows.response.sampling:
        # A cluster's rows share one multiplier, whose tails are those of the design.
        size, codes = fit.posterior.size, np.unique(sampling.clusters, return_inverse=True)[1]
        tails = t_multipliers(sampling.df, size, rng) * np.sqrt(1 + 1 / codes.max())
        shared = rng.standard_normal((codes.max() + 1, size)) if sampling.has_clusters else None
    for rows, expected, observed in expected_and_observed(question, fit):
        copies = 1.0 if counts is None else counts[rows, None]
        if sampling is None:
            weights = rng.standard_gamma(copies, expected.shape[1:])
        else:
            own = rng.standard_normal(expected.shape[1:]) if shared is None else shared[codes[rows]]
            weights = copies * (1 + tails * own)
        of_expected = of_expected + (copies * columns[rows]).T @ expected
        of_residuals = of_residuals + columns[rows].T @ (weights * (observed - expected))
    return of_expected, of_residuals
