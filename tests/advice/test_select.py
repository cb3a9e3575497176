from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import credibly as cr
from credibly.advice.selection.candidates import Candidates
from credibly.advice.selection.projection import Reference


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x"), rng


@pytest.fixture(scope="module")
def fit():
    data, rng = table(120, 5)
    data["f"] = np.tile(list("abc"), 40)
    data["y"] = 3 * data["x0"] * data["x1"] + 2 * (data["f"] == "c") + rng.normal(size=120)
    return cr.fit("y ~ x0 * x1 + x2 + x3 + x4 + f", data, seed=1)


def test_noise_suggests_nothing():
    data, rng = table(50, 100)
    found = cr.select(cr.fit("y ~ .", data.assign(y=rng.normal(size=50)), seed=1))
    assert found.terms == []
    assert found.formula == "y ~ 1"
    assert found.path["elpd"].iloc[5] < found.path["elpd"].iloc[0]


def test_products_follow_their_parts_and_factors_enter_whole(fit):
    found = cr.select(fit)
    order = list(found.path["term"])
    assert list(found.path) == ["term", "elpd", "elpd_diff", "se_diff", "share"]
    assert order.index("x0:x1") > max(order.index("x0"), order.index("x1"))
    assert sorted(found.terms) == ["f", "x0", "x0:x1", "x1"]
    assert "too narrow" in found._repr_html_()
    # With every term, the projection is the fit.
    assert found.path["elpd_diff"].iloc[-1] == pytest.approx(0, abs=1e-4)
    assert found.path["elpd"].iloc[-1] == pytest.approx(cr.kfold(fit, seed=1).elpd, abs=1)
    smaller = cr.kfold(fit.update(found.formula), seed=1)
    assert found.path.loc[4, "elpd"] == pytest.approx(smaller.elpd, abs=1.5)


def test_keep_and_max_terms(fit):
    found = cr.select(fit, 4, keep=["x4", "x1:x0"])
    assert found.terms == ["x4", "x0", "x1", "x0:x1"]
    assert not found.is_enough
    assert "still predict worse" in repr(found)
    with pytest.raises(cr.ModelError, match="3 terms must be kept"):
        cr.select(fit, 2, keep="x0:x1")
    with pytest.raises(cr.FormulaError, match="no term of the model"):
        cr.select(fit, keep=["f[T.b]"])


def test_an_executor_changes_nothing(fit):
    with ThreadPoolExecutor(2) as pool:
        pooled = cr.select(fit, 2, seed=3, executor=pool)
    pd.testing.assert_frame_equal(pooled.path, cr.select(fit, 2, seed=3).path)


def test_projection_minimises_the_divergence():
    data, rng = table(80, 3)
    data["y"] = 1 * (data["x0"] - data["x1"] + rng.logistic(size=80) > 0)
    fit = cr.fit("y ~ .", data, family="bernoulli", seed=1)
    draws = fit.posterior.take(np.arange(2))
    found = Reference.of(fit.model, draws, fit.model.rows, 0).projected([0, 1])
    x = np.c_[np.ones(80), data["x0"] - data["x0"].mean()]
    for own, p in zip(found.T, fit.expected().values, strict=False):
        best = optimize.minimize(
            lambda b, p=p: -np.sum(p * (x @ b) + special.log_expit(-x @ b)), [0, 0]
        )
        np.testing.assert_allclose(own, best.x, atol=2e-3)


def test_counts_with_an_offset():
    data, rng = table(150, 4)
    data["t"] = rng.uniform(1, 5, 150)
    data["y"] = rng.negative_binomial(5, 5 / (5 + data["t"] * np.exp(1 + data["x2"])))
    fit = cr.fit("y ~ . - t + offset(log(t))", data, family="negative_binomial", seed=1)
    found = cr.select(fit, 2)
    assert found.formula == "y ~ x2 + offset(log(t))"
    # The shape must take in what x2 explained.
    nothing = cr.loo(fit.update("y ~ offset(log(t))"))
    assert found.path.loc[0, "elpd"] == pytest.approx(nothing.elpd, abs=5)


def test_censored_rows_are_scored_by_their_bounds():
    data, rng = table(200, 3)
    times = np.exp(data["x1"]) * rng.weibull(1.5, 200)
    data["time"], data["died"] = np.minimum(times, 0.8), 1 * (times < 0.8)
    fit = cr.fit("Surv(time, died) ~ x0 + x1 + x2", data, family="weibull", seed=1)
    found = cr.select(fit)
    assert found.terms == ["x1"]
    assert found.path.loc[3, "elpd"] == pytest.approx(cr.loo(fit).elpd, abs=4)


def test_group_terms_and_their_slopes_stay():
    data, rng = table(90, 3)
    data["g"] = np.arange(90) % 9
    data["y"] = data["x2"] + rng.normal(size=9)[data["g"]] + rng.normal(0, 0.5, 90)
    fit = cr.fit("y ~ x0 + x1 + x2 + (1 | g)", data, seed=1)
    found = cr.select(fit)
    assert found.formula == "y ~ x2 + (1 | g)"
    assert found.path.loc[3, "elpd"] == pytest.approx(cr.loo(fit).elpd, abs=4)
    assert Candidates.of(fit.update(". ~ x0 + x1 + (x1 | g)", prior_only=True), ()).kept == [1]


def test_plot(fit):
    from matplotlib.figure import Figure

    found = cr.select(fit, 3)
    ax = cr.plot.selection(found, ax=Figure().add_subplot())
    (points,) = (each for each in ax.collections if each.get_gid() == "path")
    np.testing.assert_allclose(points.get_offsets()[:, 0], found.path["elpd_diff"])


def test_command_and_report(fit, tmp_path):
    from typer.testing import CliRunner

    from credibly.cli import app

    fit.data.to_csv(path := tmp_path / "data.csv", index=False)
    arguments = [str(path), "y ~ x2 + f", "--select", "--report", str(tmp_path / "r.html")]
    output = CliRunner().invoke(app, ["fit", *arguments, "--seed", "1"]).output
    assert "Selection" in output
    assert 'id="selection"' in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("effect", [0, 1.5])
def test_a_column_that_is_constant_within_groups_stays_only_if_it_has_an_effect(effect):
    rng, g = np.random.default_rng(8), np.repeat(np.arange(25), 10)
    data = pd.DataFrame(rng.normal(size=(25, 3))[g], columns=["size", "u", "v"])
    data = data.assign(g=g, x=rng.normal(size=250))
    data["y"] = rng.normal(data["x"] + effect * data["size"] + rng.normal(size=25)[g], 0.4)
    fit = cr.fit("y ~ u + size + v + x + (1 | g)", data, draws=250, seed=1)
    assert set(cr.select(fit).terms) == ({"x", "size"} if effect else {"x"})
