"""Where each row falls in its leave-one-out predictive distribution."""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.scoring.leave_one_out import left_out_scores
from credibly.scoring.quantiles import require_distribution
from credibly.scoring.scorable import Scorable
from credibly.stats.uniformity import order_statistic_band
from credibly.views.fitted import predictions_to_leave_out

_BAND_POINTS = 200
# Nearer than this to 0 or 1, a probability has lost its digits.
_SMALLEST_TAIL = 1e-15


@dataclass(frozen=True, eq=False)
class SortedPit:
    """Sorted PIT values with the count of observations up to each, and a 95% band at `ranks`."""

    label: str
    pit: Floats
    counts: Floats
    ranks: Floats
    lower: Floats
    upper: Floats

    @property
    def total(self) -> float:
        return float(self.counts[-1])

    def ecdf_difference(self) -> tuple[Floats, Floats]:
        """Return the corners of the empirical distribution function less the uniform one."""
        x = np.r_[0, self.pit.repeat(2), 1]
        return x, np.r_[0, self.counts].repeat(2) / self.total - x

    def ecdf_band(self) -> tuple[Floats, Floats, Floats]:
        """Return x, and the band's limits for the distribution function less the uniform one."""
        x = np.unique(np.r_[0, self.lower, self.upper, 1])
        least = np.interp(x, self.upper, self.ranks - 1, left=0, right=self.total - 1)
        most = np.interp(x, self.lower, self.ranks, left=1, right=self.total)
        return x, least / self.total - x, most / self.total - x

    def normal_scores(self) -> tuple[Floats, Floats, Bools]:
        """Return the expected and observed normal quantiles, and which observed are clipped."""
        middles = (np.r_[0, self.counts[:-1]] + self.counts + 1) / 2
        clipped = np.clip(self.pit, _SMALLEST_TAIL, 1 - _SMALLEST_TAIL)
        return self._expected(middles), _normal_quantile(clipped), clipped != self.pit

    def normal_band(self) -> tuple[Floats, Floats, Floats]:
        return (
            self._expected(self.ranks),
            _normal_quantile(self.lower),
            _normal_quantile(self.upper),
        )

    def _expected(self, ranks: Floats) -> Floats:
        return _normal_quantile((ranks - 0.375) / (self.total + 0.25))


def _normal_quantile(probability: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(probability)


def sorted_pit(model: Scorable, seed: int | None) -> SortedPit:
    predictions = predictions_to_leave_out(model, seed)
    require_distribution(predictions.outcome, "This plot")
    outcome, pit = predictions.outcome, left_out_scores(predictions).pit
    order = np.argsort(pit)
    counts = np.cumsum(outcome.effective_weights(pit)[order])
    n = max(np.round(counts[-1]), 1)
    counts *= n / counts[-1]
    spaced = np.r_[np.geomspace(1, n, _BAND_POINTS // 4), np.linspace(1, n, _BAND_POINTS // 2)]
    ranks = np.unique(np.round(np.r_[spaced, n + 1 - spaced]))
    return SortedPit(outcome.label, pit[order], counts, ranks, *order_statistic_band(n, ranks))
