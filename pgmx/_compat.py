"""The private pgmpy names that pgmx needs, in one place, because later pgmpy renames them."""

import warnings

from pgmpy.causal_discovery._base import _BaseCausalDiscovery as BaseCausalDiscovery
from pgmpy.ci_tests._base import _BaseCITest as BaseCITest

with warnings.catch_warnings():
    # The package announces the removal of its other classes; this one stays.
    warnings.simplefilter("ignore", FutureWarning)
    from pgmpy.estimators import StructureEstimator

__all__ = ["BaseCITest", "BaseCausalDiscovery", "StructureEstimator"]
