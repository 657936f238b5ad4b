"""The regressions of thousands of parent sets, from one Gram matrix.

`gram` multiplies all columns once, with the products and waves that `further_terms` finds worth it.
`stepwise` picks among them by BIC for one child, and `children` holds one for each. A family then
adds the `residual_gains`, or makes a `refit` by its own likelihood. `misfit` says what an edge must
gain besides.
"""
