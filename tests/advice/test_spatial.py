"""Coordinates, the check of residuals by place, and maps in plots, the command and the report."""

import html

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr
from credibly.advice.checks.column_roles import coordinates_among
from credibly.predict.covariates import Covariate

rng = np.random.default_rng(0)
A, B = rng.uniform(0, 10, (2, 100))


@pytest.mark.parametrize(
    ("columns", "used", "is_found"),
    [
        ({"Longitude": A, "Latitude": B}, [], True),
        ({"site_lon": A, "site_lat": A + B / 5}, [], True),
        ({"UTM_X": 5e5 + A, "UTM_Y": 4e6 + B}, [], True),
        ({"x": A, "y": B}, ["x"], True),
        ({"pickup_lon": A, "dropoff_lat": B}, [], False),
        ({"x": A, "y": A + B / 5}, [], False),
        ({"x": A, "y": 100 * B}, [], False),
        ({"price_x": A, "price_y": B}, [], False),
        ({"x": A, "y": rng.normal(0, 2, 100)}, ["x"], False),
    ],
)
def test_coordinates_are_told_by_their_names_and_values(columns, used, is_found):
    table = pd.DataFrame(columns)
    pair = coordinates_among([Covariate.of(table, name) for name in table.columns[::-1]], used)
    assert (pair and [each.name for each in pair]) == (list(columns) if is_found else None)


def test_sites_whose_effects_are_alike_by_place_are_found_behind_a_group_term():
    site = np.arange(400) % 100
    y = rng.normal((np.sin(A / 2) + np.cos(B / 2) + rng.normal(0, 0.3, 100))[site])
    table = pd.DataFrame({"site": site, "lon": A[site], "lat": B[site], "y": y})
    first = cr.check(cr.fit("y ~ (1 | site)", table, seed=1)).findings[0]
    assert (first.name, first.remedy) == ("spatial", {"formula": ". ~ . + gp(lon, lat)"})


ROW, COLUMN = np.divmod(np.arange(72) % 36, 6)
AREAS = pd.DataFrame({"area": [f"a{k}" for k in 6 * ROW + COLUMN], "easting": COLUMN})
AREAS = AREAS.assign(northing=ROW, y=rng.normal(ROW / 2, 0.5))
STEPS = np.abs(ROW[:36, None] - ROW[:36]) + np.abs(COLUMN[:36, None] - COLUMN[:36])
W = pd.DataFrame(1 * (STEPS == 1), *[AREAS["area"][:36]] * 2)


def test_a_map_shows_each_areas_effect_at_its_place():
    fit = cr.fit("y ~ car(W, area)", AREAS[["area", "y"]], matrices={"W": W}, draws=100, seed=1)
    with pytest.raises(cr.ModelError, match="Name the two columns"):
        cr.plot.field(fit)
    (image,) = cr.plot.field(fit, data=AREAS[["area", "easting", "northing"]]).images
    left, right, bottom, top = image.get_extent()
    values, effects = image.get_array(), fit.group_effects()["mean"].droplevel([0, 2])
    up = np.rint((ROW - bottom) / (top - bottom) * (len(values) - 1)).astype(int)
    across = np.rint((COLUMN - left) / (right - left) * (len(values) - 1)).astype(int)
    assert_allclose(values[up, across], effects[AREAS["area"]])


def test_the_command_takes_a_matrix_and_its_report_has_the_map(tmp_path, monkeypatch, capsys):
    from credibly.cli import app

    monkeypatch.chdir(tmp_path)
    AREAS.to_csv("areas.csv", index=False)
    W.to_csv("w.csv")
    words = ["fit", "areas.csv", "y ~ car(W, area)", "--matrix", "W=w.csv", "--seed", "1"]
    app([*words, "--report", "r.html", "--save", "fit.nc"], standalone_mode=False)
    page = html.unescape((tmp_path / "r.html").read_text("utf-8"))
    assert "What the place adds to y, as a map" in page
    assert "matrices=matrices" in page
    (tmp_path / "w.csv").unlink()
    capsys.readouterr()
    app(["predict", "fit.nc", "areas.csv"], standalone_mode=False)
    assert len(capsys.readouterr().out.splitlines()) == 1 + len(AREAS)
