"""The command's answer, its effects, and the commands that it offers."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credibly as cr

TRIAL = ["fit", "indo", "outcome ~ rx + age + risk", "--family", "bernoulli", "--seed", 1]


@pytest.fixture
def run(run, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def expecting(*arguments, status=0):
        code, out, err = run(*arguments)
        assert code == status, err
        return err if status else out

    return expecting


def offered(out):
    return [shlex.split(line)[1:] for line in out.splitlines() if line.startswith("  credibly ")]


def test_a_trials_answer_is_in_the_first_ten_lines(run):
    top = " ".join(run(*TRIAL, "--effect", "rx").splitlines()[:10])
    fit = cr.fit(TRIAL[2], cr.datasets.load("indo"), family="bernoulli", seed=1)
    size, least, most = -100 * cr.effects(fit, "rx").summary().loc[0, ["median", "upper", "lower"]]
    assert 7.5 < size < 8.5
    assert f"{size:.1f} percentage points lower where rx is 1_indomethacin" in top
    assert f"(95% interval: {least:.1f} to {most:.1f} lower)" in top


def test_json_has_the_librarys_effects(run, table):
    data = table.assign(y=table["y"] + 20, w=np.resize([1, 5], 50), half=np.repeat(["p", "q"], 25))
    data.to_csv("d.csv", index=False)
    options = ["--effect", "g", "--by", "half", "--scale", "ratio", "--weights", "w", "--seed", 1]
    got = json.loads(run("fit", "d.csv", "y ~ x", "y ~ z + g", *options, "--json"))["effects"]
    fit = cr.fit("y ~ z + g", data, weights="w", seed=1)
    wanted = cr.effects(fit, "g", by="half", scale="ratio").summary()
    assert [(row["model"], row["contrast"], row["by"]["half"]) for row in got] == [
        ("model 2", *pair) for pair in zip(wanted["contrast"], wanted["half"], strict=True)
    ]
    assert [row["median"] for row in got] == pytest.approx(wanted["median"].tolist())
    assert "The best model lacks" in run("fit", "d.csv", "y ~ x", "y ~ z + g", *options)


def test_an_effect_between_two_values(run, kidiq):
    arguments = ["fit", "kidiq", "kid_score ~ mom_iq", "--effect", "mom_iq=90,110", "--seed", 1]
    (got,) = json.loads(run(*arguments, "--json"))["effects"]
    assert got["mean"] == pytest.approx(20 * kidiq["iq"].draws()["mom_iq"].mean())
    assert "mom_iq=90,110" in offered(run(*arguments))[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--effect", "mom_ig"], "Did you mean 'mom_iq'?"),
        (["--scale", "odds_ratio"], "'difference' and 'ratio'"),
        (["--scale", "ratios"], "--scale ratios is not known"),
        (["--effect", "mom_iq=90"], "--effect mom_iq=FROM,TO"),
        (["--effect", "mom_iq=low,high"], "--effect gives 'low'"),
        (["--by", "school", "--save", "a.nc"], "--by names 'school'"),
        (["--max-terms", "2"], "--select"),
        (["--sheet", "a"], "--sheet is for a workbook"),
        (["--effect", "mom_iq", "--effect", "mom_iq=1,2"], "twice"),
        (["--groups", "new"], "--groups is for a model with"),
        (["--horizon", "3"], "--horizon is for times to an event"),
        (["--at", "mom_iq"], "--at age=40"),
        (["--label", "mom_IQ=IQ"], "Did you mean 'mom_iq'?"),
        (["--times", "3"], "--times is for"),
        (["--weights", "mom_iq"], "A weight counts"),
    ],
)
def test_what_does_not_apply_is_refused(run, tmp_path, options, words):
    assert words in " ".join(run("fit", "kidiq", "kid_score ~ mom_iq", *options, status=2).split())
    assert not list(tmp_path.iterdir())


def test_a_remedy_runs_and_keeps_the_options_that_still_apply(run):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    rows = "".join(f"{a};{a + np.exp(a) * rng.normal()}\n" for a in x)
    with open("it's $data.csv", "w") as file:
        file.write(f"my x;y\n{rows}-99;1\n")
    priors = ["--prior", "sigma=cauchy(0, 2)", "--prior", "*=normal(0, 3)"]
    arguments = ["fit", "it's $data.csv", "y ~ `my x`", *priors, "--missing", "-99", "--sep", ";"]
    out = run(*arguments, "--seed", 1, "--save", "fit.nc")
    (command,) = offered(out)
    assert "fit.update" not in out
    assert "--save" not in command
    (model,) = json.loads(run(*command, "--json"))["models"]
    assert (model["n"], model["seed"], model["priors"]["my x"]) == (300, 1, "normal(0, 3)")
    assert "sigma ~" in model["formula"]


def test_suggest_checks_each_model_once_and_gives_a_command(run, monkeypatch):
    from credibly.advice.checks import runner

    checked, checks_of = [], runner.checks_of
    monkeypatch.setattr(
        runner, "checks_of", lambda fit, *rest: checked.append(fit.family) or checks_of(fit, *rest)
    )
    out = run("fit", "newcomb", "y ~ 1", "--seed", 1, "--suggest")
    assert checked == ["gaussian", "student_t"]
    command = offered(out.partition("Suggestion")[2])[0]
    assert command == ["fit", "newcomb", "y ~ 1", "--family", "student_t", "--seed", "1"]


def test_a_factor_of_many_levels_crowds_out_no_other_term(run, table):
    table.assign(k=[f"k{row % 20}" for row in range(50)]).to_csv("d.csv", index=False)
    out = run("fit", "d.csv", "y ~ k + x", "--seed", 1)
    assert "\nx     slope" in out
    assert "And 8 more" in out


def test_details_has_everything_and_rhat_only_for_chains(run):
    out = run("fit", "kidiq", "kid_score ~ mom_hs", "kid_score ~ mom_iq", "--details", "--seed", 1)
    assert out.count("Leave-one-out scores") == out.count("Priors") == 2
    assert "elpd_diff" in out
    assert "rhat" not in out
    assert "fit.update" not in out
    assert "rhat" in run(*TRIAL, "--details")


@pytest.mark.parametrize(
    ("cells", "typed", "contrast"),
    [
        (["False", "True"], "False,True", "True - False"),
        (["TRUE", "FALSE"], "true, false", "False - True"),
        (["no", "yes"], "no,yes", "True - False"),
        (["0", "1"], "False,True", "1 - 0"),
        (["$1", "$2"], "$1,$2", "2 - 1"),
        (["1.5", "2.5"], "1,5;2,5", "2.5 - 1.5"),
        (["13/01/2024", "02/03/2024"], "13/01/2024,02/03/2024", "2024-03-02 - 2024-01-13"),
        (["2024-01-13", "2024-03-02"], "2024-01-13,2024-03-02", "2024-03-02 - 2024-01-13"),
        (["wed, apart", "wed", "single"], "wed, apart,Single", "single - wed, apart"),
        (["1", "2", "3+", "4+"], "1.0,3+", "3+ - 1"),
    ],
)
def test_values_may_be_typed_as_the_file_has_them(run, table, cells, typed, contrast):
    table.assign(k=np.resize(cells, 50)).to_csv("d.csv", index=False)
    out = run("fit", "d.csv", "y ~ k", "--effect", f"k={typed}", "--json")
    assert [row["contrast"] for row in json.loads(out)["effects"]] == [contrast]


def test_rows_are_numbered_as_a_spreadsheet_shows_them(run):
    values = [f"{k % 7},{k}" for k in range(40)]
    values[20] = "500,20"
    lines = ["A title", "", "y,x", *values[:10], "", *values[10:]]
    Path("d.csv").write_text("\n".join(lines))
    out = run("fit", "d.csv", "y ~ x", "--report", "r.html", "--details")
    for text in (" ".join(out.split()), Path("r.html").read_text("utf-8")):
        assert set(re.findall(r"\brow (\d+)", text)) == {str(lines.index("500,20") + 1)}
    assert "in row 4," in run("fit", "d.csv", "y ~ log(x)", status=2)


def test_a_caution_gives_an_option_that_works(run):
    out = run("fit", "kidiq", "kid_score ~ mom_iq", "--details", "--seed", 1)
    assert "--order day" in " ".join(out.split())
    assert "check(" not in out
    cr.datasets.load("kidiq").assign(k=range(434)).to_csv("d.csv", index=False)
    out = run("fit", "d.csv", "kid_score ~ mom_iq", "--order", "k", "--seed", 1, "--json")
    commands = [each["command"] for each in json.loads(out)["models"][0]["findings"]]
    assert any("ar(k)" in each and "--order k" in each for each in commands)


@pytest.mark.parametrize(
    ("data", "formula", "family", "options", "keywords"),
    [
        (
            "kidiq",
            "kid_score ~ mom_hs * mom_iq",
            "gaussian",
            "--at mom_iq=80",
            {"at": {"mom_iq": 80}},
        ),
        ("kidiq", "log(kid_score) ~ mom_hs", "gaussian", "--original", {"original": True}),
        ("lung", "Surv(time, died) ~ sex", "cox", "--horizon 365", {"horizon": 365}),
        ("lung", "Surv(time, died) ~ sex", "cox", "", {"scale": "hazard_ratio"}),
        ("sleepstudy", "Reaction ~ Days + (Days | Subject)", "gaussian", "", {"groups": "new"}),
        (
            "sleepstudy",
            "Reaction ~ Days + (Days | Subject)",
            "gaussian",
            "--groups fitted",
            {"groups": True},
        ),
    ],
)
def test_each_part_of_the_question_has_its_option(run, data, formula, family, options, keywords):
    out = run("fit", data, formula, "--family", family, *options.split(), "--seed", 1, "--json")
    (got,) = json.loads(out)["effects"]
    fit = cr.fit(formula, cr.datasets.load(data), family=family, seed=1)
    wanted = cr.effects(fit, got["term"], **keywords)
    for column in ("median", "sd"):
        assert got[column] == pytest.approx(wanted.summary().loc[0, column])
    assert (got["quantity"], got["population"]) == (wanted.quantity, wanted.population)


def test_survival_leads_with_the_events_in_the_readers_words(run):
    words = ["--label", "sex=Sex at birth", "--unit", "time=days", "--times", 365]
    out = " ".join(run("fit", "lung", "Surv(time, died) ~ sex", "--family", "cox", *words).split())
    places = ["165 events", "hazard ratio for Sex at birth", "past 365 days is ", "Fit cox"]
    assert sorted(places, key=out.index) == places
    assert "usable mean" not in out


def test_a_meta_analysis_pools_ratios(run):
    arguments = ["fit", "bcg", "yi | se(sei) ~ 1 + (1 | trial)", "--scale", "ratio", "--seed", 1]
    result = json.loads(run(*arguments, "--json"))
    (pooled,) = result["means"]
    assert pooled["median"] == pytest.approx(0.49, abs=0.02)  # metafor's REML fit
    assert f"{pooled['median']:.2f}" in result["answer"]


def test_the_answer_after_suggest_is_of_the_first_models_outcome(run):
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=200), np.resize([0, 1], 200)
    cost = np.exp(4 + 0.5 * arm + 0.5 * x + rng.normal(0, 0.5, 200))
    pd.DataFrame({"cost": cost, "arm": arm, "x": x}).to_csv("d.csv", index=False)
    arguments = ["fit", "d.csv", "cost ~ arm + x", "--effect", "arm", "--suggest", "--seed", 1]
    found = json.loads(run(*arguments, "--json"))["suggestion"]
    (effect,) = found["effects"]
    assert effect["after_lower"] < np.exp(4.25) * np.expm1(0.5) < effect["after_upper"]
    said = re.search(r"The mean of cost is (\S+) higher", found["answer"])
    assert float(said[1]) == pytest.approx(effect["after"], abs=0.5)
    text = run(*arguments).partition("Suggestion")[2]
    assert found["answer"] in text
    (again,) = json.loads(run(*shlex.split(found["command"])[1:], "--json"))["effects"]
    assert again["quantity"] == "mean cost"
    is_same = again["median"] == pytest.approx(effect["after"], rel=0.01)
    assert is_same != ("the model's own effects" in text)


def test_the_commands_report_gives_commands_but_no_folder(run, tmp_path):
    cr.datasets.load("newcomb").to_csv("d.csv", index=False)
    run("fit", tmp_path / "d.csv", "y ~ 1", "--suggest", "--report", "r.html", "--seed", 1)
    page = Path("r.html").read_text("utf-8")
    assert page.count("--family student_t") >= 2
    assert "fit.update" not in page
    assert str(tmp_path) not in page


def test_a_suggested_model_that_lacks_the_quantity_still_leaves_an_answer(run):
    formula = "log(Reaction) ~ Days + (Days | Subject)"
    out = run(
        "fit", "sleepstudy", formula, "--effect", "Days", "--original", "--suggest", "--seed", 1
    )
    after = out.partition("Suggestion")[2]
    assert "The mean of Reaction" in after
    assert [("student_t" in each, "--original" in each) for each in offered(out)] == [(1, 0)] * 2
    assert "the model's own effects" in after


def test_yes_and_no_are_told_as_the_file_spells_them(run, table):
    table.assign(ill=np.where(table["y"] > table["y"].median(), "Yes", "No")).assign(
        smokes=np.resize(["no", "yes"], 50), flag=np.resize([True, True, False], 50)
    ).to_csv("d.csv", index=False)
    out = " ".join(run("fit", "d.csv", "ill ~ smokes + flag", "--family", "bernoulli").split())
    assert "probability of ill = Yes" in out
    assert "the event is ill = Yes" in out
    assert "where smokes is yes than where it is no" in out
    assert "where flag is True than where it is False" in out
