"""The search for a DAG with a high score, within `constraints`.

`tabu` is the published search inside a skeleton. `refinement` is the default: it searches over
orders, on the scored `parent_sets`. `imputation` fills gaps between two searches, and
`equivalence` says which edges of the result have no definite direction.
"""
