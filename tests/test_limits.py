"""What is too large is refused before it is built, in a process that could not build it."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({cap}, {cap}))
import numpy as np
import credibly as cr

def refused(call, *words):
    try:
        call()
    except cr.CrediblyError as error:
        assert all(word in str(error) for word in words), error
    else:
        raise AssertionError("No refusal")

rng = np.random.default_rng(0)
n = 200_000
x, g = rng.normal(size=n), np.arange(n) % 20_000
data = dict(y=x + rng.normal(size=20_000)[g] + rng.normal(size=n), x=x, g=g)
"""


def run_capped(code, gigabytes):
    script = CAPPED.format(cap=int(gigabytes * 1e9)) + code
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_refusals_give_the_size():
    code = """
wide = {f"x{k}": x[:50] for k in range(40)} | {"y": x[:50]}
refused(lambda: cr.fit("y ~ (.)^9", wide), "too many terms", "5,000")
refused(lambda: cr.fit("y ~ factor(g)", data), "20,000 columns", "ID")
refused(lambda: cr.fit("y ~ factor(g %% 4000)", data), "4,000 columns and 200,000 rows")
refused(lambda: cr.fit("y ~ poly(x, 1e6)", data), "100")
refused(lambda: cr.fit("y ~ x" + " + x" * 10**6, data), "4,000,005", "100,000")
refused(lambda: cr.fit("y ~ " + "(" * 9999 + "x" + ")" * 9999, data), "nests more than 50")
refused(lambda: cr.fit("y ~ x", data, draws=10**9), "GB")
fit = cr.fit("y ~ x", data)
refused(lambda: fit.predict().values, "6.4 GB")
refused(lambda: fit.predict().long(), "800,000,000 lines")
refused(fit.to_arviz, "12.8 GB", "log_lik=False")
"""
    run_capped(code, 1)


def test_many_groups_are_indexed_and_scored_in_blocks():
    """Pitfall 20. A dense matrix of groups would take 32 GB, and one of draws by rows 3.2 GB."""
    code = """
fit = cr.fit("y ~ x + (1 | g)", data, draws=500, seed=1)
assert len(fit.group_effects()) == 20_000
# Nine other rows leave a group's effect a variance of 1 / 10.
assert abs(cr.loo(fit).elpd / n + np.log(2 * np.pi * np.e * 1.1) / 2) < 4 * np.sqrt(0.5 / n)
assert abs(cr.rmse(fit).mean() - 1) < 0.01
"""
    run_capped(code, 2)
