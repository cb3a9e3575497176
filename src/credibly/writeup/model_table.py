"""`table`: models' parameters, or their means and effects, rounded for a reader."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.display import Block, Grid, Printable, Text
from credibly.errors import CrediblyError, ModelError
from credibly.estimates import Estimates
from credibly.questions import BayesFactor, Power
from credibly.writeup import coefficients, estimate_table, markup, questions, word
from credibly.writeup.markup import TableText
from credibly.writeup.models import AnyFit, Fits


@dataclass(frozen=True, eq=False, repr=False)
class ModelTable(Printable):
    """A table for a paper, made by `credibly.table`. Names stay text in every format."""

    layout: TableText

    def to_markdown(self) -> str:
        """Return a pipe table, as GitHub, Pandoc and Quarto read it, and its notes."""
        return markup.markdown(self.layout)

    def to_latex(self) -> str:
        """Return a `tabular` and its notes, to put in a `table`. It needs the booktabs package.

        pdflatex compiles it whatever the names are. It prints a character for which it has no
        font, such as a Chinese one, as its Unicode number, and this call then warns.
        """
        return markup.latex(self.layout)

    def to_html(self) -> str:
        """Return a `<table>` that holds its notes, and needs no style sheet."""
        return markup.html(self.layout)

    def to_docx(self, path: str | os.PathLike[str]) -> None:
        """Write a Word file. It needs the `word` extra."""
        word.write(self.layout, path)

    def blocks(self) -> list[Block]:
        rows = [row for part in self.layout.parts for row in part]
        return [Grid(self.layout.header, rows), Text(self.layout.note)]

    def _repr_html_(self) -> str:
        return self.to_html()


def table(
    fits: Fits | Estimates | Mapping[str, Estimates] | Sequence[Estimates] | BayesFactor | Power,
    exponentiate: bool = False,
    *,
    labels: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    width: float | None = None,
) -> ModelTable:
    """Lay out the posterior medians and equal-tailed intervals of parameters, means or effects.

    Each is rounded where half of its interval has two digits.

    Args:
        fits: A fit, for its parameters, or a result of `means` or `effects`. Several of either
            stand side by side: by name, or in a list to be numbered. It also takes a result of
            `power`, `bayes_factor` or `mediation`.
        exponentiate: Show the mean's coefficients as ratios: of odds under a logit link, of means
            under a log link, of hazards under cloglog or in a Cox model, and of geometric means
            for a lognormal or an outcome such as log(y) or log10(y). A meta-analysis is taken to be
            of log ratios. For any other model it is an error. Other parameters stay as they are.
        labels: The text to show for a column, or for a parameter as `summary()` names it.
        units: Each column's unit, such as `{"age": "years"}`.
        width: The probability in each interval. It is by default 0.95, or the estimates' own.
    """
    if width is not None and np.ndim(width):
        raise CrediblyError("A table has room for one width. Give a number, such as 0.95.")
    if isinstance(fits, BayesFactor | Power):
        return ModelTable(questions.layout(fits, labels, units))
    given: dict[str, Any]
    if isinstance(fits, Mapping):
        given = {str(name): each for name, each in fits.items()}
    else:
        several = fits if isinstance(fits, list | tuple) else [fits]
        given = {f"Model {number}": each for number, each in enumerate(several, 1)}
    if given and all(isinstance(each, AnyFit) for each in given.values()):
        share = 0.95 if width is None else width
        return ModelTable(coefficients.layout(given, exponentiate, labels, units, share))
    if not given or not all(isinstance(each, Estimates) for each in given.values()):
        raise ModelError(
            "table takes a result of credibly.fit, or several: {'small': a, 'big': b}. Or it takes "
            "results of means and effects, but not both kinds in one table."
        )
    if exponentiate:
        raise ModelError(
            "exponentiate is for coefficients. Leave it out, and ask effects for ratios with "
            "scale='ratio', 'odds_ratio' or 'hazard_ratio'."
        )
    if not isinstance(fits, Mapping):
        given = {f"({number})": each for number, each in enumerate(given.values(), 1)}
    return ModelTable(estimate_table.layout(given, labels, units, width))
