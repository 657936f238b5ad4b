"""Inference on numbered variables and tables of log-weights (`potentials`).

`query_factors` splits a query into independent factors, and `batches` solves each once for all the
rows that share it. `planner` chooses how. An exact plan (`factor_plans`) sizes an
`elimination_order`, runs `elimination`, and gives one of the `posteriors`, whose marginals and
counts come from `count_propagation`. A factor that is past the limits goes to `large`.
`gaps` sends rows that share no plan to a kernel, and `small_modes` is a shortcut for loops of
single queries. `deadlines` keeps the time limit, and `refusals` says why there is no answer.
"""
