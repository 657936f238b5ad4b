"""Tables with known hidden causes, and tables of the kinds that scikit-learn's models suit."""

import numpy as np
import pandas as pd
from scipy.special import softmax

CAUSES = ("numbers", "classes", "both")
CHILDREN = ("numbers", "ratings", "flags", "mixed")
_KINDS = ("numbers", "ratings", "flags", "categories", "amounts")


def with_causes(causes, children, n_hidden, n_rows, seed):
    """A table, and each hidden cause's number of states, which is 0 for a number.

    A cause has four to six children, or six to eight flags, and leans on the cause before it. Four
    more columns form a chain of their own, which starts at one of the children.
    """
    rng = np.random.default_rng([seed, n_hidden, CAUSES.index(causes), CHILDREN.index(children)])
    columns, sizes, before = [], [], np.zeros(n_rows)
    for _ in range(n_hidden):
        is_class = causes == "classes" or (causes == "both" and rng.random() < 0.5)
        sizes.append(n_states := int(rng.integers(2, 5)) * is_class)
        lean = rng.uniform(0, 0.5) * before
        if is_class:
            logits = rng.normal(0, 0.3, n_states) + np.outer(lean, np.linspace(-1, 1, n_states))
            cause = _pick(logits, rng)
        else:
            cause = lean + rng.normal(size=n_rows)
        before = _standardized(cause)
        for _ in range(rng.integers(4, 7) + 2 * (children == "flags")):
            effect = _standardized(rng.permutation(n_states)[cause]) if is_class else before
            signal = rng.choice([-1, 1]) * rng.uniform(0.8, 1.6) * effect
            value = signal + rng.normal(size=n_rows)
            kind = rng.choice(_KINDS) if children == "mixed" else children
            columns.append(_recorded(kind, value, signal, rng))
    value = _standardized(pd.Series(columns[0]).rank().to_numpy()) if n_hidden else 0
    for _ in range(4):
        value = 0.7 * value + rng.normal(size=n_rows)
        columns.append(value)
    names = [f"v{k:02}" for k in rng.permutation(len(columns))]
    return pd.DataFrame(dict(zip(names, columns, strict=True))), sizes


def _standardized(values):
    return (values - values.mean()) / values.std()


def _pick(logits, rng):
    return (rng.random((len(logits), 1)) > softmax(logits, axis=1).cumsum(axis=1)[:, :-1]).sum(1)


def _recorded(kind, value, signal, rng):
    if kind == "ratings":
        cuts = np.array([-1.8, -0.6, 0.6, 1.8]) + rng.normal(0, 0.4)
        return pd.Categorical(np.digitize(value, cuts) + 1, ordered=True)
    if kind == "flags":
        return value > rng.normal(0, 0.5)
    if kind == "categories":
        return pd.Categorical.from_codes(_pick(np.outer(signal, [0, 1.2, -1.2]), rng), list("abc"))
    return np.exp(value / 2) if kind == "amounts" else value


def factor_table(is_dense, n_rows, seed):
    """Twelve normal columns and three factors, behind four columns each or behind all."""
    rng = np.random.default_rng(seed)
    loadings = np.eye(3).repeat(4, axis=1) * rng.uniform(0.8, 1.6, 12)
    loadings = rng.normal(size=(3, 12)) if is_dense else loadings
    noise = rng.normal(size=(n_rows, 12)) * rng.uniform(0.6, 1.2, 12)
    return pd.DataFrame(rng.normal(size=(n_rows, 3)) @ loadings + noise).add_prefix("v")


def mixture_table(is_correlated, n_rows, seed):
    """Six columns in three to five normal clusters, round or each with its own covariances."""
    rng = np.random.default_rng(seed)
    n_classes = rng.integers(3, 6)
    classes, noise = rng.integers(n_classes, size=n_rows), rng.normal(size=(n_rows, 6))
    if is_correlated:
        roots = np.eye(6) * 0.7 + rng.normal(0, 0.3, (n_classes, 6, 6))
        noise = np.einsum("rij,rj->ri", roots[classes], noise)
    return pd.DataFrame(rng.normal(0, 2, (n_classes, 6))[classes] + noise).add_prefix("v")


def linear_table(noise, n_rows, seed):
    """Twenty columns with nothing hidden, in which a fifth of all pairs are joined by a line."""
    rng = np.random.default_rng(seed)
    values = getattr(rng, noise)(size=(n_rows, 20))
    values /= values.std(axis=0)
    for v in range(20):
        slopes = (rng.random(v) < 0.2) * rng.uniform(0.4, 1, v) * rng.choice([-1, 1], v)
        values[:, v] += values[:, :v] @ slopes
    return pd.DataFrame(rng.permutation(values, axis=1)).add_prefix("v")
