"""Timing any piece of our work beside the R call that a user would make in its place."""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

import credibly as cr
from benchmarks.peers import installed_r

# Nobody waits on less, so R's time counts as at least this.
LEAST_SECONDS = 0.25
DATA = Path(__file__).parents[1] / "tests" / "data"


@dataclass(frozen=True)
class Case:
    """A table, our work on it, and R's call on the same table, `d`.

    `ours` takes the table and a seed. R first loads the `packages`, reads each of the `tables`
    under its name, and runs `setup`, none of which is timed.
    """

    name: str
    table: Callable[[], pd.DataFrame]
    ours: Callable[[pd.DataFrame, int], object]
    r: str = ""
    packages: Sequence[str] = ()
    setup: str = ""
    tables: Mapping[str, Callable[[], pd.DataFrame]] = field(default_factory=dict)


def fitting(formula: str, family: str = "gaussian", **options):
    """Return the work of one fit, for a case's `ours`."""
    return lambda table, seed: cr.fit(formula, table, family=family, seed=seed, **options)


def seconds_in_r(case: Case, table: pd.DataFrame) -> float | None:
    if not case.r or not (r := installed_r(*case.packages)):
        return None
    with tempfile.TemporaryDirectory() as folder:
        frames = {"d": table} | {name: make() for name, make in case.tables.items()}
        paths = {name: str(Path(folder, f"{name}.csv")) for name in frames}
        for name, frame in frames.items():
            frame.to_csv(paths[name], index=False, na_rep="NA")
        job = {"call": case.r, "packages": case.packages, "setup": case.setup, "tables": paths}
        return r.run("call", **job)["seconds"]


def _one_pass(case: Case, table: pd.DataFrame, then, seed: int):
    """Return the seconds of each step, the processor seconds of the first, and any trouble."""
    start, processor = time.perf_counter(), time.process_time()
    result = case.ours(table, seed)
    seconds, processor = [time.perf_counter() - start], time.process_time() - processor
    for step in then:
        start = time.perf_counter()
        step(result)
        seconds.append(time.perf_counter() - start)
    return seconds, processor, getattr(result, "trouble", None)


def beside_r(cases: Sequence[Case], then: Sequence[Callable[[object], object]] = ()) -> None:
    """Print each case's times, their ratios to R's, and the geometric means of those.

    Each function in `then` is given our result, and is timed too. A first pass loads what is
    needed. The second is timed or, if the work is quick, the median of three more.
    """
    ratios = []
    for case in cases:
        table = case.table()
        count = 3 if sum(_one_pass(case, table, then, 0)[0]) < 3 else 1
        passes = [_one_pass(case, table, then, seed) for seed in range(1, count + 1)]
        seconds, processor, _ = sorted(passes, key=lambda each: sum(each[0]))[count // 2]
        line = f"  {case.name:32} {seconds[0]:6.2f} s ({processor:.2f} of processor)"
        for step, own in zip(then, seconds[1:], strict=True):
            line += f", {step.__name__} {own:.2f}"
        if (theirs := seconds_in_r(case, table)) is not None:
            totals = [seconds[0], sum(seconds)][: 1 + bool(then)]
            ratios.append([each / max(theirs, LEAST_SECONDS) for each in totals])
            line += f"; R {theirs:.2f} s: {_shown(ratios[-1])} times as long"
        print(line + "  UNRELIABLE" * any(trouble for _, _, trouble in passes))
    if ratios:
        means = map(statistics.geometric_mean, zip(*ratios, strict=True))
        print("  Geometric mean:", _shown(means))


def _shown(ratios) -> str:
    return ", and in all ".join(f"{each:.2f}" for each in ratios)
