"""A table's rows as a model sees them: the arrays that pass from formulas to engines."""

from dataclasses import dataclass, fields

import numpy as np

from credibly.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Rows:
    """`x` is rows x coefficients. `y` is None for rows that are only to be predicted."""

    x: Floats
    offset: Floats | None = None
    y: Floats | None = None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: slice | Ints | Bools) -> "Rows":
        parts = (getattr(self, field.name) for field in fields(self))
        return Rows(*(None if part is None else part[which] for part in parts))  # type: ignore[arg-type]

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
