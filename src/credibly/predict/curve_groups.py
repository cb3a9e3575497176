"""New groups in a curve's parameters, whose effects reach the outcome only through the curve.

They are drawn from the groups for which the curve is defined, as the fitted ones were. Their
effects enter the rows as offsets that differ from draw to draw.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.errors import ModelError, listing
from credibly.model import LatentBlock, Model, Posterior
from credibly.rows import MEAN, Columns, Rows

# Gauss-Hermite rules are tried with these many nodes in each dimension, up to this many in all.
_ORDERS, _MOST_NODES = (3, 5, 7, 11, 17, 27, 43, 69), 800
# The errors, as shares of the range of the averages, that are good enough and that are too large.
_TOLERANCE, _WORST = 1e-3, 0.02
_PROBED_ROWS, _PROBED_DRAWS = 16, 16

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
class NewGroups:
    """What new groups add to some predictors, in `rows` that have no level of some terms.

    The predictors that come `last` are given the others by the last of the standard normals.
    """

    model: Model
    posterior: Posterior
    rows: Rows
    last: Collection[str] = ()

    @cached_property
    def _loadings(self) -> dict[str, Floats]:
        """Each predictor's loadings on standard normal effects, as effects x rows x draws."""
        blocks, found = unplaced_in_curves(self.model, self.rows), {}
        for each in sorted(self.model.predictors, key=lambda each: each.parameter in self.last):
            if any(block in each.blocks for block in blocks):
                z = [each.columns_of(b, self.rows).values * (b in each.blocks) for b in blocks]
                z = [x[:1] for x in z] if all((x == x[:1]).all() for x in z) else z
                roots = (self.posterior.blocks[block.key].root for block in blocks)
                own = [np.einsum("ri,ijd->jrd", *pair) for pair in zip(z, roots, strict=True)]
                found[each.parameter] = np.concatenate(own)
        return found

    @property
    def names(self) -> list[str]:
        """The predictors that the new groups move."""
        return list(self._loadings)

    @cached_property
    def _root(self) -> list[list[Floats]]:
        """The Cholesky factor of those predictors' covariance in each row and draw."""
        root: list[list[Floats]] = []
        for i, own in enumerate(loadings := list(self._loadings.values())):
            root.append([])
            for j in range(i + 1):
                rest = (own * loadings[j]).sum(axis=0)
                rest = rest - sum(root[i][k] * root[j][k] for k in range(j))
                root[i].append(np.sqrt(rest.clip(0)) if i == j else rest / (root[j][j] + 1e-300))
        return root

    def at(self, normals: Floats) -> Rows:
        """Return copies of the rows, one for each of predictors x copies x rows x draws of normals.

        The last two axes broadcast, and any predictors that are left out take normals of 0.
        """
        rows, shape = self.rows, (normals.shape[1], len(self.rows), self.posterior.size)
        keys = [block.key for block in unplaced_in_curves(self.model, rows)]
        copies = rows.without(keys)[np.tile(np.arange(len(rows)), shape[0])]
        offsets = dict(copies.offsets)
        for name, factors in zip(self.names, self._root, strict=True):
            shift = sum(factor * z for factor, z in zip(factors, normals, strict=False))
            shift = shift + np.reshape(rows.offsets.get(name, 0.0), (-1, 1))
            offsets[name] = np.broadcast_to(shift, shape).reshape(-1, shape[2])
        return replace(copies, offsets=offsets)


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
        return self._by_rule(self._groups(self.posterior, rows), *self._rules[keys])

    def _groups(self, posterior: Posterior, rows: Rows) -> NewGroups:
        linear: list[str] = []
        for name in NewGroups(self.model, posterior, rows[:1]).names if self.is_straight else ():
            is_in_mean = name in self.model.mean.expression.names
            linear += [name] * (is_in_mean and self._is_linear([*linear, name]))
        return NewGroups(self.model, posterior, rows, linear)

    def _is_linear(self, names: list[str]) -> bool:
        return self.model.mean.expression.is_linear_in([MEAN, *names])

    def _by_rule(self, groups: NewGroups, nodes: Floats, weights: Floats) -> Floats:
        rows, draws, totals = len(groups.rows), groups.posterior.size, [0.0, 0.0]
        for some in row_blocks(len(weights), rows * draws):
            values = self.evaluate(groups.posterior, groups.at(nodes[:, some, None, None]))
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
        rows = model.rows[np.unique(np.linspace(0, len(model.rows) - 1, _PROBED_ROWS).astype(int))]
        unplaced = {key: Columns(rows.columns[key].values) for key in keys}
        few = self.posterior.take(np.unique(np.arange(_PROBED_DRAWS) * size // _PROBED_DRAWS))
        groups = self._groups(few, replace(rows, columns={**rows.columns, **unplaced}))
        if not (count := len(groups.names) - len(groups.last)):
            return np.zeros((1, 1)), np.ones(1)
        rules = [_gauss_hermite(order, count) for order in _ORDERS if order**count <= _MOST_NODES]
        if len(rules) < 3:
            rules = [_scattered(nodes, count) for nodes in (_MOST_NODES // 2, _MOST_NODES)]
        values = self._by_rule(groups, *rules[0])
        for rule, finer in zip(rules, rules[1:], strict=False):
            before, values = values, self._by_rule(groups, *finer)
            spans = np.ptp(values, axis=1) + 0.01 * np.abs(values).max(axis=1) + 1e-300
            errors = (np.abs(values - before).max(axis=1) / spans).max(axis=0)
            if np.quantile(errors, 0.8) < _TOLERANCE:
                return rule
        if np.median(errors) < _WORST:
            return rules[-1]
        raise ModelError(
            f"The curve has no steady average over new groups, which reach values of "
            f"{listing(groups.names)} where it is all but infinite. Give such a parameter on a log "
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
