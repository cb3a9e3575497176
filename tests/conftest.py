import os
import sys

# Tests run in parallel processes, where BLAS threads would only compete.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MPLBACKEND"] = "agg"

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from support import TREND_PRIORS

import credibly as cr
from credibly.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def kidiq():
    data = cr.datasets.load("kidiq")
    sides = {"hs": "mom_hs", "iq": "mom_iq", "both": "mom_hs + mom_iq", "cross": "mom_hs * mom_iq"}
    return {name: cr.fit(f"kid_score ~ {side}", data, seed=1) for name, side in sides.items()}


@pytest.fixture(scope="session")
def trend():
    return cr.fit("y ~ x", cr.datasets.load("trend"), priors=TREND_PRIORS, seed=1)


@pytest.fixture
def table():
    """Fifty rows of y = 1 + 2x + noise, beside columns that have no effect."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=50)
    return pd.DataFrame(
        {
            "y": 1 + 2 * x + rng.normal(size=50),
            "x": x,
            "z": rng.normal(size=50),
            "t": rng.uniform(1, 5, size=50),
            "g": np.resize(["a", "b", "c"], 50),
        }
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run(monkeypatch, capsys):
    """Return a function that runs the command, and gives its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["credibly", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
