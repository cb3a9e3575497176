"""Gaussian processes, gp(x) and gp(x, y), in a Hilbert-space basis (Solin and Särkkä, 2020).

On a box around the data the process is a sum of sine waves, whose coefficients are independent,
with the kernel's spectral density for their variances. The box must be wide for the length scale,
and the waves fine enough for it (Riutort-Mayol et al., 2023), so a fit resizes both until they are.
If they cannot be, the fit is refused.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.columns import LatentTerm, WorkingRows
from credibly.errors import DataError, FormulaError, ModelError, RowError, listing, quoted
from credibly.formula.curve_spec import CurveSpec, effective_df
from credibly.formula.latent import LargerBasis
from credibly.formula.matrix import MAX_CELLS
from credibly.formula.nodes import Call, Literal, Node, columns_of
from credibly.formula.sine_basis import Box, Spectrum
from credibly.formula.values import Scope
from credibly.rows import prefix_of
from credibly.stats.variance_ratio import best_log_likelihood


class _Kernel(NamedTuple):
    """A kernel of smoothness `nu`, which needs frequencies up to `cutoff` over its length scale."""

    in_words: str
    nu: float
    cutoff: float


_KERNELS = {
    "exp_quad": _Kernel("squared exponential", math.inf, 4.0),
    "matern52": _Kernel("Matérn 5/2", 2.5, 6.0),
    "matern32": _Kernel("Matérn 3/2", 1.5, 8.0),
}
# By the number of axes: the default c, and the shortest and the longest length scale that the
# first basis suits, as shares of the data's extent.
_FIRST = {1: (1.5, 1 / 16, 0.6), 2: (1.25, 1 / 6, 0.32)}
# The waves are 0 at the walls of the box, which stand this many length scales past the boundary.
_PADDING = 1.25
# A resized basis suits length scales that are this many times shorter and longer than the last.
_SLACK = 1.5
# By the number of axes: the waves that resizing allows for each distinct place, since finer ones
# would only follow noise; and the least and the most that this comes to. A given k may go further.
_ALLOWED = {1: (1.5, 70, 300), 2: (2.5, 200, 440)}
_MOST_WAVES = 1000
# A basis with this share of a kernel's cutoff is the least that Riutort-Mayol et al. advise.
_ADEQUATE = 0.7
# Once a length scale times the frequency is below this, all waves have much the same variance.
_LEAST_PROBED = 2.0


@dataclass(frozen=True)
class ProcessSpec(CurveSpec):
    """A Gaussian process over the `axes`, with at least `k` waves along the longest.

    It predicts as far from the middle of the data as `c` times their half range.
    """

    function = "gp"

    k: int | None
    c: float
    kernel: str

    @classmethod
    def parse(cls, call: Node, parameter: str) -> list[Self]:
        assert isinstance(call, Call)
        axes, given = cls.arguments_of(call, (1, 2), ("k", "c", "cov"))
        k = cls.size_in(call, given["k"], 3, cls.most_k(axes)) if "k" in given else None
        match given.get("c", Literal(_FIRST[len(axes)][0])):
            case Literal(float(c)) if 1 <= c <= 20:
                pass
            case _:
                raise FormulaError(f"In {call}: c must be a number from 1 to 20.")
        match given.get("cov", Literal("exp_quad")):
            case Literal(str(kernel)) if kernel in _KERNELS:
                return [cls(call, parameter, axes, k, c, kernel)]
        raise FormulaError(f"In {call}: cov must be one of {listing(_KERNELS)}, in quotes.")

    @staticmethod
    def most_k(axes: Sequence[Node]) -> int:
        """Return the k at which a basis on these axes has about `_MOST_WAVES` functions."""
        return _MOST_WAVES if len(axes) == 1 else int(np.sqrt(4 / np.pi * _MOST_WAVES))

    @property
    def identity(self) -> object:
        return self.function, self.parameter, frozenset(self.axes)

    @property
    def box_key(self) -> str:
        return f"box of {prefix_of(self.parameter)}{self.call}"

    def learn(self, key: str, scope: Scope, observations: Floats | None) -> Iterator["ProcessTerm"]:
        box = Box(**scope.remember(self.box_key, lambda: asdict(self._first_box(scope))))
        yield ProcessTerm(
            name=prefix_of(self.parameter) + self.label,
            levels=tuple(str(j + 1) for j in range(len(box.waves))),
            structure=Spectrum(box, _KERNELS[self.kernel].nu),
            spec=self,
            box=box,
        )

    def _first_box(self, scope: Scope) -> Box:
        x = self.positions(scope)
        lower, upper = x.min(axis=0), x.max(axis=0)
        for node, column in zip(self.axes, x.T, strict=True):
            if (count := len(np.unique(column))) < 3:
                raise DataError(
                    f"{self.call} needs 3 distinct values on each axis, and {node} has {count}. "
                    "Leave that column out of it."
                )
        extent, (_, shortest, longest) = float((upper - lower).max()), _FIRST[len(self.axes)]
        if (upper - lower).min() < 0.01 * extent:
            raise DataError(
                f"{self.call} measures distance in one unit on both axes, and their ranges are "
                f"{upper[0] - lower[0]:.3g} and {upper[1] - lower[1]:.3g}. For unlike units, write "
                f"te({self.axes[0]}, {self.axes[1]})."
            )
        box = Box(lower.tolist(), upper.tolist(), (self.c - 1) * extent / 2, 0, 0, 0)
        each, least, most = _ALLOWED[len(self.axes)]
        box = replace(box, most=int(np.clip(each * len(np.unique(x, axis=0)), least, most)))
        if len(x) * max(self.most_needed(box), (self.k or 0) ** len(self.axes)) > MAX_CELLS:
            raise FormulaError(f"{self.call} has too many columns for {len(x):,} rows. Use s().")
        return self.suited(box, shortest * extent, longest * extent)

    def most_needed(self, box: Box) -> int:
        """Return the most waves that its kernel needs, where the smoothest needs `box.most`."""
        times = _KERNELS[self.kernel].cutoff / _KERNELS["exp_quad"].cutoff
        return min(int(box.most * times ** len(self.axes)), _MOST_WAVES)

    def suited(self, box: Box, shortest: float, longest: float) -> Box:
        """Return the box for length scales in this range, as far as `most` waves or k allow."""
        box = replace(box, padding=_PADDING * longest)
        asked = np.pi * ((self.k or 0) + 0.5) / box.widths.max()
        affordable = np.pi * box.most / box.widths[0]
        if len(self.axes) > 1:
            affordable = np.sqrt(4 * np.pi * box.most / box.widths.prod())
        wanted = min(_KERNELS[self.kernel].cutoff / shortest, affordable)
        return replace(box, frequency=float(max(wanted, asked)))

    def larger_bases(self, scope: Scope) -> list[LargerBasis]:
        """Return finer waves, for detail so far past the basis that a fit takes it for noise."""
        box, found = Box(**scope.learnt[self.box_key]), {}

        def columns(finer: Box, rows: Ints) -> Floats:
            return finer.columns(self.positions(scope)[rows])

        for times in (2, 4) if len(self.axes) == 1 else (1.5,):
            k = min(int(times * box.k), self.most_k(self.axes))
            finer = replace(self, k=k).suited(box, np.inf, box.padding / _PADDING)
            if finer.k > box.k:
                found[finer.k] = partial(columns, finer)
        return [LargerBasis(box.k, k, 1, build, self.with_k) for k, build in found.items()]


@dataclass(frozen=True, eq=False, kw_only=True)
class ProcessTerm(LatentTerm):
    """A Gaussian process, whose sd and length scale are in the predictor's and the data's units."""

    is_basis = True

    spec: ProcessSpec
    box: Box
    structure: Spectrum

    def values(self, scope: Scope) -> Floats:
        x, box = self.spec.positions(scope), self.box
        past = np.maximum(box.lower - x, x - box.upper)
        # A slope is taken between points a little to either side of a row.
        for row, axis in np.argwhere(past > box.margin + 1e-4 * box.extent)[:1]:
            node, reach = self.spec.axes[axis], np.ceil(10.5 + 20 * past.max() / box.extent) / 10
            ends = box.lower[axis] - box.margin, box.upper[axis] + box.margin
            raise RowError(
                f"{node} is {x[row, axis]:g} in row {quoted(scope.index[row])}, which is past the "
                f"boundary of {self.spec.call}: it predicts from {ends[0]:g} to {ends[1]:g}. "
                + (
                    f"To reach further, fit {self.spec.with_argument('c', reach)}."
                    if reach <= 20
                    else "So far from the data it has nothing to say."
                ),
                dict.fromkeys(
                    scope.index[(past > box.margin).any(axis=1)],
                    f"it is past the boundary of {self.spec.call}",
                ),
            )
        return box.columns(x)

    @property
    def in_words(self) -> str:
        return (
            f"a Gaussian process with a {_KERNELS[self.spec.kernel].in_words} kernel, whose length "
            f"scale was estimated, in a Hilbert-space basis of {self.size} functions"
        )

    def edf(self, values: Floats, effects: Floats) -> float:
        return effective_df(self.structure.standardised(effects, *values), values)

    def resized(self, values: Floats) -> dict[str, Any]:
        length = float(np.median(values[1]))
        if not (self._is_coarse(length) or self._is_narrow(length)):
            return {}
        # A basis that is too coarse leaves the length scale too long, so it gets more room.
        shortest = length / _SLACK ** (1 + self._is_coarse(_SLACK * length))
        box, least_gain = self.box, 1.25
        if self._is_coarse(length / _ADEQUATE):
            box, least_gain = replace(box, most=self.spec.most_needed(box)), 1.02
        box = self.spec.suited(box, shortest, _SLACK * length)
        box = replace(box, most=self.box.most, start=length)
        is_better = self._is_narrow(length) or box.frequency > least_gain * self.box.frequency
        return {self.spec.box_key: asdict(box)} if is_better else {}

    def finer(
        self,
        values: Floats,
        priors: Mapping[str, Any],
        scope: Scope,
        working: Callable[[], WorkingRows | None],
    ) -> dict[str, Any]:
        """Return the basis for a shorter length scale than the draws reach, if it is likelier.

        Detail that is finer than every wave passes for noise, and leaves a long length scale that
        suits the basis. So shorter ones are tried on the residuals, each in a basis of its own.
        """
        if (rows := working()) is None:
            return {}
        x, roots = self.spec.positions(scope)[rows.places], np.sqrt(rows.precisions)
        spec, prior = replace(self.spec, k=None), priors[next(iter(self.hyperparameters))]
        largest = replace(self.box, most=max(spec.most_needed(self.box), self.size))

        def centred(columns: Floats) -> Floats:
            return roots[:, None] * (columns - np.average(columns, 0, rows.precisions))

        y, length, logs = centred(rows.residuals[:, None])[:, 0], float(np.median(values[1])), {}
        while prior.lower < length:
            box = spec.suited(replace(largest, margin=0), length, length)
            z = centred(box.columns(x)) / np.sqrt(Spectrum(box, self.structure.nu).weights(length))
            logs[length] = best_log_likelihood(z, y, rows.observations)
            logs[length] += prior.log_kernel(np.array([length]))[0] + math.log(length)
            if length * box.frequency < _LEAST_PROBED:
                break
            length /= _SLACK
        if (best := max(logs, key=logs.__getitem__)) > np.quantile(values[1], 0.01):
            return {}
        box = self.spec.suited(largest, best / _SLACK, best * _SLACK)
        return {self.spec.box_key: asdict(replace(box, most=self.box.most, start=best))}

    def require_adequate(self, values: Floats) -> None:
        length, spec = float(np.median(values[1])), self.spec
        axes = ", ".join(map(str, spec.axes))
        if self._is_narrow(length * _ADEQUATE):
            raise ModelError(
                f"The length scale of {self.name} grew with each larger basis, to {length:.2g}, "
                f"so it is following a trend. Write s({axes}), which includes one."
            )
        if not self._is_coarse(length / _ADEQUATE):
            return
        needed = _KERNELS[spec.kernel].cutoff / length * self.box.widths.max() / np.pi
        k = min(max(2 * self.box.k, math.ceil(needed)), spec.most_k(spec.axes))
        raise ModelError(
            f"{self.name} has a length scale of {length:.2g} or less, which its basis of "
            f"{self.size:,} functions cannot follow, so its estimates would be wrong. It may be "
            "taking up noise that the model lacks: allow for overdispersion, or add a group term "
            "for rows at one place. "
            + f"If the detail is real, write {spec.with_k(k)}, which is slower. " * (k > self.box.k)
            + f"For the broad shape alone, write s({axes})."
        )

    def points_along(self, column: str, extent: float) -> float:
        is_along = column in columns_of(self.spec.axes)
        return is_along * self.box.frequency * self.box.extent / 2

    def _is_coarse(self, length: float) -> bool:
        return length * self.box.frequency < _KERNELS[self.spec.kernel].cutoff

    def _is_narrow(self, length: float) -> bool:
        return _PADDING * length > self.box.padding
