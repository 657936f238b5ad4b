"""Tables with known distributions, and networks fitted to them once."""

import warnings
from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

from pgmx.estimators import H2PC

SHOP = {
    "region": [],
    "age": [],
    "member": ["age", "region"],
    "visits": ["age", "member"],
    "spend": ["visits", "region"],
    "returns": ["spend", "member"],
}


def fit(frame, parents, **options):
    dag = nx.DiGraph(parents).reverse()
    with warnings.catch_warnings():  # on how the columns were read
        warnings.simplefilter("ignore", UserWarning)
        learner = H2PC(frame, **options)
    return learner.to_mixed_network(dag, n_jobs=1, show_progress=False)


def shop_table(n, seed):
    """A state with a numeric parent, a count, and an amount that is skewed and often zero."""
    rng = np.random.default_rng(seed)
    region, age = rng.integers(3, size=n), rng.normal(45, 10, n).round(1)
    member = rng.random(n) < expit((age - 45) / 8 + region - 1)
    visits = rng.poisson(np.exp(1.2 + (age - 45) / 25 + 0.7 * member))
    amount = np.exp(2 + 0.6 * np.log1p(visits) + 0.4 * region + rng.normal(0, 0.4, n)).round(2)
    spend = np.where(rng.random(n) < expit(0.5 - visits / 3), 0, amount)
    returns = rng.random(n) < expit(0.8 * np.log1p(spend) - 2 - member)
    return pd.DataFrame(
        {
            "region": pd.Categorical.from_codes(region, ["south", "north", "east"]),
            "age": age,
            "member": member,
            "visits": visits.astype(np.int32),
            "spend": spend,
            "returns": np.where(returns, "yes", "no"),
        }
    )


@cache
def shop():
    return fit(shop_table(3000, 0), SHOP)
