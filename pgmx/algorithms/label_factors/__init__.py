"""Split the labels into factors that are independent given the features.

`searches` gives each label's p-values against the others, by tests given a Markov boundary or a
`propensity` score, and `significance` says which pairs are dependent. The factors are the connected
parts of their graph, which `bounded_partition` cuts down to a size. `graph_factors` reads factors
off a known graph instead.
"""
