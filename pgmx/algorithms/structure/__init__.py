"""The search for a DAG with a high score, within `constraints`.

`tabu` is the published search inside a skeleton. `refinement` is the default: it searches over
orders, on the scored `parent_sets`, whose candidates come from `widening` and `joint_causes`.
`redundancy` spares it the columns that others decide, and `screening` spares a slow score most
families. `equivalence` says which edges of the result have no definite direction.
"""
