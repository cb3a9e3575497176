"""The Laplace approximation, from which the samplers take their start and first mass matrix."""

import numpy as np

from credibly.arrays import Floats
from credibly.engines.exact import perfect_fit
from credibly.engines.newton import MOST_GROWTH, Evaluate, WithGradients, backtrack, newton
from credibly.engines.sampler.problem import Problem
from credibly.errors import ModelError

_MOST_ROUNDS = 60


def best_guess(problem: Problem) -> Floats:
    """Return the starting values for the scalars that have the highest posterior density."""
    log_ps, _ = problem.evaluate(problem.guesses)
    point = problem.guesses[int(log_ps.argmax())]
    if not np.isfinite(log_ps.max()):
        raise ModelError(
            f"The sampler found no starting values under which every row is possible with the "
            f"{problem.model.link.name} link and these priors. Try the family's default link, or "
            "wider priors."
        )
    return point


def find_mode(problem: Problem) -> tuple[Floats, Floats]:
    """Return the scalars' mode, and a root T of the covariance TT' of a normal there.

    With latent effects, Newton steps in those alternate with Newton steps in the scalars.
    """
    point = best_guess(problem)
    scale: Floats = np.eye(len(point))
    is_log = np.isfinite(problem.target.priors.lower)
    if problem.field is None or problem.target.collapsed:
        point, scale, _ = newton(WithGradients(problem.evaluate, is_log), point, scale)
    else:
        theta, before = np.zeros(problem.field.size), -np.inf
        is_averaged = problem.model.family.has_units or problem.field.apart
        evaluate = _over_effects(problem) if is_averaged else problem.evaluate
        # Each round is costly with large terms, and warming up whitens them again.
        tolerance = 0.5 if problem.field.apart else 0.02
        for _ in range(_MOST_ROUNDS):
            for _ in range(3):
                theta, length = step_in_theta(problem, point, theta)
                if length < 0.1 * problem.field.apart:
                    break
            volume = np.linalg.slogdet(scale)[1]
            point, scale, _ = newton(WithGradients(evaluate, is_log), point, scale, 3)
            log_p = float(evaluate(point[None])[0][0])
            # A wild early round can shrink the scale so far that the steps stall until it regrows.
            is_regrowing = np.linalg.slogdet(scale)[1] > volume + np.log(MOST_GROWTH)
            if abs(log_p - before) < tolerance and not is_regrowing:
                break
            before = log_p
    _require_noise(problem, point)
    return point, scale


def _over_effects(problem: Problem) -> Evaluate:
    """Return the scalars' log density, averaged over an antithetic pair of draws of the effects.

    At their mode, effects can fit half the rows exactly, and take a heavy-tailed model's sigma to
    0. Averaging also restores what a large term's sds do to the spread of the rest of theta.
    """
    noise = np.random.default_rng(0).choice([-1.0, 1.0], problem.size - len(problem.scalars))

    def evaluate(points: Floats) -> tuple[Floats, Floats]:
        sides = (np.hstack([points, np.tile(z, (len(points), 1))]) for z in (noise, -noise))
        log_ps, gradients = zip(*map(problem.evaluate, sides), strict=True)
        return np.mean(log_ps, axis=0), np.mean(gradients, axis=0)[:, : points.shape[1]]

    return evaluate


def step_in_theta(problem: Problem, point: Floats, theta: Floats) -> tuple[Floats, float]:
    """Take one Newton step in the latent field, given the scalars' coordinates in `point`.

    The target's quadratic becomes the likelihood's Taylor expansion at `theta`. Return the new
    theta, and the full step's squared length when whitened.
    """
    field, batch, work = problem.field, problem.target.batch, problem.target.work
    assert field is not None
    problem.log_density(point)
    for k, design in field.designs.items():
        batch.eta[k] += design @ (theta - work.theta)
    slopes, weights = {}, {}
    for k in field.designs:
        slopes[k], curvatures = _slopes_and_curvatures(problem, k)
        weights[k] = _robust_weights(problem, k, slopes[k], curvatures.clip(0))
    _set_quadratic(problem, point, theta, slopes, weights)

    problem.log_density(point)
    change = theta - work.theta
    z = field.triangle(work.factor).T @ change[field.apart :]
    if problem.whitening is not None:
        z = np.r_[problem.whitening.whitened(change), z]
    start, step = np.r_[point, z], np.r_[np.zeros(len(point)), -z]
    moved, _ = backtrack(problem.log_density, start, step, problem.log_density(start))
    problem.log_density(moved)
    return work.theta.copy(), float(z @ z)


def average_likelihood(problem: Problem, points: Floats) -> None:
    """Make the target's quadratic match the likelihood's mean slope and curvature at some draws.

    A skewed likelihood, such as that of a few counts, is nearer to that than to its mode's.
    """
    field = problem.field
    assert field is not None
    theta = np.zeros(field.size)
    means = {k: np.zeros((2, len(problem.target.batch.y))) for k in field.designs}
    for point in points:
        problem.log_density(point)
        theta += problem.target.work.theta / len(points)
        for k, mean in means.items():
            mean += np.divide(_slopes_and_curvatures(problem, k), len(points))
    slopes = {k: mean[0] for k, mean in means.items()}
    weights = {k: mean[1].clip(0) for k, mean in means.items()}
    centre = np.median(points[:, : len(problem.scalars)], axis=0)
    _set_quadratic(problem, centre, theta, slopes, weights)


def _set_quadratic(
    problem: Problem,
    point: Floats,
    theta: Floats,
    slopes: dict[int, Floats],
    weights: dict[int, Floats],
) -> None:
    """Set the target's quadratic from each row's slope and curvature in each eta, at `theta`."""
    assert problem.field is not None
    curvature = problem.field.curvature(weights)
    gradients = (slopes[k] @ design for k, design in problem.field.designs.items())
    problem.set_quadratic(point, curvature, sum(gradients, curvature @ theta))


def _slopes_and_curvatures(problem: Problem, k: int) -> tuple[Floats, Floats]:
    """Return the score and observed information of each row in eta k, at the batch's etas."""
    target = problem.target
    batch, eta = target.batch, target.batch.eta[k].copy()

    def slopes(at: Floats) -> Floats:
        batch.eta[k] = at
        problem.kernel(batch, True)
        return batch.d_eta[k] * (target.weights if len(target.weights) else 1)

    nudge = 1e-5 * problem.spreads[k]
    beside, here = slopes(eta + nudge), slopes(eta)
    curvatures = (here - beside) / nudge
    is_sound = np.isfinite(curvatures)
    return np.where(is_sound, here, 0), np.where(is_sound, curvatures, 0)


def _robust_weights(problem: Problem, k: int, slopes: Floats, curvatures: Floats) -> Floats:
    """Return the curvatures, raised to the weights of robust regression for heavy-tailed errors.

    Those have no curvature at a distant row, so a Newton step would not move its group.
    """
    model, batch = problem.model, problem.target.batch
    is_location = model.predictors[k] is model.mean and model.family.has_units
    if not (is_location and model.link.is_identity and not model.family.unimodal):
        return curvatures
    errors = batch.y - batch.eta[k]
    is_off = np.abs(errors) > 1e-5 * problem.spreads[k]
    robust = np.divide(slopes, errors, np.zeros_like(slopes), where=is_off)
    return np.maximum(curvatures, np.minimum(np.nan_to_num(robust), curvatures.max()))


def _require_noise(problem: Problem, point: Floats) -> None:
    """Refuse a perfect fit, in which sigma has no mode and falls until rounding stops it."""
    if not problem.model.family.has_units or not problem.model.predictor("sigma").is_constant:
        return
    values = np.r_[point, np.zeros(len(problem.target.work.theta))][:, None].copy()
    problem.to_parameters(values)
    at = problem.scalars.index("sigma")
    sigma = values[at, 0]
    is_settled = np.abs(problem.evaluate(point[None])[1][0, at]) < 3
    if sigma < 1e-14 * np.abs(problem.target.batch.y).max() or (
        sigma < 1e-6 * problem.target.priors.unit[at] and not is_settled
    ):
        raise perfect_fit()
