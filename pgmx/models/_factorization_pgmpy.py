"""Label factors from a pgmpy model, and back to one."""

import math
from collections.abc import Hashable, Iterable, Sequence

import networkx as nx
import pandas as pd
from pgmpy.models import DiscreteBayesianNetwork

from pgmx._running import notice
from pgmx.algorithms.label_factors.graph_factors import GraphFactors, read_factors
from pgmx.data.labelled import LabelledData
from pgmx.data.names import list_names
from pgmx.data.roles import check_count, check_roles, name_list
from pgmx.data.table import Options
from pgmx.exceptions import ModelWarning
from pgmx.models._factorization_graphs import cliques_of, variables_of
from pgmx.models._fitted_network import fit_network
from pgmx.models._marked_network import conditioned_on
from pgmx.models.mixed.hidden import latents_of

Groups = Sequence[Sequence[Hashable]]

DEFAULT_MAX_CELLS = 10_000_000


def read_model(
    model: nx.Graph, labels: Iterable[Hashable], observed: Iterable[Hashable]
) -> GraphFactors:
    variables = variables_of(model)
    labels, observed = name_list(labels, "labels"), name_list(observed, "observed")
    check_roles(labels, observed, variables)
    if latents := [name for name in latents_of(model) if name in observed]:
        message = f"The model's latents stay hidden, though observed names {list_names(latents)}."
        notice(message, ModelWarning)
        observed = [name for name in observed if name not in latents]
    cliques = cliques_of(model, labels + observed)
    hidden = set().union(*cliques).difference(observed)
    if needed := [name for name in conditioned_on(model) if name in hidden]:
        raise ValueError(
            f"The network is conditional: it knows nothing of how {list_names(needed)} are "
            "distributed, so they must be observed."
        )
    return read_factors(cliques, labels, observed)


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
