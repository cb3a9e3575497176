"""The predictors and default priors of a curve's own parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from credibly.columns import BlockDesign
from credibly.curve import CurveDesign, Unknown
from credibly.expression import Expression
from credibly.families import LINKS, Family, Link
from credibly.model.blocks import Block, ConstantBlock, LatentBlock, PlainBlock
from credibly.model.predictor import Curve, Predictor
from credibly.priors import Parameter, PredictorScale, Prior
from credibly.priors.curves import UNIT_SPREAD, unbounded
from credibly.priors.defaults import WIDTH
from credibly.rows import MEAN, Rows

_UNIT_SCALE = PredictorScale(0, 1, UNIT_SPREAD)


@dataclass(eq=False)
class Predictors:
    """A builder of predictors from `designs`. It gathers the `constants` of their curves."""

    designs: Sequence[BlockDesign]
    family: Family
    link: Link
    rows: Rows

    def __post_init__(self) -> None:
        self.constants: list[Block] = []

    def of(
        self, name: str, link: Link, scale: PredictorScale, unknown: Unknown | None = None
    ) -> Predictor:
        """Return a parameter's predictor. Its defaults may follow the prior of an `unknown`."""
        own = [design for design in self.designs if design.parameter == name]
        varying = replace(scale, spread=scale.spread * unknown.variation) if unknown else scale
        blocks: list[Block] = [
            LatentBlock.of(d, varying) if d.term else PlainBlock.of(d, scale) for d in own
        ]
        if unknown:
            blocks = [
                _with(b, [replace(p, unknown=unknown.name) for p in b.parameters]) for b in blocks
            ]
        if not (curves := [curve for design in own for curve in design.curves]):
            return Predictor(name, link, tuple(blocks))
        parameters = [p for each in curves for p in self._parameters(each, name, scale, unknown)]
        expression = Expression.total(each.expression for each in curves)
        curve = Curve(expression, tuple(parameters), curves[0].order, curves[0].has_level)
        return Predictor(name, link, tuple(blocks), curve=curve)

    def _parameters(
        self, curve: CurveDesign, owner: str, scale: PredictorScale, unknown: Unknown | None
    ) -> list[Predictor]:
        low, high = self._ends() if curve.has_level else (0.0, 1.0)
        texts, found = curve.defaults(low, high) if low < high else {}, []
        for each in curve.unknowns:
            default = Prior.parse(texts[each.name], each.name) if each.name in texts else None
            if each.slope_of:
                spread = scale.spread / each.slope_of
                own = PredictorScale(0, WIDTH * spread, spread)
                found.append(_as_slopes(self.of(each.name, LINKS["identity"], own, unknown), owner))
            elif any(design.parameter == each.name for design in self.designs):
                predictor = self.of(each.name, LINKS["identity"], _UNIT_SCALE, each)
                found.append(_with_level(predictor, each, default))
            else:
                parameter = Parameter(each.name, default, each.lower, simplex=each.simplex)
                self.constants.append(ConstantBlock(each.name, (parameter,)))
                found.append(Predictor(each.name, LINKS["identity"]))
        return found

    @np.errstate(all="ignore")
    def _ends(self) -> tuple[float, float]:
        """Return about the lowest and the highest outcome, on the link's scale, less any offset."""
        if not self.family.models_mean:
            return -WIDTH, WIDTH
        rows, family = self.family.rows_for_mean(self.rows), self.family.positive_part
        y, trials = family.working(rows.response.typical_values), rows.response.trials
        if family.discrete:
            y = (y + 0.5) / (
                (2 if trials is None else trials + 1) if family.counts_successes else 1
            )
        linked = self.link.forward(y) - rows.offsets.get(MEAN, 0.0)
        linked = linked[np.isfinite(linked)] if np.isfinite(linked).any() else np.zeros(1)
        low, high = float(linked.min()), float(linked.max())
        # A row of 0 or 1 says little of how far its logit may go.
        lacking = 0 if self.link.has_units or family.has_units else max(0, WIDTH - (high - low))
        return low - lacking / 2, high + lacking / 2


def _with(block: Block, parameters: Sequence[Parameter]) -> Block:
    return replace(block, parameters=tuple(parameters))


def _with_coefficients(predictor: Predictor, parameters: Sequence[Parameter]) -> Predictor:
    first, *latent = predictor.blocks
    return replace(predictor, blocks=(_with(first, parameters), *latent))


def _as_slopes(predictor: Predictor, owner: str) -> Predictor:
    """Return the predictor with coefficients that the prior for `*` covers, if it is the mean's."""
    own = predictor.coefficients.parameters
    return _with_coefficients(predictor, [replace(p, is_slope=owner == MEAN) for p in own])


def _with_level(predictor: Predictor, unknown: Unknown, default: Prior | None) -> Predictor:
    """Return the predictor with the unknown's own range and default on its intercept or levels."""
    block = predictor.coefficients
    constant, parameters = block.basis.centring.constant, list(block.parameters)
    if predictor.latent:
        # Effects trade off against the level in a straight line, which a log scale would bend. The
        # curve itself keeps the parameter above any bound.
        unknown = replace(unknown, lower=-np.inf)
        default = unbounded(default) if default and default.name == "lognormal" else default
    for j, each in enumerate(parameters):
        if constant is None:  # A line through the origin has only slopes, of no known size.
            parameters[j] = replace(each, default=None, is_level=True)
        elif constant[j]:
            own = default and replace(default, centred=each.has_origin)
            parameters[j] = replace(each, default=own, lower=unknown.lower, is_level=True)
    return _with_coefficients(predictor, parameters)
