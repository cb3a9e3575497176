"""The questions that follow a fit."""

import time

import credibly as cr


def power():
    """The power for sleepstudy's slope at five sizes, from 2,000 fits. The target is a minute."""
    pilot = cr.fit("Reaction ~ Days + (Days | Subject)", cr.datasets.load("sleepstudy"), seed=1)
    began, used = time.perf_counter(), time.process_time()
    found = cr.power(pilot, "Days", [10, 20, 30, 40, 50], unit="Subject", truth={"Days": 4})
    print(found)
    print(f"{time.perf_counter() - began:.0f} s ({time.process_time() - used:.0f} s of processor)")


BENCHMARKS = [power]
