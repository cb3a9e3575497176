"""Models to calibrate with late entry, strata, tv() and competing risks; and two more families."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import integrate, optimize, special, stats

from calibration.scenarios import BASELINE, LINE, ROWS, Scenario, X, censored, line

# The functions of time along which tv() and strata() move the baseline, as knots x functions.
SHAPES = [[-1.3, 0.8], [0.1, -0.9], [1.2, 0.7]]
_SIZE = 80
_rng = np.random.default_rng(0)
_TABLE = pd.DataFrame(
    {"x": _rng.normal(size=_SIZE), "f": np.arange(_SIZE) % 2, "h": np.arange(_SIZE) % 5}
)
_TABLE["x"] -= _TABLE["x"].mean()
_TABLE["start"] = _rng.uniform(0, 0.5, _SIZE) * (_rng.random(_SIZE) < 0.7)
_X, _F, _H, _START = (_TABLE[name].to_numpy() for name in _TABLE)
_ENDS, _GRID = _START + _rng.uniform(0.5, 3, _SIZE), np.linspace(-16, 6, 4401)
_HALF = "normal(0, 0.5)"


def _cox(rng, p, prefix="", start=0 * _START, effects=0):
    """Draw each row's time after its `start`, by summing its hazard over a grid of log times."""
    columns = {"x": _X, "strata(f)[T.1]": _F - _F.mean()}

    def effect(before):
        return sum(p.get(prefix + before + name, 0) * x for name, x in columns.items())

    knots, heights = BASELINE["knots"], np.array([p[f"{prefix}baseline[{k}]"] for k in (1, 2, 3)])
    heights = heights + np.column_stack([effect("tv[1]:"), effect("tv[2]:")]) @ np.transpose(SHAPES)
    hats = np.array([np.interp(_GRID, knots, each) for each in np.eye(3)])
    logs = heights @ hats + BASELINE["power"] * (_GRID - _GRID.clip(knots[0], knots[-1]))
    totals = integrate.cumulative_trapezoid(np.exp(logs), _GRID, initial=0)
    extra = rng.exponential(size=_SIZE) / np.exp(effect("") + effects)
    each = zip(np.log(start + 1e-9), totals, extra, strict=True)
    return np.exp([np.interp(np.interp(s, _GRID, own) + e, own, _GRID) for s, own, e in each])


def _after_entry(rng, p, law, prefix=""):
    """Draw from `law` of the linear predictor, given that each row outlives its start."""
    own = law(
        p[prefix + "Intercept"] + p[prefix + "x"] * _X, p.get(prefix + "shape", p.get("sigma"))
    )
    return own.isf(rng.random(_SIZE) * own.sf(_START))


_LAWS = {
    "weibull": lambda eta, k: stats.weibull_min(k, scale=np.exp(eta) / special.gamma(1 + 1 / k)),
    "loglogistic": lambda eta, k: stats.fisk(k, scale=np.exp(eta)),
    "lognormal": lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)),
    "gamma": lambda eta, k: stats.gamma(k, scale=np.exp(eta) / k),
}


def _followed(*times):
    """Return the first of the causes' times and the end of follow-up. That is cause 0."""
    each = np.array([_ENDS, *times])
    return {"y": each.min(axis=0), "c": each.argmin(axis=0)}


def _com_poisson(rng, p):
    k = np.arange(1500)
    factorials = p["shape"] * special.gammaln(k + 1)

    def draw(mu):
        def excess(log_rate):
            return special.softmax(k * log_rate - factorials) @ k - mu

        log_rate = optimize.brentq(excess, -30, 2 + p["shape"] * np.log(mu + 2))
        return rng.choice(k, p=special.softmax(k * log_rate - factorials))

    return np.array([draw(mu) for mu in np.exp(line(p))])


def _priors(*names, prefixes=("",)):
    names = [*names, *(f"baseline[{k}]" for k in (1, 2, 3))]
    return {prefix + name: _HALF for prefix in prefixes for name in names}


def _scenario(formula, family, priors, simulate, **options):
    return Scenario(formula, family, priors, simulate, options, table=_TABLE)


def _late(name):
    priors = {"Intercept": _HALF, "x": _HALF, "sigma" if name == "lognormal" else "shape": _WIDTH}
    return _scenario(
        _LATE, name, priors, lambda rng, p: _followed(_after_entry(rng, p, _LAWS[name]))
    )


def _with_both_causes(scenario):
    """Draw the truth and the data again until each cause occurs, which changes no posterior."""

    def simulate(rng, p):
        while not {1, 2} <= set((data := scenario.simulate(rng, p))["c"]):
            p |= scenario.draw_truth(rng)
        return data

    return replace(scenario, simulate=simulate)


def _frail(rng, p):
    effects = rng.normal(0, p["sd(h:Intercept)"], 5)[_H]
    return _followed(_cox(rng, p, start=_START, effects=effects))


_LATE, _WIDTH, _BOTH = "Surv(start, y, c) ~ x", "lognormal(0, 0.5)", ("1_", "2_")
_STRATA = [before + "strata(f)[T.1]" for before in ("", "tv[1]:", "tv[2]:")]
_TV = ["x", "tv[1]:x", "tv[2]:x"]
SCENARIOS = {
    "loglogistic": Scenario(
        "Surv(y, c == 0) ~ x",
        "loglogistic",
        LINE | {"shape": "gamma(4, 1)"},
        lambda rng, p: censored(
            np.exp(rng.logistic(line(p), 1 / p["shape"], ROWS)), ceiling=3 + X / 2
        ),
    ),
    "com_poisson": Scenario("y ~ x", "com_poisson", LINE | {"shape": _WIDTH}, _com_poisson),
    "com_poisson, NUTS": Scenario(
        "y ~ x", "com_poisson", LINE | {"shape": _WIDTH}, _com_poisson, {"engine": "nuts"}
    ),
    **{f"{name}, late entry": _late(name) for name in _LAWS},
    "cox, late entry": _scenario(
        _LATE, "cox", _priors("x"), lambda rng, p: _followed(_cox(rng, p, start=_START))
    ),
    "cox, strata": _scenario(
        "Surv(y, c) ~ x + strata(f)",
        "cox",
        _priors("x", *_STRATA),
        lambda rng, p: _followed(_cox(rng, p)),
    ),
    "cox, tv, late entry, groups": _scenario(
        "Surv(start, y, c) ~ tv(x) + (1 | h)",
        "cox",
        _priors(*_TV) | {"sd(h:Intercept)": "exponential(2)"},
        _frail,
    ),
    "cox, competing risks": _scenario(
        "Surv(y, c, censored = 0) ~ x",
        "cox",
        _priors("x", prefixes=_BOTH),
        lambda rng, p: _followed(*(_cox(rng, p, each) for each in _BOTH)),
    ),
    "weibull, competing risks, late entry, NUTS": _scenario(
        "Surv(start, y, c, censored = 0) ~ x",
        "weibull",
        {
            k + name: _WIDTH if name == "shape" else _HALF
            for k in _BOTH
            for name in (*LINE, "shape")
        },
        lambda rng, p: _followed(*(_after_entry(rng, p, _LAWS["weibull"], k) for k in _BOTH)),
        engine="nuts",
    ),
}
SCENARIOS |= {n: _with_both_causes(each) for n, each in SCENARIOS.items() if "competing" in n}
