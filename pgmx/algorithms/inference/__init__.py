"""The `posterior` of a `network`'s variables given rows of `evidence`: states and numbers alike.

Every question takes the same steps:

1. `factors` prunes the network and splits the query, for all the rows' patterns of gaps at once.
2. The `planner` chooses how to solve each distinct factor, among the methods for `tables` of
   log-weights (`potentials`) and those for `densities`. `samples` tells the error of a sampled one.
3. `solving` runs that method on the factor's rows, and keeps what a rule needs of the result. The
   rules are in `decision` and in `summaries`.
4. The rule combines what was kept of each row's factors.

`batches` takes these steps. `deadlines` keeps the time limit, and `refusals` says why there is no
answer. `decisions`, `information`, `simulation` and `imputation` are built on a posterior.
"""
