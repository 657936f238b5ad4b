from pgmx.algorithms.independence.mixed import ResidualTest  # noqa: F401
