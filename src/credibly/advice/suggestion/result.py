"""The result of `suggest`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from credibly.advice.checks import Checks
from credibly.advice.checks.remedy import update_call
from credibly.advice.suggestion.answers import before_and_after
from credibly.advice.suggestion.candidates import Candidate
from credibly.advice.suggestion.judging import Step
from credibly.display import END_OF_LIST, Block, Code, Heading, Printable, Table, Text, fixed
from credibly.estimates import Estimates
from credibly.regression import Fit


@dataclass(frozen=True, eq=False, repr=False)
class Suggestion(Printable):
    """The model that `suggest` reached, and the way there.

    `best` is that model, `call` the code that makes it from `fit`, `remedy` that call's keywords,
    and `check` its own check. `steps` has a row for each remedy adopted: its `finding`, the
    `formula` and `family` after it, its `elpd_gain` and `se`, what it was `judged_by`, and a
    `note`. A step named `simpler` takes back an earlier one, and one named `question` mends an
    effect that the data's averages contradict. `notes` say why other remedies were not adopted, and
    where the final effects are not the best model's own.

    `fits` holds every model that was fitted, by its last finding's name, and `winner` names the
    best. `comparison` ranks those that can be set against it; it is None if there are none.
    """

    fits: dict[str, Fit]
    comparison: Table | None
    winner: str
    remedy: dict[str, Any]
    check: Checks
    notes: list[str]
    steps: Table
    _first: Candidate
    _answer: Candidate | Estimates

    @property
    def original(self) -> Fit:
        return self._first.fit

    @property
    def best(self) -> Fit:
        return self.fits[self.winner]

    @property
    def call(self) -> str:
        return update_call(self.remedy) if self.remedy else "fit"

    @cached_property
    def estimates(self) -> Estimates | None:
        """The final answer to the first model's question, or None if that model has no effects.

        It is the best model's own, unless one of the `notes` says otherwise.
        """
        return self._answer.estimates if isinstance(self._answer, Candidate) else self._answer

    @cached_property
    def effects(self) -> Table:
        """The first model's effects beside the final ones, as medians with 95% intervals.

        The columns are `term contrast before before_lower before_upper after after_lower
        after_upper`. Both sides are the same quantity, of the first model's outcome.
        """
        is_ordered = self.original.model.family.kind == "ordered"
        return before_and_after(self._first.estimates, self.estimates, is_ordered)

    def path_blocks(self) -> list[Block]:
        """Return the steps, and what they did to the effects."""
        if self.remedy:
            effects = [] if self.effects.empty else self.effects.blocks()
            return [*self.steps.blocks(), END_OF_LIST, *effects]
        if self.check.findings:
            effects = [] if self._answer is self._first else self.effects.blocks()
            return [Text("No remedy was adopted, so the model stands, with its faults."), *effects]
        return [Text("There is nothing to mend.")]

    def blocks(self) -> list[Block]:
        blocks = [Heading("Suggestion"), *self.path_blocks(), *map(Text, self.notes)]
        if self.remedy:
            blocks += [Text("Use:"), Code(self.call), Text("Checking that model:")]
        return [*blocks, *self.check.blocks()]


def steps_table(steps: Sequence[Step]) -> Table:
    rows = [
        (name, model.fit.formula, model.fit.family, gain.elpd, gain.se, judged_by, note)
        for name, model, gain, judged_by, note in steps
    ]
    columns = ["finding", "formula", "family", "elpd_gain", "se", "judged_by", "note"]
    index = pd.RangeIndex(1, len(rows) + 1, name="step")
    return Table.of(pd.DataFrame(rows, index, columns), _step_blocks)


def _step_blocks(steps: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = []
    for number, finding, formula, family, gain, se, judged_by, note in steps.itertuples():
        verb = "Loses" if gain < 0 else "Gains"
        score = f"{verb} {fixed(abs(gain))} elpd (se {fixed(se)}) by {judged_by}."
        said = " ".join(filter(None, ["" if math.isnan(gain) else score, note]))
        blocks += [Text(f"{formula}, {family}", f"{number}. {finding}"), Text(said, " ")]
    return blocks or [Text("No remedy was adopted.")]
