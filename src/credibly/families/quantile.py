"""Quantile regression: mu is the q-th quantile of y, and nothing is assumed of the noise.

The working likelihood is the asymmetric Laplace, whose log is the check loss over sigma. Its kink
is rounded as in Fasiolo and others (2021), over less than a standard error of the quantile, so
that every engine can draw from it. The draws then get the sandwich covariance.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.errors import CrediblyError, DataError, ModelError, quoted
from credibly.families.base import Batch, Family, Remember
from credibly.families.links import total_log1p
from credibly.families.location_scale import LocationScale, scale_parameter
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.special import log_add
from credibly.rows import Response
from credibly.seeds import Streams
from credibly.stats import weighted

_WRITTEN = re.compile(r"\s*quantile\s*(?:\((?:\s*(?:q|tau)\s*=)?(.*)\))?\s*")
# With fewer observations expected beyond a quantile, the data do not bound it on that side.
_FEWEST_BEYOND = 3
# In sds of the noise; and in widths of the rounding, how far it is felt.
_WIDEST_ROUNDING, _REACH = 0.12, 18


@dataclass(frozen=True, eq=False)
class Quantile(LocationScale):
    """The family for one `quantile`. Its kink is rounded over `rounding` times sigma."""

    quantile: float
    rounding: float = 0.1
    unimodal = True

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"quantile({self.quantile!r})"

    @property
    def in_words(self) -> str:
        return f"working asymmetric Laplace ({self.quantile_in_words})"

    @property
    def details(self) -> str:  # type: ignore[override]
        return (
            "That is quantile regression, which assumes nothing "
            "of the noise. We rounded the likelihood's kink slightly (Fasiolo and others, 2021), "
            "and gave the draws the sandwich covariance (Yang, Wang and He, 2016)."
        )

    @property
    def constants(self) -> Sequence[float]:  # type: ignore[override]
        return self.quantile, self.rounding

    def adapted(self, response: Response, levels: Sequence[str], remember: Remember) -> Family:
        q, count = self.quantile, weighted.count(response.typical_values, response.weights)
        if (beyond := min(q, 1 - q)) * count < _FEWEST_BEYOND - 1e-9:
            raise DataError(
                f"The {self.quantile_in_words} needs at least "
                f"{math.ceil(_FEWEST_BEYOND / beyond - 1e-9):,} observations, so that a few lie "
                f"beyond it, and this table has {count:,.0f}. Ask for a quantile nearer the middle."
            )
        return self

    def for_design(self, response: Response, columns: int) -> Family:
        """Return the family whose rounding is a part of a row's standard error, for normal noise.

        A sharper kink would make the posterior rough, and slow to draw from.
        """
        q, count = self.quantile, weighted.count(response.typical_values, response.weights)
        # Sigma is this height times the noise's sd.
        height = NormalDist().pdf(NormalDist().inv_cdf(q))
        se = math.sqrt(q * (1 - q) * max(columns, 2) / count) / height
        return replace(self, rounding=min(0.28 * se, _WIDEST_ROUNDING) / height)

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [replace(scale_parameter("sigma", spread), scale=None)]

    def start(self, y: Floats) -> list[float]:
        return [float(np.mean(self._loss(y - np.quantile(y, self.quantile), 1e-9)) or 1)]

    def bandwidth(self, response: Response) -> float:
        """Return a window that shrinks at Hall and Sheather's (1988) rate, and not as the sd."""
        q, count = self.quantile, weighted.count(response.typical_values, response.weights)
        return float((4 * q * (1 - q) * count) ** (1 / 6))

    def tied_at_the_kink(self, response: Response, at: ParameterValues) -> tuple[Bools, float]:
        width = self.rounding * float(at["sigma"][0])
        distances = np.abs(response.typical_values - at.mu[:, 0]) / (4 * width)
        near, beside = (weighted.total(1.0 * (distances < k), response.weights) for k in (1, 3))
        # Without ties, about a third of the rows in the wider band would lie in the narrower.
        is_piled = near > beside / 2 + 2 * np.sqrt(beside)
        return (distances < 1) & is_piled, width * math.pi / math.sqrt(3)

    def _loss(self, z: Floats, rounding: float) -> Floats:
        """Return the check loss with its kink rounded."""
        sizes = np.abs(z)
        rounded = np.log1p(np.exp(-np.minimum(sizes / rounding, 50)))
        return np.asarray(sizes / 2 + (self.quantile - 0.5) * z + rounding * rounded)

    @property
    def _log_area(self) -> float:
        q, r = self.quantile, self.rounding
        return math.log(r) + math.lgamma(r * q) + math.lgamma(r * (1 - q)) - math.lgamma(r)

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        sigma = at["sigma"]
        return -self._loss((y - at.mu) / sigma, self.rounding) - (np.log(sigma) + self._log_area)

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        sigma, errors = at["sigma"], np.subtract(y[:, None], at.eta, out=at.eta)
        losses = (self.quantile - 0.5) * (copies @ errors)
        losses += copies @ np.abs(errors, out=errors) / 2
        # The rounding reaches only the few rows that come near their quantile.
        width = self.rounding * sigma
        near = np.flatnonzero(errors.min(axis=1) < _REACH * width.max())
        tails = np.exp(np.maximum(errors[near] / -width, -50))
        losses += width * total_log1p(tails, copies[near]) if len(near) else 0
        return -losses / sigma - copies.sum() * (np.log(sigma) + self._log_area)

    @staticmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        q, rounding = batch.constants[0], batch.constants[1]
        y, means, log_sigma, log_lik = batch.y, batch.eta[0], batch.eta[1, 0], batch.log_lik
        precision, d_mean, d_sigma = math.exp(-log_sigma), batch.d_eta[0], batch.d_eta[1]
        for i in range(len(y)):
            z = (y[i] - means[i]) * precision
            softplus, below = log_add(-z / rounding, 0.0)
            log_lik[i] = -log_sigma - q * z - rounding * softplus
            d_mean[i], d_sigma[i] = (q - below) * precision, (q - below) * z - 1

    def normal_scores(self, y: Floats, at: ParameterValues) -> Floats:
        """Return the side of its quantile on which each row lies, with mean 0 and variance 1."""
        q = self.quantile
        return np.asarray((q - (y < at.mu)) / math.sqrt(q * (1 - q)))

    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        raise self._no_distribution()

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        raise self._no_distribution()

    def variance(self, at: ParameterValues) -> Floats:
        raise self._no_distribution()

    def _no_distribution(self) -> ModelError:
        return ModelError(
            f"A model of the {self.quantile_in_words} says nothing else of how the outcome is "
            "spread, so it cannot give new observations, or what is made from them. For that "
            "quantile, use expected (--expected). For a range, fit a quantile for each end."
        )


def quantile_named(name: str) -> Quantile | None:
    """Return the family that text such as `quantile(0.75)` names, or None if it is no quantile."""
    if not (written := _WRITTEN.fullmatch(name)):
        return None
    try:
        q = float(written[1] or "")
    except ValueError:
        q = math.nan
    if not 0 < q < 1:
        raise CrediblyError(
            f"{quoted(name)} needs one share between 0 and 1. For the median, write "
            "family='quantile(0.5)'."
        )
    return Quantile(q)
