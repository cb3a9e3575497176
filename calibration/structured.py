"""Models to calibrate with maps, trees and surfaces, simulated from their dense covariances."""

import numpy as np
import pandas as pd
from scipy import linalg, stats
from scipy.interpolate import CubicSpline

from calibration.scenarios import LINE, MANY, NOISY_LINE, ROWS, TABLE, Scenario, X, Z, line, normal

# Twelve levels have rows. A thirteenth has none, and its effect is ranked too.
K = np.arange(ROWS) % 12
_TABLE = TABLE.assign(k=K)
_SD, _NUTS = "exponential(2)", {"engine": "nuts"}


def _tree():
    tips = np.arange(13)
    splits = [tips // 7, tips // 4 + 9 * (tips // 7), tips // 2 + 9 * (tips // 7), tips]
    return sum(
        length * (part[:, None] == part)
        for length, part in zip([0.5, 0.4, 0.3, 0.2], splits, strict=True)
    )


def _pedigree():
    a = np.eye(13)
    for i in range(4, 13):
        sire, dam = i % 2, i - 2 - (i + 1) % 2 * (i > 4)
        a[i, :i] = a[:i, i] = (a[sire, :i] + a[dam, :i]) / 2
        a[i, i] = 1 + a[sire, dam] / 2
    return a


# A strip of eight areas, an island, and a part of four.
_PAIRS = [(0, 1), (1, 2), (2, 3), (4, 5), (5, 6), (6, 7), (0, 4), (1, 5), (2, 6), (3, 7), (8, 8)]
_PAIRS += [(9, 10), (10, 11), (11, 12), (12, 10)]


def _field():
    w = np.zeros((13, 13))
    w[*np.transpose(_PAIRS)] = 1
    laplacian = np.diag((w + w.T).sum(axis=1)) - w - w.T
    parts = [np.linalg.pinv(laplacian[own, own]) for own in (slice(8), slice(9, 13))]
    first, second = (each / stats.gmean(each.diagonal()) for each in parts)
    return linalg.block_diag(first, 1, second)


def _drawn(rng, covariance):
    return rng.multivariate_normal(np.zeros(len(covariance)), covariance, check_valid="ignore")


def _related(rng, p, covariance):
    effects = p["sd(k:Intercept)"] * _drawn(rng, covariance)
    p["k", "1", "Intercept"], p["k", "12", "Intercept"] = effects[[1, 12]]
    return line(p) + effects[K]


def _on_a_map(rng, p):
    share = p["share(k:Intercept)"]
    return _related(rng, p, share * _field() + (1 - share) * np.eye(13))


def _correlated_pair(rng, p, sds, cor, among):
    """Return two effects for each level, whose correlation has the prior lkj(2)."""
    p[cor] = r = 2 * rng.beta(2, 2) - 1
    first, second = _drawn(rng, among), _drawn(rng, among)
    return p[sds[0]] * first, p[sds[1]] * (r * first + np.sqrt(1 - r**2) * second)


_SLOPES = ["sd(k:Intercept)", "sd(k:x)"], "cor(k:Intercept,x)"
_SHARED = ["sd(g:Intercept)", "sd(g:sigma_Intercept)"], "cor(g:Intercept,sigma_Intercept)"


def _with_slopes(rng, p):
    intercepts, slopes = _correlated_pair(rng, p, *_SLOPES, _pedigree())
    p["k", "12", "x"] = slopes[12]
    return normal(rng, p, line(p) + intercepts[K] + slopes[K] * X)


def _across_parameters(rng, p):
    means, spreads = _correlated_pair(rng, p, *_SHARED, np.eye(20))
    p["g", "5", "Intercept"] = means[5]
    g, mean = MANY["g"], p["Intercept"] + p["x"] * MANY["x"]
    return rng.normal(mean + means[g], np.exp(p["sigma_Intercept"] + spreads[g]))


def _process(rng, p, name, *axes):
    """Return the exact process, for which the basis only stands in."""
    squares = sum(np.subtract.outer(axis, axis) ** 2 for axis in axes)
    kernel = np.exp(-squares / 2 / p[f"lscale({name})"] ** 2)
    return line(p) + p[f"sd({name})"] * _drawn(rng, kernel)


def _spline(x, k):
    """Return a natural cubic spline's columns, and its roughness by summing over a fine grid."""
    knots = np.quantile(x, np.linspace(0, 1, k))
    curves, grid = (
        CubicSpline(knots, np.eye(k), bc_type="natural"),
        np.linspace(*knots[[0, -1]], 9999),
    )
    return curves(x), curves(grid, 2).T @ curves(grid, 2)


def _bends(columns, penalty, straight):
    """Return the covariance of the penalised part, less its regression on the straight columns."""
    columns = columns - straight @ np.linalg.lstsq(straight, columns)[0]
    return columns @ np.linalg.pinv(penalty, 1e-11, hermitian=True) @ columns.T


def _products(p, names):
    """Return the straight terms. The intercept's prior is at the product's mean."""
    columns = {"x": X, "z": Z} | dict.fromkeys(["x:z", "z:x"], X * Z - np.mean(X * Z))
    return p.pop("Intercept") + sum(p[name] * columns[name] for name in names)


def _tensor(rng, p):
    (a, rough_a), (b, rough_b) = _spline(X, 4), _spline(Z, 4)
    gram_a, gram_b = a.T @ a, b.T @ b
    # Each margin's smoothest bend has a roughness of 1.
    along_x = np.kron(rough_a / linalg.eigvalsh(rough_a, gram_a)[2], gram_b)
    along_z = np.kron(gram_a, rough_b / linalg.eigvalsh(rough_b, gram_b)[2])
    columns = (a[:, :, None] * b[:, None]).reshape(ROWS, -1)
    straight = np.column_stack([np.ones(ROWS), X, Z, X * Z])
    own, even = (
        _bends(columns, along_x / share + along_z / (1 - share), straight)
        for share in (p["share(te(x, z))"], 0.5)
    )
    surface = p["sd(te(x, z))"] * _drawn(rng, own / even.diagonal().mean())
    return normal(rng, p, _products(p, ["x", "z", "x:z"]) + surface)


def _varying_coefficient(rng, p):
    columns, roughness = _spline(X, 6)
    bends = _bends(columns * Z[:, None], roughness, np.column_stack([Z, X * Z]))
    curve = p["sd(s(x):z)"] * _drawn(rng, bends / bends.diagonal().mean())
    return normal(rng, p, _products(p, ["z", "z:x"]) + curve)


def _counts(eta):
    return lambda rng, p: rng.poisson(np.exp(eta(rng, p)))


def _numbers(eta):
    return lambda rng, p: normal(rng, p, eta(rng, p))


def _with(formula, family, priors, simulate, matrix, **options):
    options |= {"matrices": {"M": pd.DataFrame(matrix)}}
    return Scenario(f"y ~ x + {formula}", family, priors, simulate, options, table=_TABLE)


_ONE, _SLOPE = {"sd(k:Intercept)": _SD}, "normal(0, 0.5)"
_MAP = _ONE | {"share(k:Intercept)": "beta(2, 6)"}
_GP = {"sd(gp(z))": _SD, "lscale(gp(z))": "lognormal(0, 0.5)"}
_GR, _CAR = "(1 | gr(k, cov = M))", "car(M, k)"

SCENARIOS = {
    "gr, a tree": _with(
        _GR, "gaussian", NOISY_LINE | _ONE, _numbers(lambda r, p: _related(r, p, _tree())), _tree()
    ),
    "gr, a tree, poisson": _with(
        _GR, "poisson", LINE | _ONE, _counts(lambda r, p: _related(r, p, _tree())), _tree()
    ),
    "gr, a pedigree with slopes": _with(
        "(x | gr(k, cov = M))",
        "gaussian",
        NOISY_LINE | dict.fromkeys(_SLOPES[0], _SD) | {_SLOPES[1]: "lkj(2)"},
        _with_slopes,
        _pedigree(),
    ),
    "car": _with(_CAR, "gaussian", NOISY_LINE | _MAP, _numbers(_on_a_map), _PAIRS),
    "car, poisson": _with(_CAR, "poisson", LINE | _MAP, _counts(_on_a_map), _PAIRS),
    "car, poisson, NUTS": _with(_CAR, "poisson", LINE | _MAP, _counts(_on_a_map), _PAIRS, **_NUTS),
    "gp": Scenario(
        "y ~ x + gp(z)",
        "gaussian",
        NOISY_LINE | _GP,
        _numbers(lambda r, p: _process(r, p, "gp(z)", Z)),
    ),
    "gp, poisson": Scenario(
        "y ~ x + gp(z)", "poisson", LINE | _GP, _counts(lambda r, p: _process(r, p, "gp(z)", Z))
    ),
    "gp, two axes": Scenario(
        "y ~ x + gp(x, z)",
        "gaussian",
        NOISY_LINE | {"sd(gp(x, z))": _SD, "lscale(gp(x, z))": "inv_gamma(4, 3)"},
        _numbers(lambda r, p: _process(r, p, "gp(x, z)", X, Z)),
    ),
    "te": Scenario(
        "y ~ te(x, z, k = 4)",
        "gaussian",
        NOISY_LINE
        | {"z": _SLOPE, "x:z": _SLOPE, "sd(te(x, z))": _SD, "share(te(x, z))": "beta(2, 6)"},
        _tensor,
    ),
    "s, by a number": Scenario(
        "y ~ s(x, by = z, k = 6)",
        "gaussian",
        {"Intercept": "normal(0, 1)", "sigma": "gamma(2, 2)", "sd(s(x):z)": _SD}
        | dict.fromkeys(["z", "z:x"], _SLOPE),
        _varying_coefficient,
    ),
    **{
        f"groups across parameters{suffix}": Scenario(
            "y ~ x + (1 | p | g); sigma ~ (1 | p | g)",
            "gaussian",
            LINE
            | {"sigma_Intercept": _SLOPE, _SHARED[1]: "lkj(2)"}
            | dict.fromkeys(_SHARED[0], _SD),
            _across_parameters,
            options,
            table=MANY,
        )
        for suffix, options in [("", {}), (", NUTS", _NUTS)]
    },
}
