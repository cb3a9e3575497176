"""Auxiliary columns: outside the model, but informative of its missing values.

They are modelled as a multivariate normal regression on the predictors and the outcome. That leaves
the model for the outcome as the user wrote it. As predictors of the missing values they would have
to be independent of the outcome given the model's columns, which they seldom are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, quoted
from credibly.families import Family
from credibly.missing.cases import Coding
from credibly.missing.covariates import MOST_LEVELS
from credibly.rows import Response, is_censored
from credibly.tables import Column

_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class Auxiliary:
    """The auxiliary `scores`, their `gaps` filled in, with one draw of their regression.

    `outcome` has the scores of the outcome, which follow the predictors' in `slopes`.
    """

    scores: Floats
    gaps: Bools
    outcome: Floats
    slopes: Floats
    precision: Floats

    @classmethod
    def of(
        cls, columns: Sequence[Column], family: Family, response: Response
    ) -> "Auxiliary | None":
        """Return these columns with a survey's weights and strata, or None if there are none."""
        if not (columns := [*columns, *design_columns(response)]):
            return None
        scores = np.hstack([_scores_of(column) for column in columns])
        y = family.working(response.typical_values)
        y = y if response.trials is None else y / response.trials
        # Counts and amounts have long tails, which would leave a line through them to a few rows.
        y = np.sqrt(y) if not (family.has_units or family.has_categories) and y.min() >= 0 else y
        parts = [Coding.of(y, family.kind == "unordered").scores(y)]
        if response.bounds is not None:
            parts.append(1.0 * is_censored(response.bounds)[:, None])
        return cls(
            np.nan_to_num(scores), np.isnan(scores), np.hstack(parts), np.empty(0), np.empty(0)
        )

    def updated(self, predictors: Floats, weights: Floats, rng: np.random.Generator) -> "Auxiliary":
        """Draw the regression's parameters from their conjugate posterior, and then the gaps."""
        x, scores = np.hstack([predictors, self.outcome]), self.scores.copy()
        weighted, width = x.T * weights, scores.shape[1]
        root = np.linalg.cholesky(np.linalg.inv(weighted @ x + _RIDGE * np.eye(len(weighted))))
        slopes = root @ (root.T @ (weighted @ scores))
        rest = scores - x @ slopes
        scale = np.linalg.inv((rest.T * weights) @ rest + _RIDGE * np.eye(width))
        # Bartlett's decomposition of a Wishart draw.
        triangle = np.tril(rng.standard_normal((width, width)), -1)
        triangle += np.diag(np.sqrt(rng.chisquare(weights.sum() + width - np.arange(width))))
        half = np.linalg.cholesky(scale) @ triangle
        slopes += root @ rng.standard_normal(slopes.shape) @ np.linalg.inv(half)
        precision, rest = half @ half.T, scores - x @ slopes
        for j in np.flatnonzero(self.gaps.any(axis=0)):
            rows, own = self.gaps[:, j], precision[j, j]
            move = rng.standard_normal(rows.sum()) / np.sqrt(own) - rest[rows] @ precision[j] / own
            scores[rows, j] += move
            rest[rows, j] += move
        return replace(self, scores=scores, slopes=slopes, precision=precision)

    def gain(self, predictors: Floats, rows: Ints, own: slice, candidates: Floats) -> Floats:
        """Return what some rows' log density gains if their predictors `own` take other scores.

        The `candidates` are sets x rows x scores, and the result is sets x rows.
        """
        x, slopes = np.hstack([predictors[rows], self.outcome[rows]]), self.slopes[own]
        change, pull = candidates - x[:, own], self.precision @ slopes.T
        rest = self.scores[rows] - x @ self.slopes
        return (change * (rest @ pull - change @ (slopes @ pull) / 2)).sum(axis=-1)


def design_columns(response: Response) -> list[Column]:
    """Return what set each row's chance of being sampled, which may bear on its missing values."""
    if (design := response.sampling) is None:
        return []
    has_strata = 1 < len(np.unique(design.strata)) <= MOST_LEVELS
    weights = [Column("weights", "number", np.log(design.weights))] * bool(np.ptp(design.weights))
    return weights + [Column("strata", "label", 1.0 * design.strata)] * has_strata


def _scores_of(column: Column) -> Floats:
    """Return a column's scores, which are NaN where it is missing."""
    known = np.isfinite(column.values)
    seen, is_label = column.values[known], column.kind == "label"
    if (count := len(np.unique(seen))) < 2 or (is_label and count > MOST_LEVELS):
        fault = f"has {count:,} levels" if count > 1 else "never varies" if count else "is missing"
        raise DataError(
            f"The auxiliary column {quoted(column.name)} {fault} in the fitted rows, so it cannot "
            "help to impute. Leave it out."
        )
    is_skewed = not is_label and seen.min() > 0 and _skewness(seen) > 2 * _skewness(np.log(seen))
    own = Coding.of(seen, is_label, bool(is_skewed)).scores(seen)
    scores = np.full((len(known), own.shape[1]), np.nan)
    scores[known] = own
    return scores


def _skewness(values: Floats) -> float:
    return float(abs(np.mean((values - values.mean()) ** 3)) / values.std() ** 3)
