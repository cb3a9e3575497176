"""Terms added to one series in time, weighed with AR(1) errors on both sides.

Against independent errors, any slow wander would pass for a season or a step.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.advice.checks.finding import Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.remedy import call
from credibly.advice.checks.timeline import timeline_of
from credibly.arrays import Floats, Ints, qr_triangle
from credibly.formula.nodes import Name, Node
from credibly.predict.covariates import Covariate

_FEWEST_SPARE_ROWS = 20
# Added terms bias the correlation downwards, and a negative one would exaggerate their gain.
_CORRELATIONS = np.linspace(0, 1, 21)


@dataclass(frozen=True, eq=False)
class Series:
    """`order` sorts the model's rows by `time`."""

    fitted: FittedModel
    time: Covariate
    order: Ints

    @classmethod
    def of(cls, fitted: FittedModel) -> "Series | str":
        """Or why the rows are not one series."""
        if fitted.formula is None or fitted.point.family.has_categories:
            return "this is for a formula with one predictor of the mean"
        if isinstance(timeline := timeline_of(fitted), str):
            return timeline
        if timeline.time is None:
            return "no column looks like time"
        time = fitted.column(timeline.time)
        if timeline.series is not None or len(time.distinct) < fitted.n:
            return "this is for one series, with one row at each time"
        if fitted.df < _FEWEST_SPARE_ROWS:
            return "the series is too short"
        return cls(fitted, time, np.argsort(time.values))

    @property
    def as_number(self) -> Node:
        """The time in a formula. Dates count in days."""
        name = Name(self.time.name)
        return call("as.numeric", name) if self.time.kind == "date" else name

    @property
    def picture(self) -> Pattern:
        places, residuals = np.arange(1.0, self.fitted.n + 1), self.fitted.residuals[self.order]
        return Pattern(f"Place in the order of {self.time.name}", places, residuals, joined=True)

    def gain(self, columns: Floats) -> float:
        """The log-likelihood that `columns` add, with the correlation at its best in both."""
        gain = self._log_lik(self.fitted.new_part(columns)) - self._as_it_is
        # Bartlett's correction, without which short series gain too much by chance.
        return gain * (1 - (2 + columns.shape[1] / 2) / self.fitted.df)

    @cached_property
    def _as_it_is(self) -> float:
        return self._log_lik(np.empty((self.fitted.n, 0)))

    def _log_lik(self, new: Floats) -> float:
        fitted = self.fitted
        both = np.column_stack([fitted.basis, new, fitted.residuals])[self.order]
        triangle = qr_triangle(both[1:], lambda rows, block: np.hstack([block, both[:-1][rows]]))
        now, before = np.hsplit(triangle, 2)
        rho = _CORRELATIONS[:, None, None]
        # Prais and Winsten's first row keeps a level from being lost as rho nears 1.
        filtered = np.concatenate([now - rho * before, np.sqrt(1 - rho**2 + 1e-6) * both[:1]], 1)
        squares = np.asarray(np.linalg.qr(filtered, "r"))[:, -1, -1] ** 2
        return -fitted.df / 2 * float(np.log(max(squares.min(), 1e-12)))
