"""Commands as each shell reads them, and the library's messages as the command words them."""

import ast
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import credibly as cr
from credibly.cli import messages
from credibly.cli.shell import command_line, option_words

WORDS = [
    *("y ~ `a b` * $x", 'I(g == "a b") ~ (1 | z) & x', "it's", 'a"b', '"a b" c', 'a "b"!'),
    *("a\\b", "C:\\my dir\\", "x %in% c(1)", '%PATH%"%%\\%', "\u201cq\u201d \u2018r\u2019 $"),
    *("*", "~", "#", "", "?", ";", "^", "@x", "{a,b}", "age=40,60", "1e3", "007", "1kb"),
    *("-1.5", "-a.b", "--missing=-1.5", "--", "-"),
]
UNPRINTABLE = ["\t", "é\x1b'1$`"]


@pytest.mark.skipif(shutil.which("bash") is None, reason="bash is not on PATH")
def test_bash_reads_back_every_word():
    line = command_line(["printf", r"%s\0", *WORDS, *UNPRINTABLE], "bash")
    assert line.isprintable()
    done = subprocess.run(["bash", "-c", line], capture_output=True, check=True)
    assert done.stdout.decode().split("\0")[:-1] == WORDS + UNPRINTABLE


@pytest.mark.skipif(shutil.which("pwsh") is None, reason="PowerShell is not on PATH")
@pytest.mark.parametrize(("shell", "passing"), [("pwsh", "Standard"), ("powershell", "Legacy")])
def test_powershell_reads_back_every_word(shell, passing, tmp_path):
    echo = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
    line = command_line([*echo, *WORDS, *UNPRINTABLE], shell)
    script = tmp_path / "echo.ps1"
    script.write_text(f"$PSNativeCommandArgumentPassing = '{passing}'\n& {line}", "utf-8")
    done = subprocess.run(["pwsh", "-NoProfile", "-File", script], capture_output=True, check=True)
    assert line.isprintable()
    assert json.loads(done.stdout) == WORDS + UNPRINTABLE


def through_cmd(line):
    """Variables expand anywhere. Outside quotes, ^ escapes, and & | < > end the command."""
    line = re.sub("%(PATH|in)%", "expanded", line)
    assert not set("&|<>") & set(re.sub(r'"[^"]*"|\^.', "", line))
    return re.sub(r'("[^"]*")|\^(.)', lambda found: found[1] or found[2], line)


def split_by_the_c_runtime(line):
    """By the rules of Microsoft's "Parsing C command-line arguments"."""
    words, is_quoted, at = [""], False, 0
    while at < len(line):
        if run := re.match(r'(\\+)"', line[at:]):
            pairs, odd = divmod(len(run[1]), 2)
            text, step = "\\" * pairs + '"' * odd, len(run[1]) + odd
        elif is_quoted and line.startswith('""', at):
            text, step = '"', 2
        elif line[at] == '"':
            text, step, is_quoted = "", 1, not is_quoted
        elif line[at] == " " and not is_quoted:
            text, step, words = "", 1, [*words, ""]
        else:
            text, step = line[at], 1
        words[-1] += text
        at += step
    return words


def test_cmd_reads_back_every_word():
    words = [*WORDS, 'a\\"b c']
    assert split_by_the_c_runtime(subprocess.list2cmdline(words)) == words
    assert split_by_the_c_runtime(through_cmd(command_line(words, "cmd"))) == words


@pytest.mark.parametrize("shell", ["bash", "cmd", "powershell", "pwsh"])
def test_an_ordinary_command_is_the_same_in_every_shell(shell):
    words = ["credibly", "fit", "d.csv", "y ~ x + (1 | g)", "--seed", "1"]
    assert command_line(words, shell) == 'credibly fit d.csv "y ~ x + (1 | g)" --seed 1'


def test_a_value_with_a_dash_is_joined_to_its_option():
    assert option_words("missing", "--") == ["--missing=--"]


@pytest.mark.parametrize(
    ("python", "command"),
    [
        ("Use family='poisson'.", "Use --family poisson."),
        ("Use groups=True, or groups=False.", "Use --groups fitted, or --groups typical."),
        ("Take it out of at= or by=.", "Take it out of --at or --by."),
        ("Give terms={'my x': (from, to)}.", 'Give --effect "my x=FROM,TO".'),
        ("The model's at={'x': -1, 'g': 'a'} will do.", "The model's --at x=-1 --at g=a will do."),
        ("Add original=True and horizon=2.5.", "Add --original and --horizon 2.5."),
        ("Name it with sep= (--sep).", "Name it with --sep."),
        ("It is odd. Use pandas.to_datetime, or retype it.", "It is odd. Retype it."),
        ("It is odd. Mend it. Else pass a DataFrame.", "It is odd. Mend it."),
        ("It has 'scale=3. A DataFrame' in s(x, by='g').",) * 2,
        ("It is odd:\n  y ~ x + by= + cr.x(1)",) * 2,
    ],
)
def test_a_message_gives_options(python, command):
    assert messages.error_for_command(python) == command


def test_predict_has_its_own_options_for_groups():
    python = "Use groups='new' (--new-groups) or groups=False."
    assert messages.for_command(python, predicting=True) == "Use --new-groups or --no-groups."


def test_the_library_still_says_each_phrase_that_has_a_counterpart():
    sources = (p for p in Path(cr.__file__).parent.rglob("*.py") if p.parent.name != "cli")
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    said = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    assert [phrase for phrase in messages._COUNTERPARTS if phrase not in said] == []
