"""The parts of a formula that make no coefficient: offsets, trials and censoring."""

from dataclasses import dataclass
from typing import NamedTuple

from credibly.errors import FormulaError
from credibly.formula.nodes import Binary, Brackets, Call, Literal, Node, Sum
from credibly.tables import number_label


@dataclass(frozen=True)
class CensoringSpec:
    """The censoring that `cens()` or `Surv()` declares.

    `code` says how each row is censored or, if it `is_event`, which rows are not. With the label
    of the `censored` rows, its other labels are competing causes. Follow-up begins at any `start`.
    """

    code: Node
    upper: Node | None = None
    is_event: bool = False
    start: Node | None = None
    censored: str | None = None


class Left(NamedTuple):
    """A formula's left side: the outcome, and any trials, censoring or standard errors."""

    outcome: Node
    trials: Node | None = None
    censoring: CensoringSpec | None = None
    se: Node | None = None


def offset_of(call: Call) -> Node:
    match call.arguments:
        case ((None, inner),):
            return inner
    raise FormulaError(f"{call} needs one value, as in offset(log(t)).")


def parts_of(left: Node) -> Left:
    """Split a formula's left side into the outcome and what was recorded with it."""
    match left:
        case Binary("|", outcome, Sum((("+", first), ("+", second)))):
            return _with_addition(_with_addition(Left(outcome), first, left), second, left)
        case Binary("|", outcome, addition):
            return _with_addition(Left(outcome), addition, left)
        case Binary("||", outcome, _):
            raise _not_understood(left)
        case Call("Surv"):
            return _survival(left)
        case Call("cbind", ((_, successes), (_, Sum(((_, trials), ("-", same)))))) if (
            same == successes
        ):
            return Left(successes, trials)
        case Call("cbind", ((_, successes), (_, failures))):
            return Left(successes, Sum((("+", successes), ("+", Brackets(failures)))))
    return Left(left)


def _survival(call: Call) -> Left:
    arguments, censored = call.arguments, None
    match arguments:
        case (*rest, ("censored", Literal(label))):
            arguments = tuple(rest)
            censored = number_label(label) if isinstance(label, float) else str(label)
    match arguments:
        case ((None | "time", time), (None | "event", event)):
            return Left(time, censoring=CensoringSpec(event, None, True, None, censored))
        case (
            (None | "time" | "start", start),
            (None | "time2" | "stop", stop),
            (None | "event", event),
        ):
            return Left(stop, censoring=CensoringSpec(event, None, True, start, censored))
    raise FormulaError(
        f"{call} is not Surv(time, event) or Surv(start, stop, event). For competing risks, end "
        'with the censored rows\' label: Surv(time, cause, censored = "alive"). For left-censored '
        "rows or intervals, write time | cens(code, upper)."
    )


def _with_addition(parts: Left, addition: Node, left: Node) -> Left:
    match addition:
        case Call("trials", ((None, trials),)) if not parts.trials:
            return parts._replace(trials=trials)
        case Call("cens", ((None, code),)) if not parts.censoring:
            return parts._replace(censoring=CensoringSpec(code))
        case Call("cens", ((None, code), (None | "y2" | "upper", upper))) if not parts.censoring:
            return parts._replace(censoring=CensoringSpec(code, upper))
        case Call("se", ((None, se),)) if not parts.se:
            return parts._replace(se=se)
        case Call("se", (_, ("sigma", _))):
            raise FormulaError(
                f"In {addition}, sigma is not offered. For variation beyond the standard errors, "
                "add a group term with a level for each row, such as (1 | study)."
            )
    raise _not_understood(left)


def _not_understood(left: Node) -> FormulaError:
    return FormulaError(
        f"{left} is not understood. Only trials(n), cens(code), cens(code, upper) and se(s) may "
        "follow the outcome, as in y | trials(n); pass weights to fit as weights=."
    )
