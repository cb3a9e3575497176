"""Maps, trees and surfaces: three real models beside R, and two large ones alone."""

from functools import partial

import numpy as np
import pandas as pd

import credibly as cr
from benchmarks.beside_r import DATA, Case, beside_r, fitting
from benchmarks.large import measured, print_measured
from benchmarks.peers import run_module


def large_map(areas=10_000):
    """Return counts in the cells of a random map, whose areas have six neighbours on average."""
    from scipy.spatial import Delaunay

    rng = np.random.default_rng(1)
    places = rng.random((areas, 2))
    corners = Delaunay(places).simplices
    pairs = np.vstack([corners[:, [0, 1]], corners[:, [1, 2]], corners[:, [0, 2]]])
    # Triangles along the edge of the map join areas that are far apart.
    pairs = pairs[np.linalg.norm(np.subtract(*places[pairs.T]), axis=1) < 4 / np.sqrt(areas)]
    waves = rng.normal(size=(2, 200)) * np.geomspace(2, np.sqrt(areas), 200)
    field = np.cos(places @ waves + rng.uniform(0, 7, 200)).sum(axis=1) / 10
    x, expected = rng.normal(size=areas), rng.gamma(4, 5, areas)
    y = rng.poisson(expected * np.exp(0.2 * x + 0.4 * field + rng.normal(0, 0.2, areas)))
    table = pd.DataFrame({"area": np.arange(areas), "x": x, "expected": expected, "y": y})
    formula = "y ~ x + offset(log(expected)) + car(W, area)"
    return table, {"formula": formula, "family": "poisson", "matrices": {"W": pd.DataFrame(pairs)}}


def large_pedigree(animals=5000, generations=5):
    """Return a trait with a heritability of 0.4, and the dense matrix of relationships.

    In each generation a twentieth of the animals are sires, and half are dams.
    """
    rng, size = np.random.default_rng(1), animals // generations
    a, values = np.eye(animals), rng.normal(size=animals)
    for i in range(size, animals):
        before = (i // size - 1) * size
        sire, dam = before + rng.integers(size // 20), before + rng.integers(size // 2, size)
        a[i, :i] = a[:i, i] = (a[sire, :i] + a[dam, :i]) / 2
        a[i, i] = 1 + a[sire, dam] / 2
        sampling = np.sqrt(1 - (a[sire, sire] + a[dam, dam]) / 4)
        values[i] = (values[sire] + values[dam]) / 2 + sampling * values[i]
    x = rng.normal(size=animals)
    y = rng.normal(0.5 * x + np.sqrt(0.4) * values, np.sqrt(0.6))
    table = pd.DataFrame({"animal": np.arange(animals), "x": x, "y": y})
    formula = "y ~ x + (1 | gr(animal, cov = A))"
    return table, {"formula": formula, "matrices": {"A": pd.DataFrame(a, copy=False)}}


def _cases():
    tree = pd.read_csv(DATA / "offspring_tree.csv.gz", index_col=0)
    pairs = cr.datasets.load("sids_neighbours")
    yield Case(
        "offspring, a phylogeny",
        partial(pd.read_csv, DATA / "offspring.csv"),
        fitting("yi | se(sei) ~ (1 | gr(species, cov = A)) + (1 | row)", matrices={"A": tree}),
        "rma.mv(yi, sei^2, random = list(~ 1 | species, ~ 1 | row), R = list(species = A), data=d)",
        ["metafor"],
        "A <- as.matrix(A); rownames(A) <- colnames(A)",
        {"A": lambda: tree},
    )
    yield Case(
        "sids, a map",
        partial(cr.datasets.load, "sids"),
        fitting("deaths ~ offset(log(births)) + car(W, area)", "poisson", matrices={"W": pairs}),
        'gam(deaths ~ offset(log(births)) + s(area, bs = "mrf", xt = list(nb = nb))'
        ' + s(area, bs = "re"), poisson, d, method = "REML")',
        ["mgcv"],
        "a <- as.character(W$area); b <- as.character(W$neighbour); nb <- split(c(a, b), c(b, a))",
        {"W": lambda: pairs},
    )
    yield Case(
        "topo, a surface",
        partial(cr.datasets.load, "topo"),
        fitting("z ~ gp(x, y)"),
        'gam(z ~ s(x, y, bs = "gp"), data = d, method = "REML")',
        ["mgcv"],
    )


def structured():
    """A phylogeny, a map and a Gaussian process, over R's point estimate"""
    beside_r(list(_cases()))


def large_structures():
    """A map of 10,000 areas and a pedigree of 5,000 animals, each in a process of its own"""
    for name in ("large_map", "large_pedigree"):
        print_measured(name, run_module("structured", name))


def main(name):
    table, model = {"large_map": large_map, "large_pedigree": large_pedigree}[name]()
    return measured(lambda: cr.fit(data=table, seed=1, **model))


BENCHMARKS = [structured, large_structures]
