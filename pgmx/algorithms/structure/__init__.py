"""The search for a DAG with a high score, within `constraints`.

`tabu` is the published search inside a skeleton. `search` puts the default one together. Its
`refinement` searches over orders, on the scored `parent_sets`, whose candidates come from
`widening` and `joint_causes`. `redundancy` spares it the columns that others decide, `screening`
spares a slow score most families, and `pieces` shares the rest among threads. `equivalence` and
`directions` say which edges of the result have no definite direction.
"""
