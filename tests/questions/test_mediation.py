"""Mediation against products of coefficients and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import credibly as cr

JOBS, OTHERS = cr.datasets.load("jobs"), "econ_hard + sex + age"


def effects_in(found):
    return dict(zip([row.term for row in found.rows], found.values, strict=True))


def assert_same_law(found, wanted):
    """Compare two sets of at least 1,000 nearly independent draws."""
    assert abs(found.mean() - wanted.mean()) < 4 * wanted.std() * np.sqrt(2 / len(found))
    assert found.std() == pytest.approx(wanted.std(), rel=0.12)


def independent_draws(*fits):
    rng = np.random.default_rng(0)
    return [fit.draws().iloc[rng.permutation(4000)].reset_index(drop=True) for fit in fits]


def trial(rows=300):
    rng = np.random.default_rng(1)
    return rng, pd.DataFrame({"t": np.arange(rows) % 2, "g": np.arange(rows) // 10})


def test_jobs_agrees_with_the_product_of_coefficients():
    outcome = cr.fit(f"depress2 ~ treat + job_seek + {OTHERS}", JOBS, seed=1)
    mediator = cr.fit(f"job_seek ~ treat + {OTHERS}", JOBS, seed=1)
    found, (b, a) = cr.mediation(outcome, mediator, "treat"), independent_draws(outcome, mediator)
    own = effects_in(found)
    assert isinstance(found, cr.Estimates)
    assert list(found.summary()["term"]) == ["direct", "indirect", "total", "share"]
    assert_same_law(own["indirect"], a["treat"] * b["job_seek"])
    assert_same_law(own["direct"], b["treat"])
    # The fits share a seed, and so their random numbers.
    assert_same_law(own["total"], b["treat"] + a["treat"] * b["job_seek"])
    assert abs(np.corrcoef(own["direct"], own["indirect"])[0, 1]) < 0.1
    share = found.summary().iloc[3]
    assert np.isnan(share["mean"]) and np.isfinite(share["median"])  # noqa: PT018
    assert "should not be quoted" in found._repr_html_()
    assert "we give no share" in cr.describe(found).results
    assert cr.mediation(outcome, mediator, "treat", width=0.5).rows[3].notes


@pytest.mark.parametrize("values", [[0, 1], ["no", "yes"], [False, True]])
def test_a_yes_or_no_mediator(values):
    rng, table = trial(2000)
    # The shares are exactly those of a logit of 2t.
    m = (np.arange(2000) // 2 + 0.5) / 1000 < expit(2 * table["t"])
    table = table.assign(m=np.array(values)[1 * m], y=3 * m + rng.normal(0, 0.1, 2000))
    mediator = cr.fit("m ~ t", table, family="bernoulli", draws=250, seed=1)
    found = cr.mediation(cr.fit("y ~ t + m", table, seed=1), mediator, "t")
    assert effects_in(found)["indirect"].mean() == pytest.approx(1.142, abs=0.015)
    assert "The share mediated was" in cr.describe(found).results


def test_a_product_with_groups_is_averaged_over_the_arms():
    rng, table = trial()
    table["m"] = 1 + table["t"] + rng.normal(size=30)[table["g"]] + rng.normal(size=300)
    table["y"] = (
        table["m"] * (1 + table["t"]) + rng.normal(size=30)[table["g"]] + rng.normal(size=300)
    )
    fits = [cr.fit(f"{f} + (1 | g)", table, seed=1) for f in ("y ~ t * m", "m ~ t")]
    own, (b, a) = effects_in(cr.mediation(*fits, "t")), independent_draws(*fits)
    assert_same_law(own["indirect"], a["t"] * (b["m"] + b["t:m"] / 2))
    assert_same_law(own["direct"], b["t"] + b["t:m"] * (a["Intercept"] + a["t"] / 2))


def test_a_simulated_count_in_a_log_linear_outcome():
    rng, table = trial()
    table["m"] = rng.poisson(np.exp(0.5 + 0.5 * table["t"]))
    table["y"] = rng.poisson(np.exp(1 + 0.2 * table["t"] + 0.2 * table["m"]))
    fits = [cr.fit(f, table, family="poisson", seed=1) for f in ("y ~ t + m", "m ~ t")]
    own, (b, a) = effects_in(cr.mediation(*fits, "t")), independent_draws(*fits)

    def mean(arm, as_in):
        rate = np.exp(a["Intercept"] + a["t"] * as_in)
        return np.exp(b["Intercept"] + b["t"] * arm + rate * np.expm1(b["m"]))

    assert_same_law(own["total"], mean(1, 1) - mean(0, 0))
    assert_same_law(own["indirect"], (mean(0, 1) - mean(0, 0) + mean(1, 1) - mean(1, 0)) / 2)


def test_a_small_step_in_a_count_has_no_noise_of_simulation():
    rng, table = trial(200)
    table["t"] = t = rng.normal(50, 12, 200)
    table["m"] = rng.poisson(np.exp(0.02 * t))
    table["y"] = rng.poisson(np.exp(0.2 * table["m"]))
    fits = [cr.fit(f, table, family="poisson", seed=1) for f in ("y ~ t + m", "m ~ t")]
    own, (b, a) = effects_in(cr.mediation(*fits, "t")), independent_draws(*fits)

    def mean(arm, as_in):
        rates = np.exp(a["Intercept"].to_numpy() + np.outer(t + as_in, a["t"]))
        rest = b["Intercept"].to_numpy() + np.outer(t + arm, b["t"])
        return np.exp(rest + rates * np.expm1(b["m"].to_numpy())).mean(axis=0)

    assert_same_law(own["indirect"], (mean(0, 1) - mean(0, 0) + mean(1, 1) - mean(1, 0)) / 2)


def test_a_mean_that_the_mediators_tail_makes_infinite():
    rng, table = trial(200)
    table["m"] = np.exp(0.5 * table["t"] + rng.normal(size=200))
    table["y"] = rng.poisson(np.exp(0.15 * table["m"]))
    mediator = cr.fit("log(m) ~ t", table, seed=1)
    with pytest.raises(cr.ModelError, match=r"Use log\(m\)"):
        cr.mediation(cr.fit("y ~ t + m", table, family="poisson", seed=1), mediator, "t")


def test_a_mediator_needs_no_mean_unless_the_outcome_does():
    rng, table = trial(200)
    table["m"] = np.exp(table["t"] + rng.normal(size=200))
    table["y"] = np.log(table["m"]) + rng.normal(size=200)
    outcome = cr.fit("y ~ t + log(m)", table, seed=1)
    mediator = cr.fit("log(m) ~ t", table, family="student_t", seed=1)
    (b, a), found = independent_draws(outcome, mediator), cr.mediation(outcome, mediator, "t")
    assert_same_law(effects_in(found)["indirect"], a["t"] * b["log(m)"])
    with pytest.raises(cr.ModelError, match="has none"):
        cr.mediation(outcome.update("y ~ t + m"), mediator, "t")


def test_an_imputed_mediator():
    rng, table = trial(400)
    table["m"] = table["t"] + rng.normal(size=400)
    table["y"] = table["m"] + rng.normal(0, 0.3, 400)
    whole = [cr.fit(f, table, seed=1) for f in ("y ~ t + m", "m ~ t")]
    wanted = effects_in(cr.mediation(*whole, "t"))["indirect"]
    # The complete rows alone would understate the effect.
    gaps = table.assign(m=table["m"].where(rng.random(400) > 0.8 * (table["y"] > 0.5) * table["t"]))
    outcome, mediator = (
        cr.fit("y ~ t + m", gaps, impute=True, seed=1),
        cr.fit("m ~ t", gaps, seed=1),
    )
    found = cr.mediation(outcome, mediator, "t")
    assert abs(effects_in(found)["indirect"].mean() - wanted.mean()) < wanted.std()
    assert "imputed tables" in cr.describe(found).methods
    shifted = [table.assign(m=table["m"] + shift * table["t"]) for shift in (-0.5, 0.5)]
    pooled = cr.mediation(*(fit.update(data=shifted) for fit in whole), "t")
    # Only draws that are paired within their table keep the total as it was.
    assert effects_in(pooled)["total"].std() < 1.5 * wanted.std()


def test_a_logged_mediator_and_a_treatment_of_numbers(monkeypatch):
    # The simulated rows then come in several parts, as they do for a large table.
    monkeypatch.setattr("credibly.estimates.averages._DESIGN_CELLS", 40_000)
    rng, table = trial(200)
    table["t"] = rng.uniform(0, 5, 200)
    table["m"] = np.exp(0.3 * table["t"] + rng.normal(0, 0.5, 200))
    table["y"] = 2 * np.log(table["m"]) + rng.normal(size=200)
    fits = [cr.fit(f, table, seed=1) for f in ("y ~ t + log(m)", "log(m) ~ t")]
    b, a = independent_draws(*fits)
    for term, span in [("t", 1), ({"t": (1, 4)}, 3)]:
        assert_same_law(
            effects_in(cr.mediation(*fits, term))["indirect"], span * a["t"] * b["log(m)"]
        )


def test_each_category_of_the_outcome_has_its_own_effects():
    rng, table = trial()
    table["m"] = 1 * (rng.random(300) < 0.3 + 0.4 * table["t"])
    table["y"] = np.digitize(2 * table["m"] + rng.logistic(size=300), [0, 2])
    outcome, mediator = (
        cr.fit("y ~ t + m", table, family="ordinal", seed=1),
        cr.fit("m ~ t", table, family="bernoulli", seed=1),
    )
    found = cr.mediation(outcome, mediator, "t")
    wanted = cr.effects(outcome, "m").values * cr.effects(mediator, "t").values[:, ::-1]
    np.testing.assert_allclose(
        found.values[found.places("indirect")].mean(axis=1), wanted.mean(axis=1), atol=0.004
    )
    assert "probability of category 2 of y" in cr.describe(found).results


def test_labels_in_the_treatment_and_in_the_mediator():
    rng, table = trial()
    table["t"] = np.array(["a", "b", "c"])[np.arange(300) % 3]
    level = (rng.logistic(size=300) + (table["t"] == "c")).clip(-1, 1).round().astype(int) + 1
    table = table.assign(m=np.array(["x", "y", "z"])[level], y=level**2 + rng.normal(size=300))
    outcome = cr.fit("y ~ t + m", table, seed=1)
    mediator = cr.fit("m ~ t", table, family="categorical", seed=1)
    found = cr.mediation(outcome, mediator, "t")
    assert [row.contrast for row in found.rows[::4]] == ["b - a", "c - a"]
    moved = cr.effects(mediator, {"t": ("a", "c")}).values[1:, ::-1]
    assert_same_law(found.values[5], (moved.T * outcome.draws().filter(regex="^m")).sum(axis=1))


@pytest.mark.parametrize(
    ("outcome", "mediator", "rows", "message"),
    [
        ("depress2 ~ treat + age", "job_seek ~ treat", 899, "lacks the mediator 'job_seek'"),
        ("depress2 ~ treat + job_seek", "job_seek ~ age", 899, "lacks the treatment"),
        ("depress2 ~ treat + job_seek", "job_seek ~ treat", 800, "899 and 800 rows"),
        ("job_seek ~ treat", "depress2 ~ treat + job_seek", 899, "outcome's fit first"),
    ],
)
def test_models_that_do_not_link(outcome, mediator, rows, message):
    with pytest.raises(cr.ModelError, match=message):
        cr.mediation(cr.fit(outcome, JOBS, seed=1), cr.fit(mediator, JOBS[:rows], seed=1), "treat")


def test_rows_that_start_late_are_no_sample_of_the_mediator():
    heart = cr.datasets.load("heart")
    formula = "Surv(start, stop, event) ~ transplant + surgery + cluster(id)"
    outcome = cr.fit(formula, heart, family="cox", seed=1)
    mediator = cr.fit("transplant ~ surgery", heart, family="bernoulli", seed=1)
    with pytest.raises(cr.ModelError, match="a selected group"):
        cr.mediation(outcome, mediator, "surgery")
