"""A node's distribution given its parents, as `families` fits it and a file holds it.

`distributions` has the `LocalModel`, which is all that inference and EM see: a choice among parts,
each a constant or one of the `regressions`. Logits and regressions rest on `predictors`, which add
up functions of the parents, and know how uncertain their coefficients are.
"""
