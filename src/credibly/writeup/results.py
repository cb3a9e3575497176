"""What a fit says of its predictors, for the command, the report and a paper alike."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from credibly.display import END_OF_LIST, Block, Heading, Text, percent, with_interval
from credibly.errors import CrediblyError, ModelError, joined
from credibly.estimates import Estimand, Estimate, Estimates, effects, means
from credibly.estimates.contrasts import as_mapping
from credibly.estimates.pooling import pooled
from credibly.estimates.roles import Roles
from credibly.estimates.scales import Scale
from credibly.formula import Groups
from credibly.formula.nodes import Call, Name, Node, names_in
from credibly.regression import Fit
from credibly.regression.printout import design_warnings
from credibly.writeup.curves import shapes_in_words
from credibly.writeup.models import AnyFit
from credibly.writeup.sentences import PRESENT, Style, sentence

# More estimates than this are easier to read in a table.
MOST_SENTENCES = 6
_LIMITS = ["median", "lower", "upper"]


@dataclass(frozen=True)
class Asked:
    """Arguments of `effects`. With no `scale`, a logged outcome gets ratios."""

    terms: Any = None
    by: Any = None
    scale: str | None = None
    groups: Groups | None = None
    width: float = 0.95

    def non_defaults(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if v != getattr(Asked, name)}

    def applies_to(self, fit: Fit) -> bool:
        """Whether the model has every term that is asked for."""
        roles = _roles(fit)
        return set(as_mapping("terms", self.terms)) <= {*roles.predictors, *roles.only_grouping}


@dataclass(frozen=True, eq=False)
class Results:
    """A fit's effects, or if it has no predictor, its mean."""

    fit: Fit
    asked: Asked
    estimates: Estimates

    @classmethod
    def of(cls, fit: AnyFit, asked: Asked) -> "Results":
        if not isinstance(fit, Fit):
            raise ModelError(
                "Another sampler's draws cannot predict other rows, so they have no effects. Leave "
                "out terms, by, scale and groups, and use hypothesis for arithmetic on parameters."
            )
        common: dict[str, Any] = {"groups": asked.groups, "width": asked.width}
        if np.ndim(asked.width):
            raise CrediblyError("A sentence has room for one width. Give a number, such as 0.95.")
        is_logged = Scale.of(fit, "ratio").average == "geometric mean"
        scale = Scale.of(fit, asked.scale or ("ratio" if is_logged else "difference")).name
        if asked.terms is None and set(_roles(fit).predictors) <= set(as_mapping("by", asked.by)):
            return cls(fit, asked, means(fit, asked.by, **common))
        return cls(fit, asked, effects(fit, asked.terms, by=asked.by, scale=scale, **common))

    @classmethod
    def or_reason(cls, fit: Fit, asked: Asked, is_wanted: bool = True) -> "Results | str":
        """Effects that nobody asked for must not stand in the way of everything else."""
        try:
            return cls.of(fit, asked)
        except CrediblyError as error:
            if is_wanted and asked.non_defaults():
                raise
            return f"The effects could not be computed. {error}"

    @cached_property
    def limits(self) -> list[list[float]]:
        """Each estimate's median, lower and upper."""
        return self.estimates.summary()[_LIMITS].to_numpy().tolist()

    def by_term(self) -> Iterator[tuple[str, list[int]]]:
        rows = self.estimates.rows
        return (
            (term, list(own)) for term, own in groupby(range(len(rows)), lambda i: rows[i].term)
        )

    def sentences(
        self, term: str, numbers: list[int], style: Style, standalone: bool = False
    ) -> list[str]:
        """For all the estimates of one term. Unless `standalone`, they lean on those before."""
        levels, sentences = self._means_compared(term, self.estimates.rows[numbers[0]]), []
        for at in numbers:
            row = self.estimates.rows[at]
            pair = [own.pop(1), own[0]] if (own := levels.get(row.category)) else []
            follows = not standalone and row.category != self.estimates.rows[0].category
            sentences.append(sentence(self.estimates, row, self.limits[at], style, pair, follows))
        return sentences

    def _means_compared(self, term: str, row: Estimate) -> dict[Any, list[list[float]]]:
        """By category, the reference level's first. They take time, so only for a named term."""
        given = as_mapping("terms", self.asked.terms)
        if term not in given or not row.low or row.by or self.estimates.average == "geometric mean":
            return {}
        if given[term] is None and not _roles(self.fit).is_discrete(term):
            return {}
        found = means(self.fit, {term: given[term]}, groups=self.asked.groups)
        levels: dict[Any, list[list[float]]] = {}
        for each, limits in zip(found.rows, found.summary()[_LIMITS].to_numpy(), strict=True):
            levels.setdefault(each.category, []).append(limits.tolist())
        return levels

    def remarks(self) -> list[str]:
        """What the estimates are averages of, and any reason to doubt one."""
        first, *rest = self.estimates.notes
        others = len(_roles(self.fit).predictors) > 1 and self.estimates.scale is not None
        opening = "Each comparison leaves the other predictors as they are, and is"
        remarks = [f"{opening if others else 'Each estimate is'} {first[0].lower()}{first[1:]}"]
        split = [name for name, own in as_mapping("by", self.asked.by).items() if own is None]
        if split and self.estimates.scale is not None:
            remarks[0] = f"{remarks[0][:-1]}, split by {joined(split)}."
        remarks += rest
        if others and self.estimates.scale == "odds_ratio":
            remarks.append(
                "An odds ratio of such averages is not an exponentiated coefficient, and is "
                "usually nearer 1."
            )
        if offsets := self.fit.design.formula.offsets:
            remarks.append(f"Each row keeps its own offset, {' + '.join(map(str, offsets))}.")
        if self.fit.model.has_se and (new := pooled(self.fit).new_study) is not None:
            width = self.asked.width
            _, lower, upper = with_interval(
                np.quantile(new, [0.5, 0.5 - width / 2, 0.5 + width / 2]).tolist()
            )
            average = ", at average moderators," * bool(self.fit.design.formula.predictor_columns)
            remarks.append(
                f"The {percent(width)} prediction interval for the true effect in a new study"
                f"{average} is {lower} to {upper}."
            )
        return [*remarks, *self._hidden_by_averaging(), *self._shapes, *design_warnings(self.fit)]

    @cached_property
    def _shapes(self) -> list[str]:
        return shapes_in_words(Estimand(groups=self.asked.groups), self.fit, self.estimates)

    def row_notes(self) -> list[str]:
        notes: dict[str, list[str]] = {}
        for row in self.estimates.rows:
            for note in row.notes:
                notes.setdefault(note, []).append(row.term)
        return [
            f"On {joined(list(dict.fromkeys(terms)))}: {note}" if any(terms) else note
            for note, terms in notes.items()
        ]

    def _hidden_by_averaging(self) -> Iterator[str]:
        rows, terms = self.estimates.rows, _roles(self.fit).fixed_terms
        shown, sloped = {r.term for r in rows}, {r.term for r in rows if r.unit}
        products: dict[frozenset[str], list[str]] = {}
        curved: dict[str, None] = {}
        for term in terms:
            names = list(dict.fromkeys(name for node in term for name in names_in(node)))
            if shown & set(names) and len(set(names) - set(self.estimates.by)) > 1:
                products.setdefault(frozenset(names), names)
            bent = (name for node in term if not _is_straight(node) for name in names_in(node))
            curved |= dict.fromkeys(name for name in bent if name in sloped)
        if products:
            crossed = joined([" by ".join(names) for names in products.values()])
            noun = "interactions" if len(products) > 1 else "interaction"
            yield f"These averages do not show the {noun} of {crossed}."
        if curved:
            yield (
                f"The formula transforms {joined(list(curved))}, so the difference per unit may "
                "vary, and this is its average."
            )

    def blocks(self, most_rows: int | None = None, rest: str = "") -> list[Block]:
        """Sentences, or a table of up to `most_rows`. `rest` says where the others are."""
        rows, style = self.estimates.rows, Style(PRESENT, self.asked.width)
        if len(rows) <= MOST_SENTENCES:
            terms = list(self.by_term())
            texts = [
                Text(text, term if len(terms) > 1 else "")
                for term, numbers in terms
                for text in self.sentences(term, numbers, style)
            ]
            return [*texts, END_OF_LIST, Text(" ".join([*self.remarks(), *self.row_notes()]))]
        return self.table(most_rows, rest)

    def shortened(self, most_rows: int | None) -> Estimates:
        """Less the notes that `remarks` gives. A term of many levels crowds out no other."""
        places = [(place, at) for _, own in self.by_term() for place, at in enumerate(own)]
        kept = sorted(at for _, at in sorted(places)[:most_rows])
        rows, values = tuple(self.estimates.rows[at] for at in kept), self.estimates.values[kept]
        return replace(self.estimates, rows=rows, values=values, notes=())

    def table(self, most_rows: int | None = None, rest: str = "") -> list[Block]:
        shown = replace(self.shortened(most_rows), trouble=None)
        grid, *notes = (block for block in shown.blocks() if not isinstance(block, Heading))
        hidden = len(self.estimates.rows) - len(shown.rows)
        more = [Text(f"And {hidden:,} more, {rest}.")] * bool(hidden)
        return [Text(f"{shown.title}:"), grid, *more, *notes, Text(" ".join(self.remarks()))]


def _roles(fit: Fit) -> Roles:
    return Estimand().averages(fit).roles


def _is_straight(node: Node) -> bool:
    match node:
        case Name() | Call("scale" | "center", ((_, Name()), *_)):
            return True
    return False
