"""Sound models and single faults, to measure what `check` finds.

A fault's size is that at which its own classical test, at the 5% level, has 99.9% power.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from scipy import optimize, signal, spatial, special, stats

import credibly as cr
from calibration.scenarios import as_columns, censored, hurdle, in_brackets, ordered_beta, weibull

POWER, POWER_SETS = 0.999, 10_000


def predictors(rng, rows):
    """x is skewed, z is correlated with it, g is categorical, and site and day are unused."""
    common = rng.normal(size=rows)
    x = stats.gamma(2).ppf(special.ndtr(common))
    return pd.DataFrame(
        {
            "x": (x - 2) / np.sqrt(2),
            "z": 0.6 * common + 0.8 * rng.normal(size=rows),
            "g": rng.permutation(np.resize(list("aaabbc"), rows)),
            "site": [f"s{k}" for k in rng.permutation(np.arange(rows) % max(rows // 10, 5))],
            "n": rng.integers(2, 20, rows),
            "day": np.arange(rows),
        }
    )


def with_columns_of_sites(rng, table):
    """w is skewed and measured once for each site; region holds sites, and is not in the model."""
    codes = pd.factorize(table["site"])[0]
    w = rng.gamma(2, size=codes.max() + 1)
    return table.assign(w=w[codes] - 2, region=[f"r{code % 8}" for code in codes])


def line(table):
    return (
        0.3 * table["x"] - 0.3 * table["z"] + table["g"].map({"a": 0, "b": 0.4, "c": -0.3})
    ).to_numpy()


def skew_normal(rng, alpha, shape):
    frozen = stats.skewnorm(alpha)
    return (frozen.rvs(shape, rng) - frozen.mean()) / frozen.std()


def negative_binomial(rng, mean, shape):
    return rng.poisson(mean * rng.gamma(shape, 1 / shape, mean.shape))


def autoregressive(rng, rho, shape):
    errors = rng.normal(size=shape)
    errors[0] /= np.sqrt(1 - rho**2)
    for i in range(1, len(errors)):
        errors[i] += rho * errors[i - 1]
    return errors


def by_site(rng, table, sd, sets=()):
    codes = pd.factorize(table["site"])[0]
    return rng.normal(0, sd, (codes.max() + 1, *sets))[codes]


OUTCOMES = {
    "gaussian": lambda rng, eta, t: rng.normal(eta),
    "student_t": lambda rng, eta, t: eta + rng.standard_t(4, len(eta)),
    "contaminated_normal": lambda rng, eta, t: (
        rng.normal(eta) + (rng.random(len(eta)) < 0.1) * rng.normal(3, 4, len(eta))
    ),
    "skew_normal": lambda rng, eta, t: eta + skew_normal(rng, 4, len(eta)),
    "lognormal": lambda rng, eta, t: rng.lognormal(eta, 0.6),
    "gamma": lambda rng, eta, t: rng.gamma(3, np.exp(eta) / 3),
    "beta": lambda rng, eta, t: rng.beta(10 * special.expit(eta), 10 * special.expit(-eta)),
    "weibull": lambda rng, eta, t: weibull(rng, np.exp(eta), 1.5),
    # A bathtub: early failures, and then wear.
    "cox": lambda rng, eta, t: np.minimum(
        (2 * rng.exponential(np.exp(-eta))) ** 2, rng.exponential(np.exp(-eta)) ** 0.25
    ),
    "bernoulli": lambda rng, eta, t: rng.binomial(1, special.expit(2 * eta - 0.5)),
    "binomial": lambda rng, eta, t: rng.binomial(t["n"], special.expit(eta - 0.5)),
    "poisson": lambda rng, eta, t: rng.poisson(np.exp(eta + 0.7)),
    "negative_binomial": lambda rng, eta, t: negative_binomial(rng, np.exp(eta + 1), 2),
    "hurdle_poisson": lambda rng, eta, t: hurdle(rng, 0.3, stats.poisson(np.exp(eta + 0.7))),
    "hurdle_negative_binomial": lambda rng, eta, t: hurdle(
        rng, 0.3, stats.nbinom(2, 2 / (2 + np.exp(eta + 1)))
    ),
    "hurdle_gamma": lambda rng, eta, t: hurdle(rng, 0.3, stats.gamma(3, scale=np.exp(eta) / 3)),
    "hurdle_lognormal": lambda rng, eta, t: hurdle(rng, 0.3, stats.lognorm(0.6, 0, np.exp(eta))),
    "beta_binomial": lambda rng, eta, t: rng.binomial(t["n"], OUTCOMES["beta"](rng, eta, t)),
    "ordered_beta": lambda rng, eta, t: ordered_beta(rng, eta, 6, -1.5, 2),
    "zero_inflated_poisson": lambda rng, eta, t: (
        rng.poisson(np.exp(eta + 1)) * (rng.random(len(eta)) > 0.3)
    ),
    "zero_inflated_negative_binomial": lambda rng, eta, t: (
        negative_binomial(rng, np.exp(eta + 1.5), 3) * (rng.random(len(eta)) > 0.3)
    ),
    "ordinal": lambda rng, eta, t: np.searchsorted(
        [-2, -0.7, 0.4, 2], 2 * eta + rng.logistic(size=len(eta))
    ),
    "categorical": lambda rng, eta, t: np.argmax(
        rng.gumbel([0 * eta, 2 * eta, t["x"] / 2 - 0.5]), axis=0
    ),
}
# Name to family, rows, outcome, and what the formula adds.
SOUND = {
    **{f"{family}, 200 rows": (family, 200, draw, "") for family, draw in OUTCOMES.items()},
    **{
        f"{family}, {rows:,} rows": (family, rows, OUTCOMES[family], "")
        for rows in (30, 5000)
        for family in ("gaussian", "bernoulli", "poisson")
    },
    "gaussian with groups, 200 rows": (
        "gaussian",
        200,
        lambda rng, eta, t: rng.normal(eta + by_site(rng, t, 0.7)),
        " + (1 | site)",
    ),
    **{
        f"{family} with a predictor of groups, 400 rows": (
            family,
            400,
            lambda rng, eta, t, draw=OUTCOMES[family]: draw(
                rng, eta + 0.3 * t["w"].to_numpy() + by_site(rng, t, 0.5), t
            ),
            " + w + (1 | site)",
        )
        for family in ("gaussian", "poisson")
    },
    "hurdle_gamma with hu ~ z, 200 rows": (
        "hurdle_gamma",
        200,
        lambda rng, eta, t: hurdle(
            rng, special.expit(t["z"] - 0.5), stats.gamma(3, scale=np.exp(eta) / 3)
        ),
        "; hu ~ z",
    ),
    "zero_inflated_poisson with zi ~ z, 200 rows": (
        "zero_inflated_poisson",
        200,
        lambda rng, eta, t: rng.poisson(np.exp(eta + 1)) * (rng.logistic(size=len(t)) > t["z"] - 1),
        "; zi ~ z",
    ),
    "negative_binomial, 40 rows": ("negative_binomial", 40, OUTCOMES["negative_binomial"], ""),
    "gaussian above 0, 200 rows": ("gaussian", 200, lambda rng, eta, t: rng.normal(eta + 5), ""),
    "gaussian in whole numbers, 200 rows": (
        "gaussian",
        200,
        lambda rng, eta, t: rng.normal(20 + 3 * eta, 3).round(),
        "",
    ),
    "gaussian with ar(day), 200 rows": (
        "gaussian",
        200,
        lambda rng, eta, t: eta + autoregressive(rng, 0.9, len(eta)),
        " + ar(day)",
    ),
    "gaussian with ar(), 200 rows": (
        "gaussian",
        200,
        lambda rng, eta, t: eta + autoregressive(rng, 0.7, len(eta)),
        " + ar()",
    ),
}


SOUND |= {
    f"{family} with coordinates, {rows} rows": (family, rows, OUTCOMES[family], "")
    for family, rows in [("gaussian", 30), ("gaussian", 200), ("bernoulli", 200), ("poisson", 200)]
}


def with_coordinates(rng, table):
    """z, which is in the model, rises to the east."""
    east = table["z"] + rng.normal(size=len(table))
    return table.assign(easting=east, northing=rng.uniform(-3, 3, len(table)))


def _recorded(family, record, rows=200):
    return family, rows, lambda rng, eta, t: record(rng, OUTCOMES[family](rng, eta, t)), ""


def _followed_up(longest):
    return lambda rng, y: censored(y, ceiling=rng.uniform(0, longest, len(y)))


def _studies(spread):
    def draw(rng, eta, table):
        s = rng.uniform(0.1, 0.6, len(eta))
        return {"y": rng.normal(rng.normal(eta, spread), s), "s": s, "study": table.index}

    return draw


SOUND |= {
    "weibull, right-censored, 200 rows": _recorded("weibull", _followed_up(3)),
    "cox, right-censored, 200 rows": _recorded("cox", _followed_up(2)),
    "cox, mostly censored, 1,000 rows": _recorded("cox", _followed_up(0.08), 1000),
    "gaussian, left-censored, 200 rows": _recorded("gaussian", lambda rng, y: censored(y, 0)),
    "gaussian, mostly censored, 200 rows": _recorded("gaussian", lambda rng, y: censored(y, 0.7)),
    "poisson, right-censored, 200 rows": _recorded(
        "poisson", lambda rng, y: censored(y, ceiling=3)
    ),
    "lognormal in intervals, 200 rows": _recorded(
        "lognormal", lambda rng, y: in_brackets(y, [0.4, 0.7, 1, 1.5, 2.5])
    ),
    "se, 30 rows": ("gaussian", 30, _studies(0), ""),
    "se with an effect for each row, 30 rows": ("gaussian", 30, _studies(0.4), " + (1 | study)"),
}
# The outcome that a formula has, by the columns that were simulated.
_OUTCOMES = {"u": "y | cens(c, u)", "c": "y | cens(c)", "s": "y | se(s)"}

TABLE = predictors(np.random.default_rng(0), 200)
ROWS = len(TABLE)
ETA, X, Z = line(TABLE)[:, None], TABLE[["x"]].to_numpy(), TABLE[["z"]].to_numpy()
DESIGN = np.column_stack([np.ones(ROWS), X, Z, TABLE["g"] == "b", TABLE["g"] == "c"])
SITES = pd.get_dummies(TABLE["site"]).to_numpy(float)
IS_B = DESIGN[:, [3]]


def residuals(y, design=DESIGN):
    return y - design @ np.linalg.lstsq(design, y)[0]


def f_test(added):
    def p_values(y):
        design = np.column_stack([DESIGN, added])
        small, large = ((residuals(y, d) ** 2).sum(axis=0) for d in (DESIGN, design))
        rank = np.linalg.matrix_rank(design)
        df, rest = rank - DESIGN.shape[1], ROWS - rank
        return stats.f.sf((small - large) / df / (large / rest), df, rest)

    return p_values


def breusch_pagan(y):
    squares = residuals(y) ** 2
    along = np.column_stack([np.ones(ROWS), Z])
    return stats.chi2.sf(
        ROWS * (1 - residuals(squares, along).var(axis=0) / squares.var(axis=0)), 1
    )


def box_pierce(y):
    r = residuals(y)
    return stats.chi2.sf(ROWS * ((r[1:] * r[:-1]).sum(axis=0) / (r * r).sum(axis=0)) ** 2, 1)


def poisson_means(y):
    beta = np.linalg.lstsq(DESIGN, np.log(y + 0.5))[0]
    for _ in range(6):
        mean = np.exp(DESIGN @ beta)
        information = (mean.T @ (DESIGN[:, :, None] * DESIGN[:, None]).reshape(ROWS, -1)).reshape(
            -1, 5, 5
        )
        beta += np.linalg.solve(information, (DESIGN.T @ (y - mean)).T[:, :, None])[:, :, 0].T
    return np.exp(DESIGN @ beta)


def dean(y, side=1):
    mean = poisson_means(y)
    return stats.norm.sf(
        side * ((y - mean) ** 2 - y).sum(axis=0) / np.sqrt(2 * (mean**2).sum(axis=0))
    )


def van_den_broek(y):
    inverse = np.exp(poisson_means(y))
    score = ((y == 0) * inverse - 1).sum(axis=0)
    return stats.norm.sf(score / np.sqrt((inverse - 1).sum(axis=0) - y.sum(axis=0)))


@dataclass(frozen=True)
class Fault:
    """`simulate` takes a generator, a size up to `largest`, and rows x data sets."""

    finding: str
    family: str
    largest: float
    simulate: Callable
    classical_test: Callable
    record: Callable = np.asarray
    table: pd.DataFrame = field(default_factory=lambda: TABLE)
    added: str = ""


def unequal_odds(rng, size, shape):
    """Four categories, whose top threshold falls with z while the others stay."""
    latent = ETA + rng.logistic(size=shape)
    return (latent > -1) * 1 + (latent > 0) + (latent > np.maximum(1.5 - size * Z, 0))


def brant(y):
    """Wald's test that z has one slope in the logistic regressions for the outer thresholds."""
    influences, slopes = [], []
    for passed in (y > 0, y > 2):
        beta = np.zeros((DESIGN.shape[1], y.shape[1]))
        for _ in range(7):
            p = special.expit(DESIGN @ beta)
            inverse = np.linalg.inv(
                np.einsum("ns,ni,nj->sij", p * (1 - p), DESIGN, DESIGN, optimize=True)
            )
            beta += np.einsum("sij,js->is", inverse, DESIGN.T @ (passed - p))
        slopes.append(beta[2])
        influences.append(DESIGN @ inverse[:, 2].T * (passed - p))
    variance = ((influences[0] - influences[1]) ** 2).sum(axis=0)
    return stats.chi2.sf((slopes[0] - slopes[1]) ** 2 / variance, 1)


def unequal_hazards(rng, size, shape):
    """Weibull times, whose log shape is size * z."""
    return (rng.exponential(size=shape) / np.exp(ETA)) ** np.exp(-size * Z)


def grambsch_therneau(y):
    """The correlation of z's Schoenfeld residuals with the ranks of the times."""
    x = DESIGN[:, 1:][np.argsort(-y, axis=0)]
    beta = np.zeros(x.shape[1:])
    for _ in range(5):
        risk = np.exp(np.vecdot(x, beta))[:, :, None]
        left = x - (risk * x).cumsum(axis=0) / risk.cumsum(axis=0)
        information = left.transpose(1, 2, 0) @ left.transpose(1, 0, 2)
        beta += np.linalg.solve(information, left.sum(axis=0)[:, :, None])[:, :, 0]
    return stats.pearsonr(left[:, :, 1], np.arange(ROWS)[:, None], axis=0).pvalue


def box_cox(y):
    """The likelihood-ratio test for a power of the outcome."""
    y = y / np.exp(np.log(y).mean(axis=0))  # The Jacobians are then all 1.
    powers = (1, 0.5, 0, -0.5, -1)
    squares = np.array([(residuals(special.boxcox(y, p)) ** 2).sum(axis=0) for p in powers])
    return stats.chi2.sf(ROWS * np.log(squares[0] / squares.min(axis=0)), 1)


MEAN = np.exp(ETA + 0.7)
DAY = TABLE[["day"]].to_numpy()
WAVES = np.hstack([np.sin(2 * np.pi * DAY / 7), np.cos(2 * np.pi * DAY / 7)])
FAULTS = {
    "a parabola (F test)": Fault(
        "nonlinearity",
        "gaussian",
        1,
        lambda rng, s, shape: rng.normal(ETA + s * Z**2, 1, shape),
        f_test(Z**2),
    ),
    "a log curve (F test)": Fault(
        "nonlinearity",
        "gaussian",
        5,
        lambda rng, s, shape: rng.normal(ETA + s * np.log(X + 1.5), 1, shape),
        f_test(np.log(X + 1.5)),
    ),
    "a slope by group (F test)": Fault(
        "interaction",
        "gaussian",
        3,
        lambda rng, s, shape: rng.normal(ETA + s * Z * IS_B, 1, shape),
        f_test(Z * DESIGN[:, 3:]),
    ),
    "log sigma rising (Breusch-Pagan)": Fault(
        "unequal_variance",
        "gaussian",
        0.6,
        lambda rng, s, shape: rng.normal(ETA, np.exp(s * Z), shape),
        breusch_pagan,
    ),
    "AR(1) errors (Box-Pierce)": Fault(
        "autocorrelation",
        "gaussian",
        0.8,
        lambda rng, s, shape: ETA + autoregressive(rng, s, shape),
        box_pierce,
    ),
    "a weekly wave (F test)": Fault(
        "seasonality",
        "gaussian",
        2,
        lambda rng, s, shape: rng.normal(ETA + s * WAVES[:, :1], 1, shape),
        f_test(WAVES),
    ),
    "a step in time (F test)": Fault(
        "level_shift",
        "gaussian",
        3,
        lambda rng, s, shape: rng.normal(ETA + s * (DAY >= 120), 1, shape),
        f_test(DAY >= 120),
    ),
    "an outcome that needs its log (Box-Cox)": Fault(
        "outcome_scale",
        "gaussian",
        1,
        lambda rng, s, shape: np.exp(s * rng.normal(ETA, 1, shape)),
        box_cox,
    ),
    "an effect by site (F test)": Fault(
        "clustering",
        "gaussian",
        2,
        lambda rng, s, shape: rng.normal(ETA + by_site(rng, TABLE, s, shape[1:])),
        f_test(SITES),
    ),
    "Student errors (kurtosis test)": Fault(
        "heavy_tails",
        "gaussian",
        0.8,
        lambda rng, s, shape: ETA + rng.standard_t(1 / s, shape),
        lambda y: stats.kurtosistest(residuals(y)).pvalue,
    ),
    "gamma errors (skewness test)": Fault(
        "skew",
        "gaussian",
        2,
        lambda rng, s, shape: ETA + rng.gamma(4 / s**2, s / 2, shape),
        lambda y: stats.skewtest(residuals(y)).pvalue,
    ),
    "negative binomial (Dean)": Fault(
        "overdispersion",
        "poisson",
        2,
        lambda rng, s, shape: negative_binomial(rng, np.broadcast_to(MEAN, shape), 1 / s),
        dean,
    ),
    "binomial counts (Dean)": Fault(
        "underdispersion",
        "poisson",
        0.95,
        lambda rng, s, shape: rng.binomial(
            np.ceil(MEAN / s).astype(int), MEAN / np.ceil(MEAN / s), shape
        ),
        lambda y: dean(y, -1),
    ),
    "extra zeros (van den Broek)": Fault(
        "excess_zeros",
        "poisson",
        0.6,
        lambda rng, s, shape: rng.poisson(MEAN, shape) * (rng.random(shape) > s),
        van_den_broek,
    ),
    "a threshold that moves (Brant)": Fault("proportional_odds", "ordinal", 3, unequal_odds, brant),
    "a hazard ratio that changes (Grambsch-Therneau)": Fault(
        "proportional_hazards", "cox", 0.8, unequal_hazards, grambsch_therneau
    ),
}


def likelihood_ratio(log_density):
    """Return the likelihood-ratio test that z belongs in a parameter's formula.

    `log_density` takes y, the mean's predictor and the parameter's. To spare a fit for each data
    set, both models are fitted to 100 of them pooled, and the signed root is taken to first order.
    """

    def log_lik(q, slope, y):
        return log_density(y, DESIGN @ q[:-2, None], q[-2] + slope * q[-1] * Z).sum(axis=0)

    def fitted(slope, y):
        start = np.zeros(DESIGN.shape[1] + 2)
        best = optimize.minimize(lambda q: -log_lik(q, slope, y[:, :100]).mean(), start, tol=1e-2)
        return log_lik(best.x, slope, y)

    def p_values(y):
        gains = fitted(1, y) - fitted(0, y)
        typical = max(gains.mean(), 1e-9)
        return stats.norm.sf((gains + typical) / np.sqrt(2 * typical)) * 2

    return p_values


def unequal_spread(family, law):
    """Return the fault that the log dispersion, the second argument of `law`, moves with z."""

    def log_density(y, eta, other):
        frozen = law(eta, np.exp(other))
        return frozen.logpmf(y) if hasattr(frozen, "logpmf") else frozen.logpdf(y)

    def simulate(rng, size, shape):
        return law(ETA, np.exp(size * Z)).rvs(shape, rng)

    return Fault("unequal_variance", family, 0.9, simulate, likelihood_ratio(log_density))


def above_a_limit(y, eta, log_sd):
    z = (np.maximum(y, 0.7) - eta) / np.exp(log_sd)
    return np.where(y > 0.7, -(z**2 + np.log(2 * np.pi)) / 2 - log_sd, special.log_ndtr(z))


def inflated(y, eta, logit):
    counted = special.log_expit(-logit) + y * eta - np.exp(eta) - special.gammaln(y + 1)
    return np.where(y == 0, np.logaddexp(counted, special.log_expit(logit)), counted)


_SPREADS = {
    "student_t": lambda eta, d: stats.t(4, eta, d),
    "gamma": lambda eta, d: stats.gamma(3 * d, 0, np.exp(eta) / (3 * d)),
    "beta": lambda eta, d: stats.beta(60 * d * special.expit(eta), 60 * d * special.expit(-eta)),
    "negative_binomial": lambda eta, d: stats.nbinom(2 * d, 2 * d / (2 * d + np.exp(eta + 2))),
}
FAULTS |= {
    **{f"{f} spread rising (likelihood ratio)": unequal_spread(f, d) for f, d in _SPREADS.items()},
    "lognormal spread rising (Breusch-Pagan)": Fault(
        "unequal_variance",
        "lognormal",
        0.6,
        lambda rng, s, shape: rng.lognormal(ETA, 0.6 * np.exp(s * Z), shape),
        lambda y: breusch_pagan(np.log(y)),
    ),
    "log sigma rising, mostly censored (likelihood ratio)": Fault(
        "unequal_variance",
        "gaussian",
        1.5,
        lambda rng, s, shape: rng.normal(ETA, np.exp(s * Z), shape),
        likelihood_ratio(above_a_limit),
        lambda y: censored(y, 0.7),
    ),
    "zero inflation rising (likelihood ratio)": Fault(
        "unequal_zeros",
        "zero_inflated_poisson",
        3,
        lambda rng, s, shape: (
            rng.poisson(np.exp(ETA + 1.3), shape) * (rng.logistic(size=shape) > s * Z - 0.5)
        ),
        likelihood_ratio(inflated),
    ),
}


PLACED = with_coordinates(np.random.default_rng(0), TABLE)
DISTANCES = spatial.distance_matrix(*[PLACED[["easting", "northing"]].to_numpy()] * 2)
FIELD = np.linalg.cholesky(np.exp(-DISTANCES / 1.5))


def moran(y):
    """Moran's I of the residuals by each row's ten nearest, with Cliff and Ord's moments."""
    near = (DISTANCES.argsort(axis=1).argsort(axis=1) <= 10) - np.eye(ROWS)
    weights, df = residuals(residuals(near + near.T).T), ROWS - DESIGN.shape[1]
    mean, r = np.trace(weights) / df, residuals(y)
    variance = 2 * (np.sum(weights**2) - df * mean**2) / (df * (df + 2))
    return stats.norm.sf(np.sum(r * (weights @ r), 0) / np.sum(r * r, 0), mean, np.sqrt(variance))


FAULTS["a spatial field (Moran)"] = Fault(
    "spatial",
    "gaussian",
    3,
    lambda rng, s, shape: rng.normal(ETA + s * FIELD @ rng.normal(size=shape)),
    moran,
    table=PLACED,
)


def as_visits(table):
    """Return the rows as four visits of each patient, which are labels with no known order."""
    patient, visit = np.divmod(np.arange(len(table)), 4)
    visits = np.array(["spring", "summer", "autumn", "winter"])[visit]
    return table.drop(columns=["day", "site"]).assign(patient=patient, visit=visits)


def by_patient(rng, shape, decay=0.0):
    """Return a patient's intercept, plus errors whose correlation decays from visit to visit."""
    patients, *sets = shape[0] // 4, *shape[1:]
    errors = autoregressive(rng, decay, (4, patients, *sets)) + rng.normal(
        0, 0.7, (patients, *sets)
    )
    return errors.swapaxes(0, 1).reshape(shape)


def second_order(rng, partial, shape, first=0.6):
    filter_ = [1, -first * (1 - partial), -partial]
    return signal.lfilter([1], filter_, rng.normal(size=(shape[0] + 100, *shape[1:])), axis=0)[100:]


def quenouille(y):
    r = residuals(y)
    first, second = ((r[k:] * r[:-k]).sum(axis=0) / (r * r).sum(axis=0) for k in (1, 2))
    return stats.chi2.sf(ROWS * ((second - first**2) / (1 - first**2)) ** 2, 1)


def box_pierce_of_counts(y):
    mean = poisson_means(y)
    return box_pierce((y - mean) / np.sqrt(mean))


def mauchly(y):
    contrasts = np.linalg.svd(np.ones((1, 4)))[2][1:]
    r = np.einsum("cv,pvs->scp", contrasts, residuals(y).reshape(ROWS // 4, 4, -1))
    r -= r.mean(axis=2, keepdims=True)
    values = np.linalg.eigvalsh(r @ r.swapaxes(1, 2))
    log_w = np.log(values / values.mean(axis=1, keepdims=True)).sum(axis=1)
    return stats.chi2.sf(-(ROWS // 4 - 1 - 23 / 18) * log_w, 5)


FAULTS |= {
    "AR(2) errors under ar() (Quenouille)": Fault(
        "autocorrelation",
        "gaussian",
        0.9,
        lambda rng, s, shape: ETA + second_order(rng, -s, shape),
        quenouille,
        added=" + ar(day)",
    ),
    "a latent series of counts (Box-Pierce)": Fault(
        "autocorrelation",
        "poisson",
        0.6,
        lambda rng, s, shape: rng.poisson(np.exp(ETA + 1.5 + s * autoregressive(rng, 0.8, shape))),
        box_pierce_of_counts,
    ),
    "visits under an intercept (Mauchly)": Fault(
        "visits",
        "gaussian",
        0.95,
        lambda rng, s, shape: ETA + by_patient(rng, shape, -s),
        mauchly,
        table=as_visits(TABLE),
        added=" + visit + (1 | patient)",
    ),
}
SOUND |= {
    f"gaussian with {term}, 200 rows": (
        "gaussian",
        200,
        lambda rng, eta, t, decay=decay: eta + by_patient(rng, eta.shape, decay),
        f" + visit + {term}",
    )
    for term, decay in [("(1 | patient)", 0.0), ("unstr(visit, patient)", 0.7)]
} | {
    "gaussian with ar(day, p = 2), 200 rows": (
        "gaussian",
        200,
        lambda rng, eta, t: eta + second_order(rng, -0.5, eta.shape),
        " + ar(day, p = 2)",
    ),
    "poisson with ar(day), 200 rows": (
        "poisson",
        200,
        lambda rng, eta, t: rng.poisson(np.exp(eta + 2 + 0.3 * autoregressive(rng, 0.8, len(t)))),
        " + ar(day)",
    ),
}


@cache
def size_of(name):
    fault = FAULTS[name]
    low, high = 0.0, fault.largest
    for _ in range(8):
        middle = (low + high) / 2
        y = fault.simulate(np.random.default_rng(0), middle, (ROWS, POWER_SETS))
        if np.mean(fault.classical_test(y) < 0.05) >= POWER:
            high = middle
        else:
            low = middle
    return high


def simulate_once(name, number):
    """The names of one data set's findings, in order."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), number])
    if name in SOUND:
        family, rows, draw, added = SOUND[name]
        table = predictors(rng, rows)
        if " + w" in added:
            table = with_columns_of_sites(rng, table)
        if "coordinates" in name:
            table = with_coordinates(rng, table)
        if "patient" in added:
            table = as_visits(table)
        y = draw(rng, line(table), table)
    else:
        family, table, added = FAULTS[name].family, FAULTS[name].table, FAULTS[name].added
        y = FAULTS[name].simulate(rng, size_of(name), (ROWS, 1))[:, 0]
        y = FAULTS[name].record(y)
    outcome = "y | trials(n)" if family in ("binomial", "beta_binomial") else "y"
    columns = as_columns(y)
    outcome = next((left for name, left in _OUTCOMES.items() if name in columns), outcome)
    fit = cr.fit(
        f"{outcome} ~ x + z + g{added}",
        table.assign(**columns),
        family=family,
        draws=500,
        seed=number,
    )
    return [finding.name for finding in cr.check(fit).findings]
