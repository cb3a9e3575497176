"""The horseshoe against the lasso, and how often `select` finds the true terms."""

import numpy as np
import pandas as pd

import credibly as cr
from credibly.threads import one_blas_thread

EFFECTS = np.array([1, -1, 1, -1, 1.0])
LEAST_RIGHT = 0.9
_HORSESHOE = {"*": "horseshoe(5)"}


def _columns(rng, rows, count):
    """Each is correlated 0.5 with the one before."""
    x = rng.normal(size=(rows, count))
    for j in range(1, count):
        x[:, j] = 0.5 * x[:, j - 1] + np.sqrt(0.75) * x[:, j]
    return pd.DataFrame(x).add_prefix("x")


def _lasso_path(x, y, penalties):
    """Coefficients x penalties, by accelerated proximal gradients (Beck and Teboulle, 2009)."""
    step = len(y) / np.linalg.norm(x, 2) ** 2
    now = ahead = np.zeros((x.shape[1], len(penalties)))
    for k in range(400):
        moved = ahead + step / len(y) * (x.T @ (y[:, None] - x @ ahead))
        new = np.sign(moved) * np.maximum(np.abs(moved) - step * penalties, 0)
        now, ahead = new, new + k / (k + 3) * (new - now)
    return now


@one_blas_thread()
def lasso(x, y, new):
    """Predictions for `new` rows, at the penalty that is best by ten-fold cross-validation."""

    def predictions(x, y, new):
        mean, sd = x.mean(axis=0), x.std(axis=0)
        return y.mean() + (new - mean) / sd @ _lasso_path((x - mean) / sd, y - y.mean(), penalties)

    penalties, folds = y.std() * np.geomspace(1, 0.01, 30), np.arange(len(y)) % 10
    errors = [
        y[folds == k, None] - predictions(x[folds != k], y[folds != k], x[folds == k])
        for k in range(10)
    ]
    return predictions(x, y, new)[:, (np.vstack(errors) ** 2).sum(axis=0).argmin()]


def held_out_rmse(number):
    """The horseshoe's and the lasso's from 100 rows of 200 columns, and if the fit is reliable."""
    rng = np.random.default_rng([1, number])
    x = _columns(rng, 600, 200)
    y = x.to_numpy()[:, rng.choice(200, 5, replace=False)] @ EFFECTS + rng.normal(size=600)
    fit = cr.fit("y ~ .", x[:100].assign(y=y[:100]), priors=_HORSESHOE, seed=number)
    ours = fit.expected(x[100:]).values.mean(axis=0)
    theirs = lasso(x[:100].to_numpy(), y[:100], x[100:].to_numpy())
    return *(np.sqrt(np.mean((y[100:] - each) ** 2)) for each in (ours, theirs)), not fit.trouble


def finds_effects(number):
    """Whether five clear effects among 15 columns are what is suggested, under the horseshoe."""
    rng = np.random.default_rng([2, number])
    x, true = _columns(rng, 100, 15), rng.choice(15, 5, replace=False)
    y = x.to_numpy()[:, true] @ EFFECTS + rng.normal(size=100)
    fit = cr.fit("y ~ .", x.assign(y=y), priors=_HORSESHOE, draws=500, seed=number)
    return set(cr.select(fit).terms) == set(x.columns[true])


def finds_nothing(number):
    """Whether no term is suggested out of 100 columns of noise on 50 rows, under default priors."""
    rng = np.random.default_rng([3, number])
    data = _columns(rng, 50, 100).assign(y=rng.normal(size=50))
    return not cr.select(cr.fit("y ~ .", data, seed=number)).terms


def _grouped(rng, family, effect):
    """A fit to 24 groups. x varies within them; `real` and three columns of noise do not."""
    g = np.repeat(np.arange(24), 15)
    data = pd.DataFrame(rng.normal(size=(24, 4))[g], columns=["real", "u", "v", "w"])
    data = data.assign(g=g, x=rng.normal(size=len(g)))
    eta = data["x"] + effect * data["real"] + rng.normal(0, 0.7, 24)[g]
    y = rng.normal(eta, 0.5) if family == "gaussian" else 1 * (rng.logistic(eta) > 0)
    return cr.fit("y ~ x + real + u + v + w + (1 | g)", data.assign(y=y), family=family, seed=1)


def finds_between_groups(family, effect, number):
    """Whether, of the columns that are constant within groups, just one with an effect is kept."""
    fit = _grouped(np.random.default_rng([4, number]), family, effect)
    return set(cr.select(fit).terms) == ({"x", "real"} if effect else {"x"})
