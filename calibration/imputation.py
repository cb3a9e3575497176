"""Whether intervals cover and checks are fair, when predictors are missing by the outcome."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

import credibly as cr
from calibration import store

LEAST, MOST = 0.92, 0.98
MOST_FALSE_ALARMS, LEAST_POWER = 0.05, 0.8
ROWS, SHARE_MISSING = 300, 0.4


class Study(NamedTuple):
    """A model, its true coefficients, a maker of tables, and its share of the data sets.

    Its coverage must be at `most` this.
    """

    formula: str
    truth: dict[str, float]
    table: Callable[[np.random.Generator], pd.DataFrame]
    options: dict
    effort: float = 1.0
    most: float = MOST


def missing_by(y, rng):
    """Return a mask of 40% of the rows, with log odds that rise by 1.5 for each sd of y."""
    z = 1.5 * (y - y.mean()) / y.std()
    level = brentq(lambda a: expit(a + z).mean() - SHARE_MISSING, -9, 9)
    return rng.random(len(y)) < expit(level + z)


def _curved(rng):
    z = rng.normal(size=ROWS)
    x = 0.5 * z + rng.normal(size=ROWS)
    y = rng.normal(1 + x + 0.5 * x**2 + 0.5 * z + 0.5 * x * z)
    return pd.DataFrame({"y": y, "x": np.where(missing_by(y, rng), np.nan, x), "z": z})


def _labelled(rng, is_binary=False):
    z = rng.normal(size=ROWS)
    codes = (np.outer(z, [0, 0.7, -0.5]) + rng.gumbel(size=(ROWS, 3))).argmax(axis=1)
    eta = -0.3 + np.array([0, 1, -0.5])[codes] + 0.5 * z
    y = 1.0 * (rng.random(ROWS) < expit(eta)) if is_binary else rng.normal(eta)
    label = pd.Series(np.array(["a", "b", "c"])[codes]).mask(missing_by(y, rng))
    return pd.DataFrame({"y": y, "label": label, "z": z})


def _grouped(rng, groups=60, size=5):
    g, w = np.repeat(np.arange(groups), size), rng.normal(size=groups)
    x = rng.normal(0.4 * w[g] + rng.normal(0, 0.7, groups)[g])
    y = rng.normal(x + 0.8 * w[g] + rng.normal(0, 0.6, groups)[g])
    w = np.where(missing_by(y.reshape(groups, size).mean(axis=1), rng), np.nan, w)
    return pd.DataFrame({"y": y, "x": np.where(missing_by(y, rng), np.nan, x), "w": w[g], "g": g})


def _sampled(rng, clusters=40, size=12):
    """Return clusters of a population, within which rows with a high outcome are oversampled."""
    g = np.repeat(np.arange(clusters), 8 * size)
    x = rng.normal(rng.normal(0, 0.6, clusters)[g])
    y = rng.normal(1 + x + rng.normal(0, 0.5, clusters)[g])
    chance = expit(-2.3 + 0.25 * (y - 1) + rng.normal(0, 0.3, len(g)))
    table = pd.DataFrame({"y": y, "x": x, "g": g, "w": 1 / chance})[rng.random(len(g)) < chance]
    return table.assign(x=table["x"].mask(missing_by(table["y"], rng)))


def _skewed(rng, quantile):
    """Return rows whose noise is exponential, and whose sd grows by a third with each unit of x."""
    z = rng.normal(size=ROWS)
    x = 0.5 * z + rng.normal(size=ROWS)
    y = 1 + x + 0.5 * z + np.exp(0.3 * x) * (rng.exponential(size=ROWS) + np.log(1 - quantile))
    return pd.DataFrame({"y": y, "x": np.where(missing_by(y, rng), np.nan, x), "z": z})


_LABELS = {"Intercept": -0.3, "label[T.b]": 1, "label[T.c]": -0.5, "z": 0.5}
STUDIES = {
    "a square and a product": Study(
        "y ~ x * z + I(x^2)",
        {"Intercept": 1, "x": 1, "z": 0.5, "I(x^2)": 0.5, "x:z": 0.5},
        _curved,
        {},
    ),
    "a label": Study("y ~ label + z", _LABELS, _labelled, {}),
    "a label, yes or no": Study(
        "y ~ label + z", _LABELS, partial(_labelled, is_binary=True), {"family": "bernoulli"}
    ),
    "a row's and a group's": Study("y ~ x + w + (1 | g)", {"x": 1, "w": 0.8}, _grouped, {}, 0.4),
    "a survey": Study(
        "y ~ x",
        {"Intercept": 1, "x": 1},
        _sampled,
        {"survey": cr.Survey(weights="w", clusters="g")},
        0.4,
    ),
    **{
        f"quantile({q})": Study(
            "y ~ x + z",
            {"Intercept": 1, "x": 1, "z": 0.5},
            partial(_skewed, quantile=q),
            {"family": f"quantile({q})"},
            0.1,
            # The imputations use the noise's whole law, which the estimate of a quantile ignores.
            # Rubin's rules then err on the wide side (Meng, 1994), so only too little fails.
            1.0,
        )
        for q in (0.25, 0.75)
    },
}


class Checked(NamedTuple):
    """What sets a table for `y ~ x + z` apart: in its x, or by a term that the model lacks."""

    x: Callable = lambda x, z, site: x
    lacking: Callable | None = None
    by_outcome: bool = True


CHECKED = {
    "sound": Checked(),
    "sound, x skewed": Checked(lambda x, z, site: np.exp(0.6 * x)),
    "sound, x curved in z": Checked(lambda x, z, site: x + 0.6 * z**2),
    "sound, x spreads with z": Checked(lambda x, z, site: x * np.exp(0.3 * z)),
    "sound, x differs by site": Checked(lambda x, z, site: x + site),
    "sound, all these, at random": Checked(
        lambda x, z, site: x * np.exp(0.3 * z) + 0.6 * z**2 + site, by_outcome=False
    ),
    "lacks 0.25 x^2": Checked(lacking=lambda x, z: 0.25 * x**2),
    "lacks 0.3 x z": Checked(lacking=lambda x, z: 0.3 * x * z),
}


def check_once(name, number):
    """Return the names of the findings with imputation, and of those had nothing been missing."""
    case, rng = CHECKED[name], np.random.default_rng([26, number])
    z, sites = rng.normal(size=ROWS), rng.integers(12, size=ROWS)
    x = case.x(0.5 * z + rng.normal(size=ROWS), z, rng.normal(size=12)[sites])
    y = rng.normal(1 + x + 0.5 * z + (case.lacking(x, z) if case.lacking else 0))
    whole = pd.DataFrame({"y": y, "x": x, "z": z, "site": [f"site {k}" for k in sites]})
    gaps = missing_by(y if case.by_outcome else rng.normal(size=ROWS), rng)
    tables = [whole.assign(x=whole["x"].mask(gaps)), *[whole] * bool(case.lacking)]
    fits = (cr.fit("y ~ x + z", each, impute=True, draws=250, seed=number) for each in tables)
    return [[found.name for found in cr.check(fit).findings] for fit in fits]


def checks_of(count, name):
    return store.results(f"imputation check {name}", count, partial(check_once, name))


def verdict_on_checks(name, found):
    """Return the line that reports how often a case got a finding, and whether that passes."""
    shares = np.mean([[bool(names) for names in each] for each in found], axis=0)
    line = f"  {name:28} {shares[0]:.1%} of {len(found):,}"
    if CHECKED[name].lacking:
        line, is_good = (
            f"{line}; {shares[1]:.1%} with no gaps",
            shares[0] >= LEAST_POWER * shares[1],
        )
    else:
        is_good = shares[0] <= MOST_FALSE_ALARMS
    return line + "  MISSED" * (not is_good), bool(is_good)


def simulate_once(name, number):
    """Return each coefficient's error in sds, whether its interval covers, and any trouble."""
    study = STUDIES[name]
    table = study.table(np.random.default_rng([25, number]))
    fit = cr.fit(study.formula, table, impute=True, draws=500, seed=number, **study.options)
    found, truth = fit.summary().loc[list(study.truth)], pd.Series(study.truth)
    return {
        "errors": ((found["mean"] - truth) / found["sd"]).tolist(),
        "covers": truth.between(found["lower"], found["upper"]).tolist(),
        "unreliable": bool(fit.trouble),
    }


def results_of(count, name):
    sets = max(round(STUDIES[name].effort * count), 2)
    return store.results(f"imputation {name}", sets, partial(simulate_once, name))


def verdict(name, found):
    """Return the lines that report a study, and whether it passes."""
    covers, errors = (
        np.mean([each[key] for each in found], axis=0) for key in ("covers", "errors")
    )
    is_good = (covers >= LEAST) & (covers <= STUDIES[name].most)
    lines = [f"{name}: {len(found):,} data sets, {sum(r['unreliable'] for r in found)} unreliable"]
    for term, share, error, good in zip(STUDIES[name].truth, covers, errors, is_good, strict=True):
        lines.append(f"  {term:12} {share:.1%}, bias {error:+.2f} sds" + "  MISSED" * (not good))
    return "\n".join(lines), bool(is_good.all())


def imputation(pool, count):
    # With 1,000 data sets, the limits are four standard errors from 95%.
    print("\nImputation: the coverage of 95% intervals, with 40% missing by the outcome\n")
    passed, every = True, pool.map(partial(results_of, 5 * count // 2), STUDIES)
    for name, found in zip(STUDIES, every, strict=True):
        text, is_good = verdict(name, found)
        print(text)
        passed &= is_good
    print("\nImputed fits that got a finding from check\n")
    for name, found in zip(CHECKED, pool.map(partial(checks_of, count), CHECKED), strict=True):
        text, is_good = verdict_on_checks(name, found)
        print(text)
        passed &= is_good
    return passed
