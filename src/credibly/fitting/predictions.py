"""What a model says about rows whose outcome is known: all that evaluation needs."""

from collections.abc import Callable
from dataclasses import dataclass

from credibly.fitting.row_draws import RowDraws
from credibly.stats.outcome import Outcome
from credibly.stats.row_scores import RowScores


@dataclass(frozen=True, eq=False)
class Predictions:
    """The draws' blocks line up with `outcome`. Each part is computed only when it is read.

    `variance` is that of the outcome given a draw. Where they exist, `exact` scores these rows
    given all the fitted ones, and `exact_left_out` scores each given the others, both with no
    Monte Carlo error; with an argument of False they fill in only the elpd.
    """

    outcome: Outcome
    expected: RowDraws
    predictive: RowDraws
    log_lik: RowDraws
    variance: RowDraws
    exact: Callable[[bool], RowScores] | None = None
    exact_left_out: Callable[[bool], RowScores] | None = None
    independent_draws: bool = False
    prior_only: bool = False
