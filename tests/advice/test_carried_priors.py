"""A remedy keeps those of the user's priors that still mean the same."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.advice.checks import Remedy
from credibly.fitting.updates import request_after
from credibly.formula.nodes import Binary, Call, Dot, Name

SLOPE, NOISE = "normal(0.5, 0.1)", "exponential(2)"
LOG = Remedy(outcome=Call("log", ((None, Dot()),)))


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(5, 1, (60, 3)), columns=["x", "z", "w"])
    return table.assign(y=1 + rng.poisson(4, 60))


@pytest.mark.parametrize(
    ("formula", "family", "priors", "remedy", "kept"),
    [
        ("y", "gaussian", {"x": SLOPE, "sigma": NOISE}, Remedy(family="student_t"), ...),
        ("y", "gaussian", {"x": SLOPE, "sigma": NOISE}, Remedy(family="poisson"), {}),
        ("y", "gaussian", {"x": SLOPE, "*": "r2d2(0.3, 4)"}, LOG, {"*": "r2d2(0.3, 4)"}),
        ("y", "gaussian", {"*": "horseshoe(1, 20)"}, LOG, {"*": "horseshoe(1)"}),
        ("y", "student_t", {"x": SLOPE, "nu": NOISE}, LOG, {"nu": NOISE}),
        ("y", "lognormal", {"x": SLOPE, "sigma": NOISE}, Remedy(family="gamma"), {"x": SLOPE}),
        ("y", "gamma", {"x": SLOPE, "shape": NOISE}, Remedy(family="weibull"), {"x": SLOPE}),
        ("y", "weibull", {"x": SLOPE}, Remedy(family="cox"), {}),
        ("log(y)", "gaussian", {"x": SLOPE}, Remedy(outcome=Name("y"), family="gamma"), ...),
        (
            "y",
            "gaussian",
            {"x": SLOPE, "w": SLOPE},
            Remedy().add(Binary(":", Name("x"), Name("z"))),
            {"x": f"centred({SLOPE})", "w": SLOPE},
        ),
    ],
)
def test_priors_after_a_remedy(rows, formula, family, priors, remedy, kept):
    fit = cr.fit(f"{formula} ~ x + z + w", rows, family=family, priors=priors, prior_only=True)
    changes = dict(remedy.for_fit(fit))
    _, request = request_after(fit, changes.pop("formula", None), changes)
    assert request.priors == (priors if kept is ... else kept)


def test_forgetting_a_prior_that_was_never_given_is_refused(rows):
    fit = cr.fit("y ~ x + z", rows, priors={"x": SLOPE})
    with pytest.raises(cr.PriorError, match="flat"):
        fit.update(priors={"z": None})
