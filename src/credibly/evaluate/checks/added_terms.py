"""Whether more columns in the mean would fit better: shared by nonlinearity and interaction."""

from collections.abc import Sequence

import numpy as np

from credibly.arrays import Floats
from credibly.evaluate.checks.case import Case, Sets, as_z, orthonormal

_SCORING_STEPS = 4


class AddedTerms:
    """`usable` lists those of the candidates that add something, and leave enough rows over."""

    def __init__(self, case: Case, candidates: Sequence[Floats]) -> None:
        self.case, self.usable, self.columns, bases = case, [], [], []
        for number, columns in enumerate(candidates):
            direction = case.point.direction(columns)
            basis = orthonormal(case.projected(direction), np.linalg.norm(direction, axis=0))
            if 0 < basis.shape[1] <= case.df / 4:
                self.usable.append(number)
                self.columns.append(columns)
                bases.append(basis)
        self.sizes = np.array([basis.shape[1] for basis in bases])
        self.bases = np.hstack(bases) if bases else np.empty((case.n, 0))

    def shares(self, sets: Sets) -> Floats:
        """Candidates x data sets: the share of the residuals' sum of squares that each explains."""
        explained = np.add.reduceat(
            (self.bases.T @ sets.residuals) ** 2, np.cumsum(self.sizes) - self.sizes
        )
        return np.minimum(
            explained / np.maximum((sets.residuals**2).sum(axis=0), 1e-300), 1 - 1e-12
        )

    def statistic(self, sets: Sets) -> Floats:
        shares, df = self.shares(sets), self.sizes[:, None]
        return as_z(shares / (1 - shares) * (self.case.df - df) / df, df, self.case.df - df)

    def gain_and_share(self, candidate: int) -> tuple[float, float]:
        case, share = self.case, float(self.shares(self.case.observed)[candidate, 0])
        if case.point.discrete and case.formula:
            with_them = np.hstack([case.point.x, self.columns[candidate]])
            gain = _best_log_lik(case, with_them) - _best_log_lik(case, case.point.x)
        else:
            gain = -case.n / 2 * np.log1p(-share)
        # A flexible curve can mimic most faults, so its further columns pay Schwarz's price.
        return float(gain - 1 - (self.sizes[candidate] - 1) * np.log(case.n) / 2), share


def _best_log_lik(case: Case, columns: Floats) -> float:
    """After a few steps of Fisher scoring on `columns`."""
    point, change = case.point, np.zeros(case.n)
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns / np.where(lengths > 0, lengths, 1)
    best = point.log_lik()
    for _ in range(_SCORING_STEPS):
        here = point.moved(change)
        step = (
            columns
            @ np.linalg.lstsq(here.direction(columns), here.residuals(here.y[:, None])[:, 0])[0]
        )
        for share in 0.5 ** np.arange(8):
            if (value := point.log_lik(change + share * step)) > best:
                best, change = value, change + share * step
                break
    return best
