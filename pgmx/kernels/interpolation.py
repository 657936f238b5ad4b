"""Interpolate in small tables at many points, which NumPy does in dozens of passes."""

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import lean_kernel

Floats = NDArray[np.float64]


@lean_kernel
def place_among(knots: Floats, values: Floats, positions: Floats) -> None:
    """Add each value's place among the knots, with a fraction, to `positions`, which are zeros.

    Past the ends, it is that of the end. All values take each step of the bisection together, which
    is five times as fast as one after another.
    """
    span = len(knots) - 1
    while span > 1:
        half = span >> 1
        for i in range(len(values)):
            positions[i] += half * (knots[np.uintp(int(positions[i]) + half)] <= values[i])
        span -= half
    for i in range(len(values)):
        low, high = knots[np.uintp(positions[i])], knots[np.uintp(positions[i] + 1)]
        fraction = (values[i] - low) / (high - low)
        positions[i] += min(fraction, 1.0) if fraction > 0 else 0.0


@lean_kernel
def add_table(table: Floats, first: Floats, second: Floats, totals: Floats) -> None:
    """Add `table` [output, knot, knot] at these positions to `totals` [output, row, point].

    The positions are [row, point], where an axis of length one serves all. A table with one knot
    along its last axis ignores the second.
    """
    n_outputs, n_rows, n_points = totals.shape
    last_first, last_second = table.shape[1] - 1, table.shape[2] - 1
    step_first, step_second = min(first.shape[1] - 1, 1), min(second.shape[1] - 1, 1)
    for output in range(n_outputs):
        cells = table[output]
        for row in range(n_rows):
            xs, ys = first[min(row, len(first) - 1)], second[min(row, len(second) - 1)]
            sums = totals[output, row]
            for point in range(n_points):
                x = xs[np.uintp(point * step_first)]
                i = int(x)
                a, b = np.uintp(i), np.uintp(min(i + 1, last_first))
                y = ys[np.uintp(point * step_second)] if last_second else 0.0
                j = int(y)
                c, d = np.uintp(j), np.uintp(min(j + 1, last_second))
                low = cells[a, c] + (x - i) * (cells[b, c] - cells[a, c])
                if last_second:
                    low += (y - j) * (cells[a, d] + (x - i) * (cells[b, d] - cells[a, d]) - low)
                sums[point] += low


@lean_kernel
def add_products(
    tables: Floats, positions: Floats, weights: Floats, products: Floats, totals: Floats
) -> None:
    """Add a weighted sum of products, each of one function from every table, to `totals`.

    The arrays are [table, knot, function], [table, row, point], [row, output, function], room for
    [function], and [output, row, point].
    """
    last = tables.shape[1] - 1
    for row in range(positions.shape[1]):
        for point in range(positions.shape[2]):
            for output in range(len(totals)):
                own = weights[row, output]
                for f in range(len(products)):
                    products[f] = own[f]
                for t in range(len(tables)):
                    x = positions[t, row, point]
                    below, fraction = int(x), x - int(x)
                    low, high = tables[t, below], tables[t, min(below + 1, last)]
                    for f in range(len(products)):
                        products[f] *= low[f] + fraction * (high[f] - low[f])
                total = 0.0
                for f in range(len(products)):
                    total += products[f]
                totals[output, row, point] += total
