"""Test labels for dependence given all the features, without cutting numbers into bins.

`evidence` leads: it takes each pair to a test on counts, where `boundaries` suffice, or else on
residuals. `regressors` lays the features out. `regression` fits one label at a time, and
`smoothing` takes what is left of the features out of its residuals. `pair_tests` then compares two
labels' residuals, allowing for the `weak_features` that no fit could learn. `effects` says how
strong a dependence is.
"""
