"""What the Python contenders share. Usage of each: SCRIPT JOB.json RESULT.json"""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np


def timed(work, passes=2):
    """The seconds and the result of the last pass. Nothing is kept from the others."""
    for _ in range(passes - 1):
        work()
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_gb(usage=None):
    """Return the peak memory in a record of `usage`, by default that of this process."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def fit_and_loo(job, tables, fit, elpd_of, least_ess):
    def one_pass(seed):
        pairs = list(zip(job["models"], tables, strict=True))
        fitting, fits = timed(lambda: [fit(*pair, seed) for pair in pairs], 1)
        scoring, elpd = timed(lambda: [elpd_of(each) for each in fits], 1)
        times = {"fit_seconds": fitting, "seconds": fitting + scoring, "finished": time.time()}
        return times | {"elpd": elpd, "ess": [least_ess(each) for each in fits]}

    return [one_pass(seed + 1) for seed in range(job["passes"])][-1]


def draws_of(job):
    return np.fromfile(job["path"]).reshape(job["shape"])


def serve(*works):
    job = json.loads(Path(sys.argv[1]).read_text())
    result = {work.__name__: work for work in works}[job["work"]](job)
    Path(sys.argv[2]).write_text(json.dumps(result))
