"""A residual correlation as the plan that its compiled likelihood follows."""

import numpy as np

from credibly.engines.sampler.compiled.correlated import Plan
from credibly.engines.sampler.compiled.tape import Recorder
from credibly.model import ResidualCorrelation


def plan_of(correlation: ResidualCorrelation, is_student: bool) -> Plan:
    """Record the covariances' arithmetic, and say where each pattern of neighbours finds them."""
    patterns, recorder = correlation.fitted_patterns, Recorder(len(correlation.names))
    codes, by_size = correlation.pairs_in(patterns)
    tape = recorder.tape(correlation.covariances(np.array(recorder.inputs)[:, None], codes)[:, 0])
    sizes = np.isfinite(patterns).sum(axis=1)
    starts, corners = np.cumsum(np.c_[[0, 0], [sizes, sizes * (sizes + 1) // 2]], axis=1)
    entries = np.empty(corners[-1], np.int64)
    for which, places in by_size:
        triangle = places[np.tril_indices(len(places))] + len(tape.registers) - len(codes)
        entries[corners[which] + np.arange(len(triangle))[:, None]] = triangle
    settings = np.array([len(correlation.names), is_student])
    in_order = correlation.lags[1][correlation.timetable.order]
    return Plan(settings, in_order, starts, corners, entries, tape.steps, tape.registers)
