"""The numbers behind the forest plot and the funnel plot of a meta-analysis."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError, require_choice
from credibly.estimates import Estimand
from credibly.estimates.pooling import Pooled, pooled
from credibly.estimates.scales import Scale
from credibly.predict.covariates import Covariate
from credibly.regression import Fit
from credibly.stats.intervals import median_and_interval
from credibly.views.study_weights import study_weights

# The exponential of more than this would overflow.
_LARGEST_LOG = 300
_POINTS = 60


@dataclass(frozen=True)
class EffectAxis:
    """The scale on which effects are shown: the outcome's own, or that of which it is the log.

    `log_of_base` is None for the former. `ratio` is what the formula takes the logarithm of.
    """

    outcome: str
    log_of_base: float | None
    ratio: str | None

    @classmethod
    def of(cls, fit: Fit, scale: str | None) -> "EffectAxis":
        """Return the scale that was asked for, or else ratios if the formula takes a logarithm."""
        if not (isinstance(fit, Fit) and fit.model.has_se):
            raise ModelError(
                "This plot is of a meta-analysis: a fit in which each row is an estimate with a "
                "known standard error, as in 'y | se(s) ~ 1 + (1 | study)'."
            )
        outcome, ratios = fit.design.formula.outcome_label, Scale.of(fit, "ratio")
        ratio = None if ratios.outcome == outcome else ratios.outcome
        scale = ("ratio" if ratio else "difference") if scale is None else scale
        require_choice("scale", scale, ["difference", "ratio"])
        if scale == "ratio" and not fit.model.link.is_identity:
            raise ModelError(
                f"scale='ratio' is for estimates that are logarithms, and under the {fit.link} "
                f"link {outcome} is on its own scale already. Leave it out."
            )
        return cls(outcome, ratios.log_of_base if scale == "ratio" else None, ratio)

    @property
    def is_ratio(self) -> bool:
        return self.log_of_base is not None

    def shown(self, values: Floats) -> Floats:
        """Return values of the outcome on this scale."""
        if self.log_of_base is None:
            return values
        return np.exp((self.log_of_base * values).clip(-_LARGEST_LOG, _LARGEST_LOG))


@dataclass(frozen=True, eq=False)
class Studies:
    """The rows of a forest plot. Each is an estimate and its two limits, on the `axis`.

    A study has its `own`, its share of the `weights`, and if studies differ its `true` effect given
    all the others. `tau` is the sd of the true effects, on the outcome's scale.
    """

    axis: EffectAxis
    named_by: list[str]
    names: list[str]
    own: Floats
    weights: Floats
    true: Floats | None
    pooled: Floats
    new_study: Floats | None
    tau: Floats | None
    has_moderators: bool


def studies_of(
    fit: Fit, width: float, scale: str | None, studies: str | Sequence[str] | None
) -> Studies:
    """Return the rows of a forest plot, named by the columns `studies`."""
    axis, found = EffectAxis.of(fit, scale), _pooled(fit)
    has_moderators = bool(fit.design.formula.predictor_columns)
    true = None
    if fit.model.mean.latent or has_moderators:
        true = axis.shown(fit.expected().summary(width)[["median", "lower", "upper"]].to_numpy())
    reach = np.outer(_standard_errors(fit), [0, -1, 1]) * _in_sds(width)
    return Studies(
        axis,
        *_names(fit, studies),
        axis.shown(fit.model.rows.observed[:, None] + reach),
        study_weights(fit),
        true,
        axis.shown(median_and_interval(found.effect, width)),
        None
        if found.new_study is None
        else axis.shown(median_and_interval(found.new_study, width)),
        None if found.tau is None else median_and_interval(found.tau, width),
        has_moderators,
    )


@dataclass(frozen=True, eq=False)
class Funnel:
    """Each study's estimate, or its residual from the moderators, beside its standard error.

    At each standard error of the `grid`, `by_chance` has the limits around the `centre` that
    sampling error alone gives, and `with_tau` those that the spread of true effects widens.
    """

    axis: EffectAxis
    values: Floats
    se: Floats
    centre: float
    grid: Floats
    by_chance: Floats
    with_tau: Floats | None
    are_residuals: bool


def funnel_of(fit: Fit, width: float, scale: str | None) -> Funnel:
    """Return the points and limits of a funnel plot (Sterne and Egger, 2001)."""
    axis, found = EffectAxis.of(fit, scale), _pooled(fit)
    values, se, centre = fit.model.rows.observed, _standard_errors(fit), np.median(found.effect)
    if are_residuals := bool(fit.design.formula.predictor_columns):
        # A study's own effect would absorb the very departure that the plot is to show.
        line = fit.expected(groups="new").summary()["median"].to_numpy()
        values, centre = values - line, np.float64(0)
    grid = np.linspace(0, 1.05 * se.max(), _POINTS)

    def limits(sd: Floats) -> Floats:
        return axis.shown(centre + np.outer([-1, 1], _in_sds(width) * sd))

    return Funnel(
        axis,
        axis.shown(values),
        se,
        float(axis.shown(np.asarray(centre))),
        grid,
        limits(grid),
        None if found.tau is None else limits(np.hypot(grid, np.median(found.tau))),
        are_residuals,
    )


def _pooled(fit: Fit) -> Pooled:
    """Return the effect as `means` pools it, with tau only if that is on the outcome's scale."""
    found = pooled(fit)._replace(effect=Estimand().means(fit).values[0])
    return found if fit.model.link.is_identity else found._replace(tau=None)


def _standard_errors(fit: Fit) -> Floats:
    assert fit.model.rows.response.se is not None
    return fit.model.rows.response.se


def _in_sds(width: float) -> float:
    """Return half the length of a normal interval of this `width`, in sds."""
    return NormalDist().inv_cdf((1 + width) / 2)


def _names(fit: Fit, studies: str | Sequence[str] | None) -> tuple[list[str], list[str]]:
    """Return the columns that name the studies, by default the finest grouping, and the names."""
    if studies is None:
        groups = fit.design.formula.groups
        finest = max(groups, key=lambda group: len(fit.design.levels_of(group)), default=None)
        studies = finest.factor_columns if finest else ()
    names = [studies] if isinstance(studies, str) else list(studies)
    if not names:
        return [], [str(label) for label in fit.frame.index]
    columns = [Covariate.of(fit.frame.used_table, name, as_labels=True) for name in names]
    return names, [
        ", ".join(each.describe(each.values[row]) for each in columns if each.values[row] >= 0)
        for row in range(fit.n)
    ]
