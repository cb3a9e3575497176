import html
import re
import shutil
import subprocess
import zipfile
from datetime import UTC, datetime

import docx
import numpy as np
import pytest

import credibly as cr
from credibly.display import with_interval
from credibly.writeup.latex_text import to_latex

ODD = "[a_b] & 5% | <i>$x$</i> \\input{β}"


def rows_of(table):
    return [row for part in table.layout.parts for row in part]


@pytest.mark.parametrize(
    ("values", "is_ratio", "wanted"),
    [
        ([0.5634, 0.4431, 0.6802], False, ["0.56", "0.44", "0.68"]),
        ([1794.3, 512.8, 3011.1], False, ["1794", "513", "3011"]),
        ([0.000312, -0.00011, 0.00074], False, ["0.00031", "-0.00011", "0.00074"]),
        ([1.00412, 1.00101, 1.00733], True, ["1.0041", "1.0010", "1.0073"]),
        ([4.43, 0.523, 402.1], True, ["4.4", "0.52", "402"]),
    ],
)
def test_rounding_suits_each_value(values, is_ratio, wanted):
    assert with_interval(values, is_ratio) == wanted


def test_models_stand_side_by_side(kidiq):
    table = cr.table({"small": kidiq["hs"], "big": kidiq["both"]}, width=0.9)
    rows = rows_of(table)
    names = ["Intercept", "mom_hs", "mom_iq", "sigma", "Observations"]
    assert [row[0] for row in rows[::2]] == names
    median, lower, upper = kidiq["both"].summary(0.9).loc["mom_hs", ["median", "lower", "upper"]]
    assert [rows[2][2], rows[3][2]] == [f"{median:.1f}", f"[{lower:.1f}, {upper:.1f}]"]
    assert rows[4][1] == rows[5][1] == ""
    assert "90%" in table.layout.note


def test_only_the_means_coefficients_are_exponentiated(table):
    fit = cr.fit("log(t) ~ g", table, seed=1)
    shown, median = cr.table(fit, exponentiate=True), fit.summary()["median"]
    got = {name: float(estimate) for name, estimate, _ in rows_of(shown)}
    assert got["g [b]"] == pytest.approx(np.exp(median["g[T.b]"]), abs=0.005)
    assert got["sigma"] == pytest.approx(median["sigma"], abs=0.005)
    assert "ratios of geometric means" in shown.layout.note
    assert "Reference level: g = a." in shown.layout.note


@pytest.mark.parametrize(
    ("formula", "options", "meaning"),
    [
        ("I(y > 1) ~ x", {"family": "bernoulli"}, "odds ratios"),
        ("I(y > 1) ~ x", {"family": "bernoulli", "link": "cloglog"}, "hazard ratios"),
        ("round(abs(y)) ~ x + offset(log(t))", {"family": "poisson"}, "rate ratios"),
        ("t ~ x", {"family": "lognormal"}, "ratios of geometric means"),
        ("t ~ x", {"family": "gamma"}, "ratios of means"),
        ("I(y > 1) ~ x", {"family": "bernoulli", "link": "probit"}, None),
        ("I(log(t)) ~ x", {}, "ratios of geometric means"),
        ("log1p(t) ~ x", {}, "ratios of geometric means of 1 + t"),
        ("sqrt(t) ~ x", {}, None),
        ("y ~ x", {}, None),
    ],
)
def test_exponentiate_needs_a_meaning(table, formula, options, meaning):
    fit = cr.fit(formula, table, prior_only=True, draws=50, seed=1, **options)
    if meaning is None:
        with pytest.raises(cr.ModelError, match="has no meaning"):
            cr.table(fit, exponentiate=True)
    else:
        note = cr.table(fit, exponentiate=True).layout.note
        assert f"to {meaning}." in note
        assert "priors alone" in note


def test_names_stay_text(kidiq, tmp_path):
    table = cr.table({ODD: kidiq["iq"], "b\x1b": kidiq["cross"]}, labels={"mom_iq": ODD})
    lines = table.to_markdown().splitlines()[:-2]
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {4}
    assert r"\[a_b\] \& 5% \| \<i\>\$x\$\</i\> \\input\{β\}" in lines[0]
    assert (
        r"{[}a\_b{]} \& 5\% \textbar{} \textless{}i\textgreater{}\$x\$\textless{}/i\textgreater{} "
        r"\textbackslash{}input\{$\beta$\} & 0.61 &"
    ) in table.to_latex()
    assert "{[}$-$0." in table.to_latex()
    assert table.to_html().count(html.escape(ODD)) == 3

    table.to_docx(tmp_path / "table.docx")
    (written,) = docx.Document(str(tmp_path / "table.docx")).tables
    cells = [[cell.text for cell in row.cells] for row in written.rows]
    assert cells[0] == ["", ODD, r"b\x1b"]
    minus = "\N{MINUS SIGN}"
    assert [[cell.replace(minus, "-") for cell in row] for row in cells[1:]] == rows_of(table)


def test_a_label_for_no_parameter(kidiq):
    with pytest.raises(cr.CrediblyError, match="Did you mean 'mom_iq'"):
        cr.table(kidiq["iq"], labels={"momiq": "IQ"})


@pytest.mark.parametrize("outcome", ["log10(t)", "log2(t)", "log(t, base = 3)", "(log(t))"])
def test_a_ratio_of_geometric_means_is_the_same_in_any_base(table, outcome):
    logs = np.log(table["t"]).groupby(table["g"]).mean()
    fit = cr.fit(f"{outcome} ~ g", table, seed=1)
    name, ratio, _ = rows_of(cr.table(fit, exponentiate=True))[1]
    assert name == "g [b]"
    assert float(ratio) == pytest.approx(np.exp(logs["b"] - logs["a"]), abs=0.02)


def test_a_meta_analysis_of_log_ratios():
    fit = cr.fit("yi | se(sei) ~ 1 + (1 | trial)", cr.datasets.load("bcg"), seed=1)
    shown = cr.table(fit, exponentiate=True)
    # metafor's rma gives 0.489 for these trials.
    assert float(rows_of(shown)[0][1]) == pytest.approx(0.489, abs=0.015)
    assert "The intercept is the pooled ratio." in shown.layout.note


def test_each_model_has_its_own_reference_level(table):
    fits = [cr.fit("y ~ g", rows, seed=1) for rows in (table, table[table["g"] != "a"])]
    shown = cr.table(fits, labels={"g": "Group"})
    assert ["Reference level of Group", "a", "b"] in rows_of(shown)
    assert "Reference level" not in shown.layout.note
    assert rows_of(shown)[2][0] == "Group [b]"


class TestEstimates:
    def test_one_set(self, kidiq):
        means = cr.means(kidiq["both"], {"mom_iq": [90, 110]}, width=0.9)
        shown = cr.table(means, labels={"mom_iq": "IQ"}, units={"mom_iq": "points"})
        median, lower, upper = means.summary().loc[1, ["median", "lower", "upper"]]
        assert shown.layout.header == ["", "Estimate", "90% interval"]
        assert rows_of(shown)[1] == [
            "IQ = 110 points",
            f"{median:.1f}",
            f"[{lower:.1f}, {upper:.1f}]",
        ]

    def test_a_comparison_has_one_row_on_every_scale(self, kidiq, tmp_path):
        columns = {
            "Crude": cr.effects(kidiq["hs"]),
            "Adjusted": cr.effects(kidiq["both"], ["mom_iq", "mom_hs"], scale="ratio"),
        }
        shown = cr.table(columns)
        (name, crude, ratio), _, (other, absent, _), _ = rows_of(shown)
        assert (name, other, absent) == ("mom_hs: 1 vs 0", "mom_iq, per unit", "")
        means = kidiq["hs"].data.groupby("mom_hs")["kid_score"].mean()
        assert float(crude) == pytest.approx(means[1] - means[0], abs=0.2)
        assert ratio == f"{columns['Adjusted'].summary()['median'].iloc[1]:.3f}"
        assert re.match("Crude: Differences in .* Adjusted: Ratios of", shown.layout.note)
        shown.to_docx(tmp_path / "table.docx")
        assert all(
            ratio in form for form in (shown.to_markdown(), shown.to_latex(), shown.to_html())
        )

    def test_refusals(self, kidiq):
        effects = cr.effects(kidiq["hs"])
        for given, options, message in [
            ([effects, kidiq["hs"]], {}, "not both kinds"),
            (effects, {"exponentiate": True}, "scale='ratio'"),
            ([effects, cr.effects(kidiq["hs"], width=0.5)], {}, "one width"),
        ]:
            with pytest.raises(cr.CrediblyError, match=message):
                cr.table(given, **options)


TYPED = {
    "CO\N{SUBSCRIPT TWO}": r"CO\textsubscript{2}",
    "10\N{SUPERSCRIPT MINUS}\N{SUPERSCRIPT NINE}": r"10\textsuperscript{$-$}\textsuperscript{9}",
    "≈ 5 µg, 3 °C": r"$\approx$ 5 µg, 3 °C",
    "β\N{COMBINING CIRCUMFLEX ACCENT} x\N{COMBINING MACRON}": r"$\hat{\beta}$ \={x}",
    "Timișoara, Łódź": r"Timi\textcommabelow{s}oara, Łód\'{z}",
    "þ": r"{\fontencoding{T1}\selectfont\th}",
    "1\N{THIN SPACE}2⅓": r"1 2\textsuperscript{1}/\textsubscript{3}",
}


@pytest.mark.parametrize("text", TYPED)
def test_latex_needs_no_package_for_what_people_type(text):
    assert to_latex(text) == TYPED[text]


def test_pdflatex_compiles_any_name(kidiq, tmp_path):
    names = {"mom_iq": " ".join([*TYPED, ODD, "«Kraków» Việt ę"]), "mom_hs": "年齢 Ж ✓"}
    with pytest.warns(UserWarning, match="no font for '年', '齢', 'Ж' and '✓'"):
        source = cr.table(kidiq["both"], labels=names).to_latex()
    assert r"\otherscript{none}{年齢}{[U+5E74 U+9F62]}" in source
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    page = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{source}"
    (tmp_path / "page.tex").write_text(page + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=batchmode", "page.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_a_word_file_has_its_own_properties(kidiq, tmp_path):
    path = tmp_path / "table.docx"
    before = datetime.now(UTC).replace(microsecond=0)
    cr.table(kidiq["iq"]).to_docx(path)
    properties = docx.Document(str(path)).core_properties
    assert before <= properties.created == properties.modified <= datetime.now(UTC)
    with zipfile.ZipFile(path) as file:
        assert [name for name in file.namelist() if "docProps" in name] == ["docProps/core.xml"]
        assert b"python-docx" not in file.read("docProps/core.xml")
