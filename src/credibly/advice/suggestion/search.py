"""The search: which remedies to fit, in what order, and when to stop."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from credibly.advice.checks import Checks, Finding, Part, check
from credibly.advice.suggestion.answers import corrected_answer, greatest_move, is_in_doubt
from credibly.advice.suggestion.candidates import FAILURES, Candidate, combined, fit_or_reason
from credibly.advice.suggestion.gains import Scorer, can_be_ranked
from credibly.advice.suggestion.judging import (
    Step,
    discounts_rows,
    freeing,
    judged,
    lost_priors,
    new_question,
    objection,
    scheme_of,
    sees_anew,
    too_slow,
)
from credibly.advice.suggestion.result import Suggestion, steps_table
from credibly.display import Table
from credibly.display.progress import Progress
from credibly.errors import CrediblyError, ModelError, counted, whole_number
from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.estimand import Names
from credibly.regression import Fit
from credibly.scoring.comparison import SMALL_DIFFERENCE, compare
from credibly.scoring.scorable import refittable
from credibly.workers import Workers

ORIGINAL, SIMPLER, FOR_THE_MEAN = "original", "simpler", "mean"
# Like faults of the noise, these may be left with nothing to mend by another scale or column.
_SYMPTOMS = {"nonlinearity", "interaction", "outliers"}
# A remedy is fitted beside the leading one if `check` expects this share of the leader's gain.
_RIVAL_SHARE = 0.7


def suggest(
    fit: Fit,
    order: str | None = None,
    *,
    terms: Names = None,
    rounds: int | None = None,
    executor: Any = None,
) -> Suggestion:
    """Mend a model, and answer its question again.

    It adopts a remedy that helps, checks the result, and goes on until none does. Of remedies that
    predict alike, the simplest is adopted. The last model's effects are the same quantities as the
    first one's. They are checked against the data's own averages, and corrected if they fail.

    Args:
        fit: The model.
        order: As in `check`.
        terms: The predictors whose effects matter, as in `effects`. By default all do.
        rounds: The most remedies to adopt; by default there is no limit.
        executor: From `concurrent.futures`, or a Dask client. It takes the fits and their scoring.
    """
    if refittable(fit) is None:
        raise ModelError("suggest fits other models, so it needs the result of credibly.fit.")
    if isinstance(order, int):
        raise ModelError(f"The second argument is order, a column's name. Write rounds={order}.")
    if rounds is not None:
        rounds = whole_number("rounds", rounds, 1)
    return suggestion_for(fit, check(fit, order), order, rounds, executor, Estimand(terms))


def suggestion_for(
    fit: Fit,
    checked: Checks,
    order: str | None = None,
    rounds: int | None = None,
    executor: Any = None,
    question: Estimand | None = None,
) -> Suggestion:
    """Run `suggest` on a fit that has been checked, for any question about it."""
    first = Candidate(fit, _settled(question or Estimand(), fit))
    search = _Search(first, checked, order, executor)
    with Progress() as progress:
        while len(search.steps) != rounds:
            done = len(search.steps)
            progress.show("Mending the model", done, done + len(search.checked.findings) + 1)
            if not search.advance():
                search.simplify()
                search.mend_the_answer()
                return search.result(is_cut_short=False)
        return search.result(is_cut_short=True)


def _settled(question: Estimand, fit: Fit) -> Estimand | None:
    """Return the question as the first fit understands it, or None if that has no effects."""
    try:
        return question.fixed_by(fit)
    except CrediblyError:
        if question.terms is None:
            return None
        raise


class _Search:
    """The state of a search. `skipped` says, by finding, why its remedy was last turned down."""

    def __init__(self, first: Candidate, checked: Checks, order: str | None, executor: Any) -> None:
        self.original = self.current = first
        self.checked, self.order = checked, order
        self.workers, self.scorer = Workers(first.fit, executor), Scorer(executor)
        self.models = {ORIGINAL: first}
        self.steps: list[Step] = []
        self.skipped: dict[str, str] = {}
        self.suspected: set[str] = set()
        # A model for which one family that discounts rows was refused, as any other would be.
        self.needs_its_tails: Candidate | None = None

    def advance(self) -> bool:
        """Adopt one remedy, and return whether any helped."""
        for rivals in self._in_turn():
            steps = [self._judged(model) for model in self._fitted(rivals)]
            for step in _by_preference([step for step in steps if step]):
                if self._adopt(step):
                    return True
        return any(map(self._heed, self.checked.suspicions))

    def _heed(self, suspicion: Finding) -> bool:
        """Adopt the remedy for a suspicion if it changes the answer. Each kind is tried once."""
        if not suspicion.remedy or suspicion.name in self.suspected:
            return False
        self.suspected.add(suspicion.name)
        for model in self._fitted([suspicion]):
            if greatest_move(self.current.estimates, model.estimates):
                return (step := self._judged(model)) is not None and self._adopt(step)
        return False

    def _in_turn(self) -> Iterator[list[Finding]]:
        """Yield the findings that have a remedy, in sets that are expected to gain alike."""
        waiting = sorted((f for f in self.checked.findings if f.remedy), key=self._comes_last)
        while waiting:
            first, *rest = waiting
            turn = [first, *(other for other in rest if self._are_rivals(first, other))]
            yield turn
            waiting = [other for other in waiting if other not in turn]

    def _comes_last(self, finding: Finding) -> bool:
        """Return whether a finding is about the noise, and so waits until the mean is mended.

        A wrong mean trips the checks of the noise, whose remedies make every later fit slower.
        Counts are the exception: until their spread is right, any new term seems to help.
        """
        return finding.part is Part.NOISE and not self.current.fit.model.family.discrete

    def _are_rivals(self, first: Finding, other: Finding) -> bool:
        """Return whether the other's remedy is worth fitting beside that of the leading finding."""
        if first.part is Part.OUTCOME or self._comes_last(first) != self._comes_last(other):
            return False
        # A smooth in time would win unfairly, since it predicts a row from later rows too.
        if (first.name, other.name) == ("autocorrelation", "nonlinearity"):
            return False
        return other.gain >= _RIVAL_SHARE * first.gain

    def _for_the_question(self, finding: Finding) -> Finding:
        """Return the finding with its other remedy, if that gives up only an unwanted effect."""
        question = self.original.question
        if finding.unasked is None or question is None:
            return finding
        name, remedy = finding.unasked
        named = {*as_mapping("terms", question.terms), *as_mapping("by", question.by)}
        return finding if name in named else replace(finding, remedy=remedy)

    def _fitted(self, findings: Sequence[Finding]) -> Iterator[Candidate]:
        """Yield the model that each finding's remedy leads to, fitted from the original."""
        fit, wanted = self.original.fit, {}
        seen = [combined(fit, model.path) for model in self.models.values()]
        for finding in map(self._for_the_question, findings):
            if discounts_rows(finding) and self.current is self.needs_its_tails:
                self.skipped[finding.name] = "It too would discount distant rows."
                continue
            if reason := too_slow(self.current, finding):
                self.skipped[finding.name] = reason
                continue
            try:
                remedy = combined(fit, (*self.current.path, finding))
            except FAILURES as error:
                self.skipped[finding.name] = f"It cannot be fitted. {error}"
                continue
            if remedy not in seen:
                seen.append(remedy)
                wanted[finding] = remedy
        fits = self.workers.map("Fitting remedies", fit_or_reason, [*wanted.values()], False)
        for finding, result in zip(wanted, fits, strict=True):
            if isinstance(result, str):
                self.skipped[finding.name] = result
                continue
            model = Candidate(result, self.original.question, (*self.current.path, finding))
            self._record(finding.name, model)
            yield model

    def _at_the_end_of(self, path: tuple[Finding, ...]) -> Candidate | None:
        """Return the model that a path leads to, or None if it cannot be fitted."""
        fit = self.original.fit
        remedy = combined(fit, path)
        for model in self.models.values():
            if combined(fit, model.path) == remedy:
                return model
        result = fit_or_reason(fit, remedy)
        return None if isinstance(result, str) else Candidate(result, self.original.question, path)

    def _record(self, name: str, model: Candidate) -> None:
        if model not in self.models.values():
            earlier = sum(other.partition(" ")[0] == name for other in self.models)
            self.models[f"{name} {earlier + 1}" if earlier else name] = model

    def _judged(self, model: Candidate) -> Step | None:
        step = judged(self.current, model, self.scorer)
        if isinstance(step, Step):
            return step
        self.skipped[model.path[-1].name] = step
        return None

    def _adopt(self, step: Step) -> bool:
        try:
            if reason := objection(self.current, step.model, self.checked):
                self.skipped[step.name], self.needs_its_tails = reason, self.current
                return False
            checked = check(step.model.fit, self.order)
        except FAILURES as error:
            self.skipped[step.name] = f"It cannot be checked. {error}"
            return False
        old, new = self.current, step.model
        notes = [step.note, new_question(old, step), lost_priors(old, new)]
        self._take(step._replace(note=" ".join(filter(None, notes))), checked)
        return True

    def _take(self, step: Step, checked: Checks) -> None:
        self._record(step.name, step.model)
        self.current, self.checked = step.model, checked
        self.skipped.pop(step.name, None)
        self.steps.append(step)

    def simplify(self) -> None:
        """Take back each remedy that a later change of scale or a new column made needless."""
        for step in list(self.steps):
            finding = step.model.path[-1]
            is_symptom = finding.name in _SYMPTOMS or self._comes_last(finding)
            if is_symptom and sees_anew(step.model, self.current):
                with suppress(*FAILURES):
                    self._take_back(finding)

    def _take_back(self, finding: Finding) -> None:
        old = self.current
        model = self._at_the_end_of(tuple(other for other in old.path if other is not finding))
        if model is None or model.complexity >= old.complexity:
            return
        gain = self.scorer.gain(old, model)
        if gain is None or not gain.exceeds(-SMALL_DIFFERENCE):
            return
        checked = check(model.fit, self.order)
        if {each.name for each in checked.findings} <= {f.name for f in self.checked.findings}:
            note = f"The remedy for {finding.name} is no longer needed."
            self._take(Step(SIMPLER, model, gain, scheme_of(model), note), checked)

    def mend_the_answer(self) -> None:
        """Let a term whose effect the data contradict into the formula of the zeros or noise."""
        old = self.current
        if not is_in_doubt(old, self.checked) or not (finding := freeing(old)):
            return
        for model in self._fitted([finding]):
            with suppress(*FAILURES):
                gain = self.scorer.gain(old, model)
                is_better = model.correction and set(model.contradicted) < set(old.contradicted)
                if is_better and gain and gain.exceeds(-SMALL_DIFFERENCE):
                    note = f"{finding.message} {finding.advice}"
                    self._adopt(Step(finding.name, model, gain, scheme_of(model), note))

    def _answer(self) -> tuple[Candidate | Estimates, list[str]]:
        """Return the model that answers the question or the corrected answer, and notes on it."""
        model, notes = self.current, []
        if model.path and model.estimates is None and self.original.estimates is not None:
            plain = self._at_the_end_of(tuple(f for f in model.path if not discounts_rows(f)))
            earlier = [self.original, *(step.model for step in self.steps), plain]
            model = next(each for each in reversed(earlier) if each and each.estimates)
            self._record(FOR_THE_MEAN, model)
            notes.append(
                f"The last model has no finite {self.original.estimates.quantity}, so the effects "
                f"are from {model.formula}, {model.fit.family}."
            )
        if (corrected := corrected_answer(model, self.checked)) is None:
            return model, notes
        return corrected[0], [*notes, corrected[1]]

    def result(self, is_cut_short: bool) -> Suggestion:
        best, (answer, notes) = self.current, self._answer()
        left = [finding for finding in self.checked.findings if finding.remedy]
        notes += [
            f"credibly has no model that mends {finding.name} here."
            for finding in self.checked.findings
            if not finding.remedy
        ]
        notes += [
            f"The remedy for {finding.name} was not adopted. {self.skipped[finding.name]}"
            for finding in left
            if finding.name in self.skipped
        ]
        if is_cut_short and left:
            notes.append(f"Stopped after {counted(len(self.steps), 'round')}, with more to try.")
        return Suggestion(
            fits={name: model.fit for name, model in self.models.items()},
            comparison=self._comparison(),
            winner=next(name for name, model in self.models.items() if model is best),
            remedy=combined(self.original.fit, best.path),
            check=self.checked,
            notes=notes,
            steps=steps_table(self.steps),
            _first=self.original,
            _answer=answer,
        )

    def _comparison(self) -> Table | None:
        """Rank the models that were scored, and can be set against the best."""
        if (best := self.current.score) is None:
            return None
        results = {
            name: model.score
            for name, model in self.models.items()
            if model.score is not None and can_be_ranked(best, model.score)
        }
        return compare(results) if len(results) > 1 else None


def _by_preference(steps: Sequence[Step]) -> list[Step]:
    """Sort steps by their gain. Of those about as good as the best, the simplest comes first."""
    most = max((step.gain.elpd for step in steps), default=0.0)

    def rank(step: Step) -> tuple[float, int]:
        behind = most - step.gain.elpd
        return behind if behind >= SMALL_DIFFERENCE else 0.0, step.model.complexity

    return sorted(steps, key=rank)
