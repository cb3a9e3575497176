"""A table's rows as a model sees them: the arrays that pass from formulas to engines."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.sampling import SampleDesign

# The parameter that the first formula is for.
MEAN = "mu"
# The columns of strata() and tv(), whose effects on a hazard vary with time.
OVER_TIME = "over time"
Which: TypeAlias = slice | Ints | Bools
# How an outcome is read: "trials" is a count of successes, and the last two are categories.
OutcomeKind: TypeAlias = Literal["numbers", "counts", "binary", "trials", "ordered", "unordered"]


def prefix_of(parameter: str) -> str:
    """Return what starts the names of the coefficients and terms in a parameter's formula."""
    return "" if parameter in (MEAN, OVER_TIME) else f"{parameter}_"


def _of(values: Any, which: Which) -> Any:
    return None if values is None else values[which]


def is_censored(bounds: Floats) -> Bools:
    return bounds[:, 0] < bounds[:, 1]


@dataclass(frozen=True, eq=False)
class Response:
    """The outcome, and what was recorded with it. Rows that are only predicted have no `values`.

    With censoring, `bounds` is rows x 2: the outcome lies above the first, and at or below the
    second. Where it was observed, both are its value. The `rounded` rows are events on a coarse
    grid of times, whose bounds are their step of it. `se` holds known standard errors.
    `weights` count copies of a row, unless there is a `sampling` design: then they average 1.

    A row was followed only after its `entry`, which is -inf if it was from the start. `causes` are
    codes of competing events, and -1 where there was none. `subjects` are the codes of cluster().
    A row is `continued` if a later one with the same predictors takes up its follow-up.
    `strata` are the codes of strata(), and `first_entry` is when a row's subject entered its own.
    """

    values: Floats | None = None
    weights: Floats | None = None
    trials: Floats | None = None
    bounds: Floats | None = None
    se: Floats | None = None
    rounded: Bools | None = None
    sampling: SampleDesign | None = None
    entry: Floats | None = None
    causes: Ints | None = None
    subjects: Ints | None = None
    continued: Bools | None = None
    strata: Ints | None = None
    first_entry: Floats | None = None

    def __getitem__(self, which: Which) -> "Response":
        return Response(**{name: _of(values, which) for name, values in vars(self).items()})

    @property
    def typical_values(self) -> Floats:
        """The outcome, with the middle of each interval."""
        assert self.values is not None
        if self.bounds is None:
            return self.values
        middles = self.bounds.mean(axis=1)
        return np.where(np.isfinite(middles), middles, self.values)

    @property
    def observations(self) -> Floats | None:
        """The number of single observations in each row, or None if all stand for one."""
        if self.continued is not None:
            return ~self.continued * (1.0 if self.weights is None else self.weights)
        if self.trials is None:
            return self.weights
        return self.trials if self.weights is None else self.trials * self.weights


@dataclass(frozen=True, eq=False)
class Columns:
    """One block's columns, as rows x columns.

    In a latent term each row may have a level too. `codes` past the fitted levels count into
    `new`. In a group term with no codes, the rows stand for the whole population of groups.
    """

    values: Floats
    codes: Ints | None = None
    new: tuple[tuple[str, ...], ...] = ()

    def __getitem__(self, which: Which) -> "Columns":
        codes = None if self.codes is None else self.codes[which]
        return Columns(self.values[which], codes, self.new)

    @property
    def levels(self) -> Ints:
        assert self.codes is not None
        return self.codes


@dataclass(frozen=True, eq=False)
class Times:
    """Each row's series and its time in steps, for the residual correlation of this `kind`.

    An autoregression has an `order`. Where the steps count `visits`, `name` is their column.
    """

    series: Ints
    steps: Floats
    kind: str
    order: int = 1
    name: str = ""
    visits: tuple[str, ...] = ()

    def __getitem__(self, which: Which) -> "Times":
        return replace(self, series=self.series[which], steps=self.steps[which])


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows' response, their columns by block, and their offsets by parameter.

    The group terms that are `left_out` have no columns, and their effects are taken to be 0.
    The data that a curve reads are among the `offsets` too, under the names in its expression.
    """

    response: Response
    columns: Mapping[str, Columns]
    offsets: Mapping[str, Floats] = field(default_factory=dict)
    times: Times | None = None
    left_out: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.columns[MEAN].values)

    def __getitem__(self, which: Which) -> "Rows":
        return Rows(
            self.response[which],
            {key: columns[which] for key, columns in self.columns.items()},
            {name: offset[which] for name, offset in self.offsets.items()},
            None if self.times is None else self.times[which],
            self.left_out,
        )

    def without(self, keys: Collection[str]) -> "Rows":
        """Return the rows with these group terms left out."""
        kept = {key: columns for key, columns in self.columns.items() if key not in keys}
        return replace(self, columns=kept, left_out=self.left_out.union(keys))

    @property
    def observed(self) -> Floats:
        assert self.response.values is not None
        return self.response.values

    @property
    def weights(self) -> Floats | None:
        return self.response.weights

    @property
    def weights_or_ones(self) -> Floats:
        """The rows' weights, which are all 1 if none were given."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def weighted(self, weights: Floats | None) -> "Rows":
        return replace(self, response=replace(self.response, weights=weights))

    def linear(self, y: Floats | None = None) -> "LinearRows":
        """Return the mean's own columns, with the outcome or with `y` in its place."""
        y = self.response.values if y is None else y
        return LinearRows(self.columns[MEAN].values, y, self.offsets.get(MEAN), self.weights)


@dataclass(frozen=True, eq=False)
class LinearRows:
    """The rows of an ordinary linear regression."""

    x: Floats
    y: Floats | None
    offset: Floats | None
    weights: Floats | None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: Which) -> "LinearRows":
        return LinearRows(
            self.x[which], *(_of(v, which) for v in (self.y, self.offset, self.weights))
        )

    @property
    def observed(self) -> Floats:
        assert self.y is not None
        return self.y

    @property
    def weights_or_ones(self) -> Floats:
        """The rows' weights, which are all 1 if none were given."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def y_less_offset(self) -> Floats:
        return self.observed if self.offset is None else self.observed - self.offset
