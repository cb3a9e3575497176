import datetime
import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import saved_kinds
import xarray as xr
from saved_kinds import KINDS, all_results, fitted, fixed_results, rows

import credibly as cr

FORMAT_1 = Path(__file__).parent / "format_1"
RELEASED = sorted(Path(__file__).parent.glob("format_*/*.nc"))
SMALL = {"chains": 2, "draws": 50, "seed": 1}


@pytest.fixture(scope="module")
def fits():
    return {kind: fitted(kind) for kind in KINDS}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


@pytest.fixture
def reloaded(path):
    def reloaded(fit):
        fit.save(path)
        return cr.load(path)

    return reloaded


def assert_same(fit, loaded):
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    np.testing.assert_array_equal(loaded.predict().values, fit.predict().values)
    np.testing.assert_array_equal(loaded.predict(fit.data).values, fit.predict(fit.data).values)
    pd.testing.assert_frame_equal(loaded.update().draws(), fit.update().draws(), check_exact=True)


def test_every_kind_says_the_same_in_a_fresh_process(fits, tmp_path):
    """Pitfall 22."""
    assert {fit.engine for fit in fits.values()} == {
        "curve",
        "exact",
        "gibbs",
        "hmc",
        "marginal",
        "metropolis",
        "nuts",
    }
    for kind, fit in fits.items():
        fit.save(tmp_path / f"{kind}.nc")
    code = (
        "import json, sys; sys.path.append(sys.argv[1]); import credibly, saved_kinds as s; "
        "fits = {k: credibly.load(k + '.nc') for k in s.KINDS}; "
        "[fit.predict().summary() for k, fit in fits.items() if k != 'quantile']; "
        "assert 'numba' not in sys.modules; "
        "print(json.dumps({k: s.all_results(fit) for k, fit in fits.items()}))"
    )
    command = [sys.executable, "-c", code, os.path.dirname(saved_kinds.__file__)]
    again = json.loads(subprocess.check_output(command, cwd=tmp_path))
    for kind, fit in fits.items():
        assert again[kind] == all_results(fit), kind


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_fit_is_saved_and_refitted_like_the_original(fits, reloaded, kind):
    loaded = reloaded(reloaded(fits[kind]))
    assert set(vars(loaded)) >= set(vars(fitted("exact"))) - {"_parameter_draws"}
    pd.testing.assert_frame_equal(loaded.update().draws(), fits[kind].draws(), check_exact=True)


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_files_of_every_format_still_load(file, reloaded):
    expected = json.loads(file.with_name("results.json").read_text())[file.stem]
    with h5py.File(file) as content:
        priors = json.loads(content["credibly"].attrs["document"])["priors"]
    for fit in (loaded := cr.load(file), reloaded(loaded)):
        assert fit.priors == priors
        for name, values in fixed_results(fit).items():
            # Format 1 kept rows of no trials, whose log-likelihood is 0.
            known = {k: v for k, v in expected[name].items() if v or name != "log_lik"}
            assert {key: values[key] for key in known} == pytest.approx(known, rel=1e-9), name


@pytest.mark.parametrize(
    ("kind", "elpd"),
    [("products", -50.805039012), ("exact", -51.817975791), ("lognormal", -53.616667973)],
)
def test_format_1_is_scored_under_the_priors_that_it_was_fitted_with(kind, elpd):
    """The figures are those of the release that wrote the files."""
    assert cr.loo(cr.load(FORMAT_1 / f"{kind}.nc")).elpd == pytest.approx(elpd, abs=1e-6)


def test_a_loaded_fit_is_not_updated_on_fewer_rows_than_it_could_use(reloaded):
    loaded = reloaded(cr.fit("y ~ x + t", rows(), weights="w", **SMALL))
    for changes in ({"formula": ". ~ t"}, {"weights": None}):
        with pytest.raises(cr.CrediblyError, match="data="):
            loaded.update(**changes)
    smaller = loaded.update(". ~ x")
    assert smaller.frame.describe_rows() == loaded.frame.describe_rows()
    with pytest.raises(cr.CrediblyError, match="data="):
        smaller.update(". ~ 1")
    assert loaded.update(". ~ t", data=rows()).n == loaded.n + 1
    assert loaded.update(". ~ t", data=loaded.data).n == loaded.n


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_product([list("ab"), range(20)]),
        pd.period_range("2020-01", periods=40, freq="M"),
        pd.date_range("2020", periods=40, tz="Europe/Oslo"),
        pd.CategoricalIndex(list("ab") * 20),
        pd.interval_range(0, 40),
        pd.Index([1, "a", None, 2.5] * 10),
        pd.Index(range(40), dtype="Int64"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_arviz_output_has_whole_counts_and_can_be_written(index, path):
    fit = cr.fit("count ~ t", rows().set_axis(index), family="poisson", **SMALL)
    fit.to_arviz().to_netcdf(path, engine="h5netcdf")
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree["observed_data"]["count"].values.tolist() == rows()["count"].tolist()
        for group in ("observed_data", "posterior_predictive"):
            assert tree[group]["count"].dtype.kind == "i"


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ .",
        "y ~ . - answer - day + I(x / t)",
        "y ~ flag:g + . - answer",
        "y ~ x + t - t",
        "y ~ 0 + factor(k) + I(pi * x)",
        "log(t) ~ bs(x, df = 4) + center(y) + I(y > median(y))",
        "y ~ relevel(g, ref = 'b') + I(answer == 'yes')",
        "y ~ x + (x || k) + (1 | k:g)",
        "y ~ x + ar(gr = g)",
        "y ~ x + ar(w2, k)",
    ],
)
def test_formulas(reloaded, formula):
    data = rows().drop(columns=["n", "count"]).assign(w2=np.arange(40) // 5)
    fit = cr.fit(formula, data, **SMALL)
    loaded = reloaded(fit)
    assert "." not in loaded.formula
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), check_exact=True)
    np.testing.assert_array_equal(loaded.predict(data).values, fit.predict(data).values)
    np.testing.assert_array_equal(loaded.log_lik().values, fit.log_lik().values)


def test_an_update_sees_the_gaps_and_the_numbers_that_the_original_would(reloaded):
    fit = cr.fit("y ~ x + factor(k)", rows(), **SMALL)
    formula = "y ~ x + k + ar()"
    assert reloaded(fit).update(formula).draws().equals(fit.update(formula).draws())
    with pytest.raises(cr.DataError, match="no column 't'"):
        reloaded(fit).update(". ~ . + t")
    assert "t" in reloaded(fit).update(". ~ . + t", data=rows()).priors


def test_an_array_of_weights(reloaded):
    fit = cr.fit("y ~ x", rows(), weights=np.arange(40) % 4, **SMALL)
    assert_same(fit, reloaded(fit))
    assert str(reloaded(fit)) == str(fit)


I = np.arange(40)  # noqa: E741
TIMES = pd.date_range("2024-03-01 00:00:00.123456", periods=40, freq="31h")
COLUMNS = {
    "float32": (I % 4 / 10).astype(np.float32),
    "long": 2**60 + I % 4,
    "nullable": pd.array([None, *(I[1:] % 4)], dtype="Int8"),
    "arrow": pd.array(I % 4 / 10, dtype="float32[pyarrow]"),
    "arrow_dates": pd.array(TIMES.date[I % 4], dtype="date32[pyarrow]"),
    "decimal": [Decimal(int(i % 4)) / 10 for i in I],
    "truths": [None, *map(bool, I[1:] % 2)],
    "zoned": TIMES[I % 4].tz_localize("Europe/Paris"),
    "dates": TIMES.date[I % 4],
    "periods": pd.period_range("2020-01", periods=4, freq="M")[I % 4],
    "durations": pd.to_timedelta(I % 4, unit="h"),
    "ordered": pd.Categorical.from_codes(I % 3, ["z", "a", "m", "unused"], ordered=True),
}


@pytest.mark.parametrize("term", ["v", "factor(v)"])
@pytest.mark.parametrize("name", COLUMNS)
def test_kinds_of_column(reloaded, name, term):
    fit = cr.fit(f"y ~ x + {term}", rows().assign(v=COLUMNS[name]), **SMALL)
    assert_same(fit, reloaded(fit))


def test_names_that_netcdf_cannot_hold(reloaded):
    data = rows().rename(columns={"x": "chain", "t": "row", "w": "a/b", "count": "a_b"})
    data["v"] = np.resize(["a/b", "é\0\n", "x" * 300, "x" * 301], 40)
    fit = cr.fit("y ~ chain + row + `a/b` + a_b + v + (1 | v)", data, prior_only=True, **SMALL)
    assert_same(fit, reloaded(fit))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(5, 85, 2, name="id"),
        pd.Index(I[::-1] * 3),
        pd.Index(I // 2 * 0.5),
        pd.Index([np.nan, 1, "b", (1, "c"), datetime.date(2020, 1, 1)] * 8, tupleize_cols=False),
        TIMES.tz_localize("America/Lima"),
        TIMES - TIMES[0],
        pd.period_range("2020Q1", periods=40, freq="Q"),
        pd.CategoricalIndex([f"c{i}" for i in I]),
        pd.MultiIndex.from_product([list("abcd"), TIMES[:10]], names=["site", None]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_the_index_is_kept(reloaded, index):
    fit = cr.fit("y ~ x", rows().set_axis(index), **SMALL)
    loaded = reloaded(fit)
    pd.testing.assert_index_equal(
        loaded.observed.index, fit.observed.index, check_categorical=False
    )
    assert cr.compare({"old": loaded, "new": fit})["elpd_diff"].tolist() == [0, 0]
    assert fit.to_arviz()["observed_data"].sizes["row"] == 39


@pytest.mark.parametrize("formula", ["y ~ x + g + (1 | site)", "y ~ x + g + ar(gr = site)"])
def test_the_file_holds_no_other_column_and_no_dropped_row(path, formula):
    data = rows().assign(site=np.resize(["n", "s"], 40), salary=87654.321, surname="Lovelace")
    data.loc["r7", ["y", "g", "site"]] = 12345.678, "Babbage", "Marylebone"
    data = data.rename(index={"r7": "Turing"}).astype({"g": "category"})
    cr.fit(formula, data, **SMALL).save(path)
    content = path.read_bytes()
    assert np.float64(data["y"].iloc[0]).tobytes() in content
    assert b"r39" in content
    for secret in ["salary", "surname", "Lovelace", "Babbage", "Marylebone", "Turing"]:
        assert secret.encode() not in content
    for number in [87654.321, 12345.678]:
        assert np.float64(number).tobytes() not in content
    assert set(cr.load(path).data) == {"y", "x", "g", "site"}


def test_labels_that_only_the_model_names(reloaded):
    data = rows().assign(answer=pd.Categorical(["no"] * 40, ["no", "yes"]))
    data.loc["r7", "g"] = "d"
    formula = "answer ~ x + factor(g, levels = c('c', 'd', 'b', 'a'))"
    fit = cr.fit(formula, data, family="bernoulli", **SMALL)
    assert_same(fit, reloaded(fit))


def test_trouble_and_dropped_priors_are_kept(fits, reloaded):
    fit = cr.fit("y ~ x + t", rows(), priors={"t": "normal(0, 1)"}, **SMALL).update("y ~ x")
    fit = replace(fit, posterior=replace(fit.posterior, trouble="Stuck."))
    assert "Stuck." in str(fit)
    assert "was dropped" in str(fit)
    assert str(reloaded(fit)) == str(fit)


def test_other_programs_see_ordinary_parameters(fits, path):
    fit = fits["groups"]
    fit.save(path)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        for name in fit.priors:
            assert tree["posterior"][name].dims == ("chain", "draw")
            np.testing.assert_array_equal(tree["posterior"][name].values.ravel(), fit.draws()[name])
        effect = tree["posterior"]["effects(k:Intercept,x)"].sel(k_level="103", k_effect="x")
        assert effect.values.mean() == pytest.approx(fit.group_effects()["mean"]["k", "103", "x"])


def test_to_arviz(fits):
    fit = fits["exact"]
    tree, before = fit.to_arviz(), fit.draws()
    np.testing.assert_array_equal(tree["log_likelihood/y"][1], fit.log_lik().values[50:])
    np.testing.assert_array_equal(tree["posterior_predictive/y"][0], fit.predict().values[:50])
    assert tree["observed_data/y"].to_series().to_dict() == fit.observed.to_dict()
    tree["posterior/sigma"].values[:] = 0
    assert fit.draws().equals(before)
    assert set(fit.to_arviz(False, False).children) == {"posterior", "observed_data"}
    prior = fits["prior_only"].to_arviz()
    assert set(prior.children) == {"prior", "prior_predictive", "observed_data"}


def test_to_arviz_expands_weights(fits):
    fit = fits["weights"]
    tree = fit.to_arviz()
    total = fit.log_lik().values @ fit.data["w"]
    np.testing.assert_allclose(tree["log_likelihood/y"].sum("row").values.ravel(), total)
    first, second = tree["posterior_predictive/y"].sel(row="r2").values.reshape(-1, 2).T
    assert (first != second).all()


@pytest.mark.parametrize("share", [0, 0.0001, 0.01, 0.5, 0.999])
def test_a_truncated_file(path, share):
    content = (FORMAT_1 / "exact.nc").read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(cr.DataError, match="cut short or damaged"):
        cr.load(path)


def test_a_changed_draw(fits, path):
    fits["exact"].save(path)
    draw = fits["exact"].draws()["sigma"].to_numpy()[3].tobytes()
    path.write_bytes(path.read_bytes().replace(draw, bytes(8)))
    with pytest.raises(cr.DataError, match="damaged"):
        cr.load(path)


def test_foreign_files(fits, path):
    for write in [
        lambda: path.write_text("y,x\n1,2\n"),
        lambda: path.write_bytes(pickle.dumps({"a": 1})),
        lambda: fits["exact"].to_arviz().to_netcdf(path, engine="h5netcdf"),
    ]:
        write()
        with pytest.raises(cr.DataError, match="not a fit saved by credibly"):
            cr.load(path)
    with pytest.raises(cr.DataError, match="Check the path"):
        cr.load(path.with_name("absent.nc"))


def test_a_newer_file(fits, path):
    fits["exact"].save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["credibly_format"] = 4
    with pytest.raises(cr.DataError, match=r"format 4.*Upgrade"):
        cr.load(path)


def test_a_formula_in_a_file_runs_no_python(fits, path):
    fits["exact"].save(path)
    mark = path.with_name("mark")
    with h5py.File(path, "r+") as file:
        document = json.loads(file["credibly"].attrs["document"])
        document["formula"] = f"y ~ I(open('{mark}', 'w'))"
        file["credibly"].attrs["document"] = json.dumps(document)
    with pytest.raises(cr.DataError, match="damaged"):
        cr.load(path)
    assert not mark.exists()


def test_a_failed_write_leaves_the_old_file(fits, path, monkeypatch):
    def full(_):
        raise OSError(28, "")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(cr.CrediblyError, match="No space left"):
        fits["exact"].save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_saving_keeps_links_and_permissions_and_replaces_only_files(fits, path):
    path.touch(0o600)
    (link := path.with_name("link.nc")).symlink_to(path)
    fits["exact"].save(link)
    assert (cr.load(path).n, path.stat().st_mode & 0o777) == (39, 0o600)
    os.mkfifo(pipe := path.with_name("pipe"))
    for target, words in [(pipe, "not an ordinary"), (path.parent / "no" / "f", "does not exist")]:
        with pytest.raises(cr.CrediblyError, match=words):
            fits["exact"].save(target)
