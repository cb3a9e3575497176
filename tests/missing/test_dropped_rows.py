import numpy as np
import pandas as pd
import pytest

import credibly as cr


def table_of(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, arm = rng.normal(size=rows), rng.choice(["a", "b", "c"], rows)
    return pd.DataFrame({"y": x + rng.normal(size=rows), "x": x, "arm": arm})


def caution_of(table):
    fit = cr.fit("y ~ x + arm", table, seed=1, draws=100)
    return next((c.message for c in cr.check(fit).cautions if c.name == "dropped_rows"), None)


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_tenth_of_the_rows_is_a_caution_that_names_the_column(column):
    table = table_of(200)
    assert not caution_of(table.assign(**{column: table[column].mask(table.index < 19)}))
    found = caution_of(table.assign(**{column: table[column].mask(table.index < 20)}))
    assert f"20 of 200 rows (10%) were dropped for missing values of {column}." in found


def test_fewer_rows_are_a_caution_if_they_differ(tmp_path):
    table = table_of(500)
    table.loc[table.index[table["arm"] == "c"][:20], "x"] = np.nan
    assert "They differ from the rest in arm." in caution_of(table)
    fit = cr.fit("y ~ x + arm", table, seed=1)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, cr.load(tmp_path / "fit.nc")):
        assert "differ from the rest in arm" in " ".join(str(each).split())


def test_rows_that_are_missing_by_chance_are_seldom_said_to_differ():
    tables = (table_of(300, seed) for seed in range(100))
    holed = (each.assign(x=each["x"].mask(each.index < 15)) for each in tables)
    fits = (cr.fit("y ~ x + arm", each, seed=1, draws=1) for each in holed)
    assert sum(bool(fit.frame.gaps.differ_in) for fit in fits) <= 4
