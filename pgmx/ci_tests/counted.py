from pgmx.algorithms.independence.counted import CountedTest  # noqa: F401
