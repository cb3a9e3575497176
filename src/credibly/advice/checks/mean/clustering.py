"""Rows that share a label or an ID, and are more alike than the model allows."""

from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from credibly.advice.checks.algebra import as_z
from credibly.advice.checks.column_roles import FEWEST_IDS, is_id
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel, Variable
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy, group_term
from credibly.arrays import Floats, Ints
from credibly.display import significant
from credibly.errors import counted
from credibly.formula.groups import GroupSpec
from credibly.formula.nodes import Binary, Name, columns_of
from credibly.formula.nonlinear import CurveTerm
from credibly.predict.covariates import Covariate
from credibly.rows import MEAN


class _Grouping(NamedTuple):
    """A candidate random effect, in which the coefficient of `z` varies by the groups `codes`.

    A `trend` in an ID's own value is not counted as clustering.
    """

    name: str
    codes: Ints
    z: Floats
    remedy: Remedy
    slope: str | None = None
    trend: Floats | None = None
    is_new: bool = False
    # The parameter of a curve that varies, in which case `z` is eta's slope in it.
    parameter: str | None = None


@Check.of(Part.MEAN, on=("main", "zeros", "groups"), explains=("spatial",), precedes=("visits",))
def clustering(fitted: FittedModel) -> Verdict:
    """Apply an F test of the residuals' means, or slopes, by each of up to 40 groupings."""
    from scipy import sparse

    unused = [*islice(_unused(fitted), 40)]
    every = chain(_slopes(fitted), _cells(fitted), unused, _nested(fitted, unused))
    groupings = [*islice(_in_curve(fitted, fitted.curve, unused) if fitted.curve else every, 40)]
    if not groupings:
        return "the table has no unused column of labels or repeated IDs"
    sums, sizes = [], []
    for grouping in groupings:
        z = fitted.point.direction(grouping.z[:, None])[:, 0]
        sums.append(sparse.csr_array((z, (grouping.codes, np.arange(fitted.n)))))
        sizes.append(np.maximum(np.bincount(grouping.codes, z * z), 1e-300))

    def totals(number: int, residuals: Floats) -> tuple[Floats, Floats]:
        """Return each group's score in each data set, and the residuals' mean square."""
        if (trend := groupings[number].trend) is not None:
            residuals = residuals - trend @ (trend.T @ residuals)
        return sums[number] @ residuals, np.maximum((residuals**2).mean(axis=0), 1e-300)

    def statistic(sets: DataSets) -> Floats:
        results = []
        for number, size in enumerate(sizes):
            scores, variance = totals(number, sets.residuals)
            between = (scores**2 / size[:, None]).sum(axis=0) / variance
            df, rest = len(size) - 1.0, fitted.n - len(size)
            within = np.maximum((fitted.n - between) / rest, 1e-12)
            results.append(as_z(between / df / within, df, rest))
        return np.array(results)

    @cache
    def effect(number: int) -> tuple[float, float]:
        scores, variance = totals(number, fitted.observed.residuals)
        return random_effect(fitted, scores[:, 0], sizes[number], float(variance[0]))

    def harms(number: int) -> bool:
        """Return whether the groups double a coefficient's variance (Moulton, 1986)."""
        if len(size := sizes[number]) < FEWEST_IDS:
            return False
        # By moments, since with few groups maximum likelihood puts their variance far too low.
        scores, fixed = sums[number] @ fitted.residuals, sums[number] @ fitted.basis
        absorbed = np.sum(fixed**2, axis=1)
        excess = np.sum((scores**2 + absorbed) / size) - len(size)
        ratio = excess / max(np.sum(size - absorbed), 1e-9)
        each = (fitted.point.direction(variable.columns) for variable in fitted.variables)
        return any((ratio * ((sums[number] @ x) ** 2).sum(0) > (x**2).sum(0)).any() for x in each)

    def finding(number: int) -> Finding:
        grouping, size = groupings[number], sizes[number]
        scores, variance = totals(number, fitted.observed.residuals)
        ratio = effect(number)[1] * size.sum() / fitted.n
        share = significant(100 * ratio / (1 + ratio), 2)
        subject = f"slopes of {grouping.slope}" if grouping.slope else f"levels of {fitted.label}"
        subject = f"values of {grouping.parameter}" if grouping.parameter else subject
        # Beside known standard errors, this share is not that of the heterogeneity.
        if not (fitted.formula and fitted.formula.se):
            subject += f", which make up {share}% of what is left unexplained"
        means = scores[:, 0] / np.sqrt(size * variance)
        remedy, advice = _mend(fitted, grouping)
        message = (
            f"Rows with the same {grouping.name} are alike: its {len(size):,} groups have their "
            f"own {subject}. The rows hold less information than the model assumes, so intervals "
            "for comparisons across groups may be too narrow."
        )
        x, label = np.arange(1.0, len(size) + 1), "Departure, in standard errors"
        picture = Pattern(f"Each {grouping.name}, in order", x, np.sort(means), label, np.nan)
        return Finding(message, advice, fitted.remedy(remedy), picture)

    names = ", ".join(dict.fromkeys(grouping.name for grouping in groupings))
    return Test(f"by {names}", statistic, lambda number: effect(number)[0], finding, harms)


def _mend(fitted: FittedModel, grouping: _Grouping) -> tuple[Remedy, str]:
    """Return the remedy for a grouping, and the advice that puts it in words."""
    name, remedy = grouping.name, grouping.remedy
    if grouping.parameter:
        return remedy, f"Give each {name} its own {grouping.parameter}."
    advice = f"Give each {name} its own {'slope' if grouping.slope else 'effect'}"
    has_sandwich = fitted.fit and fitted.fit.posterior.sandwich
    if grouping.is_new and has_sandwich and remedy.added() != [Name(name)]:
        return remedy, f"If rows were sampled by {name}, say so: survey=Survey(clusters={name!r})."
    if not grouping.is_new:
        return remedy, f"{advice}."
    if remedy.added() != [Name(name)] and (factor := _splitting_factor(fitted, grouping)):
        remedy = Remedy().add(group_term(Binary("/", Name(name), Name(factor))))
        advice += f", and each {factor} within it"
    advice += (
        f", unless {name} was derived from the outcome. The other effects are then those among "
        f"rows with the same {name}."
    )
    if lacking := int(np.count_nonzero(grouping.z == 0)):
        advice += f" That leaves out the {counted(lacking, 'row')} with no {name}."
    return remedy, advice


def _codes(column: Covariate) -> Ints:
    """Return each row's group, or -1 if it has no label."""
    return pd.factorize(column.values)[0]


def _unused(fitted: FittedModel) -> Iterator[_Grouping]:
    """Yield a grouping for each column of labels or IDs outside the model."""
    rows = np.count_nonzero(np.bincount(fitted.positions))
    for column in fitted.unused_columns:
        values, is_number = column.values, is_id(column)
        if not (column.kind == "label" or is_number):
            continue
        codes, levels = _codes(column), len(column.distinct)
        if not 1 < levels <= 0.75 * min(rows, np.count_nonzero(codes >= 0)):
            continue
        if fitted.is_allowed_for(np.where(codes < 0, codes.max() + 1 + fitted.positions, codes)):
            continue
        # A model that already has a coefficient for each group leaves nothing to find.
        if fitted.absorbs(np.cos(codes * 2.4) - 1) or _restates_the_outcome(fitted, codes):
            continue
        trend = None
        if is_number:  # An effect that is smooth in the number is that of a quantity.
            x = np.nan_to_num((values - np.nanmean(values)) / np.nanstd(values))
            trend = fitted.new_part(x[:, None] ** np.arange(1, np.clip(levels // 5, 1, 3) + 1))
        term = group_term(Name(column.name)) if levels >= FEWEST_IDS else Name(column.name)
        # A row without a label is in no group, so it counts for nothing.
        codes, z = np.maximum(codes, 0), 1.0 * (codes >= 0)
        yield _Grouping(column.name, codes, z, Remedy().add(term), trend=trend, is_new=True)


def _in_curve(
    fitted: FittedModel, curve: CurveTerm, unused: list[_Grouping]
) -> Iterator[_Grouping]:
    """Yield each grouping, unused or the model's own, for each parameter that does not have it."""
    assert fitted.formula is not None
    groups = [g for g in fitted.formula.groups if list(g.factor_columns) == [g.name]]
    for name in dict.fromkeys(group.name for group in groups):
        codes, remedy = _codes(fitted.column(name, True)), Remedy().add(group_term(Name(name)))
        unused = [_Grouping(name, codes, np.ones(fitted.n), remedy), *unused]
    for each in unused:
        taken = {group.parameter for group in groups if group.name == each.name}
        for name in (name for name in curve.names if name not in taken):
            z, remedy = each.z * fitted.point.slopes[name][:, 0], Remedy()
            yield each._replace(
                z=z, remedy=remedy.add(*each.remedy.added(), to=name), parameter=name
            )


def _restates_the_outcome(fitted: FittedModel, codes: Ints) -> bool:
    """Return whether groups are grades of the outcome, or reveal its value, zeros or censoring."""
    if fitted.unit:
        return False
    y, censored = map(fitted.at_rows, (fitted.outcome.values, 1.0 * fitted.outcome.censored))
    facts = pd.DataFrame({"y": y, "zero": y == 0, "censored": censored}, dtype=float)
    groups = facts[codes >= 0].groupby(codes[codes >= 0])
    low, high, is_large = groups.min(), groups.max(), groups.size() >= np.sum(codes >= 0) / 10
    # The pieces of a subject's follow-up have at most one event, and survivors have none.
    if fitted.is_follow_up and (groups["y"].sum().max() <= 1 or (high["y"][is_large] == 0).any()):
        return True
    # A label that only the events have, such as a cause of death, came with the outcome.
    known, unknown = (facts["censored"][rows] for rows in (codes >= 0, codes < 0))
    if known.nunique() == 1 and len(unknown) and (unknown != known.iloc[0]).mean() > 0.5:
        return True
    # Large groups that each have one outcome restate it, as causes of death tell who died.
    if is_large.any() and ((low == high).all() & (low.nunique() > 1)).any():
        return True
    # Grades share out the outcome's range end to end. Real groups overlap, or leave gaps.
    starts, ends = np.sort(low["y"]), np.sort(high["y"])
    gaps, step = starts[1:] - ends[:-1], not (y % 1).any()
    return bool((gaps > 0).all() and np.median(gaps) <= max(step, np.median(ends - starts) / 10))


def _cells_of(codes: Ints, labels: Floats | Ints) -> Ints | None:
    """Return a code for each group and label, or None unless those cells have several rows."""
    cells = pd.factorize(codes * (labels.max() + 1) + labels)[0]
    return cells if 1.5 * (codes.max() + 1) <= cells.max() + 1 <= len(cells) / 2 else None


def _cells_within(fitted: FittedModel, codes: Ints) -> Iterator[tuple[Variable, Ints]]:
    for variable in (each for each in fitted.variables if each.predictor.is_factor):
        if (cells := _cells_of(codes, variable.predictor.values)) is not None:
            yield variable, cells


def _own_groups(fitted: FittedModel) -> list[GroupSpec]:
    groups = fitted.formula.groups if fitted.formula and not fitted.unit else []
    return [group for group in groups if group.parameter == MEAN]


def _single_columns(fitted: FittedModel) -> dict[str, Ints]:
    """Return the codes of each of the mean's groupings that is by one column."""
    names = (g.name for g in _own_groups(fitted) if list(g.factor_columns) == [g.name])
    return {name: _codes(fitted.column(name, True)) for name in dict.fromkeys(names)}


def _in_cells(name: str, factor: str, cells: Ints) -> _Grouping:
    remedy = Remedy().add(group_term(Binary(":", Name(name), Name(factor))))
    return _Grouping(f"{name}:{factor}", cells, np.ones(len(cells)), remedy)


def _cells(fitted: FittedModel) -> Iterator[_Grouping]:
    """Yield each grouping of the model crossed with a factor of three levels or more."""
    for name, codes in _single_columns(fitted).items():
        own = [group for group in _own_groups(fitted) if name in group.factor_columns]
        taken = {column for group in own for column in group.factor_columns}
        taken |= {column for group in own for column in columns_of(group.effects.variables)}
        for variable, cells in _cells_within(fitted, codes):
            if variable.columns.shape[1] > 1 and (factor := variable.predictor.name) not in taken:
                yield _in_cells(name, factor, cells)


def _nested(fitted: FittedModel, unused: list[_Grouping]) -> Iterator[_Grouping]:
    """Yield labels that are nested in the model's groups, as casks a, b, c are in each batch."""
    for name, codes in _single_columns(fitted).items():
        for other in (each for each in unused if each.z.all()):
            cells = _cells_of(codes, other.codes)
            if cells is not None and cells.max() > other.codes.max():
                yield _in_cells(name, other.name, cells)


def _splitting_factor(fitted: FittedModel, grouping: _Grouping) -> str | None:
    """Return the factor whose cells differ within the groups by an F test, as in a split plot."""
    if fitted.unit or fitted.point.discrete or not grouping.z.all():
        return None

    def between(codes: Ints) -> float:
        return float(np.sum(np.bincount(codes, fitted.residuals) ** 2 / np.bincount(codes)))

    best, found = 2.33, None  # Once groups are found, their cells need only a test at 1%.
    for variable, cells in _cells_within(fitted, grouping.codes):
        df = cells.max() - grouping.codes.max() - variable.columns.shape[1]
        rest = fitted.df - grouping.codes.max() - df
        if min(df, rest) > 0:
            within = max(fitted.n - between(cells), 1e-12) / rest
            ratio = (between(cells) - between(grouping.codes)) / df / within
            if (z := float(as_z(ratio, df, rest))) > best:
                best, found = z, variable.predictor.name
    return found


def _slopes(fitted: FittedModel) -> Iterator[_Grouping]:
    """Yield a random slope of each predictor, for each lone random intercept."""
    groups = _own_groups(fitted)
    specials = fitted.terms.specials
    for group in groups:
        name = Name(group.name)
        if group_term(name) not in specials or sum(g.name == group.name for g in groups) > 1:
            continue
        codes = _codes(fitted.column(group.name, as_labels=True))
        for variable in fitted.variables:
            x = variable.columns[:, 0]
            within = x - (np.bincount(codes, x) / np.bincount(codes))[codes]
            varies = np.bincount(codes, within**2) > 1e-12 * np.mean(x * x)
            if variable.columns.shape[1] == 1 and FEWEST_IDS <= varies.sum() < fitted.n / 3:
                remedy = Remedy().remove(group_term(name)).add(group_term(name, variable.node))
                kept = np.where(varies, np.cumsum(varies) - 1, 0)
                z = within * varies[codes]
                yield _Grouping(group.name, kept[codes], z, remedy, str(variable.node))


def random_effect(
    fitted: FittedModel, scores: Floats, sizes: Floats, variance: float
) -> tuple[float, float]:
    """Return the greatest gain from a random effect, and its variance over that of the noise."""

    def gain(ratio: float) -> float:
        explained = (scores**2 * ratio / (1 + ratio * sizes)).sum()
        fit = explained / 2
        if not fitted.point.discrete:
            fit = -fitted.n / 2 * np.log(max(1 - explained / (fitted.n * variance), 1e-12))
        return float(fit - np.log1p(ratio * sizes).sum() / 2)

    coarse = max(np.geomspace(1e-5, 1e5, 21) * fitted.n / sizes.sum(), key=gain)
    ratio = float(max(coarse * np.geomspace(0.35, 1 / 0.35, 21), key=gain))
    return gain(ratio) - 1, ratio
