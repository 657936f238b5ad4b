"""What gets learned: a split of the labels into factors, and a distribution for each."""

from pgmx.models._factorized_model import FactorizedModel
from pgmx.models.label_constraints import LabelConstraints
from pgmx.models.label_factorization import LabelFactorization
from pgmx.models.mixed.network import MixedBayesianNetwork

__all__ = ["FactorizedModel", "LabelConstraints", "LabelFactorization", "MixedBayesianNetwork"]
