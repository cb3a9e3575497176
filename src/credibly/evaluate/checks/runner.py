"""Running the checks, each calibrated on data simulated from the model itself."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.display import Table
from credibly.evaluate.checks import (
    autocorrelation,
    clustering,
    excess_zeros,
    heavy_tails,
    interaction,
    nonlinearity,
    overdispersion,
    skew,
    underdispersion,
    unequal_variance,
)
from credibly.evaluate.checks.case import Case, Test
from credibly.evaluate.checks.cautions import CAUTIONS
from credibly.evaluate.checks.finding import Finding
from credibly.evaluate.checks.result import Checks, table_blocks
from credibly.evaluate.row_scoring import require_posterior
from credibly.evaluate.scorable import Scorable, predictions_of
from credibly.fitting.seeds import generator, resolve_seed, streams_from
from credibly.threads import one_blas_thread

CHECKS: dict[str, Any] = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        nonlinearity,
        interaction,
        unequal_variance,
        autocorrelation,
        clustering,
        heavy_tails,
        skew,
        overdispersion,
        underdispersion,
        excess_zeros,
    )
}
# The chance that a sound model gets any finding, shared equally among the checks that apply.
FALSE_ALARM = 0.02
# A misfit matters if mending it gains this much per row: about 1% of the unexplained variance.
LEAST_GAIN_PER_ROW = 0.005
MOST_ROWS = 50_000
_FEWEST_SPARE_ROWS = 8
_MOST_SETS, _FEWEST_SETS, _SETS_AT_ONCE = 1500, 20, 100
_MOST_CELLS = 20_000_000
_CANDIDATES_WEIGHED = 3


def check(fit: Scorable, order: str | None = None, seed: int | None = None) -> Checks:
    """Say what is wrong with a model, and what to try. It simulates, but never samples.

    Args:
        fit: The model.
        order: The column along which to look for autocorrelation. By default, one that looks like
            time, or else the rows, unless they are sorted by the outcome or by a group.
        seed: For the simulations; by default it follows from the fit's.
    """
    return checks_of(fit, order, seed, predictions_of(fit).outcome.index)


@one_blas_thread()
def checks_of(fit: Scorable, order: str | None, seed: int | None, labels: pd.Index) -> Checks:
    """`labels` name the rows in messages."""
    predictions = predictions_of(fit)
    require_posterior(predictions)
    seed = resolve_seed(seed, getattr(fit, "seed", 0))
    case = Case.of(fit, order, seed)
    findings, lines = misfits(case, seed)
    cautions = []
    for name, caution in CAUTIONS.items():
        found = caution(case, labels)
        if isinstance(found, Finding):
            cautions.append(replace(found, model=fit))
        result = "caution" if isinstance(found, Finding) else "skipped" if found else "passed"
        lines[name] = result, np.nan, np.nan, found if isinstance(found, str) else ""
    table = pd.DataFrame.from_dict(lines, "index", columns=["result", "p_value", "gain", "detail"])
    shown = Table.of(table.rename_axis("check"), table_blocks)
    return Checks(findings, cautions, shown, predictions.trouble)


def misfits(
    case: Case, seed: int
) -> tuple[list[Finding], dict[str, tuple[str, float, float, str]]]:
    """The findings, the greatest gain first, and a line of the table for every check."""
    sample = case
    if case.n > MOST_ROWS:
        sample = case.of_rows(
            np.sort(generator(seed, "rows").choice(case.n, MOST_ROWS, replace=False))
        )
    cases = {name: case if module.ALL_ROWS else sample for name, module in CHECKS.items()}
    prepared = {
        name: module.prepare(cases[name])
        if sample.df >= _FEWEST_SPARE_ROWS
        else "there are too few rows"
        for name, module in CHECKS.items()
    }
    tests = {name: test for name, test in prepared.items() if isinstance(test, Test)}
    level = FALSE_ALARM / max(len(tests), 1)
    observed = {name: test.statistic(cases[name].observed)[:, 0] for name, test in tests.items()}
    counts: dict[str, tuple[int, int]] = {}
    for each in dict.fromkeys(cases.values()):
        counts |= _exceedances(
            each, {n: t for n, t in tests.items() if cases[n] is each}, observed, level, seed
        )

    findings, lines = [], {}
    for name, test in prepared.items():
        if isinstance(test, str):
            lines[name] = "skipped", np.nan, np.nan, test
            continue
        beyond, sets = counts[name]
        p_value, result, gain = (beyond + 1) / (sets + 1), "passed", np.nan
        # With very many rows few sets can be simulated, but then what matters is far beyond them.
        if p_value <= level or not beyond:
            strongest = np.argsort(-observed[name])[:_CANDIDATES_WEIGHED]
            found = max((test.finding(int(i)) for i in strongest), key=lambda f: f.gain)
            gain = found.gain * case.n / cases[name].n
            result = "finding" if gain >= LEAST_GAIN_PER_ROW * case.n else "too small to matter"
            if result == "finding":
                findings.append(replace(found, gain=gain, model=case.model))
        lines[name] = result, p_value, gain, test.detail
    return sorted(findings, key=lambda finding: -finding.gain), lines


def _exceedances(
    case: Case, tests: dict[str, Test], observed: dict[str, Floats], level: float, seed: int
) -> dict[str, tuple[int, int]]:
    """How many simulated data sets look as bad as the real one, and of how many.

    A test is dropped as soon as it is plain which way it will go (Besag and Clifford, 1991).
    """
    most = int(np.clip(_MOST_CELLS // case.n, _FEWEST_SETS, _MOST_SETS))
    at_once = int(np.clip(_MOST_CELLS // 20 // case.n, 1, _SETS_AT_ONCE))
    counts, streams = dict.fromkeys(tests, (0, 0)), streams_from(seed)
    for done in range(at_once, most + at_once, at_once):
        active = [name for name, (beyond, sets) in counts.items() if _is_open(beyond, sets, level)]
        if not active:
            break
        sets = case.simulate(at_once, streams)
        for name in active:
            worst = tests[name].statistic(sets).max(axis=0)
            counts[name] = (
                counts[name][0] + int(np.count_nonzero(~(worst < observed[name].max()))),
                done,
            )
    return counts


def _is_open(beyond: int, sets: int, level: float) -> bool:
    return sets < 1.5 / level if beyond == 0 else beyond <= 2 + 2 * level * sets
