"""Assembling and writing the report."""

import os
import platform
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from credibly import __version__
from credibly.advice import Checks, Selection, Suggestion
from credibly.advice.checks.runner import checks_of
from credibly.display import Block, Grid, Heading, Labels, Table, Text, plain, to_html, warning
from credibly.errors import ModelError
from credibly.formula import Groups
from credibly.regression import Fit
from credibly.reporting import wording
from credibly.reporting.answer_plots import answer_plots, effect_plots
from credibly.reporting.drawing import drawn
from credibly.reporting.figures import (
    Picture,
    Planned,
    comparison_plots,
    misfit_plots,
    selection_plots,
)
from credibly.reporting.numbering import row_numbers, without_labels
from credibly.scoring import compare, loo, score
from credibly.stats import Loo
from credibly.storage import replacing
from credibly.writeup.asked import Asked
from credibly.writeup.description import methods_of
from credibly.writeup.models import AnyFit, Fits, labels_for, named
from credibly.writeup.results import Results
from credibly.writeup.verdict import accuracy, model_to_show, ranking, why_shown

MAX_BYTES = 3_000_000
_MOST_ROWS, _MOST_EFFECTS = 200, 30
_ROOM_FOR_NOTES = 20_000


@dataclass(frozen=True)
class _Section:
    name: str
    formula: str
    has_chains: bool
    findings: Sequence[Block]
    estimates: Sequence[Block]
    scores: Sequence[Block]
    priors: Sequence[Block]
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True)
class Known:
    """What the command has before it asks for a report.

    `source` is Python that loads the table, and `said` the answer. `findings` show the `checks`
    with commands for their remedies, `suggested` is the command for a suggestion's model, and
    `worded` puts other prose in the command's terms. The table's index holds the rows' numbers,
    which may be shown. The command also owns its process, which may be forked.
    """

    source: str | None
    checks: Mapping[str, Checks]
    findings: Mapping[str, Sequence[Block]]
    said: Results | str
    suggested: str | None
    worded: Callable[[Iterable[Block]], Iterable[Block]]


def report(
    fits: Fits,
    path: str | os.PathLike[str],
    *,
    test: Any = None,
    terms: Any = None,
    by: Any = None,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    weights: str | None = None,
    groups: Groups | None = None,
    scale: str | None = None,
    original: bool = False,
    horizon: float | None = None,
    times: Sequence[float] | None = None,
    labels: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    selection: Selection | None = None,
    suggestion: Suggestion | None = None,
) -> Path:
    """Write one HTML file on a fit, or on several, and return its path.

    The file makes no network request and stays under 3 MB: where the plots of many models would
    not fit, the best models keep theirs. It shows the model's own columns and no others:
    unless the index is the default 0, 1, 2, ..., rows are numbered from 1 instead.

    Args:
        fits: A fit, or several of the same rows: by name, or in a list to go by their formulas.
        path: Where to write.
        test: Held-out rows to score, in place of leave-one-out scores.
        terms: The effects to open with, as in `effects`; by default all.
        by: Columns to split the effects by, whose values are then shown.
        at: Values at which to hold predictors. This and the next seven arguments are as in
            `describe`, and hold for the sentences and the plots alike.
        data: The rows to average over.
        weights: The column of `data` that has their shares.
        groups: Which groups to average over; by default their population.
        scale: The scale of the comparisons.
        original: Answer in the units of the outcome's own column.
        horizon: For survival, the time up to which the mean counts.
        times: For survival, the times past which to give the share that survive.
        labels: The text to show for a column.
        units: A column's unit.
        selection: The result of `select`, to show its path.
        suggestion: The result of `suggest` for one of the fits, whose path is then shown.
    """
    models = named(fits, "report")
    if suggestion is not None and not (
        isinstance(suggestion, Suggestion)
        and any(fit is own for fit in models.values() for own in suggestion.fits.values())
    ):
        raise ModelError("suggestion= takes the result of credibly.suggest for one of these fits.")
    scores = {name: score(fit, test) for name, fit in models.items()}
    asked = Asked(
        terms,
        by,
        scale,
        at=at,
        data=data,
        weights=weights,
        groups=groups,
        original=original,
        horizon=horizon,
        times=times,
        labels=labels,
        units=units,
    )
    return write_report(models, scores, path, asked, selection, suggestion)


def write_report(
    models: Mapping[str, AnyFit],
    scores: Mapping[str, Table],
    path: str | os.PathLike[str],
    asked: Asked,
    selection: Selection | None,
    suggestion: Suggestion | None,
    known: Known | None = None,
) -> Path:
    """Write the report of models that are already scored."""
    words = labels_for(
        models.values(), asked.labels, asked.units, getattr(asked.data, "columns", ())
    )
    results = {name: loo(fit) for name, fit in models.items()}
    numbers = None if known else row_numbers(next(iter(models.values())))
    numbering = [Text("are those that a spreadsheet shows", "Row numbers")] * bool(known)
    if numbers is not None:
        results = without_labels(results, numbers)
        numbering = [
            Text("count from 1 in the order of the table, not by its index", "Row numbers")
        ]
    comparison = compare(results) if len(models) > 1 else None
    order = list(models if comparison is None else comparison.index)
    outcomes = {name: result.outcome for name, result in results.items() if result.outcome}
    checks = (
        known.checks
        if known
        else {
            name: checks_of(fit, None, None, outcomes[name].index) for name, fit in models.items()
        }
    )
    # The scores' own cautions name rows by the table's index.
    sections = [
        _section(
            name,
            models[name],
            known.findings[name] if known else checks[name].blocks(),
            [
                *scores[name].blocks()[: 2 + bool(models[name].trouble)],
                *map(Text, scores[name].attrs["withheld"]),
                *results[name].cautions(),
            ],
            numbering,
        )
        for name in order
    ]
    chosen = model_to_show(models, order, asked)
    shown = models[chosen]
    said = (
        (
            known.said
            if known
            else Results.or_reason(shown, replace(asked, **_own(words, shown).keywords))
        )
        if isinstance(shown, Fit)
        else None
    )
    ranks = [] if comparison is None else ranking(models, comparison)
    content = {
        "title": wording.title(list(models.values()), outcomes[order[0]].column, words),
        "ranking": [*ranks, *why_shown(chosen, comparison)],
        "subject": f"the {'best ' * bool(ranks)}model" if chosen == order[0] else chosen,
        "answer": _answer(shown, said),
        "faults": [
            *wording.faults(checks[chosen]),
            Text(accuracy(scores[chosen], words.name(outcomes[chosen].label))),
            *[Text("The section Suggestion gives the answer after a remedy.")]
            * bool(suggestion and suggestion.remedy),
        ],
        "suggestion": suggestion
        and wording.path(
            suggestion,
            _own(words, suggestion.best),
            known.suggested if known else None,
            may_name_rows=numbers is None,
        ),
        "methods": methods_of(shown, said),
        "comparison": None if comparison is None else _without_entries(comparison.blocks()),
        "code": wording.code(
            models,
            known.source if known else None,
            scores[order[0]].attrs["kind"] == "held-out",
            asked,
            chosen if selection else None,
        ),
        "selection": selection and [b for b in selection.blocks() if not isinstance(b, Heading)],
        "command": known,
        "versions": _versions(),
    }

    room = (
        MAX_BYTES
        - _ROOM_FOR_NOTES
        - len(_page(sections=sections, pictures=[], effects=[], path=[], **content))
    )
    if room < 0:
        raise ModelError(
            f"The tables of these {len(models):,} models alone pass the report's limit of "
            f"{MAX_BYTES / 1e6:g} MB. Use compare to choose fewer."
        )
    groups = [
        list(
            effect_plots(said.shortened(_MOST_EFFECTS), words) if isinstance(said, Results) else []
        ),
        [] if comparison is None else list(comparison_plots(results)),
        list(selection_plots(selection, words) if selection else []),
        *(_plots_of(models[name], results[name], checks[name], asked, words) for name in order),
    ]
    effects, pictures, search, *own = _within(room, groups, may_fork=known is not None)
    sections = [replace(each, pictures=its) for each, its in zip(sections, own, strict=True)]
    return _write(
        Path(path),
        _page(sections=sections, pictures=pictures, effects=effects, path=search, **content),
    )


def _own(words: Labels, fit: AnyFit) -> Labels:
    """Return the labels and units of the columns that one of the report's models has."""
    known = [fit.predictions().outcome.label, *(fit.frame.table if isinstance(fit, Fit) else ())]
    own = {key: {n: each[n] for n in each if n in known} for key, each in words.keywords.items()}
    return replace(words, **own)


def _plots_of(
    fit: AnyFit, result: Loo, checks: Checks, asked: Asked, words: Labels
) -> list[Planned]:
    own = _own(words, fit)
    answers = answer_plots(fit, asked, own) if isinstance(fit, Fit) else []
    return [*answers, *misfit_plots(fit, result, checks, own)]


def _answer(fit: AnyFit, said: Results | str | None) -> list[Block]:
    if isinstance(said, Results):
        return [*warning(fit.trouble), *said.blocks(_MOST_EFFECTS, "which credibly.effects gives")]
    return [*warning(fit.trouble), Text(said or ""), *_shortened(fit.printout().estimates)]


def _section(
    name: str,
    fit: AnyFit,
    findings: Sequence[Block],
    scores: Sequence[Block],
    notes: Sequence[Block],
) -> _Section:
    printout = fit.printout()
    estimates = _shortened([*printout.estimates, *printout.notes])
    setting = [*printout.setting, *notes, *printout.priors]
    has_chains = not (isinstance(fit, Fit) and fit.posterior.independent)
    return _Section(name, fit.formula, has_chains, findings, estimates, scores, setting)


def _shortened(blocks: Iterable[Block]) -> list[Block]:
    estimates: list[Block] = []
    for block in blocks:
        if isinstance(block, Grid) and len(block.rows) > _MOST_ROWS:
            rows = [*block.rows[: _MOST_ROWS - 10], *block.rows[-10:]]
            note = Text(f"{len(block.rows) - _MOST_ROWS:,} more parameters are in .summary().")
            estimates += [replace(block, rows=rows), note]
        else:
            estimates.append(block)
    return estimates


def _without_entries(blocks: Iterable[Block]) -> list[Block]:
    """Return the blocks without the verdicts, which already open the report."""
    return [block for block in blocks if not (isinstance(block, Text) and block.label)]


def _within(room: int, groups: list[list[Planned]], may_fork: bool) -> list[list[Picture]]:
    """Draw each group of plots until `room` bytes are used. Later groups get no pictures."""
    results = []
    with drawn([planned for group in groups for planned in group], may_fork) as stream:
        for group in groups:
            pictures = list(islice(stream, len(group) if room >= 0 else 0))
            room -= sum(len(f"{p.source}{p.shows}{p.reading}".encode()) + 200 for p in pictures)
            results.append(pictures if room >= 0 else [])
    return results


def _versions() -> str:
    libraries = ", ".join(f"{n} {version(n)}" for n in ("numpy", "scipy", "pandas", "matplotlib"))
    return f"credibly {__version__}, Python {platform.python_version()}, {libraries}"


def _page(**content: Any) -> bytes:
    worded = content["command"].worded if content["command"] else list
    environment = Environment(
        loader=PackageLoader("credibly.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": lambda blocks: Markup(to_html(worded(blocks))), "plain": plain}
    return environment.get_template("report.html").render(content).encode()


def _write(path: Path, page: bytes) -> Path:
    with replacing(path) as draft:
        draft.write_bytes(page)
    return path
