"""`power`: how often a new study of each size would detect an effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.display import Block, Grid, Heading, Labels, Printable, Text, fixed, with_interval
from credibly.errors import CrediblyError, ModelError, counted, joined, whole_number
from credibly.fitting.record import fit_outline
from credibly.model import Posterior
from credibly.priors.assignment import OTHERS
from credibly.questions.requirements import model_in_words, require_posterior
from credibly.questions.studies import Studies
from credibly.questions.targets import Target
from credibly.questions.truths import checked_truth, with_truth
from credibly.regression import Fit
from credibly.seeds import generator, resolve_seed
from credibly.summaries import require_room
from credibly.workers import Workers

# The noise that so few draws leave in an interval's ends moves the power by under 0.002.
_CHAINS, _DRAWS = 4, 250
_LIMITS, USUAL_POWER = (0.025, 0.975), 0.8


@dataclass(frozen=True, eq=False, repr=False)
class Power(Printable):
    """The power of new studies, made by `credibly.power`.

    `table` is indexed by size, with the `power` and its Monte Carlo `se`. A size counts rows, the
    observations that they stand for if the pilot `is_weighted`, or the groups of `unit`. The effect
    is `term`'s `contrast`, which is empty for a coefficient, and `notes` say what was supposed.
    `failures` counts the studies that could not be fitted reliably, which detect nothing. `columns`
    are the pilot's, which `labels=` may name.
    """

    table: pd.DataFrame
    term: str
    contrast: str
    unit: str | None
    model: str
    simulations: int
    failures: int
    notes: tuple[str, ...]
    columns: tuple[str, ...]
    is_weighted: bool

    @property
    def effect(self) -> str:
        """What is to be detected, in words."""
        if not self.contrast:
            return f"the coefficient {self.term}"
        return f"the effect of {self.term} ({self.contrast})"

    def labelled(self, words: Labels) -> "Power":
        """Return the result with a reader's names for its term and its unit."""
        return replace(self, term=words.name(self.term), unit=self.unit and words.name(self.unit))

    @property
    def counting(self) -> str:
        """What a size counts, in words."""
        if self.unit is not None:
            return f"levels of {self.unit}"
        return "observations" if self.is_weighted else "rows"

    @property
    def verdict(self) -> str:
        """A sentence that gives the first size to reach the usual aim, or else the largest."""
        enough = self.table[self.table["power"] >= USUAL_POWER]
        size, share, se = next((enough if len(enough) else self.table[::-1]).itertuples())
        found = f"{size:,} {self.counting}, with {share:.0%} (standard error {100 * se:.0f} points)"
        if len(enough):
            return f"The smallest size tried that reached {USUAL_POWER:.0%} power was {found}."
        return f"No size tried reached {USUAL_POWER:.0%} power. The largest was {found}."

    @property
    def grid(self) -> Grid:
        """The `table`, rounded for a reader."""
        rows = [[f"{n:,}", fixed(p, 2), fixed(se, 3)] for n, p, se in self.table.itertuples()]
        return Grid([self.unit or self.counting, "power", "se"], rows)

    def blocks(self) -> list[Block]:
        return [Heading(f"Power to detect {self.effect}"), self.grid, Text(" ".join(self.notes))]


def power(
    fit: Fit,
    term: str | Mapping[str, Any],
    sizes: int | Sequence[int],
    *,
    truth: Mapping[str, float] | None = None,
    unit: str | None = None,
    simulations: int = 400,
    scale: str = "difference",
    seed: int | None = None,
    executor: Any = None,
) -> Power:
    """Find how often the 95% interval of an effect would exclude no effect, in new studies.

    Each study resamples the pilot's design, draws new outcomes and new group effects, and is
    fitted with your priors and with defaults of its own.

    Args:
        fit: A pilot study's fit.
        term: The column whose effect `effects` would give, or `{"arm": ("placebo", "high")}`.
            Or a coefficient, such as the interaction `"arm:week"`.
        sizes: The numbers of rows, or of `unit`, in all the arms together.
        truth: Values of parameters, by their names in the summary. The others are drawn from the
            pilot's posterior, anew for each study.
        unit: A column of groups to count in place of rows. Each keeps the rows of a pilot's group.
        simulations: The number of studies of each size.
        scale: The effect's scale, as in `effects`.
        seed: By default it is the pilot's.
        executor: From `concurrent.futures`, or a Dask client. It takes the studies.
    """
    require_posterior(fit, "power", may_be_imputed=True)
    # The first completed table is the design, and the truths are still the pooled draws.
    was_imputed = fit.imputations is not None
    fit = replace(fit, imputations=None, posterior=replace(fit.posterior, tables=None))
    seed, count = resolve_seed(seed, fit.request.seed), whole_number("simulations", simulations, 1)
    given = np.atleast_1d(np.asarray(sizes, object)).tolist()
    if not (ordered := sorted({whole_number("A size", each, 2) for each in given})):
        raise ModelError("sizes is empty. Give some, such as [50, 100, 200].")
    target, supposed = Target.of(fit, term, scale), checked_truth(fit.model, truth)
    studies = Studies(fit, target.columns, unit)
    studies.require_reproducible()
    largest = ordered[-1] * fit.n // (int(studies.units.max()) + 1)
    cells = largest * 10 * len(fit.model.priors) + 4000 * ordered[-1] * bool(unit)
    require_room(f"A study of {counted(largest, 'row')}", cells, "Ask for smaller sizes.")
    order = np.resize(generator(seed, "truths").permutation(fit.posterior.size), count)
    truths = with_truth(fit.model, fit.posterior.take(order), supposed)
    trial = _Trial(studies, target, truths, seed)
    items = [(size, number) for number in range(count) for size in ordered]
    found = Workers(trial, executor).map("Simulating studies", _detects, items, threads=False)
    outcomes = np.array(found, float).reshape(count, -1)
    shares = np.nansum(outcomes, axis=0) / count
    # Half a success and half a failure keep a share of 0 or 1 from looking certain.
    middle = (shares * count + 0.5) / (count + 1)
    table = pd.DataFrame({"power": shares, "se": np.sqrt(middle * (1 - middle) / count)}, ordered)
    failures, response = int(np.isnan(outcomes).sum()), fit.model.rows.response
    kept = [f"{levels:,} levels of {name}" for name, levels in studies.kept_groups.items()]
    priors = [
        f"{text} for {'each other coefficient' if name == OTHERS else name}"
        for name, text in fit.request.priors.items()
    ]
    notes = (
        f"Power is the share of simulated studies, {count:,} of each size, in which "
        f"the 95% interval of the {target.quantity} excluded {target.no_effect:g}.",
        _truth_in_words(supposed, len(fit.model.priors), target.values(truths), scale),
        *[f"Each was analysed with the pilot's priors, {joined(priors)}."] * bool(priors),
        *[f"No study had more than the pilot's {joined(kept)}."] * bool(kept),
        *["Each row had as many trials as one of the pilot's."] * (response.trials is not None),
        *["Unlike the pilot, the studies had no missing values."] * was_imputed,
        *["Outcomes were censored as the pilot's were."] * fit.model.has_censoring,
        *[f"In all, {failures:,} could not be fitted reliably, and count as misses."]
        * bool(failures),
    )
    return Power(
        table.rename_axis("size"),
        target.term,
        target.contrast,
        unit,
        model_in_words(fit),
        count,
        failures,
        notes,
        tuple(map(str, fit.frame.table.columns)),
        response.weights is not None,
    )


def _truth_in_words(
    truth: Mapping[str, float], parameters: int, effects: Floats, scale: str
) -> str:
    values = joined([f"{name} = {value:g}" for name, value in truth.items()])
    source = "drawn from the pilot's posterior"
    rest = f", and the other parameters were {source}" * (len(truth) < parameters)
    opening = (
        f"The studies had {values}{rest}" if truth else f"Each study's parameters were {source}"
    )
    limits = np.quantile(effects, [0.5, *_LIMITS]).tolist()
    if np.allclose(limits, limits[0], rtol=1e-6, atol=1e-9):
        return f"{opening}, so the true effect was {round(limits[0], 9):z.3g}."
    middle, lower, upper = with_interval(limits, scale != "difference")
    return (
        f"{opening}, so the true effect was about {middle}, and {lower} to {upper} in 95% of them."
    )


@dataclass(frozen=True, eq=False)
class _Trial:
    """All that it takes to simulate one study, fit it and test its effect."""

    studies: Studies
    target: Target
    truths: Posterior
    seed: int


def _detects(trial: _Trial, item: tuple[int, int]) -> bool | None:
    """Return whether one study detects the effect, or None if it cannot be fitted reliably."""
    (size, number), request = item, trial.studies.pilot.request
    seed = int(generator(trial.seed, f"study {number} of {size}").integers(2**62))
    outline = trial.studies.drawn(size, trial.truths.take(np.array([number])), seed)
    try:
        own = replace(request, chains=_CHAINS, draws=_DRAWS, seed=seed, engine="auto")
        if (posterior := fit_outline(outline, own)[1]).trouble:
            return None
        lower, upper = np.quantile(trial.target.values(posterior), _LIMITS)
    except CrediblyError:
        return None
    return bool(lower > trial.target.no_effect or upper < trial.target.no_effect)
