"""Commands that can be pasted into the user's shell."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cache

import shellingham

from credibly.display import plain

_BARE_IN_SH = re.compile(r"(?!=)[\w%+:,./=-]+", re.ASCII)
# To PowerShell a comma makes an array, and a word such as -a.b or -a:b is two.
_BARE_ON_WINDOWS = re.compile(r"--?[a-z-]*|\w[\w:./=-]*", re.ASCII)
# PowerShell takes typographic quotes for plain ones.
_SINGLE_QUOTES, _DOUBLE_QUOTES = "'\u2018\u2019\u201a\u201b", '"\u201c\u201d\u201e'


def command_line(words: Sequence[str], shell: str | None = None) -> str:
    """Quote the `words` for a `shell`, by default the one that started this process."""
    return " ".join(map(_QUOTING.get(shell or _users_shell(), _for_sh), words))


def option_words(name: str, value: object) -> list[str]:
    """Return an option with its value, joined by `=` if that could pass for another option."""
    text = str(value)
    return [f"--{name}={text}"] if text.startswith("-") or not text else [f"--{name}", text]


@cache
def _users_shell() -> str:
    try:
        return str(shellingham.detect_shell()[0])
    except (OSError, RuntimeError):
        return "cmd" if os.name == "nt" else "sh"


def _for_sh(word: str) -> str:
    if _BARE_IN_SH.fullmatch(word):
        return word
    if plain(word) != word:
        # A terminal must not be sent the character itself, so the shell makes it from its bytes.
        codes = (
            chr(b) if 32 <= b < 127 and b not in b"\\'!" else f"\\{b:03o}"
            for b in os.fsencode(word)
        )
        return f"$'{''.join(codes)}'"
    return shlex.quote(word) if set('"$`\\!') & set(word) else f'"{word}"'


def _for_c_runtime(word: str) -> str:
    """Quote a word by the rules with which a Windows program splits its command line.

    Backslashes are doubled before a quote. A quote inside is doubled too: `\\"` would do for the
    program, but the shell counts it, and would take what follows to be outside quotes.
    """
    return '"' + re.sub(r'(\\+)("|\Z)', r"\1\1\2", word).replace('"', '""') + '"'


def _for_cmd(word: str) -> str:
    """Quote a word for cmd, which expands %name% even in quotes, where ^ escapes nothing."""
    if _BARE_ON_WINDOWS.fullmatch(word):
        return word
    return "^%".join(part and _for_c_runtime(part) for part in word.split("%")) or '""'


def _for_powershell(word: str) -> str:
    """Quote a word for PowerShell 7.3 or later, which hands it to the program as it is."""
    if _BARE_ON_WINDOWS.fullmatch(word):
        return word
    if plain(word) == word and set(f"$`{_DOUBLE_QUOTES}") & set(word):
        return "'" + re.sub(f"[{_SINGLE_QUOTES}]", r"\g<0>\g<0>", word) + "'"
    escaped = re.sub(f"[$`{_DOUBLE_QUOTES}]", r"`\g<0>", word)
    return '"' + "".join(c if plain(c) == c else f"$([char]{ord(c)})" for c in escaped) + '"'


def _for_windows_powershell(word: str) -> str:
    """Quote a word for PowerShell 5.1, which escapes nothing for the program, and drops ''."""
    is_mangled = '"' in word or word.endswith("\\") or not word
    return _for_powershell(_for_c_runtime(word) if is_mangled else word)


_QUOTING: dict[str, Callable[[str], str]] = {
    "cmd": _for_cmd,
    "powershell": _for_windows_powershell,
    "pwsh": _for_powershell,
}
