"""Usage: run_bambi.py JOB.json RESULT.json"""

import json
import sys
import time
from importlib.metadata import version
from pathlib import Path

import arviz
import bambi
import pandas as pd

job = json.loads(Path(sys.argv[1]).read_text())
tables = [pd.read_csv(model["path"], dtype={"Subject": str}) for model in job["models"]]


def fit(model, table, seed):
    built = bambi.Model(model["formula"], table, family=model["family"].replace("_", ""))
    tree = built.fit(
        draws=1000,
        chains=4,
        cores=2,
        inference_method="nutpie",
        random_seed=seed,
        progressbar=False,
    )
    return built, tree


def elpd_of(built, tree):
    built.compute_log_likelihood(tree)
    return float(arviz.loo(tree).elpd)


def least_ess(tree):
    """Over the parameters that a summary shows, which leaves out each group's own effect."""
    shown = [name for name, draws in tree.posterior.data_vars.items() if draws.ndim == 2]
    return min(float(arviz.ess(tree, var_names=[name])[name]) for name in shown)


def one_pass(seed):
    start = time.perf_counter()
    fits = [fit(model, table, seed) for model, table in zip(job["models"], tables, strict=True)]
    elpd = [elpd_of(*pair) for pair in fits if job["loo"]]
    seconds = time.perf_counter() - start
    versions = ", ".join(f"{name} {version(name)}" for name in ("bambi", "nutpie", "arviz"))
    ess = [least_ess(tree) for _, tree in fits]
    return {"seconds": seconds, "elpd": elpd, "ess": ess, "version": versions}


one_pass(1)
Path(sys.argv[2]).write_text(json.dumps(one_pass(2)))
