"""Usage: run_credibly.py JOB.json RESULT.json"""

import json
import sys
import time
from pathlib import Path

import credibly as cr

job = json.loads(Path(sys.argv[1]).read_text())
tables = [cr.datasets.load(model["data"]) for model in job["models"]]


def one_pass(seed):
    start = time.perf_counter()
    fits = [
        cr.fit(model["formula"], table, family=model["family"], seed=seed)
        for model, table in zip(job["models"], tables, strict=True)
    ]
    elpd = [cr.loo(fit).elpd for fit in fits if job["loo"]]
    seconds = time.perf_counter() - start
    ess = [fit.summary()["ess_bulk"].min() for fit in fits]
    start = time.perf_counter()
    cr.check(fits[0])
    checking = time.perf_counter() - start
    return {
        "seconds": seconds,
        "check_seconds": checking,
        "elpd": elpd,
        "ess": ess,
        "version": cr.__version__,
    }


one_pass(1)
Path(sys.argv[2]).write_text(json.dumps(one_pass(2)))
