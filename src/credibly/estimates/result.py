"""`Estimates`: draws of some means or effects, with what each of them is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.display import (
    Block,
    Grid,
    Heading,
    Printable,
    Table,
    Text,
    fixed,
    matching,
    percent,
    warning,
)
from credibly.display.text import WIDTH
from credibly.errors import capitalised
from credibly.estimates.scales import Average
from credibly.stats.intervals import as_widths
from credibly.summaries import INTERVALS, Widths, describe, draw_index
from credibly.tables import number_label

Kind: TypeAlias = Literal["mean", "levels", "values", "slope", "step"]
_STATISTICS = ["mean", "sd", "median", "lower", "upper"]
_OWN_COLUMNS = {"term", "contrast", "category", "width", "p_positive", *_STATISTICS}
_SCALES_IN_WORDS = {"difference": "Differences in", "ratio": "Ratios of"}


class Asking(Protocol):
    """What estimates need of the `Estimand` that they answer."""

    @property
    def terms(self) -> Any: ...

    @property
    def by(self) -> Any: ...

    def means(self, fit: Any) -> "Estimates": ...

    def effects(self, fit: Any) -> "Estimates": ...


@dataclass(frozen=True)
class Estimate:
    """The description of one row of `Estimates`.

    Its `kind` is a `"mean"`, or an effect of `term`: `high` against `low`, which are `"levels"`
    or `"values"`; the average `"slope"`; or a `"step"` up from each row's own value. The last two
    are per `unit`, which is `"unit"` or `"day"`. `by` has its values of the `by` columns.
    For an outcome in categories, it is of the probability of one `category`, and for survival it
    may be of the probability of passing a `time`.
    """

    kind: Kind
    term: str = ""
    contrast: str = ""
    low: str = ""
    high: str = ""
    unit: str = ""
    by: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    category: Any = None
    time: float | None = None

    @property
    def layer(self) -> tuple[Any, float | None]:
        """The category and time that tell it from other estimates of the same comparison."""
        return self.category, self.time

    @property
    def by_in_words(self) -> dict[str, str]:
        return {name: _in_words(value) for name, value in self.by.items()}

    @property
    def where(self) -> list[str]:
        """The estimate's values of `by`, as `sex = male`, and then any category or time."""
        parts = [f"{name} = {value}" for name, value in self.by_in_words.items()]
        parts += [f"category {self.category}"] * (self.category is not None)
        return parts + [f"time {_in_words(self.time)}"] * (self.time is not None)

    @property
    def label(self) -> str:
        """Such as `rx: drug - placebo, sex = male`."""
        parts = [f"{self.term}: {self.contrast}"] * bool(self.term)
        return ", ".join([*parts, *self.where]) or "mean"


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Printable):
    """Means or effects, made by `credibly.means` or `credibly.effects`.

    `rows` says what each is, and `values` has their draws, as rows x draws. They answer the
    `estimand`. Each is, or compares, the `average` of the `outcome`: a `"mean"`, up to any
    `horizon`; a `"geometric mean"`; the `"probability"` of its `event`; a meta-analysis's pooled
    `"ratio"`; the `"hazard"`; `"survival"` past a time; or, if the outcome `has_causes` that
    compete, each one's `"incidence"` by a time; or the `"count"` of repeated events by a time.
    `scale` is None for means.

    They average over `n` rows, the `population` in words, with some columns held `at` a value. The
    group terms in `new_groups` are integrated out, and those in `fitted_groups` keep their effects.
    `groups` says so as the argument of that name does, or is None if the model has none. `notes`
    say all this in words. `columns` are the table's, which `labels=` and `units=` may name.
    """

    rows: tuple[Estimate, ...]
    values: Floats
    scale: str | None
    average: Average
    outcome: str
    event: str | None
    n: int
    at: Mapping[str, str]
    groups: bool | str | tuple[str, ...] | None
    notes: tuple[str, ...]
    chains: int
    width: Widths = 0.95
    trouble: str | None = None
    estimand: Asking | None = None
    population: str = ""
    horizon: float | None = None
    # In quantile regression, the words that stand for "mean", such as "median".
    quantile: str | None = None
    has_causes: bool = False
    new_groups: tuple[str, ...] = ()
    fitted_groups: tuple[str, ...] = ()
    columns: tuple[str, ...] = field(default=(), repr=False)

    @property
    def by(self) -> list[str]:
        return list(self.rows[0].by)

    @property
    def no_effect(self) -> float | None:
        """0 for differences and 1 for ratios."""
        return None if self.scale is None else float(self.scale != "difference")

    @property
    def quantity(self) -> str:
        """What is averaged, such as `mean yield` or `probability that sick is 'yes'`."""
        if self.average == "ratio":
            return f"pooled ratio, exp({self.outcome})"
        if self.average == "hazard":
            return "hazard of the event"
        if self.average == "survival":
            return "probability of survival past each time"
        if self.average == "count":
            return "mean number of events by each time"
        if self.average == "incidence":
            return "cumulative incidence of each cause"
        if self.average != "probability":
            until = f" up to {self.horizon:.6g}" if self.horizon else ""
            noun = f"{self.quantile} of" if self.quantile else self.average
            return f"{noun} {self.outcome}{' free of any event' * self.has_causes}{until}"
        if self.rows[0].category is not None:
            return f"probability of each category of {self.outcome}"
        if self.event is None:
            return f"probability of {self.outcome} per trial"
        return f"probability that {self.outcome} is {self.event}"

    @property
    def title(self) -> str:
        if self.scale is None:
            return capitalised(self.quantity)
        if self.average == "hazard":
            return "Cause-specific hazard ratios" if self.has_causes else "Hazard ratios"
        return f"{_SCALES_IN_WORDS.get(self.scale, 'Odds ratios for')} the {self.quantity}"

    def summary(self, width: Widths | None = None, interval: str = "quantile") -> Table:
        """Return a row for each estimate: what it is, then `mean sd median lower upper`.

        Effects start with `term contrast`, and end with `p_positive`, the probability of being
        above no effect. `width` is by default that of the call, and several add a `width` column.
        """
        widths = as_widths(self.width if width is None else width)
        names: dict[str, list[Any]] = {}
        if self.scale is not None:
            names["term"] = [row.term for row in self.rows]
            names["contrast"] = [row.contrast for row in self.rows]
        has_times = self.rows[0].time is not None
        for name in self.by:
            is_taken = name in _OWN_COLUMNS or (has_times and name == "time")
            names[f"`{name}`" if is_taken else name] = [r.by[name] for r in self.rows]
        if self.rows[0].category is not None:
            names["category"] = [row.category for row in self.rows]
        if has_times:
            names["time"] = [row.time for row in self.rows]
        each = np.arange(len(self.rows)).repeat(len(widths))
        frame = pd.DataFrame(names, range(len(self.rows))).take(each).reset_index(drop=True)
        if len(widths) > 1:
            frame["width"] = np.tile(widths, len(self.rows))
        frame[_STATISTICS] = describe(self.values, widths, interval).reshape(-1, 5)
        if self.no_effect is not None:
            frame["p_positive"] = (self.values > self.no_effect).mean(axis=1)[each]
        return Table.of(frame, partial(self._layout, widths, interval), self.trouble)

    def draws(self) -> pd.DataFrame:
        """Return a column for each row of the summary, indexed by `.chain` and `.iteration`."""
        index = draw_index(self.chains, self.values.shape[1])
        return pd.DataFrame(self.values.T, index, [row.label for row in self.rows], copy=True)

    def blocks(self) -> list[Block]:
        layout = self._layout(as_widths(self.width), "quantile", self.summary(), may_shorten=True)
        return [*warning(self.trouble), *layout]

    def _layout(
        self, widths: Sequence[float], interval: str, frame: pd.DataFrame, may_shorten: bool = False
    ) -> list[Block]:
        labels = list(frame.columns).index("mean")
        notes = dict.fromkeys(note for row in self.rows for note in row.notes)
        marks = {note: f"[{number}]" for number, note in enumerate(notes, 1)}
        header, lines = [*frame.columns, *[""] * bool(marks)], []
        for at, cells in enumerate(frame.itertuples(index=False)):
            numbers = cells[labels : labels + 5]
            # An sd can be huge where the tails are heavy, and would round the rest away.
            spread = min(numbers[1], numbers[4] - numbers[3])
            own = " ".join(marks[note] for note in self.rows[at // len(widths)].notes)
            lines.append(
                [
                    *map(_in_words, cells[:labels]),
                    *matching(numbers, spread),
                    *(fixed(share, 3) for share in cells[labels + 5 :]),
                    *[own] * bool(marks),
                ]
            )
        shares = " or ".join(map(percent, widths))
        key = f"lower to upper: the {INTERVALS[interval]} {shares} interval."
        if self.no_effect is not None:
            key += f" p_positive: the probability of being above {self.no_effect:g}."
        return [
            Heading(self.title),
            *self._grids(header, lines, labels, may_shorten),
            Text(" ".join([*self.notes, key])),
            *(Text(f"{mark} {note}") for note, mark in marks.items()),
        ]

    def _grids(
        self, header: list[str], lines: list[list[str]], labels: int, may_shorten: bool
    ) -> list[Block]:
        """Return the table. If too wide, it is split by contrast, or shows the median alone."""
        width = sum(max(map(len, column)) + 2 for column in zip(header, *lines, strict=True)) - 2
        if self.scale is None or width <= WIDTH:
            return [Grid(header, lines, labels)]
        if labels == 2:
            order = [4, 3, *range(5, len(header))] if may_shorten else range(2, len(header))
            named = [[f"{row[0]}: {row[1]}", *(row[at] for at in order)] for row in lines]
            return [Grid(["", *(header[at] for at in order)], named)]
        blocks: list[Block] = []
        for (term, contrast), own in groupby(lines, lambda line: line[:2]):
            blocks += [
                Text(f"{term}: {contrast}"),
                Grid(header[2:], [r[2:] for r in own], labels - 2),
            ]
        return blocks


def _in_words(value: Any) -> str:
    if isinstance(value, float):
        return min(number_label(value), f"{value:.7g}", key=lambda text: ("e" in text, len(text)))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)
