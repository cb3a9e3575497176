"""Text and a table to a design that replays on new rows."""

# Importing the module of a kind of latent term or correlation adds that kind to the language.
from credibly.formula import (  # noqa: F401
    areas,
    groups,
    kinship,
    latent_series,
    processes,
    series,
    smooths,
    tensors,
    visits,
)
from credibly.formula.design import Design, KnownDesign
from credibly.formula.frame import Frame, Groups
from credibly.formula.matrix import INTERCEPT
from credibly.formula.model_formula import Formula
from credibly.formula.parsed_formula import ParsedFormula

__all__ = ["INTERCEPT", "Design", "Formula", "Frame", "Groups", "KnownDesign", "ParsedFormula"]
