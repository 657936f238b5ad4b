"""Tests of conditional independence on a `Dataset`, answered in batches.

States are `counted`, normal numbers have a `correlation`, and any other mix gets the `mixed` test,
which is a `covariance_measure` within `strata`. Where rows depend on each other, any of them is
`weighed`. `base` has what they share.
"""
