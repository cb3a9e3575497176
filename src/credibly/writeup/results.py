"""What a fit says of its predictors, for the command, the report and a paper alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.display import END_OF_LIST, Block, Heading, Labels, Text
from credibly.errors import CrediblyError, ModelError, counted, joined
from credibly.estimates import Estimand, Estimates
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.question import ON_AVERAGE
from credibly.estimates.scales import is_survival
from credibly.regression import Fit
from credibly.regression.printout import design_warnings
from credibly.writeup import designs
from credibly.writeup.accounts import (
    Account,
    accounts_in,
    accounts_of,
    joined_estimates,
    rows_of,
)
from credibly.writeup.asked import Asked
from credibly.writeup.curves import of_a_curve
from credibly.writeup.forms import Form
from credibly.writeup.models import AnyFit, labels_for
from credibly.writeup.scope import averaged_over, further_notes
from credibly.writeup.sentences import PRESENT, Style, Voice
from credibly.writeup.telling import shapes_in_words, told

# More estimates than this are easier to read in a table.
_MOST_SENTENCES = 6
_MOST_CURVES = 8


@dataclass(frozen=True, eq=False)
class Results:
    """A fit's answer to an `estimand`: an account of each term, or with no term one of its means.

    Estimates that were `given` are told as they stand, with no further number from the fit.
    """

    fit: Fit
    asked: Asked
    estimand: Estimand
    accounts: list[Account]
    words: Labels
    are_given: bool = False

    @classmethod
    def of(cls, fit: AnyFit, asked: Asked, given: Estimates | None = None) -> "Results":
        """Return the answer to what was `asked`, or that in some estimates that are `given`."""
        if not isinstance(fit, Fit):
            raise ModelError(
                "Another sampler's draws cannot predict other rows, so they have no effects. Give "
                "only the fit, and use hypothesis for arithmetic on parameters."
            )
        if np.ndim(asked.width):
            raise CrediblyError("A sentence has room for one width. Give a number, such as 0.95.")
        also = [given.outcome] if given else list(map(str, getattr(asked.data, "columns", [])))
        words = labels_for([fit], asked.labels, asked.units, also)
        if given is not None:
            estimand = given.estimand if isinstance(given.estimand, Estimand) else Estimand()
            given = replace(given, width=asked.width)
            try:
                estimand.averages(fit)
            except ModelError:
                # The best model of a suggestion may lack the quantity, which another then gave.
                if not isinstance(estimand.first, Fit):
                    raise
                fit = estimand.first
            return cls(fit, asked, estimand, accounts_in(fit, estimand, given), words, True)
        estimand = asked.estimand(fit)
        if estimand.terms:
            return cls(fit, asked, estimand, accounts_of(fit, estimand, asked.width), words)
        if asked.terms is not None:
            raise ModelError("terms= names no predictor. Name some, or leave it out.")
        means = estimand.means(fit, asked.width)
        return cls(
            fit, asked, estimand, [Account(fit, estimand, estimand.roles(fit), means)], words
        )

    @classmethod
    def or_reason(cls, fit: Fit, asked: Asked, is_wanted: bool = True) -> "Results | str":
        """Return the results, or why there are none. Only what the user asked for raises."""
        labels_for([fit], asked.labels, asked.units)
        try:
            return cls.of(fit, asked)
        except CrediblyError as error:
            if is_wanted and asked.is_specific:
                raise
            return f"The effects could not be computed. {error}"

    @cached_property
    def estimates(self) -> Estimates:
        """The comparisons of all the terms, as one set."""
        return joined_estimates([account.estimates for account in self.accounts])

    @property
    def rows_differ(self) -> bool:
        """False if every row has the same expected outcome, so that nothing is averaged."""
        roles = self.accounts[0].roles
        return bool(roles.predictors or roles.in_offsets or self.estimates.fitted_groups)

    def style(self, voice: Voice) -> Style:
        pooled = {"mean": "pooled mean of ", "geometric mean": "pooled "}
        noun = ""
        if self.fit.model.has_se and self.estimates.average in pooled:
            noun = pooled[self.estimates.average] + self.words.name(self.estimates.outcome)
        return Style(voice, self.asked.width, self.words, noun)

    def opening(self, style: Style) -> list[str]:
        """Return what comes before the comparisons: the count of events, or the pooled mean."""
        if is_survival(self.fit):
            return [designs.events(self.fit, style)]
        if self.fit.model.has_se and self.estimates.scale and not self.are_given:
            return designs.pooled_means(self.fit, self.estimand, self.accounts, style)
        return []

    def sentences(self, account: Account, style: Style) -> list[str]:
        """Return the sentences on one term. Means take time, so only a named term has them."""
        is_named = self.asked.terms is not None and not self.fit.model.has_se
        is_named |= self.estimand.times is not None and not self.are_given
        return list(told(account, style, with_means=is_named, with_details=not self.are_given))

    def closing(self, style: Style) -> list[str]:
        """Return what follows the comparisons: survival at named times, or a new study's effect."""
        if self.are_given or self.estimand.times is not None:
            return []
        if is_survival(self.fit):
            return [
                *(
                    text
                    for a in self.accounts
                    for text in designs.course(a, self.asked.times, style)
                ),
                *designs.survival(self.accounts[0], self.asked.times, style),
            ]
        if self.fit.model.has_se:
            return designs.prediction_interval(self.fit, self.estimand, style.width)
        return []

    def remarks(self, of_a_table: bool = False) -> list[str]:
        """Return the sentences that say of whom the estimates are true, and why to doubt one."""
        estimates, roles = self.estimates, self.accounts[0].roles
        moved = {*estimates.at, *estimates.by, self.accounts[0].term}
        has_others = estimates.scale is not None and bool(set(roles.predictors) - moved)
        opening = "Each comparison leaves the other predictors as they are, and is"
        first = f"{opening if has_others else 'Each estimate is'} "
        first += averaged_over(estimates, self.words)
        split = [n for n, own in as_mapping("by", self.estimand.by).items() if own is None]
        is_shown = of_a_table or not all(each.is_told_by_shapes for each in self.accounts)
        if split and is_shown and estimates.scale is not None:
            first += f", split by {self.words.listed(split)}"
        if not self.rows_differ:
            first = f"The estimate rests on {counted(self.fit.n, 'row')}"
        remarks = [f"{first}.", *further_notes(estimates, self.words)]
        is_mixture = has_others or estimates.new_groups or any(row.unit for row in estimates.rows)
        if is_mixture and estimates.scale == "odds_ratio":
            remarks.append(
                "An odds ratio of such averages is not an exponentiated coefficient, and is "
                "usually nearer 1."
            )
        offsets = [str(node) for node in self.fit.design.formula.offsets]
        if offsets and not set(roles.in_offsets) <= moved:
            remarks.append(
                f"Each row keeps its own offset, {self.words.name(' + '.join(offsets))}."
            )
        return [*remarks, *self._on_slopes(), *design_warnings(self.fit)]

    def _on_slopes(self) -> Iterator[str]:
        """Yield the remark on slopes that hold only on average, or only at a named value."""
        averages, estimates = self.estimand.averages(self.fit), self.estimates
        sloped = dict.fromkeys(row.term for row in estimates.rows if row.unit)
        sloped = {name: None for name in sloped if name in averages.roles.predictors}
        is_bent = estimates.scale == "difference" and not averages.expectation.is_linear
        bent = [n for n in sloped if is_bent or not Form.of(averages.roles, n).is_straight]
        held = [name for name in bent if name in estimates.at or name in estimates.by]
        if held:
            names = self.words.listed(held)
            yield f"The slope changes along {names}, and is given at the value named."
        if len(held) < len(bent):
            yield "A slope varies from row to row, and its average is given."

    def row_notes(self) -> list[str]:
        """Return the reasons to doubt single estimates, each with the terms that it concerns."""
        notes: dict[str, list[str]] = {}
        for row in self.estimates.rows:
            # The sentences themselves say when a hazard ratio is an average over time.
            for note in (note for note in row.notes if note != ON_AVERAGE):
                notes.setdefault(note, []).append(self.words.name(row.term))
        return [
            f"On {joined(list(dict.fromkeys(terms)))}: {note}" if any(terms) else note
            for note, terms in notes.items()
        ]

    def blocks(self, most_rows: int | None = None, rest: str = "") -> list[Block]:
        """Return sentences, or a table of up to `most_rows`. `rest` says where the others are."""
        style = self.style(PRESENT)
        curve = [] if self.are_given else _paragraph(list(of_a_curve(self.fit, style)))
        if len(self.estimates.rows) > _MOST_SENTENCES:
            return [*curve, *self.table(most_rows, rest)]
        texts = [
            Text(text, self.words.name(account.term) if len(self.accounts) > 1 else "")
            for account in self.accounts
            for text in self.sentences(account, style)
        ]
        remarks = Text(" ".join([*self.remarks(), *self.row_notes()]))
        opening, closing = _paragraph(self.opening(style)), _paragraph(self.closing(style))
        return [*curve, *opening, *texts, END_OF_LIST, *closing, remarks]

    def shortened(self, most_rows: int | None) -> Estimates:
        """Return up to `most_rows` estimates, shared fairly among the terms, without notes."""
        places = [place for each in self.accounts for place in range(len(each.estimates.rows))]
        kept = sorted(sorted(range(len(places)), key=places.__getitem__)[:most_rows])
        return replace(rows_of(self.estimates, kept), notes=())

    def table(self, most_rows: int | None = None, rest: str = "") -> list[Block]:
        """Return the comparisons as a table, with the sentences on what a table cannot show."""
        style, shown = self.style(PRESENT), replace(self.shortened(most_rows), trouble=None)
        hidden = len(self.estimates.rows) - len(shown.rows)
        shown = replace(
            shown,
            outcome=self.words.with_unit(shown.outcome),
            rows=tuple(replace(row, term=self.words.with_unit(row.term)) for row in shown.rows),
        )
        grid, *notes = (block for block in shown.blocks() if not isinstance(block, Heading))
        curved = [account for account in self.accounts if account.shapes][:_MOST_CURVES]
        shapes = [text for account in curved for text in shapes_in_words(account, style)]
        return [
            *_paragraph(self.opening(style)),
            Text(f"{shown.title}:"),
            grid,
            *[Text(f"And {hidden:,} more, {rest}.")] * bool(hidden),
            *notes,
            *_paragraph([*shapes, *self.closing(style)]),
            Text(" ".join([*self.remarks(of_a_table=True), *self._on_products()])),
        ]

    def _on_products(self) -> list[str]:
        by = set(self.estimates.by)
        names = [self.words.name(a.term) for a in self.accounts if set(a.partners) - by]
        return [
            f"By the formula, the comparisons for {joined(names)} depend on other predictors, and "
            "the table has their averages. Naming one term in terms= shows how they vary."
        ] * bool(names)


def _paragraph(sentences: list[str]) -> list[Block]:
    return [Text(" ".join(sentences))] if sentences else []
