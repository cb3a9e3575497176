"""The widely applicable information criterion (WAIC)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from credibly.arrays import Floats
from credibly.display import Block, Grid, Printable, Text, fixed
from credibly.errors import DataError, counted, listing
from credibly.stats import weighted
from credibly.stats.columns import LogLik

_LARGEST_RELIABLE_PENALTY = 0.4


@dataclass(frozen=True, eq=False, repr=False)
class Waic(Printable):
    """WAIC's estimate of the expected log predictive density (elpd); higher is better."""

    row_elpd: Floats
    row_p_waic: Floats
    labels: pd.Index | None = None

    @property
    def elpd(self) -> float:
        return float(self.row_elpd.sum())

    @property
    def se(self) -> float:
        return weighted.se_of_total(self.row_elpd, None)

    @property
    def p_waic(self) -> float:
        """The effective number of parameters."""
        return float(self.row_p_waic.sum())

    @property
    def p_waic_se(self) -> float:
        return weighted.se_of_total(self.row_p_waic, None)

    @property
    def waic(self) -> float:
        return -2 * self.elpd

    @property
    def waic_se(self) -> float:
        return 2 * self.se

    @cached_property
    def pointwise(self) -> pd.DataFrame:
        """`elpd p_waic` per row."""
        return pd.DataFrame({"elpd": self.row_elpd, "p_waic": self.row_p_waic}, self.labels)

    def blocks(self) -> list[Block]:
        totals = [
            ("elpd", self.elpd, self.se),
            ("p_waic", self.p_waic, self.p_waic_se),
            ("waic", self.waic, self.waic_se),
        ]
        blocks: list[Block] = [
            Text(f"WAIC, {counted(len(self.row_elpd), 'row')}"),
            Grid(["", "estimate", "se"], [[name, fixed(a), fixed(b)] for name, a, b in totals]),
        ]
        unreliable = self.pointwise.index[self.row_p_waic > _LARGEST_RELIABLE_PENALTY]
        if len(unreliable):
            message = (
                f"p_waic is above {_LARGEST_RELIABLE_PENALTY} for {counted(len(unreliable), 'row')}"
                f" ({listing(unreliable, most=5)}), so the elpd is unreliable there. Try psis_loo."
            )
            blocks.append(Text(message, warning=True))
        return blocks


def waic(log_lik: ArrayLike) -> Waic:
    """Return WAIC, from log-likelihoods as draws x observations or chains x draws x observations.

    A row's elpd is the log of its mean likelihood, less `p_waic`: the variance of its
    log-likelihood over the draws, with divisor n - 1.
    """
    values = LogLik(log_lik)
    if values.draws < 2:
        raise DataError("log_lik has 1 draw, but WAIC needs a variance. Give it at least 2.")
    lpd, penalty = values.per_row("Scoring rows", _density_and_variance)
    return Waic(lpd - penalty, penalty, values.labels)


def _density_and_variance(_: slice, log_lik: Floats) -> Floats:
    top = log_lik.max(axis=1)
    log_lik -= top[:, None]
    variance = log_lik.var(axis=1, ddof=1)
    return np.array([top + np.log(np.exp(log_lik, out=log_lik).mean(axis=1)), variance])
