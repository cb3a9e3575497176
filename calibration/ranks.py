"""Where the truth ranks among the draws, and whether those ranks are uniform."""

import zlib
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import numpy as np

import credibly as cr
from calibration import dependence, follow_up, linear_normal, nonlinear, structured
from calibration.scenarios import BASELINE, SCENARIOS, as_columns
from credibly import engines
from credibly.stats.uniformity import order_statistic_band

SCENARIOS |= structured.SCENARIOS | dependence.SCENARIOS | linear_normal.SCENARIOS
SCENARIOS |= follow_up.SCENARIOS | nonlinear.SCENARIOS
# A correct sampler fails a whole run, over all its scenarios and parameters, this often.
FALSE_ALARM = 0.01
DRAWS_RANKED = 100
LEAST_OWN_FITS = 0.8


def simulate_once(name, number):
    """One data set's ranks, spread over 0 to 1, with its engine and whether it was reliable."""
    scenario = SCENARIOS[name]
    rng = np.random.default_rng([zlib.crc32(name.encode()), number])
    truth = scenario.draw_truth(rng)
    data = scenario.table.assign(**as_columns(scenario.simulate(rng, truth)))
    options = {"family": scenario.family, "priors": scenario.priors, **scenario.options}
    # A prior that the truth is drawn from cannot have knots that follow the data.
    with (
        patch("credibly.families.cox.learn_baseline", return_value=BASELINE),
        patch("credibly.families.cox.learn_shapes", return_value=follow_up.SHAPES),
        starting_at(scenario.engine),
    ):
        fit = cr.fit(scenario.formula, data, draws=500, seed=number, **options)
    draws, ranks = fit.draws(), {}
    for key, value in truth.items():
        values = np.asarray(draws[key] if isinstance(key, str) else _effect_draws(fit, *key))
        below = np.count_nonzero(values[:: len(values) // DRAWS_RANKED] < value)
        label = key if isinstance(key, str) else "{} {}: {}".format(*key)
        ranks[label] = (below + rng.random()) / (DRAWS_RANKED + 1)
    return {"ranks": ranks, "engine": fit.engine, "unreliable": bool(fit.trouble)}


def starting_at(engine):
    """Inside, a fit passes over the engines that come before this one."""
    first = [each.name for each in engines.ENGINES].index(engine) if engine else 0
    return patch.object(engines, "ENGINES", engines.ENGINES[first:])


def misses_its_engine(name, results):
    engine = SCENARIOS[name].engine
    own_fits = sum(r["engine"] == engine for r in results)
    return bool(engine) and own_fits < LEAST_OWN_FITS * len(results)


def _effect_draws(fit, group, level, effect):
    """As the change that the group makes to predictions, so that those are calibrated too."""
    rows = {"x": [0, 1], "z": [0, 0], "n": [1, 1], group: [level] * 2}
    own, population = (fit.expected(rows, groups).values for groups in ([group], False))
    # A lognormal's link is the identity, but its effects are on the log scale.
    scale = "log" if fit.model.family.models_logs else fit.link
    link = {"identity": np.asarray, "log": np.log, "logit": lambda p: np.log(p / (1 - p))}[scale]
    at_zero, at_one = (link(own) - link(population)).T
    return at_zero if effect == "Intercept" else at_one - at_zero


def not_uniform(results, tests):
    """The parameters whose sorted ranks leave a band that allows for `tests` parameters in all."""
    count = len(results)
    lower, upper = order_statistic_band(count, np.arange(1.0, count + 1), 1 - FALSE_ALARM / tests)
    ordered = {name: np.sort([r["ranks"][name] for r in results]) for name in results[0]["ranks"]}
    return [name for name, ranks in ordered.items() if ((ranks < lower) | (ranks > upper)).any()]


@contextmanager
def dropped_jacobian():
    """Inside, the sampler forgets the Jacobian of log x for every positive parameter."""
    from credibly.engines.coordinates import Coordinates
    from credibly.engines.sampler import problem
    from credibly.engines.sampler.compiled.density import log_density
    from credibly.engines.sampler.compiler import compiled

    def compiled_wrongly(function):
        return _broken_density() if function is log_density else compiled(function)

    def with_prior(self, q, right=Coordinates.with_prior):
        is_positive = 1.0 * ((self.lower == 0) & (self.upper == np.inf))
        values, log_prior, pull_back = right(self, q)
        return values, log_prior - is_positive @ q, lambda g: pull_back(g) - is_positive[:, None]

    with (
        patch.object(problem, "compiled", compiled_wrongly),
        patch.object(Coordinates, "with_prior", with_prior),
    ):
        yield


@cache
def _broken_density():
    import numba

    from credibly.engines.sampler.compiled.density import log_density
    from credibly.engines.sampler.compiler import compiled

    right = compiled(log_density)

    @numba.njit(right.nopython_signatures[0], nogil=True)
    def broken(kernel, target, q, gradient):
        total = right(kernel, target, q, gradient)
        for j in range(len(target.priors.lower)):
            if target.priors.lower[j] == 0 and target.priors.upper[j] == np.inf:
                total -= q[j]
                if len(gradient):
                    gradient[j] -= 1
        return total

    return broken
