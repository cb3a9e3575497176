"""All that works for a linear model works for a curve, and for mo()."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import special

import credibly as cr
from credibly.cli import main

_rng = np.random.default_rng(1)
N = 96
TABLE = pd.DataFrame({"x": np.tile([0.25, 0.5, 1, 2, 4, 8, 12, 16], 12), "g": np.arange(N) // 8})
TABLE = TABLE.assign(arm=np.where(TABLE["g"] % 2, "b", "a"), z=_rng.uniform(0, 3, N), n=10)
TABLE["stage"] = _rng.integers(0, 4, N)
X, SHAPE = TABLE["x"].to_numpy(), (TABLE["x"] / (1.5 + TABLE["x"])).to_numpy()
TABLE["y"] = _rng.normal(4 * SHAPE, 0.25)
MICMEN = "SSmicmen(x, Vm, K)"


def at_truth(fit, **values):
    """Return the fit with each of some parameters set to one value in every draw."""
    for block in fit.model.layout.blocks:
        for j, name in enumerate(block.names):
            if name in values:
                fit.posterior.blocks[block.key].values[j] = values[name]
    return fit


def _outcomes():
    rng, eta = np.random.default_rng(2), 4 * SHAPE
    times = rng.exponential(np.exp(-eta))
    return {
        "student_t": ("y", {}, eta + 0.2 * rng.standard_t(4, N)),
        "lognormal": ("y", {}, rng.lognormal(eta, 0.3)),
        "gamma": ("y", {"link": "identity"}, rng.gamma(50, eta / 50)),
        "poisson": ("y", {}, rng.poisson(np.exp(eta))),
        "negative_binomial": ("y", {}, rng.poisson(np.exp(eta) * rng.gamma(9, 1 / 9, N))),
        "binomial": ("y | trials(n)", {}, rng.binomial(10, special.expit(eta))),
        "hurdle_poisson": ("y", {}, rng.poisson(np.exp(eta)) * (rng.random(N) < 0.8)),
        "ordinal": ("y", {}, np.digitize(rng.logistic(eta), [1, 2, 3, 4])),
        "gaussian": ("pmin(y, 3) | cens(y > 3)", {}, rng.normal(eta, 0.3)),
        "cox": ("Surv(y, n > 0)", {}, times),
    }


@pytest.mark.parametrize("family", _outcomes())
def test_a_curve_is_on_the_links_scale_in_any_family(family):
    left, options, y = _outcomes()[family]
    fit = cr.fit(f"{left} ~ {MICMEN}", TABLE.assign(y=y), family=family, seed=1, **options)
    assert fit.trouble is None
    limits = fit.summary(0.995)
    assert limits.loc["Vm", "lower"] < 4 < limits.loc["Vm", "upper"]
    assert limits.loc["K", "lower"] < 1.5 < limits.loc["K", "upper"]
    assert not cr.check(fit).findings
    assert "(K) was" in cr.describe(fit).results


@pytest.fixture(scope="module")
def grouped():
    rng = np.random.default_rng(3)
    top, rate = rng.normal(4, 0.6, 12), rng.normal(-1, 0.6, 12)
    y = rng.normal(top[TABLE["g"]] * -np.expm1(-np.exp(rate[TABLE["g"]]) * X), 0.15)
    formula = "y ~ SSasympOrig(x, A, lrc); A ~ (1 | p | g); lrc ~ (1 | p | g)"
    return cr.fit(formula, TABLE.assign(y=y), seed=1)


def test_new_groups_are_averaged_through_the_curve(grouped):
    fit, x = grouped.with_draws(np.arange(0, 4000, 200)), np.array([0.5, 2, 8])
    draws = dict(zip(fit.model.layout.names, fit.model.layout.reported(fit.posterior), strict=True))
    first, second = np.random.default_rng(4).standard_normal((2, 100_000, 1))
    r = draws["cor(g:A_Intercept,lrc_Intercept)"]
    top = draws["A_Intercept"] + draws["sd(g:A_Intercept)"] * first
    rate = draws["sd(g:lrc_Intercept)"] * (r * first + np.sqrt(1 - r**2) * second)
    each = [top * -np.expm1(-np.exp(draws["lrc_Intercept"] + rate) * at) for at in x]
    ours = grouped.expected({"x": x}, groups="new").values[::200]
    np.testing.assert_allclose(ours, np.mean(each, axis=1).T, rtol=0.008)
    typical = grouped.expected({"x": x}, groups=False).values[::200]
    assert np.abs(typical / ours - 1).max() > 0.05
    new = grouped.predict({"x": x}, groups="new").values
    noise = np.mean(draws["sigma"] ** 2)
    np.testing.assert_allclose(new.var(axis=0), np.var(each, axis=(1, 2)) + noise, rtol=0.2)


def test_new_groups_keep_to_where_the_curve_is_defined():
    k = np.random.default_rng(5).lognormal(0, 0.8, 12)[TABLE["g"]]
    table = TABLE.assign(y=np.random.default_rng(6).normal(4 * X / (k + X), 0.1))
    fit = cr.fit(f"y ~ {MICMEN}; K ~ (1 | g)", table, seed=1)
    for groups, rows in [("new", {"x": [1.0]}), (True, {"x": [1.0], "g": [99]})]:
        values = fit.expected(rows, groups=groups).values[:, 0]
        assert ((values > 0) & (values < fit.draws()["Vm"])).all()
    assert np.isfinite(fit.predict({"x": [1.0]}, groups="new").values).all()


def test_the_plot_runs_along_a_named_curves_own_input():
    table = TABLE.assign(dose=1 + TABLE["stage"])
    fit = cr.fit("y ~ SSfol(dose, x, lKe, lKa, lCl)", table, prior_only=True, draws=50, seed=1)
    assert cr.plot.regression(fit).get_xlabel() == "x"


def test_slopes_are_the_curves_derivatives():
    fit = cr.fit(f"y ~ {MICMEN}; Vm ~ z", TABLE, seed=1)
    draws = fit.draws()
    top = draws["Vm_Intercept"].to_numpy() + np.outer(TABLE["z"], draws["Vm_z"])
    k, x = draws["K"].to_numpy(), X[:, None]
    expected = [(top * k / (k + x) ** 2).mean(), (draws["Vm_z"].to_numpy() * x / (k + x)).mean()]
    np.testing.assert_allclose(cr.effects(fit).summary()["mean"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        f"y ~ {MICMEN}; Vm ~ s(z, k = 5); K ~ 0 + arm",
        f"y ~ {MICMEN}; Vm ~ mo(stage); sigma ~ log(x)",
        f"y ~ {MICMEN} + arm + (1 | g) + offset(z / 100)",
        f"y ~ {MICMEN} + ar(x, g)",
        "y ~ SSfpl(log(x), 0, top, xmid, scal); top ~ (1 | g)",
        "y ~ mo(x) * arm + (1 | g); sigma ~ mo(stage)",
    ],
)
def test_every_call_takes_a_curve_with_other_terms(formula, tmp_path):
    fit = cr.fit(formula, TABLE, seed=1, draws=500)
    assert fit.trouble is None
    assert np.abs(fit.expected().values.mean(axis=0) - 4 * SHAPE).max() < 0.35
    assert cr.loo(fit).elpd > -25
    assert not cr.check(fit).findings
    assert "where x was" in cr.describe(fit).results
    fit.save(tmp_path / "fit.nc")
    again = cr.load(tmp_path / "fit.nc")
    assert str(again) == str(fit)
    np.testing.assert_array_equal(again.predict(TABLE).values, fit.predict(TABLE).values)


def test_a_parameters_prior_carries_into_its_formula():
    priors = {"top": "normal(0, 10)", "k": "lognormal(0, 2)"}
    fit = cr.fit("y ~ nl(top * x / (k + x))", TABLE, priors=priors, seed=1)
    by_arm = fit.update("k ~ 0 + arm")
    assert by_arm.formula == "y ~ nl(top * x/(k + x)); k ~ 0 + arm"
    assert by_arm.priors["k_arm[a]"] == by_arm.priors["k_arm[b]"] == priors["k"]
    assert by_arm.update("top ~ z").priors["top_z"].startswith("student_t(3, 0, ")
    assert by_arm.update(". ~ SSasympOrig(x, top, lrc)").formula == "y ~ SSasympOrig(x, top, lrc)"


def test_a_named_curves_parameter_may_share_a_columns_name():
    fit = cr.fit("y ~ SSmicmen(K = z, x, Vm = n)", TABLE, seed=1)
    assert list(fit.summary().index) == ["z", "n", "sigma"]
    assert fit.summary().loc["z", "mean"] == pytest.approx(1.5, abs=0.3)


def test_hypothesis_gives_a_half_life():
    fit = cr.fit("y ~ SSasymp(x, Asym, R0, lrc)", TABLE, seed=1)
    half_life = cr.hypothesis(fit, "log(2) / exp(lrc)")["median"].item()
    assert half_life == pytest.approx(np.log(2) / np.exp(fit.draws()["lrc"].median()), rel=1e-4)


@pytest.mark.parametrize(
    ("mean", "curve"),
    [
        (4 * SHAPE, "SSmicmen(x"),
        (1 + 3 * special.expit(X - 5), "SSfpl(x"),
        (X**2 / 50, None),
        (-((X - 11) ** 2) / 50, None),
    ],
)
def test_check_names_the_curve_that_fits_a_bend(mean, curve):
    table = {"x": X, "y": np.random.default_rng(7).normal(mean, 0.1)}
    found = cr.check(cr.fit("y ~ x", table, seed=1)).findings
    (finding,) = (each for each in found if each.name == "nonlinearity")
    assert curve in finding.advice if curve else "SS" not in finding.advice


@pytest.mark.parametrize(
    ("start", "k", "remedy"),
    [
        ("; Vm ~ arm", np.where(TABLE["arm"] == "a", 1, 2.5), "K ~ arm"),
        ("", np.random.default_rng(8).lognormal(0.5, 0.4, 12)[TABLE["g"]], "K ~ (1 | g)"),
    ],
)
def test_check_finds_the_parameter_that_varies(start, k, remedy):
    table = TABLE.assign(y=np.random.default_rng(9).normal(4 * X / (k + X), 0.15))
    finding = cr.check(cr.fit(f"y ~ {MICMEN}{start}", table, seed=1)).findings[0]
    assert finding.remedy["formula"].endswith(remedy)


def test_no_remedy_moves_a_curve_to_another_scale():
    rng = np.random.default_rng(10)
    for y in rng.lognormal(np.log(4 * SHAPE), 0.5), rng.poisson(2 * SHAPE):
        fit = cr.fit(f"y ~ {MICMEN}", {"x": X, "y": y}, seed=1)
        remedies = [finding.remedy for finding in cr.check(fit).findings if finding.remedy]
        assert remedies
        for each in map(lambda remedy: fit.update(**remedy, prior_only=True), remedies):  # noqa: C417
            assert each.model.family.scale_of_eta(each.model.link) == "identity"
            assert each.formula.startswith(f"y ~ {MICMEN}")


def test_mo_adds_the_coefficient_times_the_shares_so_far():
    fit = cr.fit("y ~ mo(stage)", TABLE, prior_only=True, draws=2, seed=1)
    shares = {f"share(mo(stage):{k})": share for k, share in [(1, 5), (2, 3), (3, 2)]}
    at_truth(fit, Intercept=0, **{"mo(stage)": 10}, **shares)
    np.testing.assert_allclose(fit.expected({"stage": range(4)}).values[0], [0, 15, 24, 30])
    np.testing.assert_allclose(fit.draws()[list(shares)].iloc[0], [0.5, 0.3, 0.2])


def test_mo_follows_the_order_of_the_labels_and_recovers_its_steps():
    labels = np.array(["none", "mild", "bad", "awful"])
    y = np.random.default_rng(11).normal(np.array([0, 15, 24, 30])[TABLE["stage"]], 2)
    ordered = pd.Categorical(labels[TABLE["stage"]], labels, ordered=True)
    fit = cr.fit("y ~ mo(pain)", {"y": y, "pain": ordered}, seed=1)
    means = fit.summary()["mean"]
    assert means["mo(pain)"] == pytest.approx(10, abs=0.5)
    np.testing.assert_allclose(means.filter(like="share"), [0.5, 0.3, 0.2], atol=0.05)
    assert cr.effects(fit).summary()["contrast"].tolist() == [f"{x} - none" for x in labels[1:]]
    assert (np.diff(fit.expected({"pain": labels}).values) > 0).all()


def test_mo_with_many_levels_agrees_with_weighted_draws_from_its_prior():
    rng, level = np.random.default_rng(2), np.arange(16) % 8
    y = rng.normal(np.array([0, 0, 0, 1.5, 1.5, 1.5, 2, 2])[level])
    priors = {"Intercept": "normal(0, 1)", "mo(level)": "normal(0.3, 0.1)"}
    priors |= {"sigma": "lognormal(0, 0.1)", "share(mo(level):2)": "dirichlet(3)"}
    fit = cr.fit("y ~ mo(level)", {"y": y, "level": level}, priors=priors, seed=1)
    assert fit.engine == "hmc"

    count = 200_000
    shares = rng.dirichlet([1, 3, 1, 1, 1, 1, 1], count).T
    step, sigma = rng.normal(0.3, 0.1, count), rng.lognormal(0, 0.1, count)
    reached = np.vstack([np.zeros(count), shares.cumsum(axis=0)])[level]
    errors = (y[:, None] - rng.normal(size=count) - 7 * step * reached) / sigma
    weights = np.exp(-(errors**2).sum(axis=0) / 2) / sigma ** len(y)
    values, draws = np.vstack([step, shares]), fit.draws().filter(like="mo(level)")
    means = np.average(values, 1, weights)
    np.testing.assert_allclose(draws.mean(), means, atol=0.012)
    sds = np.sqrt(np.average((values - means[:, None]) ** 2, 1, weights))
    np.testing.assert_allclose(draws.std(), sds, rtol=0.1)


def test_mo_of_an_outcome_that_turns_has_both_its_fall_and_its_rise():
    level = np.arange(120) % 6
    # Each noise is shared by all the levels, so the table is its own mirror image.
    y = (level - 2.5) ** 2 / 3 + np.random.default_rng(1).normal(size=20).repeat(6)
    table = {"y": y, "level": level, "g": np.arange(120) // 12}
    fit = cr.fit("y ~ mo(level)", table, priors={"Intercept": "normal(1, 100)"}, seed=1)
    assert (fit.draws()["mo(level)"] > 0).mean() == pytest.approx(0.5, abs=0.07)
    assert "2 separate modes" in " ".join(str(fit).split())
    grouped = cr.fit("y ~ mo(level) + (1 | g)", table, seed=1)
    assert "has another mode" in " ".join(str(grouped).split())


def test_the_command_fits_reports_and_predicts(tmp_path, monkeypatch, capsys):
    def status_of(*arguments):
        monkeypatch.setattr(sys, "argv", ["credibly", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    monkeypatch.chdir(tmp_path)
    TABLE[["x", "y", "arm"]].to_csv("assay.csv", index=False)
    formula, priors = "y ~ nl(top * x / (k + x)); k ~ arm", ["top=normal(0,10)", "k=lognormal(0,2)"]
    options = ["--prior", priors[0], "--prior", priors[1], "--report", "a.html", "--save", "a.nc"]
    assert not status_of("fit", "assay.csv", formula, *options, "--seed", "1")
    assert "the parameter top is" in capsys.readouterr().out
    assert "the parameter top is" in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert not status_of("predict", "a.nc", "assay.csv")
