#!/usr/bin/env bash
# Install credibly into a new environment outside the checkout, and use it as a newcomer would.
#
#   scripts/test_install.sh wheel|git [PYTHON]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

"${2:-python3}" -m venv env
PATH="$work/env/bin:$PATH"
case $1 in
    wheel)
        pip wheel --quiet --no-deps --wheel-dir dist "$root"
        pip install --quiet --no-compile dist/*.whl
        ;;
    git) pip install --quiet --no-compile "git+file://$root" ;;
    *) echo "The first argument is wheel or git." >&2; exit 2 ;;
esac

awk '/^```python/ { on = 1; next } on && /^```/ { exit } on' "$root/README.md" >example.py
test -s example.py
MPLBACKEND=agg python example.py

credibly --version
credibly fit kidiq "kid_score ~ mom_iq" --save fit.nc --report report.html >/dev/null
credibly predict fit.nc kidiq --out predicted.csv
test "$(wc -l <predicted.csv)" -eq 435

touch book.xlsx
credibly fit book.xlsx "y ~ x" 2>message || true
grep -qF 'pip install ".[excel]"' message
echo "Installed from $1 on $(python --version): all is well."
