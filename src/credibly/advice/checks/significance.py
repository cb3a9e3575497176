"""Deciding whether a misfit is more than chance, and whether it is large enough to matter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credibly.advice.checks.finding import Finding
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Test
from credibly.arrays import Floats
from credibly.display.progress import Progress
from credibly.seeds import streams_from

# A misfit matters if mending it gains this much per row: about 1% of the unexplained variance.
LEAST_GAIN_PER_ROW = 0.005
# Where few data sets can be simulated, a gain must be this large to be more than chance.
_BEYOND_CHANCE = 10.0
# The p-value at which a misfit that would spoil an interval is worth a try.
_SUSPECT = 0.05
# Within the first data sets, only a count that already clears a misfit of suspicion ends a test.
_FIRST_SETS = 100
# Past these rows x data sets, a test also ends if the tail of its largest values gives this chance.
_CHEAP_CELLS, _TAIL, _REMOTE = 400_000, 10, 1e-6


class Line(NamedTuple):
    """A check's row in the table of checks."""

    result: str
    p_value: float = np.nan
    gain: float = np.nan
    detail: str = ""

    def merged(self, other: "Line") -> "Line":
        """Return the worse of one check's two lines, with the details of both."""
        if other is self or "skipped" in (self.result, other.result):
            return self if other.result == "skipped" else other
        worse = min(self, other, key=lambda line: (line.result != "finding", line.p_value))
        details = dict.fromkeys([*self.detail.split("; "), other.detail])
        return worse._replace(detail="; ".join(filter(None, details)))


class Evidence(NamedTuple):
    """A test's observed statistic for each candidate, with its p-value and its verdict."""

    observed: Floats
    p_value: float
    is_significant: bool


def p_values(
    tests: Sequence[tuple[FittedModel, Test]], level: float, seed: int, progress: Progress
) -> dict[int, Evidence]:
    """Return the evidence of each test, by its position. Tests of one model share simulations.

    A Monte Carlo test stops as soon as its result is plain (Besag and Clifford, 1991).
    """
    from scipy.special import ndtr, ndtri

    results, simulated = {}, {}
    for i, (model, test) in enumerate(tests):
        if callable(test.statistic):
            simulated[i] = test.statistic
            results[i] = Evidence(test.statistic(model.observed)[:, 0], np.nan, False)
        else:
            p_value = min(1, float(test.statistic.min()))
            if model.dependence:  # This is Rao and Scott's first-order correction.
                p_value = 2 * float(ndtr(ndtri(p_value / 2) / model.dependence.inflation**0.5))
            results[i] = Evidence(-test.statistic, p_value, p_value <= level)
    for model in dict.fromkeys(tests[i][0] for i in simulated):
        (most, at_once), streams = model.sets_within_reach(1500), streams_from(seed)
        nulls = {i: np.empty(0) for i in simulated if tests[i][0] is model}
        clearing = _SUSPECT * min(most, _FIRST_SETS)
        totals = range(at_once, most + at_once, at_once)
        for done in progress.over("Simulating from the model", totals):
            if not nulls:
                break
            sets = model.simulate(at_once, streams)
            for i in list(nulls):
                observed, nulls[i] = results[i].observed, np.r_[nulls[i], simulated[i](sets).max(0)]
                beyond = int(np.sum(~(nulls[i] < observed.max())))
                p_value = (beyond + 1) / (done + 1)
                # Very many rows allow few data sets, but then what matters is far beyond them all.
                results[i] = Evidence(observed, p_value, p_value <= level or not beyond)
                is_chance = beyond > max(2 + 2 * level * done, clearing * (done < _FIRST_SETS))
                is_real = done >= 1.5 / level or (
                    done * model.n >= _CHEAP_CELLS and is_remote(observed.max(), nulls[i])
                )
                if is_chance or (is_real and not beyond):
                    del nulls[i]
    return results


def is_remote(observed: float, null: Floats) -> bool:
    """Return whether an exponential tail, fitted to the largest of `null`, rules a value out."""
    if len(null) < 2 * _TAIL:
        return False
    threshold, *tail = np.sort(null)[-_TAIL - 1 :]
    scale = np.mean(tail) - threshold
    return bool(0 < scale * np.log(_TAIL / len(null) / _REMOTE) < observed - threshold)


def decide(model: FittedModel, test: Test, evidence: Evidence) -> tuple[Line, Finding | None]:
    """Return a test's line, and the finding of the best of its three strongest candidates.

    Where the line's result is not "finding", what comes with it is only a suspicion.
    """
    detail = test.detail + f", in a sample of {model.n:,} rows" * bool(model.source)
    detail += f", among the effects of {model.unit}" * bool(model.unit)
    if not (evidence.is_significant or (test.harms and evidence.p_value <= _SUSPECT)):
        return Line("passed", evidence.p_value, detail=detail), None
    gain, best = max((test.gain(i), i) for i in np.argsort(-evidence.observed)[:3].tolist())
    is_large = evidence.is_significant and gain >= least_gain(model.whole)
    is_real = evidence.is_significant and gain >= _BEYOND_CHANCE
    harms = not is_large and test.harms is not None and test.harms(best)
    result = "too small to matter" if is_real else "passed"
    line = Line(
        "finding" if is_large or (is_real and harms) else result, evidence.p_value, gain, detail
    )
    return line, replace(test.finding(best), gain=gain) if is_large or harms else None


def least_gain(fitted: FittedModel) -> float:
    """Return the least gain in log-likelihood that matters. Rare events lower it."""
    least = LEAST_GAIN_PER_ROW * fitted.n
    if (bounds := fitted.point.parameters.bounds) is not None:
        seen = np.isfinite(bounds).all(axis=1).sum()
        return min(least, max(LEAST_GAIN_PER_ROW * float(seen), _BEYOND_CHANCE / 2))
    if not fitted.point.discrete:
        return least
    rows = 4 * float(np.sum(fitted.point.sd**2))
    return min(least, max(LEAST_GAIN_PER_ROW * rows, _BEYOND_CHANCE))
