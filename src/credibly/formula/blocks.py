"""A formula's blocks of columns: each parameter's coefficients, and its latent terms."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from credibly.arrays import Floats
from credibly.columns import BlockDesign, Centring, LatentTerm, term_key
from credibly.errors import FormulaError, quoted
from credibly.formula.centring import CentredColumns, learn_centring, with_plain_means
from credibly.formula.expressions import evaluate_numbers
from credibly.formula.follow_up import units_of_strata
from credibly.formula.frame import NEW_GROUPS, Groups, chosen_groups
from credibly.formula.groups import GroupSpec
from credibly.formula.matrix import INTERCEPT, build_matrix
from credibly.formula.model_formula import Formula
from credibly.formula.values import Scope
from credibly.rows import MEAN, Columns, Response, Rows, Times


@dataclass(frozen=True, eq=False)
class Blocks:
    """A formula's blocks by key: their designs, and the `recipes` of those that are centred."""

    formula: Formula
    designs: dict[str, BlockDesign]
    recipes: dict[str, CentredColumns]

    @classmethod
    def learn(
        cls,
        formula: Formula,
        scope: Scope,
        response: Response,
        times: Times | None,
        reserved: Collection[str],
        centred: bool,
    ) -> tuple["Blocks", Rows]:
        """Learn the blocks from the fitted rows. No coefficient gets a `reserved` name."""
        designs, recipes, columns = {}, {}, {}
        latent = list(_latent_designs(formula, scope, response.observations))
        for key, terms in formula.predictors.items():
            matrix = build_matrix(terms, scope)
            if not matrix.names:
                raise FormulaError(
                    f"{formula} has no coefficient{f' for {key}' * (key != MEAN)}. "
                    "Add a predictor, or remove the 0."
                )
            values, own_terms = matrix.values, (t for t in formula.nonlinear if t.parameter == key)
            curves = tuple(each.learn(scope, response.observations) for each in own_terms)
            # Beside a curve, to centre a column would change what the curve's heights mean.
            if centred and not (key == MEAN and formula.curve):
                recipes[key], centring = learn_centring(key, matrix, scope, response.observations)
            else:
                centring = Centring.unchanged(values, terms.intercept, response.weights)
            names = tuple(formula.coefficient_name(key, name) for name in matrix.names)
            centring = with_plain_means(key, centring, values, scope, response.trials)
            designs[key] = BlockDesign(key, key, key, names, centring, curves=curves)
            columns[key] = Columns(values)
        for design, own in latent:
            designs[design.key], columns[design.key] = design, own
        for spec in (s for s in formula.curves if not designs[s.parameter].has_level):
            raise FormulaError(
                f"{spec.call} has no level of its own, so {formula} needs an intercept. Remove "
                "the 0 or the -1."
            )
        taken = [*reserved, *(name for key in formula.others for name in designs[key].names)]
        names = _distinct(designs[MEAN].names, formula.mean.intercept, taken)
        by_name = units_of_strata(formula, scope, response)
        units = tuple(by_name.get(name, 0.0) for name in names)
        designs[MEAN] = replace(designs[MEAN], names=names, prior_units=units)
        blocks = cls(formula, designs, recipes)
        return blocks, Rows(response, columns, blocks.offsets(scope), times)

    def rows(self, scope: Scope, response: Response, times: Times | None, groups: Groups) -> Rows:
        """Return the same blocks on other rows, with the group terms that `groups` asks for."""
        placed = chosen_groups(self.formula, groups)
        others = chosen_groups(self.formula, True).keys() - placed
        left_out = frozenset(() if groups == NEW_GROUPS else others)
        columns = {
            key: self.columns(key, scope, key not in others)
            for key in self.designs
            if key not in left_out
        }
        return Rows(response, columns, self.offsets(scope), times, left_out)

    def columns(self, key: str, scope: Scope, with_levels: bool = True) -> Columns:
        """Return one block's columns on other rows, and any levels that the rows have in it."""
        if term := self.designs[key].term:
            return Columns(term.values(scope), *(term.codes(scope) if with_levels else ()))
        matrix = build_matrix(self.formula.predictors[key], scope)
        return Columns(
            self.recipes[key].of(matrix, scope) if key in self.recipes else matrix.values
        )

    def terms_of(self, parameters: Collection[str]) -> list[LatentTerm]:
        """Return the latent terms in the formulas of these parameters."""
        return [d.term for d in self.designs.values() if d.term and d.parameter in parameters]

    def offsets(self, scope: Scope) -> dict[str, Floats]:
        """Return each parameter's offset, and the data that any non-linear terms read."""
        inputs = {k: x for each in self.formula.nonlinear for k, x in each.inputs(scope).items()}
        return inputs | {
            name: np.sum([evaluate_numbers(node, scope) for node in nodes], axis=0)
            for name in self.formula.predictors
            if (nodes := self.formula.offsets_of(name))
        }


def _latent_designs(
    formula: Formula, scope: Scope, observations: Floats | None
) -> Iterator[tuple[BlockDesign, Columns]]:
    """Learn each latent term, and yield its design beside its columns in the fitted rows."""
    for number, spec in [*enumerate(formula.groups), *enumerate(formula.curves)]:
        stem = term_key(number) if spec.is_grouping else f"{spec.key or spec.function} {number}"
        for part, found in enumerate(spec.learn(stem, scope, observations)):
            key = stem if spec.is_grouping else f"{stem}.{part}"
            term = replace(found, number=number)
            if isinstance(spec, GroupSpec) and _shares_its_name(spec, formula):
                term = replace(term, name=spec.full_name)
            values = term.values(scope)
            names = term.effects or tuple(f"{term.name}[{j + 1}]" for j in range(values.shape[1]))
            centring = term.centring or Centring.unchanged(values, False, None)
            design = BlockDesign(key, key, spec.parameter, names, centring, term)
            yield design, Columns(values, *term.codes(scope))


def _shares_its_name(spec: GroupSpec, formula: Formula) -> bool:
    """Return whether another term relates the same levels in another way, as (1 | g) does gr(g)."""
    alike = (g for g in formula.groups if (g.name, g.parameter) == (spec.name, spec.parameter))
    return any(other.full_name != spec.full_name for other in alike)


def _distinct(
    names: tuple[str, ...], intercept: bool, reserved: Collection[str]
) -> tuple[str, ...]:
    """Return the names, with backticks around any that is also a parameter of the model."""
    taken = {INTERCEPT, *reserved}
    names = (*names[:intercept], *(f"`{n}`" if n in taken else n for n in names[intercept:]))
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise FormulaError(
            f"Two coefficients would both be named {quoted(name)}. Rename one of their columns."
        )
    return names
