from pgmx.algorithms.independence.weighed import chance_gains, unweighed  # noqa: F401
