"""Inference on numbered variables and tables of log-weights (`potentials`).

`query_factors` splits a query into independent factors, and `batches` solves each once for all the
rows that share it. `planner` chooses how. An exact plan (`factor_plans`) sizes an
`elimination_order`, runs `elimination`, and gives one of the `posteriors`, whose marginals and
counts come from `count_propagation`. A sampled plan (`sampled_factors`) draws `particles`.
`small_modes` is a shortcut for loops of single queries. `refusals` says why there is no answer.
"""
