"""Linear normal models to calibrate, with several kinds of term and of error at once."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibration import scenarios
from calibration.scenarios import (
    LINE,
    NOISY_LINE,
    ROWS,
    G,
    H,
    N,
    Scenario,
    X,
    Z,
    ar_errors,
    bend_covariance,
    correlated,
    curve,
    intercepts,
    lkj_matrix,
    normal,
    own_line,
)

_SD, _SLOPE = "exponential(2)", "normal(0, 0.5)"
_CURVE = {"sd(s(x))": "gamma(2, 2)"}
_SUBJECTS, _NAMES = 20, list("abcd")
_VISITS = pd.DataFrame(np.tile(np.eye(4), (_SUBJECTS, 1)), columns=_NAMES).assign(
    id=np.arange(4 * _SUBJECTS) // 4, x=np.linspace(-1, 1, 4 * _SUBJECTS)
)


def _two_curves(rng, p):
    bend = rng.multivariate_normal(np.zeros(ROWS), bend_covariance(Z, 6), check_valid="ignore")
    return normal(rng, p, curve(rng, p) + p["z"] * Z + p["sd(s(z))"] * bend)


def _uneven_series(rng, p):
    errors = np.exp(own_line(rng, p, "sigma")) * ar_errors(rng, p | {"sigma": 1}, G)
    means = curve(rng, p) + correlated(rng, p, {"Intercept": 1, "x": X})
    return means + intercepts(rng, p, "h", H) + errors


def _studies(rng, p):
    effects = intercepts(rng, p, "g", G) + rng.normal(0, p["sd(t:Intercept)"], ROWS)
    return rng.normal(curve(rng, p) + effects, N / 5)


def _every_visit(rng, p):
    """Effects under lkj(2) for all of a subject's rows, which leaves no independent proposal."""
    matrix = lkj_matrix(rng, p, "id", _NAMES)
    effects = rng.multivariate_normal(np.zeros(4), matrix, _SUBJECTS)
    effects *= [p[f"sd(id:{name})"] for name in _NAMES]
    return normal(rng, p, p["Intercept"] + p["x"] * _VISITS["x"].to_numpy() + effects.ravel())


_MARGINAL = {
    "two smooths": Scenario(
        "y ~ s(x, k = 8) + s(z, k = 6)",
        "gaussian",
        NOISY_LINE | _CURVE | {"z": _SLOPE, "sd(s(z))": _SD},
        _two_curves,
    ),
    "smooth, crossed groups": Scenario(
        "y ~ s(x, k = 8) + (1 | g) + (1 | h)",
        "gaussian",
        NOISY_LINE | _CURVE | {"sd(g:Intercept)": _SD, "sd(h:Intercept)": _SD},
        lambda rng, p: normal(
            rng, p, curve(rng, p) + intercepts(rng, p, "g", G) + intercepts(rng, p, "h", H)
        ),
    ),
    "se, smooth, nested groups": Scenario(
        "y | se(n / 5) ~ s(x, k = 8) + (1 | g) + (1 | t)",
        "gaussian",
        LINE | _CURVE | {"sd(g:Intercept)": _SD, "sd(t:Intercept)": _SD},
        _studies,
    ),
    "ar, sigma ~ z, smooth, slopes": Scenario(
        "y ~ s(x, k = 8) + (x | g) + (1 | h) + ar(t, g); sigma ~ z",
        "gaussian",
        LINE
        | _CURVE
        | {"ar": "uniform(-1, 1)", "sigma_Intercept": _SLOPE, "sigma_z": _SLOPE}
        | dict.fromkeys(["sd(g:Intercept)", "sd(g:x)", "sd(h:Intercept)"], _SD)
        | {"cor(g:Intercept,x)": "lkj(2)"},
        _uneven_series,
    ),
    "an effect for every visit": Scenario(
        "y ~ x + (0 + a + b + c + d | id)",
        "gaussian",
        NOISY_LINE
        | {f"sd(id:{name})": "gamma(2, 2)" for name in _NAMES}
        | {"cor(id:a,b)": "lkj(2)"},
        _every_visit,
        table=_VISITS,
    ),
    **{
        name: scenarios.SCENARIOS[name]
        for name in ("smooth", "ar", "ar, groups", "sigma ~ z", "se", "se, an effect for each row")
    },
}
SCENARIOS = {name: replace(each, engine="marginal") for name, each in _MARGINAL.items()}
SCENARIOS["smooth, crossed groups, Gibbs"] = replace(
    SCENARIOS["smooth, crossed groups"], engine="collapsed"
)
# NUTS takes these models when they are too large for the other engines.
SCENARIOS |= {
    f"{name}, NUTS": replace(_MARGINAL[name], options={"engine": "nuts"})
    for name in ("smooth", "sigma ~ z", "se, an effect for each row")
}
