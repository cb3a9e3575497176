import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.families import FAMILIES
from credibly.writeup.verdict import accuracy

CAUSAL = re.compile(r"\b(effects?\b|caus|increas|decreas|reduc|rais|improv|leads? to|due to)", re.I)
LIMITS = ["median", "lower", "upper"]


def assert_says(text, values):
    """The first numbers in `text`, less the width, are `values` to their last digit."""
    printed = re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?:e[-+]\d+)?(?!\w)", text.replace("95% cr", ""))
    for number, value in zip(printed[: len(values)], values, strict=True):
        digits, _, power = number.partition("e")
        place = int(power or 0) - len(digits.partition(".")[2])
        assert abs(float(number) - abs(value)) <= 0.501 * 10.0**place


def test_a_difference_and_its_two_means(table):
    data = table.assign(y=table["y"] - 5 * (table["g"] == "b"), w=np.resize([1, 4], 50))
    fit = cr.fit("y ~ x * g", data[data["g"] != "c"], weights="w", seed=1)
    text = cr.describe(fit, "g").results
    median, lower, upper = cr.effects(fit, "g").summary().loc[0, LIMITS]
    assert_says(text, [median, upper, lower, *cr.means(fit, "g").summary()["median"][::-1]])
    assert "lower where g was b than where it was a" in text
    assert text.startswith("Averaged over x,")
    assert "counting by its weight" in text
    assert f"{data['w'][data['g'] != 'c'].sum()} observations" in cr.describe(fit).methods


def test_an_interval_across_zero_has_both_directions(table):
    text = cr.describe(cr.fit("y ~ x + z", table, seed=1), "z").results
    assert re.search(r"per unit of z \(.*lower to .* higher, so it may be either\)", text)


def test_a_logged_outcome_is_told_in_its_own_units(table):
    fit = cr.fit("log(t) ~ x", table, seed=1)
    text = cr.describe(fit).results
    assert text.startswith("The geometric mean of t was")
    assert_says(text, cr.effects(fit, scale="ratio").summary().loc[0, LIMITS])
    assert cr.describe(fit, scale="difference").results.startswith("The mean of log(t) was")


@pytest.mark.parametrize("name", [name for name in FAMILIES if not FAMILIES[name].has_categories])
def test_every_family_and_link(table, name):
    family = FAMILIES[name]
    outcomes = [table["y"] > 1, table["t"].round(), table["t"] / 6, table["t"]]
    y = next(
        y * 1.0 for y in outcomes[:: 1 if family.discrete else -1] if family.support.holds(y).all()
    )
    for link in family.links if family.kind == "binary" else family.links[:1]:
        formula = f"y {'| trials(5)' * (family.kind == 'trials')} ~ x"
        priors = {"*": "normal(0, 0.2)"}
        priors |= {"Intercept": "normal(0.5, 0.1)"} if family.has_intercept else {}
        priors |= {"shape": "uniform(2, 3)"} if family.mean_needs else {}
        options = {"family": name, "link": link, "priors": priors, "draws": 50, "seed": 1}
        fit = cr.fit(formula, table.assign(y=y), prior_only=True, **options)
        said = cr.describe(fit)
        scale = "hazard_ratio" if name == "cox" else "difference"
        values = cr.effects(fit, scale=scale).summary().loc[0, LIMITS] * (
            100 if family.counts_successes else 1
        )
        assert_says(said.results.partition(" was ")[2], values)
        assert ("percentage points" in said.results) == family.counts_successes
        assert "priors alone" in said.results
        assert f"{family.in_words} likelihood and the {link} link" in said.methods
        assert "_" not in family.in_words
        assert not CAUSAL.search(said.results + said.methods)


@pytest.mark.parametrize(
    ("family", "parameter", "meaning"),
    [("ordinal", "x", "for a higher category"), ("categorical", "3_x", "against 1")],
)
def test_categories(table, family, parameter, meaning):
    data, priors = table.assign(y=np.resize([1, 2, 3], 50)), {parameter: "normal(2, 0.1)"}
    fit = cr.fit("y ~ x", data, family=family, priors=priors, prior_only=True, draws=50, seed=1)
    terms = {"x": (0, 1, 2)}
    said, limits = cr.describe(fit, terms), fit.summary().loc[parameter, LIMITS]
    first, _, last = said.results.rpartition("The probability of y = ")[2].partition("For 3 it")
    assert re.match(r"1 was .* where x was 2 than where it was 0.* For 2 it was", first)
    assert_says(
        last.partition("was")[2], [100 * cr.effects(fit, terms).summary()["median"].iloc[-1]]
    )
    means = 100 * cr.means(fit, terms).summary()["median"]
    assert_says(last.partition("That was")[2], means.iloc[[-1, 2]])
    assert "were 1, 2 and 3." in said.methods
    assert "had a formula" not in said.methods
    shown = cr.table(fit, exponentiate=True).layout
    assert [parameter, f"{np.exp(limits['median']):.1f}"] in [row[:2] for row in shown.parts[0]]
    assert f"odds ratios {meaning}." in shown.note


def test_groups_another_formula_and_the_sampler():
    data = cr.datasets.load("sleepstudy")
    fit = cr.fit("Reaction ~ Days + (1 | Subject); sigma ~ Days", data, seed=1)
    said, summary = cr.describe(fit), fit.summary()
    for words, name in [
        ("the standard deviation of the intercept", "sd(Subject:Intercept)"),
    ]:
        assert_says(said.results.partition(words)[2], summary.loc[name, LIMITS])
    ratio = np.exp(summary.loc["sigma_Days", LIMITS].astype(float))
    assert_says(said.results.partition("(sigma)")[2], ratio)
    assert "varied by Subject (18 levels)" in said.methods
    assert "Metropolis" in said.methods
    assert "No-U-Turn" in cr.describe(fit.update(engine="nuts")).methods
    assert f"largest R-hat was {summary['rhat'].max():.3f}" in said.methods
    assert not CAUSAL.search(said.results + said.methods)


def test_an_unreliable_fit_says_so_everywhere(kidiq):
    posterior = replace(kidiq["iq"].posterior, trouble="Do not rely on this fit.")
    fit = cr.Fit(**{**vars(kidiq["iq"].update()), "posterior": posterior})
    said = cr.describe(fit)
    assert said.results.startswith("Do not rely")
    assert "Do not rely" in said.methods
    assert "Do not rely" in cr.table(fit).to_latex()


def test_another_samplers_parameters(kidiq):
    other = cr.from_arviz(kidiq["iq"].to_arviz())
    text = cr.describe(other).results
    assert_says(text.partition("mom_iq")[2], other.summary().loc["mom_iq", LIMITS])
    with pytest.raises(cr.ModelError, match="no effects"):
        cr.describe(other, "mom_iq")


def test_scores_that_are_undefined_get_no_number(kidiq):
    scores = pd.DataFrame(cr.score(kidiq["iq"])).copy()
    scores.attrs["kind"] = "leave-one-out"
    scores.loc[["r2", "mae"]] = np.nan
    text = accuracy(scores, "y")
    assert re.fullmatch(r"[\w ]+, it gives no usable mean of y, and its 90% [\w %]+\.", text)
