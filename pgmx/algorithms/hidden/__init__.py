"""Hidden causes: numbers and classes that are in no column.

A hidden variable is a column of gaps, which the EM of `gaps` fits. This subject gives it a start
and finds where one is needed, with two quick models of the `columns` around it: `factors`, a linear
network on their correlations, and `classes`, a mixture. `starts` draws a given graph's hidden
columns from those. In the `search`, they propose hidden `numbers` and then their `kinds`.
`held_out` rows decide whether the fitted result stays.

The quick models have EMs of their own, because the search fits dozens of them and the shared EM
takes over twenty times as long for one. scikit-learn's take no states, gaps, weights or graph.
"""
