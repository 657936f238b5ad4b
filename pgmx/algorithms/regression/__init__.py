"""What every regression is made of, whether it scores a family, tests a pair or is kept.

`marginals` ranks one column, and `variables` reads its knots, `support` and `scales` off that.
`relations` finds what holds between columns in every row.

A search and a fit share their parts. A parent acts through its `transforms`, and the waves in
`searched_terms`. The `likelihoods`, with those of states in `logit`, are maximized by `newton`.

A fit has one parent set. `terms` lists all that it may contain, and `selection` picks among that by
marginal likelihood. `location_scale` fits a number and `experts` a mixture. `extrapolation`
continues the result past the data.

A search tries thousands of parent sets. `gram` multiplies all columns once, with the products and
waves that `further_terms` finds worth it. `stepwise` picks among them by BIC for one child, and
`children` holds one for each. A family then adds the `residual_gains`, or makes a `refit` by its
own likelihood, and `misfit` says what an edge must gain besides.
"""
