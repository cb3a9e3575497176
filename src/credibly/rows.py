"""A table's rows as a model sees them: the arrays that pass from formulas to engines."""

from dataclasses import dataclass, replace

import numpy as np

from credibly.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class GroupTerm:
    """Effects that vary by the levels of `name`. `number` is its place among the model's terms."""

    number: int
    name: str
    effects: tuple[str, ...]
    levels: tuple[str, ...]
    correlated: bool

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({self.name}:{effect})" for effect in self.effects]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The row and column of each correlation, below the diagonal and row by row."""
        return [(i, j) for i in range(len(self.effects) * self.correlated) for j in range(i)]

    @property
    def cor_names(self) -> list[str]:
        return [f"cor({self.name}:{self.effects[j]},{self.effects[i]})" for i, j in self.pairs]


@dataclass(frozen=True, eq=False)
class GroupRows:
    """Each row's level and its values of the effects. Codes past the term's count into `new`."""

    term: GroupTerm
    codes: Ints
    z: Floats
    new: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, eq=False)
class Rows:
    """`x` is rows x coefficients. `y` is None for rows that are only to be predicted.

    With an ar() term, each row has a `series` and a time in `steps`.
    """

    x: Floats
    offset: Floats | None = None
    y: Floats | None = None
    weights: Floats | None = None
    trials: Floats | None = None
    sigma_x: Floats | None = None
    series: Ints | None = None
    steps: Floats | None = None
    groups: tuple[GroupRows, ...] = ()

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: slice | Ints | Bools) -> "Rows":
        arrays = {name: v[which] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        groups = tuple(replace(g, codes=g.codes[which], z=g.z[which]) for g in self.groups)
        return Rows(**arrays, groups=groups)

    def in_time_order(self) -> tuple[Ints, Floats]:
        """The order by series and time, and then each row's gap: 0 where a series starts."""
        assert self.series is not None
        assert self.steps is not None
        order = np.lexsort((self.steps, self.series))
        follows = np.diff(self.series[order]) == 0
        return order, np.r_[0, np.where(follows, np.diff(self.steps[order]), 0)]

    @property
    def observed(self) -> Floats:
        assert self.y is not None
        return self.y

    @property
    def y_less_offset(self) -> Floats:
        return self.observed if self.offset is None else self.observed - self.offset


@dataclass(frozen=True, eq=False)
class ColumnScales:
    """Per design column: what is subtracted to centre it, its sd, and its largest size.

    Only a design with an intercept, which is its first column, is centred.
    """

    intercept: bool
    centres: Floats
    sds: Floats
    peaks: Floats

    @classmethod
    def of(cls, x: Floats, weights: Floats | None, intercept: bool) -> "ColumnScales":
        lowest, highest = x.min(axis=0), x.max(axis=0)
        peaks = np.maximum(-lowest, highest)
        # Values that differ only by rounding, such as 0.3 and 0.1 + 0.2, are one value.
        varies = highest - lowest > 4 * np.finfo(float).eps * peaks
        count = len(x) if weights is None else weights.sum()
        means, sds = lowest.copy(), np.zeros_like(peaks)
        for j in np.flatnonzero(varies):
            means[j] = x[:, j].mean() if weights is None else weights @ x[:, j] / count
            relative = (x[:, j] - means[j]) / peaks[j]
            squares = relative @ (relative if weights is None else weights * relative)
            sds[j] = peaks[j] * np.sqrt(squares / (count - 1))
        means[0] = 0
        return cls(intercept, means if intercept else np.zeros_like(means), sds, peaks)

    def uncentred(self, coefficients: Floats) -> Floats:
        """Coefficients x draws, with the intercept moved to where every predictor is 0."""
        return np.vstack([coefficients[:1] - self.centres @ coefficients, coefficients[1:]])
