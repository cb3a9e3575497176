"""What a fit says of its smooths: how much each bends, and whether its basis holds it back."""

from collections.abc import Iterator

from credibly.fitting import FitRecord


def degrees_of_freedom(record: FitRecord) -> dict[str, float]:
    """Return each curve's effective number, by the name of its sd. The priors alone give none."""
    blocks = [] if record.request.prior_only else record.model.latent
    each = ((block, record.posterior.blocks[block.key]) for block in blocks)
    found = {b.names[0]: b.term.edf(draws.values, draws.effects) for b, draws in each}
    return {name: edf for name, edf in found.items() if edf is not None}


def straight_parts(record: FitRecord) -> Iterator[str]:
    """Yield a warning against reading a smooth's line as its effect."""
    if lines := record.design.formula.lines_under_smooths:
        yield (
            f"A coefficient of a smooth's column ({', '.join(lines)}) is only the straight line "
            "through the curve. plot.regression and means show its shape."
        )


def full_bases(record: FitRecord) -> dict[int, str]:
    """Return a note for each curve that nearly fills its basis, by the number of its term."""
    edf = degrees_of_freedom(record)
    notes: dict[int, str] = {}
    for block in record.model.latent:
        values = record.posterior.blocks[block.key].values
        if note := block.term.caution(edf.get(block.names[0], 0), values):
            notes.setdefault(block.term.number, note)
    return notes
