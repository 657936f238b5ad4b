"""What every regression is made of, whether it scores a family, tests a pair or is kept.

`marginals` ranks one column, and `variables` reads its point masses, bounds and knots off that.
`newton` is the one optimiser, of the likelihoods in `logit` and `probit`.

A search tries thousands of parent sets, so `gram` multiplies all columns once, and `stepwise` picks
among them by BIC. A fit has one parent set and affords more: `terms` adds interactions and
shrinkage, and `selection` picks among those by marginal likelihood.
"""
