"""Fitting again without some rows, to score them."""

from dataclasses import dataclass, replace

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import CrediblyError, ModelError
from credibly.fitting.record import FitRecord, draw_posterior, fit_with_gaps
from credibly.missing.predictions import ImputedPredictions
from credibly.model import Outline
from credibly.predict.model_predictions import ModelPredictions
from credibly.threads import one_blas_thread


@dataclass(frozen=True, eq=False)
class Refitter:
    """The `Refits` of a fit. Every refit keeps its levels, its times and its outcome's scale."""

    record: FitRecord

    def without(self, positions: Ints) -> ModelPredictions:
        """Refit without one copy of some rows, in the full fit's design, and predict them."""
        rows = self.record.model.rows
        kept = np.ones(len(rows)) if rows.weights is None else rows.weights.copy()
        kept[positions] -= 1
        return self._refit(kept, positions, relearn=self.record.imputations is not None)

    def held_out(self, kept: Floats, scored: Ints) -> ModelPredictions:
        """Predict the `scored` rows, with knots and default priors from the `kept` alone."""
        try:
            return self._refit(kept, scored, relearn=True)
        except CrediblyError as error:
            raise ModelError(f"With some rows held out, the model fails. {error}") from error

    @one_blas_thread()
    def _refit(self, kept: Floats, scored: Ints, relearn: bool) -> ModelPredictions:
        record, positions = self.record, np.flatnonzero(kept)
        model, request, frame = record.model, record.request, record.frame.only(scored)
        weights = None if model.rows.weights is None else kept[positions]
        if relearn:
            design, fitted = record.design.relearn(record.frame, positions, weights)
            outline = Outline.of(
                model.family, model.link, design.blocks.designs.values(), fitted.rows
            )
            start = record.imputations and record.imputations.in_refit(design, kept)
            imputed, model, posterior = fit_with_gaps(outline, request, start)
            if imputed:
                return ImputedPredictions.held_out(
                    imputed, scored, model, posterior, request.chains, request.seed
                )
            frame = design.replay(frame)
        else:
            model = replace(model, rows=model.rows[positions].weighted(weights))
            # With no row left there is only the prior.
            posterior = draw_posterior(model, replace(request, prior_only=not len(positions)))
        return ModelPredictions(
            model, posterior, request.chains, frame, request.seed, is_fitted=False
        )
