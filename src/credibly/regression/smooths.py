"""What a fit says of its smooths: how much each bends, and whether its basis holds it back."""

from collections.abc import Iterator

from credibly.fitting import FitRecord
from credibly.formula.smooths import SmoothSpec

# A curve that uses this share of its penalised columns might have used more.
_NEARLY_ALL = 0.85


def degrees_of_freedom(record: FitRecord) -> dict[str, float]:
    """Each smooth's effective number, by the name of its sd. The priors alone give none."""
    blocks = [] if record.request.prior_only else record.model.smooths
    each = ((block, record.posterior.blocks[block.key]) for block in blocks)
    return {b.names[0]: b.term.edf(draws.values[0], draws.effects) for b, draws in each}


def straight_parts(record: FitRecord) -> Iterator[str]:
    """A warning against reading a smooth's line as its effect."""
    if lines := record.design.formula.lines_under_smooths:
        yield (
            f"A coefficient of a smooth's column ({', '.join(lines)}) is only the straight line "
            "through the curve. plot.regression and means show its shape."
        )


def full_bases(record: FitRecord) -> dict[SmoothSpec, str]:
    """Return a note, which advises doubling k, for each smooth that nearly fills its basis."""
    edf = degrees_of_freedom(record)
    notes: dict[SmoothSpec, str] = {}
    for term in (block.term for block in record.model.smooths):
        used, spec = edf.get(term.sd_names[0], 0), term.spec
        is_full = used - term.straight > _NEARLY_ALL * term.size and term.k < term.most_k
        if is_full and spec not in notes:
            notes[spec] = (
                f"{term.name} uses {used:.1f} of its {term.k - 1} degrees of freedom, so its basis "
                f"may be too small. Compare it with {spec.with_k(min(2 * term.k, term.most_k))}."
            )
    return notes
