"""Usage: python -m calibration [DATA_SETS]

Results are kept in .calibration, under a digest of the code, so a stopped run resumes.
"""

import hashlib
import json
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import credibly
from calibration.ranks import dropped_jacobian, not_uniform, simulate_once
from calibration.scenarios import SCENARIOS

DATA_SETS = int(sys.argv[1]) if sys.argv[1:] else 400
BROKEN = "negative_binomial"


def results_folder():
    package = Path(credibly.__file__).parent
    folders = [
        *(package / name for name in ("engines", "families", "priors")),
        Path(__file__).parent,
    ]
    digest = hashlib.sha256()
    for path in sorted(path for folder in folders for path in folder.rglob("*.py")):
        digest.update(path.read_bytes())
    folder = Path(".calibration", digest.hexdigest()[:12])
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def results(name, is_broken=False):
    path = results_folder() / f"{list(SCENARIOS).index(name)}{'-broken' * is_broken}.jsonl"
    text = path.read_text() if path.exists() else ""
    # A run that was killed may have left half a line.
    lines = text.split("\n")[:-1]
    with path.open("a", buffering=1) as file, dropped_jacobian() if is_broken else nullcontext():
        file.truncate(text.rfind("\n") + 1)
        for number in range(len(lines), DATA_SETS):
            lines.append(json.dumps(simulate_once(name, number)))
            print(lines[-1], file=file)
    return [json.loads(line) for line in lines[:DATA_SETS]]


def main():
    tests = sum(len(simulate_once(name, 0)["ranks"]) for name in SCENARIOS)
    print(f"{DATA_SETS} data sets for each of {len(SCENARIOS)} models; {tests} parameters in all\n")
    failed = False
    for name in SCENARIOS:
        found = results(name)
        faults = not_uniform(found, tests)
        failed |= bool(faults)
        engines = ", ".join(
            f"{n} {e}" for e, n in Counter(r["engine"] for r in found).most_common()
        )
        verdict = f"NOT UNIFORM: {', '.join(faults)}" if faults else "uniform"
        unreliable = sum(r["unreliable"] for r in found)
        print(f"{name:32} {verdict:8} {engines}; {unreliable} unreliable", flush=True)
    caught = not_uniform(results(BROKEN, is_broken=True), tests)
    print(f"\nWith a Jacobian dropped from {BROKEN}, not uniform: {', '.join(caught) or 'NOTHING'}")
    return failed or not caught


sys.exit(main())
