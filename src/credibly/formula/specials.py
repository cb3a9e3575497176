"""The parts of a formula that make no ordinary coefficient: ar(), offsets and additions."""

from dataclasses import dataclass
from typing import NamedTuple

from credibly.errors import FormulaError
from credibly.formula.nodes import Binary, Brackets, Call, Literal, Name, Node, Sum, names_in


@dataclass(frozen=True)
class ArSpec:
    """The arguments of `ar()`.

    Without `time` the rows are in order, and without `series` they form one series.
    """

    time: Node | None
    series: Name | None

    @property
    def time_column(self) -> str | None:
        return names_in(self.time)[0] if self.time else None

    @property
    def columns(self) -> list[str]:
        return [name for node in (self.time, self.series) if node for name in names_in(node)]


@dataclass(frozen=True)
class CensoringSpec:
    """The censoring that `cens()` or `Surv()` declares.

    `code` says how each row is censored or, if it `is_event`, which rows are not.
    """

    code: Node
    upper: Node | None = None
    is_event: bool = False


class Left(NamedTuple):
    """What stands before the ~."""

    outcome: Node
    trials: Node | None = None
    censoring: CensoringSpec | None = None
    se: Node | None = None


def offset_of(call: Call) -> Node:
    match call.arguments:
        case ((None, inner),):
            return inner
    raise FormulaError(f"{call} needs one value, as in offset(log(t)).")


def ar_of(call: Call) -> ArSpec:
    """Read a call of ar(), which takes brms's keywords: ar(time = t, gr = g, p = 1, cov = TRUE)."""
    given = {key: node for key, node in call.arguments if key}
    free = (name for name in ("time", "gr", "p") if name not in given)
    given |= {next(free, "?"): node for key, node in call.arguments if not key}
    series = given.get("gr")
    if given.keys() - {"time", "gr", "p", "cov"} or given.get("p", Literal(1.0)) != Literal(1.0):
        raise FormulaError(
            f"{call} is not ar(time) or ar(time, g), the first-order errors offered."
        )
    if given.get("cov", Literal(True)) not in (Literal(True), Name("T")):
        raise FormulaError(
            f"{call} asks for errors that start from 0 and take no notice of gaps in time. Only "
            "stationary errors are offered, as with brms's cov = TRUE. Remove cov."
        )
    if not (series is None or isinstance(series, Name)):
        raise FormulaError(f"In {call}, the series must be a column's name, as in ar(time, g).")
    if "time" in given and not names_in(given["time"]):
        raise FormulaError(f"In {call}, the first argument is the time. For row order write ar().")
    return ArSpec(given.get("time"), series)


def parts_of(left: Node) -> Left:
    match left:
        case Binary("|", outcome, Sum((("+", first), ("+", second)))):
            return _with_addition(_with_addition(Left(outcome), first, left), second, left)
        case Binary("|", outcome, addition):
            return _with_addition(Left(outcome), addition, left)
        case Binary("||", outcome, _):
            raise _not_understood(left)
        case Call("Surv", ((None | "time", time), (None | "event", event))):
            return Left(time, censoring=CensoringSpec(event, is_event=True))
        case Call("Surv"):
            raise FormulaError(
                f"{left} is not Surv(time, event). For left-censored rows or intervals, write "
                "time | cens(code, upper). Late entry, as in Surv(start, stop, event), is not "
                "offered."
            )
        case Call("cbind", ((_, successes), (_, Sum(((_, trials), ("-", same)))))) if (
            same == successes
        ):
            return Left(successes, trials)
        case Call("cbind", ((_, successes), (_, failures))):
            return Left(successes, Sum((("+", successes), ("+", Brackets(failures)))))
    return Left(left)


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
