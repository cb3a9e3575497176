"""Larger bases for a model's smooths: what `nonlinearity` tries where there is a curve already."""

from typing import NamedTuple

from credibly.advice.checks.finding import Finding, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.remedy import Remedy
from credibly.arrays import Floats
from credibly.formula.latent import LargerBasis, LatentSpec
from credibly.formula.nodes import names_in
from credibly.regression.smooths import full_bases
from credibly.rows import MEAN


class Enlargement(NamedTuple):
    """One of the mean's curves, with its `number` among the formula's, and a larger `basis`."""

    spec: LatentSpec
    number: int
    basis: LargerBasis

    @property
    def name(self) -> str:
        return names_in(self.spec.variables[0])[0]

    def columns(self, fitted: FittedModel) -> Floats | None:
        """Return the larger basis, or None if the rows or the memory are too few for it."""
        has, k, curves, columns, _ = self.basis
        if (k - has) * curves > fitted.df / 3 or k * curves * fitted.whole.n > 50_000_000:
            return None
        return columns(fitted.positions)

    def finding(self, fitted: FittedModel, share: float) -> Finding:
        call, basis, whole = self.spec.call, self.basis, fitted.whole
        # The fit's printout has advised doubling a full basis, and one run should name one size.
        is_full = fitted.fit is not None and self.number in full_bases(fitted.fit)
        larger = basis.with_k(min(basis.k, 2 * basis.has) if is_full else basis.k)
        return Finding(
            f"The basis of {call} is too small: {fitted.label} bends more sharply than "
            f"k = {basis.has} allows, and a larger one accounts for {share:.0%} of what is left "
            "unexplained.",
            "Raise k. The penalty keeps the curve as smooth as the data allow.",
            fitted.remedy(Remedy().remove(call).add(larger)),
            picture=Pattern(self.name, whole.column(self.name).values, whole.residuals),
        )


def larger_bases(fitted: FittedModel) -> list[Enlargement]:
    """Return the larger bases that the mean's curves offer."""
    if fitted.fit is None or fitted.unit:
        return []
    return [
        Enlargement(spec, number, basis)
        for number, spec in enumerate(fitted.fit.design.formula.curves)
        if spec.parameter == MEAN
        for basis in spec.larger_bases(fitted.fit.frame.scope)
    ]
