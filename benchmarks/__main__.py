"""Usage: python -m benchmarks [NAME ...]"""

import os
import pkgutil
import platform
import sys
from importlib import import_module

import benchmarks

_NAMES = (each.name for each in pkgutil.iter_modules(benchmarks.__path__))
PARTS = [import_module(f"benchmarks.{name}") for name in _NAMES if name != "__main__"]
BENCHMARKS = {each.__name__: each for part in PARTS for each in getattr(part, "BENCHMARKS", [])}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark is named {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
sys.stdout.reconfigure(line_buffering=True)
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}: {BENCHMARKS[name].__doc__}")
    BENCHMARKS[name]()
