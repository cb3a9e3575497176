"""Multinomial logit: each category has its own eta, the log of its odds against the first."""

import math
from collections.abc import Sequence

import numpy as np

from credibly.arrays import Floats
from credibly.families.base import Batch, FamilyParameter, ParameterValues
from credibly.families.categories import Categories
from credibly.families.links import LINKS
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

    def _log_probabilities(self, at: ParameterValues) -> Floats:
        others = (at[name] for name in self.parameter_names)
        etas = np.array(np.broadcast_arrays(0.0, at.eta, *others))
        etas -= etas.max(axis=0)
        return etas - np.log(np.exp(etas).sum(axis=0))

    def probabilities(self, at: ParameterValues) -> Floats:
        return np.exp(self._log_probabilities(at))

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        each = self._log_probabilities(at)
        return np.take_along_axis(each, y.astype(np.intp)[None], axis=0)[0]

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        eta, d_eta = batch.eta, batch.d_eta
        for i in range(len(batch.y)):
            code, top = int(batch.y[i]), 0.0
            for k in range(len(eta)):
                top = max(top, eta[k, i])
            total = math.exp(-top)
            for k in range(len(eta)):
                d_eta[k, i] = math.exp(eta[k, i] - top)
                total += d_eta[k, i]
            batch.log_lik[i] = (eta[code - 1, i] if code else 0.0) - top - math.log(total)
            for k in range(len(eta)):
                d_eta[k, i] = (k + 1 == code) - d_eta[k, i] / total


FAMILY = Categorical()
