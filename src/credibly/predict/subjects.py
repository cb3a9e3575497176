"""Scores of whole subjects, whose rows cluster() ties together.

A subject's likelihood is the product of its rows', so it is the same however its time is cut up.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints, blocks_of
from credibly.families.censoring import log_lik
from credibly.model import LatentBlock
from credibly.predict.model_predictions import ModelPredictions
from credibly.predict.predictions import FamilyDistribution, Predictions, Refits

# A frailty is integrated over so many prior sds, in steps of so many of the least posterior sd.
_REACH, _STEP = 6.0, 1.4


def by_subject(predictions: Predictions) -> Predictions:
    """Return the predictions with a row for each subject, or as they are if rows are subjects."""
    codes = predictions.outcome.subjects
    # A survey's clusters hold whole subjects, and are left out in their place.
    if codes is None or predictions.outcome.sampling or len(np.unique(codes)) == len(codes):
        return predictions
    assert isinstance(predictions, ModelPredictions)
    return SubjectPredictions(predictions, is_left_out=predictions.fitted_by is not None)


@dataclass(frozen=True, eq=False)
class _Whole(FamilyDistribution):
    """The distribution of each subject's last row, but with the density of all its rows."""

    total: Floats

    def log_density(self, y: Floats) -> Floats:
        return self.total


@dataclass(frozen=True, eq=False)
class _SubjectRefits:
    rows: Refits
    codes: Ints
    folds: Ints | None = None

    def without(self, positions: Ints) -> Predictions:
        found = self.rows.without(np.flatnonzero(np.isin(self.codes, positions)))
        assert isinstance(found, ModelPredictions)
        return SubjectPredictions(found, is_left_out=True)


class SubjectPredictions(Predictions):
    """The log-likelihoods of the subjects of some `rows`, in the order of their first rows.

    `codes` has each row's subject. One that `is_left_out` has its own frailty integrated out.
    """

    def __init__(self, rows: ModelPredictions, is_left_out: bool) -> None:
        shared = "chains draws seed fitted_by trouble caveat independent_draws prior_only"
        shared += " has_slow_refits"
        vars(self).update({name: getattr(rows, name) for name in shared.split()})
        own, name = rows.outcome, rows.frame.formula.subject_column
        assert own.subjects is not None
        self.rows, self.is_left_out, self.codes = rows, is_left_out, pd.factorize(own.subjects)[0]
        self.order, self.sizes = np.lexsort((own.values, self.codes)), np.bincount(self.codes)
        self.ends = self.sizes.cumsum()
        first, last = self.order[self.ends - self.sizes], self.order[self.ends - 1]
        self.table, self.usable = rows.table[rows.usable].iloc[first], np.ones(len(first), bool)
        self.outcome = replace(
            own.of_rows(last),
            index=pd.Index(self.table[name]),
            entry=None if own.entry is None else own.entry[first],
            log_jacobian=None
            if own.log_jacobian is None
            else np.bincount(self.codes, own.log_jacobian) * 1.0,
            unit="subject",
        )
        self.refits = rows.refits and _SubjectRefits(rows.refits, self.codes)
        if self._frailty is not None and len(rows.model.groups) == 1:
            self.caveat = None

    @cached_property
    def _frailty(self) -> LatentBlock | None:
        """The one group term, of one effect, that has a level for each subject."""

        def is_own(block: LatentBlock) -> bool:
            if not (self.is_left_out and block.is_exchangeable and block.term.width == 1):
                return False
            return np.array_equal(
                pd.factorize(self.rows.rows.columns[block.key].levels)[0], self.codes
            )

        found = [block for block in self.rows.model.groups if is_own(block)]
        return found[0] if len(found) == 1 and found[0] in self.rows.model.mean.blocks else None

    def distributions(self, span: slice) -> Iterator[tuple[slice, FamilyDistribution]]:
        for block in blocks_of(span, self.draws * -(-len(self.codes) // len(self.sizes))):
            yield block, self.of_rows(np.arange(block.start, block.stop))

    def of_rows(self, rows: Ints) -> FamilyDistribution:
        sizes = self.sizes[rows]
        ends = sizes.cumsum()
        members = self.order[np.arange(ends[-1]) + np.repeat(self.ends[rows] - ends, sizes)]
        each = self.rows.of_rows(members)
        if self._frailty is None:
            total = np.add.reduceat(
                each.log_density(self.rows.outcome.values[members]), ends - sizes
            )
        else:
            total = self._integrated(self._frailty, members, ends - sizes)
        return _Whole(each.family, each.parameters.of_rows(ends - 1), each.streams, total)

    @np.errstate(all="ignore")
    def _integrated(self, frailty: LatentBlock, members: Ints, starts: Ints) -> Floats:
        """Return the subjects' log-likelihoods over their frailties, by the trapezoid rule."""
        model, posterior, rows = self.rows.model, self.rows.posterior, self.rows.rows[members]
        at = model.parameters_at(rows.without([frailty.key]), posterior, self.seed)
        sds = rows.columns[frailty.key].values * posterior.blocks[frailty.key].root[0, 0]
        assert at.bounds is not None
        # Each event adds about one over the square of the noise to a frailty's precision.
        ratios = np.quantile(np.abs(sds / model.family.noise_in_eta(at)), 0.95, axis=1)
        information = np.add.reduceat(np.isfinite(at.bounds[:, 1]) * ratios**2, starts).max()
        step = min(_STEP / np.sqrt(1 + information), 0.5)
        nodes = step * np.arange(-(_REACH // step), _REACH // step + 1)
        total = np.full((len(starts), self.draws), -np.inf)
        for node in nodes:
            each = log_lik(
                model.family, rows.observed[:, None], replace(at, eta=at.eta + node * sds)
            )
            total = np.logaddexp(
                total, np.fmax(np.add.reduceat(each, starts), -np.inf) - node**2 / 2
            )
        return total - np.log(np.exp(-(nodes**2) / 2).sum())
