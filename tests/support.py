"""The reference values and helpers that the tests share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credibly as cr

REFERENCE = Path(__file__).parent / "reference"
TREND_PRIORS = {"Intercept": "normal(0, 100)", "*": "normal(0, 10)", "sigma": "cauchy(0, 2)"}


def reference(name):
    return json.loads((REFERENCE / name).read_text(encoding="utf-8"))


def data_set(file):
    """A shipped data set, or one that only the tests have."""
    path = REFERENCE.parent / "data" / file
    return pd.read_csv(path) if path.exists() else cr.datasets.load(file.removesuffix(".csv"))


def reference_input(case):
    return np.loadtxt(REFERENCE / "functions" / case["input"], delimiter=",", ndmin=2)


def numbers(values):
    """R's values as floats: null is NaN and "Inf" is infinity."""
    return np.array(values, dtype=float)


def assert_same_posterior(first, second):
    for name in first.priors:
        a, b = (fit.draws()[name].to_numpy().reshape(fit.chains, -1) for fit in (first, second))
        # Means, and the shares below three quantiles.
        for summary in [
            np.asarray,
            *(lambda d, q=q: 1.0 * (d < q) for q in np.quantile(a, [0.05, 0.5, 0.95])),
        ]:
            error = np.hypot(cr.stats.mcse_mean(summary(a)), cr.stats.mcse_mean(summary(b)))
            assert abs(summary(a).mean() - summary(b).mean()) < 4.5 * error, name


def refusal(call):
    """The message of the error that a call raises, on one line."""
    with pytest.raises(cr.CrediblyError) as error:
        call()
    return " ".join(str(error.value).split())
