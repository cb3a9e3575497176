"""A subject's visits, whose correlations the model's group effects or series do not fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from credibly.advice.checks.column_roles import is_time, visit_ranks
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Test, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Bools, Floats
from credibly.formula.nodes import Name, Node, columns_of, names_in
from credibly.model import LatentBlock
from credibly.predict.covariates import Covariate
from credibly.predict.parameters import with_stationary_sd
from credibly.regression import Fit

_FEWEST_VISITS, _MOST_VISITS = 3, 10
# Fewer subjects cannot estimate a correlation for each pair of visits.
_FEWEST_SUBJECTS, _SUBJECTS_FOR_A_VISIT = 20, 4


@Check.of(Part.MEAN)
def visits(fitted: FittedModel) -> Verdict:
    """Whiten each subject's residuals under the model, and regress each visit on the earlier.

    The test stays valid where subjects drop out because of their earlier outcomes.
    """
    from scipy.special import chdtrc

    if not (fit := fitted.fit) or not fit.model.has_normal_noise:
        return "this is for normal errors"
    model, spec = fit.model, fit.design.formula.correlation
    if model.has_censoring or model.has_se or model.rows.weights is not None:
        return "this is for rows with no censoring, standard errors or weights"
    if spec and not spec.forecasts:
        return "each pair of visits has a correlation of its own"
    panels = list(_panels(fitted, fit))
    if not panels:
        return f"no group of the model has {_FEWEST_SUBJECTS} levels with a few visits each"
    return Test(
        "; ".join(f"{each.visit.name} within {each.subject.name}" for each in panels),
        np.array([len(panels) * chdtrc(each.pairs, each.statistic) for each in panels]),
        lambda number: panels[number].gain,
        lambda number: panels[number].finding(),
        # Where visits are missed, a wrong correlation biases the estimates themselves.
        lambda number: not panels[number].seen.all(),
    )


def _panels(fitted: FittedModel, fit: Fit) -> Iterator["_Panel"]:
    """Yield each column of few visits at which the subjects of some term have one row each."""
    formula = fit.design.formula
    series = formula.correlation.series if formula.correlation else None
    names = [series.name] if series else formula.grouping_columns * (not formula.correlation)
    times = {each.predictor.name: each.predictor for each in fitted.variables}
    others = [
        *fitted.unused_columns,
        *(fitted.column(n) for n in formula.columns if n not in times),
    ]
    times |= {c.name: c for c in others if is_time(c) or visit_ranks(c) is not None}
    for subject in (fitted.column(name, as_labels=True) for name in names):
        for visit in (each for each in times.values() if each.has_few_values(_MOST_VISITS)):
            size, cells = len(visit.distinct), pd.DataFrame({0: subject.values, 1: visit.values})
            is_sized = _FEWEST_VISITS <= size <= _MOST_VISITS
            if not is_sized or cells.isna().any(axis=None) or cells.duplicated().any():
                continue
            panel = _Panel(fitted, fit, subject, visit)
            enough = max(_FEWEST_SUBJECTS, _SUBJECTS_FOR_A_VISIT * size)
            is_repeated = (panel.seen.sum(axis=1) > 1).sum() >= enough
            if is_repeated and panel.terms is not None and panel.seen.sum(axis=0).min() > 2 * size:
                yield panel
                break


@dataclass(frozen=True, eq=False)
class _Panel:
    """A model's rows as a table of subjects x visits, in the order of time."""

    fitted: FittedModel
    fit: Fit
    subject: Covariate
    visit: Covariate

    @cached_property
    def seen(self) -> Bools:
        return self._tabled(np.ones(len(self.fit.model.rows))) > 0

    @property
    def pairs(self) -> int:
        return len(self.visit.distinct) * (len(self.visit.distinct) - 1) // 2

    @cached_property
    def terms(self) -> list[Node] | None:
        """The terms that unstr() would replace, or None if it could not stand for them."""
        formula = self.fit.design.formula
        specs = [formula.groups[block.term.number] for block in self._blocks]
        if any(set(names_in(spec.call)) - {self.subject.name, self.visit.name} for spec in specs):
            return None
        if not all(block.is_exchangeable for block in self._blocks):
            return None
        return [spec.call for spec in [*specs, formula.correlation] if spec] or None

    @cached_property
    def _blocks(self) -> list[LatentBlock]:
        groups, name = self.fit.design.formula.groups, self.subject.name
        own = self.fit.model.mean.groups
        return [block for block in own if name in groups[block.term.number].factor_columns]

    def _tabled(self, values: Floats) -> Floats:
        """Return the fitted rows' values as subjects x visits, with 0 for a missed visit."""
        ranks = visit_ranks(self.visit)
        places = [self.subject.values, self.visit.values if ranks is None else ranks]
        rows, columns = (np.unique(each, return_inverse=True)[1] for each in places)
        table = np.zeros((rows.max() + 1, columns.max() + 1, *values.shape[1:]))
        table[rows, columns] = values[self.fitted.positions]
        return table

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The residuals with the subjects' effects left in, and the model's covariance of them."""
        model, posterior = self.fit.model, self.fit.posterior
        point, rows = posterior.averaged(), model.rows
        at = model.parameters_at(rows.without([b.key for b in self._blocks]), point, 0)
        sigma = np.broadcast_to(with_stationary_sd(model, at.others, point)["sigma"], at.eta.shape)
        sds, unit = self._tabled(sigma[:, 0]), np.eye(self.seen.shape[1])
        covariance = sds[:, :, None] * sds[:, None]
        if linked := model.correlation:
            steps = self._tabled(linked.times.steps)
            covariance *= linked.between(point, steps[:, :, None], steps[:, None])[..., 0]
        else:
            covariance *= unit
        for block in self._blocks:
            z = self._tabled(model.mean.columns_of(block, rows).values)
            root = posterior.blocks[block.key].root
            covariance += z @ np.einsum("ajd,bjd->ab", root, root) @ z.mT / posterior.size
        residuals = self._tabled(model.family.working(rows.observed) - at.eta[:, 0])
        return residuals, covariance + unit * ~self.seen[:, None]

    @cached_property
    def _regressions(self) -> Floats:
        """Each visit's count of rows, and its whitened squares before and after the regression."""
        residuals, covariance = self._moments
        white = np.linalg.solve(np.linalg.cholesky(covariance), residuals[:, :, None])[:, :, 0]
        found = []
        for place, seen in enumerate(self.seen.T):
            earlier, own = white[seen, :place], white[seen, place]
            left = own - earlier @ np.linalg.lstsq(earlier, own)[0]
            found.append([len(own), own @ own, left @ left])
        return np.maximum(found, 1e-300).T

    @property
    def statistic(self) -> float:
        """The likelihood ratio for the correlations, with Bartlett's correction."""
        rows, before, after = self._regressions
        used = (self.fitted.n - self.fitted.df) / len(rows) + np.arange(len(rows)) / 2 + 1
        return float(np.maximum(rows - used, 0) @ np.log(before / after))

    @property
    def gain(self) -> float:
        """What any covariance adds to the log-likelihood, less the parameters that it adds."""
        rows, before, after = self._regressions
        gain = np.sum(before - rows - rows * np.log(after / rows)) / 2
        return float(gain) - (self.pairs + len(rows) - 2)

    def finding(self) -> Finding:
        (residuals, covariance), seen = self._moments, self.seen
        subject, visit = self.subject.name, self.visit.name
        first, second = np.tril_indices(seen.shape[1], -1)[::-1]
        both, squares = seen[:, first] & seen[:, second], covariance.diagonal(axis1=1, axis2=2)
        expected = covariance[:, first, second] / np.sqrt(squares[:, first] * squares[:, second])
        own = residuals / np.sqrt((residuals**2).sum(axis=0) / seen.sum(axis=0))
        # Half the squared difference is 1 less the correlation, with far less noise than a product.
        alike = 1 - (own[:, first] - own[:, second]) ** 2 / 2
        found, wanted = ((x * both).sum(0) / np.maximum(both.sum(0), 1) for x in (alike, expected))
        worst = int(np.argmax(np.abs(found - wanted) * np.sqrt(both.sum(axis=0)) / (1 - wanted)))
        a, b = (self._labels[each[worst]] for each in (first, second))
        message = (
            f"The rows of one {subject} are not alike across {visit} in the way that the model "
            f"assumes. Between {a} and {b}, their residuals have a correlation of about "
            f"{found[worst]:.2f}, and the model gives {wanted[worst]:.2f}. Intervals for "
            f"comparisons across {visit} may be too narrow or too wide"
            + ", and the estimates may be biased by the visits that were missed" * (not seen.all())
            + "."
        )
        advice = f"Give each pair of values of {visit} a correlation, and each its own sigma."
        apart = np.broadcast_to(second - first - 1.0, both.shape)[both]
        ticks = tuple(map(str, range(1, seen.shape[1])))
        label = "Likeness of two rows, beyond the model's"
        picture = Pattern(
            f"Steps apart in {visit}", apart, (alike - expected)[both], label, 0, ticks
        )
        return Finding(message, advice, self._remedy(), picture)

    @property
    def _labels(self) -> list[str]:
        values = np.zeros(len(self.fit.model.rows))
        values[self.fitted.positions] = self.visit.values
        by_visit = np.where(self.seen, self._tabled(values), -np.inf).max(axis=0)
        return [self.visit.describe(value) for value in by_visit]

    def _remedy(self) -> Remedy | None:
        visit, others = Name(self.visit.name), self.fit.design.formula.others
        remedy = (
            Remedy().remove(*self.terms or ()).add(call("unstr", visit, Name(self.subject.name)))
        )
        levels = visit if self.visit.levels else call("factor", visit)
        present = others["sigma"].variables if "sigma" in others else []
        is_free = self.visit.name in columns_of(present)
        return self.fitted.remedy(remedy if is_free else remedy.add(levels, to="sigma"))
