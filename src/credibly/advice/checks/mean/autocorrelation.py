"""Residuals that resemble the ones before them in time."""

from typing import cast

import numpy as np

from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.mean.higher_order import higher_order
from credibly.advice.checks.mean.timeline import Timeline, timeline_of
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy, call, group_term
from credibly.arrays import Floats
from credibly.formula.nodes import Name
from credibly.formula.series import ArSpec
from credibly.seeds import generator


@Check.of(Part.MEAN, on=("categories",), precedes=("visits", "overdispersion"))
def autocorrelation(fitted: FittedModel) -> Verdict:
    """Test the correlation of the residuals at lag 1, or at lags beyond the model's order."""
    if isinstance(timeline := timeline_of(fitted), str):
        return timeline
    modelled = fitted.formula.serial if fitted.formula else None
    if modelled and not modelled.forecasts:
        return "each pair of visits has a correlation of its own"
    is_own = isinstance(modelled, ArSpec) and fitted.order in (None, modelled.time_column)
    if is_own and (test := higher_order(fitted, cast(ArSpec, modelled))):
        return test
    if timeline.time is None and not modelled:
        return "no column looks like time; see row_order"
    series = np.zeros(fitted.n) if timeline.series is None else timeline.series.values
    # Rows at the same time are shuffled, since the table's own order may follow the outcome.
    order = np.lexsort((generator(0, "ties").random(fitted.n), timeline.times, series))
    follows = np.diff(series[order]) == 0
    earlier, later = order[:-1][follows], order[1:][follows]
    if len(later) < 10:
        return "the series are too short"
    along = timeline.time or "the rows"
    along += f" within {timeline.series.name}" if timeline.series else ""

    def statistic(sets: DataSets) -> Floats:
        products = np.einsum("ij,ij->j", sets.residuals[earlier], sets.residuals[later])
        return np.abs(products / np.maximum((sets.residuals**2).sum(axis=0), 1e-300))[None]

    def at_lag_one() -> float:
        pairs = fitted.residuals[earlier], fitted.residuals[later]
        return float(np.clip(np.corrcoef(*pairs)[0, 1], -0.999, 0.999))

    def gain(_: int) -> float:
        return -len(later) / 2 * float(np.log1p(-(at_lag_one() ** 2))) - 1

    def harms(_: int) -> bool:
        """Return whether it raises the variance of a predictor's coefficient by over a half."""
        each = (fitted.point.direction(variable.columns) for variable in fitted.variables)
        alike = (
            np.sum(x[earlier] * x[later], 0) / np.maximum(np.sum(x * x, 0), 1e-300) for x in each
        )
        # With correlations r and s at lag 1, the factor is (1 + rs) / (1 - rs).
        return any((at_lag_one() * own > 0.2).any() for own in alike)

    def finding(_: int) -> Finding:
        lag_one = at_lag_one()
        effect = "Intervals for the coefficients may be too wide."
        if lag_one > 0:
            effect = (
                "The rows hold less information than the model assumes, so intervals for slow "
                "trends are too narrow, by a factor of about "
                f"{np.sqrt((1 + lag_one) / (1 - lag_one)):.1f}."
            )
        is_shared = bool((timeline.times[earlier] == timeline.times[later]).any())
        advice, remedy = _mend(fitted, timeline, is_shared)
        message = f"Successive residuals along {along} have a correlation of {lag_one:.2f}"
        message += f", even after {modelled.function}(). {effect}" if modelled else f". {effect}"
        x, y = np.arange(1.0, fitted.n + 1), fitted.residuals[order]
        picture = Pattern(f"Place in the order of {along}", x, y, joined=True)
        return Finding(message, advice, remedy, picture)

    return Test(f"along {along}", statistic, gain, finding, harms)


def _mend(fitted: FittedModel, timeline: Timeline, is_shared: bool) -> tuple[str, Remedy | None]:
    """Return the advice and the remedy. `is_shared` says that rows of a series share a time."""
    advice = "Let each error depend on the one before."
    if fitted.formula is None:
        return f"{advice} If the model already does, ignore this: its draws cannot show it.", None
    if fitted.formula.serial or timeline.time is None:
        return "Look for a missing trend or season.", None
    columns = [Name(timeline.time), *([Name(timeline.series.name)] if timeline.series else [])]
    if not fitted.formula.has_errors:
        advice = "Add a latent series, in which each value depends on the one before."
    # The data can hardly tell a latent series from long-tailed or skewed errors beside it.
    is_suited = fitted.formula.has_errors or not fitted.point.family.has_units
    if is_suited and (remedy := fitted.remedy(Remedy().add(call("ar", *columns)))):
        return advice, remedy
    time = Name(timeline.time)
    if is_shared:
        advice = f"Several rows share each {timeline.time}, so give each its own effect."
        return advice, fitted.remedy(Remedy().add(group_term(time)))
    advice = "ar() does not suit this model."
    if timeline.series or timeline.time in fitted.terms.smoothed_columns:
        return f"{advice} Look for a missing trend, season or group.", None
    advice += f" Let {timeline.time} have a curve, which takes up slow changes."
    line = [time] * ((time,) in fitted.terms.terms)
    return advice, fitted.remedy(Remedy().remove(*line).add(call("s", time)))
