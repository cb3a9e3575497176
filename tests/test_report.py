import base64
import html
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pandas.testing import assert_frame_equal
from playwright.sync_api import sync_playwright

import credibly as cr
from credibly.display import Labels
from credibly.reporting.answer_plots import answer_plots
from credibly.reporting.figures import rendered
from credibly.writeup.asked import Asked

SCRIPT = "<script>document.title='ran'</script>"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    data = cr.datasets.load("kidiq").rename(columns={"mom_iq": SCRIPT, "kid_score": "$x$"})
    data["school"] = data["mom_hs"].map({0: "<img src=x>", 1: "高校"})
    data["unused column"] = "private value"
    data.index = [f"private name {i}" for i in range(len(data))]
    small = cr.fit("`$x$` ~ school", data, priors={"sigma": "cauchy(0, 9)"}, seed=0)
    models = {"<b>small</b>": small, "big": small.update(f". ~ . + `{SCRIPT}`", draws=500)}
    return data, models, cr.report(models, tmp_path_factory.mktemp("report") / "report.html")


def pictures(page):
    return [base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]+)"', page)]


def test_it_holds_only_the_models_columns(reported):
    page = reported[2].read_text(encoding="utf-8")
    assert len(pictures(page)) >= 12
    for text in [page, *pictures(page)]:
        assert "private" not in text
        assert "unused column" not in text
        assert "<script" not in text
    assert any(">$x$<" in picture for picture in pictures(page))


def test_its_code_reproduces_the_fits(reported):
    data, models, path = reported
    code = html.unescape(re.search("<pre>(.*)</pre>", path.read_text(encoding="utf-8"), re.S)[1])
    scope = {"cr": cr, "data": data}
    exec(code[code.index("models = ") : code.index("cr.report")], scope)
    for name, fit in models.items():
        assert_frame_equal(scope["models"][name].draws(), fit.draws())


def test_plots_give_way_before_the_limit_is_passed(kidiq, tmp_path, monkeypatch):
    monkeypatch.setattr("credibly.reporting.page.MAX_BYTES", 200_000)
    page = cr.report(kidiq, tmp_path / "report.html").read_bytes()
    assert len(page) < 200_000
    assert page.count(b"These plots are left out") == 4


def test_a_path_that_cannot_be_written(tmp_path):
    with pytest.raises(cr.CrediblyError, match="cannot be written"):
        cr.report(cr.fit("y ~ 1", cr.datasets.load("newcomb")), tmp_path / "missing" / "r.html")


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_in_a_browser(reported):
    path = reported[2]
    assert path.stat().st_size < 3e6
    quiet = ["background-networking", "component-update", "sync", "quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=[f"--disable-{feature}" for feature in quiet]
        )
        page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())

        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.title() == "Models of $x$"
        assert page.locator("h2").first.inner_text() == "Verdict"
        text = page.inner_text("body")
        for typed in (
            SCRIPT,
            "<b>small</b> `$x$` ~ school is clearly worse",
            "school[T.高校]",
            "seed 0",
            cr.__version__,
        ):
            assert typed in text
        assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.alt.length > 20)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        # The printable width of A4, where nothing can scroll.
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 700, "height": 1000})
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
        assert page.pdf().startswith(b"%PDF")
        browser.close()


def outlying(index):
    """The ninth row of the table moves the fit, and the third is dropped."""
    data = cr.datasets.load("kidiq")[:40].astype(float).set_axis(index)
    data.iloc[8, 0], data.iloc[2, 0] = 400, np.nan
    return data


@pytest.mark.parametrize(
    "index",
    [918273000 + 7 * np.arange(40), pd.RangeIndex(918273000, 918273040), 918273099 - np.arange(40)],
    ids=["numbers", "range", "descending"],
)
def test_ids_in_an_index_of_integers_give_way_to_row_numbers(index, tmp_path):
    data = outlying(index)
    fits = {
        "iq": cr.fit("kid_score ~ mom_iq", data, seed=1),
        "reversed": cr.fit("kid_score ~ mom_hs", data[::-1], family="lognormal", seed=1),
    }
    assert "918273" in str(cr.check(fits["iq"]))
    page = cr.report(fits, tmp_path / "r.html").read_text("utf-8")
    assert "In row 9," in page
    assert "count from 1" in page
    assert not any(
        re.search(r"918273\d{3}|[>+][\d.]+e8<|9\.18273", text) for text in [page, *pictures(page)]
    )


def test_the_default_index_names_rows_as_the_fit_does(tmp_path):
    fit = cr.fit("kid_score ~ mom_iq", outlying(range(40)), seed=1)
    assert "In row 8," in cr.report(fit, tmp_path / "r.html").read_text("utf-8")


def test_another_samplers_coordinates_are_not_shown(tmp_path):
    tree = cr.fit("kid_score ~ mom_iq", outlying(918273000 + np.arange(40)), seed=1).to_arviz()
    other = cr.from_arviz(tree)
    assert "918273008" in str(cr.loo(other))
    page = cr.report(other, tmp_path / "r.html").read_text("utf-8")
    assert not any(re.search(r"918273\d{3}", text) for text in [page, *pictures(page)])


def test_it_opens_with_the_effect_and_ends_with_the_methods(tmp_path):
    indo = cr.datasets.load("indo")
    small = cr.fit("outcome ~ rx", indo, family="bernoulli", draws=250, seed=1)
    big = small.update(". ~ . + risk")
    page = cr.report([small, big], tmp_path / "r.html", terms="rx").read_text("utf-8")
    verdict = html.unescape(page[page.index('id="verdict"') : page.index('id="comparison"')])
    places = ["<b>outcome ~ rx + risk</b> predicts best", "points lower", "<img", "fault", "AUC"]
    assert sorted(places, key=verdict.index) == places
    assert "misses" not in verdict
    assert "terms='rx'" in html.unescape(page)
    last = html.unescape(re.findall("<p>(.*)</p>", page)[-1])
    assert last == cr.describe(big, "rx").methods


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize("fate", ["None", "os.kill(os.getpid(), 9)"])
def test_the_pictures_are_the_same_whatever_becomes_of_a_forked_process(fate):
    script = f"""
import multiprocessing, os
from credibly.reporting import drawing, figures
drawing.cores, parent, drawn_here = lambda: 2, os.getpid(), []
def planned(number):
    def draw(figure):
        if os.getpid() == parent:
            drawn_here.append(number)
        elif number == 1:
            {fate}
        figure.add_subplot().set_title(number)
    return figures.Planned(draw, "", "")
plots = list(map(planned, range(4)))
with drawing.drawn(plots, may_fork=True) as stream:
    pictures = list(stream)
assert drawn_here == ([] if "{fate}" == "None" else [1, 3])
assert pictures == list(map(figures.rendered, plots))
assert not multiprocessing.active_children()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def planned(fit, **arguments):
    return list(answer_plots(fit, Asked(**arguments), Labels()))


def test_labels_reach_the_title_the_sentences_and_the_plots(kidiq, tmp_path):
    words = {"labels": {"kid_score": "Score", "mom_iq": "IQ"}, "units": {"kid_score": "points"}}
    population = pd.DataFrame({"mom_iq": [91.234, 100], "name": "private"})
    path = cr.report(kidiq["iq"], tmp_path / "r.html", data=population, **words)
    page = path.read_text("utf-8")
    assert "<h1>How Score varies with IQ</h1>" in page
    assert "points higher per unit of IQ" in page
    assert not any("kid_score" in each or "mom_iq" in each for each in pictures(page))
    assert "Not drawn" not in page
    assert "private" not in page
    assert "91.234" not in page


def test_the_curve_answers_the_question_of_the_sentences(kidiq):
    (curve,) = planned(kidiq["both"], at={"mom_hs": 0})
    ax = curve.draw(Figure())
    x, y = max((line.get_data() for line in ax.lines), key=lambda each: len(each[0]))
    wanted = cr.means(kidiq["both"], {"mom_iq": [x[0]]}, at={"mom_hs": 0}).summary()
    assert y[0] == pytest.approx(wanted["median"][0], abs=0.2)


@pytest.mark.parametrize(
    ("data", "formula", "family", "asked", "texts"),
    [
        ("lung", "Surv(time, died) ~ sex", "cox", {}, ["Number at risk"]),
        (
            "bcg",
            "yi | se(sei) ~ 1 + (1 | trial)",
            "gaussian",
            {"scale": "ratio"},
            ["0.49 (", "Funnel"],
        ),
        ("trend", "y ~ x + ar(x)", "gaussian", {}, ["Forecast of y"]),
        (
            "kidiq",
            "kid_score ~ s(mom_iq, mom_age, k = 8)",
            "gaussian",
            {},
            ["by mom_iq and mom_age"],
        ),
    ],
)
def test_each_design_has_its_plots(data, formula, family, asked, texts):
    fit = cr.fit(formula, cr.datasets.load(data), family=family, seed=1)
    drawn = "".join(pictures(f'{rendered(each).source}"')[0] for each in planned(fit, **asked))
    assert [text for text in texts if text not in drawn] == []
