"""The options that say how the rows were sampled, and for which population the answer is."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from credibly.cli.sources import Reading
from credibly.errors import CrediblyError
from credibly.estimates import Estimates
from credibly.fitting.survey import Survey
from credibly.regression import Fit
from credibly.writeup.asked import Asked


@dataclass(frozen=True)
class Sampling:
    """The options of a survey's design and of post-stratification, each by its own name."""

    survey_weights: str | None
    strata: str | None
    clusters: Sequence[str]
    fpc: Sequence[str]
    subset: str | None
    no_survey: bool
    population: str | None
    population_weights: str | None
    within: Sequence[str]

    def __post_init__(self) -> None:
        if self.no_survey and self.design.given:
            raise CrediblyError("--no-survey contradicts the options of a design. Leave it out.")

    @property
    def design(self) -> Survey:
        """The design, which names no column if no option gives one."""
        return Survey(
            weights=self.survey_weights,
            strata=self.strata,
            clusters=self.clusters,
            fpc=self.fpc,
            subset=self.subset,
        )

    @property
    def survey(self) -> Survey | Literal[False] | None:
        """The `survey=` of `fit`."""
        return self.design if self.design.given else False if self.no_survey else None

    def without_folders(self) -> "Sampling":
        """Return the options with the population's file named as a report names it."""
        return replace(self, population=self.population and os.path.basename(self.population))

    def of_the_population(self, asked: Asked, reading: Reading, fits: Sequence[Fit]) -> Asked:
        """Return the question with the population's rows and their weights."""
        if self.population is None:
            return replace(asked, weights=self.population_weights)
        labels = {
            name for fit in fits for name, kind in fit.design.kinds.items() if kind == "label"
        }
        needed = [*filter(None, [self.population_weights]), *self.within]
        table = reading.table(self.population, needed, sorted(labels))
        return replace(asked, data=table, weights=self.population_weights)

    def means(self, fit: Fit, asked: Asked) -> Estimates | None:
        """Return the population's mean, or that of each part of it, if either was asked for."""
        if not (self.population or self.population_weights or self.within):
            return None
        estimand = replace(asked, terms=None, by=None, scale="difference").estimand(fit)
        return replace(estimand, terms=None).means(fit, within=self.within)
