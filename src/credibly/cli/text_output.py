"""What `credibly fit` prints: the answer, and with `--details` all that lies behind it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from credibly.advice import Checks, Finding, Suggestion
from credibly.cli.analysis import Analysis
from credibly.cli.messages import as_options, blocks_for_command, error_for_command
from credibly.cli.options import Options
from credibly.cli.shell import command_line
from credibly.display import END_OF_LIST, Block, Code, Grid, Heading, Labels, Text, to_text, warning
from credibly.errors import CrediblyError
from credibly.regression import Fit
from credibly.regression.design_words import design_cautions, range_of_design_effects
from credibly.scoring import loo
from credibly.scoring.censored import WITHHELD
from credibly.writeup.results import Results
from credibly.writeup.verdict import accuracy, ranking, why_shown

_MOST_ROWS = 12


def to_screen(analysis: Analysis, details: bool) -> str:
    blocks = [*_ranking(analysis), *_answer(analysis)]
    if analysis.means is not None:
        blocks += analysis.means.blocks()
    if analysis.selection is not None:
        blocks += analysis.selection.blocks()
    if analysis.suggestion is not None:
        blocks += _suggestion(analysis, analysis.suggestion, details)
    hint = Text("--details adds the coefficients, priors, scores and checks.", "More")
    return to_text(blocks_for_command([*blocks, *(_details(analysis) if details else [hint])]))


def _ranking(analysis: Analysis) -> list[Block]:
    fits, comparison = analysis.fits, analysis.comparison
    ranks = [] if comparison is None else ranking(fits, comparison)
    best = ranks[0].label if ranks else ""
    lines = [replace(line, text=line.text.replace(repr(best), best)) for line in ranks]
    if len(fits) > 1:
        lines += [
            Text(f"{fit.formula} is left out of the comparison, as unreliable.", name)
            for name, fit in fits.items()
            if fit.trouble
        ]
    # Such as that leaving out one row flatters a model of a series.
    caveats = dict.fromkeys(loo(fits[line.label]).caveat for line in ranks)
    return [*lines, *map(Text, filter(None, caveats)), *why_shown(analysis.chosen, comparison)]


def _title(analysis: Analysis, name: str) -> str:
    formula = analysis.fits[name].formula
    return formula if len(analysis.fits) == 1 else f"{name}: {formula}"


def _answer(analysis: Analysis) -> Iterator[Block]:
    name = analysis.chosen
    fit, scores = analysis.fits[name], analysis.scores[name]
    yield Heading(_title(analysis, name))
    yield from warning(fit.trouble)
    yield from _effects(fit, analysis.results, _MOST_ROWS)
    setting = {
        block.label: block.text for block in fit.printout().setting if isinstance(block, Text)
    }
    groups = f"; groups: {setting['Groups']}" if "Groups" in setting else ""
    yield Text(f"{setting['Family']}; rows: {setting['Rows']}{groups}; seed {fit.seed}", "Fit")
    if "Design" in setting and fit.posterior.sandwich:
        design = f"{setting['Design']}; design effect {range_of_design_effects(fit)}"
        yield Text(design, "Design")
        yield from (Text(caution, " ") for caution in design_cautions(fit))
    outcome = Labels(analysis.asked.labels or {}).name(fit.design.formula.outcome_label)
    yield Text(accuracy(scores, outcome), "Score")
    yield from (Text(why, " ") for why in scores.attrs["withheld"] if why != WITHHELD)
    if analysis.comparison is None and analysis.options.test is None and not fit.model.has_se:
        yield from (Text(caveat, " ") for caveat in [loo(fit).caveat] if caveat)
    if scores.attrs["kind"] != "held-out" or analysis.comparison is not None:
        yield from (Text(each.text, " ") for each in loo(fit).cautions() if each.warning)
    yield from _faults(analysis.options, fit, analysis.checks[name])


def _effects(fit: Fit, results: Results | str, most_rows: int | None) -> list[Block]:
    if isinstance(results, str):
        return [Text(error_for_command(results)), *fit.printout().estimates]
    return results.blocks(most_rows, "with --details. --effect chooses among the terms")


def _in_full(finding: Finding) -> str:
    """Return a finding's evidence and advice, with any option of the checks to try."""
    example = command_line(as_options(finding.check_options))
    return f"{finding.message} {finding.advice}" + f" For example: {example}" * bool(example)


def _faults(options: Options, fit: Fit, checks: Checks) -> Iterator[Block]:
    """Yield the likeliest fault with its remedy, and then the cautions."""
    yield from _likeliest_fault(options, fit, checks)
    for caution in checks.cautions:
        if caution.message != fit.trouble:
            yield Text(_in_full(caution), "Caution")
            yield from _remedy(options, fit, caution) * (caution.name == "dropped_rows")


def _likeliest_fault(options: Options, fit: Fit, checks: Checks) -> Iterator[Block]:
    if not checks.findings:
        none_found = checks.headline.startswith("No misfit")
        text = "No misfit found. That does not show that the model is true."
        yield Text(text if none_found else checks.headline, "Checks")
        return
    first, *others = checks.findings
    yield Text(f"{_in_words(first).capitalize()}. {_in_full(first)}", "Fault")
    if others:
        names = ", ".join(map(_in_words, others))
        yield Text(
            f"{names}. One fault can trip several checks, so mend the one above first.", "Also"
        )
    yield from _remedy(options, fit, first)


def _in_words(finding: Finding) -> str:
    return finding.name.replace("_", " ")


def _remedy(options: Options, fit: Fit, finding: Finding) -> list[Block]:
    if not finding.remedy:
        return []
    piped = "With the same input:" * (options.data == "-")
    return [Text(piped), Code(options.command_for(fit, finding.remedy))]


def check_blocks(options: Options, fit: Fit, checks: Checks) -> Iterator[Block]:
    """Yield every finding and caution, each with the command for its remedy."""
    yield from warning(checks.trouble)
    for title, found in [(checks.headline, checks.findings), ("Cautions:", checks.cautions)]:
        if found or found is checks.findings:
            yield Text(title)
        for finding in found:
            yield Text(_in_full(finding), finding.name)
            yield from _remedy(options, fit, finding)
    yield END_OF_LIST


def _suggestion(analysis: Analysis, found: Suggestion, details: bool) -> Iterator[Block]:
    options, best = analysis.options, found.best
    yield Heading("Suggestion")
    yield from [*found.path_blocks(), *map(Text, found.notes)]
    if details and found.comparison is not None:
        tried = {name: found.fits[name] for name in found.comparison.index}
        yield from (Text(f"{fit.formula}, {fit.family}", name) for name, fit in tried.items())
        yield from found.comparison.blocks()
    if (final := analysis.final_results) is not None:
        blocks = final.blocks()
        # A table would only repeat the one above.
        yield from blocks * (not any(isinstance(block, Grid) for block in blocks))
    if not found.remedy:
        return
    piped = ", with the same input" * (options.data == "-")
    yield Text(f"To fit the last of these models{piped}:")
    yield Code(analysis.final_command)
    if not _is_the_models_own(found):
        yield Text("That command gives the model's own effects, and not those above.")
    yield from (check_blocks if details else _faults)(analysis.final_options, best, found.check)


def _is_the_models_own(found: Suggestion) -> bool:
    """Return whether the final answer is the best model's own, with no correction."""
    if found.estimates is None or found.estimates.estimand is None:
        return True
    try:
        own = found.estimates.estimand.effects(found.best)
    except CrediblyError:
        return False
    return np.array_equal(own.values, found.estimates.values)


def _details(analysis: Analysis) -> Iterator[Block]:
    for name, fit in analysis.fits.items():
        yield Heading(f"Details of {_title(analysis, name)}")
        yield from check_blocks(analysis.options, fit, analysis.checks[name])
        yield from chain(*fit.printout())
        if isinstance(results := analysis.results_of(name), Results):
            yield from results.table()
        elif results:
            yield Text(error_for_command(results))
        yield from analysis.scores[name].blocks()
    if analysis.comparison is not None:
        yield Heading("Comparison")
        yield from analysis.comparison.blocks()
