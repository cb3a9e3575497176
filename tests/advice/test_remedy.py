"""Remedies as structure, as keywords for `update`, and composed."""

import json
import pickle

import pytest

import credibly as cr
from credibly.advice.checks.remedy import Remedy, call
from credibly.formula.nodes import Binary, Dot, Literal, Name
from credibly.formula.resolving import resolve
from credibly.formula.updating import updated_formula

X, Z, Y = Name("x"), Name("z"), Name("y")


@pytest.fixture
def fit(table):
    return cr.fit("y ~ x + z", table.assign(y=table["y"].abs() + 1), seed=1, draws=100)


def test_a_remedy_is_the_keywords_of_update(fit):
    remedy = Remedy(fit.design.formula).add(X, to="sigma").using("student_t")
    keywords = {"formula": ". ~ .; sigma ~ x", "family": "student_t"}
    assert remedy == keywords == json.loads(json.dumps(remedy))
    copy = pickle.loads(pickle.dumps(remedy))
    assert (copy, copy.added("sigma")) == (keywords, [X])


def test_composed_remedies_make_the_model_that_they_make_in_turn(fit):
    parabola = call("poly", X, 2)
    steps = [
        Remedy().remove(X).add(parabola),
        Remedy(censoring=Binary(">=", Y, Literal(4.0))),
        Remedy(outcome=call("log", Dot())),
        Remedy().remove(parabola).add(call("ns", X, 3)),
    ]
    whole, in_turn = Remedy(fit.design.formula), fit.design.formula
    for step in steps:
        whole = whole.then(step)
        in_turn = resolve(
            updated_formula(in_turn, Remedy(in_turn).then(step)["formula"]), list(fit.data)
        )
    assert whole == {"formula": "log(y) | cens(y >= 4) ~ . - x + ns(x, 3)"}
    assert str(updated_formula(fit.design.formula, whole["formula"])) == str(in_turn)


def test_a_new_family_leaves_behind_a_link_and_a_formula_that_it_lacks(fit):
    formula = resolve(updated_formula(fit.design.formula, "sigma ~ x", ["sigma"]), list(fit.data))
    first = Remedy(formula).add(Z, to="sigma").using("student_t", link="log")
    assert first["formula"] == ". ~ .; sigma ~ . + z"
    later = Remedy(family="hurdle_gamma", dropped=("sigma",)).add(X, to="hu")
    assert first.then(later) == {"formula": "y ~ x + z; hu ~ x", "family": "hurdle_gamma"}
