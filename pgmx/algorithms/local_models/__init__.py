"""A node's distribution given its parents, and how it is fitted.

`distributions` holds what is fitted: a table or a logit for states, and for a number its point
masses and a regression. Logits and regressions rest on `predictors`, which add up lines and
interpolated tables. `marginals` reads knots, point masses and scales off a column, `terms` lists
what a predictor may contain, `selection` chooses among that by marginal likelihood, and `logits`
and `regressions` fit the choice. `fitting` does so for a whole network.

`observations` says which rows count for which family. Where they have gaps, `table_em` and
`gaussian_em` run an exact EM, and `stochastic_em` serves every other network.
"""
