"""Every family of the registry, through every feature. A new family is tested by being listed."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import credibly as cr
from credibly.cli import main
from credibly.families import FAMILIES

ROWS = 120
every_family = pytest.mark.parametrize("name", FAMILIES, scope="module")


def table_for(family):
    """Rows that the family can take, in which y rises clearly with x."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    latent = 0.8 * x + 0.5 * rng.normal(size=ROWS)
    share, counts = expit(latent), rng.poisson(np.exp(1 + latent))
    if family.has_categories:
        y = np.digitize(latent, [-0.5, 0.5])
    elif family.counts_successes:
        y = rng.binomial(1 if family.kind == "binary" else 9, expit(2 * latent))
    elif family.discrete:
        y = counts
    else:
        # The widest kind of number that it takes, so that masses at 0 and 1 have their rows.
        kinds = [latent, np.exp(latent) * (counts > 0), np.exp(latent)]
        kinds += [np.clip(1.4 * share - 0.2, 0, 1), share]
        y = next(kind for kind in kinds if family.support.holds(kind).all())
    columns = {"y": y, "x": x, "f": np.resize(["a", "b"], ROWS), "n": 9}
    return pd.DataFrame(columns | {"g": np.arange(ROWS) // 15, "w": np.resize([1, 1, 2], ROWS)})


def outcome_for(family):
    return "y | trials(n)" if family.kind == "trials" else "y"


@pytest.fixture(scope="module")
def fit(name):
    family = FAMILIES[name]
    formula = f"{outcome_for(family)} ~ x + f"
    return cr.fit(formula, table_for(family), family=name, draws=250, seed=1)


def rise(fit):
    """The effect of x on the mean, or on the chance of the last category."""
    return cr.effects(fit, "x").summary().iloc[-1]


@every_family
def test_scores_agree_and_prefer_the_real_predictor(fit):
    loo = cr.loo(fit)
    assert cr.kfold(fit, 5, seed=1).elpd == pytest.approx(loo.elpd, abs=0.5 * loo.se)
    assert cr.score(fit).loc["elpd", "estimate"] == pytest.approx(loo.elpd)
    assert cr.score(fit, table_for(fit.model.family)).loc["elpd", "estimate"] > loo.elpd
    assert cr.compare({"without": fit.update(". ~ f"), "with": fit}).index[0] == "with"


@every_family
def test_effects_are_found_and_written_up(fit):
    assert rise(fit)["lower"] > 0
    assert set(cr.means(fit, "f").summary()["f"]) == {"a", "b"}
    words = cr.describe(fit)
    assert " x" in words.results
    assert fit.model.family.in_words in words.methods
    assert "x " in cr.table(fit).to_markdown()


@every_family
def test_missing_groups_are_found(fit):
    data = table_for(fit.model.family)
    data["site"] = pd.qcut(data.pop("x"), 8, labels=list("abcdefgh")).astype(str)
    findings = cr.check(fit.update(". ~ f", data=data), seed=1).findings
    assert any("(1 | site)" in each.remedy.get("formula", "") for each in findings if each.remedy)


@every_family
def test_plots_are_drawn_or_name_one_that_suits(fit):
    always = ["effects", "forest", "influence", "intervals", "observed", "pit", "posterior", "qq"]
    family = fit.model.family
    has_order = family.kind != "unordered"
    if not has_order:
        with pytest.raises(cr.ModelError, match=r"no order.* plot\.calibration"):
            cr.plot.residuals(fit)
    for plot in [*always, "regression", "replicates", "trace", *["residuals"] * has_order]:
        drawn = getattr(cr.plot, plot)(fit)
        assert all(ax.has_data() for ax in drawn.figure.axes if ax.axison), plot
    assert cr.plot.means(fit, "f").figure.axes[0].has_data()


@every_family
def test_a_saved_fit_says_the_same(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_series_equal(rise(loaded), rise(fit))
    assert cr.loo(loaded).elpd == pytest.approx(cr.loo(fit).elpd)


@every_family
def test_arviz_gets_the_likelihood_and_replicates(fit):
    tree = fit.to_arviz()
    (log_lik,) = tree["log_likelihood"].data_vars.values()
    (replicates,) = tree["posterior_predictive"].data_vars.values()
    assert log_lik.shape == replicates.shape == (4, 250, ROWS)
    np.testing.assert_allclose(log_lik.values.reshape(-1, ROWS), fit.log_lik().values)


@every_family
def test_weights_count_rows_beside_groups_and_offsets(fit):
    family = fit.model.family
    data = table_for(family)
    formula = (
        f"{outcome_for(family)} ~ x + (1 | g){' + offset(w / 10)' * (family.kind != 'unordered')}"
    )
    options = {"family": family.name, "draws": 250, "seed": 1}
    weighted = cr.fit(formula, data, weights="w", **options).summary()
    repeated = cr.fit(formula, data.loc[data.index.repeat(data["w"])], **options).summary()
    slope = next(name for name in weighted.index if name == "x" or name.endswith("_x"))
    a, b = weighted.loc[slope], repeated.loc[slope]
    assert a["mean"] == pytest.approx(b["mean"], abs=0.3 * b["sd"])
    assert a["sd"] == pytest.approx(b["sd"], rel=0.2)


@every_family
def test_a_smooth_follows_a_bend(fit):
    data = table_for(fit.model.family)
    # The outcome now rises with x towards a peak at 0, and falls beyond it.
    data["x"] = (data["x"].max() - data["x"]) * np.resize([-1, 1], ROWS)
    curved = fit.update(". ~ s(x, k = 5)", data=data)
    left, right = (cr.effects(curved, {"x": (end, -end / 4)}).values[-1] for end in (-3, 3))
    assert min(np.mean(left > 0), np.mean(right > 0)) > 0.95


@every_family
def test_both_commands_and_the_report(fit, tmp_path, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["credibly", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert stop.value.code == 0, err
        return out

    monkeypatch.chdir(tmp_path)
    table_for(fit.model.family).to_csv("d.csv", index=False)
    options = ["--family", fit.family, "--seed", "1", "--json"]
    outputs = ["--save", "fit.nc", "--report", "report.html"]
    printed = json.loads(run("fit", "d.csv", fit.formula, *options, *outputs))
    last = [row for row in printed["effects"] if row["term"] == "x"][-1]
    # A curve that levels off is told between two values, and not by its slope.
    values = last["contrast"].split(" - ")[::-1]
    terms = {"x": list(map(float, values))} if len(values) == 2 else "x"
    wanted = cr.effects(fit, terms, scale=last["scale"]).summary().iloc[-1]
    assert last["median"] == pytest.approx(wanted["median"], abs=0.2 * wanted["sd"])
    page = (tmp_path / "report.html").read_text()
    assert fit.model.family.in_words in page
    assert page.count("<img") + page.count("<svg") >= 3
    run("predict", "fit.nc", "d.csv", "--out", "predicted.csv")
    run("predict", "fit.nc", "d.csv", "--out", "expected.csv", "--expected")
    predicted, expected = pd.read_csv("predicted.csv"), pd.read_csv("expected.csv")
    wanted = cr.load("fit.nc").expected().summary()["mean"]
    assert expected["mean"].to_numpy() == pytest.approx(wanted.to_numpy())
    assert expected["x"].unique() == pytest.approx(predicted["x"].to_numpy())
    assert len(predicted) == ROWS
    assert predicted.notna().all().all()
