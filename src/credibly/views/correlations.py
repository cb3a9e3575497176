"""The correlation matrices that a fit holds: of its errors, its latent series and its groups."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.formula import INTERCEPT
from credibly.model import LatentBlock
from credibly.regression import Fit
from credibly.rows import Times
from credibly.stats.autoregression import autocorrelations

_MOST_STEPS = 8


class Correlations(NamedTuple):
    """The correlations `of` something, as labels x labels x draws, from the formula's `term`.

    The `labels` are values of the column `along`, or its steps if it `is_series`, or else effects.
    """

    term: str
    of: str
    along: str | None
    labels: list[str]
    draws: Floats
    is_series: bool = False


def correlations_in(fit: Fit) -> Iterator[Correlations]:
    """Yield each matrix of a fit, that of its errors first."""
    formula, model = fit.design.formula, fit.model
    if (spec := formula.correlation) and (linked := model.correlation):
        steps, visits = _steps(linked.times), linked.times.visits
        labels = list(visits) or [f"{step:.0f}" for step in steps]
        draws = linked.between(fit.posterior, steps[:, None], steps)
        along = str(spec.time or "the rows")
        yield Correlations(str(spec.call), "errors", along, labels, draws, not visits)
    for block in model.groups:
        if block.term.times or block.term.correlated:
            yield _of_a_group_term(fit, block)


def _of_a_group_term(fit: Fit, block: LatentBlock) -> Correlations:
    term, draws = block.term, fit.posterior.blocks[block.key]
    # In a model of categories, each has a copy of every term.
    spec = (groups := fit.design.formula.groups)[term.number % len(groups)]
    if term.times and spec.serial:
        steps = _steps(term.times)
        table = autocorrelations(block.hyperparameters(draws), steps)
        matrix, labels = (
            table[np.abs(steps[:, None] - steps).astype(int)],
            map("{:.0f}".format, steps),
        )
        along, owner = str(spec.serial.time), term.effects[0].removesuffix(INTERCEPT)[:-1]
        of = "latent values" + f" for {owner}" * bool(owner)
        return Correlations(str(spec.call), of, along, list(labels), matrix, True)
    matrix = np.ones((term.width, term.width, fit.posterior.size))
    for (i, j), values in zip(term.pairs, block.reported(draws)[term.width :], strict=False):
        matrix[i, j] = matrix[j, i] = values
    return Correlations(str(spec.call), f"effects of {term.name}", None, list(term.effects), matrix)


def _steps(times: Times) -> Floats:
    """Return every visit, or a series' first few steps."""
    return np.arange(
        float(len(times.visits) or np.clip(times.steps.max() // 1 + 1, 2, _MOST_STEPS))
    )
