"""What a check declares, and what it may return."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.arrays import Floats

if TYPE_CHECKING:
    from credibly.advice.checks.tally import Tally


Statistic: TypeAlias = Callable[[DataSets], Floats]
Wording: TypeAlias = Callable[[int], Finding]


class Test(NamedTuple):
    """A significance test of one or more candidates, such as a curve in each predictor.

    Attributes:
        detail: What is tested, for the table of checks.
        statistic: A function of data sets that gives candidates x data sets, large for a misfit.
            It is calibrated by simulation. Or else each candidate's adjusted p-value.
        gain: For a candidate, what mending it would add to the log-likelihood, less a penalty.
        finding: For a candidate, the finding in words.
        harms: For a candidate, whether it spoils the intervals even though its gain is small.
        reads_outcomes: Whether a test of the mean needs more of a data set than its residuals.
    """

    detail: str
    statistic: Statistic | Floats
    gain: Callable[[int], float]
    finding: Wording
    harms: Callable[[int], bool] | None = None
    reads_outcomes: bool = False


# A test that is yet to be run, a finding, the reason for skipping the check, or None for a pass.
Verdict: TypeAlias = Test | Finding | str | None
Examiner: TypeAlias = Callable[[FittedModel], Verdict]


@dataclass(frozen=True)
class Check:
    """A check for one misfit, or for one reason for caution.

    Attributes:
        name: The name of its findings.
        part: The part of the model that it is about.
        run: The function that examines a model.
        on: The keys of the `submodels.SUBMODELS` that it examines.
        is_sampled: Whether it is so costly that it gets only a sample of a large table's rows.
        explains: The checks, or whole parts, that this misfit can trip. Their findings are held
            back until it is mended, unless they would gain more.
        precedes: The checks whose findings are still reported, but always after this one.
        is_decisive: Whether its finding comes first, and explains the others whatever they gain.
        review: A function that revises the results once the other checks have run.
    """

    name: str
    part: Part
    run: Examiner
    _: KW_ONLY
    on: tuple[str, ...] = ("whole",)
    is_sampled: bool = False
    explains: tuple[str, ...] = ()
    precedes: tuple[str, ...] = ()
    is_decisive: bool = False
    review: "Callable[[Tally], Tally] | None" = None

    @classmethod
    def of(cls, part: Part, **declared: Any) -> Callable[[Examiner], "Check"]:
        """Return a decorator that makes a function into a check of the same name."""
        return lambda run: cls(run.__name__, part, run, **declared)
