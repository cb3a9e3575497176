"""A family is its module and one line of the registry."""

import ast
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import credibly as cr
from credibly.engines import ENGINES
from credibly.families import FAMILIES
from credibly.families.location_scale import LocationScale


class Logistic(LocationScale):
    name = "logistic"

    def log_density(self, y, at):
        return stats.logistic.logpdf(y, at.mu, at["sigma"])

    def cdf(self, y, at):
        return stats.logistic.cdf(y, at.mu, at["sigma"])

    def simulate(self, streams, at):
        return streams("noise").logistic(at.mu, at["sigma"])

    def variance(self, at):
        return (np.pi * at["sigma"]) ** 2 / 3

    @staticmethod
    def kernel(batch, wants_gradient):
        for i in range(len(batch.y)):
            precision = math.exp(-batch.eta[1, i])
            z = (batch.y[i] - batch.eta[0, i]) * precision
            batch.log_lik[i] = -abs(z) - 2 * math.log1p(math.exp(-abs(z))) - batch.eta[1, i]
            batch.d_eta[0, i] = math.tanh(z / 2) * precision
            batch.d_eta[1, i] = math.tanh(z / 2) * z - 1


def test_a_new_family_works_everywhere(table, monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, Logistic.name, Logistic())
    fit = cr.fit("y ~ x + (1 | g); sigma ~ z", table, family="logistic", seed=1)
    assert fit.summary().loc["x", "mean"] == pytest.approx(2, abs=0.4)
    assert not cr.check(fit).findings
    fit.save(tmp_path / "fit.nc")
    assert "logistic" in cr.report(cr.load(tmp_path / "fit.nc"), tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("package", "names", "subject"),
    [("families", set(FAMILIES), "famil"), ("engines", {e.name for e in ENGINES}, "engine")],
)
def test_no_other_package_asks_for_a_name(package, names, subject):
    root = Path(cr.__file__).parent
    asking = [
        f"{path.relative_to(root)}: {ast.unparse(node)}"
        for path in root.rglob("*.py")
        if package not in path.relative_to(root).parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Compare | ast.Subscript) and subject in ast.unparse(node).lower()
        if any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]
    assert asking == []
