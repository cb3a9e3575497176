import io
import json
import subprocess
import sys

import pytest

import credibly as cr

FORMULAS = ["kid_score ~ mom_hs", "kid_score ~ mom_hs + mom_iq", "kid_score ~ mom_hs * mom_iq"]


def test_the_main_job_in_a_pipe():
    done = subprocess.run(
        [sys.executable, "-m", "credibly", "fit", "-", *FORMULAS, "--seed", "1"],
        input=cr.datasets.load("kidiq").to_csv(index=False),
        capture_output=True,
        text=True,
        check=True,
    )
    lines = done.stdout.splitlines()
    assert len(lines) <= 40
    assert max(len(line) for line in lines if not line.startswith("  credibly fit - ")) <= 80
    assert lines[0] == f"model 3  {FORMULAS[2]} predicts best."
    assert f"model 1  {FORMULAS[0]} is clearly worse" in done.stdout
    assert "no clear gain" in done.stdout


def test_json_holds_the_librarys_numbers(run, kidiq):
    status, out, _ = run("fit", "kidiq", *FORMULAS, "--seed", 1, "--json")
    result = json.loads(out)
    both = result["models"][1]
    assert (status, both["formula"], both["n"]) == (0, FORMULAS[1], 434)
    assert both["parameters"] == kidiq["both"].summary().to_dict("index")
    assert both["scores"] == cr.score(kidiq["both"]).to_dict("index")
    assert [row["formula"] for row in result["comparison"]] == FORMULAS[::-1]
    assert result["comparison"][0]["p_worse"] is None


def test_a_prior_goes_to_each_model_that_has_its_parameter(run):
    priors = ["--prior", "mom_iq=normal(0, 1)", "--prior", "sigma = cauchy(0, 2)"]
    models = json.loads(run("fit", "kidiq", *FORMULAS[:2], *priors, "--json")[1])["models"]
    assert [model["priors"].get("mom_iq") for model in models] == [None, "normal(0, 1)"]
    assert {model["priors"]["sigma"] for model in models} == {"cauchy(0, 2)"}


def test_held_out_rows(run, table, tmp_path):
    table[:30].to_csv(tmp_path / "train.csv", index=False)
    table[30:].to_csv(tmp_path / "test.csv", index=False, sep=";", decimal=",")
    _, out, _ = run(
        "fit", tmp_path / "train.csv", "y ~ x + g", "--test", tmp_path / "test.csv", "--json"
    )
    expected = cr.score(cr.fit("y ~ x + g", table[:30]), table[30:])
    assert json.loads(out)["models"][0]["scores"] == expected.to_dict("index")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["kidiq", "kid_score ~ momiq"], "Did you mean 'mom_iq'?"),
        (["kidiq", "kid_score ~ (mom_iq"], "never closed"),
        (["kidiq", "kid_score", "~", "mom_iq"], "has no ~"),
        (["kidq", FORMULAS[0]], "Did you mean 'kidiq'?"),
        (["kidiq", *FORMULAS, "--prior", "age=normal(0, 1)"], "no parameter of that name"),
        (["kidiq", FORMULAS[0], "--prior", "normal(0, 1)"], "names no parameter"),
        (["kidiq", FORMULAS[0], "--test", "trend"], "'kid_score'"),
        (["kidiq", FORMULAS[0], "--seed", "x"], "--seed"),
    ],
)
def test_bad_input_is_a_message_and_status_2(run, arguments, words):
    status, out, err = run("fit", *arguments)
    assert (status, out) == (2, "")
    assert words in " ".join(err.split())


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "credibly", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Examples:" in done.stdout
    assert "numpy" not in done.stderr


def test_report_names_the_file_but_not_its_folder_and_spares_the_input(run, table, tmp_path):
    data = tmp_path / "table.csv"
    table.to_csv(data, index=False)
    assert run("fit", data, "y ~ x", "--report", tmp_path / "out.html")[0] == 0
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "table.csv" in page
    assert str(tmp_path) not in page

    before = data.read_bytes()
    (tmp_path / "link.html").symlink_to(data)
    assert run("fit", data, "y ~ x", "--report", tmp_path / "link.html")[0] == 2
    assert data.read_bytes() == before


def test_each_formula_reads_labels_as_it_would_alone(run, table, tmp_path):
    data, test = tmp_path / "data.csv", tmp_path / "test.csv"
    table.assign(k=table["g"].map({"a": "1.1", "b": "1.10", "c": "2"})).to_csv(data, index=False)
    models = json.loads(run("fit", data, "y ~ factor(k)", "y ~ k", "--json")[1])["models"]
    assert [len(model["parameters"]) for model in models] == [4, 3]

    table.assign(k=table.index % 3).to_csv(data, index=False)
    table.assign(k=table.index % 3 * 1.0).to_csv(test, index=False)
    assert run("fit", data, "y ~ factor(k)", "--test", test)[0] == 0


def test_family(run):
    status, out, _ = run("fit", "cbpp", "incidence | trials(size) ~ period", "--family", "binomial")
    assert status == 0
    assert "binomial, logit link" in out


def test_the_fault_follows_the_answer_and_strict_sets_the_status(run):
    status, out, _ = run("fit", "trend", "y ~ x", "--seed", 1)
    assert status == 0
    assert out.index("per unit of x") < out.index("Autocorrelation") < out.index("  credibly fit")
    assert run("fit", "trend", "y ~ x", "--seed", 1, "--strict")[0] == 1
    assert run("fit", "trend", "y ~ x + ar(x)", "--seed", 1, "--strict")[0] == 0


def test_suggest(run):
    result = json.loads(run("fit", "newcomb", "y ~ 1", "--seed", 1, "--suggest", "--json")[1])
    assert result["models"][0]["findings"][0]["remedy"] == {"family": "student_t"}
    assert result["suggestion"]["call"] == "fit.update(family='student_t')"


def test_a_piped_column_is_labels_to_one_model_and_numbers_to_another(run, monkeypatch, tmp_path):
    versions = ["1.1", "1.10", "1.2"] * 10
    text = "y,k\n" + "".join(f"{row * 7 % 11 + 0.5},{k}\n" for row, k in enumerate(versions))
    (path := tmp_path / "versions.csv").write_text(text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    piped, saved = (
        json.loads(run("fit", source, "y ~ factor(k)", "y ~ k", "--seed", 1, "--json")[1])
        for source in ("-", path)
    )
    assert [len(model["parameters"]) for model in piped["models"]] == [4, 3]
    assert piped == saved


@pytest.mark.parametrize("fault", [ZeroDivisionError, EOFError])
def test_a_crash_is_no_finding(run, monkeypatch, fault):
    def crash(*_, **__):
        raise fault

    monkeypatch.setattr("credibly.cli.analysis.analyse", crash)
    status, _, err = run("fit", "kidiq", FORMULAS[0], "--strict")
    assert status == 70
    assert fault.__name__ in err


def test_a_closed_pipe_is_no_finding():
    command = [sys.executable, "-m", "credibly", "fit", "kidiq", FORMULAS[0]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
