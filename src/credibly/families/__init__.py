"""Distributions of the outcome, one module each."""

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, counted, quoted, require_choice
from credibly.families.base import Draws, Family, Streams
from credibly.families.bernoulli import Bernoulli
from credibly.families.beta import Beta
from credibly.families.binomial import Binomial
from credibly.families.contaminated_normal import ContaminatedNormal
from credibly.families.gamma import Gamma
from credibly.families.gaussian import Gaussian
from credibly.families.links import LINKS, Link
from credibly.families.lognormal import Lognormal
from credibly.families.negative_binomial import NegativeBinomial
from credibly.families.poisson import Poisson
from credibly.families.skew_normal import SkewNormal
from credibly.families.student_t import StudentT
from credibly.families.zero_inflated_negative_binomial import ZeroInflatedNegativeBinomial
from credibly.families.zero_inflated_poisson import ZeroInflatedPoisson

__all__ = [
    "FAMILIES",
    "LINKS",
    "Draws",
    "Family",
    "Link",
    "Streams",
    "family_named",
    "require_support",
]

# Narrowest support first: an error suggests the first family that holds the outcome.
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in [
        Bernoulli(),
        NegativeBinomial(),
        Poisson(),
        ZeroInflatedPoisson(),
        ZeroInflatedNegativeBinomial(),
        Beta(),
        Gamma(),
        Lognormal(),
        Gaussian(),
        StudentT(),
        ContaminatedNormal(),
        SkewNormal(),
        Binomial(),
    ]
}


def family_named(name: str) -> Family:
    require_choice("family", name, sorted(FAMILIES))
    return FAMILIES[name]


def require_support(
    family: Family, y: Floats, trials: Floats | None, label: str, index: pd.Index
) -> None:
    outside = ~family.support.holds(y)
    if trials is not None:
        outside |= y > trials
    if not outside.any():
        return
    row = int(outside.argmax())
    fitting = next(name for name, other in FAMILIES.items() if other.support.holds(y).all())
    count = int(np.count_nonzero(outside))
    raise DataError(
        f"The {family.name} family needs {family.support.words}, but {label} is {y[row]:.10g}"
        + ("" if trials is None else f" of {trials[row]:g} trials")
        + f" in row {quoted(index[row])}"
        + (f" ({counted(count, 'row')} in all)" if count > 1 else "")
        + f". Correct the data, or use family={quoted(fitting)}, which takes these values."
    )
