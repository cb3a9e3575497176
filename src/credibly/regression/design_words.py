"""What a printout and a methods paragraph say of a survey's design."""

import numpy as np

from credibly.display import Text, significant
from credibly.errors import counted, joined, listing
from credibly.fitting import FitRecord
from credibly.fitting.follow_up import strata_parameters
from credibly.rows import MEAN

# With fewer degrees of freedom, even Student's t gives intervals that are somewhat too narrow.
_FEW_DEGREES = 10
_MOST_LISTED = 12


def design_in_words(fit: FitRecord) -> str | None:
    """Return the parts of the design, such as "weighted by w; 15 strata of region"."""
    survey, sampling = fit.request.survey, fit.model.rows.response.sampling
    if not survey or sampling is None:
        return None
    clusters, strata = sampling.stages[0].count()
    first, *later = survey.named("clusters") or [""]
    parts = {
        f"weighted by {survey.weights}": survey.weights,
        f"{strata:,} {'stratum' if strata == 1 else 'strata'} of {survey.strata}": survey.strata,
        ", then ".join([f"{counted(clusters, 'cluster')} of {first}", *later]): first,
        f"finite population correction by {joined(survey.named('fpc'))}": survey.fpc,
        f"subset {survey.subset}": survey.subset,
    }
    return "; ".join(words for words, given in parts.items() if given) or "independent rows"


def degrees_of(fit: FitRecord) -> float:
    """Return the degrees of freedom of a survey fit's intervals. A quantile may lose some."""
    sampling, sandwich = fit.model.rows.response.sampling, fit.posterior.sandwich
    assert sampling is not None
    return sandwich.df if sandwich else sampling.df


def degrees_in_words(fit: FitRecord) -> str:
    """Return a survey fit's degrees of freedom, as in "14 degrees of freedom"."""
    return f"{counted(degrees_of(fit), 'degree')} of freedom"


def design_effects(fit: FitRecord) -> dict[str, float]:
    """Return each coefficient's variance, over that from a simple random sample as large."""
    if not fit.request.survey or (sandwich := fit.posterior.sandwich) is None:
        return {}
    every = dict(zip(fit.model.layout.names, sandwich.design_effects.tolist(), strict=True))
    # Each category or competing cause has a mean of its own.
    means = (each for each in fit.model.own_predictors if each.parameter.split()[0] == MEAN)
    own = [name for each in means for name in each.coefficients.names] or every
    unshown = strata_parameters(fit.design, fit.model)
    return {name: every[name] for name in own if name not in unshown and not np.isnan(every[name])}


def range_of_design_effects(fit: FitRecord) -> str:
    """Return the least and greatest design effect of the coefficients."""
    effects = design_effects(fit).values()
    return " to ".join(dict.fromkeys(significant(each(effects), 2) for each in (min, max)))


def design_blocks(fit: FitRecord) -> list[Text]:
    """Return the line that goes below a survey fit's estimates."""
    if not (effects := design_effects(fit)):
        return []
    each = "; ".join(f"{name} {significant(value, 2)}" for name, value in effects.items())
    if len(effects) > _MOST_LISTED:
        each = f"from {range_of_design_effects(fit)}"
    other = "the model alone" if fit.model.groups else "a simple random sample of as many rows"
    return [Text(f"The design effect is each variance, over that from {other}: {each}.")]


def design_cautions(fit: FitRecord) -> list[str]:
    """Return what a reader must know of lonely strata and of few degrees of freedom."""
    if (sampling := fit.model.rows.response.sampling) is None:
        return []
    notes, unit = [], "cluster" if sampling.has_clusters else "row"
    if lonely := sampling.lonely:
        subject = "Stratum {} has" if len(lonely) == 1 else "Strata {} each have"
        notes.append(
            f"{subject.format(listing(lonely))} a single {unit}, whose variance is taken about the "
            "mean of the whole sample. That errs towards wide intervals."
        )
    if (df := degrees_of(fit)) < _FEW_DEGREES:
        cause = f"{unit}s less strata" if df == sampling.df else "few rows lie near the quantile"
        notes.append(
            f"The intervals have only {degrees_in_words(fit)} ({cause}), so they are wide, and "
            "themselves uncertain."
        )
    return notes


def design_methods(fit: FitRecord) -> list[str]:
    """Return the sentences of a methods section that say how the design was allowed for."""
    if not (survey := fit.request.survey) or fit.posterior.sandwich is None:
        return []
    is_weighted = survey.weights or survey.fpc
    source = "drew from the survey-weighted pseudo-posterior, and " * bool(is_weighted)
    kind = "cluster-robust" if survey.given.keys() == {"clusters"} else "design-based"
    return [
        f"We allowed for the sampling design ({design_in_words(fit)}).",
        f"We {source}gave the draws the {kind} sandwich covariance (Williams and Savitsky, 2021), "
        "in its jackknife form (MacKinnon, Nielsen and Webb, 2022), "
        f"with the tails of Student's t on {degrees_in_words(fit)}.",
        f"The design effect of the coefficients was {range_of_design_effects(fit)}.",
        *design_cautions(fit),
    ]
