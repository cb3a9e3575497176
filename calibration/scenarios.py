"""Models to calibrate. Their data come from NumPy and SciPy, never from credibly's own code."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import integrate, linalg, special, stats

ROWS = 36
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": _rng.normal(size=ROWS),
        "z": _rng.normal(size=ROWS),
        "n": _rng.integers(1, 12, ROWS),
        "g": np.repeat(np.arange(6), [2, 3, 5, 6, 8, 12]),
        "h": np.arange(ROWS) % 4,
        "t": _rng.permutation(np.cumsum(_rng.choice([1, 1, 1, 2, 3], ROWS))),
    }
)
# With centred predictors, the Intercept is the parameter that has the prior.
TABLE[["x", "z"]] -= TABLE[["x", "z"]].mean()
X, Z, N, G, H, T = (TABLE[name].to_numpy() for name in TABLE)

# Enough levels for the sampler to whiten level by level. c is nested in g, which k crosses.
MANY = pd.DataFrame({"x": np.tile([-1.5, -0.5, 1.5, 0.5, 0], 24), "n": 5}).assign(
    g=np.arange(120) // 6, c=np.arange(120) // 2, k=np.arange(120) % 21, h=np.arange(120) % 4
)

PRIORS = {
    "normal(0, 1)": stats.norm(0, 1),
    "normal(0, 0.5)": stats.norm(0, 0.5),
    "normal(-2, 0.5)": stats.norm(-2, 0.5),
    "normal(2, 0.5)": stats.norm(2, 0.5),
    "normal(0, 3)": stats.norm(0, 3),
    "student_t(4, 0, 1)": stats.t(4),
    "laplace(0, 1)": stats.laplace(),
    "uniform(-1, 2)": stats.uniform(-1, 3),
    "uniform(-1, 1)": stats.uniform(-1, 2),
    "gamma(2, 2)": stats.gamma(2, scale=1 / 2),
    "gamma(4, 1)": stats.gamma(4),
    "gamma(8, 0.5)": stats.gamma(8, scale=2),
    "exponential(2)": stats.expon(scale=1 / 2),
    "lognormal(0, 0.5)": stats.lognorm(0.5),
    "inv_gamma(4, 3)": stats.invgamma(4, scale=3),
    "beta(2, 6)": stats.beta(2, 6),
}
BASELINE = {"knots": [-2.0, -0.5, 1.0], "power": 1.5, "level": 0.0}
RANGES = {"nu": (1, np.inf), "share": (0, 0.5)}
LINE = {"Intercept": "normal(0, 1)", "x": "normal(0, 0.5)"}
NOISY_LINE = LINE | {"sigma": "gamma(2, 2)"}


@dataclass(frozen=True)
class Scenario:
    """`simulate` takes a generator and the true values, to which it may add some group effects.

    It gives the outcome, or several columns by name. With an `engine`, those before it are passed
    over, and nearly every fit must be its own.
    """

    formula: str
    family: str
    priors: dict[str, str]
    simulate: Callable[[np.random.Generator, dict], np.ndarray | dict]
    options: dict = field(default_factory=dict)
    engine: str | None = None
    table: pd.DataFrame = field(default_factory=lambda: TABLE)

    def draw_truth(self, rng):
        truth = {}
        for name, text in self.priors.items():
            if text in PRIORS:
                lower, upper = PRIORS[text].cdf(RANGES.get(name, (-np.inf, np.inf)))
                truth[name] = PRIORS[text].ppf(rng.uniform(lower, upper))
        # Thresholds share one prior, cut to where they are in order.
        thresholds = [name for name in truth if name.startswith("threshold")]
        return truth | dict(zip(thresholds, sorted(map(truth.get, thresholds)), strict=True))


def line(p):
    return p["Intercept"] + p["x"] * X


def normal(rng, p, mean=None):
    return rng.normal(line(p) if mean is None else mean, p["sigma"])


def contaminated(rng, p):
    return normal(rng, p) + (rng.random(ROWS) < p["share"]) * rng.normal(
        p["shift"], p["spread"], ROWS
    )


def skewed(rng, p):
    shape = stats.skewnorm(p["alpha"])
    return line(p) + p["sigma"] * (shape.rvs(ROWS, rng) - shape.mean()) / shape.std()


def beta(rng, p):
    mean = special.expit(line(p))
    return rng.beta(mean * p["phi"], (1 - mean) * p["phi"])


def negative_binomial(rng, p):
    return rng.negative_binomial(p["shape"], p["shape"] / (p["shape"] + np.exp(line(p))))


def inflated(counts):
    return lambda rng, p: counts(rng, p) * (rng.random(ROWS) > p["zi"])


def hurdle(rng, hu, amounts):
    """`amounts` is a frozen distribution, which is cut to above 0."""
    above = amounts.isf(rng.random(len(amounts.mean())) * amounts.sf(0))
    return above * (rng.random(len(above)) > hu)


def ordered_beta(rng, eta, phi, low, high):
    latent, inside = (
        rng.logistic(eta),
        rng.beta(phi * special.expit(eta), phi * special.expit(-eta)),
    )
    return np.select([latent < low, latent > high], [0, 1], inside.clip(1e-300, 1 - 1e-16))


def poisson(rng, p):
    return rng.poisson(np.exp(line(p)))


def ordinal(rng, p, noise, effects=0):
    thresholds = [p[f"threshold[{k}]"] for k in (1, 2, 3)]
    return np.searchsorted(thresholds, p["x"] * X + effects + noise)


def bend_covariance(x, k):
    """Of a natural cubic spline less its line, from the cubes of the distances to its knots."""
    knots = np.quantile(np.unique(x), np.linspace(0, 1, k))
    allowed = linalg.null_space([np.ones(k), knots])
    columns = np.abs(x[:, None] - knots) ** 3 @ allowed
    columns -= np.vander(x, 2) @ np.polyfit(x, columns, 1)
    roughness = allowed.T @ np.abs(knots[:, None] - knots) ** 3 @ allowed
    covariance = columns @ np.linalg.solve(roughness, columns.T)
    return covariance / covariance.diagonal().mean()


def curve(rng, p):
    bend = rng.multivariate_normal(np.zeros(ROWS), bend_covariance(X, 8), check_valid="ignore")
    return line(p) + p["sd(s(x))"] * bend


def categorical(rng, p):
    etas = [p[f"{level}_Intercept"] + p[f"{level}_x"] * X for level in (1, 2)]
    return np.argmax(rng.gumbel([0 * X, *etas]), axis=0)


def shrunk_slopes(rng, prior, count, observations, noise):
    """Standardised coefficients x draws, and the hyperparameters, for each of `noise`."""
    name, arguments = prior.removesuffix(")").split("(")
    (first, second, *rest), size = map(float, arguments.split(",")), len(noise)
    if name == "r2d2":
        r2 = rng.beta(first * second, (1 - first) * second, size)
        variances = rng.dirichlet([rest[0]] * count, size).T * r2 / (1 - r2) * noise**2
        return rng.normal(0, np.sqrt(variances)), {"r2d2(R2)": r2}
    scale = first / (count - first) * noise / np.sqrt(observations)
    tau = stats.halfcauchy.rvs(scale=scale, size=size, random_state=rng)
    c2 = stats.invgamma.rvs(2, scale=2 * second**2, size=size, random_state=rng)
    local = stats.halfcauchy.rvs(size=(count, size), random_state=rng)
    sds = tau * np.sqrt(c2 * local**2 / (c2 + tau**2 * local**2))
    return rng.normal(0, sds), {"horseshoe(global)": tau, "horseshoe(slab)": np.sqrt(c2)}


def _shrunk_line(rng, p, prior, x):
    """Draw slopes for x into the truth, and return eta. The prior's noise is sigma, or else 1."""
    slopes, hyper = shrunk_slopes(rng, prior, x.shape[1], len(x), np.array([p.get("sigma", 1.0)]))
    slopes = slopes[:, 0] / x.std()
    p |= slopes.to_dict() | {name: values[0] for name, values in hyper.items()}
    return p.pop("Intercept") + ((x - x.mean()) @ slopes).to_numpy()


def _shrunk(family, prior, own, outcome, groups=""):
    """A scenario with four slopes under one shrinkage prior."""

    def simulate(rng, p):
        eta = _shrunk_line(rng, p, prior, TABLE[["x", "z", "h", "t"]])
        if groups:
            eta = eta + rng.normal(0, p["sd(g:Intercept)"], 6)[G]
        return outcome(rng, p, eta)

    priors = {"Intercept": "normal(0, 1)", "*": prior} | own
    return Scenario(f"y ~ x + z + h + t{groups}", family, priors, simulate)


def _shrunk_rare_events():
    """A horseshoe on a table long enough for the surrogate, with twin columns and a sparse one."""
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 4)), columns=list("abcd"))
    x = x.assign(b=x["a"] + x["b"] / 2, d=1.0 * (x["d"] > 2))
    priors = {"Intercept": "normal(-2, 0.5)", "*": "horseshoe(2, 0.5, 1)"}

    def simulate(rng, p):
        return yes_or_no(rng, p, _shrunk_line(rng, p, priors["*"], x))

    return Scenario("y ~ a + b + c + d", "bernoulli", priors, simulate, table=x)


def yes_or_no(rng, p, eta):
    return 1 * (eta + rng.logistic(size=len(eta)) > 0)


def intercepts(rng, p, name, codes):
    effects = rng.normal(0, p[f"sd({name}:Intercept)"], codes.max() + 1)
    if name in TABLE:
        p[name, "0", "Intercept"] = effects[0]
    return effects[codes]


def lkj_matrix(rng, p, group, names):
    """Draw lkj(2) correlations into the truth: those of a Wishart matrix of size + 3 degrees."""
    matrix = stats.wishart(len(names) + 3, np.eye(len(names))).rvs(random_state=rng)
    matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    for i, j in zip(*np.tril_indices(len(names), -1), strict=True):
        p[f"cor({group}:{names[j]},{names[i]})"] = matrix[i, j]
    return matrix


def correlated(rng, p, columns, group="g"):
    """Return what a group's correlated effects add to each row."""
    names, size, codes = list(columns), len(columns), TABLE[group].to_numpy()
    correlation = lkj_matrix(rng, p, group, names)
    sds, last = np.array([p[f"sd({group}:{name})"] for name in names]), codes.max()
    effects = rng.multivariate_normal(np.zeros(size), correlation * np.outer(sds, sds), last + 1)
    p[group, str(last), "x"] = effects[last, 1]
    return sum(effects[codes, j] * column for j, column in enumerate(columns.values()))


def in_many_groups(rng, p):
    """Eta for the table of many levels, less any intercept. Slopes by g have an lkj(2) prior."""
    eta = p["x"] * MANY["x"].to_numpy()
    for name in (name for name in "gckh" if f"sd({name}:Intercept)" in p):
        noise = rng.normal(size=(2, MANY[name].max() + 1))
        eta = eta + p[f"sd({name}:Intercept)"] * noise[0, MANY[name]]
        if f"sd({name}:x)" in p:
            cor = p[f"cor({name}:Intercept,x)"] = 2 * rng.beta(2, 2) - 1
            slopes = p[f"sd({name}:x)"] * (cor * noise[0] + np.sqrt(1 - cor**2) * noise[1])
            eta = eta + slopes[MANY[name]] * MANY["x"].to_numpy()
            p[name, "5", "x"] = slopes[5]
    return eta


def ar_errors(rng, p, series):
    lags = np.abs(T[:, None] - T)
    covariance = (
        p["sigma"] ** 2 / (1 - p["ar"] ** 2) * p["ar"] ** lags * (series[:, None] == series)
    )
    return rng.multivariate_normal(np.zeros(ROWS), covariance, method="cholesky")


def as_columns(simulated):
    return simulated if isinstance(simulated, dict) else {"y": simulated}


def weibull(rng, mean, shape):
    return mean / special.gamma(1 + 1 / shape) * rng.weibull(shape, np.shape(mean))


def cox(rng, p, effects=0):
    """By summing the hazard over a fine grid of log times."""
    knots, grid = BASELINE["knots"], np.linspace(-25, 15, 40_001)
    beyond = BASELINE["power"] * (grid - grid.clip(knots[0], knots[-1]))
    heights = np.exp(np.interp(grid, knots, [p[name] for name in _BASELINE]) + beyond)
    cumulative = integrate.cumulative_trapezoid(heights, grid, initial=0)
    reached = rng.exponential(size=ROWS) / np.exp(p["x"] * X + effects)
    return np.exp(np.interp(reached, cumulative, grid))


def censored(y, floor=-np.inf, ceiling=np.inf):
    """The first row never is, so that there is always an event."""
    codes = (1 * (y > ceiling) - (y <= floor)) * (np.arange(len(y)) > 0)
    return {"y": np.where(codes, np.clip(y, floor, ceiling), y), "c": codes}


def in_brackets(y, edges):
    """Every row but the first is known only to lie between two edges, or beyond them."""
    places, ends = np.searchsorted(edges, y), censored(y, edges[0], edges[-1])
    is_inside = (ends["c"] == 0) & (np.arange(len(y)) > 0)
    lower, upper = (np.take(edges, places - k, mode="clip") for k in (1, 0))
    return {"y": np.where(is_inside, lower, ends["y"]), "c": ends["c"] + 2 * is_inside, "u": upper}


def own_line(rng, p, parameter):
    """A family parameter's predictor: a line in z, and if it has them, effects by h."""
    sd = p.get(f"sd(h:{parameter}_Intercept)", 0)
    return p[f"{parameter}_Intercept"] + p[f"{parameter}_z"] * Z + rng.normal(0, sd, 4)[H]


def _own_line(parameter):
    return {f"{parameter}_Intercept": "normal(0, 0.5)", f"{parameter}_z": "normal(0, 0.5)"}


def _sds(*names):
    return {f"sd({name})": "exponential(2)" for name in names}


_AR = NOISY_LINE | {"ar": "uniform(-1, 1)"}
_SIGMA = LINE | _own_line("sigma")
_LKJ = {"cor(g:Intercept,x)": "lkj(2)"}
_SHAPE, _ZI = {"shape": "gamma(4, 1)"}, {"zi": "beta(2, 6)"}
_ORDINAL = {"x": "normal(0, 0.5)"} | {f"threshold[{k}]": "normal(0, 1)" for k in (1, 2, 3)}
_RATING = "factor(y, levels = c(0, 1, 2, 3)) ~ x"
_HU, _PHI = {"hu": "beta(2, 6)"}, {"phi": "gamma(8, 0.5)"}
_CUTPOINTS = {"cutpoint[1]": "normal(-2, 0.5)", "cutpoint[2]": "normal(2, 0.5)"}
_NUTS = {"engine": "nuts"}
_BASELINE = {f"baseline[{k}]": "normal(0, 0.5)" for k in (1, 2, 3)}
_COX = {"x": "normal(0, 0.5)"} | _BASELINE

SCENARIOS = {
    "gaussian": Scenario("y ~ x", "gaussian", NOISY_LINE, normal),
    "gaussian, NUTS": Scenario("y ~ x", "gaussian", NOISY_LINE, normal, _NUTS),
    "gaussian, other priors": Scenario(
        "y ~ x + z",
        "gaussian",
        {
            "Intercept": "student_t(4, 0, 1)",
            "x": "laplace(0, 1)",
            "z": "uniform(-1, 2)",
            "sigma": "inv_gamma(4, 3)",
        },
        lambda rng, p: normal(rng, p, line(p) + p["z"] * Z),
    ),
    "lognormal": Scenario(
        "y ~ x",
        "lognormal",
        LINE | {"sigma": "lognormal(0, 0.5)"},
        lambda rng, p: np.exp(normal(rng, p)),
    ),
    "student_t": Scenario(
        "y ~ x",
        "student_t",
        NOISY_LINE | {"nu": "gamma(4, 1)"},
        lambda rng, p: line(p) + p["sigma"] * rng.standard_t(p["nu"], ROWS),
    ),
    "contaminated_normal": Scenario(
        "y ~ x",
        "contaminated_normal",
        NOISY_LINE | {"share": "beta(2, 6)", "shift": "normal(0, 3)", "spread": "gamma(4, 1)"},
        contaminated,
    ),
    "skew_normal": Scenario("y ~ x", "skew_normal", NOISY_LINE | {"alpha": "normal(0, 3)"}, skewed),
    "gamma": Scenario(
        "y ~ x",
        "gamma",
        LINE | _SHAPE,
        lambda rng, p: rng.gamma(p["shape"], np.exp(line(p)) / p["shape"]),
    ),
    "beta": Scenario(
        "y ~ x",
        "beta",
        {"Intercept": "normal(0, 0.5)", "x": "normal(0, 0.5)", "phi": "gamma(8, 0.5)"},
        beta,
    ),
    "bernoulli": Scenario(
        "y ~ x",
        "bernoulli",
        LINE | {"x": "normal(0, 3)"},
        lambda rng, p: rng.binomial(1, special.expit(line(p))),
    ),
    "bernoulli, probit, NUTS": Scenario(
        "y ~ x",
        "bernoulli",
        LINE,
        lambda rng, p: rng.binomial(1, special.ndtr(line(p))),
        _NUTS | {"link": "probit"},
    ),
    "binomial, cloglog": Scenario(
        "y | trials(n) ~ x",
        "binomial",
        LINE,
        lambda rng, p: rng.binomial(N, -np.expm1(-np.exp(line(p)))),
        {"link": "cloglog"},
    ),
    "poisson": Scenario("y ~ x", "poisson", LINE, poisson),
    "negative_binomial": Scenario("y ~ x", "negative_binomial", LINE | _SHAPE, negative_binomial),
    "hurdle_poisson": Scenario(
        "y ~ x",
        "hurdle_poisson",
        LINE | _HU,
        lambda rng, p: hurdle(rng, p["hu"], stats.poisson(np.exp(line(p)))),
    ),
    "hurdle_negative_binomial": Scenario(
        "y ~ x; hu ~ z",
        "hurdle_negative_binomial",
        LINE | _SHAPE | _own_line("hu"),
        lambda rng, p: hurdle(
            rng,
            special.expit(own_line(rng, p, "hu")),
            stats.nbinom(p["shape"], p["shape"] / (p["shape"] + np.exp(line(p)))),
        ),
    ),
    "hurdle_gamma": Scenario(
        "y ~ x",
        "hurdle_gamma",
        LINE | _SHAPE | _HU,
        lambda rng, p: hurdle(
            rng, p["hu"], stats.gamma(p["shape"], scale=np.exp(line(p)) / p["shape"])
        ),
    ),
    "hurdle_lognormal, groups": Scenario(
        "y ~ x; hu ~ z + (1 | h)",
        "hurdle_lognormal",
        NOISY_LINE | _own_line("hu") | _sds("h:hu_Intercept"),
        lambda rng, p: hurdle(
            rng,
            special.expit(own_line(rng, p, "hu")),
            stats.lognorm(p["sigma"], scale=np.exp(line(p))),
        ),
    ),
    "beta_binomial": Scenario(
        "y | trials(n) ~ x",
        "beta_binomial",
        LINE | _PHI,
        lambda rng, p: rng.binomial(N, beta(rng, p)),
    ),
    "ordered_beta": Scenario(
        "y ~ x",
        "ordered_beta",
        LINE | {"Intercept": "normal(0, 0.5)"} | _PHI | _CUTPOINTS,
        lambda rng, p: ordered_beta(rng, line(p), p["phi"], *map(p.get, _CUTPOINTS)),
    ),
    "zero_inflated_poisson": Scenario(
        "y ~ x", "zero_inflated_poisson", LINE | _ZI, inflated(poisson)
    ),
    "zero_inflated_negative_binomial": Scenario(
        "y ~ x", "zero_inflated_negative_binomial", LINE | _SHAPE | _ZI, inflated(negative_binomial)
    ),
    "ordinal": Scenario(
        _RATING, "ordinal", _ORDINAL, lambda rng, p: ordinal(rng, p, rng.logistic(size=ROWS))
    ),
    "ordinal, probit, groups": Scenario(
        f"{_RATING} + (1 | h)",
        "ordinal",
        _ORDINAL | _sds("h:Intercept"),
        lambda rng, p: ordinal(
            rng, p, rng.normal(size=ROWS), rng.normal(0, p["sd(h:Intercept)"], 4)[H]
        ),
        {"link": "probit"},
    ),
    "categorical": Scenario(
        "y ~ x",
        "categorical",
        {f"{level}_{name}": "normal(0, 0.5)" for level in (1, 2) for name in LINE},
        categorical,
    ),
    "groups, three effects": Scenario(
        "y ~ x + (x + z | g)",
        "gaussian",
        NOISY_LINE | _sds("g:Intercept", "g:x", "g:z") | _LKJ,
        lambda rng, p: normal(
            rng, p, line(p) + correlated(rng, p, {"Intercept": 1, "x": X, "z": Z})
        ),
    ),
    "groups, nested": Scenario(
        "y ~ x + (1 | g/h)",
        "gaussian",
        NOISY_LINE | _sds("g:Intercept", "g:h:Intercept"),
        lambda rng, p: normal(
            rng, p, line(p) + intercepts(rng, p, "g", G) + intercepts(rng, p, "g:h", 4 * G + H)
        ),
    ),
    "groups, crossed, binomial": Scenario(
        "y | trials(n) ~ x + (1 | g) + (1 | h)",
        "binomial",
        LINE | _sds("g:Intercept", "h:Intercept"),
        lambda rng, p: rng.binomial(
            N, special.expit(line(p) + intercepts(rng, p, "g", G) + intercepts(rng, p, "h", H))
        ),
    ),
    "groups, slopes, poisson": Scenario(
        "y ~ x + (x | g)",
        "poisson",
        LINE | _sds("g:Intercept", "g:x") | _LKJ,
        lambda rng, p: rng.poisson(np.exp(line(p) + correlated(rng, p, {"Intercept": 1, "x": X}))),
    ),
    "many groups, nested, poisson": Scenario(
        "y ~ x + (x | g) + (1 | c)",
        "poisson",
        LINE | _sds("g:Intercept", "g:x", "c:Intercept") | _LKJ,
        lambda rng, p: rng.poisson(np.exp(p["Intercept"] + in_many_groups(rng, p))),
        table=MANY,
    ),
    "many groups, crossed, binomial": Scenario(
        "y | trials(n) ~ x + (x | g) + (1 | k) + (1 | h)",
        "binomial",
        LINE | _sds("g:Intercept", "g:x", "k:Intercept", "h:Intercept") | _LKJ,
        lambda rng, p: rng.binomial(5, special.expit(p["Intercept"] + in_many_groups(rng, p))),
        table=MANY,
    ),
    "many groups, ordinal": Scenario(
        f"{_RATING} + (1 | g) + (1 | k)",
        "ordinal",
        _ORDINAL | _sds("g:Intercept", "k:Intercept"),
        lambda rng, p: np.searchsorted(
            [p[f"threshold[{k}]"] for k in (1, 2, 3)], rng.logistic(in_many_groups(rng, p))
        ),
        table=MANY,
    ),
    "smooth": Scenario(
        "y ~ s(x, k = 8)",
        "gaussian",
        NOISY_LINE | {"sd(s(x))": "gamma(2, 2)"},
        lambda rng, p: normal(rng, p, curve(rng, p)),
    ),
    "smooth, groups, binomial": Scenario(
        "y | trials(n) ~ s(x, k = 8) + (1 | h)",
        "binomial",
        LINE | {"sd(s(x))": "gamma(2, 2)"} | _sds("h:Intercept"),
        lambda rng, p: rng.binomial(N, special.expit(curve(rng, p) + intercepts(rng, p, "h", H))),
    ),
    "ar": Scenario(
        "y ~ x + ar(t)", "gaussian", _AR, lambda rng, p: line(p) + ar_errors(rng, p, 0 * G)
    ),
    "ar, groups": Scenario(
        "y ~ x + (1 | h) + ar(t, h)",
        "gaussian",
        _AR | _sds("h:Intercept"),
        lambda rng, p: line(p) + intercepts(rng, p, "h", H) + ar_errors(rng, p, H),
    ),
    "horseshoe": _shrunk("gaussian", "horseshoe(2, 1)", {"sigma": "gamma(2, 2)"}, normal),
    "horseshoe, groups, bernoulli": _shrunk(
        "bernoulli", "horseshoe(3, 1, 1)", _sds("g:Intercept"), yes_or_no, " + (1 | g)"
    ),
    "horseshoe, 1,000 rows": _shrunk_rare_events(),
    "r2d2, groups": _shrunk(
        "gaussian",
        "r2d2(0.3, 4, 0.5)",
        {"sigma": "gamma(2, 2)"} | _sds("g:Intercept"),
        normal,
        " + (1 | g)",
    ),
    "r2d2, bernoulli": _shrunk("bernoulli", "r2d2(0.5, 6, 0.5, 1)", {}, yes_or_no),
    "sigma ~ z": Scenario(
        "y ~ x; sigma ~ z",
        "gaussian",
        _SIGMA,
        lambda rng, p: rng.normal(line(p), np.exp(p["sigma_Intercept"] + p["sigma_z"] * Z)),
    ),
    "sigma ~ z + (1 | h)": Scenario(
        "y ~ x + (1 | g); sigma ~ z + (1 | h)",
        "gaussian",
        _SIGMA | _sds("g:Intercept", "h:sigma_Intercept"),
        lambda rng, p: rng.normal(
            line(p) + intercepts(rng, p, "g", G), np.exp(own_line(rng, p, "sigma"))
        ),
    ),
    "shape ~ z": Scenario(
        "y ~ x; shape ~ z",
        "negative_binomial",
        LINE | _own_line("shape"),
        lambda rng, p: negative_binomial(rng, p | {"shape": np.exp(own_line(rng, p, "shape"))}),
    ),
    "shape ~ z, gamma": Scenario(
        "y ~ x; shape ~ z",
        "gamma",
        LINE | _own_line("shape"),
        lambda rng, p: rng.gamma(
            shape := np.exp(own_line(rng, p, "shape")), np.exp(line(p)) / shape
        ),
    ),
    "zi ~ z + (1 | h)": Scenario(
        "y ~ x; zi ~ z + (1 | h)",
        "zero_inflated_poisson",
        LINE | _own_line("zi") | _sds("h:zi_Intercept"),
        lambda rng, p: inflated(poisson)(rng, p | {"zi": special.expit(own_line(rng, p, "zi"))}),
    ),
    "sigma ~ z, student_t": Scenario(
        "y ~ x; sigma ~ z",
        "student_t",
        _SIGMA | {"nu": "gamma(4, 1)"},
        lambda rng, p: (
            line(p)
            + np.exp(p["sigma_Intercept"] + p["sigma_z"] * Z) * rng.standard_t(p["nu"], ROWS)
        ),
    ),
}

SCENARIOS |= {
    "weibull": Scenario(
        "y ~ x", "weibull", LINE | _SHAPE, lambda rng, p: weibull(rng, np.exp(line(p)), p["shape"])
    ),
    "cox": Scenario("y ~ x", "cox", _COX, cox),
    "cox, right-censored, groups": Scenario(
        "Surv(y, c == 0) ~ x + (1 | h)",
        "cox",
        _COX | _sds("h:Intercept"),
        lambda rng, p: censored(
            cox(rng, p, rng.normal(0, p["sd(h:Intercept)"], 4)[H]), ceiling=N / 12
        ),
    ),
    "se": Scenario(
        "y | se(n / 5) ~ x", "gaussian", LINE, lambda rng, p: rng.normal(line(p), N / 5)
    ),
    "se, an effect for each row": Scenario(
        "y | se(n / 5) ~ x + (1 | t)",
        "gaussian",
        LINE | _sds("t:Intercept"),
        lambda rng, p: rng.normal(rng.normal(line(p), p["sd(t:Intercept)"]), N / 5),
    ),
}


SCENARIOS |= {
    "groups, crossed slopes": Scenario(
        "y ~ x + (x | g) + (x | h)",
        "gaussian",
        NOISY_LINE
        | _sds("g:Intercept", "g:x", "h:Intercept", "h:x")
        | _LKJ
        | {"cor(h:Intercept,x)": "lkj(2)"},
        lambda rng, p: normal(
            rng, p, line(p) + sum(correlated(rng, p, {"Intercept": 1, "x": X}, by) for by in "gh")
        ),
    ),
    "groups, nested, crossed": Scenario(
        "y ~ x + offset(z) + (1 | g/h) + (1 | n)",
        "lognormal",
        NOISY_LINE | _sds("g:h:Intercept", "n:Intercept") | {"sd(g:Intercept)": "beta(2, 6)"},
        lambda rng, p: np.exp(
            normal(rng, p, line(p) + Z)
            + intercepts(rng, p, "g", G)
            + intercepts(rng, p, "g:h", 4 * G + H)
            + rng.normal(0, p["sd(n:Intercept)"], 12)[N]
        ),
    ),
}
_MIXED = ["three effects", "nested", "crossed slopes", "nested, crossed"]
SCENARIOS |= {
    f"groups, {name}, NUTS": replace(SCENARIOS[f"groups, {name}"], options=_NUTS)
    for name in _MIXED[:2]
}
# These go to split Hamiltonian Monte Carlo, and NUTS takes whatever that declines.
for _name in (
    "groups, slopes, poisson",
    "many groups, nested, poisson",
    "many groups, crossed, binomial",
):
    SCENARIOS[f"{_name}, NUTS"] = replace(
        SCENARIOS[_name], options=SCENARIOS[_name].options | _NUTS
    )
    SCENARIOS[_name] = replace(SCENARIOS[_name], engine="hmc")
SCENARIOS |= {
    f"groups, {name}, Gibbs": replace(SCENARIOS[f"groups, {name}"], engine="collapsed")
    for name in _MIXED[2:]
}
SCENARIOS |= {
    f"groups, {name}": replace(SCENARIOS[f"groups, {name}"], engine="marginal") for name in _MIXED
}


def _censoring(name, record, formula="y | cens(c)", **options):
    plain = SCENARIOS[name]
    return replace(
        plain,
        formula=plain.formula.replace("y", formula, 1),
        simulate=lambda rng, p: record(plain.simulate(rng, p)),
        options=plain.options | options,
        engine=None,
    )


def at_visits(rng, p):
    """An event is recorded at the first visit after it. Visits are every 2 years, for 12."""
    times = weibull(rng, np.exp(p["Intercept"] + p["x"] * MANY["x"].to_numpy()), p["shape"])
    return {"y": np.minimum(2 * np.ceil(times / 2), 12), "c": times <= 12}


def _brackets(name, *edges, **options):
    return _censoring(name, lambda y: in_brackets(y, edges), "y | cens(c, u)", **options)


SCENARIOS |= {
    "weibull, right-censored": _censoring("weibull", lambda y: censored(y, ceiling=N / 4)),
    "gaussian, left-censored": _censoring("gaussian", lambda y: censored(y, 0)),
    "poisson, right-censored": _censoring("poisson", lambda y: censored(y, ceiling=2)),
    "student_t, censored on both sides": _censoring("student_t", lambda y: censored(y, -1, 2)),
    "contaminated_normal, left-censored": _censoring(
        "contaminated_normal", lambda y: censored(y, -1)
    ),
    "skew_normal, right-censored": _censoring("skew_normal", lambda y: censored(y, ceiling=2)),
    "lognormal, intervals": _brackets("lognormal", 0.2, 0.5, 1, 2, 5),
    "gamma, intervals": _brackets("gamma", 0.2, 0.5, 1, 2, 5),
    "beta, intervals": _brackets("beta", 0.2, 0.4, 0.5, 0.6, 0.8),
    "negative_binomial, intervals, NUTS": _brackets("negative_binomial", 0, 1, 3, 7, **_NUTS),
    "cox, intervals": _brackets("cox", 0.02, 0.1, 0.3, 1),
    "weibull, times at visits": Scenario(
        "Surv(y, c) ~ x",
        "weibull",
        LINE | _SHAPE | {"Intercept": "normal(2, 0.5)"},
        at_visits,
        table=MANY,
    ),
    "groups, nested, left-censored": _censoring("groups, nested", lambda y: censored(y, -0.5)),
}
