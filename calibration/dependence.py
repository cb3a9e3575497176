"""Scenarios for visits and series. Their data come from dense matrices, and not from credibly."""

import numpy as np
from scipy import linalg, special

from calibration.scenarios import LINE, NOISY_LINE, ROWS, TABLE, G, H, Scenario, T, Z, line

# Twelve subjects have three of four visits each.
ID = np.arange(ROWS) // 3
VISIT = (np.arange(ROWS) % 3 + ID) % 4
STEP = np.random.default_rng(0).permutation(ROWS + 6)[:ROWS]
PANEL = TABLE.assign(id=ID, visit=VISIT, step=STEP)
_ORDER_2 = {"ar[1]": "uniform(-0.9, 0.9)", "ar[2]": "uniform(-0.9, 0.9)"}
_SIGMA = {"sigma_Intercept": "normal(0, 0.5)", "sigma_z": "normal(0, 0.5)"}
_LKJ = {"cor(visit:0,1)": "lkj(2)"}
_LATENT = {"sd(ar)": "exponential(2)"}


def second_order(rng, p, times, series):
    """Draw the coefficients, and return the covariance of a series whose innovations have sd 1."""
    first, second = rng.uniform(-0.9, 0.9, 2)
    p["ar[1]"], p["ar[2]"] = first * (1 - second), second
    lags = [1, first]
    while len(lags) <= np.ptp(times):
        lags.append(p["ar[1]"] * lags[-1] + p["ar[2]"] * lags[-2])
    variance = 1 / (1 - first**2) / (1 - second**2)
    return variance * np.array(lags)[np.abs(times[:, None] - times)] * (series[:, None] == series)


def unstructured(rng, p):
    """Draw an lkj(2) matrix, as the correlations of a Wishart one, and return that of the rows."""
    matrix = np.corrcoef(rng.normal(size=(4, 8)))
    p |= {f"cor(visit:{a},{b})": matrix[a, b] for b in range(4) for a in range(b)}
    return matrix[VISIT][:, VISIT] * (ID[:, None] == ID)


def first_order(ar, times, series):
    return ar ** np.abs(times[:, None] - times) * (series[:, None] == series)


def drawn(rng, covariance):
    values, vectors = linalg.eigh(covariance)
    return vectors @ (np.sqrt(values.clip(0)) * rng.normal(size=len(values)))


def sigma(p):
    return np.exp(p["sigma_Intercept"] + p["sigma_z"] * Z)


def stretch(rng, p, series):
    return np.sqrt(p["nu"] / rng.chisquare(p["nu"], series.max() + 1))[series]


def latent_second_order(rng, p):
    covariance = second_order(rng, p, STEP, 0 * G)
    return p["sd(ar)"] * drawn(rng, covariance / covariance[0, 0])


def _scenario(formula, family, priors, simulate, engine=None):
    return Scenario(f"y{formula}", family, priors, simulate, engine=engine, table=PANEL)


SCENARIOS = {}
for suffix, engine in [("", "marginal"), (", NUTS", "nuts")]:
    SCENARIOS[f"ar(2), sigma{suffix}"] = _scenario(
        " ~ x + ar(step, p = 2); sigma ~ z",
        "gaussian",
        LINE | _SIGMA | _ORDER_2,
        lambda rng, p: line(p) + sigma(p) * drawn(rng, second_order(rng, p, STEP, 0 * G)),
        engine,
    )
    SCENARIOS[f"unstr, sigma{suffix}"] = _scenario(
        " ~ x + unstr(visit, id); sigma ~ z",
        "gaussian",
        LINE | _SIGMA | _LKJ,
        lambda rng, p: line(p) + sigma(p) * drawn(rng, unstructured(rng, p)),
        engine,
    )
SCENARIOS |= {
    "unstr, student_t": _scenario(
        " ~ x + unstr(visit, id)",
        "student_t",
        NOISY_LINE | _LKJ | {"nu": "gamma(8, 0.5)"},
        lambda rng, p: (
            line(p) + p["sigma"] * stretch(rng, p, ID) * drawn(rng, unstructured(rng, p))
        ),
    ),
    "latent ar, gaps, poisson": _scenario(
        " ~ x + ar(t, h)",
        "poisson",
        LINE | _LATENT | {"Intercept": "normal(2, 0.5)", "ar": "uniform(-1, 1)"},
        lambda rng, p: rng.poisson(
            np.exp(line(p) + p["sd(ar)"] * drawn(rng, first_order(p["ar"], T, H)))
        ),
    ),
    "latent ar(2), binomial": _scenario(
        " | trials(n) ~ x + ar(step, p = 2)",
        "binomial",
        LINE | _LATENT | _ORDER_2,
        lambda rng, p: rng.binomial(
            TABLE["n"], special.expit(line(p) + latent_second_order(rng, p))
        ),
    ),
    "latent ar in sigma, shared times": _scenario(
        " ~ x; sigma ~ ar(id)",
        "gaussian",
        LINE
        | {"sigma_Intercept": "normal(0, 0.5)"}
        | {"sd(sigma_ar)": "exponential(2)", "sigma_ar": "uniform(-1, 1)"},
        lambda rng, p: rng.normal(
            line(p),
            np.exp(
                p["sigma_Intercept"]
                + p["sd(sigma_ar)"] * drawn(rng, first_order(p["sigma_ar"], ID, 0 * G))
            ),
        ),
    ),
}
