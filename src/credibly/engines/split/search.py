"""The search for a first reference, and for the hyperparameters that are likeliest under it.

Newton steps in the field alternate with those in the hyperparameters, as in penalised
quasi-likelihood. But each quadratic is averaged over an antithetic pair of draws, as in Gaussian
variational inference (Opper and Archambeau, 2009). That removes most of the bias of the sds, and
keeps effects that can pass through their rows from taking sigma to 0.
"""

from collections.abc import Callable

import numpy as np

from credibly.arrays import Floats
from credibly.engines.newton import Mode, WithValues, backtrack, newton
from credibly.engines.split.hyperparameters import Hyperparameters
from credibly.engines.split.likelihood import Likelihood
from credibly.engines.split.pattern import Pattern
from credibly.engines.split.reference import Conditional, Reference, squares

_MOST_ROUNDS = 60
# The longest step in a coordinate that is a logarithm.
_LONGEST_STEP = 1.5
_MOST_HALVINGS = 12


def search(
    likelihood: Likelihood, pattern: Pattern, prior: Hyperparameters
) -> tuple[Reference, Mode] | None:
    """Return the reference and the hyperparameters' mode, or None if the search does not settle."""
    field = likelihood.field
    guesses = np.pad(field.scalars.guesses.T, [(field.latent, 0), (0, 0)])
    centre = guesses[:, [np.nan_to_num(likelihood(guesses)[0], nan=-np.inf).argmax()]]
    mode = Mode(prior.coordinates.guesses[0], np.eye(len(prior.names)) / 2, 0.0)
    noise = np.random.default_rng(0).choice([-1.0, 1.0], centre.shape)
    # The effects are drawn given the coefficients, whose own draws could leave the model's range.
    noise[field.latent :] = 0
    spread, is_near, last_step = np.zeros_like(centre), False, 0 * mode.centre
    for _ in range(_MOST_ROUNDS):
        value, quadratic = likelihood.quadratic(centre + spread, is_far=True)
        for _ in range(0 if np.isfinite(value) else _MOST_HALVINGS):
            # An early draw can cross the edge of where a curve is defined.
            value, quadratic = likelihood.quadratic(centre + (spread := spread / 2), True)
            if np.isfinite(value):
                break
        if not np.isfinite(value + quadratic.border.sum()):
            return None
        reference, before = Reference(pattern, prior, quadratic, mode.centre), mode.centre
        if is_near:
            mode = newton(WithValues(_in_trust_region(reference, before)), *mode[:2], steps=1)
            # Where levels have few rows the steps overshoot, and would swing ever more widely.
            if (step := mode.centre - before) @ last_step < 0:
                mode = mode._replace(centre=before + step / 2)
            last_step = step
        normal = reference.given(prior.at(mode.centre[:, None]))
        decrement = squares(normal.shift)[0]
        moved = np.r_[mode.centre - before, np.linalg.solve(mode.scale, mode.centre - before)]
        if spread.any() and (np.abs(moved) < 0.25).all() and decrement < 0.5 + 0.01 * field.latent:
            return reference, mode
        mean = reference.field(normal, 0 * centre)
        centre = _line_search(likelihood, reference, normal, spread, mean - centre, value)
        if is_near := is_near or decrement < 10 + field.size / 2:
            spread = (reference.field(normal, noise) - mean) * [1, -1]
            if not field.latent and decrement < 0.5:
                return reference, mode
    return None


def _in_trust_region(reference: Reference, start: Floats) -> Callable[[Floats], Floats]:
    """Return the hyperparameters' approximate log posterior, as far as the quadratic is trusted."""

    def log_density(points: Floats) -> Floats:
        values = reference.log_marginal(reference.prior.at(points))
        is_near = np.abs(points - start[:, None]).max(axis=0) < _LONGEST_STEP
        return np.where(is_near & np.isfinite(values), values, -np.inf)

    return log_density


def _line_search(
    likelihood: Likelihood,
    reference: Reference,
    normal: Conditional,
    spread: Floats,
    step: Floats,
    value: float,
) -> Floats:
    """Return the centre after the step, halved until the mean log density at the draws gains."""
    field, centre = likelihood.field, reference.centre

    def log_prior(x: Floats) -> float:
        return float(x[:, 0] @ reference.prior_gradient(normal, x)[:, 0] / 2)

    longest = np.abs(step[field.latent + field.scalars.bounded]).max(initial=0)
    step, floor = step / max(1, longest / _LONGEST_STEP), value + log_prior(centre)
    return backtrack(
        lambda x: likelihood(x + spread)[0].mean() + log_prior(x), centre, step, floor
    )[0]
