"""Multinomial logit: each category has its own eta, the log of its odds against the first."""

from collections.abc import Sequence

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch
from credibly.families.categories import Categories
from credibly.families.links import LINKS
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.special import exp, log
from credibly.families.support import COUNTS
from credibly.priors import PredictorScale
from credibly.rows import MEAN


class Categorical(Categories):
    name = "categorical"
    links = ("logit",)
    support = COUNTS._replace(kind="unordered")
    coding = "with the first as the reference"

    def __init__(self, levels: Sequence[str] = ()) -> None:
        super().__init__(levels)
        if levels:
            self.prefix, self.scope_of_mu = f"{levels[1]}_", f" against {levels[0]}"

    def parameters(self, spread: float) -> list[FamilyParameter]:
        """Return a predictor for each category after the second, which has the mean's eta."""
        link, scale = LINKS["identity"], PredictorScale(0, 2.5, 1)
        return [
            FamilyParameter(f"{MEAN} {code}", link, None, scale, prefix=f"{level}_")
            for code, level in enumerate(self.levels[2:], 2)
        ]

    def _relative(self, at: ParameterValues) -> Floats:
        """Return each category's predictor less the largest, as categories x rows x draws."""
        others = (at[name] for name in self.parameter_names)
        etas = np.array(np.broadcast_arrays(0.0, at.eta, *others))
        etas -= etas.max(axis=0)
        return etas

    def probabilities(self, at: ParameterValues) -> Floats:
        shares = np.exp(etas := self._relative(at), out=etas)
        return np.multiply(shares, 1 / shares.sum(axis=0), out=shares)

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        etas = self._relative(at)
        own = np.take_along_axis(etas, y.astype(np.intp)[None], axis=0)[0]
        return own - np.log(np.exp(etas).sum(axis=0))

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        # The rows are the inner loops, so that those can be vectorised.
        y, tops, totals = batch.y, batch.scratch, batch.log_lik
        for i in range(len(y)):
            tops[i] = 0.0
        for k in range(len(batch.eta)):
            eta = batch.eta[k]
            for i in range(len(y)):
                tops[i] = max(tops[i], eta[i])
        for i in range(len(y)):
            totals[i] = exp(-tops[i])
        for k in range(len(batch.eta)):
            eta, odds = batch.eta[k], batch.d_eta[k]
            for i in range(len(y)):
                odds[i] = exp(eta[i] - tops[i])
                totals[i] += odds[i]
        for k in range(len(batch.eta)):
            eta, d_eta = batch.eta[k], batch.d_eta[k]
            for i in range(len(y)):
                is_chosen = 1.0 if y[i] == k + 1 else 0.0
                tops[i] -= is_chosen * eta[i]
                d_eta[i] = is_chosen - d_eta[i] / totals[i]
        for i in range(len(y)):
            totals[i] = -tops[i] - log(totals[i])


FAMILY = Categorical()
