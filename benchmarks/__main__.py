"""Usage: python -m benchmarks [NAME ...]"""

import os
import platform
import sys

from benchmarks import advice, alone, beside_peers, engines, mixed_models, richer_models

PARTS = beside_peers, mixed_models, richer_models, advice, alone, engines
BENCHMARKS = {each.__name__: each for part in PARTS for each in part.BENCHMARKS}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark is named {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}.")
sys.stdout.reconfigure(line_buffering=True)
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}: {BENCHMARKS[name].__doc__}")
    BENCHMARKS[name]()
