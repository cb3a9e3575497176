"""A score for a model with ar() that is fair to models without it, and needs no refits.

Leave-one-out predicts a row from both its neighbours in time, so ar() would gain twice from one
correlation. The likelihood is a product of each row's density given the row before it. Here those
factors are left out one at a time, by importance sampling.
"""

from dataclasses import replace

import numpy as np

from credibly.arrays import row_blocks
from credibly.regression import Fit
from credibly.stats import Loo
from credibly.stats.psis import loo_of, psis_block

_CAVEAT = "With ar(), each row is predicted from the one before it in time, and not the one after."


def one_step_scores(fit: Fit) -> Loo:
    model, posterior, predictions = fit.model, fit.posterior, fit.predictions()
    errors, every = model.errors(model.rows, posterior, fit.seed), np.arange(len(model.rows))
    assert errors is not None
    chains, tables = None if predictions.independent_draws else predictions.chains, []
    for block in row_blocks(len(every), posterior.size):
        law = errors.given_earlier(block)
        innovations = (errors.residuals(every[block]) - law.mean(errors.residuals)) / law.sd
        log_lik = -(np.log(2 * np.pi * law.sd**2) + innovations**2) / 2
        tables.append(psis_block(log_lik, chains=chains, first_row=block.start).table)
    result = loo_of(np.hstack(tables), posterior.size)
    return replace(result, outcome=predictions.outcome, caveat=_CAVEAT, trouble=fit.trouble)
