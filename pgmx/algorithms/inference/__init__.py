"""The `posterior` of a network's variables, given rows of `evidence`.

`query_factors` splits a query into independent factors, and `batches` solves each once for all the
rows that share it. What is kept of a factor is up to a rule, from `decision` or `summaries`.
`planner` chooses how to solve it. An exact plan (`factor_plans`) sizes an `elimination_order`, and
runs `elimination` on tables of log-weights (`potentials`). Marginals and counts then come from
`count_propagation`. `hubs` are factors with a closed form, and one past the limits goes to `large`.
Numbers are left to `mixed_inference`.

Two fast paths give the same answers: `gaps` sends rows that share no plan to a kernel, and
`small_modes` serves loops of single queries. `decisions` and `information` are built on a
posterior. `deadlines` keeps the time limit, and `refusals` says why there is no answer.
"""
