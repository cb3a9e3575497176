"""From a design's blocks and a family to a model."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from credibly.columns import BlockDesign
from credibly.errors import FormulaError, PriorError, quoted
from credibly.families import Family, FamilyParameter, Link
from credibly.model.blocks import Block, ConstantBlock
from credibly.model.correlation import CORRELATIONS
from credibly.model.curves import Predictors
from credibly.model.description import Model, ParameterLayout
from credibly.model.predictor import Predictor
from credibly.model.scale import OutcomeScale
from credibly.model.shared import with_shared_blocks
from credibly.model.shrinkage import with_shrinkage
from credibly.priors import Parameter, assign
from credibly.rows import MEAN, OVER_TIME, Rows
from credibly.stats import weighted


@dataclass(frozen=True, eq=False)
class Outline:
    """A model that lacks only the user's priors, which can be matched to its `parameters`."""

    family: Family
    predictors: tuple[Predictor, ...]
    blocks: tuple[Block, ...]
    rows: Rows
    scale: OutcomeScale

    @classmethod
    def of(
        cls, family: Family, link: Link, designs: Iterable[BlockDesign], rows: Rows
    ) -> "Outline":
        scale = OutcomeScale.of(rows, family, link)
        designs = _for_family(list(designs), family)
        builder = Predictors(designs, family, link, rows)
        predictors, constants = [builder.of(MEAN, link, scale.predictor)], []
        for each in family.parameters(scale.noise):
            if rows.response.se is not None and each.name == family.dispersion:
                predictors.append(Predictor(each.name, each.link, is_known=True))
                continue
            own_scale = each.scale or (scale.predictor if each.prefix else None)
            if own_scale is None or all(design.parameter != each.name for design in designs):
                predictors.append(Predictor(each.name, each.link))
                constants.append(_constant(each, rows))
                continue
            level = own_scale.level
            if each.name in rows.offsets:
                level -= float(weighted.mean(rows.offsets[each.name], rows.response.observations))
            predictors.append(builder.of(each.name, each.link, replace(own_scale, level=level)))

        predictors = with_shared_blocks(predictors)
        own, predictors = tuple(predictors), _with_inner(predictors)
        groups = dict.fromkeys(block for each in predictors for block in each.groups)
        blocks = (
            *(each.coefficients for each in predictors if each.blocks),
            *builder.constants,
            *(ConstantBlock(parameter.name, (parameter,)) for parameter in constants),
            *([CORRELATIONS[rows.times.kind].at(rows.times)] if rows.times else []),
            *(b for each in predictors for b in each.latent if not b.term.is_grouping),
            *sorted(groups, key=lambda block: block.term.number),
        )
        _require_distinct(name for block in blocks for name in block.names)
        return cls(family, own, blocks, rows, scale)

    @property
    def parameters(self) -> list[Parameter]:
        return [parameter for block in self.blocks for parameter in block.parameters]

    def with_priors(self, given: Mapping[str, str]) -> Model:
        """Return the model in which each parameter has its `given` prior, or else its default."""
        priors = assign(self.parameters, given)
        link = self.predictors[0].link
        for prior in (each for each in priors.values() if each.is_shared):
            if any(each.curve for each in self.predictors):
                raise PriorError(
                    f"{prior} shrinks the coefficients of a linear model, and cannot go with a "
                    "curve or mo(). Use a prior such as student_t(3, 0, 1)."
                )
        priors, shared = with_shrinkage(
            priors, self.blocks, self.family, link, self.rows, self.scale
        )
        blocks = {block.key: block.under(priors) for block in (*self.blocks, *shared)}
        predictors = tuple(_with_inner([each.with_blocks(blocks) for each in self.predictors]))
        layout = ParameterLayout(tuple(blocks.values()), predictors[0].coefficients)
        model = Model(self.family, predictors, layout, priors, self.rows, self.scale)
        return replace(model, rows=model.converted(self.rows))


def _with_inner(predictors: list[Predictor]) -> list[Predictor]:
    return [*predictors, *(inner for each in predictors for inner in each.inner)]


def _for_family(designs: list[BlockDesign], family: Family) -> list[BlockDesign]:
    """Drop an intercept that the family lacks, and copy the blocks that parameters share."""
    if not family.has_intercept or any(curve.has_level for curve in designs[0].curves):
        designs = [each.without_intercept() if each.key == MEAN else each for each in designs]
    designs = [each.without_intercept() if each.key == OVER_TIME else each for each in designs]
    sharing = [(MEAN, MEAN, family.prefix)] * bool(family.prefix)
    sharing += [(p.source, p.name, p.prefix) for p in family.parameters(1) if p.prefix]
    terms = sum(each.term.is_grouping for each in designs if each.term)
    sources = [source for source, _, _ in sharing]
    return [each for each in designs if each.parameter not in sources] + [
        each.shared_with(parameter, prefix, sources[:place].count(source) * terms)
        for place, (source, parameter, prefix) in enumerate(sharing)
        for each in designs
        if each.parameter == source
    ]


def _constant(each: FamilyParameter, rows: Rows) -> Parameter:
    default = each.default
    if default and (each.is_threshold or each.is_baseline) and MEAN in rows.offsets:
        location, width = default.arguments
        offset = float(weighted.mean(rows.offsets[MEAN], rows.weights))
        location += offset if each.is_threshold else -offset
        default = replace(default, arguments=(location, width))
    return Parameter(
        each.name,
        default,
        each.lower,
        each.upper,
        follows=each.follows,
        is_threshold=each.is_threshold,
    )


def _require_distinct(names: Iterable[str]) -> None:
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        remedy = "Rename one of the columns that it comes from."
        if name.startswith("sd(") and name.endswith("Intercept)"):
            remedy = (
                "(x | g) includes an intercept: write (1 + x | g) alone, or (1 | g) + (0 + x | g)."
            )
        raise FormulaError(f"The formula has {quoted(name)} twice. {remedy}")
