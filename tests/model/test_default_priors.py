"""Default priors never decide the answer: origin, units and layout change nothing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import credibly as cr
from credibly.families import FAMILIES

_rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": _rng.integers(0, 12, 60) / 4,
        "z": _rng.integers(0, 9, 60) / 2,
        "p": _rng.uniform(1, 3, 60),
        "day": pd.Timestamp("1971-01-01") + pd.to_timedelta(_rng.integers(0, 90, 60), unit="D"),
        "f": np.resize(list("abc"), 60),
        "g": np.arange(60) // 10,
        "share": _rng.beta(6, 4, 60),
        "count": _rng.poisson(9, 60),
        "event": _rng.integers(0, 2, 60),
        "n": _rng.integers(25, 40, 60),
    }
)
DATA["y"] = DATA["x"] * DATA["z"] / 3 + _rng.normal(size=60)
# Each spans the same models wherever its variables start.
SIDES = [
    "x * z",
    "x * z * f",
    "f / x",
    "z + I(z * x) + x",
    "0 + f + x",
    "0 + f + f:x + I(x^2)",
    "I(x^3) + x + I(x^2)",
    "poly(x, 3, raw = TRUE) * f",
    "center(x) + I(x^2 / 100) + scale(z):x + z",
    "poly(x, 2) * z",
    "log(p) * z + I(log(p)^2)",
    "day * f + I(day^2)",
    "x * I(z > mean(z))",
]
GROUPED = ["x + (x | g)", "x * z + (x * z | g)", "x + I(x^2) + (x + I(x^2) | g)", "day + (day | g)"]
changes = st.fixed_dictionaries(
    {
        # Powers of 2 and whole shifts move the numbers exactly.
        "x": st.tuples(st.integers(-20, 20), st.sampled_from([0, -7, 2000, 10**6])),
        "z": st.tuples(st.integers(-20, 20), st.sampled_from([0, 1, 2000])),
        "p": st.floats(1e-6, 1e6),
        "day": st.integers(-20_000, 20_000),
    }
)


def moved(change):
    return DATA.assign(
        **{name: (DATA[name] + change[name][1]) * 2.0 ** change[name][0] for name in "xz"},
        p=DATA["p"] * change["p"],
        day=DATA["day"] + pd.Timedelta(days=change["day"]),
    )


@settings(max_examples=60)
@given(st.sampled_from(SIDES), changes)
def test_origin_and_units_change_no_prediction_or_elpd(side, change):
    before, after = (cr.fit(f"y ~ {side}", d[:50], draws=50, seed=1) for d in (DATA, moved(change)))
    assert_allclose(cr.loo(after).pointwise["elpd"], cr.loo(before).pointwise["elpd"], atol=1e-6)
    assert_frame_equal(cr.score(after, moved(change)[50:]), cr.score(before, DATA[50:]), atol=1e-6)


def outcome_for(family):
    if family.has_categories:
        return "count"
    if family.discrete:
        return {"binary": "event", "trials": "count | trials(n)"}.get(family.kind, "count")
    return "share"


MODELS = [
    *((f"{outcome_for(f)} ~ {{}}", n, link) for n, f in FAMILIES.items() for link in f.links),
    *(
        (f"{outcome_for(family)} ~ 1; {parameter} ~ {{}}", name, None)
        for name, family in FAMILIES.items()
        for parameter in family.formula_parameters
    ),
]


@pytest.mark.parametrize(("formula", "family", "link"), MODELS)
@settings(max_examples=4)
@given(st.sampled_from(SIDES), st.sampled_from(GROUPED), changes)
def test_every_predictor_has_the_same_prior_anywhere(formula, family, link, side, grouped, change):
    """The likelihood sees only the predictors, so the same prior for them is the same posterior."""
    for right in (side, grouped):
        options = {"family": family, "link": link, "prior_only": True, "draws": 3, "seed": 1}
        fits = [cr.fit(formula.format(right), data, **options) for data in (DATA, moved(change))]
        before, after = (
            [p.eta(f.model.rows, f.posterior, 0) for p in f.model.predictors if p.blocks]
            for f in fits
        )
        assert_allclose(after, before, atol=1e-7 * np.abs(before).max())


@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("y ~ x * z + (x | g)", "gaussian", "sd(g:x)"),
        ("count ~ x + I(x^2)", "poisson", "I(x^2)"),
        ("y ~ 1; sigma ~ x * z", "gaussian", "sigma_x:z"),
    ],
)
def test_sampled_fits_agree_from_any_origin(formula, family, name):
    near, far = (
        cr.fit(formula, DATA.assign(x=DATA["x"] + shift), family=family, seed=seed)
        for seed, shift in enumerate([0, 2000])
    )
    ours, theirs = near.summary().loc[name], far.summary().loc[name]
    assert (near.trouble, far.trouble) == (None, None)
    assert ours["mean"] == pytest.approx(theirs["mean"], abs=0.2 * ours["sd"])
    assert ours["sd"] == pytest.approx(theirs["sd"], rel=0.15)


@pytest.mark.parametrize("side", [*SIDES, *GROUPED, "0 + x + x:z", "x:z", "I(x^2)", "(x || g)"])
@pytest.mark.parametrize("share_given", [0, 0.5, 1])
def test_reported_parameters_give_the_predictions(side, share_given):
    """Whichever priors are the user's. The named columns come from least squares' own design."""
    options = {"prior_only": True, "draws": 3, "seed": 1}
    names = list(cr.fit(f"y ~ {side}", DATA, **options).design.coefficients)
    given_names = np.random.default_rng(1).permutation(names)[: round(share_given * len(names))]
    priors = dict.fromkeys(given_names.tolist(), "normal(1, 2)")
    fit = cr.fit(f"y ~ {side}", DATA, priors=priors, **options)

    def named_columns(right):
        return cr.ols(f"y ~ {right}", DATA).design.apply(DATA).rows.linear().x

    fixed, _, varying = side.partition(" + (") if " | " in side else (side, "", "")
    expected = named_columns("1" if "||" in side else fixed) @ fit.draws()[names].to_numpy().T
    if varying:
        z = named_columns(varying.removesuffix(" | g)"))
        effects = fit.group_effects()["mean"].to_numpy().reshape(6, -1)
        expected += (z * effects[DATA["g"]]).sum(axis=1, keepdims=True)
    found = fit.expected(groups=bool(varying)).values
    assert_allclose(found.mean(axis=0), expected.mean(axis=1), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ x * z", "count | trials(n) ~ x * z"])
def test_a_users_prior_is_for_the_parameter_as_it_is_reported(formula):
    priors = {"x": "normal(3, 0.001)", "Intercept": "normal(-2, 0.001)"}
    family = "binomial" if "trials" in formula else "gaussian"
    draws = cr.fit(formula, DATA, family=family, priors=priors, prior_only=True, seed=1).draws()
    assert_allclose(draws["x"], 3, atol=0.006)
    means = [DATA["x"].mean(), DATA["z"].mean(), (DATA["x"] * DATA["z"]).mean()]
    assert_allclose(draws["Intercept"] + draws[["x", "z", "x:z"]] @ means, -2, atol=0.006)


def test_a_users_prior_for_a_group_term_is_for_its_effects_at_zero():
    priors = {"sd(g:Intercept)": "normal(3, 0.001)"}
    fit = cr.fit("y ~ x + (x | g)", DATA, priors=priors, prior_only=True, seed=1)
    assert_allclose(fit.draws()["sd(g:Intercept)"], 3, atol=0.006)
    with pytest.raises(cr.PriorError, match="both with it, or neither"):
        fit.update(priors={"cor(g:Intercept,x)": "centred(lkj(2))"})


def test_centred_group_effects_are_reported_with_their_covariance():
    fit = cr.fit("y ~ x + (x | g)", DATA, prior_only=True, draws=5000, seed=1)
    draws = fit.draws()
    at_zero, slope, cor = (draws[n] for n in ("sd(g:Intercept)", "sd(g:x)", "cor(g:Intercept,x)"))
    own, typical = (
        fit.expected({"x": [5], "g": [0]}, groups).values[:, 0] for groups in (True, False)
    )
    variance = at_zero**2 + 2 * 5 * cor * at_zero * slope + 25 * slope**2
    assert np.std((own - typical) / np.sqrt(variance)) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * z * f", {}),
        ("y ~ x * z", {"priors": {"x": "normal(0, 1)"}}),
        ("y ~ x + (x | g); sigma ~ x * z", {"prior_only": True}),
        ("y ~ (x | g)", {"prior_only": True, "priors": {"cor(g:Intercept,x)": "lkj(2)"}}),
        ("count | trials(n) ~ x", {"family": "binomial"}),
    ],
)
def test_priors_as_text_give_the_same_posterior(formula, options):
    fit = cr.fit(formula, DATA, seed=1, **options)
    assert_frame_equal(fit.update(priors=fit.priors).draws(), fit.draws(), check_exact=True)


def test_binomial_rows_may_be_gathered_in_any_way():
    cells = pd.DataFrame({"x": [0.0, 1, 5], "k": [0, 3, 2], "n": [60, 9, 3]})
    single = cells.loc[cells.index.repeat(cells["n"])].assign(n=1)
    single["k"] = (single.groupby(level=0).cumcount() < single["k"]) * 1
    gathered, apart = (
        cr.fit("k | trials(n) ~ x + I(x^2)", d, family="binomial", prior_only=True, seed=1)
        for d in (cells, single)
    )
    assert_frame_equal(gathered.draws(), apart.draws(), rtol=1e-9)


@pytest.mark.parametrize("link", ["log", "identity", "inverse"])
def test_the_units_of_a_positive_outcome_change_nothing(link):
    small, large = (
        cr.fit("p ~ x", DATA.assign(p=DATA["p"] * size), family="gamma", link=link, seed=1)
        for size in (1e-9, 1e9)
    )
    assert_allclose(large.expected().summary() / 1e18, small.expected().summary(), rtol=0.1)


def test_dummies_that_stand_in_for_an_intercept_can_cancel_a_year():
    data = DATA.assign(a=DATA["event"], b=1 - DATA["event"], year=DATA["x"] + 2000)
    expected = cr.ols("y ~ 0 + a + b + year", data).tidy().set_index("term").loc["year"]
    found = cr.fit("y ~ 0 + a + b + year", data, seed=1).summary().loc["year"]
    assert found["mean"] == pytest.approx(expected["estimate"], abs=0.2 * expected["std.error"])


@pytest.mark.parametrize(
    ("family", "draw", "noise"),
    [
        ("negative_binomial", lambda rng: rng.negative_binomial(400, 0.07, 14), 0.052),
        ("gamma", lambda rng: rng.gamma(40_000, 1, 14), 0.005),
    ],
)
def test_a_few_precise_rows_give_a_narrow_interval(family, draw, noise):
    data = {"y": draw(np.random.default_rng(0)), "t": np.arange(14) % 2}
    expected = cr.ols("log(y) ~ t", data).tidy()["std.error"][1]
    assert expected == pytest.approx(noise * np.sqrt(2 / 7), rel=0.5)
    # Student's t with 12 degrees of freedom has an sd 10% above its scale.
    found = cr.fit("y ~ t", data, family=family, seed=1).summary().loc["t", "sd"]
    assert found == pytest.approx(1.1 * expected, rel=0.2)


@pytest.mark.parametrize(
    "side",
    [
        "f / x",
        "f / factor(event) / x",
        "0 + f / p",
        "k * x",
        "center(k)",
        "I(later - p)",
        "log(k / 0.3)",
    ],
)
def test_rounding_residue_is_no_spread(side):
    """Without the rows of level a, each has a column that is constant but for rounding."""
    k = np.select([DATA["f"] == "a", DATA["event"] == 1], [1, 0.1 + 0.2], 0.3)
    data = DATA.assign(x=DATA["x"] / 7, k=k, p=50 * DATA["p"], later=50 * DATA["p"] + k / 3)
    fit = cr.fit(f"y ~ {side}", data, seed=1)
    refit = fit.held_out(1.0 * (data["f"] != "a").to_numpy(), np.flatnonzero(data["f"] == "a"))
    assert max(prior.arguments[-1] for prior in refit.model.priors.values()) < 1000
