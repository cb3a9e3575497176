"""The basis and the smoothness of each smooth, in words for the methods."""

from collections.abc import Iterator

from credibly.display import fixed
from credibly.errors import joined
from credibly.regression import Fit
from credibly.regression.smooths import degrees_of_freedom


def smooths_in_words(fit: Fit) -> Iterator[str]:
    edf = degrees_of_freedom(fit)
    for parameter, spec in fit.design.formula.smooths:
        terms = [block.term for block in fit.model.smooths if block.term.spec == spec]
        kind = "thin plate" if len(spec.axes) > 1 else "cyclic cubic" if spec.period else "cubic"
        owner = f" for {parameter}" * (parameter in fit.design.formula.others)
        used = [fixed(edf[term.sd_names[0]], 1) for term in terms if term.sd_names[0] in edf]
        yield (
            f"The term {spec.call}{owner} was a penalised {kind} spline with a basis of "
            f"{terms[0].k} functions{f' for each level of {spec.by}' * bool(spec.by)}, whose "
            "smoothness was estimated"
            + f" (effective degrees of freedom: {joined(used)})" * bool(used)
            + "."
        )
