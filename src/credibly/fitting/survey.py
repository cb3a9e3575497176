"""`Survey`: the columns that say how a table's rows were sampled, and their reading."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, listing, named_rows, quoted
from credibly.sampling import SampleDesign, Stage
from credibly.tables import Column, get_column


@dataclass(frozen=True, kw_only=True, repr=False)
class Survey:
    """A sampling design, for `fit(..., survey=)`. Each argument names a column, and is optional.

    Attributes:
        weights: How many members of the population each row stands for. Their scale does not
            matter. Without them, they follow from `fpc`, or are equal.
        strata: The strata, within which clusters or rows were drawn.
        clusters: The units that were drawn together, or a list with one column for each stage.
            Alone, it gives a cluster-robust fit.
        fpc: The finite population correction: the number of clusters or rows in each stratum's
            population, or the share that was sampled. A list has one column for each stage.
        subset: True or 1 for the rows to analyse. The others still count in the design.
    """

    weights: str | None = None
    strata: str | None = None
    clusters: str | Sequence[str] | None = None
    fpc: str | Sequence[str] | None = None
    subset: str | None = None

    def __post_init__(self) -> None:
        for name, given in self.given.items():
            is_list = name in ("clusters", "fpc") and isinstance(given, list | tuple)
            if not all(isinstance(each, str) for each in (given if is_list else [given])):
                raise DataError(
                    f"Survey({name}=) takes the name of a column. Add the values to the table as "
                    "one, and name that."
                )
            if is_list:
                object.__setattr__(
                    self, name, given[0] if len(given) == 1 else tuple(given) or None
                )
        if len(self.named("fpc")) > len(self.named("clusters")) + 1:
            raise DataError(
                "fpc names more columns than there are stages. Name the clusters of each stage, "
                "as in clusters=['district', 'school']."
            )

    @property
    def given(self) -> dict[str, Any]:
        """The arguments that were given, by name."""
        every = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in every.items() if value is not None}

    def named(self, argument: str) -> list[str]:
        """Return the columns that an argument names."""
        given = self.given.get(argument, ())
        return [given] if isinstance(given, str) else list(given)

    @property
    def columns(self) -> list[str]:
        """All the columns that the design reads."""
        return list(dict.fromkeys(column for name in self.given for column in self.named(name)))

    def with_labels(self, labels: Collection[str], read: Collection[str]) -> list[str]:
        """Return a model's `labels`, and the strata and clusters that it does not `read` itself.

        In a file, the clusters 1.1 and 1.10 differ only if they are read as labels.
        """
        own = [*self.named("strata"), *self.named("clusters")]
        return [*labels, *(name for name in own if name not in read)]

    def __repr__(self) -> str:
        return f"Survey({', '.join(f'{name}={value!r}' for name, value in self.given.items())})"

    def read(self, table: pd.DataFrame) -> SampleDesign:
        """Return the design of a table's rows. Only those in the subset need a complete one."""
        if not len(table):
            return SampleDesign(np.zeros(0), (Stage.of(0),), np.zeros(0, bool))
        inside = self._inside(table)
        weights = self._weights(table, inside)
        needed = weights > 0
        names = [*self.named("strata"), *self.named("clusters")]
        labels = {name: _labels(table, name) for name in names}
        sizes = [_numbers(table, name, "fpc") for name in self.named("fpc")]
        known = np.ones(len(table), bool)
        for column in [*labels.values(), *sizes]:
            _require_known(column, needed, table, "Every row needs its place in the design.")
            known &= ~np.isnan(column.values)
        rows = np.flatnonzero(known)
        strata, words = np.zeros(len(rows), np.intp), ["the sample"]
        if self.strata:
            present, strata = np.unique(labels[self.strata].values[rows], return_inverse=True)
            words = [labels[self.strata].levels[int(code)] for code in present]
        stages, chances, lonely = list[Stage](), np.ones(len(rows)), list[str]()
        # Without a correction, the spread of a stage's totals holds that of all the later ones.
        for number, name in enumerate([*self.named("clusters"), None][: len(sizes) + 1]):
            if number and number == len(sizes) and name is None:
                break
            own = np.arange(len(rows)) if name is None else labels[name].values[rows]
            # Labels may be reused between strata, so a unit is a label within its stratum.
            pairs = strata * (int(own.max()) + 1) + own.astype(np.intp)
            _, first, units = np.unique(pairs, return_index=True, return_inverse=True)
            counts, shares = np.bincount(strata[first]), np.zeros(strata.max() + 1)
            if number < len(sizes):
                shares = _sampled_shares(sizes[number], rows, strata, counts, table.index)
            factors = np.empty(len(counts))
            factors[strata] = chances
            factors *= (1 - shares) * np.where(counts > 1, counts / np.maximum(counts - 1, 1), 1)
            if not number:
                is_used = np.bincount(strata, needed[rows]) > 0
                lonely = [words[h] for h in np.flatnonzero((counts == 1) & (shares < 1) & is_used)]
            placed = np.zeros(len(table), np.intp)
            placed[rows] = units
            stages.append(Stage(placed, strata[first], factors))
            if number < len(sizes):
                chances = chances * shares[strata]
            strata = units
        if self.weights is None:
            weights[rows] /= chances
        return SampleDesign(weights, tuple(stages), ~inside, tuple(lonely))

    def read_new(self, table: pd.DataFrame) -> SampleDesign | None:
        """Return the design of new rows, by whichever of its columns they have, or None."""
        present = (name for name in self.given if set(self.named(name)) <= set(table.columns))
        parts = {name: self.given[name] for name in present if name != "fpc"}
        return Survey(**parts).read(table) if parts else None

    def _weights(self, table: pd.DataFrame, inside: Bools) -> Floats:
        """Return the weights of the rows that are `inside` the subset, and 0 for the others."""
        if self.weights is None:
            return 1.0 * inside
        column = _numbers(table, self.weights, "weights")
        rule = "A survey weight is finite, and 0 or more. A weight of 0 leaves its row out."
        _require_known(column, inside, table, rule)
        weights = np.where(inside, column.values, 0.0)
        if (bad := (weights < 0) | np.isinf(weights)).any():
            row = quoted(table.index[bad.argmax()])
            raise DataError(f"{quoted(self.weights)} is {weights[bad][0]:g} in row {row}. {rule}")
        if not weights.any():
            raise DataError(f"No rows are left: {quoted(self.weights)} is 0 in all of them.")
        return weights

    def _inside(self, table: pd.DataFrame) -> Bools:
        """Return a mask of the subset. A row for which it is missing is outside, as in R."""
        if self.subset is None:
            return np.ones(len(table), bool)
        column = get_column(table, self.subset)
        values = column.values[~np.isnan(column.values)]
        if column.kind not in ("boolean", "number") or not np.isin(values, (0, 1)).all():
            raise DataError(
                f"The subset {quoted(self.subset)} must be true or false, or 1 or 0, in each row. "
                "Add a column that is true for the rows to analyse, and name that."
            )
        if not values.any():
            raise DataError(f"The subset is empty: {quoted(self.subset)} is true in no row.")
        return column.values == 1


def _labels(table: pd.DataFrame, name: str) -> Column:
    return get_column(table, name, as_labels=True)


def _numbers(table: pd.DataFrame, name: str, argument: str) -> Column:
    column = get_column(table, name)
    if column.kind not in ("number", "boolean"):
        example = f", such as {listing(column.levels[:2])}" * bool(column.levels)
        raise DataError(
            f"The survey's {argument} must be numbers, and {quoted(name)} holds others{example}. "
            "Convert the column, or name another."
        )
    return column


def _require_known(column: Column, needed: Bools, table: pd.DataFrame, rule: str) -> None:
    if (missing := needed & np.isnan(column.values)).any():
        raise DataError(
            f"{quoted(column.name)} is missing in {named_rows(table.index[missing])}. {rule} Fill "
            "it in, or leave such rows out by the survey's subset."
        )


def _sampled_shares(fpc: Column, rows: Ints, strata: Ints, counts: Ints, index: pd.Index) -> Floats:
    """Return the share of each stratum's units that was sampled. Values above 1 are counts."""
    values, name = fpc.values[rows], quoted(fpc.name)
    first = np.unique(strata, return_index=True)[1]
    if (differs := ~np.isclose(values, values[first][strata], rtol=1e-6, atol=0)).any():
        row = int(differs.argmax())
        pair = [first[strata[row]], row]
        raise DataError(
            f"The fpc is one number for each stratum, and {name} is {values[pair[0]]:g} and "
            f"{values[row]:g} in {named_rows(index[rows[pair]])}, which are in the same one. Name "
            "the strata, or correct the column."
        )
    sizes = values[first]
    are_counts = (sizes > 1).any()
    if (bad := (sizes < counts if are_counts else sizes <= 0) | np.isinf(sizes)).any():
        at = int(bad.argmax())
        raise DataError(
            f"{name} is {sizes[at]:g} in row {quoted(index[rows[first[at]]])}, whose stratum has "
            f"{counts[at]:,} sampled units. The fpc is the number of units in the population, or "
            "in every row the share that was sampled, above 0."
        )
    return counts / sizes if are_counts else sizes
