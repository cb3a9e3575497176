"""Which prior each parameter gets: the user's, or a default scaled to the data."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from credibly.errors import PriorError, did_you_mean, listing, quoted
from credibly.priors.curves import rescaled
from credibly.priors.distributions import Prior

OTHERS = "*"


@dataclass(frozen=True)
class Parameter:
    """A parameter that needs a prior. `default` is None if the outcome gives it no scale.

    The prior for `*` covers those that are slopes. One that `has_origin`, such as an intercept,
    changes when the predictors are centred, so its prior says which value it is for. The sds and
    correlations of a random effect `term` are all centred, or else all take `uncentred_default`.
    One that `follows` is constrained to exceed the previous parameter. A threshold is drawn at
    centred predictors, and reported with them at 0.

    One in the formula for a curve's parameter names that as its `unknown`. Unless it `is_level`,
    as an intercept is, its default is in units of the level's prior. The shares of a `simplex` are
    drawn as gamma variables, and reported as parts of their sum.
    """

    name: str
    default: Prior | None
    lower: float = -math.inf
    upper: float = math.inf
    is_slope: bool = False
    has_origin: bool = False
    term: str | None = None
    is_correlation: bool = False
    uncentred_default: Prior | None = None
    follows: bool = False
    is_threshold: bool = False
    # The quantity that its prior is for, where that is not the parameter itself.
    drawn_as: str = ""
    unknown: str | None = None
    is_level: bool = False
    # Its default's scale was estimated from the data, and so is never widened.
    is_learnt: bool = False
    simplex: str | None = None


def find_name(name: str, known: Collection[str]) -> str | None:
    """Return the parameter that `name` means, ignoring spaces, backticks and factors' order."""
    if name in known or name == OTHERS:
        return name

    def bare(text: str) -> list[str]:
        text = text.replace("`", "").replace("(Intercept)", "Intercept")
        return sorted("".join(text.split()).split(":"))

    matches = [option for option in known if bare(option) == bare(name)]
    return matches[0] if len(matches) == 1 else None


def assign(parameters: Sequence[Parameter], given: Mapping[str, str]) -> dict[str, Prior]:
    """Return every parameter's prior. Raise if one that is `given` cannot be used."""
    chosen = _parse(given, names_for_priors(parameters))
    parameters = _with_curve_defaults(parameters, chosen)
    others = [p.name for p in parameters if p.is_slope and p.name not in chosen]
    if OTHERS in chosen:
        if not others:
            raise PriorError(
                "The prior for '*' would not be used: it stands for the coefficients other than "
                "the Intercept that have no prior of their own, and there are none. Remove it."
            )
        chosen |= dict.fromkeys(others, chosen[OTHERS])

    _share_within_matrices(parameters, chosen)
    uncentred = _uncentred_terms(parameters, chosen)

    priors = {}
    for parameter in parameters:
        default = parameter.uncentred_default if parameter.term in uncentred else parameter.default
        prior = chosen.get(parameter.name, default)
        if prior is None:
            raise PriorError(
                "The outcome never varies in the rows used, so there is nothing to explain and the "
                "default priors have no scale. Check the outcome column, or give every prior "
                "yourself."
            )
        prior = replace(prior, centred=prior.centred and parameter.has_origin)
        cut = priors[parameter.name] = prior.within(parameter.lower, parameter.upper)
        if not cut.lower < cut.upper:
            raise PriorError(
                f"{quoted(parameter.name)} lies between {parameter.lower:g} and "
                f"{parameter.upper:g}, where {prior} has no mass. Choose a prior in that range."
            )
    for before, parameter in pairwise(parameters):
        for name in (before.name, parameter.name) if parameter.follows else ():
            if priors[name].lower > -math.inf:
                raise PriorError(
                    f"{quoted(name)} is kept in order with its neighbours, so it cannot have the "
                    f"bounded prior {priors[name]}. Give it one such as normal(0, 5)."
                )
    return priors


def names_for_priors(parameters: Sequence[Parameter]) -> list[str]:
    """Return the names that may have a prior: each parameter's, and each `unknown`."""
    return list(dict.fromkeys(n for p in parameters for n in (p.name, p.unknown) if n))


def _with_curve_defaults(
    parameters: Sequence[Parameter], chosen: dict[str, Prior]
) -> list[Parameter]:
    """Give an unknown's prior to its levels, and return the parameters with defaults to scale."""
    scales: dict[str | None, Prior] = {}
    for level in (each for each in parameters if each.is_level):
        if whole := chosen.get(str(level.unknown)):
            chosen.setdefault(level.name, replace(whole, centred=level.has_origin))
        if prior := level.default or chosen.get(level.name):
            scales.setdefault(level.unknown, prior)

    def scaled(each: Parameter) -> Parameter:
        if each.is_level or (scale := scales.get(each.unknown)) is None:
            return each
        own, uncentred = (rescaled(d, scale) for d in (each.default, each.uncentred_default))
        return replace(each, default=own, uncentred_default=uncentred)

    return list(map(scaled, parameters))


def _share_within_matrices(parameters: Sequence[Parameter], chosen: dict[str, Prior]) -> None:
    by_term: dict[str | None, Prior] = {}
    for parameter in (p for p in parameters if p.name in chosen):
        prior = chosen[parameter.name]
        if (prior.name == "dirichlet") != bool(parameter.simplex):
            raise PriorError(
                f"{quoted(parameter.name)} cannot have the prior {prior}: each share of mo() "
                "takes dirichlet(concentration), and nothing else does."
            )
        if (prior.name == "lkj") != parameter.is_correlation and prior != parameter.default:
            raise PriorError(
                f"{quoted(parameter.name)} cannot have the prior {prior}: correlations of group "
                "effects or of visits take lkj(eta), and nothing else does."
            )
        if parameter.is_correlation and by_term.setdefault(parameter.term, prior) != prior:
            raise PriorError(
                f"{quoted(parameter.name)} has another prior than the other correlations of its "
                "term, and one lkj prior covers them all. Give it once."
            )
    chosen |= {
        p.name: by_term[p.term] for p in parameters if p.is_correlation and p.term in by_term
    }


def _uncentred_terms(parameters: Sequence[Parameter], chosen: Mapping[str, Prior]) -> set[str]:
    """Return the group terms to which the user has given a prior with the predictors at 0."""
    first: dict[str, str] = {}
    for parameter in parameters:
        if parameter.term is not None and parameter.has_origin and parameter.name in chosen:
            other = first.setdefault(parameter.term, parameter.name)
            if chosen[other].centred != chosen[parameter.name].centred:
                raise PriorError(
                    f"Of the priors for {quoted(other)} and {quoted(parameter.name)}, only one is "
                    "centred(...), and they describe the same effects. Write both with it, or "
                    "neither."
                )
    return {term for term, name in first.items() if not chosen[name].centred}


def inherit(
    parameters: Sequence[Parameter], old: Mapping[str, str], new: Mapping[str, str]
) -> tuple[dict[str, str], list[str]]:
    """Return the `old` priors that still apply, updated by the `new`, and the names dropped."""
    known = dict.fromkeys(names_for_priors(parameters))
    replaced = {find_name(name, known) for name in new} - {None}
    kept = {name: text for name, text in old.items() if find_name(name, known) not in replaced}
    dropped = [name for name in kept if find_name(name, known) is None]
    named = replaced | {find_name(name, known) for name in kept}
    if OTHERS in kept and all(p.name in named for p in parameters if p.is_slope):
        dropped.append(OTHERS)
    return {name: text for name, text in kept.items() if name not in dropped} | dict(new), dropped


def _parse(given: Mapping[str, str], known: Sequence[str]) -> dict[str, Prior]:
    chosen: dict[str, Prior] = {}
    lookup = dict.fromkeys(known)
    for name, text in given.items():
        found = find_name(name, lookup)
        if found is None:
            raise PriorError(
                f"There is a prior for {quoted(name)}, but no parameter of that name."
                f"{did_you_mean(name, known)} The model has {listing(known, most=20)}; "
                "'*' stands for all other coefficients."
            )
        if found in chosen:
            raise PriorError(f"There are two priors for {quoted(found)}. Keep one.")
        chosen[found] = Prior.parse(text, name)
    return chosen
