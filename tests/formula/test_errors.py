"""A formula that cannot mean what was typed gets a message that says why."""

import contextlib
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import credibly as cr


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x^2", "I(x^2)"),
        ("y ~ x**2", "I(x^2)"),
        ("y ~ x + log(t)^2", "I(log(t)^2)"),
        ("y ~ x * x", "I(x^2)"),
        ("y ~ x:x", "I(x^2)"),
        ("y ~ x - z", "I(x - z)"),
        ("y ~ x - offset(z)", "offset(-z)"),
        ("y ~ x:offset(z)", "Add it alone"),
        ("y ~ log(offset(t))", "Add it alone"),
        ("y ~ x / 10", "I(x/10)"),
        ("y ~ 2 * x", "I(2 * x)"),
        ("y ~ x + 2", "not a term"),
        ("y ~ x + z > 0", "I(x + z > 0)"),
        ("y ~ y + x", "cannot also predict"),
        ("log(t) ~ t", "cannot also predict"),
        ("y ~ 'x'", "not a column"),
        ("y ~ x | g", "(1 | g)"),
        ("y ~ (1 | g) + (x | g)", "'sd(g:Intercept)' twice"),
        ("y ~ x:(1 | g)", "Add it alone"),
        ("y ~ (0 | g)", "no effect"),
        ("y ~ (1 | 1)", "no group term"),
        ("y ~ ar(x, p = 0.5)", "whole number"),
        ("y ~ ar(1)", "ar()"),
        ("y ~ ar(x) + ar(z)", "one correlation"),
        ("y ~ ar(floor(t))", "ar(floor(t), g)"),
        ("y ~ x; nu ~ x", "needs one of the families 'student_t'"),
        ("y ~ x; sigma ~ x; sigma ~ z", "each once"),
        ("y ~ x; sigma ~ ar()", "column of times"),
        ("y ~ x; sigma ~ unstr(x, g)", "before the semicolon"),
        ("y | trials(t) ~ x", "family='binomial'"),
        ("y | weights(t) ~ x", "weights="),
        ("y ~ 0", "no coefficient"),
        ("y = x", "has no ~"),
        ("~ x", "no outcome"),
        ("2 ~ x", "names no column"),
        ("y ~", "y ~ 1"),
        ("y ~ x +", "missing at the end"),
        ("y ~ x z", "backticks"),
        ("y ~ x, z", "not with commas"),
        ("y ~ log(x", "never closed"),
        ("y ~ x)", "never opened"),
        ("y ~ `x", "never closed"),
        ("y ~ x ~ z", "one ~"),
        ("y ~ X", "Did you mean 'x'?"),
        ("y ~ log(T)", "'T'"),
        ("y ~ np.log(t)", "Did you mean 'log'?"),
        ("y ~ C(g)", "Did you mean 'factor'?"),
        ("y ~ log(g)", "holds labels"),
        ("g ~ x", "holds labels"),
        ("y ~ log(x)", "undefined in row 1, where x is -0.132105"),
        ("y ~ I(log(x) > 0)", "undefined in row 1"),
        ("y ~ I(1 / (x - x))", "infinite in row 0"),
        ("y ~ I(g == 'A')", "Did you mean 'a'?"),
        ("y ~ I(g %in% c('a', 'B'))", "Did you mean 'b'?"),
        ("y ~ relevel(factor(floor(t) - 1), ref = 1)", 'ref = "1" or "0"'),
        ("y ~ poly(x, 2.5)", "whole number"),
        ("y ~ poly(x, z)", "whole number"),
        ("y ~ poly(x, 60)", "50 distinct"),
        ("y ~ poly(x, dgree = 2)", "dgree"),
        ("y ~ ns(x, knots = 99)", "strictly between"),
        ("y ~ scale(x - x)", "never vary"),
        ("y ~ factor(g, levels = c('a', 'b'))", "leaves out 'c'"),
        ("y ~ factor(x - x)", "in every row"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nests more than"),
        ("y ~ x" + ":z" * 5000, "nests more than"),
        ("y ~ x" + " + x" * 30_000, "the limit is 100,000"),
        ("y ~ (" + " + ".join(f"I(x + {k})" for k in range(40)) + ")^9", "too many terms"),
        ("y ~ factor(x):factor(z):factor(t)", "125,001 columns"),
    ],
    ids=lambda value: value[:40],
)
def test_message(table, formula, words):
    with pytest.raises(cr.CrediblyError, match=re.escape(words)):
        cr.fit(formula, table)


def test_the_fault_is_marked(table):
    with pytest.raises(cr.FormulaError) as error:
        cr.fit("y ~ x + $z", table)
    assert str(error.value).splitlines()[1:] == ["  y ~ x + $z", "          ^"]


@pytest.mark.parametrize(
    "term", ["open('{}', 'w')", "I(open('{}', 'w'))", "{{open('{}', 'w')}}", "x.to_csv('{}')"]
)
def test_a_formula_runs_no_python(table, tmp_path, term):
    with pytest.raises(cr.FormulaError):
        cr.fit("y ~ " + term.format(tmp_path / "made"), table)
    assert not list(tmp_path.iterdir())


DATA = pd.DataFrame(
    {
        "y": np.sin(np.arange(9)),
        "x": np.arange(9.0),
        "g": list("abcabcabc"),
        "f": [True, False, True] * 3,
    }
)
ATOMS = st.sampled_from(["x", "g", "f", "y", ".", "0", "1", "2", "'a'", "TRUE", "pi", "c(1, 2)"])
OPERATORS = st.sampled_from(["+", "-", "*", ":", "/", "^", "==", ">", "&", "%in%"])
CALLS = st.sampled_from(
    [
        "",
        "-",
        "!",
        "I",
        "log",
        "scale",
        "poly",
        "ns",
        "bs",
        "factor",
        "relevel",
        "offset",
        "mean",
        "round",
    ]
)
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("{} {} {}".format, inner, OPERATORS, inner)
        | st.builds("{}({})".format, CALLS, inner)
        | st.builds("{}({}, {})".format, CALLS, inner, inner)
    ),
    max_leaves=5,
)


def assert_sound(fit):
    assert np.isfinite(fit.log_lik(DATA).values).all()
    assert np.isfinite(cr.loo(fit).elpd)
    assert fit.update(". ~ .").priors.keys() == fit.priors.keys()


@settings(max_examples=600, suppress_health_check=list(HealthCheck))
@given(st.just("y") | EXPRESSIONS, EXPRESSIONS | st.text(max_size=12))
def test_any_formula_gives_a_finite_fit_or_a_message(left, right):
    with contextlib.suppress(cr.CrediblyError):
        assert_sound(cr.fit(f"{left} ~ {right}", DATA, chains=1, draws=5, seed=0))


NUMBERS = st.recursive(
    st.sampled_from(["x", "log(x + 1)", "scale(x)", "center(x)", "as.numeric(f)"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner | st.just("2"))
        | st.builds(str.format, st.sampled_from(["cos({})", "({})^2", "({}) / 3", "-({})"]), inner)
    ),
    max_leaves=3,
)
VARIABLES = NUMBERS.map("I({})".format) | st.sampled_from(
    ["x", "g", "f", "poly(x, 2)", "poly(x, 2, raw = TRUE)", "ns(x, 2)", "I(x > 3)"]
)


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["y", "scale(y)", "log(y + 2)"]),
    st.sampled_from(["", "0 + ", "offset(x / 9) + "]),
    st.lists(VARIABLES, min_size=1, max_size=2, unique=True),
    st.sampled_from([" + ", " * ", ":", " / "]),
)
def test_every_well_formed_formula_is_fitted(left, start, variables, operator):
    assert_sound(cr.fit(f"{left} ~ {start}{operator.join(variables)}", DATA, draws=5, seed=0))
