"""A model with its posterior, and the function that makes one."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from credibly import engines
from credibly.arrays import Ints
from credibly.fitting.preparation import prepare
from credibly.fitting.request import Request
from credibly.fitting.unobserved import table_weights
from credibly.fitting.widening import with_wide_enough_defaults
from credibly.formula import Design, Frame, KnownDesign, ParsedFormula
from credibly.missing.dropped import with_differences
from credibly.model import Model, Outline, Posterior
from credibly.priors import inherit
from credibly.seeds import generator
from credibly.summaries import require_room
from credibly.threads import one_blas_thread

_DRAWS_TO_JUDGE_PRIORS = 100
# A basis that the draws show to be too small is resized, and the model drawn again, this often.
_MOST_RESIZINGS = 4


@dataclass(frozen=True, eq=False, repr=False)
class FitRecord:
    """A fitted model's request, design, rows, model and posterior draws.

    `dropped_priors` were inherited for parameters that this model lacks. If it `is_loaded`, or
    comes from one that was, the frame's table has only the rows and columns that were saved.
    """

    request: Request
    design: Design
    frame: Frame
    model: Model
    posterior: Posterior
    dropped_priors: list[str]
    is_loaded: bool = False

    def with_draws(self, draws: Ints) -> "FitRecord":
        """Return the record of this fit with only some of its draws."""
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(FitRecord(**parts), posterior=self.posterior.take(draws))


@one_blas_thread()
def fit_record(
    parsed: ParsedFormula, data: Any, request: Request, inherited: Mapping[str, str]
) -> FitRecord:
    """Fit a formula to a table. The `inherited` priors yield to the request's own."""
    prepared = prepare(parsed, data, request)
    given, dropped = inherit(prepared.outline.parameters, inherited, request.priors)
    request = replace(request, priors=given, weights=prepared.weights)
    model, posterior = fit_outline(prepared.outline, request)
    for _ in range(_MOST_RESIZINGS):
        each = (block.term.resized(posterior.blocks[block.key].values) for block in model.latent)
        if not (bases := {key: basis for own in each for key, basis in own.items()}):
            break
        known = KnownDesign(parsed.label_columns, prepared.design.learnt | bases)
        prepared = prepare(parsed, prepared.frame.table, request, known)
        model, posterior = fit_outline(prepared.outline, request)
    weights = table_weights(request.weights, prepared.frame)
    frame = with_differences(prepared.design, prepared.frame, weights)
    return FitRecord(request, prepared.design, frame, model, posterior, dropped)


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
    size = request.chains * request.draws
    effects = sum(block.term.size for block in model.latent)
    what = f"{size:,} draws of {len(model.priors) + effects:,} parameters"
    require_room(what, size * (3 * len(model.priors) + effects), "Ask for fewer draws.")
    rng = generator(request.seed, "parameters")
    return engines.draw(
        model, request.engine, request.prior_only, request.chains, request.draws, rng
    )
