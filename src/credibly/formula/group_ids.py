"""The IDs of groups and series: matching those spelt another way, and naming combinations."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

from credibly.errors import RowError, listing, quoted
from credibly.formula.nodes import Node
from credibly.formula.values import Labels, Scope, levels_present
from credibly.tables.spellings import folded, meaning_of

_WHOLE_NUMBER = re.compile(r"[+-]?\d+(?:\.0*)?")


def spelt_as_fitted(labels: Labels, node: Node, fitted: Iterable[str], scope: Scope) -> Labels:
    """Give the fitted spelling to IDs that differ from one in case, spaces or padding zeros.

    Where the two spellings could be two IDs, this is an error.
    """
    known, present = dict.fromkeys(fitted), levels_present(labels)
    unseen = [level for level in present if level not in known]
    if not known or not unseen:
        return labels
    old, new = _by_meaning(known), _by_meaning(present)
    twins = next((spellings for spellings in old.values() if len(spellings) > 1), None)
    matches = {}
    for level in unseen:
        meaning = meaning_of(level)
        if meaning not in old:
            continue
        match = old[meaning][0]
        if twins:
            doubt = f"the fitted rows tell {listing(twins)} apart"
        elif len(new[meaning]) > 1:
            doubt = f"the new rows have {listing(new[meaning])}"
        elif isinstance(meaning, Decimal) and not _are_padded_alike(level, match):
            doubt = "IDs may differ where numbers do not"
        else:
            matches[level] = match
            continue
        rows = scope.index[labels.codes == labels.levels.index(level)]
        raise RowError(
            f"{node} is {quoted(level)} in row {quoted(rows[0])}, which may be the fitted "
            f"{quoted(match)} or a new one: {doubt}. Spell it as it was fitted, or if it is new, "
            "give it an ID unlike the others.",
            dict.fromkeys(
                rows, f"{node} is {quoted(level)}, which may or may not be {quoted(match)}"
            ),
        )
    return Labels(labels.codes, tuple(matches.get(level, level) for level in labels.levels))


def cell_names(cells: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Name each combination of labels `a:b`. If two would read alike, colons go in quotes."""
    names = tuple(":".join(cell) for cell in cells)
    if len(set(names)) == len(names):
        return names
    return tuple(
        ":".join(json.dumps(s, ensure_ascii=False) if ":" in s or '"' in s else s for s in cell)
        for cell in cells
    )


def _by_meaning(levels: Iterable[str]) -> dict[str | Decimal, list[str]]:
    spellings = defaultdict(list)
    for level in levels:
        spellings[meaning_of(level)].append(level)
    return spellings


def _are_padded_alike(first: str, second: str) -> bool:
    """Return whether equal numbers are surely one ID. Section 1.10 is not section 1.1."""
    texts = {folded(first), folded(second)}
    return len(texts) == 1 or all(map(_WHOLE_NUMBER.fullmatch, texts))
