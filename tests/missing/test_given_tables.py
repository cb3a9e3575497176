"""A list of tables that were imputed elsewhere."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr


def tables_with_means(*means):
    """Each has 400 rows with an sd of 10, and so a standard error of 0.5."""
    noise = np.random.default_rng(0).normal(size=400)
    return [pd.DataFrame({"y": m + 10 * (noise - noise.mean()) / noise.std(ddof=1)}) for m in means]


@pytest.fixture
def completed():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    first = pd.DataFrame({"y": rng.normal(x), "x": x, "f": rng.choice(["a", "b"], 100)})
    tables = [first.copy() for _ in range(5)]
    for each in tables:
        each.loc[:19, "x"] = rng.normal(first["y"][:20] / 2, 0.7)
        each.loc[10:29, "f"] = rng.choice(["a", "b"], 20)
        each.loc[90:, "y"] = rng.normal(x[90:])
    return tables


@pytest.mark.parametrize("engine", ["auto", "nuts"])
def test_few_tables_follow_rubins_rules_and_rhat_is_within_a_table(engine):
    fit = cr.fit("y ~ 1", tables_with_means(1, 2, 3), seed=1, engine=engine)
    found = fit.summary().loc["Intercept"]
    assert found["mean"] == pytest.approx(2, abs=0.05)
    assert found["sd"] == pytest.approx(1.258, rel=0.03)
    assert found["rhat"] < 1.01
    assert fit.trouble is None
    assert "3 imputations are too few" in " ".join(str(fit).split())


def test_the_estimates_are_those_of_separate_fits_pooled(completed):
    each = [cr.fit("y ~ x + f", table, seed=1).summary() for table in completed]
    means, sds = (np.array([found[name] for found in each]) for name in ("mean", "sd"))
    found = cr.fit("y ~ x + f", completed, seed=1).summary()
    rubin = np.sqrt((sds**2).mean(axis=0) + 1.2 * means.var(axis=0, ddof=1))
    assert (np.abs(found["mean"] - means.mean(axis=0)) < 0.08 * rubin).all()
    assert found["sd"].to_numpy() == pytest.approx(rubin, rel=0.06)


def test_an_imputed_outcome_is_not_scored_and_the_list_survives_saving(completed, tmp_path):
    fit = cr.fit("y ~ x + f", [completed[0], *(t[::-1] for t in completed[1:])], seed=1)
    assert fit.data.isna().sum().to_dict() == {"y": 10, "x": 20, "f": pytest.approx(19, abs=1)}
    assert cr.loo(fit).row_elpd[90:] == pytest.approx(0, abs=1e-9)
    fit.save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.update(". ~ x").draws(), fit.update(". ~ x").draws())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.iloc[1:], "the first has 100 rows and table 6 has 99"),
        (lambda d: d.assign(x=d["x"].mask(d.index == 3)), "'x' is missing in row 3 of some tables"),
        (
            lambda d: d.assign(f=d["f"].mask(d.index == 3, "c")),
            "level 'c' is in some of the tables",
        ),
    ],
)
def test_tables_that_are_no_imputations_of_one_are_refused(completed, change, words):
    with pytest.raises(cr.CrediblyError, match=words):
        cr.fit("y ~ x + f", [*completed, change(completed[0])])
