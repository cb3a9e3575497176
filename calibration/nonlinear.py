"""Non-linear formulas: scenarios for the ranks, and hard problems of least squares.

`nist.json` holds twelve of NIST's Statistical Reference Datasets, which are in the public domain,
by way of the R package NISTnls. Each prior's sd is five times the larger of NIST's two starts.
"""

import json
import zlib
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import credibly as cr
from calibration.scenarios import Scenario

NIST = {
    case["name"]: case for case in json.loads(Path(__file__).with_name("nist.json").read_text())
}
# A fit reaches the solution if its mean curve has less than this times the least squares.
REACH, LEAST_REACHED = 1.1, 0.8

DOSES = pd.DataFrame({"x": np.tile([0, 0.25, 0.5, 1, 2, 3, 5, 8], 3), "n": 12, "dose": 4.0})
DOSES = DOSES.assign(g=np.arange(24) // 8, z=np.arange(24) % 2 - 0.5, level=np.arange(24) % 4)
SUBJECTS = pd.DataFrame({"x": np.tile([0.25, 0.5, 1, 2, 4, 8], 8), "g": np.arange(48) // 6})
X = DOSES["x"].to_numpy()
_NOISE = {"sigma": "lognormal(-1.5, 0.5)"}


class CurveScenario(Scenario):
    """A scenario with normal and lognormal priors, in which any two rates are in order."""

    def draw_truth(self, rng):
        truth = {}
        for name, text in self.priors.items():
            kind, _, arguments = text.removesuffix(")").partition("(")
            if kind != "dirichlet":
                truth[name] = getattr(rng, kind)(*map(float, arguments.split(",")))
        for lesser, greater in [("lKe", "lKa"), ("lrc2", "lrc1")]:
            if truth.get(lesser, 0) > truth.get(greater, 0):
                return self.draw_truth(rng)
        return truth


def _decay(log_rate):
    return np.exp(-np.exp(log_rate) * X)


def _one_compartment(lKe, lKa, lCl):
    return 4 * np.exp(lKe + lKa - lCl) * (_decay(lKe) - _decay(lKa)) / (np.exp(lKa) - np.exp(lKe))


# Each named curve's arithmetic, in NumPy, and priors that often leave part of it beyond the doses.
_HEIGHT, _RATE = "normal(4, 1.5)", "normal(-0.5, 1)"
NAMED = {
    "SSmicmen": (lambda Vm, K: Vm * X / (K + X), {"Vm": _HEIGHT, "K": "lognormal(0.5, 1)"}),
    "SSlogis": (
        lambda Asym, xmid, scal: Asym / (1 + np.exp((xmid - X) / scal)),
        {"Asym": _HEIGHT, "xmid": "normal(3, 2)", "scal": "lognormal(0, 0.5)"},
    ),
    "SSfpl": (
        lambda A, B, xmid, scal: A + (B - A) / (1 + np.exp((xmid - X) / scal)),
        {"A": "normal(0, 1)", "B": _HEIGHT, "xmid": "normal(3, 2)", "scal": "lognormal(0, 0.5)"},
    ),
    "SSasymp": (
        lambda Asym, R0, lrc: Asym + (R0 - Asym) * _decay(lrc),
        {"Asym": _HEIGHT, "R0": "normal(0, 1)", "lrc": _RATE},
    ),
    "SSasympOrig": (lambda Asym, lrc: Asym * (1 - _decay(lrc)), {"Asym": _HEIGHT, "lrc": _RATE}),
    "SSgompertz": (
        lambda Asym, b2, b3: Asym * np.exp(-b2 * b3**X),
        {"Asym": _HEIGHT, "b2": "lognormal(1, 0.5)", "b3": "lognormal(-0.6, 0.25)"},
    ),
    "SSweibull": (
        lambda Asym, Drop, lrc, pwr: Asym - Drop * np.exp(-np.exp(lrc) * X**pwr),
        {"Asym": _HEIGHT, "Drop": _HEIGHT, "lrc": "normal(-1, 1)", "pwr": "lognormal(0.4, 0.4)"},
    ),
    "SSbiexp": (
        lambda A1, lrc1, A2, lrc2: A1 * _decay(lrc1) + A2 * _decay(lrc2),
        {"A1": _HEIGHT, "lrc1": "normal(0.5, 1)", "A2": _HEIGHT, "lrc2": "normal(-1.5, 1)"},
    ),
    "SSfol": (
        _one_compartment,
        {"lKe": "normal(-1, 1)", "lKa": "normal(0, 1)", "lCl": "normal(-1.5, 0.5)"},
    ),
}


def formula_of(name):
    """Return the formula of a named curve, with R's names for its parameters."""
    return f"y ~ {name}({'dose, ' * (name == 'SSfol')}x, {', '.join(NAMED[name][1])})"


def _named(name):
    curve, priors = NAMED[name]

    def simulate(rng, p):
        return rng.normal(curve(*map(p.get, priors)), p["sigma"])

    return CurveScenario(formula_of(name), "gaussian", priors | _NOISE, simulate, table=DOSES)


def _deaths(rng, p):
    return rng.binomial(12, special.expit(p["base"] + p["gain"] * X / (p["K"] + X)))


def _subjects(rng, p):
    top = p["top_Intercept"] + rng.normal(0, p["sd(g:top_Intercept)"], 8)
    log_rate = p["k_Intercept"] + rng.normal(0, p["sd(g:k_Intercept)"], 8)
    x, g = SUBJECTS["x"].to_numpy(), SUBJECTS["g"].to_numpy()
    return rng.normal(top[g] * -np.expm1(-np.exp(log_rate[g]) * x), p["sigma"])


def _steps(rng, p):
    shares = rng.dirichlet([1, 2, 1])
    p.update({f"share(mo(level):{k + 1})": share for k, share in enumerate(shares)})
    reached = 3 * np.r_[0, shares.cumsum()][DOSES["level"]]
    return rng.poisson(np.exp(p["Intercept"] + p["mo(level)"] * reached))


_STEPS = {"Intercept": "normal(1.5, 0.5)", "mo(level)": "normal(0, 0.4)"}
SCENARIOS = {name: _named(name) for name in NAMED} | {
    "nl, binomial": CurveScenario(
        "y | trials(n) ~ nl(base + gain * x / (K + x))",
        "binomial",
        {"base": "normal(-2, 1)", "gain": "normal(3, 2)", "K": "lognormal(0, 1)"},
        _deaths,
        table=DOSES,
    ),
    "nl, groups": CurveScenario(
        "y ~ SSasympOrig(x, top, k); top ~ (1 | g); k ~ (1 | g)",
        "gaussian",
        {"top_Intercept": "normal(4, 0.5)", "k_Intercept": "normal(-0.5, 0.4)", **_NOISE}
        | dict.fromkeys(["sd(g:top_Intercept)", "sd(g:k_Intercept)"], "lognormal(-1.2, 0.4)"),
        _subjects,
        table=SUBJECTS,
    ),
    "mo, poisson": CurveScenario(
        "y ~ mo(level)",
        "poisson",
        _STEPS | {"share(mo(level):2)": "dirichlet(2)"},
        _steps,
        table=DOSES,
    ),
}
SCENARIOS["mo, poisson, NUTS"] = replace(SCENARIOS["mo, poisson"], engine="nuts")
SCENARIOS["mo, poisson, HMC"] = replace(SCENARIOS["mo, poisson"], engine="hmc")


class Shape(NamedTuple):
    """A kind of hard problem: its arithmetic, typical parameters, x and the noise's sd."""

    arithmetic: str
    typical: tuple[float, ...]
    x: np.ndarray
    sigma: float


_PEAK = "{} * exp(-(x - {})^2 / {}^2)"
_WAVE = "{1} * cos(2 * pi * x / {0}) + {2} * sin(2 * pi * x / {0})"
SHAPES = {
    "overlapping peaks": Shape(
        f"a * exp(-b * x) + {_PEAK.format(*'cde')} + {_PEAK.format(*'fgh')}",
        (100, 0.01, 100, 105, 22, 75, 155, 19),
        np.arange(1.0, 251),
        2.5,
    ),
    "narrow peak": Shape(
        "a / b * exp(-0.5 * ((x - c) / b)^2)", (1.5, 4, 450), np.linspace(400, 500, 35), 0.007
    ),
    "two cycles": Shape(
        f"a + {_WAVE.format(12, 'b', 'c')} + {_WAVE.format(*'def')} + {_WAVE.format(*'ghi')}",
        (10, 3, 0.5, 45, -1.6, 0.5, 26, 0.2, 1.5),
        np.arange(1.0, 169),
        2.2,
    ),
    "close decays": Shape(
        "a + b * exp(-c * x) + d * exp(-e * x)",
        (0.4, 2, 0.012, -1.5, 0.023),
        np.arange(0.0, 330, 10),
        0.0014,
    ),
    "three exact decays": Shape(
        "a * exp(-b * x) + c * exp(-d * x) + e * exp(-f * x)",
        (0.1, 1, 0.9, 3, 1.6, 5),
        np.linspace(0, 1.15, 24),
        1e-13,
    ),
    "rational": Shape(
        "(a + b * x + c * x^2 + d * x^3) / (1 + e * x + f * x^2 + g * x^3)",
        (1300, 1500, 580, 75, 0.95, 0.4, 0.05),
        np.linspace(-3, 2.2, 37),
        14,
    ),
    "Richards": Shape(
        "a / (1 + exp(b - c * x))^(1 / d)", (700, 5, 0.75, 1.3), np.arange(1.0, 16), 28
    ),
    "arctangent": Shape(
        "a - b * x - atan(c / (x - d)) / pi",
        (0.2, -6e-6, 1200, -180),
        np.linspace(-4900, -460, 25),
        0.005,
    ),
    "slow power": Shape(
        "a * (1 - (1 + b * x / 2)^(-2))", (340, 4e-4), np.linspace(80, 760, 14), 0.08
    ),
    "few rows": Shape("a * (1 - exp(-b * x))", (210, 0.55), np.array([1.0, 2, 3, 5, 7, 10]), 17),
    "broken stick": Shape("a + b * x + c * pmax(x - d, 0)", (5, 1, -2, 30), np.arange(50.0), 2),
}


def simulated_problem(name, number):
    """Return a problem like NIST's. Its solution is SciPy's, starting from the truth."""
    shape, rng = SHAPES[name], np.random.default_rng([zlib.crc32(name.encode()), number])
    names = "abcdefghi"[: len(shape.typical)]
    known = {"x": shape.x, "pi": np.pi, "atan": np.arctan, "pmax": np.maximum}
    known |= {"exp": np.exp, "cos": np.cos, "sin": np.sin}

    def curve(values):
        return eval(
            shape.arithmetic.replace("^", "**"), known | dict(zip(names, values, strict=True))
        )

    truth = shape.typical * rng.uniform(0.97, 1.03, len(names))
    y = rng.normal(curve(truth), shape.sigma)
    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
    with np.errstate(all="ignore"):
        best = optimize.least_squares(
            lambda p: curve(p) - y, truth, x_scale=abs(truth), method="lm", **tight
        )
    widths = 5 * np.abs(truth) * stats.loguniform(0.7, 10).rvs(len(names), rng)
    return {
        "formula": f"y ~ nl({shape.arithmetic})",
        "priors": {n: f"normal(0, {width:.3g})" for n, width in zip(names, widths, strict=True)},
        "data": {"x": shape.x, "y": y},
        "rss": 2 * best.cost,
    }


def outcome(problem, seed):
    """Return whether a fit "reached" the solution, said it was "unreliable", or was "wrong"."""
    fit = cr.fit(problem["formula"], problem["data"], priors=problem["priors"], seed=seed)
    if fit.trouble:
        return "unreliable"
    squares = np.sum((problem["data"]["y"] - fit.expected().values.mean(axis=0)) ** 2)
    return "reached" if squares < REACH * problem["rss"] else "wrong"


def solved(name, number):
    """Return the `outcome` of one of NIST's problems with a seed, or of one simulated problem."""
    return outcome(NIST[name] if name in NIST else simulated_problem(name, number), number)


def nonlinear(pool, count):
    """Print how often the hard problems are solved, and return whether that is good enough."""
    tries, passed = max(count // 40, 1), True
    print(f"\nCurves from wide priors and no starting values: {tries} fits of each\n")
    for title, names in [("NIST's problems", NIST), ("Simulated problems", SHAPES)]:
        total = Counter()
        for name in names:
            total += (found := Counter(pool.map(partial(solved, name), range(tries))))
            print(f"{name:20} {', '.join(f'{n} {word}' for word, n in found.most_common())}")
        good = total["reached"] >= LEAST_REACHED * total.total() and not total["wrong"]
        line = f"{total['reached']} of {total.total()} reached, {total['wrong']} wrong in silence"
        print(f"{title}: {line}" + "  MISSED" * (not good), end="\n\n")
        passed &= good
    return passed
