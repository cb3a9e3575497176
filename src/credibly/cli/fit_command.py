"""The arguments of `credibly fit`."""

import sys
from typing import Annotated

import typer

from credibly.cli.arguments import (
    Data,
    Decimal,
    Encoding,
    Horizon,
    Json,
    Missing,
    Original,
    Scale,
    Seed,
    Sep,
    Sheet,
)

_STATUS_FOR_FINDINGS = 1


def fit(
    data: Data,
    formulas: Annotated[
        list[str],
        typer.Argument(metavar="FORMULA...", help="One or more formulas, each in quotes."),
    ],
    family: Annotated[
        str,
        typer.Option(help="The outcome's distribution, such as student_t, bernoulli or poisson."),
    ] = "gaussian",
    link: Annotated[str | None, typer.Option(help="A link other than the family's usual.")] = None,
    prior: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=SPEC",
            help="A prior, for each model that has the parameter. * is every other coefficient.",
        ),
    ] = None,
    weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How many times each row was observed.")
    ] = None,
    survey_weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A survey's sampling weights.")
    ] = None,
    strata: Annotated[str | None, typer.Option(metavar="COLUMN", help="A survey's strata.")] = None,
    clusters: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="What was sampled together. Repeat it for later stages."
        ),
    ] = None,
    fpc: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="A stratum's population, or its sampled share. One for each stage.",
        ),
    ] = None,
    subset: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="True for the rows of a survey to analyse.")
    ] = None,
    no_survey: Annotated[
        bool, typer.Option("--no-survey", help="Confirm that large --weights are counts.")
    ] = False,
    population: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Average over these rows, and give their mean."),
    ] = None,
    population_weights: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="The size of each of those rows' cells (post-stratification)."
        ),
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Give the mean within each of its values. Repeatable."),
    ] = None,
    matrix: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE", help="A matrix that gr() or car() names, with labels. Repeatable."
        ),
    ] = None,
    impute: Annotated[
        bool, typer.Option("--impute", help="Use the rows that lack predictors, by imputing those.")
    ] = False,
    auxiliary: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Impute with this column's help too. Repeatable."),
    ] = None,
    effect: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TERM", help="A column, or age=40,60, to give the effect of. Repeatable."
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Give the effects for each of its values, or age=40,60. Repeatable.",
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Hold a predictor at one value. Repeatable."),
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WHICH",
            help="Average over new groups (the default), the fitted ones or a typical one. "
            "Or name a grouping column whose fitted effects to keep.",
        ),
    ] = None,
    scale: Scale = None,
    original: Original = False,
    horizon: Horizon = None,
    times: Annotated[
        list[float] | None,
        typer.Option(
            metavar="TIME", help="Give survival, incidence or tv() ratios then. Repeatable."
        ),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=TEXT", help="A column's name for readers. Repeatable."),
    ] = None,
    unit: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=TEXT", help="A column's unit, as in age=years. Repeatable."),
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Add every model's coefficients, scores and checks.")
    ] = False,
    seed: Seed = None,
    order: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of times, for the checks.")
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="DATA", help="Score these held-out rows.")
    ] = None,
    report: Annotated[
        str | None, typer.Option(metavar="OUT.html", help="Also write a report to this file.")
    ] = None,
    save: Annotated[
        str | None, typer.Option(metavar="OUT.nc", help="Also save the fit, for credibly predict.")
    ] = None,
    missing: Missing = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Mend the best model, one remedy after another.")
    ] = False,
    select: Annotated[
        bool, typer.Option("--select", help="Find the fewest terms that predict about as well.")
    ] = False,
    max_terms: Annotated[
        int | None, typer.Option(min=1, help="How many terms --select may choose.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with status 1 if any model has a finding.")
    ] = False,
    json: Json = False,
) -> None:
    """Say which formula predicts best, what it says, and what is wrong with it.

    \b
    Examples:
      credibly fit kidiq "kid_score ~ mom_hs" "kid_score ~ mom_hs + mom_iq"
      credibly fit trend "y ~ x" --prior "sigma=cauchy(0, 2)" --seed 1 --json
      credibly fit kidiq "kid_score ~ mom_hs * mom_iq" --report report.html
      credibly fit indo "outcome ~ rx + age" --family bernoulli --effect rx
      credibly fit lung "Surv(time, died) ~ sex" --family cox --unit time=days
    """
    from credibly.cli.analysis import analyse
    from credibly.cli.json_output import to_json
    from credibly.cli.options import Options
    from credibly.cli.question import Question
    from credibly.cli.sampling import Sampling
    from credibly.cli.sources import Reading
    from credibly.cli.text_output import to_screen

    options = Options(
        data,
        formulas,
        Reading(sep, decimal, encoding, sheet, tuple(missing or ())),
        Question(
            terms=effect or [],
            by=by or [],
            at=at or [],
            groups=groups or [],
            scale=scale,
            original=original,
            horizon=horizon,
            times=times or [],
            labels=label or [],
            units=unit or [],
        ),
        family=family,
        link=link,
        priors=prior or [],
        weights=weights,
        sampling=Sampling(
            survey_weights,
            strata,
            clusters or [],
            fpc or [],
            subset,
            no_survey,
            population,
            population_weights,
            within or [],
        ),
        impute=impute,
        auxiliary=auxiliary or [],
        matrix=matrix or [],
        seed=seed,
        order=order,
        test=test,
        report=report,
        save=save,
        suggest=suggest,
        select=select,
        max_terms=max_terms,
    )
    analysis = analyse(options)
    answer = to_json(analysis) if json else to_screen(analysis, details)
    try:
        print(answer, flush=True)
    finally:
        # The reader of the answer may have left, as `head` does, and still want the report.
        if report is not None:
            from credibly.cli.report_output import save_report

            save_report(analysis, report)
    if strict and analysis.has_findings:
        sys.exit(_STATUS_FOR_FINDINGS)
