import numpy as np
import pytest
from scipy.stats import norm

import credibly as cr


def test_it_is_arithmetic_on_the_draws(kidiq):
    draws = kidiq["cross"].draws()
    a, b, both = draws["mom_hs"], draws["mom_iq"], draws["mom_hs:mom_iq"]
    statements = {
        "mom_hs + 100 * `mom_hs:mom_iq` > 0": (a + 100 * both, a + 100 * both > 0),
        "mom_iq < 1.5 + mom_hs:mom_iq": (b - 1.5 - both, b < 1.5 + both),
        "(2.5 <= exp(mom_iq))": (np.exp(b), np.exp(b) >= 2.5),
        "-mom_iq^2 / 2 > -0.5": (-(b**2) / 2, abs(b) < 1),
    }
    result = cr.hypothesis(kidiq["cross"], list(statements), width=0.8)
    for text, (values, truth) in statements.items():
        wanted = [values.mean(), values.quantile(0.1), truth.mean()]
        assert result.loc[text, ["mean", "lower", "probability"]].tolist() == pytest.approx(wanted)
    joined = cr.hypothesis(kidiq["cross"], ["mom_iq > 0.9 & !(mom_hs > 50)", "mom_iq * 2"])
    assert joined["probability"].iloc[0] == ((b > 0.9) & (a <= 50)).mean()
    assert joined[["mean", "probability"]].isna().to_numpy().tolist() == [[1, 0], [0, 1]]
    assert "> 0.999" in str(cr.hypothesis(kidiq["cross"], "sigma > 0"))


def test_names_are_taken_as_the_summary_prints_them():
    rng, levels = np.random.default_rng(0), ["0-9", "10+ (x = [1])", "a`b"]
    table = {"g": levels * 10, "body mass": rng.random(30), "x": rng.random(30)}
    formula = "y ~ g * x + `body mass` + I(x >= 0.5) + poly(x^2, 2)"
    fit = cr.fit(formula, table | {"y": rng.normal(size=30)}, draws=50, seed=1)
    means = fit.summary()["mean"]
    found = cr.hypothesis(fit, [f"2*({name})-x > 0" for name in means.index])
    np.testing.assert_allclose(found["mean"], 2 * means - means["x"])
    assert cr.hypothesis(fit, "x:g[T.a`b]")["mean"].item() == pytest.approx(means["g[T.a`b]:x"])


def test_another_samplers_draws():
    rng = np.random.default_rng(0)
    parameters = {"b[1]": rng.normal(1, 1, 4000), "b[2]": rng.normal(0, 1, 4000)}
    fit = cr.from_draws(np.arange(5.0), expected=np.ones((4000, 5)), parameters=parameters)
    share, exact = cr.hypothesis(fit, "`b[1]` > `b[2]`")["probability"].item(), norm.cdf(0.5**0.5)
    assert abs(share - exact) < 4 * np.sqrt(exact * (1 - exact) / 4000)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mom_ig > 0", "Did you mean 'mom_iq'"),
        ("0 < mom_iq < 1", "Join comparisons with &"),
        ("mom_iq == 0", "close enough"),
        ("mom_iq = 0", "close enough"),
        ("mom_iq & sigma", "no comparison"),
        ("1 > 0", "names no parameter"),
        ("log(Intercept - 26) > 0", "not a finite number"),
        ("g[T.b] > 0", r"no parameter 'g\[T.b\]'"),
        ("print(mom_iq) > 0", "The functions are"),
        ("mom_iq >", "missing at the end"),
    ],
)
def test_refusals(kidiq, text, words):
    with pytest.raises(cr.CrediblyError, match=words):
        cr.hypothesis(kidiq["iq"], text)
