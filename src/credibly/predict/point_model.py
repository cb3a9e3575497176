"""A model at one value of its parameters: what a check tests, and simulates from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.families import FAMILIES, LINKS, NORMAL, Family, ParameterValues, Streams
from credibly.families.censoring import completed
from credibly.seeds import generator

_NUDGE = 1e-4
_LOG_REACH = 12.0
_MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class PointModel:
    """A family at one value of its `parameters` for each row. `x` is the centred design.

    With correlated errors, they are of each row given its `earlier` neighbours and their shares.
    The `seed` is for the residuals of rows that have a probability among densities.
    """

    family: Family
    parameters: ParameterValues
    y: Floats
    x: Floats
    earlier: Sequence[tuple[Ints, Floats]] = ()
    seed: int = 0
    # In a curve, x is the tangent: its columns' names, and eta's slope in each of its parameters.
    names: Sequence[str] = ()
    slopes: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def standard(cls, scores: Floats, x: Floats) -> "PointModel":
        """Return the model that `scores` are independent and standard normal."""
        parameters = ParameterValues(
            np.zeros((len(scores), 1)), LINKS["identity"], {"sigma": np.ones(1)}
        )
        return cls(NORMAL, parameters, scores, x)

    @property
    def discrete(self) -> bool:
        return self.family.discrete

    @property
    def is_yes_or_no(self) -> bool:
        return self.family.counts_successes and bool(np.max(self.parameters.trials) <= 1)

    @property
    def remedies(self) -> Mapping[str, Sequence[Family]]:
        """The families that may mend each misfit."""
        return {
            fault: [FAMILIES[n] for n in names] for fault, names in self.family.remedies.items()
        }

    def of_rows(self, rows: Ints) -> "PointModel":
        """Return the model of some rows, which lose any earlier neighbours in their series."""
        parameters, y, x = self.parameters.of_rows(rows), self.y[rows], self.x[rows]
        slopes = {name: values[rows] for name, values in self.slopes.items()}
        return PointModel(self.family, parameters, y, x, (), self.seed, self.names, slopes)

    def completed(self) -> "PointModel":
        """Return the model with each censored outcome drawn from within its bounds.

        If the model is right, the data are then distributed as if no row had been censored, or had
        entered late.
        """
        if self.parameters.bounds is None:
            return self
        rng = generator(self.seed, "censored")
        y = completed(self.family, self.recorded[:, None], self.parameters, rng)
        return replace(self, y=y[:, 0])

    @property
    def recorded(self) -> Floats:
        """The outcome as the likelihood reads it. In `y`, a late entrant's time has been moved."""
        if self.parameters.entry is None or (bounds := self.parameters.bounds) is None:
            return self.y
        return np.where(bounds[:, 0] == bounds[:, 1], bounds[:, 0], self.y)

    def shifted(self, change: Floats | float) -> ParameterValues:
        return replace(self.parameters, eta=self.parameters.eta + np.reshape(change, (-1, 1)))

    def moved(self, change: Floats) -> "PointModel":
        return replace(self, parameters=self.shifted(change))

    def _moments(self, parameters: ParameterValues) -> tuple[Floats, Floats]:
        shape = parameters.eta.shape
        variance = np.maximum(self.family.variance(parameters), np.finfo(float).tiny)
        return self.family.mean(parameters)[:, 0], np.broadcast_to(variance, shape)[:, 0]

    @cached_property
    def mean(self) -> Floats:
        """Each row's mean; or where its tail is too heavy to have one, its parameter mu."""
        mean = self.family.mean(self.parameters)
        return np.where(np.isinf(mean), self.parameters.mu, mean)[:, 0]

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(self._moments(self.parameters)[1])

    @cached_property
    def _nudged(self) -> tuple[Floats, Floats, Floats]:
        """A small step in eta, and the changes that it makes to the mean and the variance."""
        step = _NUDGE * (
            np.abs(self.parameters.eta[:, 0]) if self.parameters.link.has_units else np.ones(1)
        )
        mean, variance = self._moments(self.shifted(step))
        return step, mean - self.mean, variance - self.sd**2

    @cached_property
    def information_root(self) -> Floats:
        """The root of each row's Fisher information: by how many sds its mean moves with eta."""
        if (root := self.family.information_root(self.parameters)) is not None:
            return np.full(self.parameters.eta.shape, root)[:, 0]
        if self.family.has_units:
            slope = 1 if self.parameters.link.is_identity else self._nudged[1] / self._nudged[0]
            return (
                slope / np.broadcast_to(self.parameters["sigma"], self.parameters.eta.shape)[:, 0]
            )
        return self._nudged[1] / self._nudged[0] / self.sd

    @cached_property
    def skewness(self) -> Floats:
        """The skewness as in an exponential family: the slope of the variance, over the sd."""
        _, mean, variance = self._nudged
        return np.divide(variance, mean * self.sd, np.zeros_like(mean), where=mean * self.sd != 0)

    def direction(self, columns: Floats) -> Floats:
        """Return how the residuals would move if `columns` were added to eta."""
        if self.earlier:
            columns = columns - sum(share * columns[rows] for rows, share in self.earlier)
        return columns * self.information_root[:, None]

    def residuals(self, y: Floats) -> Floats:
        """Return rows x data sets: Pearson's residuals if discrete, else quantile residuals.

        To that end, a row with a probability is put at random within it (Dunn and Smyth, 1996).
        """
        from scipy.special import ndtri

        if self.discrete:
            return (y - self.mean[:, None]) / self.sd[:, None]
        scores, has_mass = self.family.normal_scores(y, self.parameters), self.family.has_mass(y)
        if not has_mass.any():
            return scores
        below, up_to = (cdf(y, self.parameters) for cdf in (self.family.cdf_below, self.family.cdf))
        within = below + generator(self.seed, "residuals").random(y.shape) * (up_to - below)
        return np.where(has_mass, ndtri(np.clip(within, 1e-16, 1 - 1e-16)), scores)

    def simulate(self, count: int, streams: Streams) -> Floats:
        eta = np.broadcast_to(self.parameters.eta, (len(self.y), count))
        return self.family.simulate(streams, replace(self.parameters, eta=eta))

    def log_lik(self, change: Floats | float = 0.0, weights: Floats | float = 1.0) -> float:
        with np.errstate(all="ignore"):
            each = self.family.log_density(self.y[:, None], self.shifted(change))[:, 0]
            total = float((weights * each).sum())
        return total if np.isfinite(total) else -np.inf

    @cached_property
    def chance_of_zero(self) -> Floats:
        return np.exp(self.family.log_density(np.zeros((len(self.y), 1)), self.parameters))[:, 0]

    def other_scores(self, y: Floats) -> Floats:
        """Return the score for the log of each parameter but eta, as parameters x data sets."""
        scores, own = [], self.family.parameters(1)
        here = self.family.log_density(y, self.parameters) if own else y
        for parameter in own:
            others = {
                **self.parameters.others,
                parameter.name: self.parameters[parameter.name] * (1 - _NUDGE),
            }
            there = self.family.log_density(y, replace(self.parameters, others=others))
            scores.append((here - there).sum(axis=0) / _NUDGE)
        return np.reshape(scores, (-1, y.shape[1]))

    def gain_as(self, other: Family) -> float:
        """Return what another family adds to the log-likelihood, less 1 for each new parameter.

        Each family is maximised over its own parameters and a shift of eta.
        """
        # A hurdle is tested on its rows above 0.
        other = other.positive_part
        added = len(other.parameters(1)) - len(self.family.parameters(1))
        model, weights = self._condensed
        return model._maximum(other, weights) - model._maximum(self.family, weights) - added

    @cached_property
    def _condensed(self) -> "tuple[PointModel, Floats]":
        """The model of a large table's outlying rows and a sample of the rest, with weights."""
        if len(self.y) <= _MOST_ROWS:
            return self, np.ones(len(self.y))
        order = np.argsort(self.residuals(self.y[:, None])[:, 0])
        tail = np.arange(_MOST_ROWS // 10)
        middle = np.linspace(len(tail), len(order) - len(tail), _MOST_ROWS - 2 * len(tail) + 1)
        edges = np.r_[tail, middle.astype(np.intp), len(order) - tail[::-1]]
        return self.of_rows(order[(edges[:-1] + edges[1:]) // 2]), np.diff(edges) * 1.0

    def _maximum(self, family: Family, weights: Floats) -> float:
        from scipy.optimize import minimize

        own = family.parameters(1)
        lower, upper = np.reshape([(p.lower, p.upper) for p in own], (-1, 2)).T
        is_free, starts = np.isinf(lower), np.array(family.start(self.y))
        # One that has a formula keeps its pattern over the rows, and only its level is free.
        patterns = {
            p.name: p.link.forward(values) - p.link.forward(values).mean()
            for p in own
            if np.ndim(values := self.parameters.others.get(p.name, 0)) == 2
        }

        def loss(q: Floats) -> float:
            bounded = np.where(is_free, 0, lower) + 1 / (np.exp(-q[1:]) + 1 / (upper - lower))
            others = dict(self.parameters.others)
            for p, value in zip(own, np.where(is_free, q[1:], bounded)[:, None], strict=True):
                is_varied = p.name in patterns
                others[p.name] = (
                    p.link.mean(p.link.forward(value) + patterns[p.name]) if is_varied else value
                )
            model = replace(self, family=family, parameters=replace(self.parameters, others=others))
            return min(-model.log_lik(q[0], weights) / weights.sum(), 1e30)

        odds = np.where(is_free, 1, 1 / (starts - lower) - 1 / (upper - lower))
        first = np.r_[0, np.where(is_free, starts, -np.log(odds))]
        bounds = [(value - _LOG_REACH, value + _LOG_REACH) for value in first]
        best = minimize(loss, first, method="L-BFGS-B", bounds=bounds, tol=1e-7)
        return -float(best.fun * weights.sum())
