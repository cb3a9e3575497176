"""A saved file as a fit again. The design and the exact scores are rebuilt; nothing is redrawn."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from credibly import engines, storage
from credibly.arrays import Floats
from credibly.errors import CrediblyError
from credibly.fitting import FitRecord, Request
from credibly.fitting.preparation import prepare
from credibly.formula import KnownDesign, ParsedFormula
from credibly.formula.frame import Gaps
from credibly.model import BlockDraws, Model, Posterior
from credibly.saving.arviz_groups import draws_group_name, effects_name
from credibly.saving.migrations import MIGRATIONS, Arrays
from credibly.saving.saved_design import unpack_sandwich, unpack_survey
from credibly.saving.saved_imputations import unpack_imputations, with_auxiliary
from credibly.saving.saved_matrices import unpack_matrices
from credibly.saving.saved_table import unpack_table
from credibly.saving.writing import FORMAT, block_array
from credibly.threads import one_blas_thread


def read_record(path: str | os.PathLike[str]) -> FitRecord:
    version, arrays, document = storage.read(path, FORMAT)
    try:
        for older in range(version, FORMAT):
            MIGRATIONS[older](arrays, document)
        return _rebuilt(arrays, document)
    except (CrediblyError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise storage.damaged(path) from error


@one_blas_thread()
def _rebuilt(arrays: Arrays, saved: Any) -> FitRecord:
    table, weights = unpack_table(arrays["constant_data"], arrays["credibly"], saved["table"])
    table = with_auxiliary(table, arrays["credibly"], saved)
    request = Request.checked(family=saved["family"], **saved["request"])
    matrices = unpack_matrices(arrays["credibly"], saved.get("matrices", {}))
    survey = unpack_survey(arrays["credibly"], saved.get("survey"), table)
    request = replace(request, matrices=matrices, survey=survey)
    if weights is not None:
        request = replace(request, weights=weights)
    labels = [name for name, kind in saved["kinds"].items() if kind == "label"]
    prepared = prepare(
        ParsedFormula.parse(saved["formula"]),
        table,
        replace(request, link=saved["link"]),
        KnownDesign(labels, saved["learnt"]),
    )
    model = prepared.outline.with_priors(saved["priors"])
    without_trials = saved["rows_without_trials"] + prepared.frame.gaps.without_trials
    differ_in = tuple(saved.get("incomplete_rows_differ_in", ()))
    gaps = Gaps(saved["incomplete_rows"], saved["missing_values"], without_trials, differ_in)
    posterior = Posterior(
        _blocks(arrays, model, request),
        saved["engine"],
        divergences=saved["divergences"],
        trouble=saved["trouble"],
        sandwich=unpack_sandwich(arrays["credibly"]),
        notes=tuple(map(str, saved.get("notes", ()))),
    )
    posterior = engines.restored(model, posterior, request.prior_only)
    record = FitRecord(
        request,
        prepared.design,
        replace(prepared.frame, gaps=gaps),
        model,
        # Exact scores are those of the draws before any sandwich adjustment.
        replace(posterior, scorer=None) if posterior.sandwich else posterior,
        saved["dropped_priors"],
        is_loaded=True,
    )
    if not (about := saved.get("imputations")):
        return record
    imputations, tables = unpack_imputations(record.design, record.frame, arrays["credibly"], about)
    posterior = replace(record.posterior, scorer=None, tables=tables)
    return replace(record, posterior=posterior, imputations=imputations)


def _blocks(arrays: Arrays, model: Model, request: Request) -> dict[str, BlockDraws]:
    reported, own = arrays[draws_group_name(request.prior_only)], arrays["credibly"]

    def pooled(values: Floats, *shape: int) -> Floats:
        """Reshape chains x draws x `shape` to `shape` x draws."""
        if values.shape != (request.chains, request.draws, *shape):
            raise ValueError(f"Draws of shape {values.shape} do not suit the model.")
        return np.moveaxis(values.reshape(request.chains * request.draws, *shape), 0, -1)

    blocks, nothing = {}, np.empty((request.chains, request.draws, 0))
    for block in model.layout.blocks:
        values = own[block_array(block.key, "values")] if block.names else nothing
        blocks[block.key] = BlockDraws.of(pooled(values, len(block.names)))
    for block in model.latent:
        term, key, values = block.term, block.key, blocks[block.key].values
        is_centred = block.basis.additions
        effects = own[block_array(key, "effects")] if is_centred else reported[effects_name(term)]
        if term.effects:
            root = pooled(own[block_array(key, "root")], term.width, term.width)
        else:
            effects, root = effects[..., None], values[:1, None]
        blocks[key] = BlockDraws(values, pooled(effects, len(term.levels), term.width), root)
    return blocks
