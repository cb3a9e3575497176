"""A predictor that moves some thresholds of an ordered outcome more than others."""

from dataclasses import replace

import numpy as np

from credibly.advice.checks.algebra import orthonormal
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.mean.added_terms import chi_square_test
from credibly.advice.checks.protocol import Check, Verdict
from credibly.arrays import Floats, Ints
from credibly.errors import quoted
from credibly.predict.covariates import Covariate


@Check.of(Part.MEAN, is_sampled=True)
def proportional_odds(fitted: FittedModel) -> Verdict:
    """Apply the score test of proportional odds to each predictor."""
    if fitted.point.family.kind != "ordered":
        return "this is for ordered categories"
    cuts = _cuts(fitted.point.family.probabilities(fitted.point.parameters).sum(axis=(1, 2)))
    if len(cuts) < 2:
        return "there are too few rows in each category"
    scores = _ThresholdScores(fitted, cuts)
    columns = enumerate(variable.columns for variable in fitted.variables)
    bases = {number: scores.new_part(x) for number, x in columns if x.shape[1] <= 12}
    usable = [number for number, basis in bases.items() if 0 < basis.shape[2] <= fitted.df / 4]
    if not usable:
        return "there is no predictor to test"
    df = np.array([[bases[number].shape[2]] for number in usable])

    def chi_squares(sets: DataSets) -> Floats:
        assert sets.y is not None
        merged = np.searchsorted(cuts, sets.y)
        chosen = [1.0 * (merged == k) for k in range(len(cuts) + 1)]
        totals = (sum(b.T @ rows for b, rows in zip(bases[n], chosen, strict=True)) for n in usable)
        return np.array([np.sum(total**2, axis=0) for total in totals])

    def finding(candidate: int) -> Finding:
        assert fitted.fit is not None
        predictor = fitted.variables[usable[candidate]].predictor
        levels = fitted.fit.design.outcome_levels
        remedy = fitted.other_family(*fitted.point.remedies.get("proportional_odds", ()))
        return Finding(
            f"{predictor.name} does not shift all the categories of {fitted.label} alike: its "
            f"effect changes between being above {quoted(levels[cuts[0]])} and being above "
            f"{quoted(levels[cuts[-1]])}. Its one coefficient is an average, and the "
            "probabilities of single categories are off.",
            f"Use the {remedy.family} family, which gives each category its own effects."
            if remedy
            else "Model the steps that matter one at a time, as yes or no.",
            remedy,
            scores.pattern(predictor, [f"Above {quoted(levels[cut])}" for cut in cuts]),
        )

    names = ", ".join(dict.fromkeys(fitted.variables[number].predictor.name for number in usable))
    return chi_square_test(fitted, f"for {names}", chi_squares, df, finding)


def _cuts(expected: Floats) -> Ints:
    """Return up to four categories to cut after, with enough rows expected between the cuts.

    Merging neighbours keeps the odds proportional, and a rare category makes the test erratic.
    """
    below, cuts, before = np.cumsum(expected), list[int](), 0.0
    least = max(8, below[-1] / 50)
    for code, count in enumerate(below[:-1]):
        if min(count - before, below[-1] - count) >= least:
            cuts, before = [*cuts, code], count
    chosen = np.linspace(0, len(cuts) - 1, min(len(cuts), 4)).round().astype(np.intp)
    return np.array(cuts, np.intp)[chosen]


class _ThresholdScores:
    """The score test of proportional odds, with a line for each merged category of each row."""

    def __init__(self, fitted: FittedModel, cuts: Ints) -> None:
        point, self.y, self.cuts = fitted.point, fitted.point.y, cuts
        chances = map(point.family.probabilities, (point.parameters, point.shifted(-1e-5)))
        self.below, moved = (each[:, :, 0].cumsum(axis=0)[cuts] for each in chances)
        self.slopes = (moved - self.below) / 1e-5
        self.roots = np.sqrt(np.diff(self.below, axis=0, prepend=0, append=1).clip(1e-12))
        own = self._directions(np.ones((fitted.n, 1)))
        self.basis = orthonormal(np.hstack([*own, sum(self._directions(point.x))]))

    def _directions(self, columns: Floats) -> list[Floats]:
        """Return for each cut how the probabilities move, in sds, if `columns` are added to it."""
        directions = []
        for cut, slope in enumerate(self.slopes):
            change = np.zeros_like(self.roots)
            change[cut], change[cut + 1] = slope, -slope
            moved = (change / self.roots)[..., None] * columns
            directions.append(moved.reshape(-1, columns.shape[1]))
        return directions

    def new_part(self, columns: Floats) -> Floats:
        """Return what a row in each category adds to a score: categories x rows x directions."""
        basis = orthonormal(np.hstack(self._directions(columns)[1:]), self.basis)
        return basis.reshape(*self.roots.shape, basis.shape[1]) / self.roots[..., None]

    def pattern(self, predictor: Covariate, names: list[str]) -> Pattern:
        """Return the residuals of passing each cut, along a predictor."""
        below = self.below.clip(0.01, 0.99)
        residuals = (self.below - (self.y <= self.cuts[:, None])) / np.sqrt(below * (1 - below))
        plain, groups = Pattern.along(predictor, residuals.ravel()), np.indices(residuals.shape)[0]
        x = np.tile(plain.x, len(names))
        return replace(plain, x=x, groups=groups.ravel(), group_names=tuple(names))
