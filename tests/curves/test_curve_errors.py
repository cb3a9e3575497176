"""What is wrong with a curve is named, and no curve is run as code."""

import re

import numpy as np
import pandas as pd
import pytest

import credibly as cr

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"dose": np.tile([0.0, 1, 2, 4, 8, 16], 4), "arm": np.repeat([*"abcd"], 6)})
TABLE["y"] = _rng.normal(5 * TABLE["dose"] / (2 + TABLE["dose"]), 0.2)
TABLE["z"], TABLE["stage"] = _rng.normal(size=24), np.arange(24) % 3
WIDE = "normal(0, 10)"


@pytest.mark.parametrize(
    ("formula", "names", "words"),
    [
        ("y ~ nl(a * foo(dose))", "a", "no function 'foo'"),
        ("y ~ nl(inv_logit(a * dose))", "a", "Did you mean 'plogis'"),
        ("y ~ nl(floor(a * dose))", "a", "no function 'floor' of a parameter"),
        ("y ~ nl(a * __import__('os'))", "a", "no function '__import__'"),
        ("y ~ nl(a %% dose)", "a", "cannot be part of a curve"),
        ("y ~ nl(exp(a, dose))", "a", "exp takes one argument"),
        ("y ~ nl(a * doze / (k + dose))", "ak", "'doze' is no column. Did you mean 'dose'"),
        ("y ~ SSmicmen(doze, Vm, K)", "", "Did you mean 'dose'"),
        ("y ~ SSmicmem(dose, Vm, K)", "", "Did you mean 'SSmicmen'"),
        ("y ~ SSmicmen(dose, Vm)", "", "as in SSmicmen(input, Vm, K)"),
        ("y ~ SSmicmen(dose, exp(Vm), K)", "", "write the curve with nl()"),
        ("y ~ SSmicmen(dose, Vm, K); k ~ arm", "", "Did you mean 'K'"),
        ("y ~ SSmicmen(arm, Vm, K)", "", "arm holds labels"),
        ("y ~ SSmicmen(dose, sigma, K)", "", "Give the curve's parameter another name"),
        ("y ~ SSmicmen(dose, Vm, K) * arm", "", "give a parameter a formula"),
        ("y ~ 1 + SSmicmen(dose, Vm, K)", "", "takes the place of the intercept"),
        ("y ~ nl(a * dose) + nl(b * z)", "ab", "A model has one curve"),
        ("y ~ dose; sigma ~ nl(a * dose)", "a", "is a curve for the mean"),
        ("y ~ nl(dose * z)", "", "has no parameter"),
        ("y ~ nl(a * z * dose)", "az", "that is a column of the table"),
        ("y ~ nl(a * y)", "a", "'y' is the outcome"),
        ("y ~ nl(a * b * dose)", "ab", "'a' and 'b' cannot be told apart"),
        ("y ~ nl(a * exp(b + k * dose))", "abk", "'a' and 'b' cannot be told apart"),
        ("y ~ nl(a * dose + 0 * b)", "ab", "'b' makes no difference"),
        ("y ~ SSfpl(stage, A, B, xmid, scal)", "", "too few distinct values"),
        ("y ~ nl(a * log(dose))", "a", "undefined or infinite in row 0, where dose is 0 (4 rows"),
        ("y ~ nl(a * sqrt(z))", "a", "sqrt(z) is undefined in row"),
        ("y ~ nl(" + " + ".join(["a * dose"] * 200) + ")", "a", "A curve may have 400"),
        ("y ~ mo(arm)", "", "mo(factor(arm, levels = c("),
        ("y ~ mo(I(z > 0))", "", "mo() takes 3 to"),
        ("y ~ mo(stage) * mo(dose)", "", "A product may hold one mo()"),
        ("y ~ (mo(stage) | arm)", "", "is no group term"),
        ("y ~ log(mo(stage))", "", "mo() cannot be inside a function"),
        ("y ~ mo(stage) + factor(stage)", "", "cannot be told apart"),
    ],
    ids=lambda value: value[:40],
)
def test_the_error_names_the_cause(formula, names, words):
    with pytest.raises(cr.CrediblyError, match=re.escape(words)):
        cr.fit(formula, TABLE, priors=dict.fromkeys(names, WIDE))


def test_the_proposed_priors_can_be_pasted_in():
    formula = "y ~ nl(top / (1 + (ed50 / dose)^hill))"
    with pytest.raises(cr.PriorError, match="'top', 'ed50' and 'hill' have none") as error:
        cr.fit(formula, TABLE)
    priors = dict(re.findall(r"'(\w+)': '([^']+)'", str(error.value)))
    summary = cr.fit(formula, TABLE, priors=priors, seed=1).summary()
    assert summary.loc["ed50", "lower"] < 2 < summary.loc["ed50", "upper"]
    assert summary.loc["ed50", "median"] == pytest.approx(2, rel=0.4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda f: cr.ols(f, TABLE), "Use credibly.fit"),
        (lambda f: cr.select(cr.fit(f, TABLE, seed=1)), "select projects onto linear terms"),
        (lambda f: cr.fit(f, TABLE, priors={"*": "horseshoe(1)"}), "cannot go with a curve"),
        (lambda f: cr.fit(f.replace("y", "arm"), TABLE, family="categorical"), "each category"),
    ],
)
@pytest.mark.parametrize("formula", ["y ~ SSmicmen(dose, Vm, K) + z", "y ~ mo(dose) + z"])
def test_what_needs_a_linear_model_refuses(formula, call, words):
    with pytest.raises(cr.CrediblyError, match=words):
        call(formula)


def test_a_row_where_the_curve_is_undefined_is_not_predicted():
    fit = cr.fit("y ~ nl(a * dose^b)", TABLE, priors=dict.fromkeys("ab", WIDE), seed=1)
    with pytest.raises(cr.DataError, match="The curve is undefined"):
        fit.expected({"dose": [-1.0]}).summary()
