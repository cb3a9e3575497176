"""Usage: python -m benchmarks [NAME ...]"""

import functools
import os
import platform
import subprocess
import sys
import tempfile
import time

from benchmarks.peers import OURS, installed_peers

peers = functools.cache(installed_peers)


def _kidiq_models(sides):
    return [{"data": "kidiq", "formula": f"kid_score ~ {s}", "family": "gaussian"} for s in sides]


def kidiq():
    """Four kidiq models, fit and leave-one-out"""
    models = _kidiq_models(["mom_hs", "mom_iq", "mom_hs + mom_iq", "mom_hs * mom_iq"])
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


def report():
    """Three kidiq models: the whole command with its report, and the peers' fit and loo alone"""
    models = _kidiq_models(["mom_hs", "mom_hs + mom_iq", "mom_hs * mom_iq"])
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "credibly", "fit", "kidiq", "--report", f"{folder}/r.html"]
        start = time.perf_counter()
        subprocess.run(command + [m["formula"] for m in models], check=True, capture_output=True)
        print(f"  {OURS.name:18} {time.perf_counter() - start:6.2f} s, in a new process")
    for peer in peers():
        print(f"  {peer.name:18} {peer.run(models, loo=True)['seconds']:6.2f} s")


def check():
    """One kidiq model: our check, and the peers' fit and leave-one-out"""
    models = _kidiq_models(["mom_hs + mom_iq"])
    ours = OURS.run(models, loo=False)["check_seconds"]
    print(f"  {OURS.name:18} {ours:6.3f} s")
    for peer in peers():
        seconds = peer.run(models, loo=True)["seconds"]
        print(f"  {peer.name:18} {seconds:6.3f} s, {seconds / ours:.0f} times as long")


def sampler():
    """Least bulk ESS per second of fitting"""
    for data, family, formula in [
        ("wells", "bernoulli", "switch ~ dist + arsenic + educ"),
        (
            "roaches",
            "negative_binomial",
            "y ~ roach1 + treatment + senior + offset(log(exposure2))",
        ),
        ("radon", "gaussian", "log_radon ~ floor + log_uranium + (1 | county)"),
        ("sleepstudy", "gaussian", "Reaction ~ Days + (Days | Subject)"),
    ]:
        print(f"  {data}: {formula}")
        rates = []
        for contender in [OURS, *peers()]:
            result = contender.run(
                [{"data": data, "formula": formula, "family": family}], loo=False
            )
            ess, seconds = result["ess"][0], result["seconds"]
            rates.append(ess / seconds)
            print(f"    {contender.name:18} {ess:5.0f} in {seconds:6.3f} s: {rates[-1]:7,.0f}")
        if peers():
            print(f"    credibly has {rates[0] / max(rates[1:]):.0f} times the best peer's rate")


def million():
    """1,000,000 rows by 20 columns, fit and leave-one-out"""
    subprocess.run([sys.executable, "-m", "benchmarks.million"], check=True)


BENCHMARKS = {
    benchmark.__name__: benchmark for benchmark in [kidiq, report, check, sampler, million]
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark is named {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
sys.stdout.reconfigure(line_buffering=True)
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{BENCHMARKS[name].__doc__}")
    BENCHMARKS[name]()
