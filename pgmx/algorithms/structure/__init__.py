"""The search for a DAG with a high score, within `constraints`.

`tabu` is the published search inside a skeleton. `refinement` is the default: it searches over
orders, on the scored `parent_sets`, whose candidates come from `widening`.
`screening` confines a dear score to what a cheap one found.
`imputation` and `matching` fill gaps between two searches, for states and for numbers, and
`equivalence` says which edges of the result have no definite direction.
"""
