"""Leave-one-out with a row's own groups integrated out."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp

import credibly as cr
from credibly.scoring.leave_one_out import left_out, left_out_means

ROWS = np.arange(24)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(10), [1, 1, 1, 2, 2, 2, 3, 3, 4, 5])
    effect, x = rng.normal(size=10)[g], rng.normal(size=24)
    return pd.DataFrame(
        {
            "g": g,
            "h": ROWS % 7,
            "id": ROWS,
            "t": ROWS + ROWS // 5,
            "x": x,
            "w": 1 + ROWS % 2,
            "y": effect + rng.normal(0, 0.5, 24),
            "count": rng.poisson(np.exp(3 + effect)),
            "zeros": rng.poisson(np.exp(1 + effect)) * (rng.random(24) < 0.7),
            "event": 1 * (rng.random(24) < expit(2 * effect + x)),
        }
    )


def integrated(fit):
    """Rows x draws of each row's log density given the others."""
    groups, found = fit.predictions().own_groups, np.full(fit.log_lik().shape[::-1], np.nan)
    for clusters in groups.clusters(ROWS[:0]):
        y = fit.observed.to_numpy()[clusters.rows]
        found[clusters.rows] = groups.integrated(clusters).log_density(y)
    return found


def conditional_normal(errors, covariance):
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(
        precision @ errors / np.diag(precision), scale=np.diag(precision) ** -0.5
    )


@pytest.mark.parametrize(
    ("terms", "weights"),
    [
        ("(1 | g)", None),
        ("(x | g)", "w"),
        ("(1 | g) + (1 | id)", None),
        ("(1 | g) + (1 | h)", "w"),
        ("(x | g) + ar(t, g)", None),
    ],
)
def test_the_closed_form_is_the_conditional_normal(rows, terms, weights):
    fit = cr.fit(f"y ~ x + {terms}", rows, weights=weights, draws=5, seed=1)
    data = rows.loc[ROWS.repeat(rows["w"])] if weights else rows
    z = np.column_stack([np.ones(len(data)), data["x"]])
    same = {name: np.equal.outer(*[data[name].to_numpy()] * 2) for name in ("g", "h", "id")}
    lag = np.abs(np.subtract.outer(*[data["t"].to_numpy()] * 2))
    for values, (_, draw) in zip(integrated(fit).T, fit.draws().iterrows(), strict=True):
        noise = np.eye(len(data))
        if "ar" in draw:
            noise = draw["ar"] ** lag / (1 - draw["ar"] ** 2) * same["g"]
        covariance = draw["sigma"] ** 2 * noise
        for name, together in same.items():
            sds = [draw.get(f"sd({name}:{effect})", 0) for effect in ("Intercept", "x")]
            cor = draw.get(f"cor({name}:Intercept,x)", 0)
            covariance += together * (z @ (np.outer(sds, sds) * [[1, cor], [cor, 1]]) @ z.T)
        errors = data["y"].to_numpy() - z @ draw[["Intercept", "x"]].to_numpy()
        assert_allclose(values[data.index], conditional_normal(errors, covariance), atol=1e-6)


def test_a_series_may_run_through_several_groups(rows):
    """The other groups keep their effects."""
    fit = cr.fit("y ~ (1 | g) + ar(t)", rows, draws=2, seed=1)
    lag = np.abs(np.subtract.outer(*[rows["t"].to_numpy()] * 2))
    each = zip(integrated(fit).T, fit.residuals().values, fit.draws().iterrows(), strict=True)
    for values, residuals, (_, draw) in each:
        noise = draw["sigma"] ** 2 * draw["ar"] ** lag / (1 - draw["ar"] ** 2)
        for own in np.equal.outer(range(10), rows["g"].to_numpy()):
            errors = np.where(own, rows["y"] - draw["Intercept"], residuals)
            covariance = noise + draw["sd(g:Intercept)"] ** 2 * np.outer(own, own)
            assert_allclose(values[own], conditional_normal(errors, covariance)[own], atol=1e-6)


def _zero_inflated(y, rate, zi):
    return np.log(zi * (y == 0) + (1 - zi) * stats.poisson.pmf(y, rate))


# With every parameter pinned, a row's density given the others is a sum over a grid of a and b.
GRIDS = {
    "count ~ (1 | g)": (
        {"family": "poisson", "weights": "w"},
        {"Intercept": 3, "sd(g:Intercept)": 1},
        lambda row, a, b: stats.poisson.logpmf(row["count"], np.exp(3 + a)),
    ),
    "event | trials(1) ~ (x || g)": (
        {"family": "binomial", "link": "probit"},
        {"Intercept": 0.2, "sd(g:Intercept)": 2, "sd(g:x)": 1},
        lambda row, a, b: stats.norm.logcdf((2 * row.event - 1) * (0.2 + 2 * a + b * row.x)),
    ),
    "y ~ (1 | g)": (
        {"family": "student_t"},
        {"Intercept": 0.1, "sd(g:Intercept)": 1, "sigma": 0.2, "nu": 3},
        lambda row, a, b: stats.t.logpdf(row.y, 3, 0.1 + a, 0.2),
    ),
    "y ~ (1 | g); sigma ~ (1 | g)": (
        {},
        {
            "Intercept": 0.1,
            "sd(g:Intercept)": 1,
            "sigma_Intercept": -0.5,
            "sd(g:sigma_Intercept)": 0.4,
        },
        lambda row, a, b: stats.norm.logpdf(row.y, 0.1 + a, np.exp(-0.5 + 0.4 * b)),
    ),
    "zeros ~ 1; zi ~ (1 | g)": (
        {"family": "zero_inflated_poisson"},
        {"Intercept": 1, "zi_Intercept": -1, "sd(g:zi_Intercept)": 2},
        lambda row, a, b: _zero_inflated(row.zeros, np.e, expit(-1 + 2 * a)),
    ),
}


def pinned(formula, rows):
    options, values, _ = GRIDS[formula]
    priors = {name: f"normal({value}, 0.001)" for name, value in values.items()}
    return cr.fit(formula, rows, priors=priors, seed=1, **options)


@pytest.mark.parametrize("formula", GRIDS)
def test_any_family_agrees_with_a_fine_grid(rows, formula):
    options, _, log_density = GRIDS[formula]
    a, b = np.meshgrid(np.linspace(-6, 6, 601), np.linspace(-5, 5, 41))
    each = np.array([log_density(row, a, b) for _, row in rows.iterrows()])
    copies = rows["w"].to_numpy() if "weights" in options else np.ones(24)
    expected = []
    for row, g in rows["g"].items():
        joint = np.tensordot(copies * (rows["g"] == g), each, 1) - (a**2 + b**2) / 2
        expected.append(logsumexp(joint) - logsumexp(joint - each[row]))
    result = cr.loo(pinned(formula, rows))
    assert (result.pointwise["method"] == "integrated").all()
    assert_allclose(result.row_elpd, expected, atol=0.05)
    assert result.elpd == pytest.approx(copies @ expected, abs=4 * result.mcse)
    assert result.mcse < 0.1


def test_the_mean_pit_and_crps_are_those_of_the_grid(rows):
    predictions = pinned("count ~ (1 | g)", rows).predictions()
    for_plots, found = left_out_means(predictions), left_out(predictions).scores
    a, counts = np.linspace(-6, 6, 601), np.arange(2000)
    rate = np.exp(3 + a)
    each, below = (
        f(k[:, None], rate)
        for f, k in [(stats.poisson.logpmf, rows["count"].to_numpy()), (stats.poisson.cdf, counts)]
    )
    for row, (g, y) in rows[["g", "count"]].iterrows():
        rest = (rows["w"] * (rows["g"] == g)).to_numpy() @ each - each[row] - a**2 / 2
        shares = np.exp(rest - logsumexp(rest))
        cdf = below @ shares
        assert found.mean[row] == for_plots[row] == pytest.approx(shares @ rate, rel=0.08)
        assert found.crps[row] == pytest.approx(((cdf - (counts >= y)) ** 2).sum(), rel=0.08)
        assert np.r_[0, cdf][y] - 0.03 < found.pit[row] < cdf[y] + 0.03


def test_nested_groups_agree_with_refits(rows):
    fit = cr.fit("count ~ (1 | g) + (1 | id)", rows, family="poisson", seed=1)
    found = cr.loo(fit).pointwise["elpd"]
    for row in (0, 3, 20):
        without = fit.update(data=rows.drop(row), priors=fit.priors, seed=2)
        expected = logsumexp(without.log_lik(rows.loc[[row]]).values, b=1 / 4000)
        assert found[row] == pytest.approx(expected, abs=0.15)


def test_an_effect_for_each_row_predicts_nothing(table):
    plain, grouped = (
        cr.fit(f, table.assign(id=table.index), seed=1) for f in ("y ~ x", "y ~ x + (1 | id)")
    )
    assert_allclose(*(cr.score(f)["estimate"][:5] for f in (grouped, plain)), rtol=0.02)
    assert cr.loo(grouped, "psis").elpd > cr.loo(plain).elpd + 2
    assert "For 50 rows, the own group's effects were integrated out" in str(cr.loo(grouped))


def test_widely_crossed_groups_are_integrated_a_row_at_a_time():
    """Each row then has the conditional normal, given the effects of the groups it is not in."""
    rng, row = np.random.default_rng(0), np.arange(60)
    data = pd.DataFrame({"g": row // 3, "h": row % 20})
    data["y"] = rng.normal(size=20)[data.g] + rng.normal(size=20)[data.h] + rng.normal(size=60)
    priors = {"Intercept": "normal(0, 0.001)"}
    priors |= dict.fromkeys(["sigma", "sd(g:Intercept)", "sd(h:Intercept)"], "normal(1, 0.001)")
    fit = cr.fit("y ~ (1 | g) + (1 | h)", data, priors=priors, seed=1)
    covariance = sum(np.equal.outer(k, k) for k in (row, row // 3, row % 20))
    expected = conditional_normal(data["y"].to_numpy(), covariance)
    result = cr.loo(fit)
    assert_allclose(result.row_elpd, expected, atol=0.1)
    assert result.elpd == pytest.approx(expected.sum(), abs=4 * result.mcse)


def test_mcse_is_the_spread_over_seeds():
    """Taking the rows' errors for independent gives under half of it."""
    rng, g = np.random.default_rng(5), np.arange(120) // 2
    data = {"g": g, "y": rng.normal(0, 1.5, 60)[g] + rng.normal(size=120)}
    results = [cr.loo(cr.fit("y ~ (1 | g)", data, draws=250, seed=seed)) for seed in range(20)]
    spread = np.std([result.elpd for result in results], ddof=1)
    assert np.mean([result.mcse for result in results]) == pytest.approx(spread, rel=0.4)


def test_an_executor_changes_nothing(rows):
    first, second = (pinned("count ~ (1 | g)", rows) for _ in range(2))
    with ThreadPoolExecutor(2) as pool:
        assert cr.loo(first, executor=pool).elpd == cr.score(second).loc["elpd", "estimate"]


def test_counts_that_clash_within_a_group_need_no_refit():
    """With the usual nodes their weights are heavy-tailed, by the noise of quadrature alone."""
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(1 + 1.2 * rng.normal(size=(30, 1))), (30, 2))
    y[:6] = [[24, 0], [39, 3], [50, 2], [0, 30], [2, 45], [28, 1]]
    table = pd.DataFrame({"y": y.ravel(), "g": np.arange(30).repeat(2)})
    fit = cr.fit("y ~ 1 + (1 | g)", table, family="poisson", seed=1)
    result = cr.loo(fit)
    assert set(result.pointwise["method"]) == {"integrated"}
    assert result.pointwise["pareto_k"].max() < 0.55
    draws, u = fit.draws(), np.linspace(-6, 6, 601)[:, None]
    rates = np.exp(draws["Intercept"].to_numpy() + u * draws["sd(g:Intercept)"].to_numpy())
    for group, counts in enumerate(y[:3]):
        own, other = (stats.poisson.pmf(count, rates) for count in counts)
        other *= np.exp(-(u**2) / 2)
        wanted = -np.log(np.mean(other.sum(axis=0) / (own * other).sum(axis=0)))
        assert abs(result.row_elpd[2 * group] - wanted) < 4 * result.psis.mcse[2 * group]
