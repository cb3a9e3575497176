"""Effects and means beside marginaleffects, closed forms, and averages of `expected`."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import norm
from support import REFERENCE, reference

import credibly as cr
from credibly.estimates import averages, sums
from credibly.families import FAMILIES


@cache
def fitted(data, formula, family="gaussian", draws=1000):
    return cr.fit(formula, cr.datasets.load(data), family=family, seed=1, draws=draws)


def split_plot():
    formula = "Y ~ V + N + (1 | B) + (1 | B:V)"
    return cr.fit(formula, cr.datasets.load("oats"), prior_only=True, seed=1, draws=20)


def average(fit, data=None, weights=None, groups=True, **setting):
    """The slow way: every row, in every draw."""
    data = fit.data if data is None else data
    return np.average(fit.expected(data.assign(**setting), groups).values, axis=1, weights=weights)


def known(formula, data, priors, **options):
    """A model whose parameters are pinned down by their priors."""
    priors = {name: f"normal({value}, 1e-9)" for name, value in priors.items()}
    return cr.fit(formula, data, priors=priors, prior_only=True, seed=1, draws=10, **options)


@pytest.mark.parametrize(
    "case",
    [case for case in reference("effects.json") if "order" not in case],
    ids=lambda case: str(case["call"]),
)
def test_agrees_with_marginaleffects(case):
    table = cr.effects(
        fitted(case["data"], case["formula"], case["family"]), **case["call"]
    ).summary()
    rows = case["rows"]
    assert (abs(table["median"] - rows["estimate"]) < 0.35 * np.array(rows["se"])).all()
    if " - " in rows["contrast"][0]:
        assert table["contrast"].tolist() == rows["contrast"]
    if "gender" in rows:
        assert table["gender"].tolist() == rows["gender"]


def test_in_an_additive_linear_model_effects_are_the_coefficients(table):
    table = table.assign(
        y=table["y"] + 1e6,
        day=pd.date_range("2024-01-01", periods=50, freq="3D"),
        flag=table["z"] > 0,
        t=table["t"] + 2000,
    )
    fit = cr.fit("y ~ x + g + day + flag + t", table, seed=1, draws=50)
    found = cr.effects(fit)
    assert found.summary()["contrast"].tolist() == [
        "slope",
        "b - a",
        "c - a",
        "slope per day",
        "True - False",
        "slope",
    ]
    assert_allclose(found.draws(), fit.draws().iloc[:, 4:-1], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("groups", [True, "new"])
@pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if not f.has_categories])
def test_every_family_agrees_with_expected(name, groups, table):
    family, rng = FAMILIES[name], np.random.default_rng(1)
    y = rng.integers(2, size=50) if family.discrete else rng.uniform(0.1, 0.9, 50)
    table = table.assign(y=y, n=rng.integers(1, 9, 50), w=rng.integers(1, 4, 50), h=table.index % 7)
    others = "".join(f"; {parameter} ~ x + g" for parameter in family.formula_parameters)
    outcome = "y | trials(n)" if family.kind == "trials" else "y"
    formula = f"{outcome} ~ x * g + log(t) + offset(z / 9) + (x | h){others}"
    priors = dict.fromkeys(
        [
            "*",
            *(
                f"{p}_{c}"
                for p in family.formula_parameters
                for c in ["Intercept", "x", "g[T.b]", "g[T.c]"]
            ),
        ],
        "normal(0, 0.2)",
    ) | dict.fromkeys(["sd(h:Intercept)", "sd(h:x)"], "normal(0, 0.5)")
    priors |= {"shape_Intercept": "normal(3, 0.2)"} if family.mean_needs else {}
    fit = cr.fit(
        formula, table, family=name, weights="w", priors=priors, prior_only=True, seed=1, draws=5
    )
    single = table.assign(n=1)
    weights = table["w"] * (table["n"] if family.kind == "trials" else 1)

    def mean(rows=slice(None), **setting):
        return average(fit, single[rows], weights[rows], groups, **setting)

    def slope(name):
        return (mean(**{name: table[name] + 1e-4}) - mean(**{name: table[name] - 1e-4})) / 2e-4

    expected = [slope("x"), mean(g="b") - mean(g="a"), mean(g="c") - mean(g="a"), slope("t")]
    asked = {"groups": True} if groups is True else {}
    assert_allclose(cr.effects(fit, **asked).values, expected, rtol=1e-4, atol=1e-6)
    assert_allclose(
        cr.means(fit, {"h": [3]}, at={"z": 1}, **asked).values[0],
        average(fit, single, weights, h=3, z=1),
        rtol=1e-6,
    )
    by_g = [mean(rows, x=1) - mean(rows, x=0) for rows in (table["g"] == g for g in "abc")]
    assert_allclose(
        cr.effects(fit, {"x": (0, 1)}, by="g", **asked).values, by_g, rtol=1e-5, atol=1e-6
    )


@pytest.mark.parametrize("groups", [True, "new"])
@pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if f.has_categories])
def test_each_category_has_its_own_effects(name, groups, table):
    table = table.assign(y=table.index % 3 * 2, h=table.index % 7)[:12]
    fit = cr.fit("y ~ x * g + (1 | h)", table, family=name, prior_only=True, seed=1, draws=2)
    # Small sds need few points to integrate over.
    fit = fit.update(priors={sd: "normal(0, 0.2)" for sd in fit.priors if sd.startswith("sd(")})

    def mean(**setting):
        return fit.expected(table.assign(**setting), groups).values.mean(axis=1).T

    slopes = (mean(x=table["x"] + 1e-5) - mean(x=table["x"] - 1e-5)) / 2e-5
    found = cr.effects(fit, {"x": None, "g": ("a", "c")}, groups=groups)
    assert_allclose(found.values, [*slopes, *(mean(g="c") - mean(g="a"))], atol=1e-6)
    assert found.summary()["category"].tolist() == [0, 2, 4] * 2
    assert_allclose(cr.means(fit, {"g": "b"}, groups=groups).values, mean(g="b"), atol=1e-6)


def test_an_ordinal_effect_agrees_with_marginaleffects():
    (case,) = (case for case in reference("effects.json") if "order" in case)
    data = pd.read_csv(REFERENCE.parent / "data" / "wvs.csv")
    data["poverty"] = pd.Categorical(data["poverty"], case["order"]["poverty"], ordered=True)
    fit = cr.fit(case["formula"], data, family=case["family"], seed=1, draws=250)
    table, rows = cr.effects(fit, **case["call"]).summary(), case["rows"]
    assert table["category"].tolist() == rows["category"]
    assert (abs(table["median"] - rows["estimate"]) < 0.35 * np.array(rows["se"])).all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_blocks_threads_and_collapsed_rows_change_nothing(family, table, monkeypatch):
    table = table.assign(y=table.index % 5, h=table.index % 7, x=table["x"].round())
    fit = cr.fit("y ~ x * g + (x | h)", table, family=family, prior_only=True, seed=1, draws=5)
    monkeypatch.setattr(averages, "_DESIGN_CELLS", 100)
    monkeypatch.setattr(sums, "_LEAST_PIECE", 50)
    parts = [part for _, part in table.groupby("g")]
    expected = [average(fit, p, x=p["x"] + 1) - average(fit, p) for p in parts]
    if family == "poisson":
        expected = [average(fit, p, x=p["x"] + 1) / average(fit, p) for p in parts]
    scale = "ratio" if family == "poisson" else "difference"
    assert_allclose(cr.effects(fit, "x", by="g", scale=scale, groups=True).values, expected)


@pytest.mark.parametrize(
    ("family", "link"),
    [("bernoulli", "logit"), ("bernoulli", "cloglog"), ("zero_inflated_poisson", "log")],
)
@pytest.mark.parametrize("groups", [True, "new"])
def test_slopes_found_in_one_pass_are_those_of_expected(family, link, groups, table, monkeypatch):
    monkeypatch.setattr(sums, "_LEAST_PIECE", 50)
    table = table.assign(y=table.index % 2, h=table.index % 7)
    formula, priors = (
        "y ~ poly(x, 2) * g + log(t) + z + offset(z / 3) + (1 | h)",
        {"*": "normal(0, 0.3)", "Intercept": "normal(0, 1)", "sd(h:Intercept)": "normal(0, 1)"},
    )
    fit = cr.fit(
        formula, table, family=family, link=link, priors=priors, prior_only=True, seed=1, draws=5
    )
    expected = [
        np.subtract(*(average(fit, p, None, groups, **{n: p[n] + d}) for d in (1e-4, -1e-4))) / 2e-4
        for n in "xtz"
        for _, p in table.groupby("g")
    ]
    found = cr.effects(fit, list("xtz"), by="g", groups=groups)
    assert_allclose(found.values, expected, rtol=1e-5, atol=1e-10 if groups is True else 1e-6)


def test_a_linear_effect_is_averaged_over_the_columns_that_it_meets(table):
    fit = cr.fit("y ~ x * z + g * t + I(z^2) + offset(x * t)", table, seed=1, draws=5)
    expected = [
        (average(fit, **{n: table[n] + 0.5}) - average(fit, **{n: table[n] - 0.5})) for n in "xzt"
    ]
    expected += [average(fit, g=level) - average(fit, g="a") for level in "bc"]
    assert_allclose(cr.effects(fit, list("xztg")).values, expected, atol=1e-7)


def test_weights_and_trials_count():
    data = {"y": [1, 3, 1, 2], "x": [0, 1, 0, 1], "g": [0, 0, 1, 1], "w": [9, 9, 1, 1]}
    fit = known("y ~ 0 + x + x:g", data, {"x": 1, "x:g": 2}, weights="w")
    assert_allclose(cr.effects(fit, "x").values, 1.2)
    assert_allclose(cr.effects(fit, "x", data={"g": [0, 1], "w": [1, 3]}).values, 2.5)
    assert_allclose(cr.effects(fit, "x", data={"g": [0, 1]}).values, 2)
    data = {"y": [1, 3, 1, 0], "x": [0, 1, 0, 1], "g": [0, 0, 1, 1], "n": [9, 9, 1, 1]}
    fit = known("y | trials(n) ~ 0 + x + x:g", data, {"x": 1, "x:g": 2}, family="binomial")
    each = expit([1, 3]) - 0.5
    assert_allclose(cr.effects(fit, "x").values, each @ [0.9, 0.1])
    assert_allclose(cr.effects(fit, "x", data={"g": [0, 1]}).values, each.mean())
    assert_allclose(cr.effects(fit, "x", data={"g": [0, 1], "n": [0, 4]}).values, each[1])


@pytest.mark.parametrize(
    ("family", "link", "sd", "new"),
    [
        ("bernoulli", "logit", 2, norm(-2, 2).expect(expit)),
        ("bernoulli", "probit", 8, norm.cdf(-2 / np.hypot(1, 8))),
        ("poisson", "log", 2, 1.0),
    ],
)
def test_new_groups_are_not_a_typical_group(family, link, sd, new):
    data = {"y": [0, 1, 0, 1], "g": list("aabb")}
    fit = known(
        "y ~ (1 | g)", data, {"Intercept": -2, "sd(g:Intercept)": sd}, family=family, link=link
    )
    assert_allclose(cr.means(fit, groups="new").values, new, atol=2e-6)
    assert_allclose(fit.expected(groups="new").values, new, atol=2e-6)
    assert_allclose(cr.means(fit, groups=False).values, fit.model.link.mean(np.array(-2.0)))
    assert "not the average one" in " ".join(cr.means(fit, groups=False).notes)
    assert "population of groups" in " ".join(cr.means(fit, groups="new").notes)


def test_new_groups_agree_with_many_drawn_ones(table):
    table = table.assign(y=table.index % 4, h=table.index % 5)
    formula = "y ~ x + (x | g) + (1 | h); zi ~ x + (1 | g)"
    # With counts that are nearly all 0, their own sd would not measure the error.
    names = [
        "*",
        "Intercept",
        "zi_Intercept",
        "zi_x",
        "sd(g:x)",
        "sd(g:Intercept)",
        "sd(h:Intercept)",
    ]
    sds = dict.fromkeys(names, "normal(0, 0.4)")
    fit = cr.fit(
        formula, table, family="zero_inflated_poisson", priors=sds, prior_only=True, seed=1, draws=2
    )
    labels = [f"new {number}" for number in range(3000)]
    drawn = fit.expected({"x": [2.0] * 3000, "g": labels, "h": labels}).values
    simulated = fit.predict({"x": [2.0] * 3000}, groups="new").values
    exact = cr.means(fit, {"x": 2}, groups="new").values[0]
    for values in (drawn, simulated):
        assert (abs(values.mean(axis=1) - exact) < 4 * values.std(axis=1) / np.sqrt(3000)).all()


def test_an_average_over_new_groups_that_is_infinite_is_refused(table):
    fit = cr.fit("t ~ x; sigma ~ (1 | g)", table, family="lognormal", prior_only=True, draws=5)
    with pytest.raises(cr.ModelError, match="not finite"):
        cr.means(fit, groups="new")


def test_a_treatment_that_names_the_plots_leaves_each_row_in_its_plot():
    fit = split_plot()
    assert_allclose(cr.effects(fit, "V").draws(), fit.draws().filter(like="V[T."))
    assert_allclose(cr.means(fit, {"B": "II"}, groups=True).values[0], average(fit, B="II"))
    assert_allclose(cr.means(fit, {"B": "II"}).values[0], average(fit, groups=["B"], B="II"))
    with pytest.raises(cr.ModelError, match="Use groups=True"):
        cr.means(fit, "B", groups="new")


def test_a_row_that_is_put_in_a_school_is_put_in_its_district(table):
    table = table.assign(school=table.index % 6, district=table.index % 6 // 2)
    fit = cr.fit("y ~ x + (1 | district / school)", table, prior_only=True, seed=1, draws=5)
    expected = [average(fit, school=school, district=school // 2) for school in range(6)]
    assert_allclose(cr.means(fit, "school").values, expected)
    assert "is drawn" in " ".join(cr.means(fit, "district", groups=True).notes)
    assert cr.means(fit, "district").new_groups == ("district:school",)


def test_a_lognormal_has_a_mean_and_a_logged_outcome_a_geometric_one(table):
    fit = known("t ~ 1", table, {"Intercept": 1, "sigma": 1}, family="lognormal")
    assert_allclose(cr.means(fit).values, np.exp(1.5))
    for outcome, base in [("log(t)", np.e), ("log10(t)", 10), ("log(t, 3)", 3)]:
        fit = cr.fit(f"{outcome} ~ x", table, seed=1, draws=20)
        ratio = cr.effects(fit, scale="ratio")
        assert_allclose(ratio.values[0], base ** fit.draws()["x"])
        assert "geometric mean t" in str(ratio)


def test_a_log_inside_the_formula_or_beforehand_gives_the_same_means(table):
    table = table.assign(log_t=np.log(table["t"]), u=np.exp(table["y"]))
    inside, before = (
        cr.fit(f, table, seed=1, draws=20) for f in ("log(u) ~ g + log(t)", "y ~ g + log_t")
    )
    assert_allclose(cr.means(inside, "g").values, cr.means(before, "g").values)


def test_an_offset_is_no_predictor_but_scales_the_slopes(table):
    fit = known("y ~ 0 + x + offset(log(t))", table.assign(y=1), {"x": 0.5}, family="poisson")
    assert_allclose(
        cr.effects(fit).values, [[np.mean(0.5 * table["t"] * np.exp(table["x"] / 2))] * 40]
    )
    assert_allclose(cr.effects(fit, "x", at={"t": 3, "x": 0}).values, 1.5)
    with pytest.raises(cr.ModelError, match="only in an offset"):
        cr.effects(fit, "t")


def test_in_a_balanced_design_means_are_those_of_the_levels():
    oats = cr.datasets.load("oats")
    found = cr.means(fitted("oats", "Y ~ V * N + B"), "V").summary()
    assert (
        abs(found["mean"] - oats.groupby("V", observed=True)["Y"].mean().to_numpy())
        < 0.1 * found["sd"]
    ).all()


def test_the_reference_is_the_models_own(table):
    table = table.assign(k=table.index % 3 * 5)
    fit = cr.fit('y ~ relevel(g, "c") + factor(k, levels = c(10, 0, 5))', table, seed=1, draws=20)
    found = cr.effects(fit)
    assert found.summary()["contrast"].tolist() == ["a - c", "b - c", "0 - 10", "5 - 10"]
    assert_allclose(found.draws(), fit.draws().iloc[:, 4:-1])


@pytest.mark.parametrize("term", ["I(u > 2)", "sqrt(u)", "floor(u)"])
def test_without_a_slope_the_effect_is_of_one_unit_more(term, table):
    table = table.assign(u=table["t"] - table["t"].min())
    fit = cr.fit(f"y ~ {term}", table, seed=1, draws=20)
    found = cr.effects(fit)
    assert_allclose(found.values[0], average(fit, u=table["u"] + 1) - average(fit))
    assert (found.rows[0].kind, "no slope" in str(found)) == ("step", True)


def test_the_slope_of_a_log_is_right_over_many_orders_of_size(table):
    table = table.assign(u=np.geomspace(1e-4, 1e4, 50))
    fit = cr.fit("y ~ log(u)", table, seed=1, draws=20)
    assert_allclose(
        cr.effects(fit).values[0], fit.draws()["log(u)"] * (1 / table["u"]).mean(), rtol=1e-6
    )


def test_an_effect_on_an_empty_cell_says_so():
    oats = cr.datasets.load("oats").query("V != 'Victory' or N != '0.2cwt'")
    fit = cr.fit("Y ~ V * N + B", oats, seed=1, draws=20)
    found = cr.effects(fit, "N", by="V")
    assert [row.label for row in found.rows if row.notes] == ["N: 0.2cwt - 0.0cwt, V = Victory"]
    assert "no fitted row has V = Victory with N = 0.2cwt" in str(found)
    assert not any(row.notes for row in cr.effects(fit, "B").rows)
    assert [bool(row.notes) for row in cr.means(fit, "V").rows] == [False, False, True]


def test_an_effect_of_a_redundant_column_says_so(table):
    fit = cr.fit("y ~ x + z + double", table.assign(double=2 * table["x"]), seed=1, draws=20)
    assert [bool(row.notes) for row in cr.effects(fit).rows] == [True, False, True]


def test_series_and_loaded_fits(tmp_path):
    fit = fitted("trend", "y ~ x + ar(x)", draws=50)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, cr.load(tmp_path / "fit.nc")):
        assert_allclose(cr.effects(each).values[0], fit.draws()["x"])
        assert_allclose(cr.effects(each, data={"x": [0.5, 0.5, 200]}).values[0], fit.draws()["x"])


def test_the_tables_and_their_forms(table):
    table = table.assign(mean=table["g"].replace({"a": "<b>"}))
    fit = cr.fit("y ~ x * z", table, seed=1, draws=50)
    found = cr.effects(fit, "x", by={"z": [0, 1], "mean": None}, width=0.5)
    summary, draws = found.summary(), found.draws()
    assert list(summary) == [
        "term",
        "contrast",
        "z",
        "`mean`",
        "mean",
        "sd",
        "median",
        "lower",
        "upper",
        "p_positive",
    ]
    assert_allclose(summary[["lower", "upper"]], draws.quantile([0.25, 0.75]).T)
    assert_allclose(draws.iloc[:, 3], fit.draws()["x"] + fit.draws()["x:z"])
    assert found.summary((0.5, 0.9))["width"].tolist() == [0.5, 0.9] * 6
    assert "&lt;b&gt;" in found._repr_html_()
    assert "Do not trust" in str(replace(found, trouble="Do not trust"))
    ratios = cr.effects(cr.fit("t ~ z", table, seed=1, draws=50), scale="ratio")
    assert ratios.summary()["p_positive"].item() == (ratios.values > 1).mean() < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"terms": "X"}, "no term 'X'. Did you mean 'x'.*are 'x' and 'g'"),
        ({"terms": "z"}, "formula for sigma"),
        ({"scale": "odds_ratio"}, "'difference' and 'ratio'"),
        ({"scale": "ratio", "at": {"x": -9}}, "above 0"),
        ({"scale": "risk"}, "The choices are"),
        ({"pairs": "each"}, "'reference' and 'all'"),
        ({"terms": {"g": ("a", "d")}}, "It is 'a', 'b' and 'c'"),
        ({"terms": {"x": 3}}, "two different values"),
        ({"terms": "g", "at": {"g": "a"}}, "both compared and held"),
        ({"by": "G"}, "Did you mean 'g'"),
        ({"at": {"x": 0, "g": "a"}}, "no predictor left"),
        ({"groups": "old"}, "True, 'new', False"),
        ({"data": {"x": [1]}}, "no column 'g'"),
    ],
)
def test_errors_list_what_there_is(arguments, message, table):
    fit = cr.fit("y ~ x + g; sigma ~ z", table, prior_only=True, seed=1, draws=20)
    with pytest.raises(cr.CrediblyError, match=message):
        cr.effects(fit, **arguments)


def test_r2_without_groups_is_the_share_that_the_predictors_explain():
    fit = split_plot()
    own, typical = (fit.expected(groups=groups).values for groups in (True, False))
    explained, by_groups = (values.var(axis=1, ddof=1) for values in (typical, own - typical))
    expected = explained / (explained + by_groups + fit.draws()["sigma"] ** 2)
    assert_allclose(cr.r2(fit, groups=False), expected)
    assert_allclose(cr.r2(fit, groups="new"), expected)
    assert_allclose(cr.r2(fit, "classic", groups=False), explained / fit.observed.var())
