"""What `credibly predict` computes: a table's rows with their predictions, as CSV."""

import csv
import io
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from credibly.cli.messages import for_command
from credibly.cli.question import why_no_original_mean
from credibly.cli.sources import Reading, require_new_outputs
from credibly.cli.unusable_rows import for_usable_rows
from credibly.display import message_to_text
from credibly.display.text import plain
from credibly.errors import ModelError, counted, named_rows, quoted
from credibly.estimates.scales import Scale, has_original
from credibly.predict import RowDraws
from credibly.regression import Fit, load
from credibly.storage import replacing
from credibly.tables.spellings import PLAIN_NUMBER

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")
_MOST_REASONS = 5


def write_predictions(
    reading: Reading,
    saved: str,
    data: str,
    out: str | None,
    *,
    width: float | None,
    expected: bool,
    groups: bool | str,
    seed: int | None,
) -> None:
    require_new_outputs([out], [saved, data])
    reading.require_use(data)
    fit = load(saved)
    if (no_mean := why_no_original_mean(fit, fit.model.family)) and expected:
        raise ModelError(f"There is no mean to expect: {no_mean}. Leave out --expected.")
    if width is not None and fit.model.family.kind == "unordered" and not expected:
        raise ModelError(
            "Unordered categories have no interval. Leave out --width, or add --expected."
        )
    kinds, names = fit.design.kinds, fit.design.columns_needed(outcome=False, groups=groups)
    table, unread = reading.new_rows(data, {name: kinds[name] for name in names})
    method = fit.expected if expected else fit.predict

    def ask(rows: pd.DataFrame) -> tuple[RowDraws, pd.DataFrame]:
        draws = method(rows, groups=groups, seed=seed, original=has_original(fit))
        return draws, draws.summary(0.95 if width is None else width)

    (draws, summary), faults = for_usable_rows(ask, table, names, fit.frame.used_table)
    notes = _notes(fit, expected, groups)
    if no_mean:
        summary[["mean", "sd"]] = np.nan
        notes.append(f"mean and sd are left empty, since {no_mean}. Use the median.")
    shown = table.copy(deep=False)
    for name, cells in unread.items():
        shown[name] = table[name].astype(object).mask(table.index.isin(cells.index), cells)
        kind = "true or false" if kinds[name] == "boolean" else f"a {kinds[name]}"
        faults |= {row: f"{name} is {quoted(c)}, which is not {kind}" for row, c in cells.items()}
    result = _beside(shown, summary, _reasons(table, names, draws, faults))

    text = _as_csv(result, for_terminal=out is None)
    if out is None:
        # Redirected on Windows, it would have a code page that lacks most letters.
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        sys.stdout.write(text)
    else:
        with replacing(out) as draft:
            draft.write_bytes(text.encode(errors="backslashreplace"))
    for note in [*notes, *_left_empty(draws, faults), *draws.notes]:
        print(message_to_text(for_command(note, predicting=True)), file=sys.stderr)


def _reasons(
    table: pd.DataFrame, names: Sequence[str], draws: RowDraws, faults: Mapping[int, str]
) -> list[str] | None:
    """Return why each row has no prediction, or None if empty cells are the only reason."""
    if not faults:
        return None
    gaps = table[list(names)].isna()
    missing = gaps.idxmax(axis=1).astype(str) + " is missing"
    return [
        "" if is_usable else faults.get(row, gap)
        for (row, gap), is_usable in zip(missing.items(), draws.usable, strict=True)
    ]


def _left_empty(draws: RowDraws, faults: Mapping[int, str]) -> Iterator[str]:
    if incomplete := int((~draws.usable).sum()) - len(faults):
        yield f"No prediction for {counted(incomplete, 'row')} with a missing value."
    rows_by_reason = defaultdict(list)
    for row, reason in sorted(faults.items()):
        rows_by_reason[reason].append(row)
    reasons = list(rows_by_reason.items())
    for reason, rows in reasons[:_MOST_REASONS]:
        yield f"No prediction for {named_rows(rows)}: {reason}."
    if others := sum(len(rows) for _, rows in reasons[_MOST_REASONS:]):
        yield f"No prediction for {counted(others, 'other row')}. The last column says why."


def _notes(fit: Fit, expected: bool, groups: bool | str) -> list[str]:
    """Say of what, and of whom, the predictions are, where that is not plain."""
    formula, kinds = fit.design.formula, fit.design.kinds
    notes = [fit.trouble] if fit.trouble else []
    if fit.arguments.get("prior_only"):
        notes.append("These predictions come from the priors alone.")
    if has_original(fit):
        column = formula.outcome_columns[0]
        notes.append(f"The predictions are of {column} itself, not of {formula.outcome_label}.")
    elif formula.outcome_label not in kinds and not fit.design.outcome_levels:
        notes.append(f"The predictions are of {formula.outcome_label}.")
    if expected and fit.model.family.horizon:
        scale = Scale.of(fit, original=has_original(fit))
        longest = scale.horizon or max(scale.times or [0])
        notes.append(f"The mean is restricted to the longest follow-up, {longest:.6g}.")
    if groups is not True and (grouping := " and ".join(formula.group_names)):
        notes.append(
            f"The predictions are for a new {grouping}, from the whole population of groups."
            if groups
            else f"The predictions are for a typical {grouping}, with group effects of 0. For "
            "the whole population of groups, use --new-groups."
        )
    elif groups is not True and not formula.correlation:
        notes.append(f"The model has no groups, so groups={groups!r} changes nothing.")
    return notes


def _beside(table: pd.DataFrame, summary: pd.DataFrame, reasons: list[str] | None) -> pd.DataFrame:
    """Join the table and its predictions, which keep their names, since scripts rely on them.

    Where each category has its probability, a row is repeated for each.
    """
    rows = np.arange(len(table)).repeat(len(summary) // len(table))
    if summary.index.nlevels > 1:
        summary = summary.reset_index(level=-1)
    table, summary = table.iloc[rows].reset_index(drop=True), summary.reset_index(drop=True)
    if reasons is not None:
        summary["reason"] = np.array(reasons, dtype=object)[rows]

    def free(name: str) -> str:
        new = name
        while new in summary.columns or (new != name and new in table.columns):
            new = f"data_{new}"
        return new

    return pd.concat([table.rename(columns=free), summary], axis=1)


def _as_csv(table: pd.DataFrame, for_terminal: bool) -> str:
    def inert(cell: Any) -> Any:
        if not isinstance(cell, str):
            return cell
        is_number = PLAIN_NUMBER.fullmatch(cell.replace(",", "."))
        if cell.lstrip(" ").startswith(_STARTS_A_FORMULA) and not is_number:
            cell = f"'{cell}"
        return plain(cell) if for_terminal else cell

    table = table.rename(columns=inert)
    for at, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufmM":
            table.isetitem(at, table.iloc[:, at].astype(object).map(inert))
    # Quotes keep a cell whole in a spreadsheet that splits at semicolons too.
    return table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
