"""Running checks on a model, and putting causes before their symptoms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Test
from credibly.advice.checks.significance import Line, decide, least_gain, p_values
from credibly.advice.checks.submodels import SUBMODELS
from credibly.display.progress import Progress

# The chance that a sound model gets a finding from any test, shared equally among the tests.
FALSE_ALARM = 0.02
_FEWEST_SPARE_ROWS = 8
# Complete rows refute a finding if their share of its gain is this large, and yet their own p-value
# is above this. Before any penalty, a significant test has at least the last gain.
_VISIBLE_GAIN, _NO_SIGN, _SIGNIFICANT_GAIN = 1.5, 0.05, 5.0


@dataclass
class Tally:
    """The findings of some checks on a model, and each check's line of the table."""

    checks: Sequence[Check]
    fitted: FittedModel
    seed: int
    progress: Progress
    findings: dict[str, Finding] = field(default_factory=dict)
    suspicions: dict[str, Finding] = field(default_factory=dict)
    lines: dict[str, Line] = field(default_factory=dict)

    def settled(self) -> "Tally":
        """Run the checks and their reviews, and hold back the findings that others explain."""
        tally = self._run()
        for check in self.checks:
            if check.review and tally.lines[check.name].result == "passed":
                tally = check.review(tally)
        for check in self.checks:
            if check.name in tally.findings:
                symptoms = tally.findings.keys() & self._names(check.explains)
                lesser = [name for name in symptoms if tally.rank(name) <= tally.rank(check.name)]
                tally.hold_back(lesser, check.name)
        return tally

    def repeated_on(self, fitted: FittedModel) -> "Tally":
        """Run all but the decisive checks again, on some of the model's rows."""
        lines = {each.name: self.lines[each.name] for each in self.checks if each.is_decisive}
        return replace(self, fitted=fitted, findings={}, suspicions={}, lines=lines)._run()

    def rank(self, name: str) -> tuple[bool, float]:
        """Return a key that is larger for a finding that should be mended sooner."""
        is_decisive = any(check.is_decisive for check in self.checks if check.name == name)
        return is_decisive, self.findings[name].gain + self.findings[name].preference

    def ranked(self) -> list[Finding]:
        """Return the findings by rank, except that each waits for those that precede it."""
        waiting, order = sorted(self.findings, key=self.rank, reverse=True), []
        while waiting:
            later = self._names(n for c in self.checks if c.name in waiting for n in c.precedes)
            order.append(next((name for name in waiting if name not in later), waiting[0]))
            waiting.remove(order[-1])
        return [self.findings[name] for name in order]

    def hold_back(self, names: Iterable[str], cause: str) -> None:
        """Withhold the results of some checks until the finding `cause` is mended."""
        for name in set(names) - {cause}:
            self.findings.pop(name, None)
            self.suspicions.pop(name, None)
            self.lines[name] = Line("held back", detail=f"mend {cause} first")

    def record(self, check: Check, line: Line, found: Finding | None = None) -> None:
        """Enter a check's result on one submodel. Of several results, the worst stands."""
        name = check.name
        kept = self.findings if line.result in ("finding", "caution") else self.suspicions
        if found and (name not in kept or found.gain > kept[name].gain):
            explains = self._names([*check.explains, *check.precedes, *found.explains])
            own = replace(found, name=name, part=check.part, model=self.fitted.model)
            kept[name] = replace(own, explains=tuple(n for n in explains if n != name))
        self.lines[name] = self.lines.get(name, line).merged(line)

    def _names(self, wanted: Iterable[str]) -> list[str]:
        """Return the names of the checks that are `wanted` by name or by part."""
        chosen = set(wanted)
        return [check.name for check in self.checks if chosen & {check.name, check.part}]

    def _run(self) -> "Tally":
        submodels = cache(lambda key: SUBMODELS[key](self.fitted))
        sample = cache(lambda model: model.sample(self.seed))
        owners, tests = [], []
        for check in self.progress.over("Preparing the checks", self.checks):
            if check.name in self.lines:
                continue
            for model in (model for key in check.on for model in submodels(key)):
                model = sample(model) if check.is_sampled else model
                if check.part != Part.CAUTION and model.df < _FEWEST_SPARE_ROWS:
                    self.record(check, Line("skipped", detail="there are too few rows"))
                elif model.outcome.quantile and check.part in (Part.NOISE, Part.OUTCOME):
                    self._enter(check, "quantile regression assumes nothing of the noise")
                elif isinstance(verdict := check.run(model), Test):
                    owners.append(check)
                    is_of_the_mean = check.part == Part.MEAN and not verdict.reads_outcomes
                    tests.append(
                        (model.for_tests_of_the_mean if is_of_the_mean else model, verdict)
                    )
                else:
                    self._enter(check, verdict)
            if check.is_decisive and (found := self.findings.get(check.name)):
                self.hold_back(set(found.explains) - self.lines.keys(), check.name)
        level = FALSE_ALARM / max(len(tests), 1)
        results = p_values(tests, level, self.seed, self.progress)
        for i in self.progress.over("Weighing the misfits", range(len(tests))):
            self.record(owners[i], *decide(*tests[i], results[i]))
        if self.findings and (complete := self.fitted.complete):
            self._confirm(complete)
        return self

    def _confirm(self, complete: FittedModel) -> None:
        """Drop the findings of which the `complete` rows show no sign, though they would.

        A misfit in the imputed rows alone is one of their columns' laws. The complete rows cannot
        be checked in their place, since they may have been selected by the outcome.
        """
        least = _VISIBLE_GAIN * self.fitted.n / complete.n
        names = [n for n, f in self.findings.items() if max(f.gain, _SIGNIFICANT_GAIN) >= least]
        checks = [c for c in self.checks if c.name in names and self.lines[c.name].p_value >= 0]
        for name, line in Tally(checks, complete, self.seed, self.progress)._run().lines.items():
            if line.p_value > _NO_SIGN:
                del self.findings[name]
                detail = f"{line.detail}, in the {complete.n:,} complete rows"
                self.lines[name] = line._replace(detail=detail)

    def _enter(self, check: Check, verdict: Finding | str | None) -> None:
        if not isinstance(verdict, Finding):
            self.record(check, Line("skipped" if verdict else "passed", detail=verdict or ""))
        elif check.part == Part.CAUTION:
            self.record(check, Line("caution"), verdict)
        elif verdict.gain < least_gain(self.fitted):
            self.record(check, Line("too small to matter", gain=verdict.gain))
        else:
            self.record(check, Line("finding", gain=verdict.gain), verdict)
