"""Every kind of term, in the mean and in sigma, crossed with every feature."""

import html
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import random_walk  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal

import credibly as cr
from credibly.formula.correlation import CORRELATIONS
from credibly.formula.latent import KINDS
from credibly.model import correlation
from credibly.scoring.cross_validation import row_folds

rng = np.random.default_rng(0)
G, T = np.divmod(np.arange(120), 10)
X, Z = rng.uniform(-1, 1, (2, 120))
ETA = 1 + 0.5 * X + 0.4 * np.sin(3 * X) + rng.normal(0, 0.3, 12)[G] + 0.3 * np.cos(T / 2)
# Every model takes z to be straight, which is the fault for check to find.
ETA += 2 * Z**2
DATA = pd.DataFrame({"g": G, "t": T, "x": X, "z": Z, "y": ETA + rng.normal(0, 0.5, 120)})
DATA["count"] = rng.poisson(np.exp(ETA))
DATA["id"], DATA["visit"] = np.divmod(np.arange(120), 3)
# Fitted and new groups, at fitted and new times.
NEW = pd.DataFrame({"g": [0, 3, 99, 5], "t": [2, 10, 4, 12], "x": [-0.5, 0.1, 0.7, 1.2], "z": 0})
NEW = NEW.assign(id=[0, 3, 99, 99], visit=[0, 1, 2, 0])

# By the function that writes each kind of latent term or correlation.
LATENT = {"|": "(x | g)", "s": "s(x, k = 6)", "rw": "rw(t)"}
LATENT |= {
    "gr": "(x | gr(g, cov = A))",
    "car": "car(W, g)",
    "gp": "gp(t, c = 2)",
    "ar": "ar(t, latent = TRUE)",
    "te": "te(x, t, k = 3)",
}
LAGS, LABELS = np.abs(np.subtract.outer(*[np.arange(13)] * 2)), [*range(12), 99]
MATRICES = {
    "A": pd.DataFrame(0.5**LAGS, LABELS, LABELS),
    "W": pd.DataFrame(LAGS == 1, LABELS, LABELS),
}
CORRELATED = {"ar": "ar(t, g)", "unstr": "unstr(visit, id)"}
PLACES = {
    "mean": ("y ~ x + z + {}", "gaussian"),
    "log mean": ("count ~ x + z + {}", "poisson"),
    # A lognormal's mean depends on its sigma.
    "sigma": ("exp(y) ~ x + z; sigma ~ {}", "lognormal"),
}
MODELS = [(term, place) for term in LATENT.values() for place in PLACES]
MODELS += [(term, "mean") for term in CORRELATED.values()]
MODELS += [("s(x, by = t, k = 4)", "mean"), ("(1 | p | g); sigma ~ (1 | p | g)", "mean")]
MODELS += [("ar(t, g, p = 2); sigma ~ x", "mean"), ("ar(t, g, p = 2)", "log mean")]
MODELS += [("(1 | g) + unstr(visit, id); sigma ~ x", "mean")]


@cache
def fitted(term, place):
    formula, family = PLACES[place]
    return cr.fit(formula.format(term), DATA, family=family, matrices=MATRICES, draws=500, seed=1)


def average(fit, groups, **setting):
    """Each draw's mean over the fitted rows, with some columns changed."""
    return fit.expected(DATA.assign(**setting), groups=groups).values.mean(axis=1)


def populations(fit):
    """The average over new groups of exp(sigma² / 2) is infinite, and is refused."""
    return [True, False] + ["new"] * (fit.family != "lognormal")


def means_are_averages_of_expected(fit, term, tmp_path):
    for groups in populations(fit):
        for name, value in [("x", 0.3), *[("t", 4), ("t", 12)] * (term == "rw(t)")]:
            found = cr.means(fit, {name: [value]}, groups=groups).values[0]
            assert_allclose(found, average(fit, groups, **{name: value}), rtol=1e-5)


def slopes_are_finite_differences(fit, term, tmp_path):
    for groups in populations(fit):
        above, below = (average(fit, groups, x=X + side) for side in (1e-4, -1e-4))
        found = cr.effects(fit, "x", groups=groups).values[0]
        assert_allclose(found, (above - below) / 2e-4, rtol=1e-4, atol=1e-6)


def a_loaded_fit_predicts_the_same(fit, term, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.draws(), fit.draws())
    assert_array_equal(loaded.predict(NEW).values, fit.predict(NEW).values)
    exported = loaded.to_arviz(log_lik=False, predictive=False).posterior
    assert sum(name.startswith("effects(") for name in exported) == len(fit.model.latent)


def kfold_scores_rows_by_a_fit_to_the_others(fit, term, tmp_path):
    folds = row_folds(fit, 2, 0).folds
    scores = cr.kfold(fit, 2)
    found = scores.pointwise["elpd"][folds == 0].sum()
    # With ar(), new rows are predicted from the fitted rows around them, as held-out rows are.
    log_lik = fit.update(data=DATA[folds == 1]).log_lik(DATA[folds == 0]).values
    assert found == pytest.approx(
        np.log(np.exp(log_lik).mean(axis=0)).sum(), abs=4 * np.sqrt(2) * scores.draws_error
    )


def check_finds_a_planted_fault(fit, term, tmp_path):
    (finding,) = (each for each in cr.check(fit).findings if each.name == "nonlinearity")
    assert " z" in finding.message


def describe_names_the_term_and_gives_the_effect(fit, term, tmp_path):
    text = " ".join(str(cr.describe(fit, groups=True)).split())
    words = {
        "unstr": "unstructured",
        "|": "varied by g",
        "car": "varied by g",
        "ar(": "autoregression",
    }
    assert next((each for key, each in words.items() if key in term), f"term {term}") in text
    assert " x " in text.partition("Methods")[0]


def a_predictor_raises_for_missing_columns(fit, term, tmp_path):
    model = fit.model
    for block in model.latent or [model.mean.coefficients]:
        columns = {key: each for key, each in model.rows.columns.items() if key != block.key}
        with pytest.raises(RuntimeError, match=block.key):
            model.parameters_at(replace(model.rows, columns=columns), fit.posterior, 0)


FEATURES = [
    means_are_averages_of_expected,
    slopes_are_finite_differences,
    a_loaded_fit_predicts_the_same,
    kfold_scores_rows_by_a_fit_to_the_others,
    check_finds_a_planted_fault,
    describe_names_the_term_and_gives_the_effect,
    a_predictor_raises_for_missing_columns,
]


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize(("term", "place"), MODELS)
def test_every_term_has_every_feature(term, place, feature, tmp_path):
    feature(fitted(term, place), term, tmp_path)


@pytest.mark.parametrize("term", [*LATENT.values(), *CORRELATED.values()])
def test_every_term_is_plotted_reported_and_kept_by_advice(term, tmp_path):
    fit = fitted(term, "mean")
    assert cr.plot.regression(fit, "x").lines
    cr.report(fit, tmp_path / "report.html")
    assert term in html.unescape((tmp_path / "report.html").read_text("utf-8"))
    suggestion = cr.suggest(fit, rounds=1)
    best = suggestion.fits[suggestion.winner].formula
    assert term in best
    assert "poly(z, 2)" in best
    if term in CORRELATED.values():
        with pytest.raises(cr.CrediblyError, match="rules out"):
            cr.select(fit)


def test_select_keeps_a_term_that_the_package_does_not_have():
    assert cr.select(fitted("rw(t)", "mean")).formula == "y ~ x + rw(t)"


def test_no_kind_of_term_is_missing_here():
    assert LATENT.keys() == KINDS.keys()
    assert CORRELATED.keys() == CORRELATIONS.keys() == correlation.CORRELATIONS.keys()
