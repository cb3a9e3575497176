"""Results kept on disk under a digest of the code, so that a stopped run resumes."""

import hashlib
import json
import re
from functools import cache
from pathlib import Path

import credibly

PACKAGE = Path(credibly.__file__).parent


@cache
def _folder():
    digest = hashlib.sha256()
    for folder in [PACKAGE, Path(__file__).parent]:
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    folder = Path(".calibration", digest.hexdigest()[:12])
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def results(key, count, simulate):
    """`simulate(number)` for each number below `count`, from disk where it is there."""
    path = _folder() / f"{re.sub(r'[^a-z0-9]+', '-', key.lower())}.jsonl"
    text = path.read_text() if path.exists() else ""
    # A run that was killed may have left half a line.
    lines = text.split("\n")[:-1]
    with path.open("a", buffering=1) as file:
        file.truncate(text.rfind("\n") + 1)
        for number in range(len(lines), count):
            lines.append(json.dumps(simulate(number)))
            print(lines[-1], file=file)
    return [json.loads(line) for line in lines[:count]]
