"""Sizes that the peers cannot reach. Each runs in a process of its own, to measure its memory."""

from benchmarks.peers import run_module

SIZES = {"gaussian": 1_000_000, "bernoulli": 200_000, "groups": 200_000, "series": 100_000}


def million():
    """1,000,000 rows by 20 columns, fit and leave-one-out, beside least squares"""
    found = run_module("large", "million")
    ours = found["credibly"]
    print(f"  credibly            {ours:.3f} s, {found['gb']:.2f} GB with the data")
    for name in ("numpy.linalg.lstsq", "one pass"):
        print(f"  {name:19} {found[name]:.3f} s; ours takes {ours / found[name]:.1f} times as long")


def scale():
    """Seconds for each step of the whole workflow, at a tenth of the size and at all of it"""
    for kind, rows in SIZES.items():
        totals = []
        for count in (rows // 10, rows):
            found = run_module("large", "workflow", kind, count)
            steps = "  ".join(f"{name} {value:5.2f}" for name, value in found["seconds"].items())
            totals.append(sum(found["seconds"].values()))
            print(f"  {kind:9} {count:9,}  {steps}  {found['gb']:.2f} GB")
        print(f"  {'':9} grows {totals[1] / totals[0]:.1f} times")


def cluster():
    """PSIS on a log-likelihood of 4,000 by 250,000 (8 GB), on two Dask workers of 1 GB each"""
    found = run_module("large", "cluster")
    print(
        f"  {found['seconds']:.1f} s, of which making the values takes {found['making']:.1f} s\n"
        f"  Peak memory: {found['worker_gb']:.2f} GB in a worker, {found['gb']:.2f} GB in the "
        f"client; {found['restarts']} workers restarted\n"
        f"  elpd per row {found['elpd']:.5f}, and in closed form {found['expected']:.5f}"
    )


BENCHMARKS = [million, scale, cluster]
