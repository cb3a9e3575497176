"""A fit as a file. docs/saving.md describes the format, which every later release must read."""

import os
from importlib.metadata import version

from credibly import storage
from credibly.fitting import FitRecord
from credibly.formula.updating import without_dots
from credibly.saving.arviz_groups import DRAWS, by_chain, draws_group_name, parameter_draws
from credibly.saving.saved_design import pack_design
from credibly.saving.saved_imputations import pack_imputations
from credibly.saving.saved_matrices import pack_matrices
from credibly.saving.saved_table import pack_table
from credibly.storage import Group, Variable

FORMAT = 3


def block_array(key: str, part: str) -> str:
    """Return the name under which one of the arrays of a block's draws is kept."""
    return f"{part} of {key}"


def save(fit: FitRecord, path: str | os.PathLike[str]) -> None:
    request, design, frame = fit.request, fit.design, fit.frame
    model, posterior = fit.model, fit.posterior
    columns, own, about_table = pack_table(design, frame, request.weights)
    matrices, about_matrices = pack_matrices(request.matrices)
    imputations, about_imputations = pack_imputations(fit)
    sampling, about_survey = pack_design(fit)
    own |= matrices | imputations | sampling
    weights = request.weights if isinstance(request.weights, str) else None

    # Undoing the centring loses digits, so each block is also kept as it was drawn. Effects are
    # many, and those that are reported serve unless they were centred.
    as_reported = {block_array(b.key, "effects") for b in model.latent if not b.basis.additions}
    as_reported |= {block_array(b.key, "root") for b in model.latent if not b.term.effects}
    for key, draws in posterior.blocks.items():
        for part, values in vars(draws).items():
            if values.size and (name := block_array(key, part)) not in as_reported:
                dims = (*DRAWS, *(f"{name} {axis}" for axis in range(values.ndim - 1)))
                own[name] = Variable(dims, by_chain(values, request.chains))

    apart = request.survey.columns if request.survey else [weights]
    available = [name for name in frame.table.columns if name not in apart]
    document = {
        "written_by": version("credibly"),
        "formula": str(without_dots(design.formula, available)),
        "family": model.family.name,
        "link": model.link.name,
        "priors": {name: str(prior) for name, prior in model.priors.items()},
        "request": {
            "link": request.link,
            "priors": dict(request.priors),
            "weights": weights,
            "chains": request.chains,
            "draws": request.draws,
            "seed": request.seed,
            "engine": request.engine,
            "prior_only": bool(request.prior_only),
            "impute": request.impute,
        },
        "dropped_priors": fit.dropped_priors,
        "engine": posterior.engine,
        "divergences": int(posterior.divergences),
        "trouble": posterior.trouble,
        "notes": list(posterior.notes),
        "kinds": design.kinds,
        "learnt": design.learnt,
        "incomplete_rows": frame.gaps.rows,
        "missing_values": frame.gaps.by_column,
        "incomplete_rows_differ_in": list(frame.gaps.differ_in),
        "rows_without_trials": frame.gaps.without_trials,
        "table": about_table,
        "survey": about_survey,
        "matrices": about_matrices,
        **about_imputations,
    }
    outcome = Variable(("row",), frame.rows.observed)
    groups = {
        draws_group_name(request.prior_only): parameter_draws(fit),
        "observed_data": Group({design.formula.outcome_label: outcome}),
        "constant_data": Group(columns),
        "credibly": Group(own),
    }
    storage.write(path, FORMAT, groups, document)
