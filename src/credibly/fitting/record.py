"""A model with its posterior, and the function that makes one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from credibly import engines
from credibly.arrays import Ints
from credibly.engines.curves.verdict import judged
from credibly.fitting.adjustable import draws_needed, needs_sandwich
from credibly.fitting.curves import require_sound_curve
from credibly.fitting.gaps import auxiliary_columns
from credibly.fitting.preparation import prepare
from credibly.fitting.request import Request
from credibly.fitting.resizing import finer_bases, resized_bases
from credibly.fitting.sandwich import widened_for_gaps
from credibly.fitting.small_strata import drawn_for_strata
from credibly.fitting.tempering import tempered_and_adjusted
from credibly.fitting.unobserved import table_weights
from credibly.fitting.widening import with_wide_enough_defaults
from credibly.fitting.wild_rows import with_wild_rows_drawn_in
from credibly.formula import Design, Frame, KnownDesign, ParsedFormula
from credibly.missing.dropped import with_differences
from credibly.missing.imputations import Imputations
from credibly.missing.imputing import Fitter, impute
from credibly.model import Model, Outline, Posterior
from credibly.priors import inherit
from credibly.seeds import generator
from credibly.summaries import require_room
from credibly.threads import one_blas_thread

_DRAWS_TO_JUDGE_PRIORS = 100
# A basis that the draws show to be too small is resized, and the model drawn again, this often.
_MOST_RESIZINGS = 5


@dataclass(frozen=True, eq=False, repr=False)
class FitRecord:
    """A fitted model's request, design, rows, model and posterior draws.

    `dropped_priors` were inherited for parameters that this model lacks. If it `is_loaded`, or
    comes from one that was, the frame's table has only the rows and columns that were saved.
    With `imputations`, the frame and the model's rows are those of the first completed table.
    """

    request: Request
    design: Design
    frame: Frame
    model: Model
    posterior: Posterior
    dropped_priors: list[str]
    is_loaded: bool = False
    imputations: Imputations | None = None

    @property
    def source(self) -> Any:
        """The data from which it can be fitted again: with their gaps, if it was imputed."""
        return self.frame.table if self.imputations is None else self.imputations.data

    def by_table(self) -> Iterator[tuple[Ints, "FitRecord"]]:
        """Yield the positions of each imputed table's draws, and the plain fit that they make."""
        assert self.imputations is not None
        whole = replace(self.with_draws(np.zeros(1, np.intp)), imputations=None)
        for table, draws, posterior in self.posterior.by_table():
            frame = self.imputations.frame_of(table)
            model = replace(self.model, rows=self.model.converted(frame.rows))
            yield draws, replace(whole, frame=frame, model=model, posterior=posterior)

    def with_draws(self, draws: Ints) -> "FitRecord":
        """Return the record of this fit with only some of its draws."""
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(FitRecord(**parts), posterior=self.posterior.take(draws))


@one_blas_thread()
def fit_record(
    parsed: ParsedFormula,
    data: Any,
    request: Request,
    inherited: Mapping[str, str],
    executor: Any = None,
) -> FitRecord:
    """Fit a formula to a table. The `inherited` priors yield to the request's own."""
    prepared = prepare(parsed, data, request)
    given, dropped = inherit(prepared.outline.parameters, inherited, request.priors)
    request = replace(request, priors=given, weights=prepared.weights, survey=prepared.survey)
    require_sound_curve(prepared, given, request.prior_only)
    imputed, model, posterior = fit_with_gaps(
        prepared.outline, request, prepared.imputations, executor
    )
    may_refine = not request.prior_only
    for _ in range(_MOST_RESIZINGS):
        if not (bases := resized_bases(model, posterior)) and may_refine:
            # The draws have the last word, so the residuals are asked only once.
            may_refine = False
            bases = finer_bases(model, posterior, (imputed or prepared).frame.scope)
        if not bases:
            break
        known = KnownDesign(parsed.label_columns, prepared.design.learnt | bases)
        prepared = prepare(
            parsed, imputed.data if imputed else prepared.frame.table, request, known
        )
        imputed, model, posterior = fit_with_gaps(
            prepared.outline, request, prepared.imputations, executor
        )
    for block in model.latent:
        block.term.require_adequate(posterior.blocks[block.key].values)
    weights = table_weights(request.weights, prepared.frame)
    frame = with_differences(prepared.design, (imputed or prepared).frame, weights)
    return FitRecord(
        request, prepared.design, frame, model, posterior, dropped, imputations=imputed
    )


def fit_with_gaps(
    outline: Outline, request: Request, start: Imputations | None, executor: Any = None
) -> tuple[Imputations | None, Model, Posterior]:
    """Impute from any `start` and fit. Return the imputations, the model and its posterior."""
    if start is None or request.prior_only:
        model, posterior = fit_outline(outline, request)
        tables = np.zeros(posterior.size, np.intp) if start else None
        return start, model, replace(posterior, tables=tables)
    fitter = Fitter(
        priors=request.priors,
        fit=partial(fit_outline, request=replace(request, draws=-(-2000 // request.chains))),
        draw=partial(_at_least, request),
        may_warm=request.engine == engines.AUTO
        and not needs_sandwich(outline.family, outline.rows),
        auxiliary=auxiliary_columns(start.design.formula, request),
        chains=request.chains,
        draws=request.draws,
        seed=request.seed,
        executor=executor,
    )
    imputed, model, posterior = impute(start, outline, fitter)
    sampling = model.rows.response.sampling
    # Tables that were imputed elsewhere are taken to have allowed for the clusters.
    if sampling and sampling.has_clusters and not (start.given or model.groups):
        posterior = widened_for_gaps(model, posterior)
    return imputed, model, posterior


def _at_least(request: Request, model: Model, draws: int, seed: int) -> Posterior:
    return draw_posterior(model, replace(request, draws=-(-draws // request.chains), seed=seed))


def fit_outline(outline: Outline, request: Request) -> tuple[Model, Posterior]:
    """Return the model under the request's priors and wide enough defaults, with its draws."""
    model = outline.with_priors(request.priors)
    if request.prior_only:
        return model, draw_posterior(model, request)
    draws = max(request.draws, -(-_DRAWS_TO_JUDGE_PRIORS // request.chains))
    draw = partial(draw_posterior, request=replace(request, draws=draws))
    model, posterior = with_wide_enough_defaults(model, request.priors, draw)
    return model, posterior if draws == request.draws else draw_posterior(model, request)


def draw_posterior(model: Model, request: Request) -> Posterior:
    """Return the request's draws, with the sandwich covariance if the model needs it."""
    if request.prior_only or not needs_sandwich(model.family, model.rows):
        return _from_an_engine(model, request)
    draws = max(request.draws, -(-draws_needed(model) // request.chains))
    draw = partial(_from_an_engine, request=replace(request, draws=draws))
    tamed = partial(with_wild_rows_drawn_in, draw=draw)
    posterior = tempered_and_adjusted(model, tamed, generator(request.seed, "sandwich"))
    kept = np.arange(posterior.size).reshape(request.chains, -1)[:, : request.draws]
    return posterior if draws == request.draws else posterior.take(kept.ravel())


def _from_an_engine(model: Model, request: Request) -> Posterior:
    if (rows := model.rows).response.sampling:
        # Engines know only that each row's log-likelihood is multiplied by its weight.
        model = replace(model, rows=replace(rows, response=replace(rows.response, sampling=None)))
    size = request.chains * request.draws
    effects = sum(block.term.size for block in model.latent)
    what = f"{size:,} draws of {len(model.priors) + effects:,} parameters"
    require_room(what, size * (3 * len(model.priors) + effects), "Ask for fewer draws.")
    rng = generator(request.seed, "parameters")

    def draw(own: Model) -> Posterior:
        return engines.draw(
            own, request.engine, request.prior_only, request.chains, request.draws, rng
        )

    if request.prior_only:
        return draw(model)
    posterior = drawn_for_strata(model, draw)
    return judged(model, posterior, rng)
