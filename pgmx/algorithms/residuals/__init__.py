"""Test labels for dependence given all the features, without cutting numbers into bins.

`evidence` holds what tests given a few variables found. `all_features` keeps such a test on counts
where a boundary suffices, and takes any other pair to one on residuals. `regressors` lays the
features out. `regression` fits one label at a time, and `smoothing` takes what is left of the
features out of its residuals. `pair_tests` then compares two labels' residuals, allowing for the
`weak_features` that no fit could learn. `effects` says how strong a dependence is.

`independence.covariance_measure` is the same test given a few variables, and quick enough for a
search. Its least squares within strata cannot follow hundreds of features.
"""
