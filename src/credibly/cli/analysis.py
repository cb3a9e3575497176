"""What `credibly fit` computes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from credibly.advice import Checks, Selection, Suggestion, check, select
from credibly.advice.suggestion import suggestion_for
from credibly.cli.options import Options, parse_priors
from credibly.cli.question import why_no_original_mean
from credibly.cli.sources import require_new_outputs
from credibly.cli.values import by_column
from credibly.display import Table
from credibly.errors import CrediblyError, DataError
from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.scales import has_original
from credibly.formula import ParsedFormula
from credibly.regression import Fit, fit_each
from credibly.scoring import compare, score
from credibly.writeup.asked import Asked
from credibly.writeup.results import Results
from credibly.writeup.verdict import model_to_show


@dataclass(frozen=True, eq=False)
class Analysis:
    """All that `credibly fit` computed.

    `chosen` names the best model that has the effects asked for, and `results` are its own.
    `source` is Python that reads the same table. `means` are those of a population, if asked.
    """

    options: Options
    source: str | None
    asked: Asked
    fits: dict[str, Fit]
    scores: dict[str, Table]
    checks: dict[str, Checks]
    comparison: Table | None
    chosen: str
    results: Results | str
    suggestion: Suggestion | None
    selection: Selection | None
    means: Estimates | None

    @property
    def has_findings(self) -> bool:
        return any(checks.findings for checks in self.checks.values())

    @property
    def final_results(self) -> Results | None:
        """The answer that --suggest reached, unless it is the first model's own."""
        found = self.suggestion
        if found is None or found.estimates is None:
            return None
        if not found.remedy and found.effects["before"].equals(found.effects["after"]):
            return None
        wording = Asked(labels=self.asked.labels, units=self.asked.units)
        return Results.of(found.best, wording, found.estimates)

    @cached_property
    def final_options(self) -> Options:
        """The options that ask the suggested model for the first one's quantity, if it has that."""
        assert self.suggestion is not None
        first, best = self.fits[self.chosen], self.suggestion.best
        if has_original(first) or not has_original(best):
            return self.options
        original = not why_no_original_mean(best, best.model.family)
        return replace(self.options, question=replace(self.options.question, original=original))

    @property
    def final_command(self) -> str:
        """The command that fits the suggested model."""
        assert self.suggestion is not None
        return self.final_options.command_for(self.fits[self.chosen], self.suggestion.remedy)

    def results_of(self, name: str) -> Results | str | None:
        """Return a model's results, or None if it lacks an effect that was asked for."""
        fit, asked = self.fits[name], self.asked
        if name == self.chosen:
            return self.results
        return Results.or_reason(fit, asked, is_wanted=False) if asked.applies_to(fit) else None


def analyse(options: Options) -> Analysis:
    data, reading, sampling = options.data, options.reading, options.sampling
    _require_sense(options)
    parsed = [ParsedFormula.parse(formula) for formula in options.formulas]
    priors = parse_priors(options.priors)
    names = [name for formula in parsed for name in formula.columns]
    others = [options.weights, options.order, *by_column("--by", options.question.by, names)]
    columns = list(dict.fromkeys([*names, *options.auxiliary, *filter(None, others)]))
    columns = list(dict.fromkeys([*columns, *sampling.design.columns]))
    labels = [
        sampling.design.with_labels(formula.label_columns, formula.columns) for formula in parsed
    ]
    tables = reading.tables(data, columns, labels)
    settings = {name: getattr(options, name) for name in ("family", "link", "weights")}
    settings["matrices"] = reading.matrices(options.matrix_files)
    settings["survey"] = sampling.survey
    settings["impute"] = options.auxiliary or options.impute
    fitted = fit_each(options.formulas, tables, priors=priors, seed=options.seed, **settings)
    fits = {f"model {number}": fit for number, fit in enumerate(fitted, 1)}

    asked = sampling.of_the_population(options.question.asked_of(fitted), reading, fitted)
    # Before the slow work, so that a term which no model has is reported at once.
    first = model_to_show(fits, list(fits), asked)
    results = Results.or_reason(fits[first], asked) if len(fits) == 1 else None
    scores = dict(zip(fits, _scores(options, fitted), strict=True))
    checks = {name: check(fit, options.order) for name, fit in fits.items()}
    if options.save is not None:
        fitted[0].save(options.save)
    reliable = {name: fit for name, fit in fits.items() if not fit.trouble}
    comparison = compare(reliable) if len(reliable) > 1 else None
    order = [*(reliable if comparison is None else comparison.index), *fits]
    chosen = model_to_show(fits, order, asked)
    results = results or Results.or_reason(fits[chosen], asked)
    selection = select(fits[chosen], options.max_terms) if options.select else None
    suggestion = None
    if options.suggest:
        question = _as_answered(results) if isinstance(results, Results) else None
        suggestion = suggestion_for(fits[chosen], checks[chosen], options.order, question=question)
    source = reading.as_code(
        data, columns, sampling.design.with_labels(_labels_throughout(parsed), names)
    )
    return Analysis(
        options,
        source,
        asked,
        fits,
        scores,
        checks,
        comparison,
        chosen,
        results,
        suggestion,
        selection,
        sampling.means(fits[chosen], asked),
    )


def _as_answered(results: Results) -> Estimand:
    """Return the question with the contrasts that were reported, such as a curve's turns."""
    terms = {
        account.term: as_mapping("terms", (account.estimates.estimand or results.estimand).terms)[
            account.term
        ]
        for account in results.accounts
        if account.term
    }
    return replace(results.estimand, terms=terms or None)


def _scores(options: Options, fits: Sequence[Fit]) -> list[Table]:
    """Score each fit on the rows of --test, or else by leaving one out."""
    if options.test is None:
        return [score(fit) for fit in fits]
    kinds = [fit.design.kinds for fit in fits]
    needed = list(dict.fromkeys(name for kind in kinds for name in kind))
    labels = [[name for name in kind if kind[name] == "label"] for kind in kinds]
    try:
        return list(map(score, fits, options.reading.tables(options.test, needed, labels)))
    except DataError as error:
        raise DataError(f"In the rows of --test: {error}") from None


def _require_sense(options: Options) -> None:
    tables = [options.data, options.test, options.sampling.population]
    if tables.count("-") > 1:
        other = "--test" if options.test == "-" else "--population"
        raise DataError(f"Standard input can be read only once. Give {other} a file.")
    require_new_outputs([options.report, options.save], [*tables, *options.matrix_files.values()])
    if options.save is not None and len(options.formulas) > 1:
        raise DataError("A saved file holds one fit. Give --save only the formula to keep.")
    if options.max_terms is not None and not options.select:
        raise CrediblyError("--max-terms limits the search of --select. Add that, or leave it out.")
    options.reading.require_use(*tables)


def _labels_throughout(parsed: Sequence[ParsedFormula]) -> list[str]:
    plain = {name for w in parsed for name in w.columns if name not in w.label_columns}
    return sorted({name for w in parsed for name in w.label_columns} - plain)
