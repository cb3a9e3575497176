import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credibly as cr
from credibly.display import Grid, Labels, matching, significant, to_text


@pytest.mark.parametrize(
    ("values", "uncertainty", "expected"),
    [
        ([-1.0303, 0.3139], 0.3139, ["-1.03", "0.31"]),
        ([0.068409, 0.0054], 0.0054, ["0.0684", "0.0054"]),
        ([12345.6, 234.5], 234.5, ["12346", "234"]),
        ([2.03e-14, 1.5e-15], 1.5e-15, ["2.03e-14", "1.5e-15"]),
        ([2.03e8, 1.5e7], 1.5e7, ["2.03e+08", "1.5e+07"]),
        ([1e9 + 0.256, 0.14], 0.14, ["1000000000.26", "0.14"]),
        ([-0.0004, 0.5], 0.5, ["-0.0004", "0.50"]),
        ([0.0097], 0.3, ["0.01"]),
        ([3.0, float("nan")], 0.0, ["3.00", "-"]),
    ],
)
def test_digits_follow_the_uncertainty(values, uncertainty, expected):
    assert matching(values, uncertainty) == expected


@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_three_digits_survive_at_any_size(value):
    assert float(significant(value)) == pytest.approx(value, rel=0.005, abs=0)


@given(st.floats(-10, 10), st.floats(1e-9, 10))
def test_rounding_stays_well_within_the_uncertainty(value, uncertainty):
    assert abs(float(matching([value], uncertainty)[0]) - value) < uncertainty / 10


def test_a_wide_table_continues_below():
    text = to_text([Grid(["", *"abcdefgh"], [["n" * 70, *["1.234567e+100"] * 8]])])
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("1.234567e+100") == 8


def results(table, name):
    fit = cr.fit(f"`{name}` ~ x * g", table.rename(columns={"y": name}).replace({"b": f"b {name}"}))
    return [
        fit, fit.summary(), fit.summary([0.5, 0.9], by_chain=True), fit.predict(), cr.loo(fit),
        cr.loo(fit, "psis"), cr.score(fit), cr.coverage(fit), cr.ols(fit.formula, fit.data),
        cr.compare({name: fit, "other": fit.update(". ~ x")}),
    ]  # fmt: skip


def test_users_text_stays_text(table):
    for result in results(table, "<script>\x1b[31m"):
        assert "<script>\\x1b[31m" in str(result)
        assert "\x1b" not in str(result)
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script>" not in result._repr_html_()


def test_long_names_stay_within_80_columns(table):
    for result in results(table, "a rather long name, as surveys like to give to their columns"):
        assert max(map(len, str(result).splitlines())) <= 80


def test_a_changed_table_prints_as_pandas_does(trend):
    summary = trend.summary()
    assert type(summary[["mean"]]) is pd.DataFrame
    summary["extra"] = 1
    assert str(summary) == str(pd.DataFrame(summary))


class TestLabels:
    words = Labels.checked(
        {"age": "Age", "wage": "Pay", "log": "Logs", "my col": "Mine"},
        {"age": "years", "wage": "$/hour", "log": "%"},
        ["age", "wage", "log", "my col", "sex"],
    )

    @pytest.mark.parametrize(
        ("column", "expected"),
        [
            ("age", "Age (years)"),
            ("sex", "sex"),
            ("my col", "Mine"),
            ("log(wage)", "log(Pay)"),
            ("I(`my col` + age.2 > (sex == 'age'))", "I(Mine + age.2 > (sex == 'age'))"),
        ],
    )
    def test_a_column_is_labelled_wherever_it_stands(self, column, expected):
        assert self.words.with_unit(column) == expected

    @pytest.mark.parametrize(
        ("column", "number", "expected"),
        [
            ("age", "62", "62 years"),
            ("age", "1", "1 year"),
            ("wage", "-3.10", "-$3.10/hour"),
            ("log", "5", "5%"),
            ("sex", "2", "2"),
        ],
    )
    def test_amounts(self, column, number, expected):
        assert self.words.amount(column, number) == expected

    @pytest.mark.parametrize(
        ("labels", "message"),
        [({"Agee": "Age"}, "Did you mean 'age'"), ("Age", "cannot be a str"), ({"age": 3}, "text")],
    )
    def test_mistakes_are_refused(self, labels, message):
        with pytest.raises(cr.CrediblyError, match=message):
            Labels.checked(labels, None, ["age"])
