"""The weights of a table's rows, and how they depend on each other.

`sampling_design` reads their counts, weights, interventions, groups and times, and `timing` makes
steps of those times. `copies` tells duplicated rows from equal ones, and `dependence` finds the
groups and times that were not declared, by the tests in `persistence`. With lags, `lags` places
the rows in time, and `windows` sets each beside its past. `canonical` sorts rows and merges equal
ones, `folds` assigns them to folds, and `pgmpy_frames` hands them to pgmpy.
"""
