"""The result of `check`."""

from dataclasses import dataclass, field

import pandas as pd

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.registry import CHECKS
from credibly.display import Block, Grid, Printable, Text, fixed, warning
from credibly.errors import counted


@dataclass(frozen=True, eq=False, repr=False)
class Checks(Printable):
    """The result of `check`.

    `findings` are misfits, the likeliest cause first; `cautions` concern the inference.
    `suspicions` are misfits that may be chance, but would spoil an interval; `suggest` tries them.

    `table` has every check: its `result`, `p_value`, `gain`, and a `detail` on what was tested.
    """

    findings: list[Finding]
    cautions: list[Finding]
    table: pd.DataFrame
    trouble: str | None = None
    suspicions: list[Finding] = field(default_factory=list)

    @property
    def headline(self) -> str:
        if len(self.findings) > 1:
            return (
                f"{counted(len(self.findings), 'finding')}, the likeliest cause first. One fault "
                "can trip several checks, so mend the first and check again."
            )
        if self.findings:
            return "1 finding."
        results = self.table["result"][[c.name for c in CHECKS if c.part != Part.CAUTION]]
        results = results.rename(lambda name: name.replace("_", " "))
        if not (names := ", ".join(results.index[results != "skipped"])):
            first, *others = set(self.table["detail"].iloc[: len(results)])
            reason = "none applies to this model" if others else first
            return f"No check for misfit could be run: {reason}."
        text = f"No misfit found. Checked: {names}. That does not show that the model is true."
        slight = ", ".join(results.index[results == "too small to matter"])
        return text + f" Detectable, but too small to matter: {slight}." * bool(slight)

    def blocks(self) -> list[Block]:
        blocks = [*warning(self.trouble), Text(self.headline)]
        blocks += [block for finding in self.findings for block in finding.blocks()]
        blocks += [Text("Cautions:")] * bool(self.cautions)
        return blocks + [block for caution in self.cautions for block in caution.blocks()]


def table_blocks(table: pd.DataFrame) -> list[Block]:
    rows = [[name, word, fixed(p, 3), fixed(gain)] for name, word, p, gain, _ in table.itertuples()]
    details = [Text(detail, name) for name, detail in table["detail"].items() if detail]
    return [Grid(["", "result", "p_value", "gain"], rows, labels=2), *details]
