"""What a score was computed on, so that two scores can be told to be comparable."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.rows import is_censored
from credibly.sampling import SampleDesign
from credibly.stats import weighted


@dataclass(frozen=True, eq=False)
class Outcome:
    """The observed outcome of some rows.

    `label` and `values` are on the model's scale, such as `log(y)`. `column` and `raw` are the
    table's own, and `log_jacobian` is log |d values / d raw|, or None where the transform is
    not one-to-one and smooth. `weights` are frequencies; None means that every row counts once.
    `masses` marks the rows that have a probability, which in a `discrete` outcome is them all.
    With censoring, each value lies above the first of its `bounds`, and at or below the second.
    The `rounded` rows are events on a coarse grid of times, whose bounds are their step of it.
    `entry`, `causes` and `subjects` are as in a `Response`. `unit` is the word for one row.
    With a `sampling` design, the weights are a survey's, and average 1.
    """

    index: pd.Index
    label: str
    values: Floats
    column: str
    raw: Floats
    log_jacobian: Floats | None
    discrete: bool = False
    weights: Floats | None = None
    masses: Bools | None = None
    bounds: Floats | None = None
    rounded: Bools | None = None
    entry: Floats | None = None
    causes: Ints | None = None
    subjects: Ints | None = None
    unit: str = "row"
    sampling: SampleDesign | None = None
    # The quantile that is predicted, by a model that gives no more of the distribution.
    quantile: float | None = None

    def se_of_total(self, values: Floats) -> float:
        """Return the standard error of the weighted total of a value for each row."""
        if self.sampling is None:
            return weighted.se_of_total(values, self.weights)
        return self.sampling.se_of_total(values)

    def average(self, values: Floats) -> tuple[float, float]:
        """Return the weighted mean of a value for each row, and its standard error."""
        count = weighted.count(values, self.weights)
        return float(weighted.mean(values, self.weights)), self.se_of_total(values) / count

    def copies(self, rng: np.random.Generator) -> Ints | None:
        """Return how often to repeat each row so that they need no weights, or None for once.

        A survey's rows are drawn systematically, and so few that only the heaviest tenth repeat.
        """
        if self.weights is None or self.sampling is None:
            return None if self.weights is None else self.weights.astype(np.int64)
        expected = self.weights / max(float(np.quantile(self.weights, 0.9)), 1)
        ends = np.floor(np.cumsum(expected) + rng.random())
        return np.diff(ends, prepend=0).astype(np.int64)

    @property
    def weights_or_ones(self) -> Floats:
        """The rows' weights, which are all 1 if none were given."""
        return np.ones(len(self.values)) if self.weights is None else self.weights

    @property
    def unequal_weights(self) -> Floats | None:
        """A survey's weights, if they differ. Plots size its rows by them."""
        return self.weights if self.sampling and np.ptp(self.sampling.weights) else None

    def effective_weights(self, values: Floats) -> Floats:
        """Return how many independent observations each row is worth, for an average of `values`.

        A survey's weights are divided by the design effect, or by Kish's if that is larger.
        """
        weights = self.weights_or_ones
        if self.sampling is None:
            return weights
        at_random = weighted.se_of_total(values, weights)
        effect = (self.se_of_total(values) / at_random) ** 2 if at_random > 0 else 1
        return weights / max(effect, weights @ weights / weights.sum())

    @property
    def inexact(self) -> Bools:
        """The rows that are known only by their bounds: the censored and the rounded."""
        return np.zeros(len(self.values), bool) if self.bounds is None else is_censored(self.bounds)

    @property
    def censored(self) -> Bools:
        """The rows that the table marks as censored."""
        return self.inexact if self.rounded is None else self.inexact & ~self.rounded

    @property
    def has_mass(self) -> Bools:
        """The rows that are scored by a probability, and not by a density."""
        return np.full(len(self.values), self.discrete) if self.masses is None else self.masses

    @property
    def is_partial(self) -> bool:
        """Whether some rows are censored or entered late, so that their means cannot be scored."""
        return bool(self.censored.any() or (self.entry is not None and (self.entry > 0).any()))

    def of_rows(self, rows: Bools | Ints) -> "Outcome":
        parts = {name: x[rows] for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        sampling = self.sampling and self.sampling[rows]
        return replace(self, index=self.index[rows], sampling=sampling, **parts)  # type: ignore[arg-type]

    def with_masses(self, rows: Bools) -> "Outcome":
        """Return the outcome in which these rows are scored by a probability, with no Jacobian."""
        jacobian = None if self.log_jacobian is None else np.where(rows, 0.0, self.log_jacobian)
        return replace(self, masses=rows if rows.any() else None, log_jacobian=jacobian)
