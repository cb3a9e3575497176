"""Which columns have an effect, and which of their values each effect compares."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from credibly.errors import ModelError, did_you_mean, listing, quoted
from credibly.estimates.population import FEW_VALUES
from credibly.estimates.roles import Roles
from credibly.predict.covariates import Covariate
from credibly.stats import weighted

PAIRS = ("reference", "all")
_SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)


@dataclass(frozen=True)
class Term:
    """A column, and the values to compare. With none, each row moves from its own value."""

    name: str
    values: tuple[float, ...] = ()

    def count(self, which: str) -> int:
        """Return the number of contrasts between its values, without listing them."""
        values = len(self.values)
        return max(1, values - 1 if which == "reference" else values * (values - 1) // 2)

    def pairs(self, which: str) -> list[tuple[float, float]]:
        """Return the pairs of values to compare: each with the first, or else every pair."""
        if which == "reference":
            return [(self.values[0], value) for value in self.values[1:]]
        places = sorted(combinations(range(len(self.values)), 2), key=lambda pair: pair[::-1])
        return [(self.values[low], self.values[high]) for low, high in places]


def as_mapping(argument: str, given: Any) -> dict[str, Any]:
    """Return a name, names or a mapping as a mapping, in which a bare name has None."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if odd := [name for name in names if not isinstance(name, str)]:
        raise ModelError(
            f"{argument}= takes a column's name, a list of names or {{name: values}}, not "
            f"{quoted(odd[0])}."
        )
    return dict.fromkeys(names)


def encoded(covariate: Covariate, given: Any, argument: str) -> tuple[float, ...]:
    """Return the user's value or values for a column, each once."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    values = [covariate.encode(value, argument) for value in (given if is_several else [given])]
    if not values:
        raise ModelError(f"{argument}= has no values for {quoted(covariate.name)}. Give some.")
    return tuple(dict.fromkeys(values))


def usual_values(roles: Roles, name: str) -> tuple[float, ...]:
    """Return all of a column's values, or if it has many, its quartiles and outer deciles."""
    covariate = roles.covariates[name]
    if covariate.has_few_values(FEW_VALUES):
        return tuple(roles.levels(name).tolist())
    return observed_quantiles(covariate, _SHARES)


def observed_quantiles(covariate: Covariate, shares: Collection[float]) -> tuple[float, ...]:
    """Return quantiles that rows really have, or the column's extremes if those all tie."""
    between = weighted.quantiles(covariate.values, covariate.weights, np.array(shares))
    distinct = covariate.distinct
    values = np.unique(distinct[np.searchsorted(distinct, between).clip(max=len(distinct) - 1)])
    return tuple((values if len(values) > 1 else distinct[[0, -1]]).tolist())


def terms_of(roles: Roles, given: Any, held: Collection[str], split: Collection[str]) -> list[Term]:
    """Return the terms that were `given`, by default each predictor not `held` or `split`."""
    wanted = as_mapping("terms", given)
    if given is None:
        wanted = dict.fromkeys(n for n in roles.usual_terms if n not in held and n not in split)
    if not wanted:
        raise ModelError(
            f"There is no predictor left to give the effect of. The model has "
            f"{listing(roles.predictors) or 'none'}; credibly.means gives its average outcome."
        )
    terms = []
    for name, values in wanted.items():
        _require_term(roles, name)
        if values is not None:
            term = Term(name, encoded(roles.covariates[name], values, "terms"))
            if len(term.values) < 2:
                raise ModelError(
                    f"An effect compares two different values: terms={{{name!r}: (from, to)}}."
                )
        else:
            levels = roles.levels(name).tolist() if roles.is_discrete(name) else []
            term = Term(name, tuple(levels) if len(levels) > 1 else ())
        if term.values and name in held:
            raise ModelError(
                f"{quoted(name)} cannot be both compared and held at one value. Take it out of "
                "at= or by=."
            )
        terms.append(term)
    return terms


def _require_term(roles: Roles, name: str) -> None:
    if name in roles.predictors or name in roles.only_grouping:
        return
    known = f"The terms are {listing(roles.predictors, most=20) or 'none'}."
    if name in roles.in_offsets:
        raise ModelError(
            f"{quoted(name)} is only in an offset, which is assumed and not estimated. Fix it with "
            f"at=. {known}"
        )
    if name in roles.covariates:
        others = [other for other in roles.design.formula.others if other not in roles.parameters]
        raise ModelError(
            f"{quoted(name)} is only in the formula for {' or '.join(others)}, which does not move "
            f"the mean. Its coefficients are in the fit's summary. {known}"
        )
    inside = [column for column in roles.predictors if column in str(name)]
    hint = " A term is a column, however the formula uses it." if inside else ""
    raise ModelError(
        f"The model has no term {quoted(name)}.{did_you_mean(str(name), roles.predictors)}{hint} "
        f"{known}"
    )
