"""Tests of more terms in the mean."""

from collections.abc import Callable, Sequence

import numpy as np

from credibly.advice.checks.algebra import as_z, whitener
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.likelihood import Likelihood
from credibly.advice.checks.protocol import Statistic, Test, Wording
from credibly.arrays import Floats
from credibly.rows import MEAN

# Builds its columns for the rows of a model, or gives None if they do not allow it.
Candidate = Callable[[FittedModel], Floats | None]


class AddedTerms:
    """Score tests of candidate terms. The `usable` ones add a column and leave rows to spare."""

    def __init__(self, fitted: FittedModel, candidates: Sequence[Candidate]) -> None:
        self.fitted, self.candidates, self.usable, bases = fitted, candidates, [], []
        self.likelihood = Likelihood(fitted.whole.point, {MEAN: fitted.whole.point.x})
        self.measured: dict[int, tuple[float, float]] = {}
        for number, candidate in enumerate(candidates):
            if (columns := candidate(fitted)) is None:
                continue
            basis = fitted.new_part(columns)
            if 0 < basis.shape[1] <= fitted.df / 4:
                self.usable.append(number)
                bases.append(basis)
        self.sizes = np.array([basis.shape[1] for basis in bases])
        self.bases = np.hstack(bases) if bases else np.empty((fitted.n, 0))

    def statistic(self, sets: DataSets) -> Floats:
        """Return each candidate's F ratio in each data set, as a normal score."""
        starts, df = np.cumsum(self.sizes) - self.sizes, self.sizes[:, None]
        explained = np.add.reduceat((self.bases.T @ sets.residuals) ** 2, starts)
        total = np.maximum(np.einsum("ij,ij->j", sets.residuals, sets.residuals), 1e-300)
        if self.fitted.is_follow_up:  # An early event's huge Pearson residual is no sign of noise.
            total[:] = self.fitted.n
        shares = np.minimum(explained / total, 1 - 1e-12)
        return as_z(shares / (1 - shares) * (self.fitted.df - df) / df, df, self.fitted.df - df)

    def gain(self, candidate: int) -> float:
        return self.gain_and_share(candidate)[0]

    def harms(self, candidate: int) -> bool:
        """Return whether leaving a candidate out biases a comparison between two levels.

        The omitted-variable bias must be over a standard error, and over a tenth of the estimate.
        """
        fitted, point, some = self.fitted.whole, self.fitted.whole.point, self.fitted.point.x
        are_dummies = ((some == some.min(0)) != (some == some.max(0))).all(axis=0)
        columns = self.candidates[self.usable[candidate]](fitted) if are_dummies.any() else None
        if columns is None:
            return False
        x, added = point.direction(point.x), point.direction(columns)
        omitted = added @ np.linalg.lstsq(fitted.projected(added), fitted.residuals, 1e-7)[0]
        root = whitener(x)
        covariance = root[are_dummies] @ root.T
        estimates = covariance @ (point.direction(point.parameters.eta)[:, 0] @ x)
        least = np.maximum(np.linalg.norm(root[are_dummies], axis=1), np.abs(estimates) / 10)
        return bool((np.abs(covariance @ (omitted @ x)) > least).any())

    def gain_and_share(self, candidate: int) -> tuple[float, float]:
        """Return a candidate's penalised gain, and the share of the residuals that it explains."""
        if candidate in self.measured:
            return self.measured[candidate]
        fitted = self.fitted.whole
        if (columns := self.candidates[self.usable[candidate]](fitted)) is None:
            return 0.0, 0.0
        share = fitted.share_explained(columns)
        if fitted.point.discrete and fitted.formula:
            gain = self.likelihood.gain(columns)[0]
        else:
            gain = -fitted.n / 2 * np.log1p(-share)
        # A flexible curve can mimic most faults, so its further columns pay Schwarz's price.
        gain -= 1 + (self.sizes[candidate] - 1) * np.log(fitted.n) / 2
        return self.measured.setdefault(candidate, (float(gain), share))


def chi_square_test(
    fitted: FittedModel, detail: str, chi_squares: Statistic, df: Floats, finding: Wording
) -> Test:
    """Return the test whose candidates have score statistics on `df` degrees of freedom."""
    gains = ((chi_squares(fitted.observed) - df) * fitted.whole.n / fitted.n - df)[:, 0] / 2
    return Test(
        detail,
        lambda sets: as_z(chi_squares(sets) / df, df),
        gains.item,
        finding,
        reads_outcomes=True,
    )
