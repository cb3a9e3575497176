"""What censoring leaves of the scores, and which censored outcomes can be compared."""

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import ModelError, named_rows, quoted
from credibly.stats.outcome import Outcome

WITHHELD = (
    "r2, rmse, mae and crps are not given where rows are censored or enter late, since they need "
    "each row's exact outcome. The elpd holds, and so does coverage, which is randomised for "
    "censored rows."
)


def require_exact(outcome: Outcome, what: str) -> None:
    if count := np.count_nonzero(outcome.censored):
        raise ModelError(
            f"{what} needs each row's exact outcome, and {outcome.label} is censored in {count:,} "
            f"of {len(outcome.values):,} rows. Use loo, compare or plot.pit, which allow for that."
        )
    if outcome.is_partial:
        raise ModelError(
            f"{what} needs rows that were followed from the start, and these entered late. Use "
            "loo, compare or plot.pit, which allow for that."
        )


def require_same_censoring(pair: str, first: Outcome, other: Outcome, order: Ints | slice) -> None:
    """Raise unless two outcomes are censored alike. Their scales may differ, or be reversed."""
    for what, one, another in zip(
        ["entry", "cause"], _designs(first), _designs(other), strict=True
    ):
        if (unlike := one != another[order]).any():
            raise ModelError(
                f"{pair} differ in the {what} of {named_rows(first.index[unlike], first.unit)}, so "
                "they give probabilities of different things, which cannot be ranked. Give "
                "every model the same Surv()."
            )
    if not (first.inexact.any() or other.inexact.any()):
        return
    mine, theirs = _bounds(first), _bounds(other)[order]
    if first.label == other.label:
        unlike = np.any(~np.isclose(mine, theirs, rtol=1e-6, atol=0), axis=1)
    else:
        unlike = min((_unlike(mine, each) for each in (theirs, -theirs[:, ::-1])), key=np.sum)
    if unlike.any():
        raise ModelError(
            f"{pair} do not censor row {quoted(first.index[unlike.argmax()])} alike, so they give "
            "probabilities of different things, which cannot be ranked. Give every model the same "
            "cens() or Surv()."
        )


def _designs(outcome: Outcome) -> tuple[Bools, Bools]:
    """Return which rows entered late, and which are scored on their event's cause too."""
    none = np.zeros(len(outcome.values), bool)
    late = none if outcome.entry is None else outcome.entry > 0
    return late, none if outcome.causes is None else outcome.causes >= 0


def _bounds(outcome: Outcome) -> Floats:
    return np.column_stack([outcome.values] * 2) if outcome.bounds is None else outcome.bounds


def _unlike(mine: Floats, theirs: Floats) -> Bools:
    """Return the rows that differ in kind; failing that, in the order of their ends among all."""
    kinds, ranks = [], []
    for bounds in (mine, theirs):
        kinds.append(np.column_stack([np.isinf(bounds), bounds[:, 0] < bounds[:, 1]]))
        ranks.append(np.unique(bounds, return_inverse=True)[1].reshape(bounds.shape))
    in_kind = (kinds[0] != kinds[1]).any(axis=1)
    return in_kind if in_kind.any() else (ranks[0] != ranks[1]).any(axis=1)
