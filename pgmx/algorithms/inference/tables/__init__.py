"""The methods for a factor whose unobserved variables all have states.

An exact plan (`plans`) sizes an `elimination_order`, and runs `elimination` on many rows at once.
Marginals and counts then come from `count_propagation`. `hubs` are factors with a closed form.

A factor past the limit of cells or of time is solved one row at a time. `pruning` drops the states
that the evidence rules out. `conditioning` then fixes a few variables in turn, which trades memory
for time. Where hidden variables make a mode too costly, `branch_and_bound` searches for it.
`sampling` estimates the factor instead.

Two fast paths give the same answers as elimination: `compiled` takes rows that share no plan, and
`small_modes` loops of single queries.
"""
