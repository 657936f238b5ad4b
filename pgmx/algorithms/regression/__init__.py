"""What every regression is made of, whether it scores a family, tests a pair or is kept.

A `search` tries thousands of parent sets, and a `fit` has one. Both take each parent's transforms
from `columns`, the waves of `searched_terms`, and `pooling` for very many states. Both maximize the
same `likelihoods`, with those of states in `logit`, by `newton`.

`dirichlet` is the prior of a probability table. `normality` and `curvature` say where straight
lines will do: for a whole table, and for one family.
"""
