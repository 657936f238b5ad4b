"""What an edge must gain, beyond what misfit could give it.

No regression is quite right. A false parent can patch it, and a wrong direction with one more edge
can fit better than the right one. Such gains grow with the rows, so BIC's penalty cannot hold them.
But they are only a share of the dependence that was fitted: as much of a pair's own as adjusting
leaves over, or as much of what the other variables explain of both. An edge pays those shares.

So a weak edge still shows with enough rows, unless its ends are closely tied in other ways. And the
price belongs to the pair, so equivalent graphs still score alike.
"""

import numpy as np

from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.likelihoods import log_likelihood
from pgmx.algorithms.regression.search.children import Children
from pgmx.algorithms.regression.search.gram import covariances
from pgmx.algorithms.regression.search.stepwise import Terms

# Of a pair's mutual information; and in nats a row, where the others explain all of both. Larger
# shares remove more false edges from long tables, and more true ones between correlated columns.
_OF_PAIR, _OF_EXPLAINED = 0.025, 0.005


def misfit_nats(children: Children) -> Floats:
    """(variables, variables), for each row."""
    columns, table = children.columns, children.columns.table
    masses = [np.bincount(codes, columns.weights) for codes in table.codes]
    for v, number in columns.numbers.items():
        masses[v] = number.marginal.weights
    # Least squares would flatter a rare state that another one mirrors.
    entropies = np.array([-log_likelihood(own) / own.sum() for own in masses])
    of_pairs = np.minimum(_information(children.terms), np.minimum.outer(entropies, entropies))
    explained = -np.expm1(-2 * np.minimum(children.information, entropies))
    return np.maximum(_OF_PAIR * of_pairs, _OF_EXPLAINED * np.minimum.outer(explained, explained))


def _information(terms: Terms) -> Floats:
    """That of two normal variables, as correlated as the closest two of a pair's own columns."""
    own = terms.columns.columns_of
    used = [v for v, columns in enumerate(own) if columns]
    listed = [column for columns in own for column in columns]
    squares = covariances(terms.moments)[np.ix_(listed, listed)] ** 2
    variances = np.sqrt(squares.diagonal()) + 1e-12
    squares /= np.outer(variances, variances)
    starts = np.cumsum([0, *(len(own[v]) for v in used)])[:-1]
    closest = np.maximum.reduceat(np.maximum.reduceat(squares, starts), starts, axis=1)
    information = np.zeros((len(own), len(own)))
    information[np.ix_(used, used)] = -np.log(np.maximum(1 - closest, 1e-8)) / 2
    return information
