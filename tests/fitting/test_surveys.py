"""Fits under a sampling design, against R's survey package and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import data_set, reference, refusal

import credibly as cr
from credibly.cli import main

DESIGNS = {case["name"]: case for case in reference("surveys.json")["designs"]}
CLUSTERED = cr.Survey(weights="w", clusters="c")
BY_CLUSTER = cr.Survey(clusters="c")


def fit(formula, table, survey=CLUSTERED, **options):
    return cr.fit(formula, table, survey=survey, seed=1, **options)


def clustered(seed=0, clusters=30, each=10, spread=0.6):
    rng, c = np.random.default_rng(seed), np.arange(clusters).repeat(each)
    x, w = rng.standard_normal(len(c)), rng.uniform(1, 4, len(c))
    y = 1 + x + spread * rng.standard_normal(clusters)[c] + rng.standard_normal(len(c))
    return pd.DataFrame({"y": y, "x": x, "w": w, "c": c})


@pytest.mark.parametrize("name", DESIGNS)
def test_estimates_and_means_are_those_of_r(name):
    case = DESIGNS[name]
    table = data_set(case["data"])
    for column, expression in dict(case["added"]).items():
        table[column] = 1 * table.eval(expression, engine="python")
    found = fit(case["formula"], table, cr.Survey(**case["survey"]), family=case["family"])
    summary, df = found.summary(), case["df"]
    for text in (found, cr.describe(found).methods):
        assert f" {df:,} degrees of freedom" in " ".join(str(text).split())
    tails = np.sqrt(df / (df - 2))
    for parameter, theirs in case["parameters"].items():
        assert summary.loc[parameter, "mean"] == pytest.approx(
            theirs["estimate"], abs=0.2 * theirs["se"]
        )
        assert summary.loc[parameter, "se"] == pytest.approx(theirs["se"], rel=0.03)
        # R's jackknife leaves out a second stage, and ours differs where a leverage passes a half.
        error = max(case.get("jackknife", {}).get(parameter, 0), theirs["se"])
        least = max(0.95 * theirs["se"], 0.82 * error)
        assert least < summary.loc[parameter, "sd"] / tails < 1.15 * error
    if "means" in case:
        means, theirs = cr.means(found, within=case.get("within")), pd.DataFrame(case["means"])
        assert (abs(means.values.mean(axis=1) - theirs["estimate"]) < 0.2 * theirs["se"]).all()
        errors = np.maximum(case["jackknife_of_means"], theirs["se"])
        assert means.values.std(axis=1) == pytest.approx(tails * errors, rel=0.12)


def test_unequal_clusters_get_the_error_of_refitting_without_each():
    rng, c = np.random.default_rng(0), np.arange(16).repeat([5, 10, 20, 60] * 4)
    x, w = rng.standard_normal(16)[c] + rng.standard_normal(len(c)), rng.uniform(1, 3, len(c))
    y, h = x + rng.standard_normal(16)[c] + rng.standard_normal(len(c)), c // 8
    whole = np.polyfit(x, y, 1, w=np.sqrt(w))
    refits = [
        np.polyfit(x, y, 1, w=np.sqrt(w * (c != g) * np.where(h == g // 8, 8 / 7, 1)))
        for g in range(16)
    ]
    errors = np.sqrt(7 / 8 * np.sum((refits - whole) ** 2, axis=0))[::-1]
    table = {"y": y, "x": x, "w": w, "c": c, "h": h}
    found = fit("y ~ x", table, cr.Survey(weights="w", strata="h", clusters="c")).summary()[:2]
    assert (errors > 1.08 * found["se"]).all()
    assert found["sd"].tolist() == pytest.approx(np.sqrt(14 / 12) * errors, rel=0.04)


def test_four_weighted_rows_have_the_designs_error_whatever_the_scale_of_the_weights():
    table = pd.DataFrame({"y": [1, 2, 3, 10], "w": [100, 100, 100, 700]})
    first, second = (
        fit("y ~ 1", table.assign(w=table["w"] * scale), cr.Survey(weights="w")).summary()
        for scale in (1, 1e-5)
    )
    assert first.loc["Intercept", ["mean", "se"]].tolist() == pytest.approx([7.6, 2.246], rel=0.02)
    assert first["sd"].tolist() == pytest.approx(second["sd"].tolist())
    width = first.loc["Intercept", "upper"] - first.loc["Intercept", "lower"]
    assert width == pytest.approx(2 * stats.t.ppf(0.975, 3) * 2.246, rel=0.1)


def test_a_subset_dropped_rows_and_zero_weights_keep_the_clusters_that_they_empty():
    table = clustered(clusters=8).assign(keep=lambda d: d["c"] < 4)
    own = table[table["keep"]]
    totals = (
        (own["w"] * (own["y"] - np.average(own["y"], weights=own["w"]))).groupby(own["c"]).sum()
    )
    wanted = np.sqrt(8 / 7 * totals @ totals) / own["w"].sum()
    for found in [
        fit("y ~ 1", table, cr.Survey(weights="w", clusters="c", subset="keep")),
        fit("y ~ 1", table.assign(y=table["y"].where(table["keep"]))),
        fit("y ~ 1", table.assign(w=table["w"] * table["keep"])),
    ]:
        assert found.n == 40
        assert found.summary().loc["Intercept", "se"] == pytest.approx(wanted, rel=0.02)


def test_cluster_labels_may_be_reused_between_strata():
    table = clustered().assign(h=lambda d: d["c"] // 3, again=lambda d: d["c"] % 3)
    own, reused = (fit("y ~ x", table, cr.Survey(strata="h", clusters=c)) for c in ("c", "again"))
    assert own.draws().equals(reused.draws())


def test_a_lonely_stratum_and_few_degrees_of_freedom_are_named():
    table = clustered(clusters=5).assign(h=lambda d: np.where(d["c"] == 4, "north", "south"))
    found = fit("y ~ x", table, cr.Survey(strata="h", clusters="c"))
    for text in (found, cr.describe(found)):
        said = " ".join(str(text).split())
        assert "Stratum 'north' has a single cluster" in said
        assert "only 3 degrees of freedom" in said
        assert "design effect" in said
    assert "no degrees" in refusal(lambda: fit("y ~ x", table, cr.Survey(strata="c", clusters="c")))


def test_a_level_in_one_cluster_is_not_called_certain():
    table = clustered(spread=0).assign(rare=lambda d: d["c"] == 0)
    found = fit("y ~ x + rare", table, cr.Survey(clusters="c")).summary()
    plain = cr.fit("y ~ x + rare", table, seed=1).summary()
    assert found["sd"].iloc[2] == pytest.approx(plain["sd"].iloc[2], rel=0.15)


@pytest.mark.parametrize("treated", [1, 2])
def test_a_treatment_of_very_few_clusters_has_the_error_of_clusters(treated):
    tables = (clustered(seed, spread=1).eval(f"t = c < {treated}") for seed in range(40))
    found = [fit("y ~ x + t", table, BY_CLUSTER, draws=100).draws().iloc[:, -2] for table in tables]
    assert np.mean([each.quantile(0.025) < 0 < each.quantile(0.975) for each in found]) >= 0.85


def test_a_census_holds_its_own_mean_closely():
    table = clustered().assign(share=1.0)
    found = fit("y ~ 1", table, cr.Survey(fpc="share")).summary().loc["Intercept"]
    assert abs(found["mean"] - table["y"].mean()) < 4 * found["sd"] < 0.01 * table["y"].sem()


def test_a_level_with_no_events_keeps_its_bound():
    table = clustered(each=20).assign(rare=lambda d: 1.0 * (d.index % 50 == 0))
    table["y"] = 1 * ((table["y"] > 1) & (table["rare"] == 0))
    found = fit("y ~ x + rare", table, BY_CLUSTER, family="bernoulli").summary().loc["rare"]
    plain = cr.fit("y ~ x + rare", table, family="bernoulli", seed=1).summary().loc["rare"]
    assert found["upper"] < 0
    assert found["lower"] == pytest.approx(plain["lower"], rel=0.15)


def test_a_case_control_study_of_a_rare_outcome_has_its_tables_odds_ratio():
    """As weighted, its 400 rows hold under one case."""
    counts = [60, 140, 100, 100]
    table = {"y": np.repeat([1, 1, 0, 0], counts), "x": np.repeat([1, 0, 1, 0], counts)}
    table["w"] = np.where(table["y"], 1, 1000)
    design = cr.Survey(weights="w", strata="y")
    found = fit("y ~ x", table, design, family="bernoulli").summary().loc["x"]
    se = np.sqrt(np.sum(1 / np.array(counts)))
    assert found["mean"] == pytest.approx(np.log(60 / 140), abs=0.15 * se)
    assert found["sd"] == pytest.approx(se, rel=0.05)


def test_the_tails_of_few_clusters_are_not_taken_for_the_priors_influence():
    for seed in range(3):
        assert "prior_sensitivity" not in str(cr.check(fit("y ~ x", clustered(seed, clusters=5))))


def test_a_table_with_no_rows_is_not_blamed_on_its_design():
    table, design = clustered().assign(keep=True)[:0], cr.Survey(weights="w", subset="keep")
    assert "has no rows" in refusal(lambda: fit("y ~ x", table, design))


def test_a_strong_prior_keeps_its_own_spread():
    found = fit("y ~ x", clustered(), priors={"x": "normal(1, 0.005)"})
    assert found.summary().loc["x", "sd"] == pytest.approx(0.005, rel=0.05)


@pytest.mark.parametrize(
    ("changes", "survey", "words"),
    [
        ({"w": -1.0}, {"weights": "w"}, "'w' is -1 in row 7"),
        ({"w": np.nan}, {"weights": "w"}, "'w' is missing in row 7"),
        ({"c": np.nan}, {"clusters": "c"}, "'c' is missing in row 7"),
        ({}, {"fpc": "w"}, "one number for each stratum"),
        ({}, {"fpc": "few", "clusters": "c"}, "has 30 sampled units"),
        ({}, {"subset": "w"}, "true or false"),
        ({}, {"weights": "ww"}, "no column 'ww'"),
    ],
)
def test_a_faulty_design_is_named(changes, survey, words):
    table = clustered().astype(float).assign(few=20)
    for column, value in changes.items():
        table.loc[7, column] = value
    assert words in refusal(lambda: fit("y ~ x", table, cr.Survey(**survey)))


def test_what_cannot_be_combined_with_a_design_is_refused():
    table = clustered().assign(g=lambda d: d.index % 7)
    assert "unequal weights" in refusal(lambda: fit("y ~ x + (1 | c)", table))
    crossed = refusal(lambda: fit("y ~ x + (1 | g)", table, cr.Survey(clusters="c")))
    assert "different clusters" in crossed
    assert "Correlated errors" in refusal(lambda: fit("y ~ x + ar()", table))
    assert "shrinkage" in refusal(lambda: fit("y ~ x + g", table, priors={"*": "horseshoe(1)"}))
    assert "has none" in refusal(lambda: fit("y ~ x", table, weights="g"))


def test_groups_within_clusters_get_the_error_of_a_slope_that_the_model_lacks():
    table = clustered(clusters=40, each=20)
    table["y"] += table["x"] * np.random.default_rng(1).normal(0, 0.7, 40)[table["c"]]
    robust = fit("y ~ x + (1 | c)", table, cr.Survey(clusters="c")).summary()
    right = cr.fit("y ~ x + (x | c)", table, seed=1).summary()
    assert robust["sd"][:2].tolist() == pytest.approx(right["sd"][:2].tolist(), rel=0.2)


def test_an_average_effect_has_the_error_of_the_rows_that_it_averages():
    """The slope of x is z, with next to no noise, so its average is a weighted mean of z."""
    table = clustered().rename(columns={"y": "z"})
    table["y"] = table["x"] * table["z"] + 1e-3 * np.sin(table.index)
    found, of_z = fit("y ~ x * z", table), fit("z ~ 1", table).summary().iloc[0]
    for terms in ("x", {"x": (0, 1)}):
        effect = cr.effects(found, terms).summary().iloc[0]
        assert effect["mean"] == pytest.approx(of_z["mean"], abs=0.1 * of_z["sd"])
        assert effect["sd"] == pytest.approx(of_z["sd"], rel=0.06)
    assert cr.effects(found, "x", data=table).values.std() < 1e-3


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_leaving_out_a_cluster_by_one_step_is_like_refitting(family):
    table = clustered(clusters=12, each=30)
    found = fit("y ~ x" if family == "gaussian" else "I(y > 1) ~ x", table, family=family)
    stepped, refitted = cr.loo(found), cr.kfold(found, 12)
    assert stepped.elpd == pytest.approx(refitted.elpd, abs=0.15 * refitted.p_loo)
    assert stepped.pointwise.groupby(table["c"])["fold"].nunique().eq(1).all()
    departures = stepped.pointwise["weight"] * (stepped.row_elpd - stepped.elpd / len(table))
    assert stepped.se == pytest.approx(np.sqrt(12) * departures.groupby(table["c"]).sum().std())
    assert "Importance sampling" in refusal(lambda: cr.loo(found, "psis"))


def test_checks_pass_what_the_design_allows_for_and_find_a_curve():
    tables = [
        clustered(seed, spread=1).assign(name=lambda d: d["c"].astype(str)) for seed in range(8)
    ]
    assert sum(bool(cr.check(fit("y ~ x", table, draws=100)).findings) for table in tables) <= 1
    bent = tables[0].assign(y=lambda d: d["y"] + 0.7 * d["x"] ** 2)
    mended = cr.suggest(fit("y ~ x", bent, draws=250))
    assert "nonlinearity" in mended.fits
    assert mended.best.arguments["survey"] == CLUSTERED
    assert mended.best.formula != "y ~ x"


def test_imputed_values_and_a_design_work_together():
    table = clustered(clusters=40)
    gaps = table.assign(x=table["x"].where((table["y"] < 1.5) | (table.index % 3 == 0)))
    whole, imputed = fit("y ~ x", table).summary(), fit("y ~ x", gaps, impute=True).summary()
    assert (abs(imputed["mean"] - whole["mean"]) < whole["sd"] * 1.5).all()
    assert 0.9 < imputed.loc["Intercept", "se"] / whole.loc["Intercept", "se"] < 1.3


def test_a_saved_fit_keeps_the_rows_that_are_outside_its_subset(tmp_path):
    table = clustered().assign(keep=lambda d: d["c"] % 3 > 0, h=lambda d: d["c"] < 9)
    found = fit("y ~ x", table, cr.Survey(weights="w", strata="h", clusters="c", subset="keep"))
    found.save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    assert str(loaded) == str(found)
    assert cr.means(loaded).values == pytest.approx(cr.means(found).values)
    assert loaded.update("y ~ 1").draws().equals(found.update("y ~ 1").draws())


def people(count=3000):
    rng = np.random.default_rng(2)
    table = pd.DataFrame(
        {name: rng.integers(0, k, count) for name, k in zip("abc", (5, 8, 6), strict=True)}
    )
    return table.assign(y=1 * (rng.random(count) < 0.2), amount=rng.normal(size=count).round(3))


@pytest.mark.parametrize(
    "formula", ["y ~ a", "y ~ 1", "y ~ amount", "amount ~ 1", "amount ~ a + b"]
)
def test_whole_survey_weights_are_refused_as_counts(formula):
    table = people().assign(w=np.random.default_rng(3).integers(500, 9000, 3000))
    assert "Survey(weights='w')" in refusal(lambda: cr.fit(formula, table, weights="w"))
    assert cr.fit(formula, table, weights="w", survey=False, draws=10).n == 3000


@pytest.mark.parametrize("formula", ["y ~ a + b + c", "y ~ a", "y ~ 1", "b ~ a"])
def test_a_table_summed_into_cells_fits_however_large(formula):
    cells = people(30_000).groupby(["a", "b", "c", "y"]).size().reset_index(name="n")
    cells["n"] = cells["n"] * 100_000 + cells.index
    assert "weighted to 3,000," in " ".join(
        str(cr.fit(formula, cells, weights="n", draws=10)).split()
    )


def test_post_stratification_draws_one_effect_for_each_group_that_the_sample_lacks():
    table = clustered().assign(y=lambda d: 1 * (d["y"] > 1))
    found = cr.fit("y ~ x + (1 | c)", table, family="bernoulli", seed=1)
    cells = pd.DataFrame({"c": [0, 99, 99, 98], "x": [0, -1, 1, 0], "people": [10, 30, 40, 20]})
    draws, rng = found.draws(), np.random.default_rng(0)
    new = rng.standard_normal((2, 4000)) * draws["sd(c:Intercept)"].to_numpy()
    eta = draws["Intercept"].to_numpy() + np.outer([-1, 1, 0], draws["x"]) + new[[0, 0, 1]]
    wanted = 0.1 * found.expected(cells[:1]).values[:, 0] + [0.3, 0.4, 0.2] @ special.expit(eta)
    (got,) = cr.means(found, data=cells, weights="people").values
    assert got.mean() == pytest.approx(wanted.mean(), abs=0.1 * wanted.std())
    assert got.std() == pytest.approx(wanted.std(), rel=0.08)


def test_the_command_takes_a_design_and_a_population(capsys, monkeypatch):
    def run(words):
        monkeypatch.setattr("sys.argv", ["credibly", "fit", "apistrat", *words.split(), "--seed=1"])
        with pytest.raises(SystemExit):
            main()
        return " ".join(" ".join(capsys.readouterr()).split())

    said = run("api00~stype --survey-weights pw --strata stype --fpc fpc --within stype")
    assert "3 strata of stype" in said
    assert "design effect" in said
    assert "E 674" in said
    said = run("api00~stype --population apipop_cells --population-weights schools")
    assert "169 rows, weighted by schools" in said
    assert "Mean api00" in said
    assert "use --survey-weights COLUMN" in run("api00~stype --weights pw")


@pytest.mark.parametrize(("mean", "sd"), [(0, 0.03), (0, 0.1), (1, 0.2)])
def test_a_prior_is_weighed_against_what_the_clusters_know_and_not_the_rows(mean, sd):
    rng, c = np.random.default_rng(0), np.arange(60).repeat(50)
    x = rng.standard_normal(60)[c]
    table = pd.DataFrame({"c": c, "x": x, "y": x / 2 + rng.standard_normal(60)[c]})
    table["y"] += rng.standard_normal(len(c)) / 2
    design = cr.Survey(clusters="c")
    flat, found = (
        fit("y ~ x", table, design, priors={"x": f"normal({mean}, {each})"}).summary().loc["x"]
        for each in (100, sd)
    )
    variance = 1 / (flat["sd"] ** -2 + sd**-2)
    centre = variance * (flat["mean"] / flat["sd"] ** 2 + mean / sd**2)
    assert found["mean"] == pytest.approx(centre, abs=0.3 * variance**0.5)
    assert found["sd"] == pytest.approx(variance**0.5, rel=0.1)


@pytest.mark.parametrize(
    ("family", "name", "text", "prior"),
    [
        ("gaussian", "sigma", "normal(1.4, 0.05)", stats.norm(1.4, 0.05)),
        ("gaussian", "sigma", "lognormal(-0.5, 0.1)", stats.lognorm(0.1, scale=np.exp(-0.5))),
        ("gaussian", "sigma", "exponential(30)", stats.expon(scale=1 / 30)),
        ("gamma", "shape", "gamma(100, 50)", stats.gamma(100, scale=1 / 50)),
    ],
)
def test_a_bounded_parameters_prior_is_weighed_against_the_clusters_too(family, name, text, prior):
    rng, c = np.random.default_rng(0), np.arange(80).repeat(40)
    y = rng.standard_normal(80)[c] + rng.standard_normal(len(c)) / 5
    table = {"y": np.exp(y) if family == "gamma" else y, "c": c}
    flat, found = (
        np.log(fit("y ~ 1", table, BY_CLUSTER, family=family, priors={name: each}).draws()[name])
        for each in ("lognormal(0, 10)", text)
    )
    grid = np.linspace(-2, 2, 4001)
    logs = stats.norm.logpdf(grid, flat.mean(), flat.std()) + prior.logpdf(np.exp(grid)) + grid
    centre = special.softmax(logs) @ grid
    sd = np.sqrt(special.softmax(logs) @ (grid - centre) ** 2)
    assert abs(centre - flat.mean()) > 1.5 * sd
    assert found.mean() == pytest.approx(centre, abs=0.4 * sd)
    assert found.std() == pytest.approx(sd, rel=0.1)


def test_a_smooth_does_not_take_the_clusters_noise_for_detail():
    c, grid, errors = np.arange(25).repeat(20), np.linspace(0.2, 0.8, 7), []
    for rng in map(np.random.default_rng, range(12)):
        x = rng.random(25)[c]
        y = np.sin(4 * x) + rng.normal(0, 0.6, 25)[c] + rng.normal(0, 0.6, len(c))
        found = fit("y ~ s(x)", {"c": c, "x": x, "y": y}, cr.Survey(clusters="c"), draws=250)
        curve = found.expected({"x": grid}).summary()
        errors.append(curve["mean"] - np.sin(4 * grid))
    # About 4 parameters from 25 clusters of sd 0.6 leave an error of 0.24.
    assert np.sqrt(np.mean(np.square(errors))) < 0.35
    # The design effect is still against the rows, and not against the tempered weights.
    assert found.summary().loc["Intercept", "deff"] > 2


def test_a_smooth_leaves_the_error_of_another_coefficient_alone():
    """Few rows have a high x, and none of them an event, so the curve there is barely known."""
    rng, c = np.random.default_rng(0), np.arange(120).repeat(3)
    x, arm = rng.exponential(size=120)[c], c % 2
    y = rng.poisson(rng.gamma(2, 0.5, 120)[c] * np.exp(-arm - x**2 / 3))
    table = {"c": c, "x": x, "arm": arm, "y": y}
    fixed, smooth = (
        fit(f"y ~ arm + {term}", table, BY_CLUSTER, family="poisson")
        for term in ("poly(x, 2)", "s(x)")
    )
    assert smooth.draws()["arm"].std() == pytest.approx(fixed.draws()["arm"].std(), rel=0.08)
    assert "119 degrees of freedom" in " ".join(str(smooth).split())
