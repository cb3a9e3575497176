"""Whether a score can be given, or a few extreme draws would decide it."""

import numpy as np

from credibly.arrays import Floats
from credibly.stats import weighted
from credibly.stats.outcome import Outcome
from credibly.stats.row_scores import RowScores
from credibly.stats.tail_parts import tail_decides

NO_MEAN = "the predictive mean is infinite, or a few extreme draws decide it"
NO_CRPS = "the predictive tails are so heavy that a few extreme draws decide it"


@np.errstate(over="ignore", invalid="ignore")
def has_mean(mean: Floats, tail: Floats, outcome: Outcome) -> bool:
    """Return whether the predictive means owe little to extreme draws, beside their errors."""
    errors = outcome.values - (mean - tail)
    sizes = (np.sqrt(weighted.mean(part**2, outcome.weights)) for part in (tail, errors))
    return not tail_decides(*sizes)


@np.errstate(over="ignore", invalid="ignore")
def has_crps(rows: RowScores, outcome: Outcome) -> bool:
    tail, whole = (weighted.mean(part, outcome.weights) for part in (rows.crps_tail, rows.crps))
    return not tail_decides(tail, whole - tail)
