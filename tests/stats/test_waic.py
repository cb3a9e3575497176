import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import reference, reference_input

from credibly import DataError
from credibly.stats import waic

CASES = {case["name"]: case for case in reference("functions/psis_loo.json")["cases"]}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("chains", [(), (4,)])
def test_equals_r(name, chains):
    log_lik, expected = reference_input(CASES[name]), CASES[name]["waic"]
    result = waic(log_lik.reshape(*chains, -1, log_lik.shape[1]))
    for found, value in [
        ((result.elpd, result.se), [expected["elpd_waic"][key] for key in ("estimate", "se")]),
        ((result.p_waic, result.p_waic_se), [expected["p_waic"][k] for k in ("estimate", "se")]),
        ((result.waic, result.waic_se), [expected["waic"][key] for key in ("estimate", "se")]),
        (result.pointwise["elpd"], expected["pointwise"]["elpd_waic"]),
        (result.pointwise["p_waic"], expected["pointwise"]["p_waic"]),
    ]:
        assert_allclose(found, value, rtol=0, atol=1e-8)


def test_printout_names_the_rows_with_a_large_penalty():
    # The variances are 0.32 and 0.5.
    assert "above" not in repr(waic([[0, 0], [0.8, 0.8]]))
    assert "p_waic is above 0.4 for 1 row (1)" in repr(waic([[0, 0], [0.8, 1]]))


def test_constant_column_is_exact():
    assert waic(np.full((4000, 100), -1.3)).pointwise.to_numpy().tolist() == [[-1.3, 0]] * 100


def test_one_draw_is_refused():
    with pytest.raises(DataError, match="at least 2"):
        waic([[1.0, 2.0]])
