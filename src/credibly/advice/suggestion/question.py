"""Models to try when the data's averages contradict an effect, or a model cannot give it."""

from collections.abc import Iterator, Sequence

from credibly.advice.checks import Finding, Part, Remedy
from credibly.advice.suggestion.candidates import Candidate
from credibly.advice.suggestion.judging import discounts_rows, too_slow
from credibly.errors import listing
from credibly.formula.nodes import Name, Node, names_in

QUESTION = "question"
Path = tuple[Finding, ...]


def mending_paths(model: Candidate, terms: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """Yield paths to models that may get these terms' effects right, each with its reason."""
    fault = f"The data's averages contradict the effect of {listing(terms)} in the model before."
    family = model.fit.model.family
    if parameter := family.zero_parameter or family.dispersion:
        own = model.formula.others.get(parameter)
        known = {name for node in (own.variables if own else ()) for name in names_in(node)}
        if nodes := [_as_written(model, term) for term in terms if term not in known]:
            advice = f"Here {parameter} may vary with {listing(terms)} too."
            remedy = Remedy().add(*nodes, to=parameter)
            finding = Finding(fault, advice, remedy, name=QUESTION, part=Part.NOISE)
            if not too_slow(model, finding):
                yield (*model.path, finding), f"{fault} {advice}"
    if (path := right_for_the_mean(model)) != model.path:
        advice = f"The {family.name} family is taken back, since it discounts distant rows."
        yield path, f"{fault} {advice}"


def right_for_the_mean(model: Candidate) -> Path:
    """Return the model's path without the remedies that discount distant rows."""
    return tuple(finding for finding in model.path if not discounts_rows(finding))


def _as_written(model: Candidate, column: str) -> Node:
    """Return the column as the mean's formula has it, such as `factor(dose)` or `log(x)`."""
    nodes = (node for node in model.formula.mean.variables if names_in(node) == [column])
    return next(nodes, Name(column))
