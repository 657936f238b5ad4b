from pgmx.algorithms.independence.base import BatchTest  # noqa: F401
