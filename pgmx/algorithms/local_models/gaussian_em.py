"""A linear Gaussian network by least squares, and by EM where rows have gaps."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.local_models.observations import Observations
from pgmx.algorithms.protocols import Floats

# Of a column that is a linear function of its parents, whose density would be infinite.
LEAST_SPREAD = 1e-6
# Within EM, a smaller one would leave the precision matrix without accurate digits.
_LEAST_EM_SPREAD = 1e-4
_MOST_STEPS = 500
# Each row costs the cube of its number of gaps. This much, over all steps, takes about a minute.
_MOST_WORK, _FEWEST_STEPS = 2e11, 3
_CELLS_AT_ONCE = 1 << 21
_TOLERANCE = 1e-6  # nats gained in a step, for each family


class Line(NamedTuple):
    intercept: float
    slopes: Floats
    spread: float


def fit_lines(data: Observations) -> list[Line]:
    """Each variable's regression. It must have more known, counted rows than parameters."""
    values = np.where(data.known, np.array(data.values), np.nan)
    # Standardizing keeps columns of very different units from looking collinear.
    means, units = np.nanmean(values, axis=1), np.nanstd(values, axis=1)
    values = np.nan_to_num((values - means[:, None]) / units[:, None])
    lines = [_least_squares(data, values, child) for child in range(len(values))]
    if data.incomplete:
        _improve(data, values, lines)
    fitted = []
    for child, (intercept, slopes, spread) in enumerate(lines):
        parents = list(data.parents[child])
        weights = data.weights[data.counted(child) & data.known[child]]
        spread /= np.sqrt(max(1 - (len(parents) + 1) / weights.sum(), 1 / len(weights)))
        slopes = slopes * units[child] / units[parents]
        intercept = means[child] + intercept * units[child] - means[parents] @ slopes
        fitted.append(Line(intercept, slopes, max(spread, LEAST_SPREAD) * units[child]))
    return fitted


def _least_squares(data: Observations, values: Floats, child: int) -> Line:
    rows = data.complete(child)
    family, weights = values[list(data.family(child))][:, rows], data.weights[rows]
    if len(weights) <= len(family) and child in data.incomplete:
        return Line(0.0, np.zeros(len(family) - 1), 1.0)
    means = np.average(family, axis=1, weights=weights)
    centred = (family.T - means) * np.sqrt(weights / weights.sum())[:, None]
    slopes = np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]
    spread = float(np.linalg.norm(centred[:, 0] - centred[:, 1:] @ slopes))
    return Line(means[0] - means[1:] @ slopes, slopes, spread)


def _improve(data: Observations, values: Floats, lines: list[Line]) -> None:
    """EM steps on the lines of the incomplete families."""
    children = [c for c in range(len(lines)) if data.gappy.intersection(data.family(c))]
    involved = sorted({v for child in children for v in data.family(child)})
    # The last variable is a constant 1, for the intercepts.
    place = {v: position for position, v in enumerate([*involved, -1])}
    families = {child: [place[v] for v in (*data.family(child), -1)] for child in children}
    table = np.vstack([values[involved], np.ones(values.shape[1])]).T
    gaps = np.vstack([~data.known[involved], np.zeros(values.shape[1], bool)]).T
    experiments = list(_experiments(data))
    work = (gaps.sum(axis=1) ** 3.0).sum()
    for _ in range(int(np.clip(_MOST_WORK / work, _FEWEST_STEPS, _MOST_STEPS))):
        moments = {child: np.zeros((len(families[child]),) * 2) for child in data.incomplete}
        for rows in experiments:
            active = {c: families[c] for c in children if not data.forced(c)[rows[0]]}
            precision = _precision(active, lines, len(place))
            total = _expected_moments(precision, table[rows], gaps[rows], data.weights[rows])
            for child, own in moments.items():
                if not (child in data.intervened and data.intervened[child][rows[0]]):
                    own += total[np.ix_(families[child], families[child])]
        gain = 0.0
        for child, own in moments.items():
            old, lines[child] = lines[child], _from_moments(own)
            gain += _log_likelihood(lines[child], own) - _log_likelihood(old, own)
        if gain < _TOLERANCE * len(moments):
            break


def _experiments(data: Observations) -> Iterator[np.ndarray]:
    """Groups of rows in which the same variables were set."""
    masks = [*data.intervened.values(), *map(data.forced, data.intervened)]
    _, groups = first_occurrences(np.array([np.ones(len(data.weights), bool), *masks]).T)
    return (np.flatnonzero(groups == group) for group in range(groups.max() + 1))


def _standardized(line: Line) -> Floats:
    """The coefficients of (child, parents, 1) in the residual, over its spread."""
    return np.array([1, *-line.slopes, -line.intercept]) / max(line.spread, _LEAST_EM_SPREAD)


def _precision(families: Mapping[int, list[int]], lines: list[Line], size: int) -> Floats:
    precision = np.zeros((size, size))
    for child, family in families.items():
        coefficients = _standardized(lines[child])
        precision[np.ix_(family, family)] += np.outer(coefficients, coefficients)
    return precision


def _expected_moments(
    precision: Floats, table: Floats, gaps: np.ndarray, weights: Floats
) -> Floats:
    """The weighted sum of E[x x'] over the rows of `table`, whose zeros at `gaps` are filled."""
    size, n_gaps = len(precision), gaps.sum(axis=1)
    gradients, covariances = table @ sparse.csr_array(precision), np.zeros(size * size)
    for n in np.unique(n_gaps[n_gaps > 0]).tolist():
        alike = np.flatnonzero(n_gaps == n)
        for rows in np.array_split(
            alike, min(len(alike), 1 + len(alike) * n * n // _CELLS_AT_ONCE)
        ):
            hidden = gaps[rows].nonzero()[1].reshape(-1, n)
            pairs = hidden[:, :, None] * size + hidden[:, None, :]
            covariance = np.linalg.inv(precision.ravel()[pairs])
            gradient = gradients[rows[:, None], hidden]
            table[rows[:, None], hidden] = -np.einsum("rij,rj->ri", covariance, gradient)
            np.add.at(covariances, pairs.ravel(), (covariance * weights[rows, None, None]).ravel())
    return (table.T * weights) @ table + covariances.reshape(size, size)


def _from_moments(moments: Floats) -> Line:
    coefficients = np.linalg.lstsq(moments[1:, 1:], moments[1:, 0])[0]
    variance = (moments[0, 0] - moments[0, 1:] @ coefficients) / moments[-1, -1]
    return Line(coefficients[-1], coefficients[:-1].astype(float), np.sqrt(max(variance, 0)))


def _log_likelihood(line: Line, moments: Floats) -> float:
    coefficients = _standardized(line)
    return moments[-1, -1] * np.log(coefficients[0]) - coefficients @ moments @ coefficients / 2
