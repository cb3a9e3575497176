"""`credibly power`, `credibly bayes-factor` and `credibly mediation`, which read saved fits."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from credibly.cli.arguments import Horizon, Json, Original, Saved, Scale, Seed
from credibly.errors import CrediblyError, quoted

Paper = Annotated[bool, typer.Option("--paper", help="Add paragraphs for a paper.")]


@contextmanager
def _in_own_words() -> Iterator[None]:
    """Rewrite the keywords in an error that only these commands have, or that they spell apart."""
    try:
        yield
    except CrediblyError as error:
        text = re.sub(r"(?:terms=)?\{'(.+?)': \(from, to\)\}", r"\1=FROM,TO", str(error))
        raise CrediblyError(re.sub(r"\b(truth|unit)=", r"--\1", text)) from error


@_in_own_words()
def power(
    saved: Saved,
    term: Annotated[
        str, typer.Argument(metavar="TERM", help="A column, dose=0,10, or a coefficient: a:b.")
    ],
    sizes: Annotated[list[int], typer.Argument(metavar="SIZE...", help="The sizes to try.")],
    truth: Annotated[
        list[str] | None,
        typer.Option(metavar="PARAMETER=VALUE", help="Suppose this value. Repeatable."),
    ] = None,
    unit: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Count these groups in place of rows.")
    ] = None,
    simulations: Annotated[int, typer.Option(min=1, help="The studies of each size.")] = 400,
    scale: Scale = "difference",
    seed: Seed = None,
    paper: Paper = False,
    json: Json = False,
) -> None:
    """Say how often a new study of each size would detect an effect.

    \b
    Example:
      credibly power pilot.nc Days 10 20 40 --unit Subject --truth Days=4
    """
    from credibly import load, questions

    fit, supposed = load(saved), {}
    for text in truth or []:
        name, _, value = text.rpartition("=")
        try:
            supposed[name.strip()] = float(value)
        except ValueError:
            raise CrediblyError(
                f"--truth takes a parameter and a number, as in x=0.5, not {quoted(text)}."
            ) from None
    settings: dict[str, Any] = {"unit": unit, "simulations": simulations, "scale": scale}
    found = questions.power(fit, _term(term, fit), sizes, truth=supposed, seed=seed, **settings)
    _show(found, found.table.reset_index(), paper, json)


def bayes_factor(
    saved: Saved,
    other: Annotated[
        str, typer.Argument(metavar="OTHER", help='Another saved fit, or an equality: "x = 0".')
    ],
    seed: Seed = None,
    paper: Paper = False,
    json: Json = False,
) -> None:
    """Weigh the evidence for one saved fit over another, or for an equality.

    \b
    Examples:
      credibly bayes-factor with.nc without.nc
      credibly bayes-factor with.nc "treat = 0"
    """
    from os.path import isfile

    from credibly import load, questions

    is_equality = bool({*"=<>"} & {*other}) and not isfile(other)
    found = questions.bayes_factor(load(saved), other if is_equality else load(other), seed=seed)
    _show(found, found.table.reset_index(), paper, json)


@_in_own_words()
def mediation(
    outcome: Annotated[str, typer.Argument(metavar="OUTCOME.nc", help="The outcome's saved fit.")],
    mediator: Annotated[str, typer.Argument(metavar="MEDIATOR.nc", help="The mediator's.")],
    term: Annotated[
        str, typer.Argument(metavar="TERM", help="A column, or dose=0,10 for two of its values.")
    ],
    original: Original = False,
    horizon: Horizon = None,
    seed: Seed = None,
    paper: Paper = False,
    json: Json = False,
) -> None:
    """Split a treatment's effect into the part through a mediator, and the rest.

    \b
    Example:
      credibly mediation outcome.nc mediator.nc treat
    """
    from credibly import load, questions

    fit = load(outcome)
    found = questions.mediation(
        fit, load(mediator), _term(term, fit), original=original, horizon=horizon, seed=seed
    )
    _show(found, found.summary(), paper, json)


def _term(text: str, fit: Any) -> Any:
    from credibly.cli.question import settings_of

    return settings_of("TERM", [text], [fit])


def _show(answer: Any, table: Any, paper: bool, as_json: bool) -> None:
    import json

    from credibly.display import END_OF_LIST, to_text
    from credibly.writeup import describe

    words = describe(answer)
    if as_json:
        rows = json.loads(table.to_json(orient="records", double_precision=15))
        print(json.dumps({"table": rows, **vars(words)}, indent=2))
    else:
        print(to_text([*answer.blocks(), *[END_OF_LIST, *words.blocks()] * paper]))
