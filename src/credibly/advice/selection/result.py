"""`Selection`: the path of a search, and the terms that it suggests."""

from dataclasses import dataclass

import pandas as pd

from credibly.display import END_OF_LIST, Block, Grid, Heading, Printable, Text, fixed, warning
from credibly.errors import counted, listing
from credibly.scoring.comparison import SMALL_DIFFERENCE

_SIZES_BEYOND = 5
_STABLE_SHARE = 0.7


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Printable):
    """The result of `select`.

    `terms` is the suggested set, out of all the `candidates`, and `formula` its model.

    `path` has a row for each size: the `term` that enters, the cross-validated `elpd`, its
    difference from the whole model's with a standard error, and the `share` of the folds whose own
    search had that term by then. Unless it `is_enough`, the search stopped too soon.
    """

    path: pd.DataFrame
    terms: list[str]
    formula: str
    candidates: int
    is_enough: bool
    has_groups: bool
    has_shrinkage: bool
    folds: int
    seed: int
    trouble: str | None

    @property
    def verdict(self) -> str:
        """The suggestion, in a sentence."""
        size, every = len(self.terms), counted(self.candidates, "term")
        if not self.is_enough:
            return (
                f"The first {size} of the {every} still predict worse than the whole model. Search "
                "further with select(fit, max_terms=), or keep the whole."
            )
        if not size:
            return "No term clearly improves the predictions."
        if size == self.candidates:
            return "Every term is needed."
        return f"{size} of the {every} predict{'s' * (size == 1)} about as well as any larger set."

    def notes(self) -> list[str]:
        """Return the cautions to read before using the suggested terms."""
        notes, chosen = [], self.path.iloc[1 : len(self.terms) + 1]
        if unstable := list(chosen["term"][chosen["share"] < _STABLE_SHARE]):
            notes.append(
                f"The folds differ on when {listing(unstable)} should enter: other terms may serve "
                "as well."
            )
        if not self.has_shrinkage and self.path["elpd_diff"].max() > SMALL_DIFFERENCE:
            notes.append(
                "The whole model overfits, which can mislead the search. Give '*' the prior "
                f"horseshoe({max(1, min(5, self.candidates // 2))}), and select again."
            )
        if 0 < len(self.terms) < self.candidates:
            notes.append(
                "These rows chose the terms, so a refit on them has intervals that are too narrow "
                "and scores that are too good. Report effects from the whole model."
            )
        return notes

    def blocks(self) -> list[Block]:
        shown = self.path.iloc[: len(self.terms) + _SIZES_BEYOND + 1]
        rows = [
            [str(size), term, *map(fixed, scores), fixed(share, 2)]
            for size, (term, *scores, share) in enumerate(shown.to_numpy())
        ]
        legend = (
            f"elpd_diff is from the whole model, by {self.folds}-fold cross-validation of the fit "
            f"and the search (seed {self.seed}). share: the folds that had the term by that size."
        )
        if self.has_groups:
            legend += " elpd includes what the terms tell of the effects of new groups."
        if len(shown) < len(self.path):
            legend += f" .path goes on to size {self.path.index[-1]}."
        return [
            *warning(self.trouble),
            Heading("Selection"),
            Grid(["size", *shown.columns], rows, labels=2),
            Text(legend),
            Text(self.verdict, warning=not self.is_enough),
            Text(self.formula, "Formula"),
            END_OF_LIST,
            *map(Text, self.notes()),
        ]
