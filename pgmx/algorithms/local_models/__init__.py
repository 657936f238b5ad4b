"""A node's distribution given its parents, as `families` fits it and a file holds it.

`distributions` has a table or a logit for states, and for a number its point masses and a
regression. Logits and regressions rest on `predictors`, which add up lines and interpolated tables.
"""
