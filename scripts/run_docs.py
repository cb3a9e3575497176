"""Run the code in the README and the manual, and write what it prints and draws back in place.

    python scripts/run_docs.py [PAGE ...]

A page's `python` blocks share one namespace and one temporary folder. What a block prints goes in
a `text` block below it. Each figure that it draws is saved as the next picture linked below that.
In a `console` block, each `$` line runs in a shell and is followed by its output.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from decimal import Decimal
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
PICTURES = ROOT / "docs" / "img"

_BLOCK = re.compile(
    r"^```python\n(?P<code>(?s:.*?))^```\n"
    r"(?:\n```text\n(?s:.*?)^```\n)?"
    r"(?P<pictures>(?:\n!\[.*\]\(.*\)\n)*)"
    r"|^```console\n(?P<session>(?s:.*?))^```\n",
    re.MULTILINE,
)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
_LINK = re.compile(r"\]\((.*\.png)\)$", re.MULTILINE)
_NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def pictures_in(page: Path, text: str) -> list[Path]:
    return [(page.parent / link).resolve() for link in _LINK.findall(text)]


def run(page: Path, save_pictures: bool = False) -> str:
    """The page's text, with fresh output."""
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}

    def refreshed(block: re.Match[str]) -> str:
        if block["session"] is not None:
            return f"```console\n{''.join(map(_shell, _COMMAND.findall(block['session'])))}```\n"
        line = text.count("\n", 0, block.start()) + 1
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile("\n" * line + block["code"], page, "exec"), namespace)
        figures = [plt.figure(number) for number in plt.get_fignums()]
        paths = pictures_in(page, block["pictures"])
        if len(figures) != len(paths):
            raise ValueError(f"{page}:{line} draws {len(figures)} pictures and links {len(paths)}.")
        for figure, path in zip(figures, paths, strict=True):
            if save_pictures:
                _save(figure, path)
            plt.close(figure)
        output = f"\n```text\n{_trimmed(printed.getvalue())}```\n" if printed.getvalue() else ""
        return f"```python\n{block['code']}```\n{output}{block['pictures']}"

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            return _BLOCK.sub(refreshed, text)
        finally:
            plt.close("all")


def agree(old: str, new: str) -> bool:
    """Whether two texts are the same but for spacing and the last digit of a number."""
    a, b = _NUMBER.split(old), _NUMBER.split(new)
    words_agree = [part.split() for part in a[::2]] == [part.split() for part in b[::2]]
    return words_agree and all(map(_close, a[1::2], b[1::2]))


def _close(old: str, new: str) -> bool:
    a, b = (Decimal(number.replace(",", "")) for number in (old, new))
    if (old + new).isdigit() and max(a, b) < 100:
        return a == b
    last_digit = Decimal(1).scaleb(min(a.as_tuple().exponent, b.as_tuple().exponent))
    return abs(a - b) <= max(last_digit, abs(a) / 10**8)


def _shell(command: str) -> str:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command,
        shell=True,
        env={**os.environ, "PATH": path, "COLUMNS": "80"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    return f"$ {command}\n{_trimmed(done.stdout)}"


def _trimmed(output: str) -> str:
    return "".join(f"{line.rstrip()}\n" for line in output.rstrip().splitlines())


def _save(figure: plt.Figure, path: Path) -> None:
    """A palette makes the file about a third of the size."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    image = Image.open(buffer).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or pages():
        fresh = run(page, save_pictures=True)
        if fresh != page.read_text(encoding="utf-8"):
            page.write_text(fresh, encoding="utf-8")
            print(f"Updated {os.path.relpath(page)}")
