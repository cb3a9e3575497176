"""Usage: python -m calibration [PART ...] [SETS]

The parts are sampler, priors, checks, loo, smooths, selection, imputation, corpus, answers,
nonlinear, surveys, quantiles, questions and strata.
"""

import statistics
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from calibration import answers as answering
from calibration import coverage, findings, refits, store
from calibration import selection as selecting
from calibration import smooths as curves
from calibration.corpus import CASES, LEAST_RATE, ending
from calibration.imputation import imputation
from calibration.nonlinear import nonlinear
from calibration.questions import questions
from calibration.ranks import dropped_jacobian, misses_its_engine, not_uniform, simulate_once
from calibration.sandwich import quantiles, surveys
from calibration.scenarios import SCENARIOS
from calibration.strata import strata
from calibration.studies import STUDIES

BROKEN = "negative_binomial"
MOST_FALSE_ALARMS, LEAST_POWER = 0.05, 0.85


def ranks_of(count, name):
    return store.results(f"ranks {name}", count, partial(simulate_once, name))


def findings_of(count, name):
    return store.results(f"findings {name}", count, partial(findings.simulate_once, name))


def answers_of(count, name):
    return store.results(f"answers {name}", count, partial(answering.answer, name))


def sampler(pool, count):
    tests = sum(len(simulate_once(name, 0)["ranks"]) for name in SCENARIOS)
    print(f"Ranks: {count} data sets for each of {len(SCENARIOS)} models, {tests} parameters\n")
    passed = True
    for name, found in zip(SCENARIOS, pool.map(partial(ranks_of, count), SCENARIOS), strict=True):
        faults = not_uniform(found, tests)
        is_missed = misses_its_engine(name, found)
        passed &= not (faults or is_missed)
        engines = ", ".join(
            f"{n} {e}" for e, n in Counter(r["engine"] for r in found).most_common()
        )
        verdict = f"NOT UNIFORM: {', '.join(faults)}" if faults else "uniform"
        verdict += f", but MISSED {SCENARIOS[name].engine}" * is_missed
        print(f"{name:32} {verdict:8} {engines}; {sum(r['unreliable'] for r in found)} unreliable")
    with dropped_jacobian():
        caught = not_uniform(store.results("broken", count, partial(simulate_once, BROKEN)), tests)
    print(
        f"\nWith a Jacobian dropped from {BROKEN}, not uniform: {', '.join(caught) or 'NOTHING'}\n"
    )
    return passed and bool(caught)


def priors(pool, count):
    # With 1,000 data sets, the limits are three standard errors from 95%.
    found = list(pool.map(coverage.covers, range(5 * count // 2), chunksize=20))
    share = sum(found) / len(found)
    good = coverage.LEAST <= share <= coverage.MOST
    line = f"Default priors: 95% intervals for year:t cover {share:.1%} of {len(found):,} data sets"
    print(line + ("" if good else "  MISSED"), end="\n\n")
    return good


def checks(pool, count):
    print(f"Checks: {count} data sets for each row\n")
    names, passed = [*findings.FAULTS, *findings.SOUND], True
    for name, found in zip(names, pool.map(partial(findings_of, count), names), strict=True):
        if name in findings.SOUND:
            share = sum(map(bool, found)) / count
            good, line = share <= MOST_FALSE_ALARMS, f"any finding {share:.1%}"
        else:
            fault = findings.FAULTS[name].finding
            named = sum(fault in result for result in found) / count
            first = sum(result[:1] == [fault] for result in found) / count
            good, size = first >= LEAST_POWER, findings.size_of(name)
            line = f"size {size:.3g}, named {named:.1%}, first {first:.1%}"
        passed &= good
        others = Counter(result[0] for result in found if result).most_common(3)
        print(f"{name:38} {line}" + ("" if good else f"  MISSED {others}"))
    return passed


def selection(pool, count):
    print("\nShrinkage and selection\n")
    sets = max(count // 20, 1)
    found = list(pool.map(selecting.held_out_rmse, range(sets)))
    ours, theirs, reliable = (sum(each) / sets for each in zip(*found, strict=True))
    passed = ours <= theirs and reliable == 1
    line = f"RMSE over {sets} data sets: horseshoe {ours:.3f}, lasso {theirs:.3f}"
    print(f"{line}; {reliable:.0%} reliable" + ("" if passed else "  MISSED"))
    for what, trial, times in [
        ("exactly the true terms", selecting.finds_effects, 2 * sets),
        ("nothing in noise", selecting.finds_nothing, 5 * sets),
        *(
            (f"{what} ({family})", partial(selecting.finds_between_groups, family, effect), sets)
            for what, effect in [("no noise between groups", 0), ("an effect between groups", 1.5)]
            for family in ("gaussian", "bernoulli")
        ),
    ]:
        right = sum(pool.map(trial, range(times)))
        good = right >= selecting.LEAST_RIGHT * times
        print(f"select finds {what} in {right} of {times}" + ("" if good else "  MISSED"))
        passed &= good
    return passed


def loo(pool, _):
    print("\nLeave-one-out elpd\n")
    results = list(pool.map(refits.compared, refits.MODELS))
    for line, good in results:
        print(line + ("" if good else "  MISSED"))
    return all(good for _, good in results)


def smooths(pool, count):
    lines, shapes, passed = max(count // 20, 2), max(count // 8, 2), True
    print(f"\nSmooths: {lines} lines and {shapes} curves for each family\n")
    for family in curves.ROWS:
        lost = list(pool.map(partial(curves.lost_to_a_line, family), range(lines)))
        share = sum(pool.map(partial(curves.covered, family), range(shapes))) / shapes
        good = sum(lost) / lines < curves.MOST_LOST and curves.LEAST <= share <= curves.MOST
        line = f"s(x) loses {sum(lost) / lines:.2f} elpd to a true line (at most {max(lost):.2f})"
        print(f"{family:10} {line}; 95% bands cover {share:.1%}" + ("" if good else "  MISSED"))
        passed &= good
    return passed


def corpus(*_):
    print(f"\nsuggest, from {len(CASES)} naive models of real data\n")
    endings = []
    # One at a time, so that each has the machine while it is timed.
    for case in CASES:
        endings.append(end := ending(case))
        verdict = "MISSED" if end.fault else "well"
        print(f"{case['name']:16} {verdict:6} {end.seconds:5.1f} s  {end.model}")
        if end.fault:
            print(f"{'':33}{end.fault}")
    well = sum(not end.fault for end in endings)
    median = statistics.median(end.seconds for end in endings if not end.raised)
    print(f"\n{well} of {len(CASES)} end well: {well / len(CASES):.0%}. Median: {median:.1f} s")
    return well >= LEAST_RATE * len(CASES) and not any(end.raised for end in endings)


def answers(pool, count):
    tables, records = max(count // 10, 2), []
    print(f"\nThe truth in the 95% interval, before and after suggest: {tables} tables each\n")
    for name, found in zip(STUDIES, pool.map(partial(answers_of, tables), STUDIES), strict=True):
        records.append(record := answering.record_of(found))
        line = f"{record.before:4.0%} {record.after:4.0%}  width {record.width:.2f}  {record.model}"
        print(f"{name:34} {line}" + "  MISSED" * int(record.after < answering.LEAST_IN_A_STUDY))
    before, after, widths, _ = zip(*records, strict=True)
    # An interval that is too narrow earns nothing against one that is too wide.
    width = statistics.geometric_mean(max(each, 1) for each in widths)
    held = statistics.mean(after)
    print(f"\nHeld: {statistics.mean(before):.1%} before, {held:.1%} after. Width: {width:.2f}")
    return (
        held >= answering.LEAST_OVERALL
        and min(after) >= answering.LEAST_IN_A_STUDY
        and width <= answering.MOST_WIDTH
    )


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    count = next((int(word) for word in sys.argv[1:] if word.isdigit()), 400)
    every = [sampler, priors, checks, loo, smooths, selection, imputation, corpus, answers]
    every += [nonlinear, surveys, quantiles, questions, strata]
    parts = [part for part in every if part.__name__ in sys.argv[1:]] or every
    with ProcessPoolExecutor() as pool:
        sys.exit(not all([part(pool, count) for part in parts]))  # noqa: C419
