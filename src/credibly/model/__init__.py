"""One description of a model: each parameter of a family has a predictor, made of blocks."""

# Importing the module of a residual correlation makes it known to `Outline`.
from credibly.model import ar_errors, unstructured  # noqa: F401
from credibly.model.blocks import Block, BlockDraws, ConstantBlock, Form, LatentBlock, PlainBlock
from credibly.model.building import Outline
from credibly.model.correlated_errors import Errors
from credibly.model.correlation import ResidualCorrelation
from credibly.model.description import Model, ParameterLayout
from credibly.model.posterior import ExactScorer, Posterior
from credibly.model.predictor import Curve, Predictor
from credibly.model.shrinkage import ShrinkageBlock

__all__ = [
    "Block",
    "BlockDraws",
    "ConstantBlock",
    "Curve",
    "Errors",
    "ExactScorer",
    "Form",
    "LatentBlock",
    "Model",
    "Outline",
    "ParameterLayout",
    "PlainBlock",
    "Posterior",
    "Predictor",
    "ResidualCorrelation",
    "ShrinkageBlock",
]
