"""Use each dependency that the README's example does not. It writes to the current folder."""

from pathlib import Path

import dask.array as da
import pandas as pd
import pyreadstat
from dask.distributed import Client

import credibly as cr


def read_each_kind_of_file() -> None:
    radon = cr.datasets.load("radon").astype({"county": str})
    radon.to_csv("d.csv", index=False, sep=";", decimal=",")
    radon.to_csv("d.txt", index=False, sep=" ", encoding="utf-16")
    radon.to_excel("d.xlsx", index=False, engine="xlsxwriter")
    radon.to_parquet("d.parquet")
    radon.to_stata("d.dta", write_index=False)
    pyreadstat.write_sav(radon, "d.sav")
    for path in Path().glob("d.*"):
        pd.testing.assert_frame_equal(cr.read_table(path), radon, check_dtype=False)


def sample_and_score_on_a_cluster() -> None:
    fit = cr.fit("y ~ treatment", cr.datasets.load("roaches"), family="negative_binomial", seed=1)
    elpd = cr.loo(fit).elpd
    assert abs(cr.loo(cr.from_arviz(fit.to_arviz())).elpd - elpd) < 1
    assert abs(cr.stats.psis_loo(da.from_array(fit.log_lik().values)).elpd - elpd) < 1
    with Client(processes=False, dashboard_address=None) as client:
        assert abs(cr.kfold(fit, 3, executor=client).elpd - elpd) < 20


def compile_a_sampler() -> None:
    formula = "deaths ~ offset(log(births)) + car(W, area)"
    maps = {"W": cr.datasets.load("sids_neighbours")}
    fit = cr.fit(formula, cr.datasets.load("sids"), family="poisson", matrices=maps, seed=1)
    assert (fit.engine, fit.trouble) == ("hmc", None)


if __name__ == "__main__":
    read_each_kind_of_file()
    sample_and_score_on_a_cluster()
    compile_a_sampler()
