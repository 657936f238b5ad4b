"""The weights of a table's rows, and how they depend on each other.

`sampling_design` reads their counts, weights, interventions, groups and times, and `timing` makes
steps of those times. `copies` down-weights duplicated rows, and `dependence` finds the
groups and times that were not declared. With lags, `lags` places the rows in time, `windows` sets
each beside its past, and `history` reads those that a forecast starts from.
`canonical` sorts rows and merges equal ones, and `folds` assigns them to folds.
"""
