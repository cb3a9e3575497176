"""A score for a model of a series that is fair to models of independent rows.

Leave-one-out predicts a row from both its neighbours in time, so a series would gain twice from one
correlation. The likelihood is a product of each row's density given the rows before it. Here those
factors are left out one at a time, by importance sampling.
"""

from dataclasses import replace

import numpy as np

from credibly.fitting.applying import predictions_to_score
from credibly.regression import Fit
from credibly.stats import Loo
from credibly.stats.psis import loo_of, psis_block

_CAVEAT = "Each row is predicted from those before it in time, and not from those after."


def one_step_scores(fit: Fit) -> Loo:
    predictions = predictions_to_score(fit, None, None, None)
    chains, tables = None if predictions.independent_draws else predictions.chains, []
    for block in predictions.spans:
        log_lik = predictions.given_earlier(block).log_density(predictions.rows.observed[block])
        tables.append(psis_block(log_lik, chains=chains, first_row=block.start).table)
    result = loo_of(np.hstack(tables), predictions.draws)
    return replace(result, outcome=predictions.outcome, caveat=_CAVEAT, trouble=fit.trouble)
