"""`labels=` and `units=` reach every plot that names a column."""

import inspect

import numpy as np
import pandas as pd
import pytest
from drawn import words

import credibly as cr

LABELS = {"y_col": r"Pay in $\frac$", "x_col": "Age", "z_col": "Height", "g_col": "Site"}
NAMELESS = {"compare", "coverage", "influence", "metric"}


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=list(LABELS)[:3])
    table = table.assign(g_col=list("ab") * 30, y_col=table["y_col"] + table["x_col"] ** 2)
    return cr.fit("y_col ~ x_col * z_col + g_col", table, seed=1, draws=100)


def test_every_plot_that_names_a_column_takes_them():
    for name in cr.plot.__all__:
        plot = getattr(cr.plot, name)
        takes = {"labels", "units"} <= inspect.signature(plot).parameters.keys()
        assert takes == hasattr(plot, "__wrapped__") == (name not in NAMELESS), name


@pytest.mark.parametrize(
    ("plot", "arguments", "shown"),
    [
        ("regression", {"x": "x_col", "by": "g_col"}, "Age (years)"),
        ("surface", {}, "Age (years)"),
        ("means", {"by": ["g_col", "x_col"], "at": {"z_col": 0}}, " years"),
        ("effects", {"by": "g_col"}, "Site = a"),
        ("forest", {}, "Age:Height"),
        ("intervals", {}, "Site [b]"),
        ("residuals", {}, r"Predicted Pay in $\frac$ ($)"),
        ("replicates", {"stat": "skew"}, "Skewness of Pay"),
        ("finding", {}, "Age (years)"),
        ("qq", {}, "residual of Pay"),
    ],
)
def test_no_column_keeps_its_own_name(fit, plot, arguments, shown):
    units = {"x_col": "years", "y_col": "$"}
    said = words(getattr(cr.plot, plot)(fit, **arguments, labels=LABELS, units=units))
    assert shown in said
    assert "_col" not in said


def test_a_misspelt_name_is_refused_and_labels_end_with_their_plot(fit):
    with pytest.raises(cr.CrediblyError, match="Did you mean 'x_col'"):
        cr.plot.qq(fit, labels={"xcol": "Age"})
    with pytest.raises(cr.CrediblyError, match="no predictor"):
        cr.plot.regression(fit, "other", labels=LABELS)
    assert "y_col" in words(cr.plot.qq(fit))
