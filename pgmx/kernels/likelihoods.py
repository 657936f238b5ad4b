"""One pass over the rows for a logit or an ordered probit: all that a step of Newton's needs.

Each returns the log-likelihood, and adds to the gradient and to the lower triangle of the Fisher
information. A row sets one column of each one-hot parent, so only that column is visited.
"""

import math

import numpy as np

from pgmx.kernels.compiling import as_int, kernel, step
from pgmx.kernels.regression import Floats, Integers, Terms

N_THRESHOLD_TERMS = 3


@step
def _read_row(
    terms: Terms, columns: Integers, factors: Integers, row: int, places: Integers, values: Floats
) -> int:
    """The row's nonzero regressors: a one, the `columns`, then the levels of `factors`."""
    places[0], values[0] = 0, 1
    for i in range(len(columns)):
        places[i + 1], values[i + 1] = i + 1, terms.columns[columns[i], row]
    size, before = len(columns) + 1, len(columns)
    for v in factors:
        if terms.levels[v, row] > 0:
            places[size], values[size] = before + terms.levels[v, row], 1
            size += 1
        before += terms.n_levels[v] - 1
    return size


@kernel
def logit_pass(
    terms: Terms,
    columns: Integers,
    factors: Integers,
    weights: Floats,
    outcomes: Integers,
    n_others: int,
    coefficients: Floats,
    gradient: Floats,
    information: Floats,
) -> float:
    """Outcome 0 is the reference. Each regressor has a coefficient for each of the `n_others`."""
    most = 1 + len(columns) + len(factors)
    places, values = np.empty(most, np.int64), np.empty(most)
    chances, total = np.empty(n_others), 0.0
    for row in range(len(weights)):
        weight = weights[row]
        if weight == 0:
            continue
        size, largest = _read_row(terms, columns, factors, as_int(row), places, values), 0.0
        for a in range(n_others):
            logit = 0.0
            for i in range(size):
                logit += coefficients[places[i] * n_others + a] * values[i]
            chances[a], largest = logit, max(largest, logit)
        observed = chances[outcomes[row] - 1] if outcomes[row] else 0.0
        normalizer = math.exp(-largest) if largest else 1.0
        for a in range(n_others):
            chances[a] = math.exp(chances[a] - largest) if chances[a] < largest else 1.0
            normalizer += chances[a]
        total += weight * (observed - largest - math.log(normalizer))
        for a in range(n_others):
            chances[a] /= normalizer
        for a in range(n_others):
            residual = weight * ((outcomes[row] == a + 1) - chances[a])
            for i in range(size):
                gradient[places[i] * n_others + a] += residual * values[i]
            # Only the triangle of outcomes is filled; the caller mirrors it.
            for b in range(a + 1):
                covariance = weight * chances[a] * ((a == b) - chances[b])
                for i in range(size):
                    line, scaled = places[i] * n_others + a, covariance * values[i]
                    for j in range(i + 1):
                        information[line, places[j] * n_others + b] += scaled * values[j]
    return total


@kernel
def probit_pass(
    terms: Terms,
    columns: Integers,
    factors: Integers,
    weights: Floats,
    outcomes: Integers,
    thresholds: Floats,
    coefficients: Floats,
    gradient: Floats,
    information: Floats,
) -> float:
    """P(outcome <= k) is the normal distribution at cubic(thresholds[k + 1]) + regressors.

    The cubic's coefficients come first.
    """
    most, shift = 1 + len(columns) + len(factors), N_THRESHOLD_TERMS
    places, values = np.empty(most, np.int64), np.empty(most)
    lows, highs, total = np.empty(shift), np.empty(shift), 0.0
    for row in range(len(weights)):
        weight = weights[row]
        if weight == 0:
            continue
        size, low = _read_row(terms, columns, factors, as_int(row), places, values), 0.0
        for i in range(size):
            low += coefficients[shift + places[i]] * values[i]
        k, high = outcomes[row], low
        has_low, has_high = k > 0, k + 2 < len(thresholds)
        low_power = high_power = 1.0
        for a in range(shift):
            lows[a] = low_power = low_power * thresholds[k] if has_low else 0.0
            highs[a] = high_power = high_power * thresholds[k + 1] if has_high else 0.0
            low, high = low + coefficients[a] * lows[a], high + coefficients[a] * highs[a]
        # The difference is taken in the nearer tail, where it keeps its precision.
        if not has_high or (has_low and low > 0):
            chance = math.erfc(low / math.sqrt(2))
            chance -= math.erfc(high / math.sqrt(2)) if has_high else 0.0
        else:
            chance = math.erfc(-high / math.sqrt(2))
            chance -= math.erfc(-low / math.sqrt(2)) if has_low else 0.0
        if not chance > 0:
            return -np.inf
        total += weight * math.log(chance / 2)
        scale = math.sqrt(2 / math.pi) / chance
        at_low = scale * math.exp(-low * low / 2) if has_low else 0.0
        at_high = scale * math.exp(-high * high / 2) if has_high else 0.0
        slope = at_high - at_low
        for a in range(shift):
            own = at_high * highs[a] - at_low * lows[a]
            high_term, low_term = high * at_high * highs[a], low * at_low * lows[a]
            gradient[a] += weight * own
            for b in range(a + 1):
                other = at_high * highs[b] - at_low * lows[b]
                curvature = own * other + high_term * highs[b] - low_term * lows[b]
                information[a, b] += weight * curvature
            curvature = weight * (own * slope + high_term - low_term)
            for i in range(size):
                information[shift + places[i], a] += curvature * values[i]
        curvature = weight * (slope * slope + high * at_high - low * at_low)
        for i in range(size):
            line, scaled = shift + places[i], curvature * values[i]
            gradient[line] += weight * slope * values[i]
            for j in range(i + 1):
                information[line, shift + places[j]] += scaled * values[j]
    return total
