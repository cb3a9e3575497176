"""Headers of several rows: those of survey exports, and rows of units or descriptions."""

import csv
import io

import openpyxl
import pandas as pd
import pytest

import credibly as cr

PEOPLE = range(12)
PETS = [["Cat", "Dog", "Fish"][k % 3] for k in PEOPLE]
AGES = [20 + k * k for k in PEOPLE]


@pytest.fixture(params=["csv", "tsv", "xlsx"])
def saved(tmp_path, request):
    """Save rows as the survey sites do: in UTF-8, in UTF-16 with tabs, or as a workbook."""

    def saved(rows):
        path = tmp_path / f"export.{request.param}"
        if request.param == "xlsx":
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append([None if cell == "" else cell for cell in row])
            book.save(path)
        else:
            sep, encoding = {"csv": (",", "utf-8-sig"), "tsv": ("\t", "utf-16")}[request.param]
            with path.open("w", newline="", encoding=encoding) as file:
                csv.writer(file, delimiter=sep).writerows(rows)
        return path

    return saved


NAMES = ["StartDate", "Progress", "ResponseId", "Q1", "Q2", "Q3"]
QUESTIONS = ["Start Date", "Progress", "Response ID", "Your pet", "Your age,\nin years", "1"]
IMPORT_IDS = [f'{{"ImportId":"{name}","timeZone":"Z"}}' for name in NAMES]
ANSWERS = [[f"2024-05-{k + 1:02} 10:00:00", 100, f"R_{k}x", PETS[k], AGES[k], 1] for k in PEOPLE]
QUALTRICS = {
    "current": [NAMES, QUESTIONS, IMPORT_IDS],
    "workbook": [NAMES, QUESTIONS],
    "German": [NAMES, ["Anfangsdatum", "Stand", "Antwort-ID", "Haustier", "Alter", "1"]],
    "questions deleted": [NAMES, IMPORT_IDS],
    "long consent form": [NAMES, [*QUESTIONS[:5], "I agree.\n" * 300], IMPORT_IDS],
    "legacy": [["V8", "V10", "V1", *NAMES[3:]], ["StartDate", "Finished", "ResponseID", *"abc"]],
}


@pytest.mark.parametrize("form", QUALTRICS)
def test_qualtrics(saved, caplog, form):
    path = saved([*QUALTRICS[form], *ANSWERS])
    for columns in (None, ["Q1"], ["Q2", "StartDate", "ResponseId"]):
        table = cr.read_table(path, columns, numbered=True)
        assert (table["Q1"].tolist(), table["Q2"].tolist()) == (PETS, AGES)
        assert table.index[0] == len(QUALTRICS[form]) + 1
    assert table["StartDate"].dt.day.tolist() == [k + 1 for k in PEOPLE]
    assert not caplog.text


def test_two_exports_joined(saved):
    table = cr.read_table(saved([*QUALTRICS["current"], *ANSWERS] * 2))
    assert table["Q2"].tolist() == AGES * 2


MONKEY = [
    ["Respondent ID", "Collector ID", "Pet", "", "Rate us", "", "", "Seen on", "", "", "", "Age"],
    ["", "", "Response", "Other", "Price", "Speed", "Care", *"ABCD", "Open-Ended Response"],
    *(
        [900 + k, 7, PETS[k], "", k % 5, k % 4, 3, "A" * (k % 2), "B", "", "", AGES[k]]
        for k in PEOPLE
    ),
]


@pytest.mark.parametrize("kept", [slice(None), slice(2, None), slice(2, -1), slice(0, -1)])
def test_surveymonkey(saved, kept):
    path = saved([row[kept] for row in MONKEY])
    table = cr.read_table(path, numbered=True)
    assert (table["Pet"].tolist(), table.index[0]) == (PETS, 3)
    assert table["Rate us - Price"].tolist() == [k % 5 for k in PEOPLE]
    assert table["Seen on - A"].count() == 6
    table = cr.read_table(path, ["Pet", "Price", "Speed"])
    assert (table["Pet"].tolist(), table["Speed"].tolist()) == (PETS, [k % 4 for k in PEOPLE])


@pytest.mark.parametrize("ids", [1, 2])
def test_surveymonkey_with_only_items(saved, ids):
    table = cr.read_table(saved([row[:ids] + row[4:11] for row in MONKEY]))
    assert table["Rate us - Speed"].tolist() == [k % 4 for k in PEOPLE]


def test_an_export_that_pandas_read_is_refused():
    frame = pd.DataFrame([QUESTIONS, IMPORT_IDS, *ANSWERS], columns=NAMES).assign(y=range(14))
    with pytest.raises(cr.DataError, match="row 1, which is part of a Qualtrics"):
        cr.fit("y ~ Q1", frame)


def pets_under(tmp_path, header, first, columns=None):
    names = ["Al", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ivy", "Jo", "Kit", "Lu"]
    values = {
        "id": [f"P{k + 2}" for k in PEOPLE],
        "name": names,
        "pet": PETS,
        "home": ["Flat", "House"] * 6,
        "result": ["Response", "None"] * 6,
        "age": AGES,
        "mass": [k % 5 + 0.5 for k in PEOPLE],
    }
    text = io.StringIO()
    csv.writer(text).writerows(zip(*(values[name] for name in header.split(",")), strict=True))
    (path := tmp_path / "d.csv").write_text(f"{header}\n{first}\n{text.getvalue()}", "utf-8")
    return cr.read_table(path, columns)


@pytest.mark.parametrize(
    ("header", "second"),
    [
        ("pet,age", ",years"),
        ("pet,home,age", "Animal,Dwelling,Lifetime"),
        ("pet,home,age", "Response,Response,Time since birth"),
        ("pet,home,age", "text,text,number"),
        ("pet,home", "Please choose an animal.,Dwelling"),
        ("pet,age,mass", ",-,-"),
        ("id,pet,age,mass", "-,-,(yr),[kg/m2]"),
        ("name,age,mass", "text,%,µg/mL"),
        ("id,pet,age,mass", "Identifier,Species,Time since birth,Weight at entry"),
        ("pet,home", "Which animal do you keep?,Where do you live?"),
        ("pet,home", "Animal kept,Kind of dwelling"),
        ("pet,age,mass", "Animal kept,Time since birth,Weight\n,years,kg"),
    ],
)
def test_units_and_descriptions_are_skipped_and_named(tmp_path, caplog, header, second):
    assert len(pets_under(tmp_path, header, second)) == len(PEOPLE)
    assert "Line 2 (" in caplog.text


@pytest.mark.parametrize(
    ("header", "first"),
    [
        ("pet,home", "Newt,Boat"),
        ("pet,home,age", "Absent,Absent,Absent"),
        ("pet,home,age", "Newt,Boat,rather not say"),
        ("pet,home,age", "Rather not say,Rather not say,Rather not say"),
        ("pet,age,mass", "Cat,unknown,not weighed"),
        ("id,age,mass", "P1,unknown,not weighed"),
        ("name,age,mass", "Ann,absent,sick"),
        ("name,age,mass", "Ann,31 years,kg"),
        ("name,pet", "Why do you ask?,Dog"),
        ("result", "Response"),
        ("pet,result", "Response,Response"),
        ("name,pet", "Ann,Response"),
        ("pet,age", "NA,NA"),
    ],
)
def test_an_odd_first_respondent_is_kept(tmp_path, caplog, header, first):
    assert len(pets_under(tmp_path, header, first, [])) == len(PEOPLE) + 1
    assert not caplog.text
