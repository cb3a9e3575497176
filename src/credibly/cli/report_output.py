"""What `credibly fit --report` writes."""

import os
from dataclasses import replace
from typing import Any

from credibly.cli.analysis import Analysis
from credibly.cli.messages import blocks_for_command
from credibly.cli.text_output import check_blocks
from credibly.reporting import Known, write_report
from credibly.writeup.models import named


def save_report(analysis: Analysis, path: str) -> None:
    """Write the report of what was computed, with commands that name files but not folders."""
    given, fits = analysis.options, analysis.fits
    data, test = os.path.basename(given.data), given.test and os.path.basename(given.test)
    matrix = [f"{name}={os.path.basename(path)}" for name, path in given.matrix_files.items()]
    shown = replace(
        analysis,
        options=replace(
            given, data=data, test=test, sampling=given.sampling.without_folders(), matrix=matrix
        ),
    )
    titles = list(named(list(fits.values()), "report"))

    def titled(by_number: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(titles, by_number.values(), strict=True))

    findings = {
        name: list(check_blocks(shown.options, fit, analysis.checks[name]))
        for name, fit in fits.items()
    }
    known = Known(
        source=analysis.source,
        checks=titled(analysis.checks),
        findings=titled(findings),
        said=analysis.results,
        suggested=shown.final_command if analysis.suggestion else None,
        worded=blocks_for_command,
    )
    models, scores = titled(fits), titled(analysis.scores)
    write_report(
        models, scores, path, analysis.asked, analysis.selection, analysis.suggestion, known
    )
