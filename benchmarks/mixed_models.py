"""Mixed models of the kind that researchers run, beside lme4 and the peers' samplers."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import credibly as cr
from benchmarks.beside_peers import SAMPLED, lead, model_of, peers
from benchmarks.beside_r import DATA, Case, beside_r, fitting
from benchmarks.peers import OURS, run_module

# A peer's entry holds what it spells otherwise.
MODELS = {
    "verbagg": {
        "formula": "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)",
        "family": "bernoulli",
    },
    "contraception": {
        "formula": "use ~ age + I(age^2 / 100) + urban + livch + (urban | district)",
        "family": "bernoulli",
        "bambi": {"formula": "use ~ age + I(0.01 * age**2) + urban + livch + (urban | district)"},
    },
    "grouseticks": {
        "formula": "TICKS ~ factor(YEAR) + scale(HEIGHT) + (1|BROOD) + (1|INDEX) + (1|LOCATION)",
        "family": "poisson",
        "bambi": {
            "formula": "TICKS ~ C(YEAR) + scale(HEIGHT) + (1|BROOD) + (1|INDEX) + (1|LOCATION)"
        },
    },
    "chem97": {
        "formula": "score ~ gcsecnt + gender + (1 | school) + (1 | lea)",
        "family": "gaussian",
    },
    "insteval": {"formula": "y ~ service + (1 | s) + (1 | d) + (1 | dept)", "family": "gaussian"},
}
DRAWS = 4000
# A peer is stopped once its bound shows this lead, but never outside these seconds.
LEAD_TO_SHOW, PATIENCE = 11, (30, 150)


def _models():
    for name, model in MODELS.items():
        (path,) = DATA.glob(f"{name}.csv*")
        yield name, model | {"path": str(path)}


def _beside_lme4(name, model):
    formula, family = model["formula"], model["family"]
    in_r = {"bernoulli": "binomial"}.get(family, family)
    call = f"lmer({formula}, d)" if family == "gaussian" else f"glmer({formula}, d, {in_r})"
    return Case(name, partial(pd.read_csv, model["path"]), fitting(formula, family), call, ["lme4"])


def mixed():
    """Five mixed models: our fit, and our fit with leave-one-out, over lme4's point estimate"""
    beside_r([_beside_lme4(*each) for each in _models()], then=[cr.loo])


def _efficiency(name, model):
    ours = OURS.run("sample", model=model)
    costs = [ours["seconds"] / ours["ess"]]
    limit = min(max(LEAD_TO_SHOW * DRAWS * costs[0], PATIENCE[0]), PATIENCE[1])
    print(f" {name}")
    print(
        f"  {OURS.name:18} ESS {ours['ess']:5.0f} in {ours['seconds']:6.2f} s: {1 / costs[0]:7,.1f}"
    )
    for peer in (each for each in peers() if "1 core" not in each.name):
        own = model | {"fitter": "stan_glmer"} | model.get(peer.tool, {})
        try:
            found = peer.run("sample", limit=limit, model=own, rehearse_briefly=True)
        except TimeoutError:
            costs.append(limit / DRAWS)
            print(f"  {peer.name:18} stopped after {limit:6.0f} s: under {DRAWS / limit:,.1f}")
            continue
        costs.append(found["seconds"] / found["ess"])
        print(
            f"  {peer.name:18} ESS {found['ess']:5.0f} in {found['seconds']:6.2f} s: "
            f"{1 / costs[-1]:7,.1f}"
        )
    lead(costs, "as efficient as the best peer, or more if that was stopped")


def mixed_draws():
    """The same, and 240 rows with crossed slopes: least bulk ESS per second of fitting"""
    for name, model in _models():
        _efficiency(name, model)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        formula = run_module("made_data", "experiment", path)
        _efficiency("experiment", model_of(path, formula))


def crossed():
    """Gaussian, 1,000,000 rows crossed by 50,000 and 5,000 levels, and a tenth of that"""
    small, large = (run_module("large", "fit", "crossed", rows) for rows in (100_000, 1_000_000))
    for found in (small, large):
        trouble = found["trouble"] or ""
        print(
            f"  {found['rows']:9,} rows {found['seconds']:6.2f} s {found['gb']:5.2f} GB {trouble}"
        )
    print(f"  It grows {large['seconds'] / small['seconds']:.1f} times")


def first():
    """The first fit and leave-one-out, with our cache empty; the peers in a new process"""
    for data, formula, family in SAMPLED:
        if data not in {"wells", "radon"}:
            continue
        print(f" {data}")
        job, costs = {"models": [model_of(data, formula, family)], "passes": 1}, []
        with tempfile.TemporaryDirectory() as folder:
            for contender in [OURS, *peers()]:
                empty = {"NUMBA_CACHE_DIR": folder} if contender is OURS else {}
                costs.append(contender.run("fit", environment=empty, **job)["since_start"])
                print(f"  {contender.name:18} {costs[-1]:6.2f} s")
        lead(costs)


BENCHMARKS = [mixed, mixed_draws, crossed, first]
