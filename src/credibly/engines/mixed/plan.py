"""The order in which to integrate out a linear normal model's effects, and what that will cost.

Costs are rough processor times in nanoseconds. They follow from sizes alone, never from a clock, so
that a seed repeats its draws.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.engines.mixed.factors import Factor, StructuredFactor
from credibly.engines.mixed.finest import map_size
from credibly.engines.mixed.noise import ErrorPrecision
from credibly.engines.mixed.sums import SumsOfProducts

# Diagonalising a field takes several matrices of this size squared, and its cube in time.
MOST_FIELD_LEVELS = 6000
# The most numbers that the sums of products may hold, where the errors' precision varies.
_MOST_SUMS = 60_000_000


@dataclass(frozen=True, eq=False)
class Plan:
    """An order of elimination: disjoint `nests` of factors, and then the `crossed` rest.

    If it `is_dual`, all are crossed, and are integrated out through the rows' covariance.
    """

    sums: SumsOfProducts
    noise: ErrorPrecision | None
    crossed: list[Factor]
    nests: list[list[Factor]]
    is_dual: bool = False

    @classmethod
    def best(cls, sums: SumsOfProducts) -> "Plan":
        """Return the plan that takes the most effects level by level, or the dual if cheaper."""
        varies = sums.model.correlation or sums.model.predictor("sigma").blocks
        noise, fields = ErrorPrecision(sums) if varies else None, list[StructuredFactor]()
        choices = []
        for each in sums.factors:
            if not isinstance(each, StructuredFactor):
                if noise is None or noise.is_independent_across(each.codes):
                    choices.append([sums.nest_from(each)])
            elif each.is_diagonal and noise is None and not any(map(each.shares_rows_with, fields)):
                fields.append(each)
        choices.append([[each] for each in fields])
        nests = max(choices, key=lambda nests: sum(f.size for each in nests for f in each))
        crossed = [f for f in sums.factors if not any(f in each for each in nests)]
        plans = [cls(sums, noise, crossed, nests)]
        if sums.factors and noise is None and all(f.has_diagonal_prior for f in sums.factors):
            plans.append(cls(sums, noise, sums.factors, [], is_dual=True))
        return min(plans, key=lambda plan: plan.work[1])

    @property
    def width(self) -> int:
        """The number of shared columns: the crossed factors', the coefficients' and the outcome."""
        return sum(factor.size for factor in self.crossed) + len(self.sums.prior)

    @cached_property
    def work(self) -> tuple[int, float]:
        """The rough count of numbers that one evaluation of the likelihood holds, and its cost."""
        sums, noise, width = self.sums, self.noise, self.width
        # The arithmetic is that of matrix products, which is far quicker than a pass over cells.
        cells, arithmetic, held = width**2, width**3 / 2, 0
        if self.is_dual:
            rows = len(sums.weights)
            cells, arithmetic = rows * (2 * rows + width), rows**2 * (rows + width)
        if noise:
            cells += 2 * noise.size
            held = (noise.size + len(sums.weights) // width) * width**2
        for factors in self.nests:
            for k, factor in enumerate(factors):
                above = sum(each.effects for each in factors[k + 1 :])
                columns, patterns = factor.effects + above + width, factor.levels
                if factor.is_grouping and not (k or noise):
                    patterns = np.unique(sums.by_level(factor, factor.z.T).sum(axis=(0, 1))).size
                entries = map_size(factor.effects, patterns, factor.levels, width)
                if k or noise or entries is None:
                    cells += factor.size * columns
                    arithmetic += factor.size * (width**2 + 20 * columns * (factor.effects + above))
                else:
                    cells += patterns * factor.effects**2
                    arithmetic += entries + 2 * patterns * factor.effects**2 * above * columns
                if noise:
                    slots = min(len(noise.kinds), noise.size * factor.levels)
                    held += slots * factor.effects * columns
        if held > _MOST_SUMS or any(
            f.levels > MOST_FIELD_LEVELS for f in sums.factors if not f.is_grouping
        ):
            return cells, np.inf
        return cells, 1000 + 3 * cells + (arithmetic + held) / 25
