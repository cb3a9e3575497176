"""`bayes_factor`: how much better one model predicted the data than another did."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from credibly.display import Block, Grid, Heading, Printable, Text, fixed, significant
from credibly.engines.evidence import log_marginal_likelihood
from credibly.errors import ModelError, PriorError, joined, listing
from credibly.fitting import FitRecord
from credibly.fitting.record import draw_posterior
from credibly.model import Model, Posterior
from credibly.priors import Parameter, Prior, find_name
from credibly.priors.assignment import OTHERS
from credibly.priors.defaults import WIDTH
from credibly.questions.equalities import restricted
from credibly.questions.requirements import (
    are_equal,
    model_in_words,
    require_posterior,
    require_same_rows,
)
from credibly.regression import Fit
from credibly.seeds import generator, resolve_seed

_WIDTHS = {"as given": 1.0, "half as wide": 0.5, "twice as wide": 2.0}
# The grades of Jeffreys (1961), in the words of Lee and Wagenmakers (2013), but for "weak".
_GRADES = {100: "extreme", 30: "very strong", 10: "strong", 3: "moderate", 0: "weak"}
# A proposed prior expects one sd of a predictor to move the outcome by about this many sds.
_PROPOSED_EFFECT = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class BayesFactor(Printable):
    """The evidence for the `first` model over the `second`, made by `credibly.bayes_factor`.

    `table` has `value log error` under the `priors` of what differs as they were given, and with
    those half and twice as wide. Where a wider or narrower one could not be fitted, it has NaN.
    `notes` say what an equality does not mean.
    """

    first: str
    second: str
    priors: tuple[str, ...]
    table: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def value(self) -> float:
        """The Bayes factor. Above 1 it favours the first model, or the equality."""
        return float(self.table["value"].iloc[0])

    @property
    def log(self) -> float:
        """The natural logarithm of the Bayes factor."""
        return float(self.table["log"].iloc[0])

    @property
    def error(self) -> float:
        """The Monte Carlo standard error of `log`, which is 0 if it is exact."""
        return float(self.table["error"].iloc[0])

    @property
    def verdict(self) -> str:
        """The grade of the evidence, and which model it is for."""
        grade = next(
            words for least, words in _GRADES.items() if abs(self.log) >= np.log(least or 1)
        )
        better, worse = (self.first, self.second)[:: 1 if self.log >= 0 else -1]
        return (
            f"The data are {odds(abs(self.log))} times as probable under {better} as under "
            f"{worse}, which is {grade} evidence."
        )

    @property
    def method(self) -> str:
        """A sentence that says how the marginal likelihoods were found."""
        if not self.error:
            return "Both marginal likelihoods are exact."
        return (
            "The factor was estimated by bridge sampling (Meng and Wong, 1996), with a Monte "
            f"Carlo standard error of {significant(self.error, 1)} in its logarithm."
        )

    @property
    def grid(self) -> Grid:
        """The `table`, rounded for a reader."""
        rows = [
            [str(name), odds(log), fixed(log, 2), fixed(error, 3) if error else "exact"]
            for name, _, log, error in self.table.itertuples()
        ]
        return Grid(["Priors", "Bayes factor", "log", "error of log"], rows)

    def blocks(self) -> list[Block]:
        priors = f"The priors on what differs are {joined(self.priors)}. " * bool(self.priors)
        return [
            Heading(f"Bayes factor for {self.first} over {self.second}"),
            self.grid,
            Text(" ".join([self.verdict, *self.notes, priors + self.method])),
        ]


def odds(log: float) -> str:
    """Return exp(log) as text, however large or small it is."""
    if not abs(log) > math.log(1e4):
        return "-" if math.isnan(log) else significant(math.exp(log))
    exponent = math.floor(log / math.log(10))
    digits, carried = f"{math.exp(log - exponent * math.log(10)):.2e}".split("e")
    return f"{digits}e{exponent + int(carried)}"


def bayes_factor(a: Fit, b: Fit | str, *, seed: int | None = None) -> BayesFactor:
    """Return the evidence for one fit over another, or for an equality among a fit's coefficients.

    A Bayes factor depends on the priors of what differs, however many rows there are. So those
    must be your own, and the result shows what halving and doubling their width does.

    Args:
        a: A result of `fit`.
        b: Another, of the same rows and outcome. Or an equality that `a` leaves open, such as
            `"x = 0"`, `"a = b"` or `"a = 0 & b = 0"`: the evidence is then for the equality.
        seed: For bridge sampling. By default it is that of `a`.
    """
    _require_normalised_priors(a)
    seed = resolve_seed(seed, a.request.seed)
    if isinstance(b, str):
        fits, tested = [a, a], [restricted(a.model, b)[1]] * 2
        names = b.strip(), a.formula
    else:
        _require_normalised_priors(b)
        _require_same_outcome(a, b)
        fits, tested, names = [a, b], [_differing(a, b), _differing(b, a)], _names(a, b)
    _require_own_priors(fits, tested)

    def sides(factor: float) -> list[Model]:
        first, second = (
            _widened(f.model, own, factor) for f, own in zip(fits, tested, strict=True)
        )
        return [restricted(first, b)[0] if isinstance(b, str) else first, second]

    found, rows = [_Evidence(fit, seed, side) for side, fit in enumerate(fits)], {}
    for label, factor in _WIDTHS.items():
        each = (
            _widened(f.model, own, factor) is f.model for f, own in zip(fits, tested, strict=True)
        )
        if factor != 1 and all(each):
            continue
        try:
            (top, error), (bottom, other) = (
                f(m) for f, m in zip(found, sides(factor), strict=True)
            )
            rows[label] = top - bottom, math.hypot(error, other)
        except ModelError:
            if factor == 1:
                raise
            rows[label] = np.nan, np.nan
    table = pd.DataFrame.from_dict(rows, "index", columns=["log", "error"]).rename_axis("priors")
    with np.errstate(over="ignore"):
        table.insert(0, "value", np.exp(table["log"]))
    each_prior = (_in_words(f.model, n) for f, own in zip(fits, tested, strict=True) for n in own)
    priors = dict.fromkeys(each_prior)
    notes = _on_products(a.model, tested[0]) if isinstance(b, str) else ()
    return BayesFactor(*names, tuple(priors), table, tuple(notes))


class _Evidence:
    """The log marginal likelihoods of a fit's variants, each of which is found once."""

    def __init__(self, fit: FitRecord, seed: int, side: int) -> None:
        self.fit, self.rng = fit, generator(seed, f"bridge {side}")
        self.found: dict[tuple[object, ...], tuple[float, float]] = {}

    def __call__(self, model: Model) -> tuple[float, float]:
        # An equality moves its coefficients' priors into the columns and the offsets.
        arrays = [*model.rows.offsets.values(), *(c.values for c in model.rows.columns.values())]
        key = *model.priors.values(), *(hash(each.tobytes()) for each in arrays)
        if key not in self.found:
            chains = self.fit.request.chains
            self.found[key] = log_marginal_likelihood(model, self._drawer(model), chains, self.rng)
        return self.found[key]

    def _drawer(self, model: Model) -> Callable[[int], Posterior]:
        fit, request = self.fit, self.fit.request

        def draw(size: int) -> Posterior:
            response = model.rows.response
            if model is fit.model and fit.posterior.size >= size and response.strata is None:
                return fit.posterior
            # The bridge needs draws from the likelihood itself, with no discount for small strata.
            plain = replace(
                model, rows=replace(model.rows, response=replace(response, strata=None))
            )
            draws = max(request.draws, -(-size // request.chains))
            seed = int(self.rng.integers(2**31))
            return draw_posterior(plain, replace(request, draws=draws, seed=seed, engine="auto"))

        return draw


def _widened(model: Model, names: Sequence[str], factor: float) -> Model:
    own = (each for each in model.layout.parameters if each.name in names)
    priors = {p.name: model.priors[p.name].widened(factor).within(p.lower, p.upper) for p in own}
    is_same = factor == 1 or priors.items() <= model.priors.items()
    return model if is_same else replace(model, priors=model.priors | priors)


def _require_normalised_priors(fit: Fit) -> None:
    require_posterior(fit, "bayes_factor")
    if fit.model.shrinkage:
        raise ModelError(
            "bayes_factor cannot use a shrinkage prior, which ties the coefficients together and "
            "already allows for their being near 0. Give each a prior of its own."
        )


def _require_same_outcome(a: Fit, b: Fit) -> None:
    outcomes = [fit.design.formula.outcome_label for fit in (a, b)]
    if outcomes[0] == outcomes[1]:
        require_same_rows(a, b, "bayes_factor")
    first, second = (fit.model.rows.response for fit in (a, b))
    parts = ("values", "trials", "bounds", "entry", "causes")
    if not all(are_equal(getattr(first, part), getattr(second, part)) for part in parts):
        raise ModelError(
            f"bayes_factor needs fits of the same outcome, and {a.design.formula.left} under "
            f"{a.family} is not {b.design.formula.left} under {b.family}. Write it alike in both, "
            "with family='lognormal' in place of a log."
        )
    require_same_rows(a, b, "bayes_factor")
    if not are_equal(*(fit.model.family.has_mass(fit.model.rows.observed) for fit in (a, b))):
        raise ModelError(
            f"Of the {a.family} and {b.family} families, one gives these outcomes a probability "
            "and the other a density, so their ratio means nothing. Use two families of one kind."
        )


def _differing(fit: Fit, other: Fit) -> list[str]:
    """Return the parameters that another fit lacks, or has with another scale or prior."""
    model, theirs = fit.model, _by_meaning(other.model)
    scales = {each.family.scale_of_eta(each.link) for each in (model, other.model)}
    rescaled = {n for block in model.mean.blocks for n in block.names} if len(scales) > 1 else ()

    def is_shared(name: str, prior: Prior) -> bool:
        same = theirs.get(find_name(name, theirs) or "")
        if same is None or same.name != prior.name or name in rescaled:
            return False
        return np.allclose(same.arguments, prior.arguments, rtol=1e-6, atol=0)

    each = zip(model.layout.names, _by_meaning(model).items(), strict=True)
    return [name for name, meaning in each if not is_shared(*meaning)]


def _by_meaning(model: Model) -> dict[str, Prior]:
    """Return the priors, with the intercept of a curve's parameter under that parameter's name."""
    return {
        p.name.removesuffix("_Intercept" * p.is_level): model.priors[p.name]
        for p in model.layout.parameters
    }


def _require_own_priors(fits: Sequence[Fit], tested: Sequence[Sequence[str]]) -> None:
    """Raise for a default prior on what differs. Those of shares and correlations are flat."""
    proposal: dict[str, str] = {}
    for fit, other, names in zip(fits, fits[::-1], tested, strict=True):
        for each in (each for each in fit.model.layout.parameters if each.name in names):
            if not (_is_given(fit, each) or each.is_correlation or each.simplex):
                given = other.model.priors.get(each.name) if _is_given(other, each) else None
                proposal.setdefault(each.name, str(given or _proposed(fit.model, each)))
    if proposal:
        raise PriorError(
            f"A Bayes factor depends on the priors of what differs, and {listing(proposal)} "
            f"{'has a default' if len(proposal) == 1 else 'have defaults'}. A default is wide, so "
            "it would favour the smaller model. Say what size you would expect, in each model "
            f"that has the parameter, as in priors={proposal}."
        )


def _is_given(fit: Fit, parameter: Parameter) -> bool:
    named = {find_name(name, fit.model.priors) for name in fit.request.priors}
    # The prior for a curve's parameter goes to its intercept.
    is_inherited = parameter.is_level and parameter.unknown in fit.request.priors
    return parameter.name in named or is_inherited or (parameter.is_slope and OTHERS in named)


def _proposed(model: Model, parameter: Parameter) -> Prior:
    """Return the default, rounded, and narrowed to a moderate effect if it is a slope's."""
    # A curve's defaults are in units of its level's prior until they are assigned.
    prior = (None if parameter.unknown else parameter.default) or model.priors[parameter.name]
    is_effect = parameter.is_slope or (parameter.unknown and not parameter.is_level)
    prior = prior.widened(_PROPOSED_EFFECT / WIDTH) if is_effect else prior
    return replace(prior, arguments=tuple(float(f"{each:.2g}") for each in prior.arguments))


def _on_products(model: Model, tested: Sequence[str]) -> Iterator[str]:
    """Yield a sentence for each tested coefficient that is also in a product which stays free."""
    free = [each.name for each in model.layout.parameters if each.is_slope]
    for name in tested:
        own = {*name.split(":")}
        if products := [n for n in free if own < {*n.split(":")} and n not in tested]:
            yield (
                f"Since the model keeps {listing(products)}, {name} is the effect only where the "
                "other factors of such a product are 0 or at their reference levels."
            )


def _in_words(model: Model, name: str) -> str:
    """Return a parameter's prior, with any cut to its range."""
    prior, blocks = model.priors[name], (p.coefficients for p in model.predictors if p.blocks)
    # An intercept's prior is at centred predictors whether or not it says so.
    moved = {block.names[j] for block in blocks for j in block.basis.additions}
    centred = " at centred predictors" * (prior.centred or name in moved)
    cut = f", cut at {prior.lower:g}," * (prior.lower > prior.within(-np.inf, np.inf).lower)
    return f"{prior.rounded()}{cut} for {name}{centred}"


def _names(a: Fit, b: Fit) -> tuple[str, str]:
    """Return the formulas, with whatever else is needed to tell the two models apart."""
    if (a.family, a.link) != (b.family, b.link):
        return model_in_words(a), model_in_words(b)
    if a.formula == b.formula:
        return f"{a.formula} (first fit)", f"{b.formula} (second fit)"
    return a.formula, b.formula
