"""Whatever an error says to write, runs."""

import re

import numpy as np
import pandas as pd
import pytest
from support import refusal

import credibly as cr


@pytest.fixture
def data(table):
    n, won = np.resize([4, 7, 9], 50), np.resize([0, 3, 1, 4, 2], 50)
    return table.assign(
        n=n,
        won=won,
        share=won / n,
        event=won % 2,
        half=won / 2,
        day=np.arange(50) // 3,
        answer=np.resize(["low", "mid", "high", "mid"], 50),
    )


def keywords(text):
    return dict(re.findall(r"(\w+)='(\w+)'", text))


BINOMIAL = {"family": "binomial"}
# What was written, its options, the proposal's pattern, and the formula that the proposal goes in.
FORMULAS = [
    ("share ~ x", BINOMIAL | {"weights": "n"}, r"write (round.*\)), with no weights", "{} ~ x"),
    ("won ~ x", BINOMIAL, r"trials: (.*?\)),", "{} ~ x"),
    ("answer ~ x", {"family": "bernoulli"}, r"event: (.*)\.$", "{} ~ x"),
    ("answer ~ x", {"family": "ordinal"}, r"as in (factor.*\)\))", "{} ~ x"),
    ("half ~ x", {"family": "ordinal"}, r"write (factor.*\))", "{} ~ x"),
    ("~ x + z", {}, r"~: (.*)\.$", "{}"),
    ("y x", {}, r"predictors: (.*)\.$", "{}"),
    ("y ~ x; sigma ~ x; sigma ~ z", {}, r"once: (.*)\.$", "{}"),
    ("y ~ x^2", {}, r"write (I.*)\.$", "y ~ {}"),
    ("y ~ x * x", {}, r"write (I.*)\.$", "y ~ {}"),
    ("y ~ x + 2", {}, r"as in (I.*)\.$", "y ~ {}"),
    ("y ~ x - z", {}, r"as in (I.*?\))", "y ~ {}"),
    ("y ~ x - z", {}, r"or (offset.*)\.$", "y ~ x + {}"),
    ("y ~ x + 1 | g", {}, r"brackets: (.*\)), not", "{}"),
    ("y ~ (0 | g)", {}, r"Write (.*)\.$", "y ~ {}"),
    ("y ~ offset()", {}, r"as in (.*)\.$", "y ~ {}"),
    ("y ~ poly(x, z)", {}, r"cross two as (.*\))", "y ~ {}"),
    ("y ~ x + ar(day)", {}, r"column: (ar.*?\))", "y ~ x + {}"),
    ("y ~ x + ar(day)", {}, r"write (ar.*\))", "y ~ x + {}"),
    ("y ~ I(g == x)", {}, r'with (== "a")', "y ~ I(g {})"),
    ("y ~ I(g == x)", {}, r"with (%in%.*\))", "y ~ I(g {})"),
]


@pytest.mark.parametrize(("written", "options", "pattern", "frame"), FORMULAS)
def test_a_proposed_formula_runs(data, written, options, pattern, frame):
    message = refusal(lambda: cr.fit(written, data, **options))
    found = re.search(pattern, message)
    assert found, message
    formula = frame.format(found[1])
    assert cr.fit(formula, data, family=options.get("family", "gaussian"), draws=50).n == 50


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("won | trials(n) ~ x", {}),
        ("event ~ x", BINOMIAL),
        ("won ~ x", {"family": "gamma"}),
        ("y ~ x", {"family": "poisson"}),
        ("share ~ x", {"family": "beta"}),
        ("I(y - 100) ~ x", {"link": "log"}),
        ("event ~ x", {"family": "bernoulli", "engine": "exact"}),
    ],
)
def test_a_proposed_option_runs(data, formula, options):
    proposed = keywords(refusal(lambda: cr.fit(formula, data, **options)))
    assert proposed
    assert cr.fit(formula, data, draws=50, **options | proposed).n == 50


def test_survey_weights_are_not_told_to_round(data):
    message = refusal(lambda: cr.fit("y ~ x", data, weights="t"))
    assert "use survey=Survey(weights=" in message
    assert "round" not in message
    assert len(cr.ols("y ~ x", data, weights="t").tidy()) == 2


def test_weights_of_another_index(data):
    weights = pd.Series(data["n"].to_numpy(), index=data.index + 100)
    assert "weights.to_numpy()" in refusal(lambda: cr.fit("y ~ x", data, weights=weights))
    weighted = cr.fit("y ~ x", data, weights=weights.to_numpy())
    assert "weights=None" in refusal(lambda: weighted.update(data=data[:20]))
    assert weighted.update(data=data[:20], weights=None).n == 20


@pytest.mark.parametrize("from_file", [False, True])
def test_a_missing_group_column(data, tmp_path, from_file):
    fit, new = cr.fit("y ~ x + (1 | g)", data, draws=100), data[["x", "z"]]
    if from_file:
        new.to_csv(tmp_path / "new.csv", index=False)
        new = tmp_path / "new.csv"
    assert re.search("groups='new'.*groups=False", refusal(lambda: fit.predict(new)))
    for groups in ("new", False):
        assert len(fit.predict(new, groups=groups).summary()) == 50


def test_draws_from_the_priors(data):
    prior = cr.fit("y ~ x", data, prior_only=True)
    for use in (cr.check, cr.loo):
        assert ".update(prior_only=False)" in refusal(lambda use=use: use(prior))
        use(prior.update(prior_only=False))


def test_a_point_hypothesis(data):
    fit = cr.fit("y ~ x + z", data, seed=1)
    proposed = re.search(r"as in (.*)\.$", refusal(lambda: cr.hypothesis(fit, "z = 0")))[1]
    assert 0 < cr.hypothesis(fit, proposed)["probability"].item() < 1
