"""The function `check`, which runs every check for misfit and every caution."""

import pandas as pd

from credibly.advice.checks.finding import Part
from credibly.advice.checks.preparation import fitted_model
from credibly.advice.checks.registry import CHECKS
from credibly.advice.checks.result import Checks, table_blocks
from credibly.advice.checks.tally import Tally
from credibly.display import Table
from credibly.display.progress import Progress
from credibly.errors import ModelError
from credibly.scoring.scorable import Scorable, predictions_of
from credibly.seeds import resolve_seed
from credibly.threads import one_blas_thread


def check(fit: Scorable, order: str | None = None, seed: int | None = None) -> Checks:
    """Say what is wrong with a model, and what to try. It simulates, but never samples.

    Args:
        fit: The model.
        order: The column of times, for autocorrelation, seasons and steps. By default, one that
            looks like time. The order of the rows is never taken for time.
        seed: For the simulations; by default it follows from the fit's.
    """
    return checks_of(fit, order, seed, predictions_of(fit).outcome.index)


@one_blas_thread()
def checks_of(fit: Scorable, order: str | None, seed: int | None, labels: pd.Index) -> Checks:
    """Run `check`, with the `labels` by which its messages name the rows."""
    predictions = predictions_of(fit)
    if predictions.prior_only:
        raise ModelError(
            "These draws come from the priors alone, so there is no fit to check. plot.replicates "
            "shows what the priors imply, and .update(prior_only=False) fits the data."
        )
    seed = resolve_seed(seed, getattr(fit, "seed", 0))
    fitted = fitted_model(fit, order, seed, labels)
    misfits = [each for each in CHECKS if each.part != Part.CAUTION]
    others = [each for each in CHECKS if each.part == Part.CAUTION]
    with Progress() as progress:
        found = Tally(misfits, fitted, seed, progress).settled()
        cautions = Tally(others, fitted.as_sampled or fitted, seed, progress).settled()
    lines, names = found.lines | cautions.lines, [each.name for each in CHECKS]
    table = pd.DataFrame([lines[name] for name in names], pd.Index(names, name="check"))
    shown = Table.of(table, table_blocks)
    warned, suspected = [*cautions.findings.values()], [*found.suspicions.values()]
    return Checks(found.ranked(), warned, shown, predictions.trouble, suspected)
