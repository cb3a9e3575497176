"""The sampling error of the rows that an estimate averages over, under a survey's design.

The population's predictors are known only through the sample. By linearisation, an average errs by
the weighted total of its rows' departures from it, which is correlated with the parameters' own
error (Graubard and Korn, 1999). Each draw gets that error's regression on its parameters, and
noise for the rest. The noise is the same for all averages, so that their differences are right too.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.estimates.averages import Averages
from credibly.estimates.population import Population, Setting
from credibly.estimates.slopes import nudged
from credibly.estimates.sums import runs
from credibly.fitting.row_derivatives import FreeParameters
from credibly.formula import Frame
from credibly.sampling import SampleDesign, t_multipliers
from credibly.seeds import generator

# A design's contrasts are added up, with random signs, to at most this many sources of noise.
_MOST_SOURCES = 1024
_MOST_POINTS = 12
# The error never takes a positive average, or a probability, more than this far to its bound.
_MOST_OF_THE_WAY = 0.9


@dataclass(frozen=True, eq=False)
class SampledRows:
    """A `population` whose rows were sampled by a design."""

    averages: Averages
    population: Population
    sampling: SampleDesign

    @classmethod
    def of(cls, averages: Averages, frame: Frame, population: Population) -> "SampledRows | None":
        """Return the population's design, unless its rows are not a survey's sample."""
        sampling, posterior = frame.rows.response.sampling, averages.expectation.posterior
        if sampling is None or posterior.sandwich is None or posterior.size < 2:
            return None
        return cls(averages, population, sampling[population.places])

    def mean(self, draws: Floats, setting: Setting) -> Floats:
        """Return an average's draws, as strata x layers x draws, with the rows' error added."""
        values = self._values(setting)
        return self._added(draws, self._error(values), values)

    def along(self, draws: Floats, setting: Setting, name: str, grid: Floats) -> Floats:
        """Return the averages along a column's `grid`, as points x layers x draws, likewise.

        On a long grid the error is found at some of the points, and interpolated between them.
        """
        places = np.unique(np.linspace(0, len(grid) - 1, _MOST_POINTS).round().astype(np.intp))
        values = np.array([self._values({**setting, name: point}) for point in grid[places]])
        shares = [np.interp(np.arange(len(grid)), places, each) for each in np.eye(len(places))]
        errors = np.concatenate([self._error(each) for each in values])
        return self._added(draws, np.tensordot(shares, errors, (0, 0)), values)

    def _added(self, draws: Floats, error: Floats, values: Floats) -> Floats:
        if self.averages.expectation.is_linear or values.min() < 0:
            return draws + error
        room = np.where(error < 0, draws, 1 - draws if values.max() <= 1 else np.inf).clip(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = np.fmin(_MOST_OF_THE_WAY * room / np.abs(error), 1)
        # One factor for all the layers keeps the categories' probabilities adding up to 1.
        return draws + error * shares.min(axis=1, keepdims=True)

    def slope(self, draws: Floats, setting: Setting, name: str) -> Floats:
        """Return the draws of a column's average slope, with the rows' error added."""
        up, down = (nudged(self.averages.roles, setting, name, way) for way in (1, -1))
        steps = self.population.moved(name, up[name]) - self.population.moved(name, down[name])
        return draws + self._error((self._values(up) - self._values(down)) / steps)

    def _values(self, setting: Setting) -> Floats:
        """Return each row's value at the posterior mean, as layers x rows."""
        centre = self.averages.at_the_centre
        return centre.of_each_row(self.population, setting, lambda each: each[..., 0].T).T

    def _error(self, values: Floats) -> Floats:
        population, (loadings, shares, standard) = self.population, self._parameters
        sources, signs, noise = self._noise
        errors = self.averages.zeros(population)
        for stratum, rows in runs(population.strata):
            own, weights = values[:, rows].T, population.shares[rows]
            departures = weights[:, None] * (own - weights @ own)
            sampling = self.sampling[rows]
            contrasts = sampling.contrasts(departures)
            if self.sampling.has_clusters:
                factors = sampling.stages[0].jackknife_factors(weights)
                contrasts[: len(factors)] *= factors[:, None]
            explained = loadings.T @ contrasts
            # What is left has the covariance of the contrasts, less that of the explained part.
            rest = contrasts - loadings @ (explained / (1 + np.sqrt(1 - shares))[:, None])
            summed = np.array([np.bincount(sources, signs * column) for column in rest.T])
            errors[stratum] = explained.T @ standard + summed @ noise
        return errors

    @cached_property
    def _parameters(self) -> tuple[Floats, Floats, Floats]:
        """Return how the parameters covary with the design's contrasts, once standardised.

        With that come the shares of their variance that sampling makes up, and their draws.
        """
        posterior = self.averages.expectation.posterior
        assert posterior.sandwich is not None
        covariance, free = (
            posterior.sandwich.covariance,
            FreeParameters(self.averages.fit.model).of(posterior),
        )
        sds = np.sqrt(covariance.diagonal())
        values, vectors = np.linalg.eigh(covariance / np.outer(sds, sds))
        whitener = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9]) / sds[:, None]
        loadings = posterior.sandwich.influence @ whitener
        shares, turn = np.linalg.eigh(loadings.T @ loadings)
        standard = (whitener @ turn).T @ (free - free.mean(axis=1, keepdims=True))
        return loadings @ turn, shares.clip(0, 1), standard

    @cached_property
    def _noise(self) -> tuple[Ints, Floats, Floats]:
        """Return each contrast's source of noise and its sign, and the sources x draws."""
        expectation, count = self.averages.expectation, len(self._parameters[0])
        rng, size = generator(expectation.seed, "sampled rows"), expectation.posterior.size
        noise = rng.standard_normal((min(count, _MOST_SOURCES), size))
        noise -= noise.mean(axis=1, keepdims=True)
        noise *= t_multipliers(self.sampling.df, size, rng)
        return rng.permutation(count) % _MOST_SOURCES, rng.choice([-1.0, 1.0], count), noise
