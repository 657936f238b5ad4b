"""The search for a DAG with a high score, within `constraints`.

`tabu` is the published search inside a skeleton. `refinement` is the default: it searches over
orders, on the scored `parent_sets`, whose candidates come from `widening`.
`screening` confines a slow score to what a quick one found, and `equivalence` says which edges
of the result have no definite direction.
"""
