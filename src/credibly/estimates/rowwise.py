"""Each fitted row's expected and observed value of an estimand's quantity."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.estimates.estimand import Estimand
from credibly.estimates.translation import observed_values
from credibly.families.censoring import completed
from credibly.fitting import FitRecord
from credibly.predict.parameters import parameters_of
from credibly.predict.transforms import WrittenOutcome
from credibly.seeds import streams_from


def expected_and_observed(
    estimand: Estimand, fit: FitRecord
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Yield blocks of the fitted rows, with their expected values and their own.

    Both are layers x rows x draws, where the layers are categories or times, and else just one.
    Each row is in its fitted groups, and successes are shares of their trials. Where the quantity
    is of the uncensored outcome, a censored row's value is drawn from within its bounds.
    """
    averages = replace(estimand, groups=True).averages(fit)
    first, scale, model = estimand.first or fit, averages.scale, fit.model
    if scale.average == "hazard":
        raise ModelError("A row has no observed hazard to set beside the expected one.")
    observed, seed = observed_values(scale, first)[..., None], averages.expectation.seed
    ours, theirs = (WrittenOutcome.of(each.frame).transform for each in (first, fit))
    for block, expected in averages.expectation.in_order(model.rows):
        own = observed[:, block]
        if first.model.has_censoring:
            rows, streams = model.rows[block], streams_from(seed, block)
            at = parameters_of(model, rows, fit.posterior, seed, streams)
            y = completed(model.family, rows.observed[:, None], at, streams("censored"))
            drawn = observed_values(scale, first, theirs.inverse().then(*ours.steps)(y))
            own = np.where(first.frame.outcome.censored[block, None], drawn, own)
        yield block, expected, np.broadcast_to(own, expected.shape)
