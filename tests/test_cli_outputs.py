"""`--save`, `credibly predict`, and what the commands write."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.fixture
def run(run, monkeypatch, tmp_path, table):
    monkeypatch.chdir(tmp_path)
    table.to_csv("d.csv", index=False)

    assert run("fit", "d.csv", "y ~ x + g", "--seed", 1, "--save", "fit.nc")[0] == 0
    return run


def test_predictions_are_the_librarys_and_stay_beside_their_rows(run, table):
    Path("new.csv").write_text("id;X;g;mean\n007;0,5;a;-1,5\n008;;b;\n009;2;c;3\n")
    status, out, err = run("predict", "fit.nc", "new.csv")
    assert (status, err) == (0, "No prediction for 1 row with a missing value.\n")
    got = pd.read_csv(io.StringIO(out), dtype={"id": str})
    assert got["id"].tolist() == ["007", "008", "009"]
    assert got["data_mean"][0] == "-1,5"
    fit, new = cr.fit("y ~ x + g", table, seed=1), {"x": [0.5, np.nan, 2], "g": list("abc")}
    pd.testing.assert_frame_equal(got.iloc[:, 4:], fit.predict(new).summary())

    run("predict", "fit.nc", "new.csv", "--expected", "--width", 0.5, "--out", "out.csv")
    got = pd.read_csv("out.csv").iloc[:, 4:]
    pd.testing.assert_frame_equal(got, fit.expected(new).summary(0.5))


def test_no_groups_needs_no_grouping_column(run):
    Path("new.csv").write_text("x\n1\n")
    saved = Path(__file__).parent / "saving" / "format_1" / "groups.nc"
    assert "--no-groups" in run("predict", saved, "new.csv")[2]
    for option, whom in [("--no-groups", "for a typical"), ("--new-groups", "for a new")]:
        status, _, notes = run("predict", saved, "new.csv", option)
        assert (status, whom in notes) == (0, True)
    assert run("predict", saved, "new.csv", "--no-groups", "--new-groups")[0] == 2


def test_text_stays_text_in_a_spreadsheet(run):
    notes = ["=1+1", "+a", "-2+3", "@SUM(A1)", "a;=1+1", "-2.5"]
    pd.DataFrame({"x": -1.5, "g": "a", "=head": notes}).to_csv("new.csv", index=False)
    run("predict", "fit.nc", "new.csv", "--out", "out.csv")
    text = Path("out.csv").read_text()
    x, _, cells, *_ = zip(*csv.reader(io.StringIO(text)), strict=True)
    assert cells == ("'=head", "'=1+1", "'+a", "'-2+3", "'@SUM(A1)", "a;=1+1", "-2.5")
    assert '"a;=1+1"' in text
    assert x[1] == "-1.5"


def test_control_characters_do_not_reach_the_terminal(run, table):
    odd = table.assign(g=table["g"].replace("b", "b\x1b]0;t\x07\x9b")).rename(columns={"z": "z\a"})
    odd.to_csv("odd.csv", index=False)
    for arguments in [
        ["fit", "odd.csv", "y ~ .", "--save", "odd.nc"],
        ["fit", "odd.csv", "y ~ .", "--json"],
        ["fit", "odd.csv", "y ~ absent"],
        ["predict", "odd.nc", "odd.csv"],
        ["predict", "fit.nc", "odd.csv"],
    ]:
        shown = "".join(run(*arguments)[1:])
        assert "\\x07" in shown or "\\u0007" in shown
        assert shown.replace("\n", "").isprintable()


def test_json_is_valid_when_a_value_is_not_finite(run):
    Path("one.csv").write_text("y,x\n1,2\n")
    out = run("fit", "d.csv", "y ~ x", "--test", "one.csv", "--json")[1]
    scores = json.loads(out, parse_constant=pytest.fail)["models"][0]["scores"]
    assert scores["elpd"]["se"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fit", "d.csv", "y ~ x", "--save", "./d.csv"], "is an input"),
        (["fit", "d.csv", "y ~ x", "--save", "link.csv"], "is an input"),
        (["fit", "kidiq", "kid_score ~ 1", "--test", "d.csv", "--save", "d.csv"], "is an input"),
        (["fit", "d.csv", "y ~ x", "--save", "a", "--report", "./a"], "one file"),
        (["fit", "d.csv", "y ~ x", "y ~ z", "--save", "a"], "holds one fit"),
        (["fit", "d.csv", "y ~ x", "--save", "no/a"], "does not exist"),
        (["predict", "fit.nc", "d.csv", "--out", "d.csv"], "is an input"),
        (["predict", "fit.nc", "d.csv", "--out", "fit.nc"], "is an input"),
        (["predict", "fit.nc", "d.csv", "--out", "-"], "needs a file"),
        (["predict", "fit.nc", "d.csv", "--width", "95"], "width"),
        (["predict", "d.csv", "fit.nc"], "not a fit saved"),
    ],
)
def test_a_refusal_changes_no_file(run, arguments, words):
    Path("link.csv").symlink_to("d.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert words in " ".join(err.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_sheet(run, table):
    with pd.ExcelWriter("book.xlsx") as book:
        table[:20].to_excel(book, sheet_name="first")
        table[20:].to_excel(book, sheet_name="second")
    out = run("fit", "book.xlsx", "y ~ x", "--sheet", "second", "--test", "d.csv", "--json")[1]
    assert json.loads(out)["models"][0]["n"] == 30
    assert run("predict", "fit.nc", "book.xlsx", "--sheet", "first")[1].count("\n") == 21


@pytest.mark.parametrize("command", ["fit", "predict"])
def test_help_has_examples(run, command):
    assert f"  credibly {command} " in run(command, "--help")[1].partition("Examples:")[2]


def test_codes_for_missing_values(run):
    Path("d.csv").write_text(Path("d.csv").read_text() + "?,1,1,1,a\n1,-200,1,1,a\n")
    codes = ["--missing", "?", "--missing", "-200"]
    out = run("fit", "d.csv", "y ~ x", *codes, "--json")[1]
    assert json.loads(out)["models"][0]["n"] == 50
    assert "No prediction for 1 row" in run("predict", "fit.nc", "d.csv", *codes)[2]
    out = run("fit", "kidiq", "kid_score ~ mom_age", "--missing", "17", "--json")[1]
    assert json.loads(out)["models"][0]["n"] == (cr.datasets.load("kidiq")["mom_age"] != 17).sum()


def test_redirected_predictions_are_utf_8_under_any_code_page(run, monkeypatch):
    Path("new.csv").write_text("town,x,g\nŁódź,1,a\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", redirected := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    run("predict", "fit.nc", "new.csv")
    assert '"Łódź"' in redirected.buffer.getvalue().decode()


def test_the_answer_is_printed_before_the_report_is_drawn(run, monkeypatch):
    monkeypatch.setattr("credibly.cli.report_output.write_report", lambda *_: 1 / 0)
    status, out, _ = run("fit", "d.csv", "y ~ x", "--report", "r.html")
    assert (status, "per unit of x" in out) == (70, True)


@pytest.mark.parametrize("options", [[], ["--expected"]])
def test_a_row_that_cannot_be_predicted_stops_no_other(run, table, options):
    table.assign(x=table["x"].abs()).to_csv("d.csv", index=False)
    run("fit", "d.csv", "y ~ log(x) + g", "--seed", 1, "--save", "fit.nc")
    Path("new.csv").write_text("x,g\n1,a\n1,q\n-1,b\n,b\ninf,c\n2,c\n3,q\n")
    status, out, err = run("predict", "fit.nc", "new.csv", *options)
    got = pd.read_csv(io.StringIO(out), keep_default_na=False, dtype=str)
    assert (status, got["g"].tolist()) == (0, list("aqbbccq"))
    assert (got["mean"] != "").tolist() == (got["reason"] == "").tolist() == [1, 0, 0, 0, 0, 1, 0]
    for row, words in {1: "'q'", 2: "log(x)", 3: "x is missing", 4: "infinite"}.items():
        assert words in got["reason"][row]
    assert "No prediction for rows 3 and 8: g is 'q'" in err
    alone = cr.load("fit.nc").expected({"x": [1, 2], "g": ["a", "c"]}).summary()["mean"]
    assert got["mean"][[0, 5]].astype(float).tolist() == pytest.approx(alone.tolist(), abs=0.1)

    Path("new.csv").write_text("x,g\n1,q\n")
    assert run("predict", "fit.nc", "new.csv", *options)[:2] == (2, "")


def test_a_cell_that_cannot_be_read_stops_no_other_row(run, table):
    table.to_csv("d.csv", index=False)
    run("fit", "d.csv", "y ~ x + g", "--seed", 1, "--save", "fit.nc")
    Path("new.csv").write_text("x;g\n1,5;a\n7o;a\n2;A\n2;b\n")
    status, out, err = run("predict", "fit.nc", "new.csv", "--expected")
    got = pd.read_csv(io.StringIO(out), dtype={"x": str})
    assert (status, got["x"].tolist()) == (0, ["1.5", "7o", "2.0", "2.0"])
    alone = cr.load("fit.nc").expected({"x": [1.5, 2], "g": ["a", "b"]}).summary()["mean"]
    np.testing.assert_allclose(got["mean"], [alone[0], np.nan, np.nan, alone[1]])
    assert "row 3: x is '7o', which is not a number" in err
    assert "row 4: g is 'A'" in err


def test_predictions_undo_a_logarithm(run, table):
    table.assign(cost=np.exp(table["y"] / 4)).to_csv("d.csv", index=False)
    run("fit", "d.csv", "log(cost) ~ x", "--seed", 1, "--save", "fit.nc")
    fit = cr.load("fit.nc")
    got = pd.read_csv(io.StringIO(run("predict", "fit.nc", "d.csv")[1]))
    limits = ["median", "lower", "upper"]
    np.testing.assert_allclose(got[limits], np.exp(fit.predict(table).summary()[limits]), 1e-3)
    got = pd.read_csv(io.StringIO(run("predict", "fit.nc", "d.csv", "--expected")[1]))
    lognormal = np.exp(fit.expected(table).values + fit.draws()[["sigma"]].to_numpy() ** 2 / 2)
    np.testing.assert_allclose(got["mean"], lognormal.mean(axis=0), 1e-6)


def test_a_mean_that_does_not_exist_is_left_empty(run):
    run("fit", "kidiq", "log(kid_score) ~ mom_iq", "--family", "student_t", "--save", "fit.nc")
    status, out, err = run("predict", "fit.nc", "kidiq")
    got = pd.read_csv(io.StringIO(out))
    assert (status, "Use the median" in " ".join(err.split())) == (0, True)
    assert got["mean"].isna().all()
    assert got["median"].mean() == pytest.approx(87, abs=2)


def test_a_row_outside_the_links_range_stops_no_other(run):
    x = np.linspace(0, 10, 60)
    pd.DataFrame({"x": x, "y": np.round(20 + 5 * x)}).to_csv("d.csv", index=False)
    run("fit", "d.csv", "y ~ x", "--family", "poisson", "--link", "identity", "--save", "fit.nc")
    Path("new.csv").write_text("x\n1\n-50\nNA\n2\n3\n-60\n")
    got = pd.read_csv(io.StringIO(run("predict", "fit.nc", "new.csv")[1]))
    assert got["mean"].tolist() == pytest.approx(
        [25, np.nan, np.nan, 30, 35, np.nan], 0.1, nan_ok=True
    )
    assert got["reason"].str.contains("0 or less", na=False).tolist() == [0, 1, 0, 0, 0, 1]
