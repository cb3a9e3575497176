"""The library's messages in the command's own terms.

A message gives its remedy as a Python keyword, such as `family='poisson'`. Here the keyword's
value is parsed, and written as the options that would pass it.
"""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from credibly.cli.shell import command_line, option_words
from credibly.display import Block, Text
from credibly.errors import capitalised

_RENAMED = {"terms": "effect", "priors": "prior", "labels": "label", "units": "unit"}
_KEYWORDS = [
    *_RENAMED,
    *("family", "link", "weights", "impute", "seed", "order", "max_terms", "width"),
    *("by", "at", "scale", "groups", "horizon", "times", "original"),
    *("missing", "sep", "decimal", "encoding", "sheet"),
]
GROUPS: dict[str, bool | str] = {"new": "new", "fitted": True, "typical": False}
_GROUPS_TO_PREDICT = {"new": "--new-groups", True: "--groups", False: "--no-groups"}
# Where Python has a call or an attribute, what the command has in its place.
_COUNTERPARTS = {
    "survey=False": "--no-survey",
    "use within=": "use --within",
    "select(fit, max_terms=)": "max_terms=",
    "pass weights to fit as weights=": "name a column of weights with weights=",
    "Give a file that Fit.save or --save wrote": "Give a file that --save wrote",
    "credibly.means gives": "leaving out terms= gives",
    "use kfold(by=)": "hold some out in a file for --test",
    "use leave_future_out": "hold the last rows out in a file for --test",
    "use predict(original=True)": "use credibly predict without --expected",
    "plot.regression and means show": "--report shows",
    "in the fit's summary": "shown by --details",
    "more, in .priors": "more, in --json",
    "which .effects holds": "which --json holds",
    " .path goes on": " With --json, the path goes on",
}
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = (
    rf"{_STRING}|\{{(?:{_STRING}|[^{{}}'\"])*\}}|\[(?:{_STRING}|[^][\'\"])*\]"
    r"|True|False|None|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"
)
# What stands in quotes or in a call's brackets is the user's own text, and is passed over.
_QUOTED = rf"(?<![\w)])(?:{_STRING}|`[^`]*`)"
_KEYWORD = re.compile(
    rf"{_QUOTED}|\w\([^()]*\)|(?<![\w.-])(?P<name>{'|'.join(_KEYWORDS)})="
    rf"(?:(?P<value>{_VALUE})|(?=[\s.,;:)]|$))(?: \(--[\w-]+\))?"
)
_SURVEY = re.compile(rf"(?:survey=)?Survey\((?P<name>\w+)=(?P<value>{_STRING})?\)")
_PYTHON = re.compile(
    r"\b(?:pandas|credibly)\.\w|\b(?:the|a) DataFrame|[Ii]n Python|ordered categorical"
    r"|\bread_table\b|(?<!\w)(?:cr)?\.\w+\(|\b(?:data|engine|pairs)="
)


def as_options(keywords: Mapping[str, Any]) -> list[str]:
    """Return the words of the command that stand for the library's `keywords`, less any None."""
    words: list[str] = []
    for keyword, value in keywords.items():
        name = _option_name(keyword)
        if keyword == "groups" and isinstance(value, bool):
            value = next(word for word, own in GROUPS.items() if own is value)
        if isinstance(value, bool):
            words += [f"--{name}"] * value
        elif isinstance(value, Mapping):
            for key, own in value.items():
                text = key if own is None else f"{key}={','.join(map(str, _each(own)))}"
                words += option_words(name, text)
        elif value is not None:
            words += [word for each in _each(value) for word in option_words(name, each)]
    return words


def for_command(text: str, predicting: bool = False) -> str:
    """Rewrite the Python keywords in `text` as options of `credibly fit`, or of `predict`."""

    def rewritten(found: re.Match[str]) -> str:
        if not (keyword := found["name"]):
            return found[0]
        option = f"--{_option_name(keyword)}"
        with suppress(SyntaxError, ValueError):
            # As a placeholder, `from` is a reserved word.
            source = (found["value"] or "None").replace("(from, ", "(FROM, ")
            value = _literal(ast.parse(source, mode="eval").body)
            if predicting and keyword == "groups" and isinstance(value, bool | str):
                return _GROUPS_TO_PREDICT.get(value, option)
            if found["value"]:
                return command_line(as_options({keyword: value})) or f"no {option}"
        return option

    for python, own in _COUNTERPARTS.items():
        text = text.replace(python, own)
    return _KEYWORD.sub(rewritten, _SURVEY.sub(_survey_option, text))


def _survey_option(found: re.Match[str]) -> str:
    name = "survey-weights" if found["name"] == "weights" else found["name"]
    if not found["value"]:
        return f"--{name}"
    return command_line(option_words(name, ast.literal_eval(found["value"])))


def blocks_for_command(blocks: Iterable[Block]) -> list[Block]:
    """Apply `for_command` to each block of prose."""
    return [replace(b, text=for_command(b.text)) if isinstance(b, Text) else b for b in blocks]


def error_for_command(message: str, predicting: bool = False) -> str:
    """Rewrite an error as `for_command` does, and leave out the remedies that need Python.

    An indented line points at the user's formula, and stays as it is.
    """
    return "\n".join(
        line if line.startswith(" ") else _without_python(for_command(line, predicting))
        for line in message.split("\n")
    )


def _without_python(line: str) -> str:
    """Drop each sentence, or alternative after `, or`, that names Python. The cause comes first."""
    kept: list[str] = []
    for sentence in _split(line, r"(?<=[.?]) (?=[A-Z(])"):
        choices = _split(sentence, ", or ")
        usable = [
            choice
            for choice in choices
            if not _PYTHON.search(re.sub(_QUOTED, "''", choice))
            or not (kept or choices.index(choice))
        ]
        if usable == choices:
            kept.append(sentence)
        elif text := ", or ".join(usable):
            kept.append(f"{capitalised(text).removesuffix('.')}.")
    return " ".join(kept)


def _split(text: str, separator: str) -> list[str]:
    """Split `text` at a pattern, except inside quotes."""
    cuts = [m.span() for m in re.finditer(f"{_QUOTED}|(?P<cut>{separator})", text) if m["cut"]]
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def _option_name(keyword: str) -> str:
    return _RENAMED.get(keyword, keyword).replace("_", "-")


def _each(value: Any) -> list[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    return [int(each) if isinstance(each, float) and each.is_integer() else each for each in values]


def _literal(node: ast.expr) -> Any:
    """Evaluate a Python literal, in which a bare name is a placeholder, and goes into capitals."""
    match node:
        case ast.Name(name):
            return name.upper()
        case ast.Tuple(items) | ast.List(items):
            return list(map(_literal, items))
        case ast.Dict(keys, values):
            return {_literal(k): _literal(v) for k, v in zip(keys, values, strict=True) if k}
    return ast.literal_eval(node)
