"""The posterior probability of a statement about parameters. No Python is evaluated."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats
from credibly.display import Block, Grid, Table, Text, matching, percent, probability
from credibly.errors import FormulaError, ModelError, did_you_mean, listing, quoted
from credibly.families import LINKS
from credibly.formula.nodes import (
    NAME_PATTERN,
    Binary,
    Brackets,
    Call,
    Literal,
    Name,
    Node,
    Sum,
    Unary,
    names_in,
)
from credibly.formula.syntax import parse_expression
from credibly.priors import find_name
from credibly.stats.intervals import as_widths
from credibly.summaries import DRAW_COLUMNS, INTERVALS, describe, summary_frame

_ARITHMETIC = {"*": np.multiply, "/": np.divide, "^": np.power}
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_CONNECTIVES = {"&": np.logical_and, "|": np.logical_or}
_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "plogis": LINKS["logit"].mean,
    "pnorm": LINKS["probit"].mean,
}

# A name such as a-b could be arithmetic, and is read so unless it is in backticks.
_NO_ARITHMETIC = re.compile(r"[^-+*/^<>=&|!\w. ]|\w +\w")
_IN_BACKTICKS = r"`(?:[^`\\]|\\.)*`"
# A lone = outside names and arguments, which is how brms spells ==.
_EQUALS = re.compile(rf"({_IN_BACKTICKS}|\w\([^()]*\))|(?<![<>=!])=(?!=)")


class _Answer(NamedTuple):
    quantity: Node | None
    probability: float


def hypothesis(
    fit: Any, statement: str | Sequence[str], *, width: float = 0.95, interval: str = "quantile"
) -> Table:
    """Return the posterior probability of a statement about parameters, or of several.

    The table's columns are `mean sd median lower upper probability`. A statement compares
    arithmetic on parameters, as `"a - b > 0"` or `"abs(a / b) < 2"` does, and `&` and `|` join
    comparisons. It may use `abs exp log sqrt plogis pnorm`. Write a name as the
    summary prints it;
    `log(x)` is the parameter of that name if there is one.

    `probability` is the share of draws in which it holds. The summary is of the side that has
    parameters, or if both do, of the left less the right. Joined comparisons have no summary, and
    arithmetic alone has no probability.
    """
    if not callable(getattr(fit, "draws", None)):
        raise ModelError(
            f"hypothesis needs a fit with draws of its parameters, not a {type(fit).__name__}. "
            "Use credibly.fit, from_arviz or from_draws."
        )
    texts: list[Any] = list(statement) if isinstance(statement, list | tuple) else [statement]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise FormulaError("A hypothesis is text, such as 'a - b > 0', or a list of texts.")
    widths, table = as_widths(width), fit.draws()
    if len(widths) > 1:
        raise ModelError("hypothesis takes one width. Call it once for each.")
    draws = {str(name): table[name].to_numpy() for name in table if name not in DRAW_COLUMNS}
    answers = [_answer(parse_statement(text, draws), draws) for text in texts]
    described = np.full((len(texts), 1, 5), np.nan)
    for row, (quantity, _) in enumerate(answers):
        if quantity is not None:
            described[row] = describe(_finite(quantity, draws)[None], widths, interval)[0]
    frame = summary_frame(described, pd.Index(texts, name="hypothesis"), widths)
    frame["probability"] = [answer.probability for answer in answers]
    notes = [f"lower to upper: the {INTERVALS.get(interval)} {percent(widths[0])} interval."]
    if quantities := [str(answer.quantity) for answer in answers if answer.quantity]:
        notes.insert(0, f"The summaries are of {'; '.join(quantities)}.")
    if getattr(fit, "arguments", {}).get("prior_only"):
        notes.append("These draws come from the priors alone.")
    return Table.of(frame, partial(_blocks, note=" ".join(notes)), getattr(fit, "trouble", None))


def parse_statement(text: str, names: Collection[str]) -> Node:
    """Parse a statement about parameters, which may be spelt as a summary prints their `names`."""
    printed = (name for name in names if name in text and _NO_ARITHMETIC.search(name))
    # The last is for a misspelt level, which is then reported as an unknown name.
    options = [*map(re.escape, sorted(printed, key=len)[::-1]), rf"{NAME_PATTERN}\[[^]]*\]"]
    text = re.sub(
        rf"(?<![\w.])({'|'.join(options)})(?![\w.[])|{_IN_BACKTICKS}",
        lambda found: "`" + re.sub(r"[`\\]", r"\\\g<0>", found[1]) + "`" if found[1] else found[0],
        text,
    )
    return parse_expression(_EQUALS.sub(lambda found: found[1] or "==", text))


def _answer(node: Node, draws: Mapping[str, Floats]) -> _Answer:
    if not names_in(node):
        raise FormulaError(f"{node} names no parameter. The parameters are {listing(draws)}.")
    match node:
        case Brackets(inner):
            return _answer(inner, draws)
        case Binary(operator, left, right) if operator in _COMPARISONS:
            sides = [side for side in (left, right) if names_in(side)]
            subtracted = Brackets(right) if isinstance(right, Sum) else right
            quantity = sides[0] if len(sides) == 1 else Sum((("+", left), ("-", subtracted)))
            return _Answer(quantity, float(_truth(node, draws).mean()))
        case Binary("&" | "|" | "==" | "!=") | Unary("!"):
            return _Answer(None, float(_truth(node, draws).mean()))
    return _Answer(node, np.nan)


def _truth(node: Node, draws: Mapping[str, Floats]) -> Bools:
    match node:
        case Brackets(inner):
            return _truth(inner, draws)
        case Unary("!", operand):
            return ~_truth(operand, draws)
        case Binary(operator, left, right) if operator in _CONNECTIVES:
            return _CONNECTIVES[operator](_truth(left, draws), _truth(right, draws))
        case Binary(operator, left, right) if operator in _COMPARISONS:
            return _COMPARISONS[operator](_finite(left, draws), _finite(right, draws))
        case Binary("==" | "!=", left, right):
            raise FormulaError(
                f"The probability that {left} is exactly {right} is 0, whatever the data. Weigh "
                "the evidence for the equality with credibly.bayes_factor, or ask whether they "
                f"are close enough, as in abs({left} - ({right})) < 0.1."
            )
    raise FormulaError(f"{node} is no comparison. Write one, such as {node} > 0.")


def _finite(node: Node, draws: Mapping[str, Floats]) -> Floats:
    with np.errstate(all="ignore"):
        values = value_of(node, draws)
    if undefined := np.count_nonzero(~np.isfinite(values)):
        raise ModelError(
            f"{node} is not a finite number in {undefined:,} of {len(values):,} draws. Write it "
            "without a log or root of what can be negative, and without dividing by 0."
        )
    return values


def value_of(node: Node, draws: Mapping[str, Floats]) -> Floats:
    """Return the value of some arithmetic on parameters, in each of their draws."""
    name = _spelling(node)
    if isinstance(node, Name | Call) or (isinstance(node, Binary) and node.operator == ":"):
        name = find_name(name, draws) or name
    if name in draws and not isinstance(node, Literal):
        return draws[name]
    match node:
        case Literal(float(number)):
            return np.full(len(next(iter(draws.values()))), number)
        case Brackets(inner) | Unary("+", inner):
            return value_of(inner, draws)
        case Unary("-", operand):
            return -value_of(operand, draws)
        case Sum(parts):
            return np.sum([value_of(n, draws) * (-1 if s == "-" else 1) for s, n in parts], axis=0)
        case Binary(operator, left, right) if operator in _ARITHMETIC:
            return _ARITHMETIC[operator](value_of(left, draws), value_of(right, draws))
        case Call(function, ((None, argument),)) if function in _FUNCTIONS:
            return _FUNCTIONS[function](value_of(argument, draws))
        case Binary(operator) if operator in _COMPARISONS:
            raise FormulaError(
                f"{node} is a comparison where a number is needed. Join comparisons with &, as "
                "in 0 < a & a < 1."
            )
    functions = f" The functions are {listing(_FUNCTIONS)}." * isinstance(node, Call)
    raise FormulaError(
        f"There is no parameter {quoted(name)}.{did_you_mean(name, draws)} The parameters are "
        f"{listing(draws)}. A name that reads as arithmetic goes in backticks.{functions}"
    )


def _spelling(node: Node) -> str:
    """Return a node as the name of a parameter, in which no factor has backticks."""
    if isinstance(node, Binary) and node.operator == ":":
        return f"{_spelling(node.left)}:{_spelling(node.right)}"
    return node.name if isinstance(node, Name) else str(node)


def _blocks(frame: pd.DataFrame, note: str) -> list[Block]:
    rows = [
        [text, *matching(values, min(values[1], (values[4] - values[3]) / 2)), probability(share)]
        for text, *values, share in frame.itertuples()
    ]
    return [Grid(["", *frame.columns], rows), Text(note)]
