"""Finding the contenders, and running one of them in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

CONTENDERS = Path(__file__).parent / "contenders"
PEERS = Path(__file__).parent.parent / ".peers"


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]

    def run(self, models: list[dict], loo: bool) -> dict:
        """The second of two passes: `seconds`, and each model's `elpd` or least bulk `ess`."""
        with tempfile.TemporaryDirectory() as folder:
            job, result = Path(folder, "job.json"), Path(folder, "result.json")
            data = files("credibly.datasets")
            models = [model | {"path": str(data / f"{model['data']}.csv")} for model in models]
            job.write_text(json.dumps({"models": models, "loo": loo}))
            done = subprocess.run([*self.command, job, result], capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{self.name} failed:\n{done.stderr[-2000:]}")
            return json.loads(result.read_text())


OURS = Contender("credibly", [sys.executable, str(CONTENDERS / "run_credibly.py")])


def installed_peers() -> list[Contender]:
    peers = []
    rscript = _first_working(
        [PEERS / "r/bin/Rscript", "Rscript"], ["-e", "library(rstanarm); library(jsonlite)"]
    )
    if rscript:
        script = [rscript, str(CONTENDERS / "run_rstanarm.R")]
        peers += [
            Contender("rstanarm, 1 core", [*script, "1"]),
            Contender("rstanarm, 2 cores", [*script, "2"]),
        ]
    else:
        print(
            "Skipping rstanarm, which is not installed. To get it:\n"
            "  micromamba create -y -p .peers/r -c conda-forge r-rstanarm r-jsonlite\n"
        )
    python = _first_working(
        [PEERS / "py/bin/python", sys.executable], ["-c", "import bambi, nutpie"]
    )
    if python:
        peers.append(Contender("Bambi with nutpie", [python, str(CONTENDERS / "run_bambi.py")]))
    else:
        print(
            "Skipping Bambi with nutpie, which is not installed. To get it:\n"
            "  python3.12 -m venv .peers/py && .peers/py/bin/pip install bambi nutpie\n"
        )
    return peers


def _first_working(programs: list[str | os.PathLike], probe: list[str]) -> str | None:
    for program in filter(None, map(shutil.which, map(str, programs))):
        if not subprocess.run([program, *probe], capture_output=True).returncode:
            return program
    return None
