"""AR(1) errors against the multivariate normal that they stand for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import credibly as cr


@pytest.fixture(scope="module")
def series():
    data = cr.datasets.load("trend").drop([10, 11, 12, 40, 77]).sample(frac=1, random_state=0)
    return cr.fit("y ~ x + ar(x)", data, seed=1)


def moments(draw, times):
    lags = np.abs(times[:, None] - times)
    return draw["Intercept"] + draw["x"] * times, draw["sigma"] ** 2 / (1 - draw["ar"] ** 2) * draw[
        "ar"
    ] ** lags


def given_observed(draw, new, times, y):
    mean, covariance = moments(draw, np.r_[new, times])
    k = len(new)
    gain = np.linalg.solve(covariance[k:, k:], covariance[k:, :k]).T
    return mean[:k] + gain @ (y - mean[k:]), covariance[:k, :k] - gain @ covariance[k:, :k]


def assert_standard_normal(values):
    """Draws x rows."""
    assert stats.kstest(values.ravel(), "norm").pvalue > 1e-3
    assert_allclose(np.cov(values.T), np.eye(values.shape[1]), atol=5.5 * np.sqrt(2 / len(values)))


def test_row_order_does_not_matter(series):
    assert_allclose(series.update(data=series.data.sort_index()).draws(), series.draws(), rtol=1e-6)


def test_log_lik_is_of_a_row_given_all_the_others(series):
    times, y, draw = (
        series.data["x"].to_numpy(),
        series.data["y"].to_numpy(),
        series.draws().iloc[7],
    )
    expected = []
    for i in range(len(y)):
        mean, variance = given_observed(draw, times[[i]], np.delete(times, i), np.delete(y, i))
        expected.append(stats.norm.logpdf(y[i], mean[0], np.sqrt(variance[0, 0])))
    assert_allclose(series.log_lik().values[7], expected)
    assert "no forecast score" in " ".join(str(cr.loo(series)).split())


def test_other_times_are_predicted_from_the_series(series, monkeypatch):
    new = np.array([104, 12, 101, -3, 11, 130, 0, 41, 102])
    times, y = series.data["x"].to_numpy(), series.data["y"].to_numpy()
    predicted, expected = series.predict({"x": new}).values, series.expected({"x": new}).values
    whitened = []
    for k, draw in enumerate(series.draws().to_dict("records")[:1500]):
        mean, covariance = given_observed(draw, new, times, y)
        assert_allclose(expected[k], mean, atol=1e-7)
        whitened.append(np.linalg.solve(np.linalg.cholesky(covariance), predicted[k] - mean))
    assert_standard_normal(np.array(whitened))
    monkeypatch.setattr("credibly.arrays.BLOCK_CELLS", 8000)
    assert_allclose(series.predict({"x": new}).values, predicted)


def test_replicates_have_the_autocorrelation(series):
    times, predicted = series.data["x"].to_numpy(), series.predict().values
    whitened = []
    for k, draw in enumerate(series.draws().to_dict("records")[:1000]):
        mean, covariance = moments(draw, times)
        whitened.append(np.linalg.solve(np.linalg.cholesky(covariance), predicted[k] - mean))
    assert_standard_normal(np.array(whitened))
    assert_allclose(series.predict(series.data).values, predicted)


def test_series_are_kept_apart():
    fit = cr.fit("Reaction ~ 1 + ar(Days, Subject)", cr.datasets.load("sleepstudy"), seed=1)
    draws = fit.draws()
    own, new = fit.expected({"Days": [10, 10], "Subject": ["309", "new"]}).values.T
    assert_allclose(own, draws["Intercept"] + draws["ar"] * (fit.observed[19] - draws["Intercept"]))
    assert_allclose(new, draws["Intercept"])


@pytest.mark.parametrize(
    ("time", "words"),
    [
        (lambda x: 200001 + x // 12 * 100 + x % 12, "lie 1 month apart"),
        (lambda x: 10 * x + 0.5, "lie 10 apart"),
        (lambda x: (1990 + x / 12).round(3), "lie 0.08333 apart"),
        (lambda x: pd.Timestamp("2020-01-06") + pd.to_timedelta(7 * x, "D"), "lie 7 days apart"),
        (lambda x: pd.date_range("2000-01-31", periods=101, freq="ME")[x], "lie 1 month apart"),
    ],
)
def test_the_step_follows_the_times(series, time, words):
    fit = series.update("y ~ x + ar(when)", data=series.data.assign(when=time(series.data["x"])))
    assert_allclose(fit.draws(), series.draws(), rtol=1e-6)
    assert words in str(fit)


def test_irregular_times_allow_only_a_positive_correlation(table):
    assert cr.fit("y ~ x + ar(t)", table).priors["ar"] == "uniform(0, 1)"


def test_times_that_nearly_coincide():
    rng = np.random.default_rng(0)
    fit = cr.fit("y ~ ar(t)", {"y": rng.normal(size=60), "t": rng.uniform(1, 5, 60)}, seed=1)
    assert fit.trouble is None
    assert fit.draws()["ar"].median() < 0.1


def test_row_order_keeps_the_gap_of_a_dropped_row(series):
    data = series.data.reindex(range(100))
    fit = series.update("y ~ x + ar()", data=data)
    assert_allclose(fit.draws(), series.draws(), rtol=1e-6)
    assert_allclose(
        fit.expected({"x": [101, 102]}).values, series.expected({"x": [101, 102]}).values, rtol=1e-5
    )


def test_a_time_between_steps_is_refused(series):
    with pytest.raises(cr.DataError, match="between the series' steps"):
        series.predict({"x": [100.5]})
