"""Split the labels into factors that are independent given the features.

`searches` gives each label's p-values against the others, by tests given a Markov boundary or a
`propensity` score. The factors are the connected parts of the graph of significant pairs, which
`bounded_partition` cuts down to a size. `graph_factors` reads factors off a known graph instead.
"""
