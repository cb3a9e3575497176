"""Design matrices against R's, and their replay on new rows."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import reference

import credibly as cr
from credibly.formula import Design, ParsedFormula
from credibly.formula.resolving import resolve

CASES = [
    pytest.param(source, case, id=case["formula"])
    for source in map(reference, ["functions/design.json", "more_designs.json"])
    for case in source["cases"]
    if case["formula"] != "y ~ x^2"
]


def learn(formula, data, weights=None, centred=False):
    resolved = resolve(ParsedFormula.parse(formula), list(data.columns))
    return Design.learn(resolved, data, weights, least_squares=not centred)


@pytest.mark.parametrize(("source", "case"), CASES)
def test_matrices_equal_rs(source, case):
    design, frame = learn(case["formula"], pd.DataFrame(source["data"]))
    new = design.apply(pd.DataFrame(source["new_data"]))
    assert_allclose(frame.rows.linear().x, case["matrix"], rtol=1e-10, atol=1e-10)
    assert_allclose(new.rows.linear().x, case["new_matrix"], rtol=1e-10, atol=1e-10)
    if "offset" in case:
        assert_allclose(frame.rows.linear().offset, case["offset"], rtol=1e-10)
        assert_allclose(new.rows.linear().offset, case["new_offset"], rtol=1e-10)
    if "columns" in case:
        plain = [
            n.replace("[T.", "").replace("[", "").replace("]", "") for n in design.coefficients
        ]
        in_r = [n.replace("(Intercept)", "Intercept") for n in case["columns"]]
        assert [name.upper() for name in plain] == [name.upper() for name in in_r]


@pytest.mark.parametrize("side", ["g * x", "0 + g + x:z", "g / x", "(g + x + z)^2", "poly(x, 3):g"])
def test_names_and_span_agree_with_formulaic(table, side):
    design, frame = learn(f"y ~ {side}", table)
    other = formulaic.model_matrix(side, table)
    assert set(design.coefficients) == set(other.columns)
    assert_allclose(frame.rows.linear().x, other[list(design.coefficients)], atol=1e-12)


STATEFUL = [
    "scale(x)", "center(x)", "poly(x, 3)", "ns(x, 4)", "bs(x, 5)", "poly(scale(log(t)), 2)",
    "I(x - mean(x))", "I(x > median(x))", "I((x - min(x)) / sd(x) / max(t))", "scale(x):g",
]  # fmt: skip


@pytest.mark.parametrize("side", STATEFUL)
@pytest.mark.parametrize("centred", [False, True])
def test_a_row_ignores_its_neighbours(table, side, centred):
    design, frame = learn(f"y ~ {side}", table, centred=centred)
    beside_an_outlier = pd.concat([table[4:5], table[:1].assign(x=1000.0, t=1000.0)])
    for new in (table[4:5], beside_an_outlier):
        assert_allclose(design.apply(new).rows.linear().x[0], frame.rows.linear().x[4], atol=1e-12)


@pytest.mark.parametrize("side", STATEFUL)
def test_transforms_learn_from_weights_as_from_repeated_rows(table, side):
    weights = np.arange(50) % 4
    _, weighted = learn(f"y ~ {side}", table, weights.astype(float), centred=True)
    expanded, _ = learn(f"y ~ {side}", table.loc[table.index.repeat(weights)], centred=True)
    assert_allclose(
        weighted.rows.linear().x, expanded.apply(table[weights > 0]).rows.linear().x, atol=1e-12
    )


def test_unused_levels_make_no_columns(table):
    table["g"] = pd.Categorical(table["g"], ["unused", "c", "b", "a"])
    table.loc[table["g"] == "b", "x"] = np.nan
    assert learn("y ~ g + x", table)[0].coefficients == ("Intercept", "g[T.a]", "x")


def test_a_factor_may_arrive_as_numbers(table):
    table["k"] = pd.Categorical(np.resize(["10", "2"], 50))
    design, _ = learn("y ~ k", table)
    assert design.apply(pd.DataFrame({"k": [2.0, 10.0]})).rows.linear().x[:, 1].tolist() == [1, 0]


def test_small_integers_do_not_overflow():
    data = pd.DataFrame({"y": [1.0, 2], "a": np.int8([100, 120]), "b": np.int8([100, -120])})
    assert learn("y ~ 0 + a:b + I(a^2)", data)[1].rows.linear().x.tolist() == [
        [1e4, 1e4],
        [14400, -14400],
    ]


def test_dates_count_days(table):
    table["day"] = pd.date_range("1970-01-11", periods=50)
    assert learn("y ~ day", table)[1].rows.linear().x[:2, 1].tolist() == [10, 11]
    assert "days since 1970-01-01" in str(cr.fit("y ~ day", table))


def test_new_rows_of_another_kind_are_refused(table):
    design, _ = learn("y ~ x", table)
    with pytest.raises(cr.DataError, match=r"held numbers .* holds labels"):
        design.apply(pd.DataFrame({"x": ["low", "high"]}))


def test_a_thousand_terms():
    names = [f"x{j}" for j in range(1000)]
    data = pd.DataFrame(np.ones((2, 1001)), columns=["y", *names])
    assert learn("y ~ " + " + ".join(names), data)[0].coefficients == ("Intercept", *names)
