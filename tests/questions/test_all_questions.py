"""What the three questions share: their refusals, and their commands."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import credibly as cr
from credibly.cli import app

JOBS = cr.datasets.load("jobs")[:150]
FORMULA, PRIORS = "depress2 ~ treat + job_seek", {"treat": "normal(0, 0.3)"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"prior_only": True}, "priors alone"),
        ({"family": "quantile(0.5)"}, "quantile's model"),
        ({"survey": cr.Survey(weights="age")}, "survey's design"),
        ({}, "cannot be relied on"),
    ],
)
def test_fits_that_are_no_plain_posterior(keywords, message):
    fit = cr.fit(FORMULA, **{"data": JOBS, "priors": PRIORS, "seed": 1} | keywords)
    if not keywords:
        fit = replace(fit, posterior=replace(fit.posterior, trouble="The chains disagree."))
    mediator = cr.fit("job_seek ~ treat", JOBS, seed=1)
    for call, rest in [
        (cr.power, ["treat", 50]),
        (cr.bayes_factor, ["treat = 0"]),
        (cr.mediation, [mediator, "treat"]),
    ]:
        with pytest.raises(cr.ModelError, match=message):
            call(fit, *rest)


def test_power_takes_an_imputed_fit_and_a_bayes_factor_does_not():
    tables = [JOBS, JOBS.assign(job_seek=JOBS["job_seek"].round())]
    fit = cr.fit(FORMULA, tables, priors=PRIORS, seed=1)
    found = cr.power(fit, "treat", 200, truth={"treat": 1}, simulations=10)
    assert found.table.loc[200, "power"] == 1
    assert "Unlike the pilot, the studies had no missing values." in found.notes
    with pytest.raises(cr.ModelError, match="imputed"):
        cr.bayes_factor(fit, "treat = 0")


def test_the_commands_give_the_librarys_answers(tmp_path):
    outcome, mediator = (
        cr.fit(FORMULA, JOBS, priors=PRIORS, seed=1),
        cr.fit("job_seek ~ treat", JOBS, seed=1),
    )
    y, m = str(tmp_path / "y.nc"), str(tmp_path / "m.nc")
    outcome.save(y)
    mediator.save(m)
    planned = cr.power(outcome, "treat", [50, 200], truth={"treat": 0.2}, simulations=20)
    for words, column, wanted in [
        (
            ["power", y, "treat", "50", "200", "--truth", "treat=0.2", "--simulations", "20"],
            "power",
            planned.table,
        ),
        (["bayes-factor", y, "treat = 0"], "log", cr.bayes_factor(outcome, "treat = 0").table),
        (
            ["mediation", y, m, "treat=0,1"],
            "median",
            cr.mediation(outcome, mediator, "treat").summary(),
        ),
    ]:
        answer = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)
        assert [row[column] for row in answer["table"]] == pytest.approx(list(wanted[column]))
        printed = CliRunner().invoke(app, [*words, "--paper"]).stdout
        assert answer["methods"] in " ".join(printed.split())
    assert CliRunner().invoke(app, ["bayes-factor", y, m]).exit_code == 2
    assert (
        "--truth names 'x'"
        in CliRunner().invoke(app, ["power", y, "treat", "9", "--truth", "x=1"]).output
    )
