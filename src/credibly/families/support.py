"""The values that a family's outcome can take."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credibly.arrays import Bools, Floats
from credibly.rows import OutcomeKind


class Support(NamedTuple):
    """A set of values, as `words` for a message and a test that `holds` for each of its members."""

    words: str
    holds: Callable[[Floats], Bools]
    kind: OutcomeKind = "numbers"

    def spans(self, y: float) -> bool:
        """Return whether y is in the set, after rounding it down if the set is discrete."""
        return bool(self.holds(np.array([y if self.kind == "numbers" else np.floor(y)])).all())


REAL = Support("finite numbers", np.isfinite)
POSITIVE = Support("numbers above 0", lambda y: y > 0)
TIMES = Support("times above 0", POSITIVE.holds)
COUNTS = Support("whole numbers, 0 or more", lambda y: (y >= 0) & (y % 1 == 0), "counts")
