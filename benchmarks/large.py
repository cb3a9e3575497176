"""The work of the benchmarks in `alone`."""

import tempfile

import numpy as np

import credibly as cr
from benchmarks import made_data
from benchmarks.contenders.timing import peak_gb, timed


def measured(fitting):
    """Return the time and memory of one fit, with its engine and any trouble."""
    seconds, fit = timed(fitting, passes=1)
    return {"seconds": seconds, "gb": peak_gb(), "engine": fit.engine, "trouble": fit.trouble}


def print_measured(label, found):
    line = f"  {label:15} {found['seconds']:5.1f} s, {found['gb']:.2f} GB; {found['engine']}"
    print(line + "  UNRELIABLE" * bool(found["trouble"]))


def million():
    table, model = made_data.gaussian(1_000_000)
    ours = timed(lambda: cr.loo(cr.fit(data=table, seed=1, **model)).elpd)[0]
    found = {"credibly": ours, "gb": peak_gb()}
    x, y = np.ascontiguousarray(table.drop(columns="y")), table["y"].to_numpy()
    return found | {
        "numpy.linalg.lstsq": timed(lambda: np.linalg.lstsq(x, y))[0],
        "one pass": timed(x.sum)[0],
    }


def workflow(kind, rows):
    def steps(table, model):
        seconds = {}
        seconds["fit"], fit = timed(lambda: cr.fit(data=table, seed=1, **model), passes=1)
        for step in (cr.loo, cr.score, cr.check):
            seconds[step.__name__] = timed(lambda step=step: step(fit), passes=1)[0]
        with tempfile.TemporaryDirectory() as folder:
            seconds["report"] = timed(lambda: cr.report(fit, f"{folder}/report.html"), passes=1)[0]
        return seconds

    # Imports would flatter the growth from the smaller size.
    steps(*getattr(made_data, kind)(500))
    return {"seconds": steps(*getattr(made_data, kind)(rows)), "gb": peak_gb()}


def fit(kind, rows):
    table, model = getattr(made_data, kind)(rows)
    return {"rows": rows} | measured(lambda: cr.fit(data=table, seed=1, **model))


def effect(kind, rows):
    table, model = getattr(made_data, kind)(rows)
    fit = cr.fit(data=table, seed=1, **model)
    return {
        "seconds": timed(lambda: cr.effects(fit, "x0").summary(), passes=1)[0],
        "gb": peak_gb(),
    }


def cluster():
    """With log-likelihoods that are normal with sd s, each row's elpd is -s² / 2."""
    import dask.array
    from dask.distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        workers, sd = set(client.nthreads()), 0.3
        rng = dask.array.random.default_rng(1)
        log_lik = rng.normal(0, sd, size=(4000, 250_000), chunks=(4000, 2000))
        seconds, loo = timed(lambda: cr.stats.psis_loo(log_lik), passes=1)
        return {
            "seconds": seconds,
            "making": timed(log_lik.max().compute, passes=1)[0],
            "elpd": loo.elpd / log_lik.shape[1],
            "expected": -(sd**2) / 2,
            "gb": peak_gb(),
            "worker_gb": max(client.run(peak_gb).values()),
            "restarts": len(workers - set(client.nthreads())),
        }


def main(name, *arguments):
    return {work.__name__: work for work in (million, workflow, fit, effect, cluster)}[name](
        *arguments
    )
