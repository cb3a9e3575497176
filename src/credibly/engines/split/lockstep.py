"""Chains that move in step, each in a lane of the same arrays.

The field moves by split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014) in the
reference's whitened coordinates z. The standard normal's part of the motion is an exact rotation,
so the steps need only follow what the reference gets wrong (Casas, Sanz-Serna and Shaw, 2022).

A proposal of new hyperparameters keeps z, so the effects shrink or spread to suit them: a partially
non-centred update (Papaspiliopoulos, Roberts and Sköld, 2007). Metropolis' rule corrects every move
by the exact posterior.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.engines.split.hyperparameters import PriorPoints
from credibly.engines.split.likelihood import Likelihood
from credibly.engines.split.proposal import Proposer
from credibly.engines.split.reference import Conditional, Reference, squares

# After a quarter period, a normal draw has forgotten its start. Its length varies by this much.
_QUARTER_PERIOD, _JITTER = math.pi / 2, (0.75, 1.25)
# Long steps and independent proposals seldom enter or leave a heavy tail. So one iteration in this
# many has half steps, and a random walk of the hyperparameters.
_SMALL_STEPS_EVERY = 6
_MOST_SHRINKS = 20


class State(NamedTuple):
    """The chains' field `x`, its whitened coordinates `z`, and the log density there.

    The `force` is the log density's gradient in z, less that of a standard normal.
    """

    x: Floats
    z: Floats
    log_density: Floats
    force: Floats


class Schedule(NamedTuple):
    """The moves in one iteration: a trajectory of some `steps`, then independent `proposals`.

    A trajectory of one step carries the proposal with it, so one pass over the rows serves both.
    """

    steps: int
    proposals: int


@dataclass
class Acceptances:
    """The log acceptance ratios of some moves, each with a value for every lane.

    `trajectories` have the schedule's steps, and those in `half_steps` twice as many. `points` has
    the current and the proposed hyperparameters for each of the `proposals`.
    """

    trajectories: list[Floats] = field(default_factory=list)
    half_steps: list[Floats] = field(default_factory=list)
    proposals: list[Floats] = field(default_factory=list)
    points: list[Floats] = field(default_factory=list)

    def __add__(self, other: "Acceptances") -> "Acceptances":
        return Acceptances(**{name: own + getattr(other, name) for name, own in vars(self).items()})


class LockstepChains:
    """Several chains, with their own scratch space and random numbers, for one thread to move."""

    def __init__(
        self,
        likelihood: Likelihood,
        reference: Reference,
        proposer: Proposer,
        points: Floats,
        rng: np.random.Generator,
    ) -> None:
        """Start at these hyperparameters, with the reference's draws shrunk until they fit."""
        self.likelihood, self.reference, self.proposer = likelihood, reference, proposer
        self.normal, self.rng, self.iterations = reference.given(proposer.at(points)), rng, 0
        z = rng.standard_normal(self.normal.sds.shape)
        floor = self._at(self.normal, 0 * z).log_density - squares(z) - 10
        for _ in range(_MOST_SHRINKS):
            self.state = self._at(self.normal, z)
            if (is_sound := self.state.log_density > floor).all():
                break
            z = z * np.where(is_sound, 1, 0.6)

    def adopt(self, reference: Reference, proposer: Proposer) -> None:
        """Keep the chains where they are, but move them by another reference and proposer."""
        self.reference, self.proposer = reference, proposer
        self.normal = reference.given(proposer.at(self.normal.points))
        self.state = self._at(self.normal, reference.whitened(self.normal, self.state.x))

    @np.errstate(all="ignore")
    def run(self, schedule: Schedule, thin: int, into: Floats) -> Acceptances:
        """Run the chains, and keep one state in every `thin`. Return the moves' record.

        `into` is coordinates x lanes x draws. Its last rows take the hyperparameters, and those
        before take as many of the field's last coordinates as there is room for.
        """
        record, (size, lanes, draws), states = Acceptances(), into.shape, []
        proposed = self.proposer.independent(draws * thin * schedule.proposals, lanes, self.rng)
        is_joint = schedule.steps == 1 and schedule.proposals > 0
        for iteration in range(1, draws * thin + 1):
            self.iterations += 1
            if has_small_steps := self.iterations % _SMALL_STEPS_EVERY == 0:
                record.half_steps.append(self._move(2 * schedule.steps))
            elif not is_joint:
                record.trajectories.append(self._move(schedule.steps))
            # Where several proposals are needed, the mixture fits poorly, so half are walks.
            count = schedule.proposals
            walks = max(0 if is_joint else count // 2, min(count, has_small_steps))
            for _ in range(walks):
                self._move(0, *self.proposer.near(self.normal.points, self.rng))
            for _ in range(count - walks if is_joint or count > 1 else count):
                values = next(proposed)
                record.points.append(np.array([self.normal.points, values.points]))
                record.proposals.append(self._move(int(is_joint), values))
            if iteration % thin == 0:
                points = self.normal.points
                states.append(np.vstack([self.state.x[len(points) - size :], points]))
        into[:] = np.moveaxis(np.array(states), 0, -1)
        return record

    def force_slopes(self, steps: Floats) -> Floats:
        """Return the change in the force as each hyperparameter takes its step, along axis 0."""
        moved = self.normal.points + np.diag(steps)[..., None]
        normals = (self.reference.given(self.proposer.at(each)) for each in moved)
        return np.array([self._at(each, self.state.z).force - self.state.force for each in normals])

    def _move(
        self, steps: int, proposed: PriorPoints | None = None, bias: Floats | float = 0
    ) -> Floats:
        """Make one Metropolis move, and return each lane's log acceptance ratio, with any `bias`.

        With `proposed` hyperparameters, it may have one step at most.
        """
        old, rng = self.state, self.rng
        normal = self.normal if proposed is None else self.reference.given(proposed)
        if not steps:
            new = self._at(normal, old.z)
            ratio = new.log_density - old.log_density + bias
        else:
            angle = _QUARTER_PERIOD / steps * rng.uniform(*_JITTER, len(old.log_density))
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

    def _at(self, normal: Conditional, z: Floats) -> State:
        """Return the state at the whitened coordinates z."""
        x = self.reference.field(normal, z)
        log_density, gradient = self.likelihood(x)
        pull = self.reference.prior_gradient(normal, x)
        log_density += normal.log_density + np.einsum("ij,ij->j", x, pull) / 2
        gradient += pull
        force = self.reference.whitened_gradient(normal, gradient)
        force += z
        return State(x, z, log_density, force)
