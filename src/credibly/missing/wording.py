"""What a printout and a paper say about the imputations."""

from collections.abc import Iterator, Sequence

import numpy as np

from credibly.errors import counted, joined, quoted
from credibly.missing.auxiliary import design_columns
from credibly.missing.imputations import Imputations
from credibly.model import Model, Posterior
from credibly.summaries import within_tables

# With fewer degrees of freedom, Student's 95% interval is over 3% wider than the normal's.
_FEWEST_DEGREES = 40
_OWN = "the model's own likelihood of the outcome"
_NOISE = (
    "a likelihood of the outcome whose location and scale varied with the predictors, and whose "
    "shape was sinh-arcsinh (Jones and Pewsey, 2009) with a kernel correction"
)


def in_brief(imputations: Imputations) -> str:
    """Return the number of imputations, with each column's count of missing values."""
    where = ", ".join(f"{name}: {mask.sum():,}" for name, mask in imputations.masks.items())
    return f"missing values imputed {counted(imputations.count, 'time')} ({where})"


def notes(imputations: Imputations, model: Model, posterior: Posterior) -> Iterator[str]:
    """Yield the printout's notes."""
    names, draws, tables = model.layout.names, model.layout.reported(posterior), posterior.tables
    assert tables is not None
    for name in imputations.gaps:
        for group in imputations.design.formula.grouping_columns:
            is_own = f"once for each {group}" in imputations.methods.get(name, "")
            if not is_own and (level := imputations.level_without(name, group)):
                yield (
                    f"{name} is missing in every row of some {group}, such as {level}. There it "
                    f"is drawn from how it varies from one {group} to another."
                )
    text = "Imputation assumes that values are missing at random, given the columns that it used."
    if len(np.unique(tables)) * 2 > len(tables) or imputations.count < 2:
        yield text
        return
    shares = np.nan_to_num(1 - within_tables(draws, tables).var(axis=1) / draws.var(axis=1))
    share, name = shares.max(), quoted(names[shares.argmax()])
    yield (
        f"{text} The missing values make up to {share:.0%} of an estimate's variance, for {name}, "
        f"which other imputations would move by about {np.sqrt(share / imputations.effective):.2f} "
        "sds. Any rhat and ESS are within an imputation."
    )
    if imputations.given and (imputations.count - 1) < _FEWEST_DEGREES * share**2:
        yield (
            f"Caution: {imputations.count} imputations are too few to measure that share. The sds "
            "follow Rubin's rules, but the intervals may still be too narrow. Give at least "
            f"{int(1 + _FEWEST_DEGREES * share**2) + 1} tables, or use impute=True."
        )


def for_a_paper(imputations: Imputations, model: Model, auxiliary: Sequence[str]) -> Iterator[str]:
    """Yield the sentences of a methods section."""
    counts = [f"{name} in {counted(mask.sum(), 'row')}" for name, mask in imputations.masks.items()]
    pooled = "and pooled the posterior draws, widened to the variance of Rubin's rules"
    if imputations.given:
        yield (
            f"We fitted {imputations.count} multiply imputed tables, which differed in "
            f"{joined(counts)}, {pooled}. That takes the values to be missing at random, given the "
            "columns from which they were imputed."
        )
        return
    auxiliary = [
        *auxiliary,
        *(f"the survey's {c.name}" for c in design_columns(model.rows.response)),
    ]
    beside = f", and given {joined(auxiliary)}" * bool(auxiliary)
    yield (
        f"We imputed {joined(counts)}, assuming that the values were missing at random given the "
        f"outcome and the other predictors{beside}."
    )
    is_quantile = model.family.quantile is not None
    laws = "; ".join(f"for {name}, {words}" for name, words in imputations.methods.items())
    yield (
        f"We made {imputations.count} substantive-model-compatible imputations (Bartlett et al., "
        f"2015), {pooled}. Each value was drawn from {_NOISE if is_quantile else _OWN}, "
        f"times a model of its column given the other predictors: {laws}."
    )
    yield f"By their autocorrelation, they were worth {imputations.effective:.0f} independent ones."
    if auxiliary:
        yield "The auxiliary columns had a normal regression on the predictors and the outcome."
