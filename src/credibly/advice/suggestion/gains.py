"""How much better one model predicts than another, with no refits."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from credibly.advice.suggestion.candidates import Candidate
from credibly.advice.suggestion.one_step import one_step_scores
from credibly.errors import ModelError
from credibly.scoring.alignment import align
from credibly.scoring.leave_one_out import loo_without_refits
from credibly.stats import Loo, weighted


class Gain(NamedTuple):
    """A gain in elpd. `doubt` is how much of it may be an error of importance sampling."""

    elpd: float
    se: float
    doubt: float = 0.0

    def exceeds(self, needed: float) -> bool:
        return self.elpd - self.doubt > needed


@dataclass(frozen=True)
class Scorer:
    """A scorer of candidates, which scores each only once."""

    executor: Any = None

    def score(self, model: Candidate) -> Loo:
        if model.score is None:
            model.score = (
                one_step_scores(model.thinned)
                if model.is_forecast
                else loo_without_refits(model.thinned, self.executor)
            )
        return model.score

    def gain(self, old: Candidate, new: Candidate) -> Gain | None:
        """Return what the new model gains in score on the old, or None if they cannot be ranked."""
        if old.fit.predictions().outcome.discrete != new.fit.predictions().outcome.discrete:
            return None
        return _difference(self.score(old), self.score(new))


def can_be_ranked(first: Loo, second: Loo) -> bool:
    return not (first.trouble or second.trouble) and _difference(first, second) is not None


def _doubt(score: Loo) -> float:
    """Return how far the rows with a high Pareto k may flatter an elpd: at most their p_loo."""
    return float(np.nansum(score.row_p_loo[score.unreliable].clip(0)))


def _difference(old: Loo, new: Loo) -> Gain | None:
    try:
        aligned = align({"old": old, "new": new})
    except ModelError:
        return None
    rows, weights = aligned.elpd[:, 1] - aligned.elpd[:, 0], aligned.weights
    total, se = float(weighted.total(rows, weights)), old.se_of_total(rows)
    return Gain(total, se, max(_doubt(new) - _doubt(old), 0.0))
