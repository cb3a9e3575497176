"""Distributions of the outcome, one module each."""

from credibly.errors import require_choice
from credibly.families.base import Draws, Family, Streams
from credibly.families.gaussian import Gaussian

__all__ = ["FAMILIES", "Draws", "Family", "Streams", "family_named"]

FAMILIES: dict[str, Family] = {family.name: family for family in [Gaussian()]}


def family_named(name: str) -> Family:
    require_choice("family", name, FAMILIES)
    return FAMILIES[name]
