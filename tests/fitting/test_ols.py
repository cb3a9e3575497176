import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import numbers, reference

import credibly as cr

CASES = reference("functions/ols.json")["cases"]


def close(found, expected):
    assert_allclose(found, numbers(expected), rtol=1e-8)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_tables_equal_brooms(case):
    fit = cr.ols(case["formula"], cr.datasets.load(case["data"][:-4]), case["weights"])
    tidy, glance = fit.tidy(), fit.glance()
    assert list(tidy) == list(case["tidy"])
    assert list(tidy["term"]) == [
        t.replace("(Intercept)", "Intercept") for t in case["tidy"]["term"]
    ]
    for column in tidy.columns[1:]:
        close(tidy[column], case["tidy"][column])
    assert list(glance) == list(case["glance"])
    close(glance.iloc[0], list(case["glance"].values()))
    close(fit.vcov(), case["summary"]["vcov"])

    for expected, data in [
        (case["augment"], None),
        (case["new"], pd.DataFrame(case["new"]["data"])),
    ]:
        for kind in ("confidence", "prediction"):
            found = fit.augment(data, interval=kind)
            close(found[".lower"], expected[kind]["lower"])
            close(found[".upper"], expected[kind]["upper"])
        for column in (name for name in expected if name.startswith(".")):
            close(found[column], expected[column])

    printed = next(block for block in fit.blocks() if "1Q" in getattr(block, "header", ()))
    assert_allclose(numbers(printed.rows[0][1:]), case["summary"]["residual_quantiles"], atol=5e-4)


def test_an_offset_is_subtracted_from_the_outcome(table):
    offset, subtracted = cr.ols("y ~ x + offset(t)", table), cr.ols("I(y - t) ~ x", table)
    assert_allclose(offset.glance(), subtracted.glance())
    assert_allclose(offset.augment()[".fitted"], subtracted.augment()[".fitted"] + table["t"])


def test_a_large_shift_does_not_make_a_column_redundant(table):
    shifted = cr.ols("y ~ x", table.assign(x=table["x"] + 1e9)).tidy()
    assert_allclose(
        shifted.iloc[1, 1:3].astype(float),
        cr.ols("y ~ x", table).tidy().iloc[1, 1:3].astype(float),
        rtol=1e-6,
    )


def test_rows_of_weight_zero_do_not_count(table):
    weighted = cr.ols("y ~ x", table, weights=(table.index >= 10) * 1e-9)
    assert_allclose(weighted.tidy().iloc[:, 1:], cr.ols("y ~ x", table[10:]).tidy().iloc[:, 1:])


def test_new_rows_keep_their_place_and_get_residuals_where_they_can(table):
    fit = cr.ols("y ~ x", table)
    new = table[:3].assign(x=[table["x"][0], np.nan, 1], y=[table["y"][0], 1, np.nan])
    found = fit.augment(new)
    assert found[".fitted"].isna().tolist() == [False, True, False]
    assert found[".resid"].isna().tolist() == [False, True, True]
    assert found[".resid"][0] == pytest.approx(fit.augment()[".resid"][0])


def test_a_prediction_that_needs_an_undefined_coefficient_is_refused(table):
    fit = cr.ols("y ~ x + z", table.assign(z=2 * table["x"]))
    assert "1 not defined because of singularities" in str(fit)
    with pytest.raises(cr.ModelError, match="cannot predict row 1"):
        fit.augment(pd.DataFrame({"x": [1, 1], "z": [2, 3]}))


def test_more_columns_than_rows(table):
    fit = cr.ols("y ~ x + z + t", table[:3])
    assert fit.tidy()["estimate"].isna().tolist() == [False, False, False, True]
    assert_allclose(fit.augment()[".fitted"], table["y"][:3])
    assert "on 0 degrees of freedom" in str(fit)


def test_sigma_without_a_gross_outlier(table):
    table.loc[0, "y"] = 999_999_999
    without = cr.ols("y ~ x", table[1:]).glance()["sigma"][0]
    assert cr.ols("y ~ x", table).augment()[".sigma"][0] == pytest.approx(without)
