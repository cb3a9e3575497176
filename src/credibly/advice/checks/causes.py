"""Putting causes before their symptoms: which checks run, and the order of what they find."""

from dataclasses import replace

import numpy as np
import pandas as pd

from credibly.advice.checks import (
    level_shift,
    offset,
    outcome_scale,
    outcome_type,
    outliers,
    seasonality,
)
from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.series import Series
from credibly.advice.checks.simulation import (
    CHECKS,
    FEWEST_SPARE_ROWS,
    TOO_FEW,
    Line,
    least_gain,
    run_tests,
    sample_of,
)
from credibly.display.progress import Progress

_OF_SERIES = {"seasonality": seasonality, "level_shift": level_shift}
NAMES = [*CHECKS, *_OF_SERIES, "outcome_type", "offset", "outcome_scale", "outliers"]


class _Results:
    """The findings so far, and the table's line for each check that is settled."""

    def __init__(self, fitted: FittedModel) -> None:
        self.fitted = fitted
        self.findings: dict[str, Finding] = {}
        self.lines: dict[str, Line] = {}

    def add(self, name: str, found: Finding | str | None) -> None:
        if not isinstance(found, Finding):
            self.lines[name] = "skipped" if found else "passed", np.nan, np.nan, found or ""
        elif found.gain < least_gain(self.fitted):
            self.lines[name] = "too small to matter", np.nan, found.gain, ""
        else:
            self.findings[name], self.lines[name] = found, ("finding", np.nan, found.gain, "")

    def hold_back(self, names: list[str], cause: str) -> None:
        for name in names:
            self.findings.pop(name, None)
            self.lines[name] = "held back", np.nan, np.nan, f"mend {cause} first"

    @property
    def open(self) -> list[str]:
        return [name for name in NAMES if name not in self.lines]


def misfits(
    fitted: FittedModel, labels: pd.Index, seed: int, progress: Progress
) -> tuple[list[Finding], dict[str, Line]]:
    """The findings, the likeliest cause first, and a line of the table for every check."""
    if fitted.df < FEWEST_SPARE_ROWS:
        return [], dict.fromkeys(NAMES, TOO_FEW)
    results = _Results(fitted)
    _look_at_the_outcome(results)
    _test(results, seed, progress)
    if "outliers" in results.open:
        results = _with_outliers(results, labels, seed, progress)
    ranked = [_described(finding, fitted) for finding in _ranked(results)]
    return ranked, {name: results.lines[name] for name in NAMES}


def _described(finding: Finding, fitted: FittedModel) -> Finding:
    noise = (*outcome_type.SYMPTOMS[2:], "unequal_zeros")
    explains = {
        "offset": NAMES,
        "outcome_type": outcome_type.SYMPTOMS,
        "outcome_scale": outcome_scale.SYMPTOMS,
        "outliers": ["heavy_tails"],
        **{name: ["autocorrelation"] for name in _OF_SERIES},
    }.get(finding.name, ())
    part = Part.NOISE if finding.name in noise else Part.MEAN
    part = Part.OUTCOME if finding.name in NAMES[-4:] else part
    return replace(finding, model=fitted.model, part=part, explains=tuple(explains))


def _look_at_the_outcome(results: _Results) -> None:
    fitted = results.fitted
    results.add("offset", offset.find(fitted))
    if results.findings:
        results.hold_back(results.open, "offset")
        return
    results.add("outcome_type", outcome_type.find(fitted))
    if results.findings:
        # A time to an event is part of the outcome, so the residuals follow it whatever is true.
        is_survival = fitted.outcome.discrete and outcome_type.follow_up(fitted) is not None
        results.hold_back(results.open if is_survival else [*outcome_type.SYMPTOMS], "outcome_type")


def _test(results: _Results, seed: int, progress: Progress) -> None:
    fitted = results.fitted
    if names := [name for name in results.open if name in CHECKS]:
        findings, lines = run_tests(fitted, names, seed, progress)
        results.findings |= findings
        results.lines |= lines
    if names := [name for name in results.open if name in _OF_SERIES]:
        series = Series.of(fitted)
        for name in names:
            results.add(name, series if isinstance(series, str) else _OF_SERIES[name].find(series))
    if "outcome_scale" in results.open:
        results.add("outcome_scale", outcome_scale.find(sample_of(fitted, seed)))


def _with_outliers(results: _Results, labels: pd.Index, seed: int, progress: Progress) -> _Results:
    """If a few rows stand apart, the other findings are those of the remaining rows."""
    fitted = results.fitted
    found = outliers.search(fitted) if results.findings else None
    # The largest values of a skewed outcome seem to stand apart, but its shape explains more.
    shapes = [f.gain for name, f in results.findings.items() if name in ("outcome_scale", "skew")]
    if not isinstance(found, outliers.Outliers) or max(shapes, default=0) > found.gain:
        results.add("outliers", found if isinstance(found, str) else None)
        return results
    rest = _Results(fitted.of_rows(np.delete(np.arange(fitted.n), found.rows)))
    rest.lines = {name: results.lines[name] for name in ("offset", "outcome_type")}
    _test(rest, seed, progress)
    if outliers.are_allowed_for(fitted):
        # A curve that bends to reach them would undo what the family is for.
        rest.lines["outliers"] = "passed", np.nan, np.nan, "the other checks leave these rows out"
        return rest
    explained = [name for name in results.findings if name not in rest.findings]
    if "heavy_tails" in rest.findings and set(explained) <= {"skew"}:
        results.add("outliers", None)  # They are only the end of a long tail.
        return results
    rest.hold_back([*explained, "heavy_tails"], "outliers")
    rest.findings["outliers"] = outliers.finding(fitted, found, labels, explained)
    rest.lines["outliers"] = "finding", np.nan, found.gain, "the other checks leave these rows out"
    return rest


def _ranked(results: _Results) -> list[Finding]:
    """By gain, but for the causes that are known to mimic others."""
    findings = results.findings
    gains = {name: finding.gain for name, finding in findings.items()}
    gains |= dict.fromkeys(gains.keys() & {"outcome_type", "offset", "outliers"}, np.inf)
    if "outcome_scale" in gains:
        gains["outcome_scale"] = scale = outcome_scale.weight(findings["outcome_scale"])
        symptoms = [name for name in outcome_scale.SYMPTOMS if gains.get(name, np.inf) <= scale]
        results.hold_back(symptoms, "outcome_scale")
    if "autocorrelation" in gains:
        causes = [gains[name] - 1e-6 for name in _OF_SERIES if name in gains]
        gains["autocorrelation"] = min([gains["autocorrelation"], *causes])
    return sorted(findings.values(), key=lambda finding: -gains[finding.name])
