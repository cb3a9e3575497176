"""Maps, trees and surfaces, against R, closed forms and dense algebra."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats
from support import data_set, reference

import credibly as cr
from credibly.formula.areas import scaling_factors
from credibly.model import BlockDraws

CASES = {case["name"]: case for case in reference("structured.json")}
MATRICES = {
    "offspring": {"A": Path(__file__).parents[1] / "data" / "offspring_tree.csv.gz"},
    "sids": {"W": cr.datasets.load("sids_neighbours")},
}
rng = np.random.default_rng(0)


@cache
def real(name):
    case = CASES[name]
    options = {"family": case["family"], "matrices": MATRICES.get(name), "seed": 1}
    return cr.fit(case["formula"], data_set(case["data"]), **options)


@pytest.mark.parametrize("name", CASES)
def test_real_models_agree_with_r(name):
    case, fit = CASES[name], real(name)
    slack, summary = 2 if case.get("small") else 1, fit.summary()
    assert fit.trouble is None
    for key, own in case.get("parameters", {}).items():
        assert abs(summary.loc[key, "mean"] - own["estimate"]) < 0.4 * slack * own["se"]
        assert summary.loc[key, "sd"] == pytest.approx(own["se"], rel=0.2 * slack)
    sds = summary[summary.index.str.startswith("sd(")]
    for (_, row), estimate in zip(sds.iterrows(), case.get("group_sds", []), strict=False):
        assert row["lower"] < estimate < row["upper"]
    if "curve" in case:
        grid = pd.DataFrame(case["curve"])
        draws = fit.expected(grid).values
        assert (abs(draws.mean(axis=0) - grid["estimate"]) < slack * grid["se"]).all()


def labelled(values):
    return pd.DataFrame(values, *[[f"s{k:02}" for k in range(len(values))]] * 2)


def block_of(formula, data, **matrices):
    fit = cr.fit(formula, data, matrices=matrices, prior_only=True, chains=1, draws=1, seed=1)
    return fit.model.latent[0]


def covariance_of(structure, *hyperparameters):
    """The levels' covariance and the log determinant, as an engine would find them."""
    parts = zip(structure.weights(*hyperparameters), structure.free_matrices, strict=True)
    precision, basis = sum(w * m.toarray() for w, m in parts), structure.null_space
    basis = np.eye(len(precision)) if basis is None else basis.toarray()
    return basis @ np.linalg.solve(precision, basis.T), np.linalg.slogdet(precision)[1]


def assert_conditionals(structure, covariance, *hyperparameters):
    effects, precision = rng.normal(size=(len(covariance), 1, 1)), np.linalg.inv(covariance)
    means, variances = structure.given_others(effects, *(np.array([h]) for h in hyperparameters))
    assert_allclose(variances[:, 0], 1 / precision.diagonal(), rtol=1e-4)
    pull = precision @ effects.ravel() / precision.diagonal()
    assert_allclose(means.ravel(), effects.ravel() - pull, atol=1e-4)


def pedigree(size):
    a = np.eye(size)
    for i in range(10, size):
        sire, dam = rng.choice(i, 2, replace=False)
        a[i, :i] = a[:i, i] = (a[sire, :i] + a[dam, :i]) / 2
        a[i, i] = 1 + a[sire, dam] / 2
    return a


def tree(tips, depth=0.0):
    """Brownian motion on a tree with uneven tips and several branches at a node."""
    if tips == 1:
        return np.array([[depth + rng.uniform(0.1, 5)]])
    parts = [len(part) for part in np.array_split(range(tips), min(tips, rng.integers(2, 4)))]
    below = linalg.block_diag(*(tree(n, depth + rng.uniform(0.1, 5)) for n in parts))
    return np.maximum(below, depth)


COVARIANCES = {
    "pedigree": (pedigree(90), True),
    "pedigree in six digits": (pedigree(90).round(6), True),
    "tree": (tree(90), True),
    "tree with a root": (tree(90, 3.0), True),
    "markers": (np.cov(rng.normal(size=(90, 300))), False),
}


@pytest.mark.parametrize("seen", [slice(None), slice(10, None)])
@pytest.mark.parametrize("kind", COVARIANCES)
def test_a_known_covariance_is_kept_and_is_sparse_where_it_can_be(kind, seen):
    a, is_sparse = COVARIANCES[kind]
    order = rng.permutation(90)
    data = pd.DataFrame({"g": labelled(a).index[seen]}).assign(y=lambda d: rng.normal(size=len(d)))
    block = block_of("y ~ (1 | gr(g, cov = A))", data, A=labelled(a).iloc[order, order[::-1]])
    structure = block.term.structure
    assert_allclose(
        covariance_of(structure)[0], a[seen, seen], atol=1e-3 if "six" in kind else 1e-9
    )
    assert (structure.free_matrices[0].nnz < 900) == is_sparse
    assert_conditionals(structure, a[seen, seen])


def test_new_species_are_drawn_given_their_relatives():
    """With a correlation of 0.5 to an effect of 2, and an sd of 1: mean 1 and variance 0.75."""
    a = np.eye(4)
    a[0, 2:] = a[2:, 0] = 0.5
    a[2, 3] = a[3, 2] = 0.8
    data = pd.DataFrame({"g": ["s00", "s01"] * 3, "y": rng.normal(size=6)})
    fit = cr.fit("y ~ (1 | gr(g, cov = A))", data, matrices={"A": labelled(a)}, prior_only=True)
    (block,), size = fit.model.latent, 40_000
    draws = BlockDraws(np.ones((1, size)), np.full((2, 1, size), 2.0), np.ones((1, 1, size)))
    columns = fit.design.apply(pd.DataFrame({"g": ["s02", "s03"]})).rows.columns[block.key]
    new = block.contribution(columns, draws, 1)
    assert_allclose(new.mean(axis=1), 1, atol=4 * np.sqrt(0.75 / size))
    assert_allclose(np.cov(new), [[0.75, 0.55], [0.55, 0.75]], atol=4 * np.sqrt(2 / size))
    with pytest.raises(cr.DataError, match="A lacks 1 level of g: 'dodo'"):
        fit.predict(pd.DataFrame({"g": ["s00", "dodo"]}))


def test_the_scale_of_a_covariance_moves_only_its_sd():
    a = labelled(tree(12))
    data = pd.DataFrame({"g": [*a.index] * 3, "y": rng.poisson(3, 36)})
    options = {"family": "poisson", "prior_only": True, "seed": 1, "priors": {}}
    one, other = (
        cr.fit("y ~ (1 | gr(g, cov = A))", data, matrices={"A": a * times}, **options)
        for times in (1, 100)
    )
    assert_allclose(one.draws().iloc[:, -1], 10 * other.draws().iloc[:, -1])
    with np.errstate(over="ignore"):
        assert_allclose(*(f.expected(data[:1], "new").values.clip(0, 1e9) for f in (one, other)))


def test_a_species_can_have_related_and_unrelated_effects():
    a = labelled(tree(12))
    data = pd.DataFrame({"g": [*a.index] * 3, "y": rng.normal(size=36)})
    fit = cr.fit("y ~ (1 | gr(g, cov = A)) + (1 | g)", data, matrices={"A": a}, prior_only=True)
    assert [*fit.priors][-2:] == ["sd(gr(g, cov = A):Intercept)", "sd(g:Intercept)"]


def laplacian(pairs, size):
    w = sparse.coo_array((np.ones(len(pairs)), tuple(np.transpose(pairs))), (size, size)).toarray()
    return np.diag((w + w.T).sum(axis=1)) - w - w.T


def test_scaling_factors_are_those_of_the_generalised_inverse():
    path = sparse.csr_array(laplacian([(0, 1), (1, 2)], 3))
    assert scaling_factors(path, np.zeros(3, int)) == pytest.approx([0.4093], abs=1e-4)
    cells = np.arange(300).reshape(20, 15)
    pairs = [*zip(cells[1:].flat, cells[:-1].flat, strict=True)]
    grid = laplacian([*pairs, *zip(cells[:, 1:].flat, cells[:, :-1].flat, strict=True)], 300)
    expected = stats.gmean(np.linalg.pinv(grid).diagonal())
    assert scaling_factors(sparse.csr_array(grid), np.zeros(300, int)) == pytest.approx([expected])


def test_a_map_can_have_islands_several_parts_and_areas_with_no_rows():
    parts = [laplacian([(0, 1), (1, 2)], 3), laplacian([(0, 1), (1, 2), (2, 0), (2, 3)], 4)]
    inverses = [np.linalg.pinv(part) for part in parts]
    field = linalg.block_diag(*(g / stats.gmean(g.diagonal()) for g in inverses), 1)
    w = labelled(1 * (linalg.block_diag(*parts, 0) < 0))
    data = pd.DataFrame({"area": w.index[[0, 1, 2, 3, 4, 5, 7]], "y": rng.normal(size=7)})
    term = block_of("y ~ car(W, area)", data, W=w).term
    order = w.index.get_indexer(term.levels)
    found = {share: covariance_of(term.structure, share) for share in (0.2, 0.9)}
    for share, (covariance, _) in found.items():
        expected = (share * field + (1 - share) * np.eye(8))[order][:, order]
        assert_allclose(covariance, expected, atol=1e-12)
        assert_conditionals(term.structure, expected, share)
    determinants = [term.structure.log_determinant(share) - found[share][1] for share in found]
    assert determinants[0] == pytest.approx(determinants[1])
    draws = term.structure.correlate(rng.normal(size=(14, 1, 20_000)), np.full((1, 20_000), 0.9))
    assert_allclose(np.cov(draws[:, 0]), found[0.9][0], atol=0.07)


def test_leave_one_out_takes_an_area_given_the_others():
    """With known parameters and one row to an area, it is a conditional normal."""
    a = np.exp(-np.abs(np.subtract.outer(*[np.arange(30)] * 2)) / 5)
    v = a + 0.01 * np.eye(30)
    data = pd.DataFrame({"g": labelled(a).index, "y": rng.multivariate_normal(np.zeros(30), v)})
    priors = {"Intercept": "normal(0, 0.001)", "sd(g:Intercept)": "normal(1, 0.001)"}
    formula = "y | se(s) ~ (1 | gr(g, cov = A))"
    fit = cr.fit(formula, data.assign(s=0.1), matrices={"A": labelled(a)}, priors=priors, seed=1)
    precision = np.linalg.inv(v)
    errors, sds = precision @ data["y"] / precision.diagonal(), precision.diagonal() ** -0.5
    loo = cr.loo(fit)
    assert_allclose(loo.pointwise["elpd"], stats.norm(0, sds).logpdf(errors), atol=0.05)


def test_a_map_needs_few_refits_once_each_area_is_integrated_out():
    plain = cr.stats.psis_loo(real("sids").log_lik().values).pointwise["pareto_k"]
    assert 3 * (cr.loo(real("sids")).pointwise["pareto_k"] > 0.7).sum() < (plain > 0.7).sum()


def matern52(r):
    return (1 + np.sqrt(5) * r + 5 * r**2 / 3) * np.exp(-np.sqrt(5) * r)


@pytest.mark.parametrize(
    ("term", "kernel"),
    [
        ("gp(x)", lambda r: np.exp(-(r**2) / 2)),
        ("gp(x, z)", lambda r: np.exp(-(r**2) / 2)),
        ("gp(x, z, cov = 'matern52')", matern52),
        ("gp(x, cov = 'matern32')", lambda r: (1 + np.sqrt(3) * r) * np.exp(-np.sqrt(3) * r)),
    ],
)
def test_a_process_has_its_kernel_in_the_units_of_the_data(term, kernel):
    data = pd.DataFrame(rng.uniform(0, [3000, 2000, 1], (40, 3)) + 5e5, columns=["x", "z", "y"])
    priors = {f"lscale({term.split(', cov')[0].rstrip(')')}))": "normal(600, 1)"}
    fit = cr.fit(f"y ~ {term}", data, priors=priors, prior_only=True, draws=5, seed=1)
    (block,), places = fit.model.latent, data[["x", "z"] if "z" in term else ["x"]].to_numpy()
    z, (covariance, log_det) = (
        fit.model.rows.columns[block.key].values,
        covariance_of(block.term.structure, 600.0),
    )
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    assert_allclose(z @ covariance @ z.T, kernel(distances / 600), atol=0.02)
    assert block.term.structure.log_determinant(600.0) == pytest.approx(log_det)


def test_a_basis_grows_until_it_suits_the_length_scale():
    x = np.linspace(0, 100, 250)
    covariance = np.exp(-(np.subtract.outer(x, x) ** 2) / 2 / 2.5**2) + 0.01 * np.eye(250)
    y = np.random.default_rng(1).multivariate_normal(np.zeros(250), covariance)
    fit = cr.fit("y ~ gp(x)", {"x": x, "y": y}, draws=500, seed=1)
    lower, upper = fit.summary(0.999).loc["lscale(gp(x))", ["lower", "upper"]]
    assert lower < 2.5 < upper
    first = cr.fit("y ~ gp(x)", {"x": x, "y": y}, prior_only=True, draws=100, seed=1)
    assert fit.model.latent[0].term.box.frequency > 2 * first.model.latent[0].term.box.frequency


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_detail_that_is_finer_than_the_first_basis_is_not_taken_for_noise(family):
    x, noise = np.arange(56.0), np.random.default_rng(1)
    truth = 2 + np.sin(1.25 * x)
    y = noise.poisson(np.exp(truth)) if family == "poisson" else noise.normal(truth, 0.2)
    fit = cr.fit("y ~ gp(x)", {"x": x, "y": y}, family=family, draws=500, seed=1)
    assert np.corrcoef(fit.expected().values.mean(axis=0), truth)[0, 1] > 0.8


def test_fine_detail_is_found_beside_correlated_errors():
    x = np.arange(56.0)
    y = np.random.default_rng(1).normal(2 + np.sin(1.25 * x), 0.2)
    fit = cr.fit("y ~ gp(x) + ar(x)", {"x": x, "y": y}, draws=250, seed=1)
    assert fit.summary().loc["sigma", "median"] < 0.35


def test_fine_detail_is_found_in_a_curves_parameter():
    x, z = np.arange(168) / 3, np.tile([-2, 1.5, 2, -1.5], 42)
    y = np.random.default_rng(1).normal(z * (2 + np.sin(1.25 * x)), 1)
    options = {"priors": {"a_Intercept": "normal(0, 5)"}, "draws": 250, "seed": 1}
    fit = cr.fit("y ~ nl(a * z); a ~ gp(x)", {"x": x, "y": y, "z": z}, **options)
    assert fit.summary().loc["sigma", "median"] < 1.2


def test_a_process_that_its_basis_cannot_follow_is_refused():
    x = np.r_[np.linspace(0, 10, 39), 40]
    data = {"x": x, "y": np.sin(4 * x) + np.random.default_rng(1).normal(0, 0.1, 40)}
    priors = {"lscale(gp(x))": "lognormal(-1, 0.2)"}
    with pytest.raises(cr.ModelError, match=r"cannot follow.* write gp\(x, k = \d+\)") as raised:
        cr.fit("y ~ gp(x)", data, priors=priors, seed=1)
    remedy = re.search(r"gp\(x, k = \d+\)", str(raised.value))[0]
    fit = cr.fit(f"y ~ {remedy}", data, priors=priors, seed=1)
    assert fit.summary().loc["sigma", "median"] < 0.2


def test_a_rough_kernel_gets_the_waves_that_it_needs():
    places = pd.DataFrame(np.random.default_rng(1).uniform(size=(30, 3)), columns=["x", "z", "y"])
    fit = cr.fit("y ~ gp(x, z, cov = 'matern32')", places, prior_only=True, draws=100, seed=1)
    length = fit.summary().filter(like="lscale", axis=0)["median"].item()
    assert length * fit.model.latent[0].term.box.frequency > 0.7 * 8


def test_means_are_for_the_areas_of_the_map():
    sids, pairs = cr.datasets.load("sids"), cr.datasets.load("sids_neighbours")
    fit = cr.fit("deaths ~ car(W, area)", sids, family="poisson", matrices={"W": pairs}, seed=1)
    means = cr.means(fit)
    # Given the areas, the total is known as well as any Poisson count is.
    total, (mean, sd) = sids["deaths"].sum(), means.summary()[["mean", "sd"]].iloc[0] * len(sids)
    assert (mean, sd) == (pytest.approx(total, rel=0.01), pytest.approx(total**0.5, rel=0.1))
    assert "for those areas" in " ".join(str(means).split())


def test_a_process_does_not_predict_past_its_boundary(tmp_path):
    real("topo_gp").save(tmp_path / "fit.nc")
    loaded, near = cr.load(tmp_path / "fit.nc"), pd.DataFrame({"x": [6.8], "y": [3]})
    assert_allclose(loaded.expected(near).values, real("topo_gp").expected(near).values)
    with pytest.raises(cr.DataError, match=r"x is 9 in row 0, which is past .* gp\(x, y, c = 2\)"):
        loaded.predict(near.assign(x=9))


def test_a_tensor_product_ignores_its_units_and_finds_the_smoother_axis():
    data = pd.DataFrame(rng.uniform(0, 1, (200, 2)), columns=["x", "z"])
    truth = np.sin(6 * data["x"]) * (1 + 2 * data["z"])
    data["y"] = rng.normal(truth, 0.3)
    fit = cr.fit("y ~ te(x, z)", data, draws=500, seed=1)
    assert np.sqrt(np.mean((fit.expected().values.mean(axis=0) - truth) ** 2)) < 0.12
    assert fit.summary().loc["share(te(x, z))", "median"] > 0.9
    other = cr.fit("y ~ te(x, z)", data.assign(z=1e4 * data["z"] + 7), prior_only=True, draws=1)

    def prior_covariance(model):
        z = model.rows.columns[model.latent[0].key].values
        return z @ covariance_of(model.latent[0].term.structure, 0.3)[0] @ z.T

    assert_allclose(prior_covariance(other.model), prior_covariance(fit.model), atol=1e-6)


def test_a_coefficient_can_vary_along_another_column():
    x, z = rng.uniform(0, 6, 300), rng.normal(2, 1, 300)
    data = pd.DataFrame({"x": x, "z": z, "y": rng.normal(1 + np.sin(x) * z, 0.5)})
    fit, at = cr.fit("y ~ s(x, by = z)", data, draws=500, seed=1), np.array([1.5, 3, 4.5])
    slopes = cr.effects(fit, "z", by={"x": at}).values
    assert (np.abs(slopes.mean(axis=1) - np.sin(at)) < 4 * slopes.std(axis=1)).all()
    assert slopes.std(axis=1).max() < 0.06
    flat = fit.expected(pd.DataFrame({"x": at, "z": 0})).values
    assert_allclose(flat, flat[:, [0, 0, 0]], atol=1e-9)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("car(W)", "as in car\\(W, area\\)"),
        ("car(W, g, type = 'escar')", "the one type is 'bym2'"),
        ("car(V, g)", "needs the matrix 'V', which was not given"),
        ("gr(g, cov = W)", "after the bar of a group term"),
        ("(1 | gr(g, by = x))", "after the bar of a group term"),
        ("gp(x, by = g)", "takes k, c and cov"),
        ("gp(x, I(1000 * z))", "For unlike units, write te"),
        ("gp(x, cov = 'rough')", "cov must be one of"),
        ("te(x)", "give two columns"),
        ("te(x, z) + s(z, x)", "the same curve"),
        ("te(x, z, k = 30)", "only 20 distinct values"),
        ("x:gp(z)", "cannot be part of another term"),
    ],
)
def test_a_term_that_cannot_be_built_is_refused(term, message):
    data = pd.DataFrame(rng.normal(size=(20, 3)), columns=["x", "z", "y"]).assign(g=[0, 1] * 10)
    with pytest.raises(cr.CrediblyError, match=message):
        cr.fit(f"y ~ {term}", data, matrices={"W": pd.DataFrame([[0, 1], [1, 0]])})
