"""Test labels for dependence given all the features, without cutting numbers into bins.

`regressors` lays the features out. `regression` fits one label at a time, and `smoothing` takes
what is left of the features out of its residuals. `pair_tests` then compares two labels' residuals.
`effects` says how strong a dependence is, from residuals or from a table of counts.
"""
