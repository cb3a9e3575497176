"""What a fit's printout says about its setting, its priors and its design."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from credibly.arrays import qr_triangle
from credibly.display import Labels, Text
from credibly.errors import counted, joined, listing, quoted
from credibly.families.support import TIMES
from credibly.fitting import FitRecord
from credibly.fitting.follow_up import strata_parameters
from credibly.fitting.widening import widened_in
from credibly.formula.censored_column import censored_column
from credibly.missing import wording
from credibly.missing.dropped import dropped_rows_caution, imputing_would_help
from credibly.model import Model, PlainBlock
from credibly.priors import Prior, find_name
from credibly.regression.design_words import (
    degrees_in_words,
    design_blocks,
    design_cautions,
    design_in_words,
)
from credibly.regression.smooths import full_bases, straight_parts
from credibly.rows import Rows
from credibly.summaries import Printout, summary_blocks
from credibly.tables import SPELLINGS

_MOST_PRIORS = 12
# A predictor is far from 0 if its mean is this many of its sds away.
_FAR_FROM_ZERO = 5.0


def printout_of(record: FitRecord, summary: pd.DataFrame) -> Printout:
    columns, has_chains = ["mean", "sd", "lower", "upper"], not record.posterior.independent
    unshown = strata_parameters(record.design, record.model)
    summary = summary.drop(index=unshown)
    estimates = summary_blocks(summary, [0.95], "quantile", columns, diagnostics=has_chains)
    estimates += design_blocks(record)
    priors = _prior_entries(record.model, record.request.priors, unshown)
    return Printout(_setting(record), estimates, priors, [Text(note) for note in _notes(record)])


def event_of(record: FitRecord) -> str:
    """Return what a binary outcome's 1 stands for, as the file spells it."""
    words = Labels(spellings=record.frame.table.attrs.get(SPELLINGS, {}))
    return words.spelt(record.design.formula.outcome_label, record.design.event)


def _setting(record: FitRecord) -> list[Text]:
    request, design, model = record.request, record.design, record.model
    family = f"{model.family.name}, {model.link.name} link"
    if model.family.kind == "binary":
        family += f"; the event is {design.formula.outcome_label} = {event_of(record)}"
    for name in design.formula.others:
        family += f"; {model.predictor(name).link.name} link for {name}"
    if model.family.has_categories:
        first, *rest = names = [quoted(level) for level in design.outcome_levels]
        family += (
            f"; {' < '.join(names)}"
            if model.family.kind == "ordered"
            else f"; {', '.join(rest)} against {first}"
        )
    if design.formula.se:
        family += f"; known standard errors, {design.formula.se}"
    rows, censoring = record.frame.describe_rows(), record.frame.describe_censoring()
    if (sampled := design_in_words(record)) and record.frame.sampling:
        sampled += f"; {degrees_in_words(record)}"
    elif model.rows.weights is not None:
        rows += f"; weighted to {counted(model.rows.weights.sum(), 'observation')}"
    if record.imputations:
        rows += f"; {wording.in_brief(record.imputations)}"
    levels = {block.term.name: len(block.term.levels) for block in model.groups}
    groups = ", ".join(f"{name} ({counted(count, 'level')})" for name, count in levels.items())
    source = "the priors alone" if request.prior_only else f"the {record.posterior.engine} engine"
    draws = f"{counted(request.chains, 'chain')} of {request.draws:,}, from {source}"
    return [
        Text(family, "Family"),
        Text(rows, "Rows"),
        *([Text(sampled, "Design")] if sampled else []),
        *[Text(", ".join(censoring), "Outcome")] * bool(censoring),
        *[Text(groups, "Groups")] * bool(groups),
        Text(f"{draws}; seed {request.seed}", "Draws"),
    ]


def _prior_entries(model: Model, given: Mapping[str, str], unshown: list[str]) -> list[Text]:
    """Return a line for each prior. Of many coefficients, only the first few are listed."""
    own = {find_name(name, model.priors) for name in given}
    parameters = model.layout.parameters
    shrunk = model.shrinkage.units if model.shrinkage else {}
    slopes = [each.name for each in parameters if each.is_slope and each.name not in shrunk]
    listed = [name for name in slopes if name not in unshown]
    hidden = {*unshown, *(listed[_MOST_PRIORS:] if len(listed) > _MOST_PRIORS + 1 else ())} - own
    blocks = (each.coefficients for each in model.predictors if each.blocks)
    intercepts = {
        b.names[0] for b in blocks if b.basis.centring.intercept and 0 in b.basis.additions
    }
    intercepts |= {each.name for each in parameters if each.is_threshold and (slopes or shrunk)}
    lines, widened = [], widened_in(model)
    drawn_as = {each.name: each.drawn_as for each in parameters}
    # One prior covers a whole matrix of correlations, so a large one gets a single line.
    pairs = [p.name for p in (model.correlation.parameters if model.correlation else ()) if p.term]
    skipped = {*hidden, *shrunk, *pairs[1:]}
    titles = {name: f"every {name.partition(':')[0]}:a,b)" for name in pairs[:1] if pairs[1:]}
    for name in (name for name in model.priors if name not in skipped):
        prior = model.priors[name]
        remarks = [prior.rounded(), *_cut(prior)]
        if prior.centred or name in intercepts:
            remarks.append("at centred predictors")
        remarks += [f"on its {drawn_as[name]}"] * bool(drawn_as.get(name) and prior.name != "lkj")
        is_default = own.isdisjoint(pairs if name in pairs else [name]) and not (
            "*" in own and name in slopes
        )
        origin = " (default, widened for a large effect)" if name in widened else " (default)"
        lines.append(f"{titles.get(name, name)} ~ {', '.join(remarks)}{origin * is_default}")
    baselines = model.family.baseline_names
    if baselines and not own & set(baselines):
        later = [name for name in baselines if not name.endswith("[1]")]
        lines = [line for line in lines if line.partition(" ~ ")[0] not in later]
        lines = [re.sub(r"^(.*baseline)\[1\] ~", r"each \1[k] ~", line) for line in lines]
    if model.shrinkage:
        shared, meaning = model.priors[next(iter(shrunk))], model.shrinkage.prior.described()
        lines.append(
            f"{len(shrunk):,} coefficients ~ {shared.rounded()}, on standardised columns; {meaning}"
        )
    if hidden:
        lines.append(f"and {len(hidden):,} more, in .priors")
    return [Text(line, " " if number else "Priors") for number, line in enumerate(lines)]


def _cut(prior: Prior) -> list[str]:
    whole = prior.within(-np.inf, np.inf)
    above = [f"above {prior.lower:g}"] * (prior.lower > whole.lower)
    return above + [f"below {prior.upper:g}"] * (prior.upper < whole.upper)


def _notes(record: FitRecord) -> list[str]:
    design, model, notes = record.design, record.model, []
    formula = design.formula
    if (
        formula.outcome_label not in formula.outcome_columns
        and not design.outcome_levels
        and model.family.kind != "binary"
    ):
        notes.append(f"Estimates, predictions and scores are on the scale of {formula.outcome}.")
    column, falls = censored_column(formula, record.frame.scope)
    if falls:
        notes.append(
            f"The censoring codes describe {column}. {formula.outcome} falls as that rises, so it "
            "is censored on the other side."
        )
    if model.rows.response.rounded is not None:
        notes.append(
            "Many events share their times, so each is taken to have happened by its recorded "
            "time, and after the one before."
        )
    if model.family.has_baseline:
        notes.append(
            "Coefficients are log hazard ratios: above 0, the event comes sooner. baseline[k] is "
            "the log of time x hazard at the k-th knot, with the predictors at their means."
        )
    elif model.family.support is TIMES and formula.censoring:
        notes.append("Coefficients are log ratios of times: above 0, the event comes later.")
    if model.family.causes:
        notes.append(
            "Each cause has its own coefficients, among those who have had no event. They do not "
            "say how its incidence changes, which effects gives with times=."
        )
    for call in formula.strata:
        count = len(design.learnt[f"levels of {call}"])
        notes.append(
            f"Each of the {count:,} levels of {call} has its own baseline hazard. Their "
            "parameters are in .summary()."
        )
    terms = formula.over_time.variables if formula.over_time else ()
    if changing := [str(node) for node in terms if node not in formula.strata]:
        notes.append(
            f"The hazard ratios of {joined(changing)} change with time. A plain coefficient is "
            "the average over the events' times. The tv[j] shape its course."
        )
    if correlation := design.formula.correlation:
        notes.append(correlation.note(design.learnt))
        notes += [correlation.student_in_words] * (not model.family.normal)
    notes += filter(None, (spec.note(design.learnt) for spec in formula.latent))
    dates = [name for name, kind in design.kinds.items() if kind == "date"]
    if dates := [name for name in dates if name in formula.predictor_columns]:
        notes.append(f"Dates in {listing(dates)} count days since 1970-01-01.")
    notes += [each.note for each in formula.nonlinear if each.note]
    notes += [*straight_parts(record), *design_warnings(record), *record.model.assumptions]
    if record.imputations and not record.request.prior_only:
        notes += wording.notes(record.imputations, model, record.posterior)
    if caution := dropped_rows_caution(record.frame):
        remedy = " To use the rows that lack only predictors, give impute=True."
        notes.append(f"Caution: {caution}{remedy * imputing_would_help(record.frame)}")
    notes += design_cautions(record)
    if record.dropped_priors:
        notes.append(
            f"The prior for {listing(record.dropped_priors)} was dropped: this model has no such "
            "parameter."
        )
    return notes


def design_warnings(record: FitRecord) -> list[str]:
    """Return a note for each estimate that the design decides, and not the data."""
    notes = list(record.posterior.notes)
    for block in (each.coefficients for each in record.model.predictors if each.blocks):
        constant, collinear = _unidentified(block, record.frame.rows)
        if constant:
            notes.append(
                f"{listing(constant)} never varies in these rows, so its coefficient comes only "
                "from the prior."
            )
        is_wide = record.model.shrinkage and len(block.names) > len(record.model.rows)
        if collinear and not is_wide:
            notes.append(
                f"The columns {listing(collinear)} are collinear: only the prior separates their "
                "coefficients. Predictions for rows like these are not affected."
            )
    return [*notes, *_slopes_anchored_at_zero(record), *full_bases(record).values()]


def _slopes_anchored_at_zero(record: FitRecord) -> Iterator[str]:
    """Warn of uncentred random slopes, which tie the groups together far from the data."""
    for block in (block for block in record.model.groups if not block.basis.additions):
        z, sds = record.model.rows.columns[block.key].values, block.basis.centring.sds
        for j in np.flatnonzero((np.abs(z.mean(axis=0)) > _FAR_FROM_ZERO * sds) & (sds > 0)):
            name, group = block.term.effects[j], block.term.name
            yield (
                f"This formula or its priors hold the lines of each {group} together where {name} "
                f"is 0. That is far from the data, so their slopes can hardly differ. Unless that "
                f"is meant, centre {name} in the group term."
            )


def _unidentified(block: PlainBlock, rows: Rows) -> tuple[list[str], list[str]]:
    """Return the names of the constant columns, and of the collinear ones."""
    centring, names = block.basis.centring, np.array(block.names, dtype=object)
    is_constant = centring.peaks == 0
    if centring.intercept or centring.absorbed is not None:
        is_constant[list(centring.never_varies)] = True
    rest = np.flatnonzero(~is_constant)
    is_constant[: centring.intercept] = False
    if not len(rest):
        return list(names[is_constant]), []
    x, units = rows.columns[block.source].values[:, -len(names) :], centring.sizes[rest]
    triangle = qr_triangle(x, lambda _, part: part[:, rest] / units)
    _, d, right = np.linalg.svd(triangle, full_matrices=False)
    seen = (right[d > 1e-9 * d[0]] ** 2).sum(axis=0)
    return list(names[is_constant]), list(names[rest[seen < 1 - 1e-8]])
