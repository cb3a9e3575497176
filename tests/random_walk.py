"""A kind of term that the package does not have, whole in one file: rw(t), a random walk in time.

Its level changes at each whole time by a normal step, and sums to 0 over the fitted times.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from credibly.columns import LatentTerm
from credibly.formula.expressions import evaluate_numbers
from credibly.formula.latent import LatentSpec
from credibly.formula.nodes import Node
from credibly.rows import prefix_of
from credibly.structure import Structure


@dataclass(eq=False)
class Walk(Structure):
    first: int
    last: int

    def matrices(self):
        levels = sparse.eye_array(self.last - self.first + 1, format="csr")
        steps = levels[1:] - levels[:-1]
        return [steps.T @ steps]

    def constraints(self):
        return [np.ones(self.last - self.first + 1)]

    def extend(self, label, effects, noise):
        time = int(label[0])
        if time > self.last:
            return effects[-1] + sum(noise((str(t),)) for t in range(self.last + 1, time + 1))
        return effects[0] + sum(noise((str(t),)) for t in range(time, self.first))


def whole_times(node, scope):
    return np.floor(evaluate_numbers(node, scope)).astype(int)


@dataclass(frozen=True, eq=False, kw_only=True)
class WalkTerm(LatentTerm):
    in_words = "a first-order random walk"

    time: Node

    def codes(self, scope):
        times, walk = whole_times(self.time, scope), self.structure
        is_new = (times < walk.first) | (times > walk.last)
        new = np.unique(times[is_new])
        codes = np.where(is_new, len(self.levels) + new.searchsorted(times), times - walk.first)
        return codes, tuple((str(time),) for time in new)


class WalkSpec(LatentSpec):
    function = "rw"

    def learn(self, key, scope, observations):
        (time,) = self.variables
        times = whole_times(time, scope)
        first, last = scope.remember(f"span of {key}", lambda: [int(times.min()), int(times.max())])
        yield WalkTerm(
            name=prefix_of(self.parameter) + str(self.call),
            levels=tuple(map(str, range(first, last + 1))),
            structure=Walk(first, last),
            time=time,
        )
