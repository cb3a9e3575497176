"""What a table or a paragraph needs to know of a fit, in a reader's words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from credibly.display import Labels
from credibly.errors import ModelError
from credibly.estimates.scales import Scale
from credibly.foreign import ForeignFit
from credibly.model import Predictor
from credibly.regression import Fit
from credibly.tables import SPELLINGS

AnyFit = Fit | ForeignFit
Fits = AnyFit | Mapping[str, AnyFit] | Sequence[AnyFit]


def named(fits: Fits, caller: str) -> dict[str, AnyFit]:
    """Return the fits by name. Those without one go by their formulas."""
    given: Any = list(fits.values()) if isinstance(fits, Mapping) else fits
    models = list(given) if isinstance(given, list | tuple) else [given]
    if not models or not all(isinstance(fit, AnyFit) for fit in models):
        raise ModelError(
            f"{caller} takes a result of credibly.fit, or several: {{'small': a, 'big': b}}."
        )
    names = list(map(str, fits)) if isinstance(fits, Mapping) else [f.formula for f in models]
    if len(set(names)) < len(names):
        families = [getattr(fit, "family", None) for fit in models]
        tags = families if len(set(families)) == len(names) else range(1, len(names) + 1)
        names = [f"{name} ({tag})" for name, tag in zip(names, tags, strict=True)]
    return dict(zip(names, models, strict=True))


def labels_for(
    fits: Iterable[AnyFit], labels: object, units: object, also: Iterable[str] = ()
) -> Labels:
    """Check `labels=` and `units=` against the fits' columns and outcomes, and the names `also`."""
    known = list(also)
    spellings: dict[str, dict[str, str]] = {}
    for fit in fits:
        if isinstance(fit, Fit):
            known += [fit.design.formula.outcome_label, *fit.frame.used_table.columns]
            spellings |= fit.frame.table.attrs.get(SPELLINGS, {})
        else:
            known.append(fit.outcome.label)
    return replace(Labels.checked(labels, units, known), spellings=spellings)


class Ratios(NamedTuple):
    """What the coefficients are the logarithms of, and the log of their base."""

    meaning: str
    log_of_base: float = 1.0


def exponentiated(fit: AnyFit) -> Ratios | None:
    """Return what the exponentials of the coefficients are, if they are anything."""
    if not isinstance(fit, Fit) or fit.design.formula.curve:
        return None
    family, link = fit.model.family, fit.model.link
    if family.scale_of_eta(link) != "identity":
        meaning = family.ratios(link, bool(fit.design.formula.offsets))
        return Ratios(meaning) if meaning else None
    scale, label = Scale.of(fit, "ratio"), fit.design.formula.outcome_label
    if fit.model.has_se:
        return Ratios(f"ratios, taking {label} to be the logarithm of one", scale.log_of_base)
    if scale.average != "geometric mean":
        return None
    is_column = scale.outcome in fit.design.formula.outcome_columns
    of = "" if is_column else f" of {scale.outcome}"
    return Ratios(
        f"ratios of {family.quantile_in_words or 'geometric mean'}s{of}", scale.log_of_base
    )


def event_in_words(outcome: str, event: str) -> str:
    """Return an event as `sick = 'yes'`, or for I(y > 3) being true, as `y > 3`."""
    is_test = event == "true" and without_i(outcome) != outcome
    return without_i(outcome) if is_test else f"{outcome} = {event}"


def without_i(outcome: str) -> str:
    """Return `a/b` for the outcome `I(a/b)`, whose I() is there only for the formula's parser."""
    if not (outcome.startswith("I(") and outcome.endswith(")")):
        return outcome
    depths = accumulate((c == "(") - (c == ")") for c in outcome[2:-1])
    return outcome[2:-1] if min(depths, default=0) >= 0 else outcome


def other_formulas(fit: Fit) -> list[Predictor]:
    """Return the predictors that follow a semicolon."""
    return [fit.model.predictor(name) for name in fit.design.formula.others]


def observations(fit: AnyFit) -> int:
    """Return the rows, each as often as its weight says."""
    weights = fit.model.rows.weights if isinstance(fit, Fit) else fit.outcome.weights
    return fit.n if weights is None else round(weights.sum())


def group_sizes(fit: AnyFit) -> dict[str, int]:
    blocks = fit.model.groups if isinstance(fit, Fit) else []
    return {block.term.name: len(block.term.levels) for block in blocks}


def doubts(fit: AnyFit) -> list[str]:
    """Return what must be said wherever the fit's numbers go."""
    if isinstance(fit, ForeignFit):
        return list(filter(None, [fit.trouble or fit.doubt]))
    from_priors = "These numbers come from the priors alone, and not from the data."
    return list(filter(None, [fit.trouble, from_priors * fit.request.prior_only]))
