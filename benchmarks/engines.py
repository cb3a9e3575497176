"""Each engine beside the next one that would take its models, to show what it is for."""

import time
from unittest.mock import patch

import pandas as pd

import credibly as cr
from benchmarks import made_data
from benchmarks.beside_r import DATA
from benchmarks.mixed_models import MODELS as MIXED
from credibly import engines as drawing

_REPEATS = 2


def _shipped(name, formula, family="gaussian"):
    return cr.datasets.load(name), {"formula": formula, "family": family}


def _cases():
    """Yield the class of engine, a label, a table and the keywords that fit it."""
    sleep = "Reaction ~ Days + "
    yield "Exact", "kidiq", *_shipped("kidiq", "kid_score ~ mom_hs * mom_iq")
    yield "Exact", "20,000 rows, 20 columns", *made_data.gaussian(20_000)
    series = _shipped("sleepstudy", sleep + "ar(Days, Subject)")
    yield "MarginalMetropolis", "sleepstudy, ar()", *series
    yield "MarginalMetropolis", "a series of 20,000", *made_data.series(20_000)
    yield "MarginalMetropolis", "sleepstudy", *_shipped("sleepstudy", sleep + "(Days | Subject)")
    yield "MarginalMetropolis", "2,000 groups", *made_data.groups(20_000)
    yield "CollapsedGibbs", "1,000 by 100 crossed groups", *made_data.crossed(20_000)
    yield "CollapsedGibbs", "a maximal 2 x 2 experiment", *made_data.experiment()
    wells = _shipped("wells", "switch ~ dist + arsenic", "bernoulli")
    yield "IndependenceMetropolis", "wells", *wells
    roaches = _shipped("roaches", "y ~ roach1 + treatment", "negative_binomial")
    yield "IndependenceMetropolis", "roaches", *roaches
    yield "IndependenceMetropolis", "logistic, 10,000 rows", *made_data.bernoulli(10_000)
    curve = {"formula": "rate ~ SSmicmen(conc, Vm, K); Vm ~ state"}
    yield "CurveMetropolis", "puromycin", pd.read_csv(DATA / "puromycin.csv"), curve
    for name in ("contraception", "verbagg"):
        model = MIXED[name]
        table = pd.read_csv(*DATA.glob(f"{name}.csv*"))
        yield "SplitHamiltonian", name, table, {key: model[key] for key in ("formula", "family")}


def _efficiency(table, model, allowed):
    """Return the engine that drew, its least processor time, and its least effective draws."""
    seconds = []
    with patch.object(drawing, "ENGINES", allowed):
        for _ in range(_REPEATS):
            start = time.process_time()
            fit = cr.fit(data=table, seed=1, **model)
            seconds.append(time.process_time() - start)
    return fit.engine, min(seconds), fit.summary()[["ess_bulk", "ess_tail"]].min().min()


def engines():
    """Processor seconds and least ESS of each engine, and of the next, with the code compiled"""
    kinds = [type(engine).__name__ for engine in drawing.ENGINES]
    for kind, label, table, model in _cases():
        at = kinds.index(kind)
        own, other = (_efficiency(table, model, drawing.ENGINES[k:]) for k in (at, at + 1))
        shown = "; ".join("{:10} {:6.3f} s, ESS {:4.0f}".format(*each) for each in (own, other))
        print(f"  {label:28} {shown}: {own[2] / own[1] / (other[2] / other[1]):5.1f} times")


BENCHMARKS = [engines]
