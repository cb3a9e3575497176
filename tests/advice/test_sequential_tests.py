"""When the simulations of a check may stop."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.significance import is_remote


@pytest.mark.parametrize("law", ["normal", "gumbel", "lognormal"])
def test_a_value_from_the_null_is_seldom_taken_for_remote(law):
    draws = getattr(np.random.default_rng(0), law)(size=(4000, 51))
    assert np.mean([is_remote(each[0], each[1:]) for each in draws]) < 0.002


def test_a_glaring_misfit_in_a_long_table_needs_few_data_sets(monkeypatch):
    rng, counts, simulate = np.random.default_rng(0), [], FittedModel.simulate
    x = rng.normal(size=10_000)
    fit = cr.fit("y ~ x", pd.DataFrame({"x": x, "y": x * x + rng.normal(size=len(x))}), seed=1)

    def counted(self, count, streams):
        counts.append(count)
        return simulate(self, count, streams)

    monkeypatch.setattr(FittedModel, "simulate", counted)
    assert cr.check(fit).findings[0].name == "nonlinearity"
    assert sum(counts) <= 200
