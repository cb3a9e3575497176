import importlib
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from support import assert_same_posterior

import credibly as cr
from calibration.ranks import dropped_jacobian, not_uniform, simulate_once
from calibration.scenarios import SCENARIOS
from credibly.display.progress import Progress
from credibly.engines.sampler import compiler
from credibly.engines.sampler.array_density import ArrayDensity
from credibly.engines.sampler.chains import _Chains
from credibly.engines.sampler.problem import Problem
from credibly.families import FAMILIES
from credibly.families.poisson import poisson_kernel


@pytest.mark.parametrize(
    ("data", "formula", "family", "engine"),
    [
        ("kidiq", "kid_score ~ mom_hs * mom_iq", "gaussian", "exact"),
        ("sleepstudy", "Reaction ~ Days", "lognormal", "exact"),
        ("roaches", "y ~ roach1 + treatment", "negative_binomial", "metropolis"),
        ("sleepstudy", "Reaction ~ Days + ar(Days, Subject)", "gaussian", "marginal"),
    ],
)
def test_nuts_agrees_with_the_faster_engines(data, formula, family, engine):
    fast = cr.fit(formula, cr.datasets.load(data), family=family, seed=1)
    nuts = fast.update(engine="nuts", seed=2)
    assert (fast.engine, nuts.engine, nuts.divergences) == (engine, "nuts", 0)
    assert_same_posterior(fast, nuts)


def test_collapsed_effects_agree_with_sampled_ones(monkeypatch):
    data = cr.datasets.load("sleepstudy")
    fit = cr.fit("Reaction ~ Days + (Days | Subject)", data, engine="nuts", seed=1)
    monkeypatch.setattr("credibly.model.Model.is_linear_normal", False)
    other = fit.update(seed=2)
    assert_same_posterior(fit, other)
    ours, theirs = fit.group_effects(), other.group_effects()
    assert (abs(ours["mean"] - theirs["mean"]) < 0.12 * ours["sd"]).all()
    assert_allclose(ours["sd"], theirs["sd"], rtol=0.1)


def test_large_terms_agree_with_the_whole_factor(monkeypatch):
    scenario, rng = SCENARIOS["many groups, crossed, binomial"], np.random.default_rng(0)
    data = scenario.table.assign(y=scenario.simulate(rng, scenario.draw_truth(rng)))
    options = {"family": "binomial", "priors": scenario.priors, "engine": "nuts"}
    fit = cr.fit(scenario.formula, data, seed=1, **options)
    assert Problem(fit.model).field.is_crossed
    monkeypatch.setattr("credibly.engines.sampler.latent._MANY_LEVELS", 1000)
    monkeypatch.setattr("credibly.engines.sampler.latent._LEAN_FREE_WORK", np.inf)
    assert not Problem(fit.model).field.apart
    other = fit.update(seed=2)
    assert_same_posterior(fit, other)
    ours, theirs = fit.group_effects(), other.group_effects()
    assert (abs(ours["mean"] - theirs["mean"]) < 0.15 * ours["sd"]).all()


def test_sharply_measured_crossed_slopes_take_the_whole_factor(monkeypatch):
    """Whitened level by level, they diverge until the step is ten times finer."""
    monkeypatch.setattr(_Chains, "budget", replace(_Chains.budget, most_runs=1))
    rng, (s, i) = np.random.default_rng(0), np.divmod(np.arange(240), 12)
    a, eta = (s + i) % 2, 9 + rng.normal(size=20)[s] + rng.normal(size=12)[i]
    data = {"y": rng.poisson(np.exp(eta)), "a": a, "s": s, "i": i}
    options = {"family": "poisson", "draws": 500, "engine": "nuts"}
    fit = cr.fit("y ~ a + (a | s) + (a | i)", data, seed=1, **options)
    assert Problem(fit.model).field.is_crossed
    assert fit.divergences < 5


def test_other_priors_go_to_the_sampler(table):
    fit = cr.fit("y ~ x + z", table, priors={"x": "cauchy(0, 1)", "z": "exponential(1)"}, seed=1)
    assert (fit.engine, fit.trouble) == ("hmc", None)
    assert fit.draws()["z"].min() > 0


@pytest.mark.parametrize(
    ("factor", "shift", "size"), [(1e14, 0, 1), (1e-8, 0, 1e9), (1, 1e9, 1e-9)]
)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | g)"])
def test_units_change_nothing(table, formula, factor, shift, size):
    plain = cr.fit(formula, table, family="student_t", seed=1)
    scaled = plain.update(data=table.assign(x=factor * table["x"] + shift, y=size * table["y"]))
    assert scaled.trouble is None
    assert cr.loo(scaled).elpd + 50 * np.log(size) == pytest.approx(cr.loo(plain).elpd, abs=0.5)


@pytest.mark.parametrize(
    "options",
    [{}, {"engine": "nuts"}, {"formula": ". ~ . + (1 | g)"}, {"formula": ". ~ . + (1 | t)"}],
)
def test_the_same_draws_on_any_number_of_cores(table, monkeypatch, options):
    monkeypatch.setattr("credibly.engines.sampler.array_density._CELLS_PER_TASK", 50_000)
    fit = cr.fit("I(y > 1) ~ z", table, family="bernoulli", seed=0).update(**options)
    for count in (1, 3):
        for module in ("engines.sampler.parallel", "workers"):
            monkeypatch.setattr(f"credibly.{module}.cores", lambda count=count: count)
        assert_frame_equal(fit.update().draws(), fit.draws(), check_exact=True)
    assert fit.draws().groupby(".chain")["z"].mean().is_unique


def test_a_short_run_is_cut_from_one_that_can_be_judged(table):
    fit = cr.fit("y ~ x", table, family="student_t", chains=1, draws=20, seed=1)
    assert (len(fit.draws()), fit.trouble) == (20, None)


def test_it_runs_longer_by_itself(table, monkeypatch):
    monkeypatch.setattr("credibly.engines.diagnosis.MIN_ESS", 3400)
    fit = cr.fit("y ~ x", table, family="student_t", seed=1)
    assert fit.trouble is None
    assert fit.summary()["ess_tail"].min() >= 3400
    monkeypatch.undo()
    assert fit.update().summary()["ess_tail"].min() < 3400


def test_an_unreliable_fit_says_so_first_and_is_not_compared(table, tmp_path):
    # The zeros press the posterior against the edge of the link's range, where NUTS diverges.
    data = pd.DataFrame({"y": [0] * 30 + [40] * 3, "x": np.linspace(0, 1, 33)})
    fit = cr.fit("y ~ x", data, family="poisson", link="identity", seed=1)
    for result in (fit, fit.summary(), fit.predict(), cr.loo(fit), cr.score(fit), cr.coverage(fit)):
        assert str(result).startswith("Do not rely on this fit: the sampler had")
    assert (
        "Do not rely"
        in cr.report(fit, tmp_path / "r.html").read_text(encoding="utf-8").split("The model")[0]
    )
    with pytest.raises(cr.ModelError, match="'edge' cannot be compared"):
        cr.compare({"edge": fit, "log": fit.update(link="log")})


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x + ar()", "k ~ x + (1 | g)"])
def test_a_perfect_fit_is_refused(table, formula):
    with pytest.raises(cr.ModelError, match="give the outcome exactly"):
        cr.fit(formula, table.assign(y=2 * table["x"], k=table.index % 3))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_a_long_fit_that_shows_its_progress(table, monkeypatch, capsys):
    show = Progress.show

    def interrupt(self, label, done, steps):
        show(self, label, done, steps)
        if label == "Sampling" and done:
            # A job in the background ignores the signal itself.
            signal.default_int_handler(signal.SIGINT, None)

    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("credibly.display.progress.SECONDS_BEFORE_A_BAR", 0)
    monkeypatch.setattr(Progress, "show", interrupt)
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        cr.fit("y ~ x", pd.concat([table] * 40), family="student_t", draws=2_000_000)
    assert "Sampling" in capsys.readouterr().err
    assert sum("ThreadPool" in thread.name for thread in threading.enumerate()[threads:]) == 0


def test_fits_with_one_peak_and_no_groups_never_load_the_compiler():
    script = (
        "import sys, credibly as cr; data = cr.datasets.load('trend');"
        "[cr.score(cr.fit(f, data)) for f in ('y ~ x', 'y ~ x + ar(x)')];"
        "wells = cr.datasets.load('wells')[:300];"
        "cr.loo(cr.fit('switch ~ dist', wells, family='bernoulli', seed=1));"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_shape_whose_likelihood_levels_off_gets_its_whole_tail():
    y = np.random.default_rng(0).negative_binomial(9, 0.75, 150)
    fit = cr.fit("y ~ 1", {"y": y}, family="negative_binomial", seed=1)
    log_mean, log_shape = np.log(y.mean()) + np.linspace(-0.3, 0.3, 61), np.linspace(-2, 16, 361)
    shape, mean = np.exp(log_shape)[:, None, None], np.exp(log_mean)[:, None]
    log_lik = stats.nbinom.logpmf(y, shape, shape / (shape + mean)).sum(axis=2)
    mass = np.exp(log_lik - log_lik.max()).sum(axis=1) * stats.norm(1, 3).pdf(log_shape)
    exact = np.interp([0.5, 0.9, 0.97], (mass.cumsum() - mass / 2) / mass.sum(), log_shape)
    below = (np.log(fit.draws()["shape"].to_numpy())[:, None] < exact).mean(axis=0)
    # Four standard errors of a share, from the 400 effective draws that a reliable fit has.
    assert fit.trouble is None
    assert (abs(below - [0.5, 0.9, 0.97]) < [0.1, 0.06, 0.034]).all()
    assert below[-1] < 0.995


def test_a_damaged_cache_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    load = compiler._load.__wrapped__
    load(poisson_kernel)
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:40])
        assert load(poisson_kernel).stats.cache_misses
    assert load(poisson_kernel).stats.cache_hits


def test_a_full_disk_costs_only_the_cache(tmp_path, monkeypatch, capsys):
    def no_room(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._save_data", no_room)
    kernel = compiler._load.__wrapped__(poisson_kernel)
    assert (len(kernel.signatures), sum(kernel.stats.cache_misses.values())) == (1, 1)
    assert "No space left on device" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.nb*"))


def test_compiling_is_announced_when_it_happens_and_only_then(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    source = tmp_path / "made_up.py"
    source.write_text("def kernel(batch, wants_gradient):\n    batch.log_lik[0] = 0.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    kernel = importlib.import_module("made_up").kernel

    def compiles():
        monkeypatch.setattr(compiler, "_announced", set())
        has_compiled = bool(compiler._load.__wrapped__(kernel).stats.cache_misses)
        assert capsys.readouterr().err.count("is compiling") == has_compiled
        return has_compiled

    assert [compiles(), compiles()] == [True, False]
    source.write_text(source.read_text() + "# Edited.\n")
    assert [compiles(), compiles()] == [True, False]
    monkeypatch.setattr(compiler, "get_host_cpu_name", lambda: "another")
    assert [compiles(), compiles()] == [True, False]
    for index in tmp_path.rglob("*.nbi"):
        index.unlink()
    assert [compiles(), compiles()] == [True, False]


def test_calibration_covers_every_family():
    assert {scenario.family for scenario in SCENARIOS.values()} == set(FAMILIES)


@pytest.mark.parametrize("name", ["gaussian", "negative_binomial", "ar", "groups, slopes, poisson"])
def test_ranks_are_uniform(name):
    assert not_uniform([simulate_once(name, number) for number in range(60)], tests=20) == []


def test_calibration_catches_a_dropped_jacobian():
    with dropped_jacobian():
        results = [simulate_once("negative_binomial", number) for number in range(300)]
    assert not_uniform(results, tests=3) == ["shape"]


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_tiles_of_rows_add_up_to_the_whole(table, monkeypatch, family):
    data = table.assign(y=np.random.default_rng(0).negative_binomial(2, 0.2, 50), w=[1, 3] * 25)
    fit = cr.fit("y ~ x + offset(log(t))", data, family=family, weights="w", seed=1)
    whole = ArrayDensity(fit.model)
    monkeypatch.setattr(type(fit.model.family), "tile", (17, *fit.model.family.tile[1:]))
    tiled = ArrayDensity(fit.model)
    points = np.random.default_rng(1).normal(size=(5, len(fit.model.layout.names))) / 4
    assert (fit.engine, len(whole.tiles), len(tiled.tiles)) == ("metropolis", 1, 3)
    assert_allclose(tiled.log_density(points), whole.log_density(points), rtol=1e-12)
    assert_allclose(tiled.with_gradients(points)[1], whole.with_gradients(points)[1], rtol=1e-6)
