"""The marginal likelihood of a normal linear model, by quadrature over sigma alone."""

import numpy as np

from credibly.engines.exact import Exact
from credibly.engines.exact.spectrum import Spectrum
from credibly.model import Form, Model
from credibly.rows import LinearRows


def has_closed_form(model: Model) -> bool:
    """Return whether the coefficients integrate out, and leave at most one sigma."""
    is_plain = model.forms <= {Form.COEFFICIENTS, Form.CONSTANT}
    return is_plain and model.has_linear_normal_mean and not model.predictor("sigma").blocks


def in_closed_form(model: Model) -> float:
    """Return log p(y) of a model that `has_closed_form`."""
    rows, se = model.linear_rows, model.rows.response.se
    slopes = model.family.log_working_slope(model.rows.observed)
    constant = rows.weights_or_ones @ (slopes - np.full(len(rows), np.log(2 * np.pi) / 2))
    if se is not None:
        standardised = LinearRows(rows.x / se[:, None], rows.y_less_offset / se, None, rows.weights)
        (total,) = Spectrum.of(standardised, *model.normal_priors()).log_likelihood(np.ones(1))
        return float(constant + total - rows.weights_or_ones @ np.log(se))
    grid, prior = Exact().scorer(model).grid, model.priors["sigma"]
    # The grid's mass lacks the prior's normalising constant.
    mode = grid.sigma[[grid.log_weights.argmax()]]
    return float(constant + grid.log_mass + (prior.log_density(mode) - prior.log_kernel(mode))[0])
