"""Correlation that is left in a series once the model's autoregression has had its share."""

from typing import NamedTuple

import numpy as np

from credibly.advice.checks.finding import Finding, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Test
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats
from credibly.formula.series import MOST_ORDER, ArSpec
from credibly.predict.condensing import thinned
from credibly.regression import Fit
from credibly.rows import Times

# The shares of the test's level that go to one more lag, to two and to three.
_SHARES = (0.7, 0.2, 0.1)
_ROWS_FOR_A_LAG = 8


class _Order(NamedTuple):
    """The evidence for a higher `order`, whose last lag has this `partial` autocorrelation."""

    order: int
    p_value: float
    gain: float
    partial: float
    picture: Pattern


def higher_order(fitted: FittedModel, spec: ArSpec) -> Test | None:
    """Return a test of a few more lags, or None if the series has too few runs of even steps."""
    assert fitted.fit is not None
    times, values = _series(fitted.fit)
    orders = range(spec.order + 1, min(spec.order + len(_SHARES), MOST_ORDER) + 1)
    is_mixed = fitted.fit.model.correlation is not None and not fitted.point.family.normal
    found = [each for order in orders if (each := _with_order(order, times, values, is_mixed))]
    if not found or (times.steps % 1).any():
        return None
    along = f"along {spec.time or 'the rows'}" + f" within {spec.series}" * bool(spec.series)

    def finding(number: int) -> Finding:
        own = found[number]
        message = (
            f"Correlation is left {along}, even after {spec.call}: the partial autocorrelation at "
            f"lag {own.order} is {own.partial:.2f}, where the model has 0. Forecasts, and "
            "intervals for slow trends, may be off."
        )
        advice = (
            f"Unless a trend or season is missing, let each value depend on {own.order} before."
        )
        remedy = Remedy().remove(spec.call).add(spec.rewritten(order=own.order))
        return Finding(message, advice, fitted.remedy(remedy), own.picture)

    p_values = np.array([each.p_value for each in found]) / _SHARES[: len(found)]
    return Test(
        f"lags up to {found[-1].order} {along}",
        p_values,
        lambda k: found[k].gain,
        finding,
        lambda _: True,
    )


def _series(fit: Fit) -> tuple[Times, Floats]:
    """Return the times, and the standardised errors or else one draw of the latent series."""
    model, posterior = fit.model, fit.posterior
    point = thinned(posterior, 1, fit.seed) if model.latent else posterior.averaged()
    if (errors := model.errors(model.rows, point, fit.seed)) is not None:
        return errors.times, errors.standardised(np.arange(len(model.rows)))[:, 0]
    own = ((block.term.times, point.blocks[block.key].effects) for block in model.mean.latent)
    return next((times, effects[:, 0, 0]) for times, effects in own if times)


def _with_order(order: int, times: Times, values: Floats, is_mixed: bool) -> _Order | None:
    """Test the lags up to `order`, with White's variance if each series has its own scale."""
    from scipy.special import chdtrc

    rows = np.lexsort((times.steps, times.series))
    series, steps = times.series[rows], times.steps[rows]
    is_run = (series[order:] == series[:-order]) & (steps[order:] - steps[:-order] == order)
    ends = order + np.flatnonzero(is_run)
    if len(ends) < _ROWS_FOR_A_LAG * order:
        return None
    lagged = values[rows][ends[:, None] - np.arange(order + 1)]
    known = np.column_stack([lagged[:, 1 : times.order + 1], np.ones(len(ends))])
    left = lagged - known @ np.linalg.lstsq(known, lagged)[0]
    fresh, added = left[:, 0], left[:, times.order + 1 :]
    scores, slopes = added * fresh[:, None], np.linalg.lstsq(added, fresh)[0]
    share = np.sum((fresh - added @ slopes) ** 2) / max(fresh @ fresh, 1e-300)
    statistic = -(len(ends) - order - 1) * np.log(max(share, 1e-12))
    if is_mixed:
        statistic = scores.sum(axis=0) @ np.linalg.lstsq(scores, np.ones(len(ends)))[0]
    # As in Schwarz's criterion, a further lag must earn more in a longer series.
    gain = (
        -len(ends) / 2 * np.log(max(share, 1e-12)) - 1 - (len(slopes) - 1) * np.log(len(ends)) / 2
    )
    x, y = (each / (each.std() or 1) for each in (added[:, -1], fresh))
    picture = Pattern(f"What was new in the value {order} steps before, in sds", x, y)
    return _Order(order, float(chdtrc(len(slopes), statistic)), gain, float(slopes[-1]), picture)
