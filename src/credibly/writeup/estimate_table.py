"""The table of some means or effects, or of several sets of them side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from credibly.display import Labels
from credibly.errors import CrediblyError, capitalised, joined
from credibly.estimates import Estimate, Estimates
from credibly.stats.intervals import as_widths
from credibly.writeup.markup import TableText
from credibly.writeup.scope import averaged_over, further_notes
from credibly.writeup.sentences import limits_of, per, time_in_words
from credibly.writeup.side_by_side import Cell, cell, header, key_to_intervals, rows_of


def layout(
    columns: Mapping[str, Estimates], labels: object, units: object, width: float | None
) -> TableText:
    """Return a row for each mean or comparison, shared by the columns that have it."""
    every = list(columns.values())
    width = _shared_width(every) if width is None else width
    words = Labels.checked(labels, units, (name for each in every for name in _names(each)))
    notes = dict.fromkeys(note for each in every for row in each.rows for note in row.notes)
    marks = {note: f"[{number}]" for number, note in enumerate(notes, 1)}
    names: dict[tuple[object, ...], str] = {}
    cells: list[dict[tuple[object, ...], Cell]] = []
    for each in every:
        cells.append({})
        for row, values in zip(each.rows, limits_of(each, width), strict=True):
            key = (row.term, row.low, row.high, row.unit, *sorted(row.where))
            median, interval = cell(values, each.no_effect == 1 or each.average == "ratio")
            names.setdefault(key, _name(row, each.outcome, words))
            cells[-1][key] = Cell(" ".join([median, *map(marks.__getitem__, row.notes)]), interval)
    terms = list(dict.fromkeys(key[0] for key in names))
    keys = sorted(names, key=lambda key: (bool(key[0]), terms.index(key[0])))
    rows = [line for key in keys for line in rows_of(names[key], [own.get(key) for own in cells])]
    note = [
        *_by_column({name: [_title(each, words)] for name, each in columns.items()}),
        key_to_intervals(width),
        *_by_column({name: _remarks(each, words) for name, each in columns.items()}),
        *(f"{mark} {note}" for note, mark in marks.items()),
    ]
    return TableText(header(columns, width), [rows], " ".join(note))


def _shared_width(every: list[Estimates]) -> float:
    first, *others = {width for each in every for width in as_widths(each.width)}
    if others:
        raise CrediblyError(
            "A table has room for one width, and these estimates have several. Give one, as in "
            "width=0.95."
        )
    return first


def _names(estimates: Estimates) -> list[str]:
    return [estimates.outcome, *estimates.by, *estimates.columns]


def _name(row: Estimate, outcome: str, words: Labels) -> str:
    parts = [f"{words.name(n)} = {words.amount(n, v)}" for n, v in row.by_in_words.items()]
    parts += [f"category {row.category}"] * (row.category is not None)
    if row.time is not None:
        parts.append(time_in_words(outcome, row.time, words))
    if row.unit:
        parts.insert(0, f"{words.name(row.term)}, per {per(row, words)}")
    elif row.term:
        high, low = (words.amount(row.term, value) for value in (row.high, row.low))
        parts.insert(0, f"{words.name(row.term)}: {high} vs {low}")
    return ", ".join(parts) or "Overall"


def _title(estimates: Estimates, words: Labels) -> str:
    return f"{replace(estimates, outcome=words.with_unit(estimates.outcome)).title}."


def _remarks(estimates: Estimates, words: Labels) -> list[str]:
    rows = f"{capitalised(averaged_over(estimates, words))}."
    return [rows, *further_notes(estimates, words), *filter(None, [estimates.trouble])]


def _by_column(notes: Mapping[str, list[str]]) -> Iterator[str]:
    """Yield each note once, after the names of its columns unless it holds for them all."""
    for note in dict.fromkeys(note for own in notes.values() for note in own):
        having = [name for name, own in notes.items() if note in own]
        yield note if len(having) == len(notes) else f"{joined(having)}: {note}"
