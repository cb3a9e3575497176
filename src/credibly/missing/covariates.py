"""The predictors of the fitted rows, with a law for each incomplete one given the others."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, quoted
from credibly.formula import Design, Formula, Frame
from credibly.formula.nodes import Call, Name, names_in, walk
from credibly.formula.values import Labels, Truths
from credibly.missing.bends import Bend, bends_for, with_bends
from credibly.missing.cases import Cases, Coding
from credibly.missing.laws import Law, law_for
from credibly.predict.covariates import numbers_of
from credibly.rows import Response
from credibly.seeds import generator

# A complete label with more levels than this is a grouping in the other columns' laws.
MOST_LEVELS = 30
# It takes this many pairs of equal values within groups to show that a column is the groups' own.
_FEWEST_PAIRS = 5
_BLIND_SWEEPS = 6
_LOGS = ("log", "log2", "log10")
_CLUSTER = "cluster of the design"


@dataclass(frozen=True, eq=False)
class Incomplete:
    """A predictor with gaps. It is drawn once for each unit, which is a row or a whole group.

    `units` has each row's unit, `first` a row of each unit, and `unknown` the units to draw. Its
    scores are the columns `own` of the covariates' matrix, and its law reads the `others`, with
    any `bends` in those.
    """

    name: str
    units: Ints
    first: Ints
    unknown: Ints
    own: slice
    others: Ints
    groups: tuple[Ints, ...]
    weights: Floats
    grouping: str | None
    bends: tuple[Bend, ...] = ()

    def cases(self, scores: Floats) -> Cases:
        """Return each unit's predictors, which for a group are its rows' averages."""
        return Cases(with_bends(self.by_unit(scores[:, self.others]), self.bends), self.groups)

    def by_unit(self, x: Floats) -> Floats:
        """Return each unit's averages of some columns."""
        if self.grouping is None:
            return x
        sums = np.column_stack([np.bincount(self.units, column) for column in x.T])
        return sums / np.bincount(self.units)[:, None]


class Covariates:
    """The present `values` of the predictors, their `scores` after a constant, and their `laws`.

    `gaps` marks the missing rows of each incomplete column, and the frame has some value in them.
    The laws count each row by its weight.
    """

    def __init__(
        self, design: Design, frame: Frame, gaps: Mapping[str, Bools], weights: Floats, seed: int
    ) -> None:
        formula, columns = design.formula, frame.scope.columns
        self.values = {name: numbers_of(columns[name]).copy() for name in formula.predictor_columns}
        self.groupings, self.codings = _groupings(design, frame), dict[str, Coding]()
        self.labels = {
            name
            for name in self.values
            if isinstance(columns[name], Labels | Truths) or name in formula.factor_columns
        }
        logged = _logged_columns(formula) - self.labels
        for name, values in self.values.items():
            seen = values[~gaps[name]] if name in gaps else values
            if name not in self.labels or (count := len(np.unique(seen))) <= MOST_LEVELS:
                is_logged = name in logged and bool(seen.min() > 0)
                self.codings[name] = Coding.of(seen, name in self.labels, is_logged)
            elif name in gaps:
                raise DataError(
                    f"{quoted(name)} has {count:,} levels, and a label of over {MOST_LEVELS} "
                    "cannot be imputed. Merge some levels, or drop the rows that lack it."
                )
            else:
                self.groupings.setdefault(name, pd.factorize(values)[0])
        parts = {name: coding.scores(self.values[name]) for name, coding in self.codings.items()}
        every = [np.ones(len(weights)), *parts.values(), *_entry_scores(frame.rows.response)]
        every += _transformed_scores(frame, gaps, np.column_stack(every))
        self.scores = np.asfortranarray(np.column_stack(every))
        ends = np.cumsum([1, *(part.shape[1] for part in parts.values())]).tolist()
        places = dict(zip(parts, map(slice, ends, ends[1:]), strict=True))
        self.incomplete = [self._incomplete(n, gaps[n], places[n], weights) for n in gaps]
        self.laws: dict[str, Law] = {}
        rng = generator(seed, "covariate models")
        # The values that stand in other columns' gaps must have no say in the choice of a law.
        is_known = np.ones(self.scores.shape, bool)
        for each in self.incomplete:
            is_known[gaps[each.name], each.own] = False
        for at, each in enumerate(self.incomplete):
            is_ordered = getattr(columns[each.name], "ordered", False)
            self.incomplete[at] = self._with_law(each, is_known, is_ordered, rng)

    def _incomplete(self, name: str, gaps: Bools, own: slice, weights: Floats) -> Incomplete:
        values, grouping = self.values[name], None
        units: Ints = np.arange(len(gaps))
        for label, codes in sorted(self.groupings.items(), key=lambda each: -each[1].max()):
            pairs = np.count_nonzero(~gaps) - len(np.unique(codes[~gaps]))
            if pairs >= _FEWEST_PAIRS and _is_constant_within(values[~gaps], codes[~gaps]):
                grouping, units = label, codes
        # A row that has the value stands for its unit, if any does.
        order = np.argsort(gaps, kind="stable")
        first = order[np.unique(units[order], return_index=True)[1]]
        groups = tuple(
            codes[first]
            for label, codes in self.groupings.items()
            # The model for the outcome has no effects for a design's clusters, so the law has none.
            if label != _CLUSTER
            and codes.max() < units.max()
            and (not grouping or _is_constant_within(codes, units))
        )
        if grouping:
            weights = np.minimum(np.bincount(units, weights), 1)
        others = np.delete(np.arange(self.scores.shape[1]), own)
        unknown = np.flatnonzero(gaps[first])
        return Incomplete(name, units, first, unknown, own, others, groups, weights, grouping)

    def _with_law(
        self, column: Incomplete, is_known: Bools, is_ordered: bool, rng: np.random.Generator
    ) -> Incomplete:
        """Choose a column's law, and return the column with the bends that the law needs."""
        name, seen = column.name, is_known[column.first, column.own.start]
        values, sizes = self.values[name][column.first], [g.max() + 1 for g in column.groups]
        known = (column.by_unit(1.0 * is_known[:, column.others]) == 1)[seen]
        x, is_used = column.cases(self.scores).x[seen], _mostly_known(known)
        is_clear, written = known[:, is_used].all(axis=1), self.codings[name]

        def law(bends: tuple[Bend, ...]) -> Law:
            own = with_bends(x * is_used, bends)
            return law_for(values[seen], own, is_clear, written, is_ordered, sizes, rng)

        coding = Coding.of(values[seen], False) if is_ordered else law(()).coding
        bends = bends_for(coding.scores(values[seen]), x, 1.0 * known)
        self.laws[name] = law(bends)
        self.codings[name] = self.laws[name].coding
        self.set(column, slice(None), values[column.units])
        return replace(column, bends=bends)

    def copy(self) -> "Covariates":
        twin = copy(self)
        twin.laws, twin.scores = dict(self.laws), self.scores.copy("F")
        twin.values = self.values | {name: self.values[name].copy() for name in self.laws}
        return twin

    def set(self, column: Incomplete, rows: Ints | slice, values: Floats) -> None:
        """Give some rows of a column new values."""
        self.values[column.name][rows] = values
        self.scores[rows, column.own] = self.codings[column.name].scores(values)

    def update_law(self, column: Incomplete, rng: np.random.Generator) -> Cases:
        """Draw the parameters of a column's law given the present values. Return its cases."""
        cases, values = column.cases(self.scores), self.values[column.name][column.first]
        self.laws[column.name] = self.laws[column.name].updated(cases, values, column.weights, rng)
        return cases

    def blind(
        self,
        rows: Ints,
        values: dict[str, Floats],
        gaps: Mapping[str, Bools],
        laws: Mapping[str, Law],
        rng: np.random.Generator,
    ) -> None:
        """Draw the `values` of some rows anew in their `gaps`, with no regard to the outcome.

        Rows may repeat. Several gaps in one row are drawn by Gibbs sampling, from a start that owes
        nothing to the values that they had.
        """
        scores, own = self.scores[rows], []
        for each in self.incomplete:
            scores[:, each.own] = self.codings[each.name].scores(values[each.name])
            if len(places := np.flatnonzero(gaps[each.name][rows])):
                own.append((each, places))
                scores[places, each.own] = 0
        is_joint = len(own) > 1 and np.bincount(np.concatenate([p for _, p in own])).max() > 1
        for each, places in own * (_BLIND_SWEEPS if is_joint else 1):
            units = each.units[rows[places]]
            x = with_bends(scores[places][:, each.others], each.bends)
            cases = Cases(x, tuple(g[units] for g in each.groups))
            cases = self._of_groups[each.name].of(units) if each.grouping else cases
            values[each.name][places] = drawn = laws[each.name].draw(cases, rng)
            scores[places, each.own] = self.codings[each.name].scores(drawn)

    @cached_property
    def _of_groups(self) -> dict[str, Cases]:
        return {each.name: each.cases(self.scores) for each in self.incomplete if each.grouping}


def _groupings(design: Design, frame: Frame) -> dict[str, Ints]:
    """Return each row's code in every way that the model groups its rows, by name."""
    rows, designs, found = frame.rows, design.blocks.designs, dict[str, Ints]()
    each = [(d.term.name, rows.columns[key].codes) for key, d in designs.items() if d.term]
    if rows.times is not None and (correlation := design.formula.correlation):
        each.append((str(correlation.series), rows.times.series))
    each.append((str(design.formula.subject), rows.response.subjects))
    if sampling := rows.response.sampling:
        each.append((_CLUSTER, sampling.clusters))
    for name, codes in each:
        if codes is None or not 0 < (codes := pd.factorize(codes)[0]).max() < len(codes) - 1:
            continue
        if not any(np.array_equal(codes, other) for other in found.values()):
            found[name] = codes
    return found


def _mostly_known(is_known: Bools) -> Bools:
    """Return a mask of the fullest columns, as many as are known together in half of the cases."""
    order = np.argsort(-is_known.sum(axis=0), kind="stable")
    together = np.logical_and.accumulate(is_known[:, order], axis=1).mean(axis=0)
    return (together >= 0.5)[np.argsort(order)]


def _logged_columns(formula: Formula) -> set[str]:
    """Return the columns whose logarithms the formula takes."""
    nodes = (
        n for terms in formula.predictors.values() for n in (*terms.variables, *terms.specials)
    )
    calls = (part for node in nodes for part in walk(node) if isinstance(part, Call))
    inner = (call.arguments[0][1] for call in calls if call.function in _LOGS)
    return {node.name for node in inner if isinstance(node, Name)}


def _transformed_scores(frame: Frame, gaps: Mapping[str, Bools], scores: Floats) -> list[Floats]:
    """Return the scores of the complete columns' functions in the mean, less any in `scores`.

    A law that lacked one would take its part in a column for noise, and bias both coefficients.
    """
    nodes = [n for n in frame.formula.mean.variables if isinstance(n, Call)]
    found: list[Floats] = []
    for node, _, columns in frame.variables() if nodes else ():
        if node not in nodes or not gaps.keys().isdisjoint(names_in(node)):
            continue
        for values in columns.T if columns.shape[1] < MOST_LEVELS else ():
            own, x = Coding.of(values, False).scores(values), np.column_stack([scores, *found])
            if (own - x @ np.linalg.lstsq(x, own)[0]).std() > 1e-3:
                found.append(own)
    return found


def _entry_scores(response: Response) -> list[Floats]:
    """Return the scores of any late entry, since those who last until then are a select few."""
    if response.entry is None or response.subjects is not None:
        return []
    entry = np.maximum(response.entry, 0)
    return [Coding.of(entry, False).scores(entry)]


def _is_constant_within(values: Floats | Ints, codes: Ints) -> bool:
    own = np.zeros(codes.max() + 1)
    own[codes] = values
    return bool((own[codes] == values).all())
