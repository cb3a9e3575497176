"""Excel, Parquet, Stata and SPSS files."""

import datetime
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlwt

import credibly as cr

FORMULAS = {"kidiq": "kid_score ~ mom_hs * mom_iq", "radon": "log_radon ~ floor + county"}
WRITERS = {
    "xlsx": lambda d, path: d.to_excel(path, index=False),
    "indexed.xlsx": lambda d, path: d.to_excel(path, startrow=3, startcol=2),
    "parquet": lambda d, path: d.to_parquet(path),
    "indexed.parquet": lambda d, path: d.set_axis(np.arange(len(d)) ** 2).to_parquet(path),
    "dta": lambda d, path: d.to_stata(path, write_index=False),
    "sav": lambda d, path: pyreadstat.write_sav(d, str(path)),
}


@pytest.fixture
def book(tmp_path):
    def book(rows=None, **sheets):
        workbook = openpyxl.Workbook()
        for name, content in (sheets or {"data": rows}).items():
            sheet = workbook.create_sheet(name)
            for row in content:
                sheet.append(row)
        workbook.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return book


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("name", FORMULAS)
def test_each_format_gives_the_clean_estimates(tmp_path, name, form):
    clean, path = cr.datasets.load(name), tmp_path / f"data.{form}"
    WRITERS[form](clean.rename(columns=str.upper), path)
    assert list(cr.read_table(path)) == list(clean.columns.str.upper())
    fit, expected = (cr.fit(FORMULAS[name], data, draws=20, seed=1) for data in (path, clean))
    pd.testing.assert_frame_equal(fit.draws(), expected.draws(), rtol=1e-9)


@pytest.mark.parametrize("form", ["xlsx", "parquet", "dta", "sav"])
@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("county", "Aitkin", "differ only in letter case"),
        ("log_radon", "1.o5", r"'log_radon' has '1.o5' in row \d+"),
        ("log_radon", "12%", "'log_radon' has '12%' in row"),
    ],
)
def test_each_format_has_the_text_readers_errors(tmp_path, form, column, cell, words):
    data = cr.datasets.load("radon")[:30].astype({"county": str, column: str})
    data.loc[29, column] = cell
    WRITERS[form](data, path := tmp_path / f"data.{form}")
    with pytest.raises(cr.DataError, match=words):
        cr.fit(FORMULAS["radon"], path)


def test_a_sheet_with_a_title_gaps_and_notes(book):
    day = datetime.datetime(2024, 2, 1)
    rows = [
        ["Survey of y"],
        [],
        [" y ", "body\nmass", "when", "ok", "g"],
        [1.234, "1.234,5", day, True, " a"],
        [],
        [987, 2.125, "2024-03-04", "no", "None"],
        ["#N/A", "NA", None, False, "NA"],
        [],
        ["Source: us"],
    ]
    table = cr.read_table(book(rows))
    np.testing.assert_array_equal(table["y"], [1.234, 987, np.nan])
    np.testing.assert_array_equal(table["body mass"], [1234.5, 2.125, np.nan])
    assert table["when"][:2].tolist() == [day, datetime.datetime(2024, 3, 4)]
    assert table["ok"].tolist() == [True, False, False]
    assert table["g"].fillna("gap").tolist() == ["a", "None", "gap"]


@pytest.mark.parametrize(
    ("cell", "words"), [("#DIV/0!", "'#DIV/0!' in row 6"), ("1,234", "may be 1.234 or 1234")]
)
def test_a_sheets_doubtful_cell_is_named_by_its_row(book, cell, words):
    path = book([["Title"], [], ["y", "x"], [1.5, 1], [2.5, 5], [cell, 2]])
    with pytest.raises(cr.DataError, match=words):
        cr.read_table(path)


def test_decimal_settles_text_and_leaves_stored_numbers(book):
    path = book([["y", "x"], [1.125, 1], ["1,234", 2]])
    assert cr.read_table(path, decimal=",")["y"].tolist() == [1.125, 1.234]


def test_a_merged_cell_belongs_to_each_of_its_rows(book):
    rows = [[], [None, "Title"], [None, "y", "g"], [None, 1, "a"], [None, 5], [None, 2, "b"]]
    workbook = openpyxl.load_workbook(path := book([*rows, [None, 4]]))
    for cells in ["B2:C2", "C4:C5"]:
        workbook["data"].merge_cells(cells)
    workbook.save(path)
    table = cr.read_table(path, ["y", "g"]).fillna("gap")
    assert table.to_dict("list") == {"y": [1, 5, 2, 4], "g": ["a", "a", "b", "gap"]}


def test_choosing_a_sheet(book, tmp_path):
    path = book(notes=[["About y"]], old=[["y", "x"], [1, 2]], new=[["y", "x", "z"], [3, 4, 5]])
    assert cr.read_table(path, ["y", "Z"])["y"].tolist() == [3]
    assert cr.read_table(path, sheet="old")["y"].tolist() == [1]
    with pytest.raises(cr.DataError, match=r"'old' and 'new'.*--sheet"):
        cr.read_table(path, ["y", "x"])
    with pytest.raises(cr.DataError, match="Did you mean 'old'"):
        cr.read_table(path, sheet="Old")
    with pytest.raises(cr.DataError, match="not a workbook"):
        cr.read_table(tmp_path / "d.csv", sheet="old")


@pytest.mark.parametrize("form", ["xlsx", "parquet", "dta", "sav"])
def test_each_format_refuses_totals_and_takes_missing_codes(tmp_path, form):
    data = pd.DataFrame({"g": ["a", "?", "b", "Total"], "y": [12.5, 3, -99, -83.5]})
    WRITERS[form](data, path := tmp_path / f"data.{form}")
    with pytest.raises(cr.DataError, match=r"Row \d looks like a row of totals"):
        cr.read_table(path)
    WRITERS[form](data[:3], path)
    gaps = cr.read_table(path, missing=["?", -99]).isna()
    assert gaps.to_dict("list") == {"g": [False, True, False], "y": [False, False, True]}


def test_errors_in_an_old_workbook(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for row, cells in enumerate([["x", "y"], [1.5, 1.5], [2.5, 4], [7, 3]]):
        for at, cell in enumerate(cells):
            sheet.write(row, at, cell)
    sheet.row(4).set_cell_error(0, "#N/A!")
    sheet.row(4).set_cell_error(1, "#DIV/0!")
    workbook.save(path := tmp_path / "d.xls")
    np.testing.assert_array_equal(cr.read_table(path, ["x"])["x"], [1.5, 2.5, 7, np.nan])
    with pytest.raises(cr.DataError, match="'#DIV/0!' in row 5"):
        cr.read_table(path, ["y"])


SPSS_2020 = (datetime.date(2020, 1, 1) - datetime.date(1582, 10, 14)).days * 86400


@pytest.mark.parametrize(
    ("suffix", "display", "stored", "expected"),
    [
        ("dta", "%td", 21915, pd.Timestamp("2020-01-01")),
        ("dta", "%tdMon_dd,_CCYY", -1, pd.Timestamp("1959-12-31")),
        ("dta", "%-dD_m_Y", 21916, pd.Timestamp("2020-01-02")),
        ("dta", "%tcCCYY.NN.DD_HH:MM", 21915.5 * 864e5, pd.Timestamp("2020-01-01 12:00")),
        ("dta", "%tw", 60 * 52 + 2, pd.Timestamp("2020-01-15")),
        ("dta", "%tmCCYY-NN", 721, pd.Timestamp("2020-02-01")),
        ("dta", "%tq", 241, pd.Timestamp("2020-04-01")),
        ("dta", "%th", 121, pd.Timestamp("2020-07-01")),
        ("dta", "%ty", 2020, 2020),
        ("dta", "%9.0g", 21915, 21915),
        *[
            ("sav", display, SPSS_2020, pd.Timestamp("2020-01-01"))
            for display in ["DATE9", "ADATE8", "SDATE10", "MOYR8", "QYR6", "WKYR10", "DATETIME23.2"]
        ],
        ("sav", "TIME5", 5400, pd.Timedelta(minutes=90)),
        ("sav", "DOLLAR8.2", 5400, 5400),
    ],
)
def test_times_in_any_display_format(tmp_path, suffix, display, stored, expected):
    write, path = getattr(pyreadstat, f"write_{suffix}"), tmp_path / f"d.{suffix}"
    write(pd.DataFrame({"t": [stored, np.nan]}), str(path), variable_format={"t": display})
    times = cr.read_table(path)["t"]
    assert times[0] == expected
    assert pd.isna(times[1])


def test_only_an_ordered_parquet_column_keeps_its_order(tmp_path):
    path, words = tmp_path / "d.parquet", ["sick", "healthy", "sick"]
    pl.DataFrame({"y": pl.Series(words, dtype=pl.Categorical)}).write_parquet(path)
    assert cr.read_table(path)["y"].cat.categories.tolist() == ["healthy", "sick"]
    pl.DataFrame({"y": pl.Series(words, dtype=pl.Enum(words[:2]))}).write_parquet(path)
    assert cr.read_table(path)["y"].cat.categories.tolist() == words[:2]
    for ordered, levels in [(False, ["healthy", "sick"]), (True, words[:2])]:
        pd.DataFrame({"y": pd.Categorical(words, words[:2], ordered)}).to_parquet(path)
        found = cr.read_table(path)["y"]
        assert (found.tolist(), found.cat.categories.tolist()) == (words, levels)


def test_value_labels_and_declared_missing_values(tmp_path):
    codes = pd.DataFrame({"g": [2.0, 1, 3, 9], "scale": [1.0, 3, 5, 2], "twice": [1.0, 2, 1, 2]})
    labels = {"g": {1: "low", 2: "high", 3: "all", 9: "refused"}, "scale": {1: "never"}}
    pyreadstat.write_sav(
        codes,
        str(path := tmp_path / "d.sav"),
        variable_value_labels=labels | {"twice": {1: "a", 2: "a"}},
        missing_ranges={"g": [9]},
    )
    table = cr.read_table(path)
    assert table["g"].cat.categories.tolist() == ["low", "high", "all"]
    assert table["g"].cat.codes.tolist() == [1, 0, 2, -1]
    assert table["scale"].tolist() == [1, 3, 5, 2]
    assert table["twice"].cat.categories.tolist() == ["a (1)", "a (2)"]


NAN = np.nan
ENDS = {1: "Not at all", 5: "Very"}


@pytest.fixture(params=["sav", "dta"])
def labelled(tmp_path, request):
    def labelled(codes, words, **options):
        write, path = getattr(pyreadstat, f"write_{request.param}"), tmp_path / f"d.{request.param}"
        write(pd.DataFrame({"x": codes}, dtype=float), path, variable_value_labels={"x": words})
        return cr.read_table(path, **options)["x"]

    return labelled


@pytest.mark.parametrize(
    ("codes", "labels", "numbers"),
    [
        ([8, 12, 16], {8: "8", 12: "12.0", 16: " 16", 0: "0 (Missing)"}, None),
        ([-1, 1, 2000], {-1: "-1", 1: "01", 2000: "2,000"}, None),
        ([1, 12], {1: "1 year", 12: "12 years"}, None),
        ([1, 2, 4, 5], ENDS | {2: "2", 3: "3", 4: "4"}, None),
        ([1, 5], {1: "1 = Never", 2: "2", 3: "3", 4: "4", 5: "5 = Always"}, None),
        ([1, 2, 3, 5], ENDS | {3: "Don't know"}, None),
        ([1, 2, 3, 4, 9], {1: "Least", 9: "Most"}, None),
        ([-3, 0, 1, 3], {-3: "Bad", 3: "Good"}, None),
        ([0, 30, 60, 100], {0: "Cold", 100: "Warm"}, None),
        ([20, 30, 40, 99], {99: "99 or older"}, None),
        ([8, 12, 0], {8: "8", 12: "12", 0: "0 (Missing)"}, [8, 12, NAN]),
        ([1, 2, 3, 5, 8, 9], ENDS | {8: "DK", 9: "No answer"}, [1, 2, 3, 5, NAN, NAN]),
        ([60, 120, 99, -9], {99: "Refused", -9: "Not applicable"}, [60, 120, NAN, NAN]),
    ],
)
def test_labels_that_leave_a_column_as_numbers(labelled, codes, labels, numbers):
    column = labelled(codes, labels)
    assert column.dtype.kind in "if"
    np.testing.assert_array_equal(column, numbers or codes)


@pytest.mark.parametrize(
    ("codes", "labels", "levels", "ordered"),
    [
        ([1, 2], {1: "1. Male", 2: "2. Female"}, ["1. Male", "2. Female"], True),
        ([1, 2, 3], {1: "8", 2: "12", 3: "16"}, ["8", "12", "16"], True),
        ([1, 2, 3, 4], {1: "1", 2: "2", 3: "3-5", 4: "6+"}, ["1", "2", "3-5", "6+"], True),
        ([1, 2, 3, 4], {1: "Bus", 2: "Car", 4: "Rail"}, ["Bus", "Car", "3", "Rail"], True),
        ([1, 2, 9], {1: "Low", 2: "High", 9: "Refused"}, ["Low", "High", "Refused"], False),
    ],
)
def test_labels_that_name_categories(labelled, codes, labels, levels, ordered):
    column = labelled(codes, labels)
    assert (column.tolist(), column.cat.ordered) == (levels, ordered)
    assert column.cat.categories.tolist() == levels


@pytest.mark.parametrize(("code", "labels"), [(999, {}), (-2, {}), (9, ENDS)])
def test_a_labelled_code_far_from_the_numbers_is_asked_about(labelled, code, labels):
    codes, labels = [1, 2, 3, 4, 5, code], labels | {code: "Keine Angabe"}
    with pytest.raises(cr.DataError, match=r"'Keine Angabe' in row 6.*missing="):
        labelled(codes, labels)
    for missing in (code, "Keine Angabe"):
        np.testing.assert_array_equal(labelled(codes, labels, missing=missing), [*codes[:5], NAN])


def test_a_scale_that_is_wanted_as_labels_keeps_its_words(labelled):
    column = labelled([1, 3, 5], ENDS | {3: "3"}, labels=["x"])
    assert column.tolist() == ["Not at all", "3", "Very"]


def test_parquet_keeps_codes_ids_dates_and_a_named_index(tmp_path):
    frame = pd.DataFrame(
        {
            "zip": ["01", "02", "01"],
            "id": pd.array([2**60, None, 2**60 + 1]),
            "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
            "nested": [[1, 2], [3, 4], []],
        },
        pd.Index([5, 3, 4], name="t"),
    )
    frame.to_parquet(path := tmp_path / "d.parquet")
    table = cr.read_table(path, labels=["id"])
    assert table["zip"].tolist() == ["01", "02", "01"]
    assert table["id"].cat.categories.tolist() == [str(2**60), str(2**60 + 1)]
    assert table["day"].dt.day.tolist() == [1, 2, 3]
    assert table["t"].tolist() == [5, 3, 4]


@pytest.mark.parametrize(
    ("suffix", "module", "extra"),
    [
        ("xlsx", "python_calamine", "excel"),
        ("xls", "python_calamine", "excel"),
        ("parquet", "pyarrow.parquet", "parquet"),
        ("dta", "pyreadstat", "stata"),
        ("sav", "pyreadstat", "spss"),
    ],
)
def test_a_wrong_file_and_a_missing_extra(tmp_path, monkeypatch, suffix, module, extra):
    (path := tmp_path / f"d.{suffix}").write_text("y,x\n1,2\n")
    with pytest.raises(cr.DataError, match=f"cannot be read as a .{suffix} file"):
        cr.read_table(path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(cr.DataError, match=rf'pip install "\.\[{extra}\]"'):
        cr.read_table(path)
