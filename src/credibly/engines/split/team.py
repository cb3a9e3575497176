"""Chains that move in step, each in a lane of the same arrays.

A move is split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014) in the reference's
whitened coordinates z. The standard normal's part of the motion is a rotation, which is exact, so
the steps need only follow what the reference gets wrong (Casas, Sanz-Serna and Shaw, 2022).

A move may also propose new hyperparameters, independently of the old. It keeps z, so the effects
shrink or spread to suit them: a partially non-centred update (Papaspiliopoulos, Roberts and Sköld,
2007). Metropolis' rule corrects every move by the exact posterior.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.engines.split.hyperparameters import Setting
from credibly.engines.split.likelihood import Likelihood
from credibly.engines.split.reference import Normal, Reference, squares

# After a quarter turn, a normal draw has forgotten its start. Its length varies by this much.
_TURN, _JITTER = math.pi / 2, (0.75, 1.25)
# Long steps are seldom accepted in a tail that is heavier than a normal's, and finer ones leave it.
_FINER_EVERY = 4
_MOST_SHRINKS = 20


class State(NamedTuple):
    """The field, whitened too; the log density there; and its gradient in z, less a normal's."""

    x: Floats
    z: Floats
    log_density: Floats
    force: Floats


class Schedule(NamedTuple):
    """What an iteration does: a quarter turn in some `steps`, then some `proposals`.

    A turn of one step carries the proposal with it, so that one pass over the rows serves both.
    """

    steps: int
    proposals: int


@dataclass
class Record:
    """The log acceptance ratios of some moves, each with a value for every lane.

    `turns` have the schedule's steps, and `finer` ones twice as many. `proposals` are of the
    hyperparameters, and `points` has the current and the proposed ones for each.
    """

    turns: list[Floats] = field(default_factory=list)
    finer: list[Floats] = field(default_factory=list)
    proposals: list[Floats] = field(default_factory=list)
    points: list[Floats] = field(default_factory=list)


class Team:
    """Several chains, with their own scratch space and random numbers, for one thread to move."""

    state: State
    normal: Normal

    def __init__(self, likelihood: Likelihood, rng: np.random.Generator) -> None:
        self.likelihood, self.rng, self.iterations = likelihood, rng, 0

    def start(self, reference: Reference, setting: Setting) -> None:
        """Put the chains at draws from the reference, each shrunk until its density is not tiny."""
        self.reference, self.normal = reference, reference.given(setting)[0]
        z = self.rng.standard_normal(self.normal.sds.shape)
        floor = self._at(self.normal, 0 * z).log_density - squares(z) - 10
        for _ in range(_MOST_SHRINKS):
            self.state = self._at(self.normal, z)
            if (is_sound := self.state.log_density > floor).all():
                break
            z = z * np.where(is_sound, 1, 0.6)

    def place(self, reference: Reference, setting: Setting, x: Floats) -> None:
        """Put the chains at these hyperparameters and this field, under a new reference."""
        self.reference, self.normal = reference, reference.given(setting)[0]
        self.state = self._at(self.normal, reference.whitened(self.normal, x))

    def iterate(self, schedule: Schedule, proposed: Iterator[Setting], record: Record) -> None:
        """Make one iteration's moves, and add them to the record."""
        self.iterations += 1
        is_finer = self.iterations % _FINER_EVERY == 0
        is_joint = schedule.steps == 1 and schedule.proposals > 0
        if is_finer:
            record.finer.append(self._move(2 * schedule.steps))
        elif not is_joint:
            record.turns.append(self._move(schedule.steps))
        for setting in islice(proposed, 0 if is_joint and is_finer else schedule.proposals):
            record.points.append(np.array([self.normal.points, setting.points]))
            record.proposals.append(self._move(int(is_joint), setting))

    def _move(self, steps: int, proposed: Setting | None = None) -> Floats:
        """Make one Metropolis move, and return each lane's log acceptance ratio.

        With `proposed` hyperparameters, it may have one step at most.
        """
        old, rng = self.state, self.rng
        normal = self.normal if proposed is None else self.reference.given(proposed)[0]
        if not steps:
            new = self._at(normal, old.z)
            ratio = new.log_density - old.log_density
        else:
            angle = _TURN / steps * rng.uniform(*_JITTER, len(old.log_density))
            # A kick of tan(angle / 2), in place of angle / 2, is exact for a constant force.
            cos, sin, kick = np.cos(angle), np.sin(angle), np.tan(angle / 2)
            new, momentum = old, rng.standard_normal(old.z.shape)
            ratio = squares(momentum) / 2 - old.log_density
            for number in range(steps):
                momentum += (2 * kick if number else kick) * new.force
                z = cos * new.z
                z += sin * momentum
                momentum *= cos
                momentum -= sin * new.z
                new = self._at(normal, z)
            momentum += kick * new.force
            ratio += new.log_density - squares(momentum) / 2
        ratio[np.isnan(ratio)] = -np.inf
        rejected = np.flatnonzero(ratio < -rng.exponential(size=len(ratio)))
        for kept, before in zip((*new, *normal), (*old, *self.normal), strict=True):
            if kept is not before:
                kept[..., rejected] = before[..., rejected]
        self.state, self.normal = new, normal
        return ratio

    def _at(self, normal: Normal, z: Floats) -> State:
        x = self.reference.field(normal, z)
        log_density, gradient = self.likelihood(x)
        pull = self.reference.prior_gradient(normal, x)
        log_density += normal.log_density + np.einsum("ij,ij->j", x, pull) / 2
        gradient += pull
        force = self.reference.whitened_gradient(normal, gradient)
        force += z
        return State(x, z, log_density, force)
