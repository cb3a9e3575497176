"""What the sandwich misses of a quantile's error: its uncertain density, ties, and few rows."""

import numpy as np

from credibly.arrays import Floats, matrix_power, row_blocks, with_eigenvalues
from credibly.fitting.row_derivatives import RowDerivatives
from credibly.model import Model

# For each effective row near a fitted quantile; the figure was set by simulation.
_DEGREES_PER_ROW, _FEWEST_DEGREES = 1.5, 3
# A direction rests on few rows if they have this leverage, on average.
_HIGH_LEVERAGE = 0.1
# This many rows are resampled, and any others of notable leverage. The rest act as a normal.
_RESAMPLED_ROWS, _NOTABLE_LEVERAGE = 200, 0.02
_RESAMPLES, _ROUNDS = 300, 25
_LEAST_CORRECTION = 0.7


def density_correction(at: RowDerivatives, root: Floats) -> float:
    """Return the factor on a curvature whose window takes in denser rows on one side of the fit.

    A tail's density is convex, so its average over the window is too high. The factor is that of a
    local log-linear fit (Hjort and Jones, 1996). The `root` is the mean's, as in `Derivatives`.
    """
    model, response = at.model, at.model.rows.response
    near = np.flatnonzero(root[:, -1] > 1e-3 * root[:, -1].max())
    rows = model.rows[near]
    centre = model.parameters_at(rows, at.points.take(np.zeros(1, np.intp)), 0)
    spreads = model.parameters_at(rows, at.some, 0).mu.std(axis=1)
    rounding = model.family.tied_at_the_kink(rows.response, centre)[1]
    # The window is a triangle, blurred by the kink's rounding.
    sds = np.hypot(model.family.bandwidth(response) * spreads / np.sqrt(2), rounding)
    tilt = np.average((rows.observed - centre.mu[:, 0]) / sds, weights=root[near, -1] ** 2)
    return max(float(np.exp(-(tilt**2) / 2)), _LEAST_CORRECTION)


def degrees_of_freedom(model: Model, root: Floats) -> float:
    """Return those of the curvature, which rests on the few rows that lie near the fit."""
    columns = root[:, root.any(axis=0)]
    columns = columns / np.linalg.norm(columns, axis=0)
    values, vectors = np.linalg.eigh(columns.T @ columns)
    basis = columns @ (vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10]))
    copies = 1 if model.rows.response.sampling else model.rows.weights_or_ones
    typical = np.linalg.eigvalsh((basis.T * (np.vecdot(basis, basis) / copies)) @ basis)
    # A direction that rests on few rows has its own error, and should not cost the others.
    count = 1 / np.minimum(typical, max(typical[0], _HIGH_LEVERAGE)).mean()
    return float(max(round(_DEGREES_PER_ROW * count), _FEWEST_DEGREES))


def of_ties(at: RowDerivatives, root: Floats) -> Floats:
    """Return the covariance that the scores get from rows tied at the likelihood's rounded kink.

    Such rows hold the estimate at their value, less a shift of about the rounding's width. Their
    sampling error is far smaller, and alone would make that shift look like an effect.
    """
    model = at.model
    centre = model.parameters_at(model.rows, at.points.take(np.zeros(1, np.intp)), 0)
    is_tied, sd = model.family.tied_at_the_kink(model.rows.response, centre)
    tied = root[is_tied]
    return sd**2 * (tied[:, -1] @ tied[:, -1]) * tied[:, :-1].T @ tied[:, :-1]


def of_few_rows(
    at: RowDerivatives,
    outcomes: Floats,
    root: Floats,
    axes: Floats,
    prior: Floats,
    covariance: Floats,
    df: float,
    rng: np.random.Generator,
) -> Floats:
    """Return what the pairs bootstrap adds to a `covariance`, where it rests on a few rows.

    A fitted quantile passes through its rows of high leverage. Their residuals are then 0 whatever
    their noise, so the sandwich takes them for precise. Only fits without them show their error.

    The `prior` is a precision, the `outcomes` are not winsorised, and `root` is the mean's, as in
    `Derivatives`. The draws will get the tails of `df` degrees of freedom.
    """
    from scipy.special import stdtrit

    model, rows, q = at.model, at.model.rows, at.model.family.quantile
    assert q is not None
    fitted = model.parameters_at(rows, at.points, 0)
    up, down = np.split(fitted.mu[:, 1:], 2, axis=1)
    # In units of sigma, the log-likelihood is minus the check loss.
    sigma, weights = fitted["sigma"][0], rows.weights_or_ones
    x, residuals = (
        (up - down) / (2 * at.nudges * sigma) @ axes,
        (outcomes - fitted.mu[:, 0]) / sigma,
    )
    copies = np.ones(len(rows)) if rows.response.sampling else weights

    # Every row counts as equally precise here, since its own density is what cannot be trusted.
    scaled = x * np.sqrt(weights * q * (1 - q))[:, None]
    prior = prior + 1e-9 * np.eye(len(prior))
    whitener = matrix_power(scaled.T @ scaled + prior, -0.5)
    basis = scaled @ whitener
    leverages = np.vecdot(basis, basis) / copies
    typical, directions = np.linalg.eigh((basis.T * leverages) @ basis)
    if not (is_few := typical > _HIGH_LEVERAGE).any():
        return np.zeros_like(covariance)

    count = max(_RESAMPLED_ROWS, int(np.sum(leverages > _NOTABLE_LEVERAGE)))
    own, rest = np.split(np.argsort(-leverages), [count])
    steady, noise = root[rest, :-1] @ axes, scaled[rest] * np.sqrt(weights / copies)[rest, None]
    pulls = rng.standard_normal((_RESAMPLES, len(prior))) @ matrix_power(noise.T @ noise, 0.5)
    pulls += (weights * (q - (residuals < 0)))[rest] @ x[rest]
    drawn = rng.poisson(copies[own], (_RESAMPLES, len(own))) * (weights / copies)[own]
    moves = np.vstack(
        [
            _refitted(
                x[own], residuals[own], q, drawn[some], steady.T @ steady + prior, pulls[some]
            )
            for some in row_blocks(_RESAMPLES, x[own].size)
        ]
    )

    # So few rows have heavier tails than the draws will get, and the scale makes up for that.
    own_df = (4 * q * (1 - q) / typical[is_few]).clip(_FEWEST_DEGREES)
    scales = (stdtrit(own_df, 0.975) / stdtrit(df, 0.975)).clip(1)
    few = np.linalg.solve(whitener, directions[:, is_few]).T
    shared = (moves - moves.mean(axis=0)).T @ moves @ few.T / _RESAMPLES
    spread, known = few @ shared, few @ covariance @ few.T
    unit = matrix_power(spread + 1e-6 * known, -0.5)
    excess = unit @ (np.outer(scales, scales) * spread - known) @ unit
    # The other directions follow as they do among the resamples, so well-known rows stay so.
    loadings = shared @ unit
    return np.asarray(loadings @ with_eigenvalues(excess, lambda each: each.clip(0)) @ loadings.T)


def _refitted(
    x: Floats, residuals: Floats, q: float, weights: Floats, precision: Floats, pulls: Floats
) -> Floats:
    """Return the move to each resample's least check loss, by Hunter and Lange's (2000) method.

    The loss of a move b also has the terms b'(precision)b / 2 - b'(pull).
    """
    moves, pulls = np.zeros_like(pulls), pulls + (q - 0.5) * weights @ x
    for rounding in np.geomspace(1, 0.02, _ROUNDS):
        bends = weights / (2 * (np.abs(residuals - moves @ x.T) + rounding))
        curvatures = (bends[:, None] * x.T) @ x + precision
        moves = np.linalg.solve(curvatures, ((bends * residuals) @ x + pulls)[..., None])[..., 0]
    return moves
