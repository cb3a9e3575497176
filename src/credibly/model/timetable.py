"""Which rows of a series a row's error depends on."""

import numpy as np

from credibly.arrays import Ints
from credibly.errors import DataError
from credibly.rows import Times

# The work for a row grows with the cube of its neighbours.
MOST_NEIGHBOURS = 100


class Timetable:
    """Some rows, sorted by series and time, among which any other row finds its neighbours.

    A run of `memory` successive steps screens off all that lies beyond it, so the neighbours end
    there. With None, they are the whole series. Each method gives positions among the unsorted
    rows, oldest first and padded with -1.
    """

    def __init__(self, times: Times, memory: int | None) -> None:
        # Complex numbers sort by their real part, and then by their imaginary one.
        keys = times.series + 1j * times.steps
        self.order, self.memory = np.argsort(keys), memory
        self.keys, places = keys[self.order], np.arange(len(keys))
        self.first, self.last = np.zeros_like(places), np.full_like(places, len(keys))
        if memory is not None and memory <= len(keys):
            starts = places[: len(keys) - memory + 1]
            starts = starts[self.keys[memory - 1 :] - self.keys[starts] == 1j * (memory - 1)]
            self.first[starts + memory - 1], self.last[starts] = starts, starts + memory
            self.first = np.maximum.accumulate(self.first)
            self.last = np.minimum.accumulate(self.last[::-1])[::-1]

    def at(self, times: Times) -> Ints:
        """Return the row that has the same series and time as each of `times`, or -1."""
        start, stop = self._places(times)
        return np.where(stop > start, np.r_[self.order, -1][start], -1)

    def before(self, times: Times) -> Ints:
        """Return the earlier neighbours of each of `times`."""
        stop, _ = self._places(times)
        start = self.keys.real.searchsorted(times.series)
        return self._between(np.maximum(start, np.r_[0, self.first][stop]), stop)

    def after(self, times: Times) -> Ints:
        """Return the later neighbours of each of `times`."""
        _, start = self._places(times)
        stop = self.keys.real.searchsorted(times.series, "right")
        return self._between(start, np.minimum(stop, np.r_[self.last, len(self.keys)][start]))

    def _places(self, times: Times) -> tuple[Ints, Ints]:
        keys = times.series + 1j * times.steps
        return self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")

    def _between(self, start: Ints, stop: Ints) -> Ints:
        if (most := int((stop - start).max(initial=0))) > MOST_NEIGHBOURS:
            raise DataError(
                f"An autoregression of order {self.memory} needs runs of {self.memory} successive "
                f"times, and a series has {most:,} rows with no such run; the limit is "
                f"{MOST_NEIGHBOURS}. Use a lower order, or times with fewer gaps."
            )
        places = start[:, None] + np.arange(most)
        return np.where(places < stop[:, None], self.order.take(places, mode="clip"), -1)


def side_by_side(left: Ints, right: Ints) -> Ints:
    """Join two tables of neighbours, and move the padding to the end."""
    both = np.hstack([left, right])
    both = np.take_along_axis(both, np.argsort(both < 0, axis=1, kind="stable"), axis=1)
    return both[:, : (both >= 0).sum(axis=1).max(initial=0)]
