"""The horseshoe and R2D2 priors, against importance sampling from priors written out here."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr
from calibration.scenarios import shrunk_slopes

HORSESHOE, R2D2 = {"*": "horseshoe(2)"}, {"*": "r2d2(0.3, 4)"}


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return x.assign(y=2 * x["x0"] + rng.normal(size=rows))


@pytest.mark.parametrize("prior", ["horseshoe(1, 1.5)", "r2d2(0.3, 4, 0.5)"])
@pytest.mark.parametrize(
    ("family", "has_surrogate"), [("gaussian", False), ("poisson", False), ("poisson", True)]
)
def test_posterior_is_that_of_importance_sampling(family, prior, has_surrogate, monkeypatch):
    if has_surrogate:
        # On so few rows the quadratic is poor, so any flaw in its correction shows.
        settings = {"_FEWEST_ROWS": 0, "_ROWS_PER_MOVE": 1, "_JOINT_ERROR": 9, "_EXACT_MOVES": 1}
        for name, value in settings.items():
            monkeypatch.setattr(f"credibly.engines.sampler.surrogates.{name}", value)
    rng, size = np.random.default_rng(1), 2_000_000 if family == "gaussian" else 200_000
    x = rng.normal(size=(8, 3))
    x[:, 1] = -x[:, 0] + 0.3 * x[:, 1]
    weights, offset = np.array([1, 2, 1, 1, 3, 1, 1, 1]), rng.normal(0, 0.3, 8)
    x -= weights @ x / 11
    line = 0.8 * x[:, 0] + offset
    y = rng.normal(line) if family == "gaussian" else rng.poisson(np.exp(line))
    priors, sigma = {"Intercept": "normal(0, 0.5)"}, rng.gamma(4, 1 / 4, size)
    if family == "gaussian":
        priors |= {"*": prior, "sigma": "gamma(4, 4)"}
    else:
        priors["*"], sigma = prior.replace(")", ", 1.2)"), np.full(size, 1.2)
    slopes, expected = shrunk_slopes(rng, priors["*"], 3, 11, sigma)
    slopes /= np.sqrt(weights @ x**2 / 10)[:, None]
    eta = rng.normal(0, 0.5, size) + x @ slopes + offset[:, None]
    noise = (
        stats.norm(eta, sigma).logpdf
        if family == "gaussian"
        else stats.poisson(np.exp(eta.clip(-50, 50))).logpmf
    )
    shares = np.exp(weights @ noise(y[:, None]))
    shares /= shares.sum()
    assert 1 / (shares @ shares) > 3000, "the reference is too noisy"
    expected |= dict(zip("abc", slopes, strict=True))
    expected |= {"sigma": sigma} if family == "gaussian" else {}

    data = pd.DataFrame(x, columns=list("abc")).assign(y=y, w=weights, o=offset)
    options = {"family": family, "weights": "w", "priors": priors, "draws": 5000, "seed": 1}
    fit = cr.fit("y ~ a + b + c + offset(o)", data, **options)
    assert fit.trouble is None
    for name, values in expected.items():
        for level in (0.1, 0.5, 0.9):
            below = shares @ (values < fit.draws()[name].quantile(level))
            assert below == pytest.approx(level, abs=0.03), name


def test_global_scale_follows_the_outcomes_units():
    data = table(100, 50)
    for unit in (1, 1000):
        priors = {"*": "horseshoe(5)", "sigma": f"normal({2 * unit}, 1e-6)"}
        scaled = data.assign(y=unit * data["y"])
        fit = cr.fit("y ~ .", scaled, priors=priors, prior_only=True, draws=5000, seed=1)
        assert fit.draws()["horseshoe(global)"].median() == pytest.approx(0.0222 * unit, rel=0.04)
        assert "global scale 0.0111 sigma" in " ".join(repr(fit).split())


@pytest.mark.parametrize("priors", [HORSESHOE, R2D2])
def test_origin_and_units_change_nothing(priors):
    data = table(30, 3)
    moved = data.assign(x0=2000 + 50 * data["x0"], x2=data["x2"] / 1e4, y=7 + 100 * data["y"])
    first, second = (cr.fit("y ~ x0 * x1 + x2", d, priors=priors, seed=1) for d in (data, moved))
    a, b = first.expected().values, (second.expected().values - 7) / 100
    assert np.abs((a.mean(0) - b.mean(0)) / a.std(0)).max() < 0.15
    np.testing.assert_allclose(a.std(0), b.std(0), rtol=0.1)


def test_more_columns_than_rows():
    fit = cr.fit("y ~ .", table(30, 40), priors=HORSESHOE, seed=1)
    means = fit.summary()["mean"].filter(regex=r"^x")
    assert fit.trouble is None
    assert means["x0"] == pytest.approx(2, abs=0.5)
    assert means.drop("x0").abs().max() < 0.3
    assert "collinear" not in repr(fit)


def test_a_fit_with_groups_does_what_others_do(tmp_path):
    data = table(40, 4).assign(g=np.arange(40) % 5)
    formula, priors = "y ~ x0 * x1 + x2 + x3 + (1 | g)", HORSESHOE | {"x3": "normal(1, 0.01)"}
    fit = cr.fit(formula, data, priors=priors, seed=1)
    assert fit.trouble is None
    assert fit.summary().loc["x3", "mean"] == pytest.approx(1, abs=0.02)
    pd.testing.assert_frame_equal(fit.update(priors=fit.priors).draws(), fit.draws())
    fit.save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.draws(), fit.draws())
    assert repr(loaded) == repr(fit)
    assert "horseshoe(global)" in fit.to_arviz(False, False)["posterior"]
    assert cr.effects(fit, "x0").summary()["mean"].item() == pytest.approx(2, abs=0.6)
    assert "more coefficient" not in cr.describe(fit).methods


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ .", {"priors": {"*": "horseshoe(4)"}}, r"none to shrink.*'horseshoe\(2\)'"),
        ("y ~ .", {"priors": {"*": "horseshoe(0)"}}, "above 0"),
        ("y ~ .", {"priors": {"*": "hs(1)"}}, r"Write horseshoe\(5\)"),
        ("y ~ .", {"priors": {"*": "r2d2(4, 0.3)"}}, "between 0 and 1"),
        ("y ~ .", {"priors": {"*": "r2d2(0.3)"}}, r"Write r2d2\(mean, precision\)"),
        ("y ~ .", {"priors": HORSESHOE | {"x0": "r2d2(0.3, 4)"}}, "one shrinkage prior"),
        ("y ~ .", {"priors": {"sigma": "horseshoe(1)"}}, r"Write \{'\*'"),
        ("y ~ x0", {"priors": R2D2}, "only one has it"),
        ("y ~ 0 + .", {"priors": R2D2}, "Remove the 0"),
        ("y ~ .", {"priors": R2D2, "engine": "nuts"}, "without a horseshoe"),
    ],
)
def test_contradictions(formula, options, message):
    with pytest.raises(cr.CrediblyError, match=message):
        cr.fit(formula, table(20, 4), **options)
