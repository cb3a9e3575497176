"""Usage: python -m benchmarks [NAME ...]"""

import functools
import os
import platform
import subprocess
import sys

from benchmarks.peers import OURS, installed_peers

peers = functools.cache(installed_peers)


def kidiq():
    """Four kidiq models, fit and leave-one-out"""
    sides = ["mom_hs", "mom_iq", "mom_hs + mom_iq", "mom_hs * mom_iq"]
    models = [{"data": "kidiq", "formula": f"kid_score ~ {s}", "family": "gaussian"} for s in sides]
    seconds = []
    for contender in [OURS, *peers()]:
        result = contender.run(models, loo=True)
        seconds.append(result["seconds"])
        elpd = " ".join(f"{value:.1f}" for value in result["elpd"])
        print(f"  {contender.name:18} {seconds[-1]:8.4f} s  elpd {elpd}  ({result['version']})")
    if peers():
        print(
            f"  credibly is {min(seconds[1:]) / seconds[0]:.0f} times as fast as the fastest peer"
        )


def million():
    """1,000,000 rows by 20 columns, fit and leave-one-out"""
    subprocess.run([sys.executable, "-m", "benchmarks.million"], check=True)


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in [kidiq, million]}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark is named {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
sys.stdout.reconfigure(line_buffering=True)
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{BENCHMARKS[name].__doc__}")
    BENCHMARKS[name]()
