"""Queries on a network of numbers and states, for rows with any gaps.

`components` splits a row's hidden variables into groups that are independent given the rest.
`queries` sends each group to the best method for it: `exact` for states alone or for linear
Gaussian numbers, `quadrature` for one number, and `importance` sampling otherwise. The last two
give weighted `points`.
"""
