"""New groups in a curve's parameters, whose effects reach the outcome only through the curve.

They are drawn from the groups for which the curve is defined, as the fitted ones were. Their
effects enter the rows as offsets that differ from draw to draw.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from credibly.arrays import Floats, evenly_spaced, row_blocks
from credibly.errors import ModelError, listing
from credibly.model import LatentBlock, Model, Posterior, Predictor
from credibly.predict.parameters import root_of_new_groups, with_effects, without_new_groups
from credibly.rows import MEAN, Columns, Rows

# Gauss-Hermite rules are tried with these many nodes in each dimension, up to this many in all.
_ORDERS, _MOST_NODES = (3, 5, 7, 11, 17, 27, 43, 69), 800
# The errors, as shares of the range of the averages, that are good enough and that are too large.
_TOLERANCE, _WORST = 6e-4, 0.02
_PROBED_ROWS, _PROBED_DRAWS = 16, 32

# It gives a quantity as layers x rows x draws, with NaN where the curve is undefined.
Evaluate = Callable[[Posterior, Rows], Floats]


def blocks_in_curves(model: Model, keys: Collection[str]) -> list[LatentBlock]:
    """Return the group terms with these keys that are in the formula of a curve's parameter."""
    inner = {block.key for each in model.mean.inner for block in each.groups}
    return [block for block in model.groups if block.key in inner and block.key in keys]


def unplaced_in_curves(model: Model, rows: Rows) -> list[LatentBlock]:
    """Return the group terms of a curve's parameters in which these rows have no level."""
    return blocks_in_curves(model, [k for k, each in rows.columns.items() if each.codes is None])


@dataclass(frozen=True, eq=False)
class CurveAverage:
    """The average of a quantity over new groups, by a rule that is tested on some fitted rows.

    If the quantity `is_straight` in eta, it needs no rule for what enters the curve linearly.
    """

    model: Model
    posterior: Posterior
    evaluate: Evaluate
    is_straight: bool
    _rules: dict[tuple[str, ...], tuple[Floats, Floats]] = field(default_factory=dict)

    def of(self, rows: Rows) -> Floats:
        """Return the averages of a block of rows, as layers x rows x draws."""
        keys = tuple(block.key for block in unplaced_in_curves(self.model, rows))
        if keys not in self._rules:
            self._rules[keys] = self._rule(keys)
        return self._by_rule(self.posterior, rows, *self._rules[keys])

    def _moved(self, rows: Rows) -> tuple[list[Predictor], list[Predictor]]:
        """Return the predictors that new groups move: the linear ones, and those to integrate."""
        blocks, expression = unplaced_in_curves(self.model, rows), self.model.mean.expression
        linear, rest = list[Predictor](), list[Predictor]()
        for each in (p for p in self.model.predictors if any(b in p.blocks for b in blocks)):
            names = [MEAN, *(other.parameter for other in linear), each.parameter]
            is_linear = each.parameter in expression.names and expression.is_linear_in(names)
            (linear if is_linear and self.is_straight else rest).append(each)
        return linear, rest

    def _by_rule(self, posterior: Posterior, given: Rows, nodes: Floats, weights: Floats) -> Floats:
        linear, rest = self._moved(given)
        keys = [block.key for block in unplaced_in_curves(self.model, given)]
        others = given.columns.keys() - without_new_groups(self.model, given).columns.keys()
        # In this order, what is linear gains its mean given the rest, and its own normals are 0.
        root = root_of_new_groups([*linear, *rest], given.without(others - {*keys}), posterior)
        rows, draws, totals = len(given), posterior.size, list[Any]([0.0, 0.0])
        for some in row_blocks(len(weights), rows * draws):
            places = np.tile(np.arange(rows), len(weights[some]))
            tiled = {pair: x if len(x) == 1 else x[places] for pair, x in root.items()}
            normals = {
                p.parameter: z[some].repeat(rows)[:, None] for p, z in zip(rest, nodes, strict=True)
            }
            values = self.evaluate(
                posterior, with_effects(given.without(keys)[places], tiled, normals)
            )
            values = values.reshape(len(values), -1, rows, draws).swapaxes(0, 1)
            if not (is_undefined := np.isnan(values)).any():
                totals[1] += weights[some].sum()
            else:
                values = np.where(is_undefined, 0, values)
                totals[1] = totals[1] + np.tensordot(weights[some], ~is_undefined, 1)
            totals[0] = totals[0] + np.tensordot(weights[some], values, 1)
        with np.errstate(invalid="ignore"):
            return np.divide(*totals)

    def _rule(self, keys: tuple[str, ...]) -> tuple[Floats, Floats]:
        """Return the smallest rule that agrees with the next, as nodes and their weights."""
        model, size = self.model, self.posterior.size
        rows = model.rows[evenly_spaced(len(model.rows), _PROBED_ROWS)]
        unplaced = {key: Columns(rows.columns[key].values) for key in keys}
        few = self.posterior.take(np.unique(np.arange(_PROBED_DRAWS) * size // _PROBED_DRAWS))
        rows = replace(rows, columns={**rows.columns, **unplaced})
        names = [each.parameter for each in self._moved(rows)[1]]
        if not (count := len(names)):
            return np.zeros((0, 1)), np.ones(1)
        orders = [order for order in _ORDERS if order**count <= _MOST_NODES]
        # Gauss-Hermite rules converge slowly where the curve has an edge, or has many parameters.
        rules = chain(
            (_gauss_hermite(order, count) for order in orders),
            (_scattered(_MOST_NODES // share, count) for share in (8, 4, 2, 1)),
        )
        tried = ((rule, self._by_rule(few, rows, *rule)) for rule in rules)
        close = []
        for (rule, before), (finer, values) in pairwise(tried):
            spans = np.ptp(values, axis=1) + 0.05 * np.abs(values).max(axis=1) + 1e-300
            errors = (np.abs(values - before).max(axis=1) / spans).max(axis=0)
            if errors.mean() < _TOLERANCE:
                return rule
            close += [(errors.mean(), finer)] * bool(np.quantile(errors, 0.75) < _WORST)
        if close:
            return min(close, key=lambda each: each[0])[1]
        raise ModelError(
            f"The curve has no steady average over new groups, which reach values of "
            f"{listing(names)} where it is all but infinite. Give such a parameter on a log "
            "scale, as exp(log_k); or use groups=True for the fitted groups, or groups=False for a "
            "typical one."
        )


def _gauss_hermite(order: int, dimensions: int) -> tuple[Floats, Floats]:
    """Return the product rule for standard normals, less the nodes that have next to no weight."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    places = np.indices((order,) * dimensions).reshape(dimensions, -1)
    products = (weights / weights.sum())[places].prod(axis=0)
    return nodes[places[:, products > 1e-10]], products[products > 1e-10]


def _scattered(count: int, dimensions: int) -> tuple[Floats, Floats]:
    """Return evenly spread normals, with exact first and second moments, and equal weights."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Halton

    half = ndtri(Halton(dimensions, seed=0).random(count // 2)).T
    half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
    return np.hstack([half, -half]), np.full(count, 1 / count)
