"""Fitting again without some rows, to score them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import CrediblyError, ModelError
from credibly.fitting.newton_step import NewtonStep
from credibly.fitting.record import FitRecord, draw_posterior, fit_with_gaps
from credibly.missing.predictions import ImputedPredictions
from credibly.model import Outline
from credibly.predict.model_predictions import ModelPredictions
from credibly.threads import one_blas_thread

_FOLDS, _COSTLY_FOLDS = 50, 10
_DRAWS_FOR_A_STEP = 20


@dataclass(frozen=True, eq=False)
class Refitter:
    """The `Refits` of a fit, each of which keeps its levels, times and outcome's scale."""

    record: FitRecord

    def without(self, positions: Ints) -> ModelPredictions:
        """Refit without one copy of some rows, in the full fit's design, and predict them.

        A survey's rows have no copies, and are left out whole.
        """
        record, rows = self.record, self.record.model.rows
        if self._step and (posterior := self._step.without(positions)):
            # Rows of different folds must not share their random numbers.
            seed = record.request.seed + 1 + int(positions[0])
            if record.imputations:
                return ImputedPredictions.held_out(
                    record.imputations, positions, record.model, posterior, 1, seed
                )
            frame = record.frame.only(positions)
            result = ModelPredictions(record.model, posterior, 1, frame, seed, is_fitted=False)
            result.is_condensed = self._step.is_condensed
            return result
        kept = rows.weights_or_ones.copy()
        kept[positions] = 0 if rows.response.sampling else kept[positions] - 1
        return self._refit(kept, positions, relearn=bool(record.imputations))

    @cached_property
    def folds(self) -> Ints | None:
        """Each row's fold, where the draws have a sandwich covariance. Clusters stay whole."""
        model, sampling = self.record.model, self.record.model.rows.response.sampling
        if self.record.posterior.sandwich is None:
            return None
        units = np.arange(len(model.rows)) if sampling is None else sampling.clusters
        most = _COSTLY_FOLDS if model.groups or self.record.imputations else _FOLDS
        return np.unique(units, return_inverse=True)[1] % most

    @cached_property
    def _step(self) -> NewtonStep | None:
        model, posterior = self.record.model, self.record.posterior
        is_enough = posterior.sandwich and not model.groups and posterior.size >= _DRAWS_FOR_A_STEP
        return NewtonStep(model, posterior) if is_enough else None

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
            if imputed and start:
                imputed = imputed.with_held_out_rows_of(start)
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
