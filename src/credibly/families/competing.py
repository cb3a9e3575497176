"""Competing risks: each cause has a hazard of its own, from one family for times.

The outcome is the time of the first event of any cause. A row's likelihood is the product of the
causes', in each of which the other causes' events count as censoring (Prentice et al., 1978).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families import censoring
from credibly.families.base import Batch, Family, Kernel, TailKernel
from credibly.families.baseline_knots import event_times
from credibly.families.links import LINKS, Link
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.restricted import Restricted
from credibly.rows import MEAN, Response
from credibly.seeds import Streams

_SHARED = (
    "name links support has_intercept models_logs has_units proportional_hazards unimodal "
    "remedies tile origin working log_working_slope scale_of_eta"
)
# The incidence is summed over steps of about this length in log time, of which each two knots have
# so many between them, and over halvings of the time to the first knot.
_STEP, _FEWEST_STEPS, _MOST_STEPS = 0.05, 3, 12
_KNOTS, _HALVINGS = 9, 8


def of_one_cause(response: Response, code: int) -> Response:
    """Return the response in which every other cause's event is censoring."""
    assert response.bounds is not None
    own = np.asarray(response.causes == code)
    bounds = np.column_stack([response.bounds[:, 0], np.where(own, response.bounds[:, 1], np.inf)])
    rounded = None if response.rounded is None else own
    return replace(response, bounds=bounds, rounded=rounded, causes=None)


def learn_knots(response: Response) -> list[float]:
    """Return the logs of quantiles of all the events' times, and of the longest follow-up."""
    times, has_event, weights = event_times(response)
    shares, weights = np.arange(_KNOTS) / _KNOTS, weights[has_event]
    inner = np.quantile(times[has_event], shares, weights=weights, method="inverted_cdf")
    return np.log(np.unique([*inner, times.max()])).tolist()


class Competing(Restricted):
    """The first event among some `causes`, whose own times have the families `parts`."""

    reads_bounds = True

    def __init__(self, causes: Sequence[str], parts: Sequence[Family], knots: Any) -> None:
        vars(self).update({name: getattr(parts[0], name) for name in _SHARED.split()})
        self.causes, self.parts, self.knots = causes, parts, np.array(knots)
        self.prefix, self.horizon = f"{causes[0]}_", math.exp(knots[-1])
        sizes = [(1 + len(part.parameter_names), len(part.constants)) for part in parts]
        starts = np.cumsum([(0, 2 * len(parts) + 3), *sizes], axis=0)
        self.constants = (len(parts), *starts.ravel(), *(x for p in parts for x in p.constants))
        self.details = (
            "Each cause had a hazard of its own, with its own parameters, in which the other "
            "causes' events counted as censoring. "
            + " ".join(dict.fromkeys(part.details for part in parts[:1]))
        ).replace("The log of the baseline", "For the first cause, the log of the baseline")

    def __reduce__(self) -> tuple[Any, ...]:
        return Competing, (self.causes, self.parts, self.knots)

    @property
    def in_words(self) -> str:
        return f"cause-specific {self.parts[0].in_words}"

    def ratios(self, link: Link, has_offset: bool) -> str | None:
        own = self.parts[0].ratios(link, has_offset)
        return own and f"cause-specific {own}"

    def _own(self, code: int, spread: float) -> Iterator[tuple[str, FamilyParameter]]:
        """Yield each of a cause's parameters, with its name in the cause's own family."""
        prefix = f"{self.causes[code]}_"
        if code:
            link = LINKS["identity"]
            yield MEAN, FamilyParameter(f"{MEAN} {code}", link, None, None, prefix=prefix)
        for each in self.parts[code].parameters(spread):
            if each.prefix:
                name = each.name + f" of {code}" * bool(code)
                yield each.name, replace(each, name=name, prefix=prefix + each.prefix)
            else:
                own = replace(each, name=prefix + each.name, scale=None, is_dispersion=False)
                yield each.name, own

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [each for code in range(len(self.parts)) for _, each in self._own(code, spread)]

    @cached_property
    def _names(self) -> list[dict[str, str]]:
        return [{n: each.name for n, each in self._own(c, 1)} for c in range(len(self.parts))]

    def start(self, y: Floats) -> list[float]:
        is_logged = self.has_intercept and self.links[0] == "log"
        level = float(np.log(y.mean()) if is_logged else y.mean()) * self.has_intercept
        return [x for part in self.parts for x in (level, *part.start(y))][1:]

    def by_cause(self, at: ParameterValues) -> list[tuple[Family, ParameterValues]]:
        if self not in at.memo:
            at.memo[self] = []
            for code, (part, names) in enumerate(zip(self.parts, self._names, strict=True)):
                others = {own: at[name] for own, name in names.items()}
                eta, bounds = np.broadcast_to(others.pop(MEAN, at.eta), at.eta.shape), None
                if at.causes is not None:
                    bounds = of_one_cause(Response(bounds=at.bounds, causes=at.causes), code).bounds
                own = replace(at, eta=eta, others=others, bounds=bounds, causes=None)
                at.memo[self].append((part, own))
        return at.memo[self]

    def _hazards(self, y: Floats, at: ParameterValues) -> Floats:
        """Return each cause's cumulative hazard, as causes x rows x draws."""
        return -np.array([part.log_tail(y, own, True) for part, own in self.by_cause(at)])

    def _courses(self, times: Floats, at: ParameterValues) -> Iterator[tuple[Floats, ...]]:
        """Yield every cause's cumulative hazard, at each of some times."""
        each = (part.cumulative_hazards(times, own) for part, own in self.by_cause(at))
        return zip(*each, strict=True)

    def cumulative_hazards(self, times: Floats, at: ParameterValues) -> Iterator[Floats]:
        return (sum(rest, first) for first, *rest in self._courses(times, at))

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        total = self._hazards(y, at).sum(axis=0)
        return -total if is_upper else np.log(-np.expm1(-total))

    def log_density(self, y: Floats, at: ParameterValues) -> Floats:
        """Return the log density of the first event's time, whatever its cause."""
        hazards = self._hazards(y, at)
        densities = np.array([part.log_density(y, own) for part, own in self.by_cause(at)])
        return np.logaddexp.reduce(densities + hazards, axis=0) - hazards.sum(axis=0)

    def simulate(self, streams: Streams, at: ParameterValues) -> Floats:
        def of(code: int) -> Streams:
            return lambda purpose: streams(f"{purpose} of cause {code}")

        each = enumerate(self.by_cause(at))
        return np.min([part.simulate(of(code), own) for code, (part, own) in each], axis=0)

    def noise_in_eta(self, at: ParameterValues) -> Floats | float:
        part, own = self.by_cause(at)[0]
        return part.noise_in_eta(own)

    def information_root(self, at: ParameterValues) -> float:
        """Return only the sign of eta's effect, since checks take each cause alone."""
        return 1.0 if self.has_intercept else -1.0

    def log_relative_hazards(self, times: Sequence[float], at: ParameterValues) -> Floats:
        return np.vstack([part.log_relative_hazards(times, own) for part, own in self.by_cause(at)])

    def log_lik_of_causes(self, y: Floats, at: ParameterValues) -> Floats:
        return self._summed(at, lambda part, own: censoring.log_lik(part, y, own), None)

    def total_log_lik(self, y: Floats, at: ParameterValues, copies: Floats) -> Floats:
        return self._summed(at, lambda p, own: censoring.total_log_lik(p, y, own, copies), copies)

    @np.errstate(all="ignore")
    def _summed(
        self,
        at: ParameterValues,
        log_lik: Callable[[Family, ParameterValues], Floats],
        copies: Floats | None,
    ) -> Floats:
        """Sum the causes' log-likelihoods: by row, or with `copies` over the rows too.

        An event within a step of a grid has outlived every cause up to the step's start. The causes
        then share the chance of an event in proportion to their hazards over the step.
        """
        assert at.bounds is not None
        assert at.causes is not None
        rows = (at.causes >= 0) & (at.bounds[:, 0] < at.bounds[:, 1])
        outlived = replace(at, causes=np.where(rows, -1, at.causes))
        total = np.sum([log_lik(part, own) for part, own in self.by_cause(outlived)], axis=0)
        if not rows.any():
            return total
        some, (lower, upper) = at.of_rows(rows), at.bounds[rows].T[..., None]
        steps = self._hazards(upper, some)
        steps -= np.where(lower > 0, self._hazards(np.where(lower > 0, lower, upper), some), 0)
        step, own = steps.sum(axis=0), steps[some.causes, np.arange(len(upper))]
        within = np.log(-np.expm1(-step) * own / step)
        if copies is not None:
            return total + copies[rows] @ within
        total[rows] += within
        return total

    @np.errstate(all="ignore")
    def incidence(self, times: Sequence[float], at: ParameterValues) -> Floats:
        """Return each cause's cumulative incidence, as causes x times x rows x draws.

        It is summed over short steps, whose events the causes share as they do the hazard. So
        the incidences and the chance of no event add up to exactly 1.
        """
        counts = np.ceil(np.diff(self.knots) / _STEP).clip(_FEWEST_STEPS, _MOST_STEPS).astype(int)
        pieces = zip(pairwise(self.knots), counts, strict=True)
        steps = [np.linspace(*ends, count, endpoint=False) for ends, count in pieces]
        first, last = math.exp(self.knots[0]) - self.origin, self.knots[-1]
        early = self.origin + first * 0.5 ** np.arange(_HALVINGS, 0, -1)
        late = np.arange(last, math.log(max(*times, 1e-300)), _STEP)
        grid = np.r_[early, np.exp(np.concatenate([*steps, late]))]
        asked = np.flatnonzero(np.array(times) > 0)
        ends = np.r_[np.array(times)[asked], grid[grid < max(times)]]
        order = np.argsort(ends, kind="stable")
        result = np.zeros((len(self.parts), len(times), *at.eta.shape))
        (reached, total), free = np.zeros((2, *result[:, 0].shape)), np.ones(at.eta.shape)
        for place, hazards in zip(order, self._courses(ends[order], at), strict=True):
            added, left = np.subtract(hazards, reached), np.exp(-sum(hazards))
            added *= np.fmax((free - left) / (added.sum(axis=0) + 1e-300), 0)
            added = np.fmax(added, 0, out=added)
            if place < len(asked):
                # A time that is asked for is no step, so its answer is the same among any others.
                result[:, asked[place]] = total + added
            else:
                total += added
                reached, free = np.array(hazards), left
        return result

    @property
    def kernel(self) -> Kernel:  # type: ignore[override]
        return _composed(*censoring.compilable_kernels(self.parts[0]))


@compilable
def _cause(batch: Batch, code: int, start: int, stop: int) -> Batch:
    """Return the part of a batch that is one cause's. The constants say where that part lies."""
    link, y, trials, correlation, eta, log_lik, d_eta, scratch, bounds, constants = batch
    first, last = int(constants[2 * code + 1]), int(constants[2 * code + 3])
    return Batch(
        link,
        y[start:stop],
        trials,
        correlation,
        eta[first:last, start:],
        log_lik[start:],
        d_eta[first:last, start:],
        scratch[4 * first : 4 * last] if start == stop else scratch,
        bounds[:0],
        constants[int(constants[2 * code + 2]) : int(constants[2 * code + 4])],
    )


@cache
def _composed(plain: Kernel, tail: TailKernel) -> Kernel:
    """Build the kernel that sums the causes' likelihoods. Bounds end with the entry and cause."""

    @compilable
    def exact_events(batch: Batch, wants_gradient: bool) -> None:
        bounds, rows, start = batch.bounds, len(batch.y), 0
        # After the runs of one cause's events, each cause sets up its scratch space on no rows.
        while start < rows + int(batch.constants[0]):
            code, first, stop = start - rows, 0, 0
            if start < rows:
                code, first, stop = int(bounds[start, 3]), start, start
                while (
                    stop < rows and bounds[stop, 3] == code and bounds[stop, 0] == bounds[stop, 1]
                ):
                    stop += 1
            if stop > first or start >= rows:
                plain(_cause(batch, code, first, stop), wants_gradient)
            start = max(start + 1, stop)

    def kernel(batch: Batch, wants_gradient: bool) -> None:
        bounds, causes = batch.bounds, int(batch.constants[0])
        for i in range(len(batch.y)):
            batch.log_lik[i] = 0.0
        for k in range(len(batch.eta) if wants_gradient else 0):
            for i in range(len(batch.y)):
                batch.d_eta[k, i] = 0.0
        exact_events(batch, wants_gradient)
        for i in range(len(batch.y)):
            cause, is_exact = int(bounds[i, 3]), bounds[i, 0] == bounds[i, 1]
            is_interval, step, own = cause >= 0 and not is_exact, 0.0, 0.0
            # An interval's gradient needs a second turn, once its hazards are known.
            for turn in range(2 if is_interval and wants_gradient else 1):
                for code in range(causes):
                    part, pull = _cause(batch, code, 0, 0), 0.0
                    if turn:
                        pull = 1 / math.expm1(step) - 1 / step + (code == cause) / own
                    for end in range(3):
                        is_used = is_interval if end == 1 else bounds[i, end] > -math.inf
                        if not is_used or (end == 0 and is_exact and code == cause):
                            continue
                        weight = 1 + pull if end == 0 else -pull if end == 1 else -1.0
                        if not wants_gradient or (is_interval and not turn):
                            weight = 0.0
                        value = tail(part, i, bounds[i, end], True, weight) * (1 - turn)
                        batch.log_lik[i] += (1 - end) * value
                        change = value if end == 0 else -value if end == 1 else 0.0
                        step, own = step + change, own + change * (code == cause)
            if is_interval:
                batch.log_lik[i] += math.log(-math.expm1(-step) * own / step)

    kernel.__qualname__ = f"competing.{plain.__qualname__}"
    return kernel
