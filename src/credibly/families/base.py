"""What every family of outcome distributions provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from credibly.arrays import Bools, Floats, Ints
from credibly.compilable import compilable
from credibly.families.links import LINKS, Link
from credibly.priors import PredictorScale, Prior
from credibly.rows import Response

# A generator for each kind of variate, so that draws never depend on the size of a block.
Streams: TypeAlias = Callable[[str], np.random.Generator]
Remember: TypeAlias = Callable[[Callable[[], Any]], Any]


class Support(NamedTuple):
    words: str
    holds: Callable[[Floats], Bools]


REAL = Support("finite numbers", np.isfinite)
POSITIVE = Support("numbers above 0", lambda y: y > 0)
TIMES = Support("times above 0", POSITIVE.holds)
COUNTS = Support("whole numbers, 0 or more", lambda y: (y >= 0) & (y % 1 == 0))


@dataclass(frozen=True)
class FamilyParameter:
    """One of a family's parameters beside the mean.

    As a constant it lies between `lower` and `upper`, with the prior `default`. With a formula of
    its own, its `link` is a linear predictor of the given `scale`; with no scale it takes none.
    One that `follows` lies above the one before it. A threshold is set against the mean's eta, and
    one with a `prefix` has the mean's own formula, with that in front of its coefficients' names.
    A baseline is added to the mean's eta, in place of an intercept.
    """

    name: str
    link: Link
    default: Prior | None
    scale: PredictorScale | None
    lower: float = -math.inf
    upper: float = math.inf
    follows: bool = False
    is_threshold: bool = False
    prefix: str = ""
    is_baseline: bool = False


@dataclass(frozen=True, eq=False)
class ParameterValues:
    """A family's parameters for some rows, in some draws.

    `eta` is the mean's linear predictor, rows x draws. The `others`, by name, and the `trials`
    broadcast against it. `bounds` are those of a `Response` that has censoring.
    """

    eta: Floats
    link: Link
    others: Mapping[str, Floats]
    trials: Floats | float = 1.0
    bounds: Floats | None = None

    def __getitem__(self, name: str) -> Floats:
        return self.others[name]

    @cached_property
    def mu(self) -> Floats:
        return self.link.mean(self.eta)

    @cached_property
    def log_mu(self) -> Floats:
        return self.link.log_mean(self.eta)

    @cached_property
    def log_rest(self) -> Floats:
        """log(1 - mu), where mu is a probability."""
        assert self.link.log_rest is not None
        return self.link.log_rest(self.eta)

    def of_rows(self, which: Bools | Ints | slice) -> "ParameterValues":
        def part(values: Any) -> Any:
            return values[which] if np.ndim(values) == 2 else values

        others = {name: part(values) for name, values in self.others.items()}
        trials, bounds = part(self.trials), part(self.bounds)
        return ParameterValues(self.eta[which], self.link, others, trials, bounds)


class Batch(NamedTuple):
    """What a kernel reads and fills, for all the rows at one point of the posterior.

    `eta` is parameters x rows, each on the scale of its link: the mean, whose link has the code
    `link`, and then `Family.parameters`. The kernel fills each row's `log_lik`, less any constant
    that is 0 for an outcome of 0, and its slopes `d_eta`. It may use `scratch` as it likes,
    which has a place for each row and four for each parameter. `bounds` are empty unless there is
    censoring, and `constants` are the family's.
    """

    link: int
    y: Floats
    trials: Floats
    gaps: Floats
    eta: Floats
    log_lik: Floats
    d_eta: Floats
    scratch: Floats
    bounds: Floats
    constants: Floats


TailKernel: TypeAlias = Callable[[Batch, int, float, bool, float], float]
# Fills a batch's log-likelihoods, and if asked their slopes.
Kernel: TypeAlias = Callable[[Batch, bool], None]


class Family(ABC):
    """A distribution for the outcome.

    Its density is written twice: over arrays for scores, and as the sampler's kernel.
    """

    name: ClassVar[str]
    # Its name in a sentence, where that is more than `name` with spaces.
    title: ClassVar[str] = ""
    # What follows "ratios of means", where mu is the mean of only a part of the outcome.
    scope_of_mu: ClassVar[str] = ""
    links: ClassVar[Sequence[str]]
    support: ClassVar[Support]
    discrete: ClassVar[bool] = False
    # The outcome has two values, which may be labels; or it counts successes in some trials.
    binary: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    # The outcome is one of several categories, coded from 0, which may be `ordered`.
    has_categories: ClassVar[bool] = False
    ordered: ClassVar[bool] = False
    # Otherwise the family's own parameters stand in for it, and the centred eta averages 0.
    has_intercept: ClassVar[bool] = True
    takes_offset: ClassVar[bool] = True
    # `working(y)` is normal around eta with sd sigma, so the coefficients can be integrated out.
    normal: ClassVar[bool] = False
    # `working(y)` is log y.
    models_logs: ClassVar[bool] = False
    # `working(y)` is its mean plus noise of scale sigma, so priors scale with its sd, not with 1.
    has_units: ClassVar[bool] = False
    takes_ar: ClassVar[bool] = False
    # Known standard errors may take the place of its dispersion.
    takes_se: ClassVar[bool] = False
    # A change of eta multiplies the hazard by the same factor at all times.
    proportional_hazards: ClassVar[bool] = False
    # The places in `Batch.eta`, all free of units, in which `tail_kernel` gives no slope.
    differenced: ClassVar[Sequence[int]] = ()
    # With the first link, or any link to a probability, the likelihood has a single peak.
    unimodal: ClassVar[bool] = False
    # The values at which an outcome that is not discrete has a probability.
    piles: ClassVar[Sequence[float]] = ()
    # In a hurdle, the family of the rows above 0, which alone bear on the mean's predictor; and the
    # parameter that the zeros bear on, whose formula therefore adds no second peak.
    positive: ClassVar["Family | None"] = None
    chance_of_zero: ClassVar[str | None] = None
    # The parameter that sets the share of zeros, in a hurdle or in zero inflation.
    zero_parameter: ClassVar[str | None] = None
    # The parameter that sets how much the outcome varies around its mean.
    dispersion: ClassVar[str | None] = None
    # For a misfit, the families that may mend it, the likeliest first.
    remedies: ClassVar[Mapping[str, Sequence[str]]] = {}

    # What the names of the mean's coefficients start with.
    prefix: str = ""

    # What it has learnt that its kernel needs.
    constants: Sequence[float] = ()
    # If there is one, `mean` and `variance` are of the time up to it.
    horizon: float | None = None

    def adapted(self, response: Response, levels: Sequence[str], remember: Remember) -> "Family":
        """The family for an outcome of these `levels`, or with what it learns from the response.

        `remember` calls its argument only when fitting, and keeps the result in a saved fit.
        """
        return self

    @property
    def in_words(self) -> str:
        return vars(type(self)).get("title") or self.name.replace("_", " ")

    def parameters(self, spread: float) -> list[FamilyParameter]:
        """Those beside the mean, with default priors for an outcome of sd `spread`."""
        return []

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters(1)]

    @property
    def formula_parameters(self) -> list[str]:
        """Those that the user may give a formula."""
        return [each.name for each in self.parameters(1) if each.scale and not each.prefix]

    def start(self, y: Floats) -> list[float]:
        """Where the search for the mode of `parameters` begins, given `working(y)`."""
        return []

    @abstractmethod
    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        """With every constant."""

    def total_log_density(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        """For each draw, the sum over the `copies` of some rows, whose `y` ascends.

        A family may have a shortcut, which may overwrite `at.eta`, and may overflow.
        """
        return copies @ self.log_density(y[:, None], at)

    @abstractmethod
    def cdf(self, y: Floats, at: ParameterValues) -> Floats:
        """P(Y <= y)."""

    @abstractmethod
    def simulate(self, streams: Streams, at: ParameterValues) -> Floats: ...

    @abstractmethod
    def variance(self, at: ParameterValues) -> Floats: ...

    @staticmethod
    @abstractmethod
    def kernel(batch: Batch, wants_gradient: bool) -> None:
        """Fill in the log-likelihood of each `working(y)`, and if wanted its slopes."""

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        """log P(Y > y) or log P(Y <= y), however small. A family that has it may be censored."""
        raise NotImplementedError

    @staticmethod
    def tail_kernel(batch: Batch, i: int, y: float, is_upper: bool, weight: float) -> float:
        """Row i's `log_tail` at a working y. It adds `weight` times its slopes to `d_eta`.

        It is called after `kernel`, and finds `scratch` as that left it.
        """
        raise NotImplementedError

    @property
    def has_tails(self) -> bool:
        return type(self).log_tail is not Family.log_tail

    @property
    def has_baseline(self) -> bool:
        """Whether it learns the shape of the outcome's distribution, and not only its scale."""
        return any(each.is_baseline for each in self.parameters(1))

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

    def has_mass(self, y: Floats) -> Bools:
        """Where `log_density` is of a probability. A continuous outcome may pile up at a value."""
        return self.discrete | np.isin(y, self.piles)

    def cdf_below(self, y: Floats, at: ParameterValues) -> Floats:
        """P(Y < y). A continuous family that `has_mass` anywhere gives its own."""
        return self.cdf(y - 1 if self.discrete else y, at)

    def probabilities(self, at: ParameterValues) -> Floats:
        """Where the outcome is a category, each one's probability: categories x rows x draws."""
        raise NotImplementedError

    def normal_scores(self, y: Floats, at: ParameterValues) -> Floats:
        """For a continuous family, y on the scale where it is standard normal."""
        from scipy.special import ndtri

        return ndtri(np.clip(self.cdf(y, at), 1e-16, 1 - 1e-16))

    def allows(self, at: ParameterValues) -> bool:
        """False if the link has taken a mean that must be positive to 0 or below."""
        return self.has_units or not at.link.has_units or bool((at.eta > 0).all())

    def working(self, y: Floats) -> Floats:
        """The outcome as the engines see it."""
        return y

    def log_working_slope(self, y: Floats) -> Floats | float:
        """log |d working(y) / dy|."""
        return 0.0

    def mixture_scores(
        self, y: Floats, weights: Floats, shifts: Floats, sds: Floats, sigma: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """The mean, the CRPS and their tail parts, for a `normal` family.

        working(Y) - working(y) is a mixture of normals, one for each of the ascending `sigma`.
        """
        raise NotImplementedError


def scale_parameter(name: str, size: float) -> FamilyParameter:
    """A parameter in the outcome's units, whose default prior is exponential with mean `size`."""
    if not size > 0:
        return FamilyParameter(name, LINKS["log"], None, PredictorScale(0, 0, 0), lower=0)
    prior, scale = Prior("exponential", (1 / size,)), PredictorScale(math.log(size), 2.5, 1)
    return FamilyParameter(name, LINKS["log"], prior, scale, lower=0)


def precision_parameter(name: str, meanlog: float, sdlog: float) -> FamilyParameter:
    """A parameter that grows as the noise shrinks. Data put it anywhere from 0.01 to millions."""
    prior, scale = Prior("lognormal", (meanlog, sdlog)), PredictorScale(meanlog, sdlog, 1)
    return FamilyParameter(name, LINKS["log"], prior, scale, lower=0)


@compilable
def changes(values: Floats, row: int) -> bool:
    """Whether a kernel must work out anew what follows from a parameter, which is seldom."""
    return row == 0 or values[row] != values[row - 1]
