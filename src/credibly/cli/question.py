"""The options that say which answer is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from credibly.cli.messages import GROUPS
from credibly.cli.values import by_column, values_of
from credibly.errors import CrediblyError, did_you_mean, listing, quoted, require_choice
from credibly.estimates.scales import SCALES, has_original
from credibly.families import Family
from credibly.formula import Groups
from credibly.predict.moments import why_no_mean
from credibly.predict.transforms import WrittenOutcome
from credibly.regression import Fit
from credibly.writeup.asked import Asked

# Python's True and False are understood too.
_GROUPS = GROUPS | {"true": True, "false": False}


@dataclass(frozen=True)
class Question:
    """The arguments of `describe`, as they were typed on the command line."""

    terms: Sequence[str]
    by: Sequence[str]
    at: Sequence[str]
    groups: Sequence[str]
    scale: str | None
    original: bool
    horizon: float | None
    times: Sequence[float]
    labels: Sequence[str]
    units: Sequence[str]

    def __post_init__(self) -> None:
        """Refuse what is wrong whatever the models, before any is fitted."""
        if self.scale is not None:
            require_choice("scale", self.scale, SCALES)
        for option, texts, example in [
            ("--at", self.at, "age=40"),
            ("--label", self.labels, "age=Age"),
            ("--unit", self.units, "age=years"),
        ]:
            for text in (text for text in texts if not text.partition("=")[2].strip()):
                raise CrediblyError(
                    f"{option} takes a column and a value, as in {option} {example}, and "
                    f"{quoted(text)} is not both."
                )

    def asked_of(self, fits: Sequence[Fit]) -> Asked:
        """Read the typed values as those of the fits' columns."""
        known = [*fits[0].frame.table.columns, *(f.design.formula.outcome_label for f in fits)]
        labels: Any = by_column("--label", self.labels, known)
        units: Any = by_column("--unit", self.units, known)
        return Asked(
            settings_of("--effect", self.terms, fits),
            settings_of("--by", self.by, fits),
            self.scale,
            at=settings_of("--at", self.at, fits, several=False),
            groups=_groups(self.groups, fits),
            original=self.original,
            horizon=self.horizon,
            times=list(self.times) or None,
            labels=labels or None,
            units=units or None,
        )


def why_no_original_mean(fit: Fit, family: Family) -> str | None:
    """Say why the column of a fit's transformed outcome has no mean under a family, if so."""
    if not has_original(fit) or fit.model.has_se:
        return None
    return why_no_mean(family, WrittenOutcome.of(fit.frame).to_the_column(fit.frame))


def _groups(words: Sequence[str], fits: Sequence[Fit]) -> Groups | None:
    """Read one word for all the groups, or the grouping columns that keep their fitted effects."""
    if not words:
        return None
    known = list(dict.fromkeys(n for fit in fits for n in fit.design.formula.grouping_columns))
    if not known:
        raise CrediblyError("--groups is for a model with a term such as (1 | g). Leave it out.")
    if len(words) == 1 and words[0].lower() in _GROUPS:
        return _GROUPS[words[0].lower()]
    for word in (word for word in words if word not in known):
        raise CrediblyError(
            f"--groups takes new, fitted or typical alone, or else grouping columns, and not "
            f"{quoted(word)}.{did_you_mean(word, {*GROUPS, *known} - {word})} The grouping columns "
            f"are {listing(known)}."
        )
    return list(words)


def settings_of(
    option: str, texts: Sequence[str], fits: Sequence[Fit], several: bool = True
) -> Any:
    """Return a list of columns, or if any has values, a mapping. None stands for no column."""
    settings: dict[str, Any] = by_column(option, texts, fits[0].frame.table.columns)
    if all(text is None for text in settings.values()):
        return list(settings) or None
    for name, text in settings.items():
        if text is not None:
            # A number can be matched to a label, and not the reverse.
            fit = min(fits, key=lambda fit: fit.design.kinds.get(name, "label") == "label")
            values = values_of(option, fit.frame.table, name, text, several)
            settings[name] = values if several else values[0]
    return settings
