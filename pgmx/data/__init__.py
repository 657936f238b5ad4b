"""From tables as users have them to arrays, and back. Internal.

`table.read_table` is the entry point. It reads a training table once, into the two things that the
rest of pgmx works with:

- A `Schema`, which a model keeps. It has a `Field` for each column, which reads new cells and
  writes answers. `evidence` reads queries with it, helped by `state_lookup`, `bins` and `ranges`.
- A `Dataset`, which the algorithms work on. `rows` gives it weights, groups and times, `gaussian`
  tests it for normality, and `pgmpy_frames` hands it to pgmpy.

On the way, `frames` takes what the user passed, `columns` finds each column's distinct values, and
the steps in `reading` decide what those are, with the parsers in `cells`.
`names` and `roles` check arguments. The other modules take the same steps for the classifiers and
the label factor searches, whose features may be a sparse matrix.
"""
