"""The interpolated and the long series of com_poisson, against plain sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from credibly.families import FAMILIES, LINKS, ParameterValues
from credibly.families.base import Batch

FAMILY = FAMILIES["com_poisson"]


def summed(mu, shape):
    k = np.arange(int(50 * mu + 200))
    factorials = shape * special.gammaln(k + 1)

    def logs(log_rate):
        return special.log_softmax(k * log_rate - factorials)

    top = shape * np.log(mu + 2) + 2
    return logs(optimize.brentq(lambda rate: np.exp(logs(rate)) @ k - mu, -40, top, xtol=1e-14))


def through_the_kernel(y, eta, shape):
    etas = np.array([eta, np.full(len(y), np.log(shape))])
    space = np.empty(len(y)), np.empty_like(etas), np.zeros(max(len(y), 8))
    FAMILY.kernel(batch := Batch(1, y, y, y, etas, *space, np.zeros((0, 2)), np.zeros(0)), True)
    return batch


@pytest.mark.parametrize("shape", [0.02, 0.4, 3.0, 40.0])
@pytest.mark.parametrize("mu", [0.001, 2.0, 45.0, 1000.0])
def test_any_mean_and_shape(mu, shape):
    logs = summed(mu, shape)
    below = np.exp(logs).cumsum()
    y = below.searchsorted([1e-4, 0.1, 0.5, 0.9, 0.9999])
    at = ParameterValues(np.full((5, 1), np.log(mu)), LINKS["log"], {"shape": np.array([shape])})
    assert_allclose(FAMILY.log_density(1.0 * y[:, None], at)[:, 0], logs[y], atol=1e-9)
    assert_allclose(through_the_kernel(1.0 * y, at.eta[:, 0], shape).log_lik, logs[y], atol=1e-9)
    assert_allclose(FAMILY.cdf(1.0 * y[:, None], at)[:, 0], below[y], atol=1e-8)
    assert_allclose(FAMILY.variance(at), np.exp(logs) @ (np.arange(len(logs)) - mu) ** 2, 1e-6)


@pytest.mark.parametrize("shapes", [[0.5, 0.6], [2.5, 3.0], [0.1, 60.0]])
def test_interpolation_is_exact(shapes):
    rng = np.random.default_rng(0)
    y, eta = np.sort(rng.poisson(3, 400)) * 1.0, rng.uniform(0, 2, 400)
    at = ParameterValues(np.column_stack([eta] * 2), LINKS["log"], {"shape": np.array(shapes)})
    found, rows = FAMILY.log_density(y[:, None], at), range(0, 400, 57)
    wanted = [[summed(np.exp(eta[i]), shape)[int(y[i])] for shape in shapes] for i in rows]
    assert_allclose(found[rows], wanted, atol=1e-8)
    assert_allclose(FAMILY.total_log_density(y, at, np.ones(400)), found.sum(axis=0), rtol=1e-10)
    many, alone = (through_the_kernel(y[own], eta[own], shapes[0]) for own in (slice(None), rows))
    assert_allclose(many.log_lik, found[:, 0], atol=1e-8)
    assert_allclose(many.d_eta[:, rows], alone.d_eta, atol=1e-5)
