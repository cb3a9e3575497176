"""The report's title and verdict, and the code that reproduces it."""

from collections.abc import Mapping, Sequence

from credibly.advice import Checks, Suggestion
from credibly.display import Block, Code, Labels, Text
from credibly.errors import joined
from credibly.estimates import Estimand
from credibly.estimates.scales import is_survival
from credibly.regression import Fit
from credibly.writeup.asked import Asked
from credibly.writeup.models import AnyFit
from credibly.writeup.results import Results

_MOST_IN_A_TITLE, _MOST_EFFECTS = 4, 30


def title(fits: Sequence[AnyFit], column: str, words: Labels) -> str:
    """Return a heading in words, which names the outcome's `column` and a lone fit's predictors."""
    fit, outcome = fits[0], words.name(column)
    if len(fits) > 1 or not isinstance(fit, Fit):
        return f"{'Models' if len(fits) > 1 else 'A model'} of {outcome}"
    names = list(map(words.name, Estimand().roles(fit).predictors))
    if len(names) > _MOST_IN_A_TITLE:
        names[_MOST_IN_A_TITLE - 1 :] = [f"{len(names) - _MOST_IN_A_TITLE + 1} other predictors"]
    if fit.model.has_se:
        return f"Meta-analysis of {outcome}" + f", by {joined(names)}" * bool(names)
    if is_survival(fit):
        return words.labels.get(column, "Survival") + f" by {joined(names)}" * bool(names)
    return f"How {outcome} varies with {joined(names)}" if names else f"A model of {outcome}"


def faults(checks: Checks) -> list[Block]:
    """Return the likeliest fault in full, the others by name, and the cautions."""
    cautions = [Text(f"{each.message} {each.advice}", "Caution") for each in checks.cautions]
    if not checks.findings:
        return [Text(checks.headline), *cautions]
    first, *others = checks.findings
    more = f" Also found: {', '.join(each.name.replace('_', ' ') for each in others)}."
    text = f"The model has a fault. {first.message} {first.advice}{more * bool(others)}"
    return [Text(text, warning=True), *cautions]


def path(found: Suggestion, words: Labels, command: str | None, may_name_rows: bool) -> list[Block]:
    """Return the adopted remedies, their answer and what is left. A note may name a row."""
    start = found.original
    blocks = [
        Text(
            f"It starts from {'' if command else 'fit, which is '}{start.formula}, {start.family}."
        )
    ]
    steps = [*blocks, *found.path_blocks(), *map(Text, found.notes * may_name_rows)]
    if found.remedy and found.estimates is not None:
        asked = Asked(labels=words.labels, units=words.units)
        steps += Results.of(found.best, asked, found.estimates).blocks(
            _MOST_EFFECTS, "which are not shown"
        )
    if not found.remedy:
        return steps
    left = ", ".join(each.name.replace("_", " ") for each in found.check.findings)
    verdict = f"Still found in it: {left}." if left else found.check.headline
    return [
        *steps,
        Text("To fit the last of these models:"),
        Code(command or found.call),
        Text(verdict),
    ]


def code(
    fits: Mapping[str, AnyFit],
    source: str | None,
    held_out: bool,
    asked: Asked,
    searched: str | None = None,
) -> str:
    """Return python that reproduces the report.

    `source` is Python that loads the table, if known. `select` ran on the model `searched`.
    """
    lines = ["import credibly as cr", "", f"data = {source or '...  # the table that was fitted'}"]
    if held_out:
        lines.append("test = ...  # the held-out rows")
    if asked.data is not None:
        lines.append("population = ...  # the rows that are averaged over")
    arguments = {name: getattr(fit, "arguments", None) for name, fit in fits.items()}
    for key, what in [("weights", "one for each row"), ("matrices", "by their names in formulas")]:
        if any(each and each.get(key) is ... for each in arguments.values()):
            lines.append(f"{key} = ...  # {what}")
    lines.append("models = {")
    for name, fit in fits.items():
        if (given := arguments[name]) is None:
            lines.append(f"    {name!r}: cr.from_draws(...),  # another sampler's draws")
            continue
        settings = "".join(
            f", {key}={key if value is ... else repr(value)}" for key, value in given.items()
        )
        settings = settings.replace(", survey=Survey(", ", survey=cr.Survey(")
        lines.append(f"    {name!r}: cr.fit({fit.formula!r}, data{settings}),")
    options = ", test=test" * held_out
    for key, value in asked.non_defaults().items():
        options += f", {key}={'population' if key == 'data' else repr(value)}"
    options += f", selection=cr.select(models[{searched!r}])" * (searched is not None)
    return "\n".join([*lines, "}", f"cr.report(models, 'report.html'{options})"])
