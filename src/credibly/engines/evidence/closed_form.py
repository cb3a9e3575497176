"""The marginal likelihood of a normal linear model, by quadrature over sigma alone."""

import numpy as np

from credibly.arrays import Floats
from credibly.model import Form, Model

_NODES, _ZOOMS, _NEGLIGIBLE = 4000, 3, 40.0


def has_closed_form(model: Model) -> bool:
    """Return whether the coefficients integrate out, and leave at most one sigma."""
    is_plain = model.forms <= {Form.COEFFICIENTS, Form.CONSTANT}
    return is_plain and model.has_linear_normal_mean and not model.predictor("sigma").blocks


def in_closed_form(model: Model) -> float:
    """Return log p(y) of a model that `has_closed_form`."""
    from scipy.special import logsumexp

    rows, (means, sds), se = model.linear_rows, model.normal_priors(), model.rows.response.se
    copies = rows.weights_or_ones
    known = np.ones(len(rows)) if se is None else se
    roots, count = np.sqrt(copies) / known, copies.sum()
    axes, sizes, _ = np.linalg.svd(rows.x * sds * roots[:, None], full_matrices=False)
    y = (rows.y_less_offset - rows.x @ means) * roots
    along = axes.T @ y
    squares = np.sum((y - axes @ along) ** 2)
    slopes = model.family.log_working_slope(model.rows.observed)
    constant = copies @ (slopes - np.log(known)) - count / 2 * np.log(2 * np.pi)

    def given(sigma: Floats) -> Floats:
        variances = sizes[:, None] ** 2 + sigma**2
        explained = (np.log(variances) + along[:, None] ** 2 / variances).sum(axis=0)
        rest = (count - len(sizes)) * np.log(sigma) + squares / sigma**2 / 2
        return constant - rest - explained / 2

    if se is not None:
        return float(given(np.ones(1))[0])
    prior, middle = model.priors["sigma"], np.log(np.sqrt(y @ y / count) or 1.0)
    with np.errstate(divide="ignore"):
        low, high = np.log([prior.lower, prior.upper])
    low, high = max(low, min(middle, high) - 50), min(high, max(middle, low) + 50)
    for _ in range(_ZOOMS):
        edges, step = np.linspace(low, high, _NODES + 1, retstep=True)
        logs = edges[1:] - step / 2
        terms = given(np.exp(logs)) + prior.log_density(np.exp(logs)) + logs
        held = np.flatnonzero(terms >= terms.max() - _NEGLIGIBLE)
        low, high = edges[max(held[0] - 1, 0)], edges[min(held[-1] + 2, _NODES)]
    return float(logsumexp(terms) + np.log(step))
