"""p(y|x) of a label factorization, as a pgmpy network of tables."""

import math
from collections.abc import Hashable, Sequence

import pandas as pd
from pgmpy.models import DiscreteBayesianNetwork

from pgmx.data.arguments import check_count, check_roles
from pgmx.data.names import list_names
from pgmx.data.supervised.labelled import LabelledData
from pgmx.data.table import Options
from pgmx.models._fitted_network import fit_network

Groups = Sequence[Sequence[Hashable]]

DEFAULT_MAX_CELLS = 10_000_000


def conditional_network(
    factors: Groups,
    features: Groups | None,
    data: pd.DataFrame,
    options: Options,
    equivalent_sample_size: float,
    max_cells: int,
) -> DiscreteBayesianNetwork:
    check_count(max_cells, "max_cells")
    labels = [label for factor in factors for label in factor]
    labelled = LabelledData.from_frame(data, labels, None, options)
    if features is None:
        features = [labelled.features] * len(factors)
    needed = list(dict.fromkeys(name for group in features for name in group))
    check_roles(labels, needed, {*labels, *labelled.features})
    table = labelled.table()

    # Features that no factor needs are nodes too, so that a whole row serves as evidence.
    parents: dict[Hashable, list[Hashable]] = {name: [] for name in labelled.features}
    for factor, group in zip(factors, features, strict=True):
        group = [name for name in group if name not in table.ignored]
        n_cells = math.prod(table.n_states[table.variables([*group, *factor])].tolist())
        if n_cells > max_cells:
            raise ValueError(
                f"The factor of {list_names(factor, 5)} needs a table of about "
                f"10^{math.log10(n_cells):.0f} cells for its {len(factor)} labels and {len(group)} "
                f"features, and max_cells is {max_cells:,}. Use fewer features, a lower "
                "significance_level or max_factor_size, or fit a FactorizedModel instead."
            )
        parents |= {label: [*group, *factor[:position]] for position, label in enumerate(factor)}
    network = fit_network(table, parents, equivalent_sample_size)
    network.graph["conditioned_on"] = [name for name in needed if name not in table.ignored]
    labelled.schema.record(network.graph)
    return network
