"""What `credibly fit --json` prints."""

import json
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from credibly.advice import Finding
from credibly.cli.analysis import Analysis
from credibly.cli.messages import blocks_for_command, error_for_command, for_command
from credibly.display import to_text
from credibly.estimates import Estimates
from credibly.regression import Fit
from credibly.writeup.results import Results

_ESTIMAND = ("quantity", "population", "at", "horizon", "new_groups", "fitted_groups")


def to_json(analysis: Analysis) -> str:
    fits = analysis.fits
    models = [
        {
            "name": name,
            "formula": fit.formula,
            "n": fit.n,
            "family": fit.family,
            "trouble": fit.trouble,
            "seed": fit.seed,
            "priors": fit.priors,
            "parameters": _by_row(fit.summary()),
            "scores": _by_row(analysis.scores[name]),
            "findings": [_finding(analysis, fit, each) for each in analysis.checks[name].findings],
            "cautions": [_finding(analysis, fit, each) for each in analysis.checks[name].cautions],
        }
        for name, fit in fits.items()
    ]
    comparison = None
    if analysis.comparison is not None:
        comparison = [
            {"name": name, "formula": fits[name].formula, **row}
            for name, row in _by_row(analysis.comparison).items()
        ]
    result: dict[str, Any] = {
        "models": models,
        "comparison": comparison,
        "effects": [],
        "means": [],
    }
    for name in dict.fromkeys([analysis.chosen, *fits]):
        if isinstance(results := analysis.results_of(name), Results):
            kind = "means" if results.estimates.scale is None else "effects"
            result[kind] += _estimates(name, results.estimates)
    if analysis.means is not None:
        result["population_means"] = _estimates(analysis.chosen, analysis.means)
    result["answer"] = _answer(analysis.results)
    if (search := analysis.selection) is not None:
        result["selection"] = {
            "terms": search.terms,
            "formula": search.formula,
            "path": search.path.reset_index().to_dict("records"),
            "is_enough": search.is_enough,
            "trouble": search.trouble,
        }
    if (found := analysis.suggestion) is not None:
        result["suggestion"] = {
            "formula": found.best.formula,
            "family": found.best.family,
            "call": found.call,
            "command": analysis.final_command,
            "steps": list(_by_row(found.steps).values()),
            "effects": list(_by_row(found.effects).values()),
            "answer": _answer(analysis.final_results or analysis.results),
            "notes": list(map(for_command, found.notes)),
            "comparison": None if found.comparison is None else _by_row(found.comparison),
            "findings": [_finding(analysis, found.best, each) for each in found.check.findings],
        }
    return json.dumps(result, indent=2, allow_nan=False)


def _finding(analysis: Analysis, fit: Fit, finding: Finding) -> dict[str, Any]:
    command = analysis.options.command_for(fit, finding.remedy) if finding.remedy else None
    prose = {key: for_command(getattr(finding, key)) for key in ("message", "advice")}
    return {"name": finding.name, **prose, "remedy": finding.remedy, "command": command}


def _estimates(model: str, estimates: Estimates) -> Iterator[dict[str, Any]]:
    """Yield each estimate, with all that says which quantity it is, and of whom."""
    numbers = _by_row(estimates.summary().loc[:, "mean":]).values()
    for row, values in zip(estimates.rows, numbers, strict=True):
        yield {
            "model": model,
            "term": row.term,
            "contrast": row.contrast,
            "by": row.by_in_words,
            "category": None if row.category is None else str(row.category),
            "time": row.time,
            "scale": estimates.scale,
            **{part: getattr(estimates, part) for part in _ESTIMAND},
            **values,
            "notes": list(map(for_command, row.notes)),
        }


def _answer(results: Results | str) -> str:
    if isinstance(results, str):
        return error_for_command(results)
    return to_text(blocks_for_command(results.blocks()))


def _by_row(frame: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return a table as a dict of rows, with None for NaN and infinity, which JSON lacks."""
    return {
        name: {
            column: None if isinstance(value, float) and not math.isfinite(value) else value
            for column, value in row.items()
        }
        for name, row in frame.to_dict("index").items()
    }
