"""Fits of curves, against R, NIST and quadrature; and what they say of their modes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_same_posterior, data_set, reference

import credibly as cr
from calibration import nonlinear

HILL = "y ~ nl(top / (1 + (dose / ed50)^hill))"
HILL_PRIORS = {"top": "normal(0, 200)", "ed50": "lognormal(1, 3)", "hill": "lognormal(0, 1)"}


def text_of(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize("case", reference("nonlinear.json"), ids=lambda case: case["name"])
def test_agrees_with_nls_and_nlme(case):
    fit = cr.fit(case["formula"], data_set(case["data"]), seed=1, **case.get("options", {}))
    assert fit.trouble is None
    assert not fit.posterior.notes
    summary = fit.summary()
    for name, known in case["parameters"].items():
        assert abs(summary.loc[name, "mean"] - known["estimate"]) < 0.8 * known["se"], name
        # By quadrature, a far tail makes the sd of ryegrass's hill 1.42 standard errors.
        assert summary.loc[name, "mad_sd"] == pytest.approx(known["se"], rel=0.4), name


def test_a_bent_posterior_matches_quadrature():
    x, y = np.array([1.0, 2, 3, 4, 5, 7]), np.array([8.3, 10.3, 19, 16, 15.6, 19.8])
    priors = {"Vm": "student_t(3, 0, 40)", "K": "lognormal(1, 2)", "sigma": "exponential(0.2)"}
    fit = cr.fit("y ~ SSmicmen(x, Vm, K)", {"x": x, "y": y}, priors=priors, draws=4000, seed=1)
    logs = np.linspace(1.5, 7, 300), np.linspace(-6, 6, 200), np.linspace(-0.5, 3.5, 60)
    vm, k, sigma = map(np.exp, np.meshgrid(*logs, indexing="ij", sparse=True))
    squares = sum((each - vm * at / (k + at)) ** 2 for at, each in zip(x, y, strict=True))
    density = np.exp(-squares / (2 * sigma**2) - 0.2 * sigma) * sigma**-5
    density *= vm * stats.t.pdf(vm / 40, 3) * stats.norm.pdf(np.log(k), 1, 2)
    for axis, name in enumerate(priors):
        mass = density.sum(axis=tuple({0, 1, 2} - {axis})) / density.sum()
        for share in (0.025, 0.5, 0.975):
            limit = np.exp(np.interp(share, mass.cumsum() - mass / 2, logs[axis]))
            below = 1.0 * (fit.draws()[name].to_numpy().reshape(4, -1) < limit)
            assert abs(below.mean() - share) < 4 * cr.stats.mcse_mean(below) + 0.001, name


def test_the_curve_engine_agrees_with_nuts():
    table = data_set("puromycin.csv")
    formula = "rate ~ SSmicmen(conc, Vm, K); Vm ~ state; sigma ~ state"
    own, nuts = (cr.fit(formula, table, seed=1, engine=engine) for engine in ("auto", "nuts"))
    assert (own.engine, nuts.engine) == ("curve", "nuts")
    assert_same_posterior(own, nuts)


@pytest.mark.parametrize("name", nonlinear.NIST)
def test_nist_problems_are_reached_or_flagged(name):
    # Under these priors, nearly all of MGH09's posterior lies far from its least squares.
    assert nonlinear.solved(name, 1) == ("unreliable" if name == "MGH09" else "reached")


TYPICAL = {
    "Vm": 4,
    "K": 1,
    "Asym": 4,
    "xmid": 3,
    "scal": 0.8,
    "A": 1,
    "B": 4,
    "R0": 1,
    "lrc": -0.5,
    "b2": 3,
    "b3": 0.5,
    "Drop": 3,
    "pwr": 1.5,
    "A1": 4,
    "lrc1": 0.7,
    "A2": 2,
    "lrc2": -1.5,
    "lKe": -1.2,
    "lKa": 0.5,
    "lCl": -1.5,
}


@pytest.mark.parametrize("name", nonlinear.NAMED)
def test_a_named_curve_finds_the_truth_in_any_units(name):
    curve, names = nonlinear.NAMED[name]
    truth = curve(*map(TYPICAL.get, names))
    table = nonlinear.DOSES.assign(y=np.random.default_rng(3).normal(truth, 0.05))
    larger = table.assign(x=1e6 * table["x"], y=1e6 * table["y"])
    fits = [cr.fit(nonlinear.formula_of(name), each, seed=1) for each in (table, larger)]
    assert [(fit.trouble, fit.posterior.notes) for fit in fits] == [(None, ())] * 2
    summary = fits[0].summary().loc[list(names)]
    assert (abs(summary["mean"] - pd.Series(TYPICAL)[list(names)]) < 3.5 * summary["sd"]).all()
    plain, scaled = (fit.expected().values[:, 1:8] for fit in fits)
    sds = plain.std(axis=0)
    assert (np.abs(scaled.mean(axis=0) / 1e6 - plain.mean(axis=0)) < 0.15 * sds).all()
    np.testing.assert_allclose(scaled.std(axis=0) / 1e6, sds, rtol=0.1)


@pytest.mark.parametrize(
    ("name", "lesser", "greater"), [("SSfol", "lKe", "lKa"), ("SSbiexp", "lrc2", "lrc1")]
)
@pytest.mark.parametrize("prior_only", [False, True])
def test_rates_that_could_swap_are_ordered(name, lesser, greater, prior_only):
    curve, names = nonlinear.NAMED[name]
    close = TYPICAL | {lesser: -0.5, greater: -0.4}
    y = np.random.default_rng(4).normal(curve(*map(close.get, names)), 0.2)
    table = nonlinear.DOSES.assign(y=y)
    fit = cr.fit(nonlinear.formula_of(name), table, seed=1, prior_only=prior_only)
    assert fit.trouble is None
    assert (fit.draws()[greater] > fit.draws()[lesser]).all()
    assert f"{greater} is kept above {lesser}" in text_of(fit)


@pytest.mark.parametrize(
    ("formula", "priors", "name"),
    [
        ("y ~ nl(top / (1 + (ed50 / dose)^hill))", HILL_PRIORS, "ed50"),
        ("y ~ SSmicmen(dose, Vm, K)", {}, "K"),
        ("y ~ SSfpl(log(dose), A, B, xmid, scal)", {}, "xmid"),
    ],
)
def test_an_ed50_beyond_the_doses_is_said_to_rest_on_the_prior(formula, priors, name):
    dose = np.tile([0, 0.1, 0.3, 1, 3, 10], 5)
    table = {"dose": dose, "y": np.random.default_rng(5).normal(100 * dose / (200 + dose), 0.2)}
    fit = cr.fit(formula, table, priors=priors, seed=1)
    assert fit.trouble is None
    (note,) = (note for note in fit.posterior.notes if note.startswith("The priors, more than"))
    assert repr(name) in note
    assert note in text_of(fit)
    assert note in cr.describe(fit).results


def test_mirror_images_are_noticed_and_one_is_kept():
    x = np.linspace(-3, 3, 40)
    y = np.random.default_rng(6).normal(2 * np.exp(-((x / 1.2) ** 2)), 0.1)
    priors = dict.fromkeys("aw", "normal(0, 10)")
    fit = cr.fit("y ~ nl(a * exp(-(x / w)^2))", {"x": x, "y": y}, priors=priors, seed=1)
    assert fit.draws()["w"].between(1, 1.4).all()
    assert "several modes with the very same curve" in text_of(fit)


def test_distinct_modes_get_their_shares_and_a_note():
    x = np.linspace(-6, 6, 60)
    y = np.exp(-((x - 3) ** 2)) + 0.99 * np.exp(-((x + 3) ** 2))
    table, priors = {"x": x, "y": y, "se": 0.15 + 0 * x}, {"m": "normal(0, 5)"}
    fit = cr.fit("y | se(se) ~ nl(exp(-(x - m)^2))", table, priors=priors, seed=1)
    m = np.linspace(-6, 6, 4001)
    density = np.exp(-((y - np.exp(-((x - m[:, None]) ** 2))) ** 2).sum(1) / 0.045 - m**2 / 50)
    right = 1.0 * (fit.draws()["m"].to_numpy().reshape(4, -1) > 0)
    assert abs(right.mean() - density[m > 0].sum() / density.sum()) < 4 * cr.stats.mcse_mean(right)
    assert "2 separate modes" in text_of(fit)
    # A sampler that stays in one of them is not to be believed.
    assert "another mode" in fit.update(engine="nuts").trouble


def test_a_group_with_separate_modes_is_named_and_not_left_to_nuts():
    varying = "; ".join(f"{name} ~ (1 | p | Chick)" for name in ("Asym", "xmid", "scal"))
    formula = f"weight ~ SSlogis(Time, Asym, xmid, scal); {varying}"
    fit = cr.fit(formula, data_set("chickweight.csv"), seed=1)
    assert fit.posterior.engine == "hmc"
    assert "has separate modes" in fit.trouble
    # These four hardly grew.
    assert any(f"Chick[{chick}," in fit.trouble for chick in (13, 15, 16, 24))
