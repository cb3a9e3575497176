"""A million rows by 20 columns, beside one least-squares solve. Run in a process of its own."""

import resource
import sys
import time

import numpy as np
import pandas as pd

import credibly as cr

ROWS, COLUMNS = 1_000_000, 20


def second_pass(work):
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(ROWS, COLUMNS))
    y = x @ rng.normal(size=COLUMNS) + rng.normal(size=ROWS)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    ours = second_pass(lambda: cr.loo(cr.fit("y ~ .", table, seed=1)).elpd)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    floor = second_pass(lambda: np.linalg.lstsq(x, y))
    print(f"  numpy.linalg.lstsq  {floor:.2f} s")
    print(f"  credibly            {ours:.2f} s, {ours / floor:.1f} times as long")
    print(f"  Peak memory, the data included: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
