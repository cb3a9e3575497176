"""Larger bases for a model's smooths: what `nonlinearity` tries where there is a curve already."""

from typing import NamedTuple

import numpy as np

from credibly.advice.checks.finding import Finding, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats
from credibly.formula.nodes import names_in
from credibly.formula.penalised import Spline
from credibly.formula.smooths import SmoothTerm, levels, positions
from credibly.regression.smooths import full_bases
from credibly.rows import MEAN


class LargerBasis(NamedTuple):
    """One of the mean's smooths, with `k` in place of what it `has`."""

    smooth: SmoothTerm
    has: int
    k: int

    @property
    def name(self) -> str:
        return names_in(self.smooth.spec.axes[0])[0]

    def columns(self, fitted: FittedModel) -> Floats | None:
        """Return a basis with the smooth's own knots and others between, which adds few columns."""
        assert fitted.fit is not None
        spec, axes, scope = self.smooth.spec, self.smooth.spline.axes, fitted.fit.frame.scope
        x, (codes, curves) = positions(spec, scope), levels(spec, scope)
        size = self.k * len(curves)
        if size - self.has * len(curves) > fitted.df / 3 or size * fitted.whole.n > 50_000_000:
            return None
        times, is_open = self.k // self.has, len(spec.axes) == 1 and not axes.is_cyclic
        k = self.k - (times - 1) * (is_open and self.k == times * self.has)
        columns = Spline.learn(axes, axes.distinct(x), k).columns(fitted.at_rows(x))
        own = fitted.at_rows(codes * 1.0)[:, None]
        return np.hstack([columns * (own == code) for code in set(codes)])

    def finding(self, fitted: FittedModel, share: float) -> Finding:
        spec, whole = self.smooth.spec, fitted.whole
        # The fit's printout has advised doubling a full basis, and one run should name one size.
        is_full = fitted.fit is not None and self.smooth.number in full_bases(fitted.fit)
        larger = spec.with_k(min(self.k, 2 * self.has) if is_full else self.k)
        return Finding(
            f"The basis of {spec.call} is too small: {fitted.label} bends more sharply than "
            f"k = {self.has} allows, and a larger one accounts for {share:.0%} of what is left "
            "unexplained.",
            "Raise k. The penalty keeps the curve as smooth as the data allow.",
            fitted.remedy(Remedy().remove(spec.call).add(larger)),
            picture=Pattern(self.name, whole.column(self.name).values, whole.residuals),
        )


def larger_bases(fitted: FittedModel) -> list[LargerBasis]:
    """Return bases of twice and four times the size for each of the mean's smooths."""
    if fitted.fit is None or fitted.unit:
        return []
    found = []
    for smooth in fitted.fit.design.blocks.terms_of([MEAN]):
        if isinstance(smooth, SmoothTerm) and not smooth.level:
            has, most = smooth.k, smooth.most_k
            sizes = sorted({min(times * has, most) for times in (2, 4)} - {has})
            found += [LargerBasis(smooth, has, k) for k in sizes]
    return found
