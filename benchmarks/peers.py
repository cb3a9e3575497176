"""Finding the contenders, and running one of them in a process of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.contenders.timing import peak_gb

CONTENDERS = Path(__file__).parent / "contenders"
PEERS = Path(__file__).parent.parent / ".peers"


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]

    @property
    def tool(self) -> str:
        return re.split(r"\W", self.name)[0].lower()

    def run(self, work: str, limit=None, environment=None, **job) -> dict | None:
        """Its result, with its largest process's peak memory. None if it has no such work.

        Raises TimeoutError if its timed work lasts over `limit` seconds.
        """
        with tempfile.TemporaryDirectory() as folder:
            asked, answer, log, begun = (Path(folder, n) for n in ("job", "result", "log", "begun"))
            asked.write_text(json.dumps({"work": work, "begun": str(begun), **job}))
            start = time.time()
            with log.open("w") as output:
                process = subprocess.Popen(
                    [*self.command, asked, answer],
                    stdout=output,
                    stderr=output,
                    env=os.environ | (environment or {}),
                    start_new_session=True,
                )
                usage = _wait(process, begun, limit)
            if process.returncode:
                raise RuntimeError(f"{self.name} failed:\n{log.read_text()[-2000:]}")
            if not (result := json.loads(answer.read_text())):
                return None
        return result | {"gb": peak_gb(usage), "since_start": result.get("finished", start) - start}


def _wait(process: subprocess.Popen, begun: Path, limit: float | None):
    """The resources that the process used. It touches `begun` when its timed work starts."""
    try:
        while not (ended := os.wait4(process.pid, os.WNOHANG if limit else 0))[0]:
            if begun.exists() and time.time() > begun.stat().st_mtime + limit:
                raise TimeoutError
            time.sleep(0.2)
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        raise
    _, process.returncode, usage = ended
    return usage


def run_module(name: str, *arguments):
    """Its `main`, in a new process: a child's peak memory starts from its parent's."""
    code = f"import json, sys; from benchmarks.{name} import main"
    code += "; print(json.dumps(main(*json.loads(sys.argv[1]))))"
    command = [sys.executable, "-c", code, json.dumps(arguments, default=str)]
    return json.loads(subprocess.check_output(command))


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
            "  micromamba create -y -p $PWD/.peers/r -c conda-forge r-rstanarm r-jsonlite "
            "r-marginaleffects r-collapse r-mgcv\n"
        )
    python = _first_working(
        [PEERS / "py/bin/python", sys.executable], ["-c", "import bambi, nutpie"]
    )
    if python:
        peers.append(Contender("Bambi with nutpie", [python, str(CONTENDERS / "run_bambi.py")]))
    else:
        print(
            "Skipping Bambi with nutpie, which is not installed. To get it:\n"
            "  python3.12 -m venv .peers/py && .peers/py/bin/pip install bambi nutpie "
            "scoringrules\n"
        )
    return peers


@cache
def installed_r(*packages: str) -> Contender | None:
    """Return R, to time any call, if it has these packages."""
    probe = "; ".join(f"library({name})" for name in ("jsonlite", *packages))
    if not (rscript := _first_working([PEERS / "r/bin/Rscript", "Rscript"], ["-e", probe])):
        names = " ".join(f"r-{name.lower()}" for name in ("jsonlite", *packages))
        print(
            f"Skipping R. To get it: micromamba install -y -p $PWD/.peers/r -c conda-forge {names}"
        )
    return rscript and Contender("R", [rscript, str(CONTENDERS / "run_call.R")])


def _first_working(programs: list[str | os.PathLike], probe: list[str]) -> str | None:
    for program in filter(None, map(shutil.which, map(str, programs))):
        if not subprocess.run([program, *probe], capture_output=True).returncode:
            return program
    return None
