"""Columns of numbers, as the mixed tests and scores see them.

`quantities` decides whether whole numbers measure anything. `marginals` ranks one column, and
`bases` turns each into the terms of a regression. `normality` tells when none of that is needed.
"""
