"""Running compiled jobs on threads, with a progress bar and a Ctrl-C that stops them."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

import numpy as np

from credibly.arrays import Ints
from credibly.engines.sampler.compiled.density import PROGRESS, STOP

_Result = TypeVar("_Result")
_SECONDS_BEFORE_A_BAR = 1.5
_POLL_SECONDS = 0.1


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Runner:
    """Results never depend on the number of threads: each job has its own space and generator."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(cores())
        self.started = time.monotonic()
        self.bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown(cancel_futures=True)
        if self.bar is not None:
            self.bar.stop()

    def run(
        self, label: str, steps: int, jobs: Sequence[Callable[[Ints], _Result]]
    ) -> list[_Result]:
        """Each job gets an array to count its `steps` in, and to be stopped through."""
        # Rows this long keep the threads' counters on different cache lines.
        controls = np.zeros((len(jobs), 16), dtype=np.int64)
        try:
            futures = [self.pool.submit(job, row) for job, row in zip(jobs, controls, strict=True)]
            while wait(futures, _POLL_SECONDS).not_done:
                self._show(label, int(controls[:, PROGRESS].sum()), steps)
            return [future.result() for future in futures]
        finally:
            controls[:, STOP] = 1

    def _show(self, label: str, done: int, steps: int) -> None:
        if self.bar is None:
            if time.monotonic() - self.started < _SECONDS_BEFORE_A_BAR:
                return
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            is_watched = console.is_terminal or console.is_jupyter
            self.bar = Progress(
                console=console, transient=True, disable=not is_watched, redirect_stdout=False
            )
            self.task = self.bar.add_task(label)
            self.bar.start()
        self.bar.update(self.task, description=label, completed=min(done, steps - 1), total=steps)
