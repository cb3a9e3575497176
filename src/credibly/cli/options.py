"""What `credibly fit` was asked, and the same command for another model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from credibly.cli.messages import as_options
from credibly.cli.question import Question, why_no_original_mean
from credibly.cli.sampling import Sampling
from credibly.cli.shell import command_line
from credibly.cli.sources import Reading
from credibly.cli.values import by_column
from credibly.errors import DataError, PriorError, quoted
from credibly.families import family_named
from credibly.fitting.updates import request_after
from credibly.regression import Fit


@dataclass(frozen=True)
class Options:
    """The arguments of `credibly fit`, as they were typed."""

    data: str
    formulas: Sequence[str]
    reading: Reading
    question: Question
    family: str
    link: str | None
    priors: Sequence[str]
    weights: str | None
    sampling: Sampling
    impute: bool
    auxiliary: Sequence[str]
    matrix: Sequence[str]
    seed: int | None
    order: str | None
    test: str | None
    report: str | None
    save: str | None
    suggest: bool
    select: bool
    max_terms: int | None

    @property
    def matrix_files(self) -> dict[str, str]:
        """The file of each --matrix, by the matrix's name."""
        files = by_column("--matrix", self.matrix, ())
        for name in (name for name, path in files.items() if not path):
            raise DataError(f"--matrix {quoted(name)} needs a name and a file, as in A=tree.csv.")
        return {name: str(path) for name, path in files.items()}

    def command_for(self, fit: Fit, remedy: Mapping[str, Any]) -> str:
        """Return the command that fits a remedy in place of `fit`. It writes over no file."""
        changes = dict(remedy)
        formula, request = request_after(fit, changes.pop("formula", None), changes)
        own, question = request.non_defaults(), self.question
        if not question.asked_of([fit]).applies_to(fit):
            question = replace(question, terms=(), at=(), by=())
        is_proportional = family_named(request.family).proportional_hazards
        if question.scale == "hazard_ratio" and (";" in str(formula) or not is_proportional):
            # The remedy may be to give up proportional hazards. If not, this is the default.
            question = replace(question, scale=None)
        if why_no_original_mean(fit, family_named(request.family)):
            question = replace(question, original=False)
        options = as_options(
            {
                **{name: own.get(name) for name in ("family", "link", "weights")},
                **vars(self.sampling),
                "impute": bool(request.impute),
                "auxiliary": self.auxiliary,
                "priors": request.priors,
                "matrix": self.matrix,
                **vars(question),
                "order": self.order,
                "test": self.test,
                **vars(self.reading),
                "seed": self.seed,
            }
        )
        arguments = [self.data, str(formula)]
        if any(word.startswith("-") and word != "-" for word in arguments):
            return command_line(["credibly", "fit", *options, "--", *arguments])
        return command_line(["credibly", "fit", *arguments, *options])


def parse_priors(options: Sequence[str]) -> dict[str, str]:
    priors: dict[str, str] = {}
    for option in options:
        # A name may hold an equals sign inside brackets, as I(x >= 2) does.
        signs = [
            i
            for i, c in enumerate(option)
            if c == "=" and option.count("(", i) == option.count(")", i)
        ]
        name, text = (option[: signs[-1]].strip(), option[signs[-1] + 1 :]) if signs else ("", "")
        if not name:
            raise PriorError(
                f'--prior {quoted(option)} names no parameter. Write --prior "sigma=cauchy(0, 2)".'
            )
        if name in priors:
            raise PriorError(f"There are two priors for {quoted(name)}. Keep one.")
        priors[name] = text
    return priors
