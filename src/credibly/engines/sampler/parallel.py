"""Running compiled chains on threads, with a progress bar and a Ctrl-C that stops them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from credibly.arrays import Ints
from credibly.display.progress import Progress
from credibly.engines.sampler.compiled.density import PROGRESS, STOP
from credibly.threads import cores

_POLL_SECONDS = 0.1


def run_chains(
    progress: Progress, label: str, steps: int, jobs: Sequence[Callable[[Ints], tuple[float, int]]]
) -> tuple[float, int]:
    """Run the chains, and return the geometric mean of their step sizes and their divergences.

    Each job gets an array in which to count its `steps`, and through which it is stopped. It has
    its own workspace and generator, so that no result depends on the number of threads.
    """
    # Rows this long keep the threads' counters on different cache lines.
    controls = np.zeros((len(jobs), 16), dtype=np.int64)
    with ThreadPoolExecutor(cores()) as pool:
        try:
            futures = [pool.submit(job, row) for job, row in zip(jobs, controls, strict=True)]
            while wait(futures, _POLL_SECONDS).not_done:
                progress.show(label, int(controls[:, PROGRESS].sum()), len(jobs) * steps)
        finally:
            controls[:, STOP] = 1
    sizes, divergences = zip(*(future.result() for future in futures), strict=True)
    return float(np.exp(np.log(sizes).mean())), sum(divergences)
