"""From a formula, a table and a family to a model that lacks only the user's priors."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.errors import FormulaError, ModelError, did_you_mean, listing, quoted, require_choice
from credibly.families import (
    FAMILIES,
    LINKS,
    LONG_TAILED,
    Family,
    Link,
    family_named,
    require_support,
)
from credibly.families.support import TIMES
from credibly.fitting.adjustable import require_adjustable
from credibly.fitting.follow_up import adapted_family, has_linked_events, require_room_for_follow_up
from credibly.fitting.frequencies import refuse_survey_weights
from credibly.fitting.gaps import FirstTable, several_tables, with_true_gaps
from credibly.fitting.inputs import read_inputs, require_computable, require_frequencies
from credibly.fitting.partly_known import require_events, require_room_for_additions
from credibly.fitting.request import Request
from credibly.fitting.survey import Survey
from credibly.formula import Design, Formula, Frame, KnownDesign, ParsedFormula
from credibly.formula.correlation import CORRELATIONS
from credibly.formula.nodes import Name
from credibly.missing.imputations import Imputations
from credibly.model import Outline
from credibly.summaries import DRAW_COLUMNS


@dataclass(frozen=True, eq=False)
class Prepared:
    """A model that is built and checked, but not yet drawn from.

    `weights` is a column's name, or has one for each row of the table. With `imputations`, the
    frame holds the values from which imputing starts.
    """

    design: Design
    frame: Frame
    outline: Outline
    weights: Any
    imputations: Imputations | None
    survey: Any


def prepare(
    parsed: ParsedFormula, data: Any, request: Request, known: KnownDesign | None = None
) -> Prepared:
    """Read and check the table, learn its design, and outline the model."""
    family = family_named(request.family)
    link_name = family.links[0] if request.link is None else request.link
    require_choice("link", link_name, family.links)
    link = LINKS[link_name]
    formula, table, weights = read_inputs(
        parsed, (several_tables(data) or [data])[0], request.weights, request.survey or None
    )
    require_room_for_additions(formula, family)
    require_room_for_follow_up(formula, family, link)
    _require_trials(formula, family, request.weights)
    _require_parameters(formula, family)
    formula = _with_room_for_correlation(formula, family, link, weights is not None)
    if weights is not None:
        require_frequencies(weights, table)
    reserved = [*DRAW_COLUMNS, "*", *family.parameter_names]
    linked = [spec.function for spec in [formula.correlation, *formula.groups] if spec]
    reserved += [name for name in linked if name in CORRELATIONS]
    if not family.has_intercept:
        # Columns are coded and centred as with an intercept. Thresholds or a baseline replace it.
        formula = replace(formula, mean=replace(formula.mean, intercept=True))
    are_times = family.support is TIMES
    sampling = request.survey.read(table) if request.survey else None
    first = FirstTable.of(formula, table, data, sampling.weights if sampling else weights, request)
    design, frame = Design.learn(
        formula,
        first.table,
        weights,
        kind=family.kind,
        are_times=are_times,
        reserved=reserved,
        known=known,
        sampling=sampling,
        matrices=request.matrices,
    )
    frame = with_true_gaps(frame, request)
    rows, label = frame.rows, formula.outcome_label
    require_support(family, rows.observed, rows.response.trials, label, frame.index)
    require_events(frame, family)
    if request.survey is None and known is None:
        refuse_survey_weights(frame, request.weights)
        if has_linked_events(frame):
            return _with_robust_intervals(parsed, data, request, str(formula.subject_column))
    require_computable([label], np.abs(family.working(rows.observed)).max(keepdims=True))
    for offset in (rows.offsets[name] for name in formula.predictors if name in rows.offsets):
        require_computable(["the offset"], np.abs(offset).max(keepdims=True))
    for block in design.blocks.designs.values():
        require_computable(list(block.names), block.centring.peaks)
    family = adapted_family(family, design, frame)
    family = family.for_design(rows.response, len(design.coefficients))
    outline = Outline.of(family, link, design.blocks.designs.values(), rows)
    require_adjustable(family, outline.blocks, rows)
    given = request.weights if isinstance(request.weights, str) else weights
    imputations = first.imputations(design, frame)
    return Prepared(design, frame, outline, given, imputations, request.survey)


def _with_robust_intervals(
    parsed: ParsedFormula, data: Any, request: Request, name: str
) -> Prepared:
    """Prepare the model with its subjects as a survey's clusters, as R's cluster() has them."""
    if request.weights is None:
        with suppress(ModelError):
            return prepare(parsed, data, replace(request, survey=Survey(clusters=name)))
    raise ModelError(
        f"One {name} can have several events, which may be alike. Cluster-robust intervals would "
        "allow for that, but cannot go with this model's weights or group terms. Add "
        f"(1 | {Name(name)}), or give survey=False to take the events as independent."
    )


def _require_trials(formula: Formula, family: Family, weights: Any) -> None:
    if formula.trials and family.kind != "trials":
        counting = next(name for name, other in FAMILIES.items() if other.kind == "trials")
        raise FormulaError(f"{formula.left} counts successes in trials. Use family={counting!r}.")
    if family.kind == "trials" and not formula.trials:
        binary = next(name for name, other in FAMILIES.items() if other.kind == "binary")
        outcome, total = formula.outcome, Name(weights if isinstance(weights, str) else "n")
        shares = (
            f" If {outcome} is a share of {total} trials, write round({outcome} * {total}) | "
            f"trials({total}), with no weights."
        )
        raise FormulaError(
            f"The {family.name} family needs each row's trials: {outcome} | trials(n), or "
            f"cbind(successes, failures).{shares} For an outcome of 0 and 1, use family={binary!r}."
        )


def _require_parameters(formula: Formula, family: Family) -> None:
    if formula.offsets and family.kind == "unordered":
        raise FormulaError(
            f"An offset has no meaning in the {family.name} family, where each category has its "
            f"own predictor. Make {formula.offsets[0]} an ordinary term."
        )
    for term in formula.nonlinear if family.kind == "unordered" else ():
        raise FormulaError(
            f"In the {family.name} family each category has a predictor of its own, and "
            f"{term.call} is one curve. Use ordinary terms or s(), or a family for two outcomes."
        )
    in_curve = formula.curve_parameters
    for name in set(in_curve) & {*family.parameter_names, *DRAW_COLUMNS, *CORRELATIONS, "*"}:
        raise FormulaError(
            f"{quoted(name)} has a meaning of its own in a {family.name} model. Give the curve's "
            "parameter another name."
        )
    own = [*family.formula_parameters, *in_curve]
    for name in (name for name in formula.others if name not in own):
        having = [n for n, other in FAMILIES.items() if name in other.formula_parameters]
        raise FormulaError(
            f"The {family.name} family has no parameter {quoted(name)} to give a formula."
            f"{did_you_mean(name, own)} It has {listing(own) or 'none beside its mean'}."
            + f" A formula for {name} needs one of the families {listing(having)}."
            * bool(having)
        )


def _with_room_for_correlation(
    formula: Formula, family: Family, link: Link, has_weights: bool
) -> Formula:
    """Return the formula, which now knows whether its rows have errors to correlate."""
    obstacle = None
    if formula.censoring or formula.se:
        obstacle = f"each row's own error, which {formula.left} does not give"
    elif not (family.normal or family is LONG_TAILED) or not link.is_identity:
        families = [name for name, f in FAMILIES.items() if f.normal or f is LONG_TAILED]
        obstacle = f"the identity link and one of the families {listing(families)}"
    elif others := set(formula.others) - {family.dispersion}:
        obstacle = f"one value of {min(others)} for all rows"
    formula = replace(formula, has_errors=not obstacle)
    if (spec := formula.correlation) and obstacle:
        raise FormulaError(
            f"{spec.call} needs {obstacle}. Drop it, or use (1 | {spec.series}) for rows that are "
            f"alike, or ar({spec.time}, {spec.series}) for a latent series."
        )
    if spec and has_weights:
        raise FormulaError(
            f"A series has one row at each time, so {spec.call} takes no weights. Drop one."
        )
    return formula
