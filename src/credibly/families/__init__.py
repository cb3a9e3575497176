"""Distributions of the outcome, one module each."""

from importlib import import_module

import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, counted, quoted, require_choice
from credibly.families.base import Family
from credibly.families.links import LINKS, Link
from credibly.families.other_names import refuse_known_name
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.quantile import quantile_named
from credibly.families.support import TIMES
from credibly.seeds import Streams

__all__ = [
    "FAMILIES",
    "FOR_OUTCOMES",
    "LINKS",
    "LONG_TAILED",
    "NORMAL",
    "SKEWED",
    "YES_OR_NO",
    "Family",
    "FamilyParameter",
    "Link",
    "ParameterValues",
    "Streams",
    "family_named",
    "require_support",
]

# Each names a module that has a `FAMILY`. The narrowest support comes first, since an error
# suggests the first family that holds the outcome.
_REGISTRY = [
    "bernoulli",
    "negative_binomial",
    "poisson",
    "com_poisson",
    "zero_inflated_poisson",
    "zero_inflated_negative_binomial",
    "hurdle_poisson",
    "hurdle_negative_binomial",
    "beta",
    "ordered_beta",
    "gamma",
    "lognormal",
    "weibull",
    "loglogistic",
    "cox",
    "hurdle_gamma",
    "hurdle_lognormal",
    "gaussian",
    "student_t",
    "contaminated_normal",
    "skew_normal",
    "binomial",
    "beta_binomial",
    "ordinal",
    "categorical",
]
FAMILIES: dict[str, Family] = {
    name: import_module(f"{__name__}.{name}").FAMILY for name in _REGISTRY
}
# The checks compare residuals with these families.
NORMAL, LONG_TAILED, SKEWED = (FAMILIES[name] for name in ("gaussian", "student_t", "skew_normal"))
YES_OR_NO = FAMILIES["bernoulli"]
# Each kind of outcome has a first family to try. A gamma, unlike a lognormal, models the mean.
FOR_OUTCOMES = {
    "two values": FAMILIES["bernoulli"],
    "ratings": FAMILIES["ordinal"],
    "counts": FAMILIES["poisson"],
    "narrow counts": FAMILIES["com_poisson"],
    "spread counts": FAMILIES["negative_binomial"],
    "amounts with zeros": FAMILIES["hurdle_gamma"],
    "shares with ends": FAMILIES["ordered_beta"],
    "times": FAMILIES["cox"],
}


def family_named(name: str) -> Family:
    if isinstance(name, str) and name not in FAMILIES:
        if family := quantile_named(name):
            return family
        refuse_known_name(name, FAMILIES)
    require_choice("family", name, sorted([*FAMILIES, "quantile(q)"]))
    return FAMILIES[name]


def require_support(
    family: Family, y: Floats, trials: Floats | None, label: str, index: pd.Index
) -> None:
    """Raise if the family cannot give some row's outcome, naming the row and a family that can."""
    outside = ~family.support.holds(y)
    if trials is not None:
        outside |= y > trials
    if not outside.any():
        return
    row, count = int(outside.argmax()), int(outside.sum())
    holding = [other for other in FAMILIES.values() if other.support.holds(y).all()]
    own_hurdle = (other for other in holding if isinstance(other.positive, type(family)))
    fitting = next(own_hurdle, holding[0]).name
    remedy = f"Correct the data, or use family={quoted(fitting)}, which takes these values."
    if family.support is TIMES:
        remedy = "Correct the time."
        if y.min() == 0 < y.max():
            remedy += (
                " If it was rounded to 0, give it half the smallest other time, by writing "
                f"pmax({label}, {y[y > 0].min() / 2:g}) in place of {label}."
            )
    if trials is not None:
        remedy = "Correct the data: the outcome counts the successes, and is no share of them."
    raise DataError(
        f"The {family.name} family needs {family.support.words}, but {label} is {y[row]:.10g}"
        + ("" if trials is None else f" of {trials[row]:g} trials")
        + f" in row {quoted(index[row])}"
        + (f" ({counted(count, 'row')} in all)" if count > 1 else "")
        + f". {remedy}"
    )
