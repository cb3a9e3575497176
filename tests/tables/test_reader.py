import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from credibly import datasets, fit
from credibly.errors import CrediblyError, DataError
from credibly.tables import as_table, get_column, read_table

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(content, *args, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, *args, **options)

    return read


def saved(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


def as_r_writes(frame, sep):
    named = frame.set_axis([str(row + 1) for row in range(len(frame))])
    return saved(named, sep=sep, index=True, index_label=False, quoting=csv.QUOTE_NONNUMERIC)


FORMS = {
    "clean": saved,
    "semicolons": lambda d: saved(d, sep=";", decimal=","),
    "quoted decimal commas": lambda d: saved(d, decimal=","),
    "tabs": lambda d: saved(d, sep="\t"),
    "bars": lambda d: saved(d, sep="|"),
    "aligned": lambda d: "  " + saved(d, sep=" ").replace(" ", " \t ").replace("\n", " \n "),
    "BOM": lambda d: saved(d).encode("utf-8-sig"),
    "UTF-16": lambda d: saved(d, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "CR": lambda d: saved(d, lineterminator="\r"),
    "sep line": lambda d: "sep=;\n" + saved(d, sep=";"),
    "title": lambda d: "Survey, second wave\nExported 2024-01-31\n\n" + saved(d),
    "padded title": lambda d: "Survey;;;\n;;;\nYear;2024;;\n" + saved(d, sep=";", decimal=","),
    "title with names": lambda d: f"{' '.join(d.columns)}\n" + saved(d),
    "title over spaces": lambda d: "The second wave of our survey\n" + saved(d, sep=" "),
    "notes": lambda d: "# one\n" + saved(d) + "# two\n\nCollected in spring\n",
    "blank rows": lambda d: saved(d).replace("\n", "\n\n,,,\n \n", 5),
    "trailing separators": lambda d: saved(d).replace("\n", ",,\n"),
    "trailing separators on rows": lambda d: saved(d).replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator on header": lambda d: saved(d).replace("\n", ",\n", 1),
    "empty first column": lambda d: "," + saved(d).replace("\n", "\n,"),
    "spaces": lambda d: saved(d).replace(",", " , ").replace("\n", "\xa0\n"),
    "write.csv": lambda d: saved(d, index=True),
    "write.table": lambda d: as_r_writes(d, " "),
    "write.table with commas": lambda d: as_r_writes(d, ","),
    "two files joined": lambda d: saved(d[:-3]) + saved(d[-3:]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "rows"), [("kidiq", 12), ("radon", 400)])
def test_saved_forms_give_the_clean_table(read, name, rows, form):
    clean = datasets.load(name)[:rows]
    clean = clean.astype(dict.fromkeys(clean.select_dtypes("category"), str))
    for columns in (None, clean.columns[:2].tolist()):
        pd.testing.assert_frame_equal(read(FORMS[form](clean), columns), clean, check_exact=True)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("# x y\n1 2.5\n3 4.5\n", "x y"),
        ("#x,y\n1,2.5\n3,4.5\n", "x y"),
        ("#\tx\ty\n1\t2.5\n3\t4.5\n", "x y"),
        (
            '# By "us, 2024\n#\n' * 150 + "#  x    y\n# ------\n  1  2.5\n# mid way\n  3  4.5\n",
            "x y",
        ),
        ("# one, two\n# three, four\nx,y\n1,2.5\n# five, six, seven\n3,4.5\n", "x y"),
        ("# two words\nx y\n1 2.5\n3 4.5\n", "x y"),
        ("#,y\n1,2.5\n3,4.5\n", "# y"),
        ("# A title of five words\n1 2.5\n3 4.5\n", "column_1 column_2"),
        ("1,2.5\n3,4.5\n", "column_1 column_2"),
        ("1;2,5\n3;4,5\n", "column_1 column_2"),
        ("1.0e+00 2.5e+00\n3.0e+00 4.5e+00\n", "column_1 column_2"),
    ],
)
def test_comments_and_absent_headers(read, text, names):
    for columns in (None, names.split()):
        table = read(text, columns)
        assert (list(table), table.to_numpy().tolist()) == (names.split(), [[1, 2.5], [3, 4.5]])


def test_a_comment_that_does_not_fit_names_no_column(read):
    with pytest.raises(DataError, match=r"comment in line 1 .* line 2 has 3 cells.*column_1"):
        read("# x y\n1 5 2.5\n2 7 4.5\n", ["x", "y"])


@pytest.mark.parametrize(
    ("text", "first", "rows"),
    [
        ("5.1,3.5,setosa\n4.9,3.0,virginica\n", "column_1", 2),
        ("ann,3\nbob,4\n", "column_1", 2),
        ("2024-01-31,5\n2024-02-01,7\n", "column_1", 2),
        ("1,?,3\n4,5,6\n7,8,8\n", "column_1", 3),
        ("1,2,\n4,5,6\n7,8,8\n", "column_1", 3),
        ("pill,yes\nnone,no\npill,yes\npill,no\n", "column_1", 4),
        ("arm,cured\nnone,no\narm,cured\npill,no\n", "arm", 2),
        ("7\n9\n4\n", "column_1", 3),
        ("country,2019,2020\nFR,15,25\n", "country", 1),
        ("0,1\n0.5,2.5\n", "0", 1),
        ("dose,0.5,1,2\nlow,15,25,31\nhigh,18,22,40\n", "dose", 2),
        ("# of rooms,y\n1,2\n", "# of rooms", 1),
        ("#colour,y\n#ff0000,1\nblue,2\nred,5\n", "colour", 3),
        ("#colour,y\n#ff0000,1\n#00ff00,2\n", "#colour", 2),
        ("answer\nnot sure\nquite sure\nnot sure\nnot at all\n", "answer", 4),
        ("x,y\n1,2\nNA,NA\n,\n3,4\n", "x", 3),
    ],
)
def test_a_first_row_is_told_from_a_header(read, text, first, rows):
    table = read(text, [])
    assert (table.columns[0], len(table)) == (first, rows)


@pytest.mark.parametrize("rows", [0, 300])
def test_codes_for_missing_values(read, rows):
    text = "x;y;g\n" + "1,5;2;a\n" * rows + "?;-200,0;?\n-200;5;-200\n2,5;-2000;b\n"
    for labels in ([], ["g"]):
        table = read(text, labels=labels, missing=["?", -200])[rows:]
        assert_array_equal(table[["x", "y"]], [[NAN, NAN], [NAN, 5], [2.5, -2000]])
        assert table["g"].isna().tolist() == [True, True, False]
    assert read(text, ["y"], missing="-200")["y"].isna().sum() == 1
    with pytest.raises(DataError, match=r"'\?' in line.*missing="):
        read(text)


@pytest.mark.parametrize("rows", [100, 2000])
def test_floats_round_trip(read, rows):
    rng = np.random.default_rng(0)
    values = rng.normal(size=rows) * 10.0 ** rng.integers(-300, 300, rows)
    assert_array_equal(read("x\n" + "\n".join(map(repr, values.tolist())))["x"], values)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding(read, encoding):
    for stated in (None, "cp1252"):
        assert read("\ufeffx\nПляж\n".encode(encoding), encoding=stated)["x"][0] == "Пляж"


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("cp1250", "Plzeň"),
        ("cp1251", "Москва"),
        ("cp1252", "in €"),
        ("cp932", "東京"),
        ("mac-roman", "Zürich"),
        ("utf-16-le", "Москва"),
    ],
)
def test_any_other_encoding_is_asked_for(read, encoding, label):
    text = "x,g\n" + "1,Bern\n" * 5000 + f"2,{label}\n"
    assert read(text)["g"].iloc[-1] == label
    with pytest.raises(DataError, match=encoding):
        read(text.encode(encoding))
    assert read(text.encode(encoding), encoding=encoding)["g"].iloc[-1] == label


def test_the_call_in_the_message_reads_a_windows_file(read):
    with pytest.raises(DataError, match=r"line 3 has 'Zürich'.*'cp1252' \(--encoding") as caught:
        read("x;town\r\n1;Bern\r\n2;Zürich\r\n".encode("cp1252"))
    call = re.search(r"cr\.(read_table\(.*?\)) as the data", str(caught.value))[1]
    assert eval(call)["town"].tolist() == ["Bern", "Zürich"]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("x,y\n1,a\n2,b\n", [2, 3]),
        ("1,5\n2,7\n", [1, 2]),
        ("# by us\nTitle\n\nx,y\n1,a\n\n2,b\n", [5, 7]),
        ("# x y\n1 5\n2 7\n", [2, 3]),
        ("sep=;\nx;y\n1;a\n2;b\n", [2, 3]),
        ('x,"y\nz"\n1,"a\n\nb"\n2,c\n', [2, 3]),
        ("x,y\nkg,cm\n1,5\nx,y\nkg,cm\n2,7\n", [3, 6]),
    ],
)
def test_rows_are_numbered_as_a_spreadsheet_shows_them(read, text, numbers):
    assert read(text, numbered=True).index.tolist() == numbers


def test_after_a_cell_of_several_lines_errors_name_the_row(read):
    with pytest.raises(DataError, match="'3o' in row 4"):
        read('x,y\n1,"a\nb"\n2,c\n3o,d\n')


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(read, suffix, module):
    packed = module.compress(b"x;y\n1,5;2\n")
    assert read(packed, name=f"d.csv.{suffix}").to_dict("list") == {"x": [1.5], "y": [2]}
    with pytest.raises(DataError, match="cannot be read"):
        read(packed[:-9], name=f"d.csv.{suffix}")


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("d.csv", "x\n1\n")
    assert read_table(tmp_path / "d.zip")["x"].tolist() == [1]
    with zipfile.ZipFile(tmp_path / "d.zip", "a") as archive:
        archive.writestr("e.csv", "x\n2\n")
    with pytest.raises(DataError, match="holds 2 files"):
        read_table(tmp_path / "d.zip")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("x\né\n".encode("utf-16"))))
    assert as_table("-")["x"].tolist() == ["é"]


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("x,y\nNA,1\nn/a,1\n.,1\n#N/A,1\n,1\nnull,1\n2,1", "number", [NAN] * 6 + [2]),
        ("x,y\nTRUE,1\ntrue,1\nyes,1\nNo,1\nNA,1", "boolean", [1, 1, 1, 0, NAN]),
        ("x,y\na\0\0,1\na,1\nb,1", "label", [0, 0, 1]),
        ("x,y\nNone,1\nNA,1\nNa,1", "label", [1, NAN, 0]),
        ("x,y\n\xe9,1\ne\u0301,1\n\xe9\u200b,1", "label", [0, 0, 0]),
        ('x,y\n"a,\nb",1\nc,2', "label", [0, 1]),
        ('x,y\n"1,234.5",1\n"1,000",1', "number", [1234.5, 1000]),
        ('x,y\n"1,234",0.5\n987,1', "number", [1234, 987]),
        ("x;y\n1.234;0,5\n987;1", "number", [1234, 987]),
        ("x;y\n1,234;0,5\n2,5;1", "number", [1.234, 2.5]),
        ("x;y\n1.5;1\n2.25;1", "number", [1.5, 2.25]),
        ("x;y\n1 234,5 €;1\n\u22122 €;1", "number", [1234.5, -2]),
        ("x,y\n$5,1\n-$1.50,1", "number", [5, -1.5]),
        ("x\ty\n1.234\t1\n5.678\t1", "number", [1.234, 5.678]),
        ("x\n1,5\n2,5", "number", [1.5, 2.5]),
        ("Title\n\nx\n1\n2", "number", [1, 2]),
        ("Author,Ann\n\nx,y\n1,2\n3,4", "number", [1, 3]),
        ("x;weight, kg\n1,5;2,5\n2,5;3,5", "number", [1.5, 2.5]),
        ("x,2019,2020\n1,2,3", "number", [1]),
        ("x,y\n1,poor\n5,good\n2,good\n9,average", "number", [1, 5, 2, 9]),
        ("x,y\n1970-01-02,1\n1970-01-02T18:00+06:00,1\n,1", "date", [1, 1.5, NAN]),
        ("x,y\n01/02/1970,1\n13/01/1970,1", "date", [31, 12]),
        ("x,y\n01/02/1970,1\n1/13/1970 12:00 PM,1", "date", [1, 12.5]),
        ('x,y\n2-Jan-1970,1\n"February 1, 1970",1', "date", [1, 31]),
        ("x,y\n1970-02,1\nJan 1970,1\n03/1970,1\nApril 1970,1", "date", [31, 0, 59, 90]),
        ("x,y\n2010-11,1\n2011-12,1\n2012-13,1", "label", [0, 1, 2]),
        ("x,y\nno,1\nyes,1\nmaybe,1", "label", [1, 2, 0]),
        ('x,y\n1,"Dear Ann\nwell, well"\n2,b', "number", [1, 2]),
    ],
)
def test_cells(read, text, kind, expected):
    for columns in (None, ["x"]):
        column = get_column(read(text, columns), "x")
        assert column.kind == kind
        assert_array_equal(column.values, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1.5,1\n\n2.o,1\n3,1", "Column 'x' has '2.o' in line 4"),
        ("x,y\n5%,1\n7%,1", "'5%' in line 2.*%"),
        ("x,y\n$5,1\n$6,1\n€7,1", "'€7' in line 4.*one currency"),
        ("x;y\n1.234;1\n2.500;1", r"'1.234' in line 2, which may be 1.234 or 1234.*decimal="),
        ('x,y\n"1,234",1\n5,1', "'1,234' in line 2, which may be"),
        ("x\ty\n987\t1\n1.234\t1", "'1.234' in line 3, which may be"),
        ("x;y\n1,5;1\n2.5;1\n3,5;1", "'2.5' in line 3.*decimal mark is ','"),
        ("x,y\n01/02/2024,1\n03/04/2024,1", "'01/02/2024' in line 2.*day or month"),
        ("x,y\n13/02/2024,1\n02/13/2024,1", "line 2 and '02/13/2024' in line 3"),
        ("x,y\n13/02/24,1", "no century"),
        ("x,y\n2024-02-30,1", "not a real date"),
        ("x,y\n2024-02-03,1\n2024-02-04,1\nsoon,1", "'soon' in line 4.*not a date"),
        ("x,y\nmale,1\nMale,1", "'male' in line 2 and 'Male' in line 3"),
        ("x,y\nmale,1\nmale.,1", "'male.' in line 3"),
        ("g,x\na,1\nb,2\nTotal,3", "Line 4.*totals.*'Total'"),
        ("g,x\na,1\nb,2\nc,6\nMean,3", "Line 5.*totals"),
        ("g,x,y\na,1,2\nb,2,2\nc,3,5\n,6,9", "Line 5.*sums"),
        ("x,y,x\n1,2,3", "Columns 1 and 3 are both named 'x'"),
        ("x,y\n1,2\n3\n4,5", "Line 3 has 1 cell.*2 columns"),
        ("x,y\n1,2\n3,4,5\n6,7", "Line 3 has 3 cells"),
        ("x,y\n1,5,2\n2,5,3", "Line 2 has 3 cells"),
        ("x,y,z\n1,2,\n3,4,\n1,5,2,", "Line 4 has 4 cells"),
        ('x,y\n1,"a\n2,b\n3,c', "Line 2 seems to open a quote"),
        ('x,y\n1,a\n2,"\n3,"\n4,b', "line 3 and one in line 4 make one row"),
        ('x;y\n1,5;"big\n2,5;b\n3,5;6 ft 2"', "line 2 and one in line 4 make one row"),
        ("x,y\nTRUE,1\nFALSE,1\n1,1", "'TRUE' in line 2 and '1' in line 4"),
        ("x,y\nyes,1\nno,1\nN,1", "'no' in line 3 and 'N' in line 4"),
        ("x,y\n2024-01,1\n2024-02,1\n2024-O3,1", "'2024-O3' in line 4.*not a month"),
        ("\n \n", "no table"),
    ],
)
def test_refusals(read, text, message):
    for columns in (None, ["x"]):
        with pytest.raises(DataError, match=message):
            read(text, columns)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a;7o;1", "'7o' in line 302"),
        ("a;1.234;1", "'1.234' in line 302, which may be"),
        ("a;1", "Line 302 has 2 cells"),
        ("a;1;1;1", "Line 302 has 4 cells"),
        ("A;1;1", "'A' in line 302"),
        ('"a;1;1\n"b;1;1', "Line 302 seems to open a quote"),
        ('a;1;"\na;2;"', "line 302 and one in line 303"),
        ("Total;296100;1", "Line 302.*totals"),
    ],
)
def test_refusals_far_down(read, row, message):
    with pytest.raises(DataError, match=message):
        read("g;x;y\n" + "a;987;1\n" * 300 + row)


def test_options_settle_ambiguity(read):
    assert read("x;y\n1.234;1", decimal=",")["x"][0] == 1234
    assert read("x;y\n1.234;1", decimal=".")["x"][0] == 1.234
    assert read("x:y\n1:2", sep=":")["y"][0] == 2


def test_only_the_named_columns_are_minded(read):
    table = read("Y,dose,twin,twin\n1,5,1,1\n2,7o,1,1\n4,6,1,1", ["y", "dosage"])
    assert table.columns.tolist() == ["y", "dose", "twin", "twin"]
    assert get_column(table, "y").values.tolist() == [1, 2, 4]
    with pytest.raises(DataError, match="'7o' in row 1"):
        get_column(table, "dose")
    with pytest.raises(DataError, match="Did you mean 'dose'"):
        get_column(table, "dosage")


def test_case_is_not_guessed_between_two_columns(read):
    assert read("AGE,Age\n1,2", ["age"]).columns.tolist() == ["AGE", "Age"]


@pytest.mark.parametrize("repeats", [1, 100])
def test_labels_keep_their_spelling(read, repeats):
    table = read("g,y\n" + "10,1\n1.10,1\n1.1,1\n02,1\nNA,1\n" * repeats, labels=["g"])
    column = get_column(table, "g")
    assert column.levels == ("1.1", "1.10", "02", "10")
    assert_array_equal(column.values[:5], [3, 1, 0, 2, NAN])
    with pytest.raises(DataError, match="letter case"):
        read("g\n" + "a\nA\n" * repeats, labels=["g"])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {"name": "d.xlsx"}, "cannot be read as a .xlsx file"),
        (b"PK\x03\x04\x14\0\0\0\x08", {}, "not text"),
        (b"x\n\xe9", {"encoding": "utf-8"}, "not UTF-8"),
        (b"x\n\x81", {"encoding": "cp1252"}, "not all cp1252 text: see line 2"),
        (b"\xef\xbb\xbfx\n\xe9", {}, "marked as utf-8, but line 2"),
        (b"x\n1", {"encoding": "klingon"}, "'klingon' is not known"),
        (b"x\n1", {"sep": ";;"}, "one character"),
        (b"x\n1", {"decimal": "comma"}, "decimal='comma'"),
    ],
)
def test_unreadable_files(read, content, options, message):
    with pytest.raises(CrediblyError, match=message):
        read(content, **options)


def test_paths_are_local_files(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="cannot be read"):
        read_table(tmp_path)
    (tmp_path / "d.csv").write_text("x\n1\n")
    with pytest.raises(DataError, match="not a local path"):
        read_table((tmp_path / "d.csv").as_uri())


PIECES = [*',;\t "\n\n\n\r.-$%#01xy', "1.234", "NA", "1e999", "yes", "Total", "1/2/2024", "sep="]
TEXTS = st.text() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@settings(
    derandomize=True,
    max_examples=200,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    start=st.sampled_from(["", "x\n", "x,y\n", "x;y\n" + "1;a\n" * 200]),
    text=TEXTS,
    columns=st.sampled_from([None, ["x"], []]),
)
def test_no_text_crashes_the_reader(read, start, text, columns):
    with suppress(CrediblyError):
        table = read(start + text, columns)
        assert isinstance(table.index, pd.RangeIndex)
        for name in table.columns:
            assert get_column(table, name).values.shape == (len(table),)


LABELS = ["a", "b c", "d,e", "f;g", 'h "i"', "j\nk", "é", "#l", "m|n", "total"]


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    labels=st.lists(st.sampled_from(LABELS), min_size=1, max_size=12),
    seed=st.integers(0, 2**32),
    order=st.permutations(["g", "n", "x"]),
    sep=st.sampled_from(",;\t| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    columns=st.sampled_from([None, ["x"], ["g", "n"]]),
)
def test_a_valid_table_is_read_as_written(read, labels, seed, order, sep, quoting, ending, columns):
    rng, rows = np.random.default_rng(seed), len(labels)
    numbers = {"n": rng.integers(-5000, 5000, rows), "x": rng.normal(size=rows)}
    table = pd.DataFrame({"g": labels, **numbers})[order]
    text = saved(table, sep=sep, quoting=quoting, lineterminator=ending)
    pd.testing.assert_frame_equal(read(text, columns), table, check_exact=True)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("name", "formula"),
    [("kidiq", "kid_score ~ mom_hs * mom_iq"), ("radon", "log_radon ~ floor + county")],
)
def test_saved_forms_give_the_clean_estimates(tmp_path, name, formula, form):
    clean = datasets.load(name)
    content = FORMS[form](clean)
    (path := tmp_path / "d.csv").write_bytes(content.encode() if type(content) is str else content)
    estimates, expected = (fit(formula, data, draws=5, seed=1).draws() for data in (path, clean))
    pd.testing.assert_frame_equal(estimates, expected, check_exact=True)
