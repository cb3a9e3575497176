"""Which models need a sandwich covariance, and which of them can soundly be given one."""

from collections.abc import Sequence

import numpy as np

from credibly.errors import DataError, ModelError, quoted
from credibly.families import Family
from credibly.model import Block, LatentBlock, Model
from credibly.rows import Rows

# The draws' own covariance is part of the adjustment, so it needs this many.
_FEWEST_DRAWS, _DRAWS_PER_PARAMETER = 400, 10


def needs_sandwich(family: Family, rows: Rows) -> bool:
    """Return whether the posterior's own covariance is not that of the estimates."""
    return rows.response.sampling is not None or family.quantile is not None


def require_adjustable(family: Family, blocks: Sequence[Block], rows: Rows) -> None:
    """Raise if a model needs the sandwich, and has a part for which that would not be sound."""
    if not needs_sandwich(family, rows):
        return
    sampling = rows.response.sampling
    subject = "a survey's design" if family.quantile is None else "quantile regression"
    if sampling is not None and sampling.df < 1:
        raise DataError(
            "The design leaves no degrees of freedom: no stratum has two clusters among the rows "
            "used, so sampling error cannot be estimated. Merge similar strata, or leave them out."
        )
    if (
        sampling
        and (subjects := rows.response.subjects) is not None
        and not sampling.holds(subjects)
    ):
        raise ModelError(
            "A subject's rows were sampled together, but lie in different clusters of the design. "
            "Name the subjects, or units that hold them whole, in Survey(clusters=)."
        )
    if rows.times is not None:
        raise ModelError(
            f"Correlated errors cannot be combined with {subject}. Drop the term: to name the "
            "subjects in Survey(clusters=) allows for any correlation within them."
        )
    for block in blocks:
        if isinstance(block, LatentBlock) and (reason := _objection(block, family, rows)):
            name = quoted(block.term.name)
            raise ModelError(f"The effects of {name} cannot be combined with {subject}: {reason}")


def _objection(block: LatentBlock, family: Family, rows: Rows) -> str | None:
    """Say why a term's levels cannot be allowed for, unless they lie within clusters."""
    sampling, columns = rows.response.sampling, rows.columns.get(block.source)
    if block.term.is_basis:
        return None
    instead = (
        "Drop the term. If its levels were sampled, name them in Survey(clusters=), which gives "
        "effects for the whole population; if they are few, make them an ordinary predictor."
    )
    if family.quantile is not None or sampling is None:
        return f"their spread would be judged by a likelihood that is not the noise's. {instead}"
    if not block.is_exchangeable:
        return f"they link rows that the design takes to be independent. {instead}"
    if not np.allclose(sampling.weights, sampling.weights[0], rtol=1e-6, atol=0):
        return (
            "with unequal weights, groups and the rows within them each need their own, and the "
            f"rows' weights alone would bias the estimates. {instead}"
        )
    assert columns is not None
    if not sampling.holds(columns.levels):
        return (
            "a group links rows of different clusters, which the design takes to be independent. "
            "Name clusters that hold whole groups, or make the groups an ordinary predictor."
        )
    return None


def draws_needed(model: Model) -> int:
    """Return the fewest draws from which the adjustment can be made, or raise if it cannot."""
    if model.shrinkage:
        raise ModelError(
            "A shrinkage prior cannot be combined with a survey's design, cluster-robust intervals "
            "or a quantile: it would choose what to shrink by a likelihood that misjudges the "
            "precision. Use normal priors."
        )
    bases = sum(block.term.size for block in model.latent if block.term.is_basis)
    return max(_FEWEST_DRAWS, _DRAWS_PER_PARAMETER * (len(model.priors) + bases))
