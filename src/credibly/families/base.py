"""The base class of the outcome families, and the signature of their compiled kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from credibly.arrays import BLOCK_CELLS, Bools, Floats, Ints
from credibly.compilable import compilable
from credibly.families.links import LINKS, Link
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.support import Support
from credibly.rows import OutcomeKind, Response, Rows
from credibly.seeds import Streams

Remember: TypeAlias = Callable[[Callable[[], Any]], Any]


class Batch(NamedTuple):
    """The inputs and outputs of a compiled likelihood, for all rows at one parameter value.

    `eta` is parameters x rows, each on the scale of its link: the mean, whose link has the code
    `link`, and then `Family.parameters`. The kernel fills each row's `log_lik`, less any constant
    that is 0 for an outcome of 0, and its gradient `d_eta`. It may overwrite `scratch`,
    which has a place for each row and four for each parameter. `bounds` are empty unless there is
    censoring, and `correlation` unless the errors are correlated: then it is their packed plan.
    `constants` are the family's.
    """

    link: int
    y: Floats
    trials: Floats
    correlation: Floats
    eta: Floats
    log_lik: Floats
    d_eta: Floats
    scratch: Floats
    bounds: Floats
    constants: Floats


TailKernel: TypeAlias = Callable[[Batch, int, float, bool, float], float]
# A kernel fills in a batch's log-likelihoods and, if asked, their derivatives in eta.
Kernel: TypeAlias = Callable[[Batch, bool], None]


class Family(ABC):
    """A distribution for the outcome.

    Its density is written twice: over arrays for scores, and as the sampler's kernel.
    """

    name: ClassVar[str]
    # The name to use in a sentence, where that is more than `name` with spaces.
    title: ClassVar[str] = ""
    # The first link is the default.
    links: ClassVar[Sequence[str]]
    support: ClassVar[Support]
    # Without an intercept, thresholds or a baseline take its place, and the centred eta averages 0.
    has_intercept: ClassVar[bool] = True
    # `working(y)` is normal around mu with sd sigma, so the coefficients can be integrated out.
    normal: ClassVar[bool] = False
    # `working(y)` is log y, and mu is its mean.
    models_logs: ClassVar[bool] = False
    # `working(y)` is mu plus noise of scale sigma, so priors scale with its sd, not with 1.
    has_units: ClassVar[bool] = False
    # Known standard errors may take the place of its dispersion.
    takes_se: ClassVar[bool] = False
    # A change of eta multiplies the hazard by the same factor at all times.
    proportional_hazards: ClassVar[bool] = False
    # The condition for a finite mean, in words, if there is one.
    mean_needs: ClassVar[str] = ""
    # Its `kernel` itself allows for any bounds in a batch.
    reads_bounds: ClassVar[bool] = False
    # Its total log-likelihood is quickest on so many rows, and so many rows x draws, at once.
    tile: ClassVar[tuple[int, int]] = 1024, BLOCK_CELLS
    # It takes strata() and tv(), by `over_time`.
    takes_time_terms: ClassVar[bool] = False
    # `tail_kernel` leaves its derivatives in these unitless rows of eta to finite differences.
    differenced: ClassVar[Sequence[int]] = ()
    # With the first link, or any link to a probability, the likelihood has a single mode.
    unimodal: ClassVar[bool] = False
    # An outcome that is not discrete has point masses at these values.
    piles: ClassVar[Sequence[float]] = ()
    # A hurdle has a family for the rows above 0, and a parameter that only the zeros inform.
    positive: ClassVar["Family | None"] = None
    chance_of_zero: ClassVar[str | None] = None
    # This parameter sets the share of zeros, in a hurdle or in zero inflation.
    zero_parameter: ClassVar[str | None] = None
    # Each misfit maps to the families that may mend it, the likeliest first.
    remedies: ClassVar[Mapping[str, Sequence[str]]] = {}

    # These words follow "ratios of means" or "odds ratios", where mu is not simply the mean.
    scope_of_mu: str = ""
    # This sentence tells a methods section what the family has learnt from the data.
    details: str = ""
    # The names of the mean's coefficients start with this.
    prefix: str = ""
    # The kernel gets these learnt values as `Batch.constants`.
    constants: Sequence[float] = ()
    # With a horizon, `mean` and `variance` are those of the time restricted to it.
    horizon: float | None = None
    # If mu is this quantile, the density is a working one, and the draws get a sandwich covariance.
    quantile: float | None = None
    # With an origin, no row was followed before it, and a time is given that it exceeds that.
    origin: float = 0.0
    # The outcome is the time to the first of these competing events.
    causes: Sequence[str] = ()

    @property
    def kind(self) -> OutcomeKind:
        return self.support.kind

    @property
    def discrete(self) -> bool:
        return self.kind != "numbers"

    @property
    def has_categories(self) -> bool:
        return self.kind in ("ordered", "unordered")

    @property
    def has_labels(self) -> bool:
        """Whether the outcome is one of some labels: yes or no, or a category."""
        return self.kind == "binary" or self.has_categories

    @property
    def counts_successes(self) -> bool:
        return self.kind in ("binary", "trials")

    @property
    def models_mean(self) -> bool:
        """Whether the link takes the outcome's mean, as it does not for categories or a hazard."""
        return self.has_intercept and not self.has_categories

    @property
    def positive_part(self) -> "Family":
        """A hurdle's family for the rows above 0. Any other family is its own."""
        return self.positive or self

    def has_additive_noise(self, link: Link) -> bool:
        """Return whether `working(y)` is eta plus noise, so that least squares fits it roughly."""
        return self.has_units and link.is_identity

    def needs_positive_eta(self, link: Link) -> bool:
        """Return whether the mean must be positive, though the link does not keep it so."""
        return link.has_units and not self.has_units

    def adapted(self, response: Response, levels: Sequence[str], remember: Remember) -> "Family":
        """Return the family with what it learns from the data, such as categories or knots.

        `remember` calls its argument only when fitting, and keeps the result in a saved fit.
        """
        return self

    def over_time(
        self, response: Response, columns: int, strata: Ints | None, remember: Remember
    ) -> "Family":
        """Return the adapted family in which so many columns have effects that vary with time.

        Some of the columns may be those of `strata`, which has each row's code.
        """
        raise NotImplementedError

    @property
    def quantile_in_words(self) -> str | None:
        """The name of the `quantile` that mu is, such as "median", or None if it is none."""
        if self.quantile is None:
            return None
        return "median" if self.quantile == 0.5 else f"{self.quantile!r} quantile"

    @property
    def in_words(self) -> str:
        return vars(type(self)).get("title") or self.name.replace("_", " ")

    def parameters(self, spread: float) -> list[FamilyParameter]:
        """Return the parameters beside the mean, with priors for an outcome of sd `spread`."""
        return []

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters(1)]

    @property
    def formula_parameters(self) -> list[str]:
        """The names of the parameters, beside the mean, to which the user may give a formula."""
        return [each.name for each in self.parameters(1) if each.scale and not each.prefix]

    @cached_property
    def baseline_names(self) -> list[str]:
        """The parameters of a baseline hazard, which sets the shape of the distribution."""
        return [each.name for each in self.parameters(1) if each.is_baseline]

    @cached_property
    def dispersion(self) -> str | None:
        """The parameter that sets how much the outcome varies around its mean, if there is one."""
        return next((each.name for each in self.parameters(1) if each.is_dispersion), None)

    @property
    def has_baseline(self) -> bool:
        return bool(self.baseline_names)

    def start(self, y: Floats) -> list[float]:
        """Return where the search for the mode of `parameters` begins, given `working(y)`."""
        return [each.start for each in self.parameters(1)]

    def for_design(self, response: Response, columns: int) -> "Family":
        """Return the adapted family for a mean that has so many coefficients."""
        return self

    def bandwidth(self, response: Response) -> float:
        """Return over how many posterior spreads of eta the sandwich averages the curvature."""
        return 1.0

    def tied_at_the_kink(self, response: Response, at: ParameterValues) -> tuple[Bools, float]:
        """Return the rows that pile up at their `quantile`, and the sd of the kink's rounding."""
        raise NotImplementedError

    def rows_for_mean(self, rows: Rows) -> Rows:
        """Return the rows that inform the mean's predictor: in a hurdle, only those above 0."""
        return rows

    def scale_of_eta(self, link: Link) -> str:
        """Return the name of the scale on which coefficients add, such as "log" or "logit"."""
        return "log" if self.models_logs else link.name

    def ratios(self, link: Link, has_offset: bool) -> str | None:
        """Return what the exponentials of the coefficients are, or None if they mean nothing."""
        if self.models_logs:
            return f"ratios of geometric means{self.scope_of_mu}"
        if link.is_log:
            return f"{'rate ratios' if has_offset else 'ratios of means'}{self.scope_of_mu}"
        if link.name == "logit":
            return f"odds ratios{self.scope_of_mu}"
        return "hazard ratios" if link.name == "cloglog" and self.counts_successes else None

    @abstractmethod
    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        """Return the log density or log probability of y, with its normalising constant."""

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        """Return each draw's log-likelihood, with the rows weighted by `copies` and sorted by y.

        A family may have a shortcut, which may overwrite `at.eta`, and may overflow.
        """
        return copies @ self.log_density(y[:, None], at)

    def total_log_lik(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats | None:
        """Return each draw's log-likelihood of censored rows, or None if there is no shortcut."""
        return None

    def by_cause(self, at: ParameterValues) -> "list[tuple[Family, ParameterValues]]":
        """Return each competing cause's own family and parameters, or else just these."""
        return [(self, at)]

    def log_lik_of_causes(self, y: Floats, at: ParameterValues) -> Floats:
        """Return each row's log-likelihood of its time and its cause, if there are `causes`."""
        raise NotImplementedError

    def incidence(self, times: Sequence[float], at: ParameterValues) -> Floats:
        """Return the chance of each of the `causes` by each time: causes x times x rows x draws."""
        raise NotImplementedError

    @abstractmethod
    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        """Return the distribution function, P(Y <= y)."""

    @abstractmethod
    def simulate(self, streams: Streams, at: ParameterValues) -> Floats: ...

    @abstractmethod
    def variance(self, at: ParameterValues) -> Floats: ...

    @staticmethod
    @abstractmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        """Fill in the log-likelihood of each `working(y)`, and if wanted its gradient in eta."""

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        """Return log P(Y > y) or log P(Y <= y), however small. Censoring needs this method."""
        raise NotImplementedError

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        """Return row i's `log_tail` at a working y, and add `weight` x its gradient to `d_eta`.

        It is called after `kernel`, and finds `scratch` as that left it.
        """
        raise NotImplementedError

    @property
    def has_tails(self) -> bool:
        return type(self).log_tail is not Family.log_tail

    def cumulative_hazards(self, times: Floats, at: ParameterValues) -> Iterator[Floats]:
        """Yield -log P(Y > time) at each of some times, as a new array of rows x draws."""
        return (-self.log_tail(np.full((1, 1), time), at, True) for time in times)

    def survival(self, time: float, at: ParameterValues) -> Floats:
        """Return P(Y > time), where the time may lie outside the support."""
        if not self.support.spans(time):
            return np.full(at.eta.shape, float(time <= 0))
        y = np.full((1, 1), np.floor(time) if self.discrete else time, float)
        with np.errstate(all="ignore"):
            return np.exp(self.log_tail(y, at, True)) if self.has_tails else 1 - self.cdf(y, at)

    def relative_sd(self, at: ParameterValues) -> Floats:
        """Return about the sd of log Y: that of a lognormal with the same mean and variance."""
        return np.sqrt(np.log1p(self.variance(at) / self.mean(at) ** 2))

    def noise_in_eta(self, at: ParameterValues) -> Floats | float:
        """Return about how far eta must move to shift the outcome by its own spread."""
        return np.minimum(self.relative_sd(at), 1)

    def information_root(self, at: ParameterValues) -> Floats | float | None:
        """Return the signed root of the Fisher information in eta, or None to use the moments."""
        return None

    def location_and_scale(self, at: ParameterValues) -> tuple[Link, Floats, Floats]:
        """Return a link that makes the outcome unbounded, and about its centre and sd there."""
        if self.support.spans(-1):
            return LINKS["identity"], at.mu, at[str(self.dispersion)]
        if self.support.spans(2):
            scale = self.relative_sd(at)
            return LINKS["log"], np.log(self.mean(at)) - scale**2 / 2, scale
        scale = np.sqrt(self.variance(at)) / (at.mu * (1 - at.mu))
        return LINKS["logit"], at.log_mu - at.log_rest, scale

    def mean(self, at: ParameterValues) -> Floats:
        return at.mu

    def exponential_mean(self, t: float, at: ParameterValues) -> Floats | None:
        """Return the moment-generating function, E exp(t Y), or None if it has no closed form."""
        return None

    def restricted_mean(self, horizon: float, at: ParameterValues) -> Floats | None:
        """Return the mean of min(Y, horizon), or None to leave it to quadrature."""
        return None

    def log_relative_hazard(self, at: ParameterValues) -> Floats:
        """Return the part of the log hazard that eta sets, if there are `proportional_hazards`."""
        return at.eta

    def log_relative_hazards(self, times: Sequence[float], at: ParameterValues) -> Floats:
        """Return `log_relative_hazard` for each cause at each time, or averaged over time."""
        return np.array([self.log_relative_hazard(at)] * max(len(times), 1))

    def has_mass(self, y: Floats) -> Bools:
        """Return where y has a point mass, so that `log_density` is the log of a probability."""
        return self.discrete | np.isin(y, self.piles)

    def cdf_below(self, y: Floats, at: ParameterValues) -> Floats:
        """Return P(Y < y). A continuous family with point masses must override this."""
        return self.cdf(y - 1 if self.discrete else y, at)

    def probabilities(self, at: ParameterValues) -> Floats:
        """Return each category's probability, as categories x rows x draws."""
        raise NotImplementedError

    def normal_scores(self, y: Floats, at: ParameterValues) -> Floats:
        """Return a continuous outcome's quantile residuals, which are standard normal."""
        from scipy.special import ndtri

        return ndtri(np.clip(self.cdf(y, at), 1e-16, 1 - 1e-16))

    def allows(self, at: ParameterValues) -> bool:
        """Return False if the link has taken a mean that must be positive to 0 or below."""
        return not self.needs_positive_eta(at.link) or bool((at.eta > 0).all())

    def working(self, y: Floats) -> Floats:
        """Return the outcome on the scale on which the engines fit it."""
        return np.log(y) if self.models_logs else y

    def log_working_slope(self, y: Floats) -> Floats | float:
        """Return the log Jacobian of the working scale, log |d working(y) / dy|."""
        return -np.log(y) if self.models_logs else 0.0

    def mixture_scores(
        self, y: Floats, weights: Floats, shifts: Floats, sds: Floats, sigma: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the predictive mean, the CRPS and their tail parts, for a `normal` family.

        working(Y) - working(y) is a mixture of normals, one for each of the ascending `sigma`.
        """
        raise NotImplementedError


@compilable
def changes(values: Floats, row: int) -> bool:
    """Return whether a value differs from the previous row's, so a kernel must recompute."""
    return row == 0 or values[row] != values[row - 1]
